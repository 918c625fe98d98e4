<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Host;

use WindwalkerPool\Tests\Integration\Servers\Server;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Support\TestCase;

final class SwooleServerTest extends TestCase
{
    public function testPlacesLeaveIdleWorkersAndAReloadEndsWorkersThatHoldSome(): void
    {
        self::needsSwoole();
        $server = new class extends Server {
            public static function program(): ?string
            {
                return PHP_BINARY;
            }

            protected function arguments(): array
            {
                return [__DIR__ . '/swoole-server.php', "$this->port", $this->folder->path];
            }

            protected function probe(): void
            {
                fclose(stream_socket_client("tcp://127.0.0.1:$this->port"));
            }

            protected function unprivileged(): array
            {
                return [];
            }
        };
        $get = static fn ($query) => json_decode(file_get_contents("http://127.0.0.1:$server->port/?$query"), true);

        $before = array_map($get, [...range(1, 7), 'reload']);
        $workers = array_unique(array_column($before, 'worker'));
        Eventually::holds(static fn () => !array_filter($workers, static fn (int $id) => posix_kill($id, 0)));
        $answers = [...$before, ...array_map($get, range(1, 4))];

        self::assertGreaterThan(1, count($workers));
        self::assertSame(array_fill(0, 12, 4), array_column($answers, 'total'));
        self::assertSame(range(4, 48, 4), array_column($answers, 'borrows'));
        self::assertDoesNotMatchRegularExpression('/WARNING|ERROR|Fatal/', $server->log());
    }
}

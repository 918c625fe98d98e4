<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Host;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Integration\Servers\Server;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

final class SwooleServerTest extends TestCase
{
    public static function ways(): array
    {
        return ['as the manual has it' => ['plain'], 'with init() first' => ['init'], 'as another user' => ['user']];
    }

    /** @dataProvider ways */
    #[DataProvider('ways')]
    public function testPlacesLeaveIdleWorkersAndAReloadEndsWorkersThatHoldSome(string $way): void
    {
        self::needsSwoole();
        $isRoot = Process::run(['unshare', '--mount', 'true'])->status === 0;
        self::skipUnless($way !== 'user' || $isRoot, 'It takes the right to mount');
        $server = new class ($way) extends Server {
            public function __construct(private string $way)
            {
                parent::__construct();
            }

            public static function program(): ?string
            {
                return PHP_BINARY;
            }

            protected function arguments(): array
            {
                return [__DIR__ . '/swoole-server.php', "$this->port", $this->folder->path, $this->way];
            }

            protected function probe(): void
            {
                fclose(stream_socket_client("tcp://127.0.0.1:$this->port"));
            }

            protected function prefix(): array
            {
                return [];
            }
        };
        $get = static fn ($query) => json_decode(file_get_contents("http://127.0.0.1:$server->port/?$query"), true);

        $before = array_map($get, range(1, 8));
        $server->signal(SIGUSR1);
        $workers = array_unique(array_column($before, 'worker'));
        Eventually::holds(static fn () => !array_filter($workers, static fn (int $id) => posix_kill($id, 0)));
        $answers = [...$before, ...array_map($get, range(1, 4))];

        self::assertGreaterThan(1, count($workers));
        self::assertSame(array_fill(0, 12, 4), array_column($answers, 'total'));
        self::assertSame(range(4, 48, 4), array_column($answers, 'borrows'));
        self::assertDoesNotMatchRegularExpression('/WARNING|ERROR|Fatal/', $server->log());
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Outage;

use WindwalkerPool\Tests\Integration\Servers\Server;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Support\TestCase;

/** The Swoole server of the examples. */
final class ReloadTest extends TestCase
{
    public function testAWorkerFinishesItsRequestsAndClosesItsPoolWithoutBeingKilled(): void
    {
        self::needsSwoole();
        $server = new class extends Server {
            public static function program(): ?string
            {
                return PHP_BINARY;
            }

            protected function arguments(): array
            {
                return [dirname(__DIR__, 3) . '/examples/8-swoole-server.php', "$this->port"];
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
        $send = static function () use ($server) {
            fwrite($socket = stream_socket_client("tcp://127.0.0.1:$server->port"), "GET / HTTP/1.0\r\n\r\n");

            return $socket;
        };
        $bodyOf = static fn ($socket) => explode("\r\n\r\n", stream_get_contents($socket))[1] ?? 'no answer';
        $answered = $requests = [$send(), $send(), $send()];
        // Once one has been refused, the other two have the pool's connections.
        stream_select($answered, $none, $none, 60);

        $server->signal(SIGUSR1);
        Eventually::holds(static fn () => $server->log() !== '');

        self::assertEqualsCanonicalizing(['12 apples', '12 apples', 'busy'], array_map($bodyOf, $requests));
        self::assertSame('12 apples', $bodyOf($send()));
        $server->stop();
        self::assertSame(str_repeat("The worker stops with 0 borrowed and 0 open.\n", 2), $server->log());
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

use Closure;
use WindwalkerPool\Tests\Support\Eventually;

/** Stands between clients and a server, and counts how often a client speaks after the server has. */
final class Relay extends Server
{
    /** @param float $delay The seconds that it adds to each round trip. */
    public function __construct(private Server $server, private bool $isLikeProxySql = false, private float $delay = 0)
    {
        parent::__construct();
    }

    public static function program(): ?string
    {
        return PHP_BINARY;
    }

    /** The file that has a byte for each round trip. */
    public function turns(): string
    {
        return "{$this->folder->path}/turns";
    }

    public function roundTripsOf(Closure $action): int
    {
        $count = fn () => strlen(file_get_contents($this->turns()));
        $before = $count();
        $action();

        return $count() - $before;
    }

    /** As a NAT does: the links that are open now carry nothing any more, and neither end is told. */
    public function forgetLinks(): void
    {
        touch($order = "{$this->folder->path}/forget");
        fclose(stream_socket_client("tcp://127.0.0.1:$this->port"));
        Eventually::holds(static fn () => !glob($order));
    }

    protected function prepare(): void
    {
        // The relay's user may be unable to read this checkout.
        $this->folder->write('relay.php', file_get_contents(__DIR__ . '/relay-main.php'));
    }

    protected function arguments(): array
    {
        $mode = ["$this->delay", ...($this->isLikeProxySql ? ['proxysql'] : [])];

        return ['-n', 'relay.php', "$this->port", "{$this->server->port}", ...$mode];
    }

    protected function probe(): void
    {
        fclose(fopen($this->turns(), 'r'));
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

use Closure;

/** Stands between clients and a server, and counts how often a client speaks after the server has. */
final class Relay extends Server
{
    public function __construct(private Server $server, private bool $isLikeProxySql = false)
    {
        parent::__construct();
    }

    public static function program(): ?string
    {
        return PHP_BINARY;
    }

    public function roundTripsOf(Closure $action): int
    {
        $count = fn () => strlen(file_get_contents("{$this->folder->path}/turns"));
        $before = $count();
        $action();

        return $count() - $before;
    }

    protected function prepare(): void
    {
        // The relay's user may be unable to read this checkout.
        $this->folder->write('relay.php', file_get_contents(__DIR__ . '/relay-main.php'));
    }

    protected function arguments(): array
    {
        $mode = $this->isLikeProxySql ? ['proxysql'] : [];

        return ['-n', 'relay.php', "$this->port", "{$this->server->port}", ...$mode];
    }

    protected function probe(): void
    {
        fclose(fopen("{$this->folder->path}/turns", 'r'));
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

use Redis;

final class RedisServer extends Database
{
    public const DRIVER = 'redis';

    public static function program(): ?string
    {
        return self::find('redis-server');
    }

    public function address(): string
    {
        return "redis:$this->port";
    }

    public function sessions(): array
    {
        $isPools = static fn (array $client) => $client['name'] === 'pool';

        return array_column(array_filter($this->admin()->client('list'), $isPools), 'id');
    }

    public function kill(int $session): void
    {
        $this->admin()->rawCommand('CLIENT', 'KILL', 'ID', "$session");
    }

    protected function arguments(): array
    {
        return ['--bind', '127.0.0.1', '--port', "$this->port", '--save', ''];
    }

    private function admin(): Redis
    {
        $redis = new Redis();
        $redis->connect('127.0.0.1', $this->port);

        return $redis;
    }
}

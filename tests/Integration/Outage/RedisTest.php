<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Outage;

use Redis;
use Windwalker\Pool\Driver\RedisConnection;
use WindwalkerPool\Tests\Integration\Servers\RedisServer;

final class RedisTest extends OutageCases
{
    protected const SERVER = RedisServer::class;
    protected const CONNECTION = RedisConnection::class;
    protected const EXTENSION = 'redis';
    protected const HOOK = 'SWOOLE_HOOK_TCP';
    protected const GREETING = "PING\r\n";

    protected function open(?int $timeout): object
    {
        $redis = new Redis();
        $redis->connect('127.0.0.1', self::$server->port, 60, null, 0, $timeout ?? 60);
        // Left alone, phpredis would reconnect behind the pool's back.
        $redis->setOption(Redis::OPT_MAX_RETRIES, 0);
        // connect() alone does not wait for an answer.
        $redis->ping();

        return $redis;
    }

    protected function query(object $handle): bool
    {
        return $handle->echo('42') === '42';
    }
}

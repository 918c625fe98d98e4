<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration;

use Exception;
use PDO;
use Redis;
use Windwalker\Pool\AbstractConnection;

/** A real connection to any of the test servers. */
final class Session extends AbstractConnection
{
    private PDO|Redis|null $client = null;

    public function __construct(private string $address)
    {
        parent::__construct();
    }

    public function connect(): mixed
    {
        if (!str_starts_with($this->address, 'redis:')) {
            return $this->client = new PDO($this->address, options: [PDO::ATTR_EMULATE_PREPARES => true]);
        }
        $this->client = new Redis();
        $this->client->connect('127.0.0.1', (int) substr($this->address, strlen('redis:')));
        // Left alone, phpredis would reconnect behind the pool's back.
        $this->client->setOption(Redis::OPT_MAX_RETRIES, 0);

        return $this->client->client('setname', 'pool');
    }

    public function disconnect(): mixed
    {
        return $this->client = null;
    }

    public function isConnected(): bool
    {
        return $this->client !== null;
    }

    public function ping(): bool
    {
        try {
            return $this->client === null || $this->serverId() > 0;
        } catch (Exception) {
            return false;
        }
    }

    public function serverId(): int
    {
        return (int) match (strtok($this->address, ':')) {
            'redis' => @$this->client->rawCommand('CLIENT', 'ID'),
            'mysql' => @$this->client->query('SELECT CONNECTION_ID()')->fetchColumn(),
            'pgsql' => $this->client->query('SELECT pg_backend_pid()')->fetchColumn(),
        };
    }
}

<?php

// The original pool, with the care that its users must take: a ping at each borrow, and a drop after an error.

declare(strict_types=1);

namespace WindwalkerPool\Benches\Outage;

use Closure;
use Original\Pool\AbstractConnection;
use Original\Pool\ConnectionPool;
use Original\Pool\Enum\Heartbeat;
use Original\Pool\PoolOptions;
use Original\Pool\Stack\SwooleStack;
use PDO;
use PDOException;

return static function (Closure $open, int $waitTimeout): ConnectionPool {
    $options = new PoolOptions(maxSize: 10, waitTimeout: $waitTimeout, heartbeat: Heartbeat::LAZY);
    $pool = new ConnectionPool($options, new SwooleStack(10));
    $pool->setConnectionBuilder(static fn (): AbstractConnection => new class ($open) extends AbstractConnection {
        private ?PDO $pdo = null;

        public function __construct(private Closure $open)
        {
            parent::__construct();
        }

        public function connect(): PDO
        {
            return $this->pdo ??= ($this->open)();
        }

        public function disconnect(): mixed
        {
            return $this->pdo = null;
        }

        public function isConnected(): bool
        {
            return $this->pdo !== null;
        }

        public function ping(): bool
        {
            try {
                return $this->pdo?->exec('SELECT 1') !== false;
            } catch (PDOException) {
                return false;
            }
        }
    });

    return $pool;
};

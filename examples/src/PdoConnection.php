<?php

declare(strict_types=1);

namespace WindwalkerPool\Examples;

use PDO;
use PDOException;
use Windwalker\Pool\AbstractConnection;
use Windwalker\Pool\ResettableInterface;

/** A pooled PDO handle. It opens on first use, and never hands on an open transaction. */
class PdoConnection extends AbstractConnection implements ResettableInterface
{
    private ?PDO $handle = null;

    public function __construct(private string $dsn, private ?string $user = null, private ?string $password = null)
    {
        parent::__construct();
    }

    public function pdo(): PDO
    {
        return $this->handle ?? $this->connect();
    }

    public function connect(): PDO
    {
        return $this->handle = new PDO($this->dsn, $this->user, $this->password);
    }

    public function disconnect(): mixed
    {
        return $this->handle = null;
    }

    public function isConnected(): bool
    {
        return $this->handle !== null;
    }

    /** One that has not been opened yet has nothing wrong with it. */
    public function ping(): bool
    {
        try {
            return $this->handle?->query('SELECT 1') !== false;
        } catch (PDOException) {
            return false;
        }
    }

    public function reset(): void
    {
        if ($this->handle?->inTransaction()) {
            $this->handle->rollBack();
        }
    }
}

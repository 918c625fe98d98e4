<?php

declare(strict_types=1);

namespace WindwalkerPool\Examples;

use PDO;
use PDOException;
use Windwalker\Pool\AbstractConnection;
use Windwalker\Pool\ResettableInterface;

/** A connection class of the kind that you write for a driver which has no ready-made one. */
final class SqliteConnection extends AbstractConnection implements ResettableInterface
{
    private ?PDO $handle = null;

    public function __construct(private string $file)
    {
        parent::__construct();
    }

    /** After a drop this throws, and opens nothing that the pool would not know of. */
    public function pdo(): PDO
    {
        return $this->handle ?? throw new PDOException('The connection is closed.');
    }

    public function connect(): PDO
    {
        return $this->handle = new PDO("sqlite:$this->file", options: [PDO::ATTR_TIMEOUT => 1]);
    }

    /** A statement or a trace can keep the handle alive, and its locks with it. So the transaction ends first. */
    public function disconnect(): mixed
    {
        try {
            $this->reset();
        } finally {
            $this->handle = null;
        }

        return null;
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
        } else {
            // PDO may not know of a plain BEGIN. The savepoint makes ROLLBACK valid either way.
            $this->handle?->exec('SAVEPOINT pool; ROLLBACK');
        }
    }
}

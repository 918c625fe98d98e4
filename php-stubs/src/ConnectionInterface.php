<?php

declare(strict_types=1);

namespace Windwalker\Pool;

/** What a pool needs of a connection. Most classes extend AbstractConnection instead. */
interface ConnectionInterface
{
    /** The pool calls this with itself when it builds the connection, and with null when it drops it. */
    public function setPool(?PoolInterface $pool): void;

    /** Opens the connection. Of the pool's methods, only withConnection() calls it. */
    public function connect(): mixed;

    /** Disconnects, connects, and returns what connect() returns. */
    public function reconnect(): mixed;

    /** Closes the connection. It may never have been opened. */
    public function disconnect(): mixed;

    /** Whether it is open, as far as is known without asking the server. */
    public function isConnected(): bool;

    /** The number that its pool gave it. */
    public function getId(): int;

    /**
     * Returns it to its pool if it is borrowed. With $force, its state is not looked at.
     *
     * @throws Exception\ConnectionPoolException If it has never had a pool.
     */
    public function release(bool $force = false): void;

    /** The Unix time of its last borrow. idleTimeout and leakTimeout count from this. */
    public function getLastTime(): int;

    /** Sets the last time to now. */
    public function updateLastTime(): void;

    /** The Unix time at which it was made. maxLifetime counts from this. */
    public function getCreatedTime(): int;

    /** How often it has been borrowed. */
    public function getCurrentUses(): int;

    /** Counts a borrow, and returns the new count. */
    public function incrementUses(): int;

    /** Setting ABANDONED has the pool drop it at the next borrow or release. */
    public function setState(Enum\ConnectionState $state): void;

    /** Whether it is idle, borrowed or to be dropped. */
    public function getState(): Enum\ConnectionState;

    /** Whether the server still answers. Return false rather than throw. */
    public function ping(): bool;
}

<?php

declare(strict_types=1);

namespace Windwalker\Pool\Stack;

use Swoole\Coroutine\Channel;
use Windwalker\Pool\ConnectionInterface;

/** First in, first out. Swoole coroutines wait in it in order. */
class SwooleStack implements StackInterface, TimerSupportedInterface
{
    /** The channel's capacity. It limits nothing: the pool's maxSize does. */
    protected int $maxSize = 1;

    /** Null unless this is a subclass. */
    protected ?Channel $channel = null;

    protected ?int $timer = null;

    /** @throws \Error If Swoole is not loaded. */
    public function __construct(int $maxSize = 10)
    {
    }

    public function push(ConnectionInterface $connection): void
    {
    }

    public function pop(?int $timeout = null): ConnectionInterface
    {
    }

    public function count(): int
    {
    }

    public function waitingCount(): int
    {
    }

    public function startTimer(\Closure $handler, int $intervalSeconds): void
    {
    }

    public function stopTimer(): void
    {
    }
}

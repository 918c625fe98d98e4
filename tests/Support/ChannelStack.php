<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use Swoole\Coroutine;
use Swoole\Coroutine\Channel;
use Windwalker\Pool\ConnectionInterface;
use Windwalker\Pool\Exception\WaitTimeoutException;

/** A stack from scratch whose callers wait in a Swoole channel, so a push runs a waiter at once. */
final class ChannelStack extends ArrayStack
{
    private Channel $channel;

    public function __construct()
    {
        $this->channel = new Channel(1);
    }

    public function push(ConnectionInterface $connection): void
    {
        $this->waiting > 0 && Coroutine::getCid() > 0 ? $this->channel->push($connection) : parent::push($connection);
    }

    public function pop(?int $timeout = null): ConnectionInterface
    {
        if ($this->idle) {
            return parent::pop($timeout);
        }
        $this->waiting++;
        try {
            return $this->channel->pop($timeout ?: -1) ?: throw new WaitTimeoutException('Nothing was pushed in time');
        } finally {
            $this->waiting--;
        }
    }
}

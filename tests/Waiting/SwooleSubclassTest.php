<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Swoole\Coroutine\Channel;
use Windwalker\Pool\Stack\SwooleStack;
use WindwalkerPool\Tests\Support\Process;

/** A subclass has a real channel. */
final class SwooleSubclassTest extends SwooleTest
{
    protected const STACK_SOURCE = 'new class (1) extends SwooleStack {}';

    protected function runtime(): Runtime
    {
        SwooleRuntime::skipIfMissing();

        return new class extends SwooleRuntime {
            public function stack(): SwooleStack
            {
                return new class (2) extends SwooleStack {
                    public function channel(): Channel
                    {
                        return $this->channel;
                    }
                };
            }
        };
    }

    public function testTheChannelHoldsTheIdleConnections(): void
    {
        $pool = $this->pool(['maxSize' => 2], $this->stack);
        $this->inLoop($pool->init(...));

        self::assertSame(2, $this->stack->channel()->length());
    }

    public function testAStackWithAChannelOfItsOwnIsNotPoppedAtShutdown(): void
    {
        self::assertPrints('closed', Process::code(<<<'PHP'
            use WindwalkerPool\Tests\Waiting\SwooleRuntime;
            $pool = new ConnectionPool([], new class extends SwooleStack {
                public function pop(?int $timeout = null): Windwalker\Pool\ConnectionInterface {
                    return $this->channel->pop();
                }
            });
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            Swoole\Coroutine::set(['hook_flags' => 0]);
            SwooleRuntime::loop(function () use ($pool) {
                $pool->createConnection()->before['disconnect'] = fn () => print 'closed';
            });
            PHP));
    }
}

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

    public function testADestructorThatThrowsInAHandOffStrandsNoWaiterInTheChannel(): void
    {
        self::assertPrints('a b reported', Process::code(<<<'PHP'
            use WindwalkerPool\Tests\Waiting\SwooleRuntime;
            $folder = new WindwalkerPool\Tests\Support\Scratch();
            ini_set('error_log', $log = "$folder->path/errors");
            $pool = new ConnectionPool(['maxSize' => 2], new class (2) extends SwooleStack {
                public function waitingCount(): int {
                    return parent::waitingCount();
                }
            });
            $pool->setConnectionBuilder(fn () => new class extends FakeConnection {
                public function __destruct() {
                    $this->healthy || throw new DomainException('The destructor failed');
                }
            });
            Swoole\Coroutine::set(['hook_flags' => 0, 'enable_deadlock_check' => false]);
            SwooleRuntime::loop(function () use ($pool) {
                $held = [$pool->getConnection(), $pool->getConnection()];
                // It forgets its connection, so the task that has handed that over is the last to let go.
                Swoole\Coroutine::create(function () use ($pool) {
                    $pool->getConnection()->healthy = false;
                    echo 'a ';
                });
                Swoole\Coroutine::create(fn () => $pool->withConnection(fn () => print 'b '));
                array_map(fn ($connection) => $connection->release(), $held);
            });
            echo str_contains(file_get_contents($log), 'The destructor failed') ? 'reported' : 'lost';
            PHP));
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

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use ArrayObject;
use Closure;
use Fiber;
use Mockery;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\AbstractConnection;
use Windwalker\Pool\AbstractPool;
use Windwalker\Pool\ConnectionInterface;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Enum\ConnectionState;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\PoolInterface;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\PoolStats;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\PhpStack;
use Windwalker\Pool\Stack\SchedulerInterface;
use Windwalker\Pool\Stack\SingleStack;
use Windwalker\Pool\Stack\StackInterface;
use Windwalker\Pool\Stack\SwooleStack;
use WindwalkerPool\Tests\Support\ArrayStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\HookedPool;
use WindwalkerPool\Tests\Support\ScratchConnection;
use WindwalkerPool\Tests\Support\TestCase;

final class ExtendingTest extends TestCase
{
    public function testASubclassSuppliesThePartsAndSeesTheProperties(): void
    {
        $pool = new class (['maxSize' => 2]) extends AbstractPool {
            protected function create(): ConnectionInterface
            {
                return new FakeConnection();
            }

            protected function createStack(): StackInterface
            {
                return new PhpStack();
            }

            public function view(): array
            {
                return [$this->init, $this->totalCount, count($this->stack), count($this->leakMap)];
            }
        };

        $pool->init();
        self::assertSame([true, 2, 2, 2], $pool->view());
        $pool->dropConnection($pool->getConnection());
        self::assertSame([true, 1, 1, 1], $pool->view());
    }

    public function testEveryOverrideIsCalledInTheOriginalsOrder(): void
    {
        $calls = new ArrayObject();
        $pool = $this->equip(new HookedPool(['maxUses' => 2], new PhpStack()));
        $pool->hook = $calls->append(...);
        $during = static function (callable $action) use ($calls): string {
            $calls->exchangeArray([]);
            $action();

            return implode(' ', $calls->getArrayCopy());
        };
        $cycle = static fn () => $pool->getConnection()->release();

        self::assertSame(
            'getConnection totalCount createAndPop createConnection create getSerial release isReachMaxUses'
            . ' pop popPreprocess release isReachMaxUses',
            $during($cycle),
        );
        self::assertSame(
            'getConnection totalCount count clearExpiredAndPop popPreprocess release isReachMaxUses dropConnection',
            $during($cycle),
        );
        self::assertSame('close count', $during($pool->__destruct(...)));
    }

    public function testWritesToTheTotalAreBelieved(): void
    {
        $pool = $this->equip(new class ([], new PhpStack()) extends ConnectionPool {
            public function adjust(int $change): void
            {
                $this->totalCount += $change;
            }
        });

        $pool->adjust(+1);
        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...));
        $pool->adjust(-1);
        $pool->getConnection();
        $pool->adjust(-1);
        $pool->getConnection()->release();

        self::assertCounts(1, 1, $pool);
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testOverridesThatNeverCallTheParentKeepTheBooksRight(Closure $stack): void
    {
        $pool = $this->equip(new class (['maxSize' => 2, 'maxUses' => 2], $stack()) extends ConnectionPool {
            protected function pop(?int $timeout = null): ConnectionInterface
            {
                return $this->popPreprocess($this->stack->pop($timeout));
            }

            public function dropConnection(ConnectionInterface $connection): void
            {
                $connection->disconnect();
                $this->totalCount--;
            }
        });

        for ($round = 0; $round < 3; $round++) {
            self::releaseAll($held = self::borrow($pool, 2));
            self::assertNotSame($held[0], $held[1]);
        }

        self::assertCounts(2, 2, $pool);
        self::assertSame(4, $pool->stats()->created);
    }

    public function testASubclassCanPushAndPopTheStackItself(): void
    {
        $pushing = $this->equip(new class ([], new PhpStack()) extends ConnectionPool {
            public function giveBack(ConnectionInterface $connection): void
            {
                $connection->setState(ConnectionState::INACTIVE);
                $this->stack->push($connection);
            }
        });
        $pushing->giveBack($connection = $pushing->getConnection());
        self::assertSame($connection, $pushing->getConnection());

        $popping = $this->pool([], $stack = new PhpStack());
        $popping->init();
        $popping->release($stack->pop());
        self::assertCounts(1, 1, $popping);
    }

    public function testAConnectionsOverridesAndRedeclaredPropertiesAreSeen(): void
    {
        $pool = $this->pool(['maxUses' => 11], builder: static fn () => new class extends FakeConnection {
            public int $currentUses = 10;

            public function setState(ConnectionState $state): void
            {
                $this->calls[] = $state->name;
                parent::setState($state);
            }
        });

        ($connection = $pool->getConnection())->release();

        self::assertSame(['INACTIVE', 'ACTIVE', 'disconnect', 'ABANDONED'], $connection->calls);
    }

    public function testAConnectionAndAStackFromScratchWorkTogether(): void
    {
        $pool = $this->pool(['maxSize' => 2], new ArrayStack(), static fn () => new ScratchConnection());
        self::releaseAll([$stale, $fresh] = self::borrow($pool, 2));
        $stale->lastTime -= 1000;

        self::assertSame($fresh, $pool->getConnection());
        self::assertSame([1, 2], [$stale->disconnects, $fresh->getCurrentUses()]);
    }

    public function testAStackSubclassSeesItsRealBacking(): void
    {
        $stack = new class extends PhpStack {
            public function top(): ConnectionInterface
            {
                return $this->stack->top();
            }
        };
        $pool = $this->pool([], $stack);

        self::assertSame($pool->createConnection(), $stack->top());
    }

    public function testAnOldSubclassMayAlreadyHaveOneOfTheAddedNames(): void
    {
        $pool = new class extends ConnectionPool {
            #[\ReturnTypeWillChange]
            public function stats(): array
            {
                return ['mine'];
            }
        };

        self::assertSame(['mine'], $pool->stats());
    }

    public function testPhpunitCanMockEveryClass(): void
    {
        $classes = [
            AbstractPool::class, ConnectionPool::class, PoolInterface::class, AbstractConnection::class,
            PoolOptions::class, PoolStats::class, SingleStack::class, PhpStack::class, SwooleStack::class,
            FiberStack::class, SchedulerInterface::class,
        ];
        foreach ($classes as $class) {
            self::assertInstanceOf($class, $this->createStub($class));
        }

        $connection = $this->createMock(AbstractConnection::class);
        $connection->method('getState')->willReturn(ConnectionState::ACTIVE);
        $connection->expects(self::once())->method('disconnect');
        $pool = $this->pool(builder: static fn () => $connection);
        $pool->dropConnection($pool->getConnection());
    }

    public function testAConnectionReleasesToAMockPool(): void
    {
        $connection = new FakeConnection();
        $pool = $this->createMock(PoolInterface::class);
        $pool->method('getSerial')->willReturn(9);
        $pool->expects(self::once())->method('release')->with($connection);

        $connection->setPool($pool);
        $connection->release(true);

        self::assertSame(9, $connection->getId());
    }

    public function testMockeryCanMockInPart(): void
    {
        $level = error_reporting(E_ALL & ~E_DEPRECATED);
        $connection = Mockery::mock(AbstractConnection::class)->makePartial();
        $pool = Mockery::mock(AbstractPool::class, [[], new PhpStack()])->makePartial();
        $pool->shouldAllowMockingProtectedMethods()->shouldReceive('create')->once()->andReturn($connection);
        $connection->shouldReceive('disconnect')->once();

        $pool->getConnection()->release();

        self::assertSame([1, 1], [$connection->getCurrentUses(), $pool->close()]);
        Mockery::close();
        error_reporting($level);
    }

    public function testAMockStackThatAlwaysPopsTheSameConnectionCannotShareIt(): void
    {
        $stack = $this->createStub(StackInterface::class);
        $stack->method('count')->willReturn(1);
        $stack->method('pop')->willReturn($only = new FakeConnection());
        $pool = new class (['minSize' => 0], $stack) extends ConnectionPool {
            public function __destruct()
            {
            }
        };

        self::assertSame($only, $this->equip($pool)->getConnection());
        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...), 'not idle');
        $pool->dropConnection($only);
    }

    public function testWakingAWaiterNeverOverwritesTheConnectionInASingleStack(): void
    {
        $pool = $this->pool(['minSize' => 0], new class extends SingleStack {
            public function push(ConnectionInterface $connection): void
            {
                Fiber::getCurrent() && Fiber::suspend();
                parent::push($connection);
            }

            public function pop(?int $timeout = null): ConnectionInterface
            {
                Fiber::getCurrent() && Fiber::suspend();

                return parent::pop($timeout);
            }
        });
        [$first, $second] = [$pool->getConnection(), new ArrayObject()];
        $steps = [fn () => ($second[0] = $pool->getConnection())->release(), fn () => $pool->dropConnection($first)];
        $fibers = array_map(static fn ($step) => new Fiber($step), $steps);
        array_map(static fn ($fiber) => $fiber->start(), $fibers);
        foreach ($fibers as $fiber) {
            while (!$fiber->isTerminated()) {
                $fiber->resume();
            }
        }

        // It came back while the wake-up was still on its way into the stack.
        self::assertSame([1, 0], [$second[0]->count('disconnect'), $pool->totalCount()]);
        $pool->getConnection()->release();
        self::assertCounts(1, 1, $pool);
    }
}

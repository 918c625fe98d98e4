<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Faults;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** A fork while the pool is in the middle of something. */
final class ForkInsideTest extends TestCase
{
    protected function setUp(): void
    {
        self::skipUnless(function_exists('pcntl_fork') && function_exists('posix_kill'), 'pcntl or posix is missing');
    }

    public function testTheChildLeavesAloneTheConnectionThatWasInHand(): void
    {
        self::assertPrints('', Process::php(__DIR__ . '/forks.php', env: Process::UNFREED));
    }

    public function testABorrowThatWasUnderWayGetsANewConnectionThoughTheChildHasUsedThePool(): void
    {
        self::assertPrints('new; old; ', self::script('new PhpStack()', <<<'PHP'
            $pool->close();
            $pool->setConnectionBuilder(fn () => new class extends FakeConnection {
                public ?Closure $once = null;
                public string $age = 'new';
                public function isConnected(): bool {
                    [$once, $this->once] = [$this->once, null];
                    $once?->__invoke();
                    return parent::isConnected();
                }
            });
            $pool->withConnection(function ($it) use ($pool) {
                [$it->age, $it->once] = ['old', fn () => pcntl_fork() ? pcntl_wait($status) : $pool->stats()];
            });
            $pool->withConnection(fn ($it) => print "$it->age; ");
            PHP));
    }

    public static function fiberStacks(): array
    {
        return [
            'stock' => ['new FiberStack($loop)'],
            'overridden' => ['new class ($loop) extends FiberStack { use Support\PassesStackCallsOn; }'],
        ];
    }

    private static function script(string $stack, string $code): Process
    {
        return Process::code(<<<PHP
            use WindwalkerPool\Tests\Support;
            \$loop = new Support\ManualScheduler();
            \$pool = new ConnectionPool(['timerInterval' => 1, 'heartbeat' => 'intervals'], \$stack = $stack);
            \$pool->setConnectionBuilder(fn () => new FakeConnection());
            \$pool->init();
            $code
            PHP, env: Process::UNFREED);
    }

    /** @dataProvider fiberStacks */
    #[DataProvider('fiberStacks')]
    public function testTheParentsWaitersStayWithTheParent(string $stack): void
    {
        self::assertPrints('0 waiting, child served; 2 waiting, a served; b served; ', self::script($stack, <<<'PHP'
            $held = $pool->getConnection();
            $borrow = fn ($name) => $loop->spawn(fn () => $pool->withConnection(fn () => print "$name served; "));
            array_map($borrow, ['a', 'b']);
            $loop->run();
            $isParent = pcntl_fork() && pcntl_wait($status);
            echo $stack->waitingCount(), ' waiting, ';
            $isParent || $borrow('child');
            $held->release();
            $loop->run();
            PHP));
    }

    public function testAnInheritedWaiterThatLeavesACustomStackHidesNoneOfTheChilds(): void
    {
        self::assertPrints('inherited served; own served; ', self::script('new Support\HandOffStack($loop)', <<<'PHP'
            $borrow = fn ($name) => $loop->spawn(function () use ($pool, $name) {
                $pool->dropConnection($pool->getConnection());
                echo "$name served; ";
            });
            $parents = $pool->getConnection();
            $borrow('inherited');
            $loop->run();
            pcntl_fork() && pcntl_wait($status) && exit;
            $childs = $pool->getConnection();
            $borrow('own');
            $loop->run();
            $childs->release();
            $loop->run();
            PHP));
    }

    public function testAChildThatIsForkedAsABorrowEndsDoesNotGetItsConnection(): void
    {
        $stack = <<<'PHP'
            new class ($loop) extends FiberStack {
                public function push(Windwalker\Pool\ConnectionInterface $connection): void {
                    $connection instanceof FakeConnection || (pcntl_fork() && pcntl_wait($status));
                    parent::push($connection);
                }
                public function pop(?int $timeout = null): Windwalker\Pool\ConnectionInterface {
                    $this->count() || $this->scheduler->sleep(9);
                    return parent::pop($timeout);
                }
            }
            PHP;
        // The borrow's last step wakes the other caller, for whom there is room by then.
        self::assertPrints('refused; lent; ', self::script($stack, <<<'PHP'
            $loop->spawn(function () use ($pool, $loop) {
                $pool->close();
                $pool->setConnectionBuilder(function () use ($pool, $loop) {
                    $loop->spawn($pool->getConnection(...));
                    $loop->sleep(1);
                    $pool->options->maxSize = 2;
                    return new FakeConnection();
                });
                try {
                    $pool->getConnection();
                    echo 'lent; ';
                } catch (Windwalker\Pool\Exception\ConnectionPoolException) {
                    echo 'refused; ';
                }
                exit;
            });
            $loop->run();
            PHP));
    }

    public function testAWaiterThatWasWokenBeforeTheForkStartsTheChildsPoolAfresh(): void
    {
        self::assertPrints('1 tracked of 1; 1 tracked of 1; ', Process::code(<<<'PHP'
            $loop = new WindwalkerPool\Tests\Support\ManualScheduler();
            $pool = new class ([], new FiberStack($loop)) extends ConnectionPool {
                public function describe(): string
                {
                    $total = $this->totalCount();

                    return count($this->leakMap) . " tracked of $total; ";
                }
            };
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            $held = $pool->getConnection();
            $loop->spawn(fn () => $pool->withConnection(fn () => print $pool->describe()));
            $loop->run();
            $held->release();
            pcntl_fork() && pcntl_wait($status);
            $loop->run();
            PHP, env: Process::UNFREED));
    }

    public function testAStackWithoutAPoolForgetsThemToo(): void
    {
        self::assertPrints('0 waiting, 1 idle; 1 waiting, served, 0 idle; ', Process::code(<<<'PHP'
            $stack = new FiberStack($loop = new WindwalkerPool\Tests\Support\ManualScheduler());
            $loop->spawn(fn () => $stack->pop() && print 'served, ');
            $loop->run();
            pcntl_fork() && pcntl_wait($status);
            echo $stack->waitingCount(), ' waiting, ';
            $stack->push(new FakeConnection());
            $loop->run();
            echo count($stack), ' idle; ';
            PHP, env: Process::UNFREED));
    }

    /** @dataProvider fiberStacks */
    #[DataProvider('fiberStacks')]
    public function testInitGivesTheChildOneTimer(string $stack): void
    {
        foreach (['', '$loop->timers = [];'] as $childsLoop) {
            self::assertPrints('3 pings, 0 timers; 3 pings, 0 timers; ', self::script($stack, <<<PHP
                if (!(pcntl_fork() && pcntl_wait(\$status))) { $childsLoop }
                PHP . <<<'PHP'
                $pool->init();
                ($connection = $pool->getConnection())->release();
                $loop->spawn(fn () => $loop->sleep(3.5));
                $loop->run();
                $pool->shutdown();
                echo $connection->count('ping'), ' pings, ', count($loop->timers), ' timers; ';
                PHP));
        }
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Drivers;

use WindwalkerPool\Tests\Integration\Servers\OnePerClass;
use WindwalkerPool\Tests\Support\Process;

/** The cases under Swoole that hold for every driver. */
trait OnServer
{
    use OnePerClass;

    /** PHP source that sets $class and $open, and $stall, which blocks a handle for longer than any test. */
    abstract protected function preamble(): string;

    public function testCoroutinesShareAPoolThatOutlivesTheirLoop(): void
    {
        self::assertPrints('3 sessions, 30 pings', $this->hooked(<<<'PHP'
            $pool = $class::pool($open, ['maxSize' => 3]);
            $pings = 0;
            Swoole\Coroutine\run(function () use ($pool, &$pings, &$handle) {
                for ($i = 0; $i < 30; $i++) {
                    go(function () use ($pool, &$pings, &$handle) {
                        $isAlive = $pool->withConnection(function ($db) use (&$handle) {
                            $handle = $db->get();

                            return method_exists($db, 'transaction') ? $db->transaction($db->ping(...)) : $db->ping();
                        });
                        $pings += $isAlive;
                    });
                }
            });
            echo $pool->stats()->created, " sessions, $pings pings";
            $pool->close();
            PHP));
    }

    public function testAHookedSessionIsNotReadOutsideItsCoroutines(): void
    {
        self::assertPrints('[false,0]', $this->hooked(<<<'PHP'
            $pool = $class::pool($open)->setLogger(new Psr\Log\NullLogger());
            Swoole\Coroutine\run(function () use ($pool, &$db) {
                ($db = $pool->getConnection())->get();
            });
            $isAlive = $db->ping();
            $db->release();
            echo json_encode([$isAlive, $pool->totalCount()]);
            PHP));
    }

    public function testABorrowAfterTheLoopGetsASessionThatWorksThere(): void
    {
        self::assertPrints('[true,true][true,true]', $this->hooked(<<<'PHP'
            foreach ([true, false] as $resetSession) {
                $pool = $class::pool($open, ['pingAfter' => 60] + compact('resetSession'));
                $work = fn () => $pool->withConnection(fn ($db) => $db->get() && $db->ping());
                Swoole\Coroutine\run(function () use ($work, &$inside) { $inside = $work(); });
                echo json_encode([$inside, $work()]);
            }
            PHP));
    }

    public function testAReleaseAfterTheLoopLetsNoHookTouchAHookedSession(): void
    {
        self::assertPrints('called 1 time', $this->hooked(<<<'PHP'
            $pool = $class::pool($open, ['pingAfter' => 60, 'onReset' => function ($db) use (&$calls) { $calls++; }]);
            $pool->setLogger(new Psr\Log\NullLogger());
            Swoole\Coroutine\run(fn () => $pool->withConnection(fn ($db) => $db->ping()));
            $pool->withConnection(fn () => $pool->stats()->created > 1 && $pool->options->onReset = null);
            echo "called $calls time";
            PHP));
    }

    public function testAPlainCancelOfThePoolsCoroutineIsNoFailedBuild(): void
    {
        self::assertPrints('The wait for a connection was cancelled. 0', $this->hooked(<<<'PHP'
            $pool = $class::pool(fn () => @$open());
            Swoole\Coroutine\run(function () use ($pool) {
                $borrower = go(function () use ($pool) {
                    try { $pool->getConnection(); } catch (Exception $error) { echo $error->getMessage(); }
                });
                Swoole\Coroutine::cancel($borrower + 1);
            });
            echo ' ', $pool->stats()->createFailures;
            PHP));
    }

    public function testAMomentWithoutCoroutinesToSpareLosesNoSlot(): void
    {
        self::assertPrints('served, served, ', $this->hooked(<<<'PHP'
            Swoole\Coroutine::set(['max_coroutine' => 8]);
            $pool = $class::pool($open, ['maxSize' => 1, 'waitTimeout' => 10]);
            Swoole\Coroutine\run(function () use ($pool) {
                $use = fn () => $pool->withConnection(fn ($db) => $db->get() && $db->ping());
                $use();
                go(fn () => $use() && print 'served, ');
                while (Swoole\Coroutine::stats()['coroutine_num'] < 8) {
                    go(fn () => Swoole\Coroutine::sleep(0.05));
                }
                Swoole\Coroutine::sleep(0.2);
                $use() && print 'served, ';
            });
            PHP));
    }

    /** The answer comes while the process is busy, so that it is noticed in the turn that cancels its reader. */
    public function testEveryCoroutineCanBeCancelledAsTheServerAnswers(): void
    {
        self::assertPrints('0 borrowed, 0 borrowed, ', $this->hooked(<<<'PHP'
            use Swoole\Coroutine;
            $pool = $class::pool($open, ['maxSize' => 1, 'pingAfter' => 0, 'breakerThreshold' => 0]);
            $pool->setLogger(new Psr\Log\NullLogger());
            $work = fn () => $pool->withConnection(fn ($db) => $db->get() && $db->ping());
            $round = function (bool $throws) use ($work) {
                $work();
                go(function () use ($work) { try { @$work(); } catch (Exception) {} });
                $main = Coroutine::getCid();
                Swoole\Timer::after(1, function () use ($main, $throws) {
                    $others = array_diff([...Coroutine::list()], [$main, Coroutine::getCid()]);
                    array_map(fn ($id) => Coroutine::cancel($id, $throws), $others);
                });
                usleep(3000);
                Coroutine::sleep(0.005);
            };
            foreach ([false, true] as $throws) {
                Coroutine\run(fn () => array_map(fn () => $round($throws), range(1, 30)));
                echo $pool->stats()->borrowed, ' borrowed, ';
            }
            PHP));
    }

    public function testOtherCoroutinesKeepTheirWarningsDuringAPing(): void
    {
        self::assertPrints('heard, pinged', $this->hooked(<<<'PHP'
            set_error_handler(fn () => print 'heard');
            Swoole\Coroutine\run(function () use ($class, $open) {
                $db = new $class($open);
                $db->get();
                go(function () use ($db, &$isHeard) {
                    do {
                        $isAlive = $db->ping();
                    } while ($isAlive && !$isHeard);
                    echo $isAlive ? ', pinged' : ', dead';
                });
                $isHeard = !hex2bin('odd');
            });
            PHP));
    }

    public function testACancellationComesOutOfPingAndReset(): void
    {
        self::assertPrints('cancelled cancelled ', $this->hooked(<<<'PHP'
            Swoole\Coroutine\run(function () use ($class, $open) {
                foreach (['ping', 'reset'] as $method) {
                    $db = new $class($open);
                    $handle = $db->get();
                    $dirty = fn () => match ($handle::class) {
                        'PDO' => $handle->inTransaction() || $handle->beginTransaction(),
                        'mysqli' => $handle->begin_transaction(),
                        'Redis' => $handle->select(1),
                    };
                    $dirty();
                    $task = go(function () use ($db, $method, $dirty) {
                        try {
                            // A reply can come before the coroutine has had to wait.
                            while ($db->$method() !== false) {
                                try {
                                    $dirty();
                                } catch (RedisException $wrapper) {
                                    throw $wrapper->getPrevious();
                                }
                            }
                        } catch (Throwable $error) {
                            echo $error instanceof Swoole\Coroutine\CanceledException ? 'cancelled ' : $error;
                        }
                    });
                    Swoole\Coroutine::cancel($task, true);
                }
            });
            PHP));
    }

    public function testADropWhileAnotherCoroutineWaitsForTheServerIsSafe(): void
    {
        self::assertPrints('dropped: 0', $this->hooked(<<<'PHP'
            Swoole\Coroutine\run(function () use ($class, $open, $stall) {
                $pool = $class::pool($open);
                $db = $pool->getConnection();
                $db->get();
                $task = go(function () use ($db, $stall) {
                    try {
                        @$stall($db->get());
                    } catch (Exception) {
                    }
                });
                $pool->dropConnection($db);
                Swoole\Coroutine::exists($task) && Swoole\Coroutine::cancel($task);
                echo 'dropped: ', $pool->stats()->borrowed + count($pool);
            });
            PHP));
    }

    protected function hooked(string $code): Process
    {
        self::needsSwoole();
        self::skipUnless(defined(static::HOOK), 'This Swoole was built without ' . static::HOOK);
        $hook = "Swoole\Coroutine::set(['hook_flags' => " . static::HOOK . ']);';

        return Process::code($this->preamble() . $hook . $code, env: Process::UNFREED);
    }
}

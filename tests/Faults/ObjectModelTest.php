<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Faults;

use Error;
use Exception;
use ReflectionClass;
use ReflectionExtension;
use Throwable;
use Windwalker\Pool\AbstractConnection;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Driver\Database;
use Windwalker\Pool\Enum\ConnectionState;
use Windwalker\Pool\Enum\Heartbeat;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\PhpStack;
use Windwalker\Pool\Stack\SingleStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\HookedPool;
use WindwalkerPool\Tests\Support\ManualScheduler;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\ResettableConnection;
use WindwalkerPool\Tests\Support\TestCase;

/** What PHP lets any program do to any object. */
final class ObjectModelTest extends TestCase
{
    /** Of every class that can have one, an object whose constructor never ran. A final class cannot. */
    private static function unconstructed(): array
    {
        $objects = [(new ReflectionClass(FakeConnection::class))->newInstanceWithoutConstructor()];
        foreach ((new ReflectionExtension('windwalker_pool'))->getClasses() as $class) {
            if ($class->name === Database::class) {
                $objects[] = new Database(new ConnectionPool());
            } elseif ($class->isInstantiable()) {
                $objects[] = $class->isFinal() ? $class->newInstance() : $class->newInstanceWithoutConstructor();
            }
        }

        return $objects;
    }

    private function inUse(): array
    {
        $objects = [new SingleStack(), new PoolOptions()];
        foreach (self::stacks() as [$stack]) {
            $pool = $this->pool(['maxSize' => 2], $objects[] = $stack());
            $pool->init();
            array_push($objects, $pool, $pool->getConnection(), $pool->stats());
        }

        return $objects;
    }

    /** Returns what was thrown, if anything. A native failure is never an acceptable answer. */
    private static function attempt(callable $action): ?Throwable
    {
        try {
            @$action();

            return null;
        } catch (Throwable $error) {
            self::assertStringNotContainsString('internal error', $error->getMessage());

            return $error;
        }
    }

    public function testEveryObjectCanBeDumpedComparedClonedAndSerialized(): void
    {
        foreach ([...self::unconstructed(), ...$this->inUse()] as $object) {
            ob_start();
            var_dump($object);
            debug_zval_dump($object);
            print_r((array) $object);
            self::assertStringContainsString($object::class, ob_get_clean());
            self::attempt(static fn () => [var_export($object, true), json_encode($object)]);
            try {
                self::assertTrue($object == clone $object, $object::class);
            } catch (Error $error) {
                self::assertStringContainsString('clone', $error->getMessage());
            }
            self::attempt(static fn () => unserialize(serialize($object)));
            gc_collect_cycles();
        }
    }

    public function testEveryMethodAnswersAnyArgumentWithAResultOrAnException(): void
    {
        $arguments = [null, true, PHP_INT_MIN, NAN, "a\0b", ['' => []], static fn () => null, new FakeConnection()];
        $refusals = 0;
        foreach (self::unconstructed() as $object) {
            foreach ((new ReflectionClass($object))->getMethods() as $method) {
                if (!$method->isInternal() || !$method->isPublic() && $object instanceof Throwable) {
                    continue;
                }
                foreach ($method->name === 'startTimer' ? [null] : $arguments as $argument) {
                    $given = array_fill(0, $method->getNumberOfParameters(), $argument);
                    $refusals += (int) (bool) self::attempt(static fn () => $method->invoke($object, ...$given));
                }
            }
        }

        self::assertGreaterThan(100, $refusals);
    }

    public function testAnyPropertyMayBeUnsetOrMadeAReference(): void
    {
        $meddle = static fn (string $name, bool $unset) => function () use ($name, $unset) {
            if ($unset) {
                unset($this->$name);
            } else {
                $GLOBALS['references'][] = &$this->$name;
            }
        };
        foreach ([ConnectionPool::class, AbstractConnection::class, PoolOptions::class] as $which => $class) {
            foreach ((new ReflectionClass($class))->getProperties() as $property) {
                foreach ([false, true] as $unset) {
                    $options = new class (heartbeat: Heartbeat::LAZY, maxLifetime: 100) extends PoolOptions {
                    };
                    $pool = $this->equip(new HookedPool($options, new PhpStack()));
                    $target = [$pool, $pool->createConnection(), $pool->options][$which];
                    $meddle($property->name, $unset)->call($target);

                    $error = self::attempt(static fn () => [$pool->getConnection()->release(), $pool->maintain()]);

                    self::assertTrue($unset || $error === null, "A reference in $property->name: $error");
                    self::attempt(static function () use (&$pool, &$target) {
                        $pool = $target = null;
                    });
                }
            }
        }
        unset($GLOBALS['references']);
    }

    public function testCopiesOfAStackHaveItsConnections(): void
    {
        $stack = new PhpStack();
        $stack->push($connection = new FakeConnection());

        self::assertEquals($connection, unserialize(serialize($stack))->pop());
        self::assertSame($connection, (clone $stack)->pop());
    }

    public function testACopyOfAConnectionKeepsItsFields(): void
    {
        $connection = new ResettableConnection();
        $connection->setState(ConnectionState::ABANDONED);
        $connection->connect();

        self::assertEquals($connection, clone $connection);
        self::assertEquals($connection, unserialize(serialize($connection)));
    }

    public function testWhatCannotBeCopiedSaysSo(): void
    {
        foreach ([$this->pool(), new FiberStack(new ManualScheduler())] as $object) {
            self::assertThrows(Error::class, static fn () => clone $object, 'uncloneable');
            self::assertThrows(Exception::class, static fn () => serialize($object), 'not allowed');
        }
    }

    public function testEndlessReentryIsAnErrorAndNotAStackOverflow(): void
    {
        $pool = $this->pool(['maxSize' => PHP_INT_MAX], new FiberStack($scheduler = new ManualScheduler()));
        $pool->setConnectionBuilder($pool->getConnection(...));

        $scheduler->spawn(static fn () => self::assertThrows(Error::class, $pool->getConnection(...), 'recursion'));
        $scheduler->run();

        self::assertCounts(0, 0, $pool);
    }

    public function testPropertyHooksRun(): void
    {
        self::skipUnless(PHP_VERSION_ID >= 80400, 'Property hooks need PHP 8.4');

        self::assertPrints('total 1, uses 1, refused, total 0, total 1, uses 1, total 0, done', Process::code(<<<'PHP'
            class Watched extends FakeConnection {
                public static bool $refuses = true;
                protected int $currentUses = 0 {
                    set { echo "uses $value, "; $this->currentUses = self::$refuses ? throw new Exception() : $value; }
                }
            }
            $options = new class extends PoolOptions { public int $maxUses { get => 1; set {} } };
            $pool = new class ($options, new PhpStack()) extends ConnectionPool {
                protected int $totalCount = 0 {
                    set { echo "total $value, "; $this->totalCount = $value; $this->stats(); }
                }
            };
            $pool->setConnectionBuilder(function () {
                $connection = new Watched();
                $connection->before['disconnect'] = fn () => Watched::$refuses && print 'refused, ';
                return $connection;
            });
            try { $pool->getConnection(); } catch (Exception) { Watched::$refuses = false; }
            $pool->getConnection()->release();
            echo 'done';
            PHP));
    }
}

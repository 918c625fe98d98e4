<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use ArgumentCountError;
use Error;
use Psr\Log\NullLogger;
use SplStack;
use stdClass;
use TypeError;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Enum\ConnectionState;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\PhpStack;
use Windwalker\Pool\Stack\SingleStack;
use Windwalker\Pool\Stack\StackInterface;
use Windwalker\Pool\Stack\SwooleStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\ManualScheduler;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** Connections and stacks, used without a pool. */
final class StandaloneTest extends TestCase
{
    public function testANewConnectionIsInactiveAndKnowsWhenItWasMade(): void
    {
        $before = time();
        $connection = new FakeConnection();

        self::assertSame(ConnectionState::INACTIVE, $connection->getState());
        self::assertSame([0, 0, 0], [$connection->getId(), $connection->getLastTime(), $connection->getCurrentUses()]);
        self::assertGreaterThanOrEqual($before, $connection->getCreatedTime());
        self::assertThrows(ConnectionPoolException::class, $connection->release(...), 'No assigned pool');
    }

    public function testItsCountersCanBeMovedOn(): void
    {
        $connection = new FakeConnection();
        $before = time();

        $connection->updateLastTime();

        self::assertGreaterThanOrEqual($before, $connection->getLastTime());
        self::assertSame([1, 2], [$connection->incrementUses(), $connection->incrementUses()]);
    }

    public function testReconnectDisconnectsFirst(): void
    {
        $connection = new FakeConnection();

        self::assertSame(['connected', ['disconnect', 'connect']], [$connection->reconnect(), $connection->calls]);
    }

    public function testEachStackHasItsOrder(): void
    {
        [$first, $second] = [new FakeConnection(), new FakeConnection()];
        $drain = static function (StackInterface $stack) use ($first, $second): array {
            $stack->push($first);
            $stack->push($second);

            return array_map(static fn () => $stack->pop(), range(1, count($stack)));
        };

        self::assertSame([$second], $drain(new SingleStack()));
        self::assertSame([$second, $first], $drain(new PhpStack()));
        self::assertSame([$second, $first], $drain(new PhpStack(new SplStack())));
        self::assertSame([$first, $second], $drain(new FiberStack(new ManualScheduler())));
    }

    public function testAnEmptyStackThatCannotWaitThrows(): void
    {
        foreach ([new SingleStack(), new PhpStack(), new PhpStack(new SplStack())] as $stack) {
            self::assertThrows(ConnectionPoolException::class, static fn () => $stack->pop(60));
            self::assertSame([0, 0], [count($stack), $stack->waitingCount()]);
        }
    }

    public function testAStackWithoutItsRuntimeSaysWhatIsMissing(): void
    {
        self::skipUnless(!class_exists('Swoole\Coroutine'), 'This needs a PHP without Swoole');

        self::assertThrows(Error::class, static fn () => new SwooleStack(), 'needs the swoole extension');
    }

    public function testItWorksWithNoPackageAtAll(): void
    {
        self::assertPrints('1 FiberStack needs a scheduler', Process::code(<<<'PHP'
            $pool = new ConnectionPool(['maxUses' => 1]);
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            $pool->getConnection()->release();
            try {
                new FiberStack();
            } catch (Error $error) {
                echo $pool->stats()->borrows, ' ', strtok($error->getMessage(), '.');
            }
            PHP, bare: true));
    }

    public function testTheLoggerIsPublicAndNullByDefault(): void
    {
        $pool = new ConnectionPool();

        self::assertInstanceOf(NullLogger::class, $pool->logger);
        self::assertSame($this->log, $pool->setLogger($this->log)->logger);
        self::assertSame($this->log, (new ConnectionPool(logger: $this->log))->logger);
        if (PHP_VERSION_ID >= 80400) {
            self::assertThrows(Error::class, fn () => $pool->logger = $this->log, 'protected(set)');
            self::assertThrows(Error::class, static fn () => $pool->options = new PoolOptions(), 'protected(set)');
        }
    }

    public function testArgumentsFollowUserlandsRules(): void
    {
        $pool = $this->pool();

        self::assertThrows(TypeError::class, static fn () => $pool->release(new stdClass()), '#1 ($connection)');
        self::assertThrows(TypeError::class, static fn () => $pool->setConnectionBuilder('no_such_function'));
        self::assertThrows(TypeError::class, static fn () => new ConnectionPool(logger: $pool), '#3 ($logger)');
        self::assertThrows(TypeError::class, static fn () => $pool->shutdown('1'), 'int|float, string given');
        self::assertThrows(ArgumentCountError::class, static fn () => $pool->release());
        self::assertPrints('4', Process::code('echo (new PoolOptions("4"))->maxSize;'));
    }

    public function testExtraArgumentsAreIgnored(): void
    {
        self::skipUnless(!PHP_DEBUG, 'A debug build of PHP forbids this for native methods');

        self::assertSame(0, $this->pool()->close('extra', 2));
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use ErrorException;
use Revolt\EventLoop;
use SplStack;
use Throwable;
use Windwalker\Pool\AbstractPool;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\PoolInterface;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\PhpStack;
use Windwalker\Pool\Stack\StackInterface;

abstract class TestCase extends \PHPUnit\Framework\TestCase
{
    protected RecordingLogger $log;

    protected function setUp(): void
    {
        $this->log = new RecordingLogger();
    }

    /** A pool that logs to $this->log. */
    protected function pool(
        array $options = [],
        ?StackInterface $stack = null,
        ?callable $builder = null,
    ): ConnectionPool {
        return $this->equip(new ConnectionPool($options, $stack ?? new PhpStack()), $builder);
    }

    protected function equip(ConnectionPool $pool, ?callable $builder = null): ConnectionPool
    {
        $pool->setConnectionBuilder($builder ?? static fn () => new FakeConnection());

        return $pool->setLogger($this->log);
    }

    /** One of each way in which idle connections can be kept. */
    public static function stacks(): array
    {
        return [
            'PhpStack' => [static fn () => new PhpStack()],
            'PhpStack with an SplStack' => [static fn () => new PhpStack(new SplStack())],
            'FiberStack' => [static fn () => new FiberStack(new ManualScheduler())],
            'from scratch' => [static fn () => new ArrayStack()],
        ];
    }

    protected static function borrow(PoolInterface $pool, int $count): array
    {
        return array_map(static fn () => $pool->getConnection(), range(1, $count));
    }

    protected static function releaseAll(array $connections): void
    {
        array_map(static fn ($connection) => $connection->release(), $connections);
    }

    protected static function assertCounts(int $idle, int $total, AbstractPool $pool): void
    {
        self::assertSame(compact('idle', 'total'), ['idle' => count($pool), 'total' => $pool->totalCount()]);
    }

    /** Returns what was thrown, which is of exactly this class. */
    protected static function assertThrows(string $class, callable $action, string $text = ''): Throwable
    {
        try {
            $action();
        } catch (Throwable $error) {
            self::assertSame($class, $error::class, (string) $error);
            $text === '' || self::assertStringContainsString($text, $error->getMessage());

            return $error;
        }
        self::fail("Nothing was thrown, and $class was expected");
    }

    protected static function assertPrints(string $expected, Process $process, int $status = 0): void
    {
        self::assertSame([$status, $expected], [$process->status, $process->output]);
    }

    /** The messages of the PHP errors of this level that the action raises. */
    protected static function errorsFrom(callable $action, int $level = E_USER_WARNING): array
    {
        $messages = [];
        set_error_handler(static function (int $raised, string $message) use (&$messages, $level): bool {
            $messages[] = $raised === $level ? $message : throw new ErrorException($message);

            return true;
        });
        try {
            $action();
        } finally {
            restore_error_handler();
        }

        return $messages;
    }

    /** What the action writes to PHP's error log. */
    protected static function errorLogOf(callable $action): string
    {
        $folder = new Scratch();
        $earlier = ini_set('error_log', $file = $folder->write('error.log', ''));
        try {
            $action();
        } finally {
            ini_set('error_log', (string) $earlier);
        }

        return file_get_contents($file);
    }

    protected static function skipUnless(bool $isPresent, string $reason): void
    {
        $isPresent || self::markTestSkipped($reason);
    }

    protected static function needsSwoole(): void
    {
        self::skipUnless(extension_loaded('swoole'), 'Swoole is missing: set SWOOLE_EXTENSION to a swoole.so');
    }

    protected static function needsRevolt(): void
    {
        self::skipUnless(class_exists(EventLoop::class), 'Revolt is missing: set REVOLT_DIR to a checkout of it');
    }
}

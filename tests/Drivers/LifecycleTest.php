<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Drivers;

use Closure;
use Error;
use Fiber;
use Mockery;
use PDO;
use PHPUnit\Framework\Attributes\DataProvider;
use RuntimeException;
use stdClass;
use TypeError;
use WeakReference;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Driver\MysqliConnection;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Driver\RedisConnection;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Lease;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

final class LifecycleTest extends TestCase
{
    private int $opened = 0;
    private ConnectionPool $pool;

    public static function classes(): array
    {
        return [
            'PDO' => [PdoConnection::class, 'PDO'],
            'mysqli' => [MysqliConnection::class, 'mysqli'],
            'Redis' => [RedisConnection::class, 'Redis'],
        ];
    }

    /** @dataProvider classes */
    #[DataProvider('classes')]
    public function testNothingIsOpenedUntilItIsNeededAndAWrongTypeIsNamed(string $class, string $handle): void
    {
        $db = new $class(fn () => new stdClass());
        $db->reset();
        $db->disconnect();

        self::assertSame([true, false, true], [$db->ping(), $db->isConnected(), $db->getCreatedTime() > 0]);
        self::assertThrows(TypeError::class, $db->get(...), "must return a $handle, stdClass returned");
        self::assertThrows(TypeError::class, fn () => new $class('strlen'), 'must be of type Closure');
        self::assertFalse($db->isConnected());
    }

    /** @dataProvider classes */
    #[DataProvider('classes')]
    public function testItCanBeMocked(string $class): void
    {
        $mock = $this->createMock($class);
        $mock->method('ping')->willReturn(false);
        $mockery = Mockery::mock($class)->makePartial();
        $mockery->shouldReceive('isConnected')->andReturn(true);

        self::assertSame([false, true, true], [$mock->ping(), $mockery->isConnected(), $mockery->ping()]);
        self::assertThrows(Error::class, $mockery->get(...), 'parent::__construct($open)');
        Mockery::close();
    }

    public function testItOpensOnceAndReconnects(): void
    {
        $db = $this->borrowed();
        $first = $db->get();

        self::assertSame([$first, $first, true], [$db->get(), $db->connect(), $db->isConnected()]);
        self::assertNotSame($first, $db->reconnect());
        $db->disconnect();
        self::assertSame([false, 2], [$db->isConnected(), $this->opened]);
        $db->release();
    }

    public function testADroppedConnectionOpensNothing(): void
    {
        $pool = PdoConnection::pool($this->opener(), [], new PhpStack());
        $db = $pool->getConnection();
        $handle = WeakReference::create($db->get());
        $pool->dropConnection($db);

        foreach ([$db->get(...), $db->connect(...), $db->reconnect(...), fn () => $db->transaction('time')] as $use) {
            self::assertThrows(ConnectionPoolException::class, $use, 'dropped');
        }
        self::assertSame([1, false, null], [$this->opened, $db->isConnected(), $handle->get()]);
    }

    public function testAReleasedConnectionHandsOutNothing(): void
    {
        $db = $this->borrowed();
        $db->get();
        $db->release();

        foreach ([$db->get(...), $db->connect(...), $db->reconnect(...), fn () => $db->transaction('time')] as $use) {
            self::assertThrows(ConnectionPoolException::class, $use, 'has been released');
        }
        self::assertSame(1, $this->opened);
    }

    public function testAHandleThatOpenHasReturnedBeforeIsRefused(): void
    {
        $pdo = $this->opener()();
        $pool = PdoConnection::pool(fn () => $pdo, [], new PhpStack());
        $first = Lease::from($pool);
        $first->connection()->get()->beginTransaction();

        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...), 'returned before');
        self::assertSame([true, 1], [$pdo->inTransaction(), $pool->totalCount()]);
        $pdo->commit();
    }

    public function testAPersistentHandleIsRefused(): void
    {
        $this->opener();
        $db = new PdoConnection(fn () => new PDO('sqlite::memory:', options: [PDO::ATTR_PERSISTENT => true]));

        self::assertThrows(ConnectionPoolException::class, $db->get(...), 'persistent');
    }

    public function testNothingOpensWhileTheRollbackOfADropIsSuspended(): void
    {
        $this->opener();
        $pool = PdoConnection::pool(fn () => new class ('sqlite::memory:') extends PDO {
            public function rollBack(): bool
            {
                Fiber::suspend();

                return parent::rollBack();
            }
        }, [], new PhpStack());
        $db = $pool->getConnection();
        $db->get()->beginTransaction();
        $closer = new Fiber(fn () => $pool->dropConnection($db));
        $closer->start();

        self::assertThrows(ConnectionPoolException::class, $db->get(...), 'being closed');
        $closer->resume();
        self::assertCounts(0, 0, $pool);
    }

    public function testAHandleThatArrivesAfterTheDropIsNotKept(): void
    {
        $open = $this->opener();
        $pool = PdoConnection::pool(function () use (&$pool, &$db, $open) {
            $pool->dropConnection($db);

            return $open();
        }, ['autoConnect' => false], new PhpStack());
        $db = $pool->getConnection();

        self::assertThrows(ConnectionPoolException::class, $db->get(...), 'dropped');
        self::assertFalse($db->isConnected());
    }

    public function testACloneCannotReachTheSession(): void
    {
        $db = $this->borrowed();
        $db->get()->beginTransaction();
        $clone = clone $db;
        $clone->reset();
        $clone->disconnect();

        self::assertThrows(ConnectionPoolException::class, $clone->get(...), 'clone');
        self::assertThrows(Error::class, (clone new PdoConnection($this->opener()))->get(...), 'clone');
        self::assertSame([false, true], [$clone->isConnected(), $db->get()->inTransaction()]);
        $db->release();
    }

    public function testAnOverrideOfConnectSeesEveryOpening(): void
    {
        $db = new class ($this->opener()) extends PdoConnection {
            public bool $isBroken = false;

            public function connect(): mixed
            {
                return $this->isBroken ? null : parent::connect()->exec('CREATE TABLE t (id)');
            }
        };

        self::assertSame(1, $db->transaction(fn (PDO $pdo) => $pdo->exec('INSERT INTO t VALUES (1)')));
        $db->disconnect();
        $db->isBroken = true;
        self::assertThrows(Error::class, $db->get(...), 'must call parent::connect()');
    }

    public function testCyclesThroughOpenAndThroughTheHandleAreCollected(): void
    {
        $open = $this->opener();
        $owner = new stdClass();
        $owner->pool = PdoConnection::pool(fn () => $owner ? $open() : null, [], new PhpStack());
        $owner->pool->withConnection(fn ($db) => $db->get());
        $db = new PdoConnection(fn () => new class ('sqlite::memory:') extends PDO {
            public object $owner;
        });
        $db->get()->owner = $db;
        $watched = [WeakReference::create($owner), WeakReference::create($db)];
        unset($owner, $db);
        gc_collect_cycles();
        gc_collect_cycles();

        self::assertSame([null, null], [$watched[0]->get(), $watched[1]->get()]);
    }

    public function testAMockedHandleIsEnough(): void
    {
        $this->opener();
        $pdo = $this->createMock(PDO::class);
        $pdo->method('query')->willThrowException(new RuntimeException());
        $pdo->method('beginTransaction')->willReturn(false);
        $db = new PdoConnection(fn () => $pdo);
        $pdo->method('setAttribute')->willReturn(true);

        self::assertSame([$pdo, false], [$db->get(), $db->ping()]);
        self::assertThrows(ConnectionPoolException::class, fn () => $db->transaction('time'), 'failed');
    }

    public function testPingDoesNotSwallowAnExitOrACancellation(): void
    {
        $this->opener();

        self::assertPrints('cancelled, exit', Process::code(<<<'PHP'
            eval('namespace Amp; class CancelledException extends \Exception {}');
            $db = new Windwalker\Pool\Driver\PdoConnection(fn () => new class ('sqlite::memory:') extends PDO {
                public ?Closure $trouble = null;

                public function exec(string $statement): int|false
                {
                    return $this->trouble ? ($this->trouble)() : parent::exec($statement);
                }
            });
            $db->get()->trouble = fn () => throw new PDOException('', 0, new Amp\CancelledException());
            try {
                $db->ping();
            } catch (Amp\CancelledException) {
                echo 'cancelled';
            }
            $db->get()->trouble = fn () => exit(', exit');
            $db->ping();
            echo ', swallowed';
            PHP, env: Process::UNFREED));
    }

    private function borrowed(): PdoConnection
    {
        $this->pool = PdoConnection::pool($this->opener(), [], new PhpStack());

        return $this->pool->getConnection();
    }

    private function opener(): Closure
    {
        self::skipUnless(extension_loaded('pdo_sqlite'), 'This PHP lacks pdo_sqlite');

        return function () {
            $this->opened++;

            return new PDO('sqlite::memory:');
        };
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration;

use Closure;
use DomainException;
use Fiber;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Database\DatabaseAdapter;
use Windwalker\Database\DatabaseFactory;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\Framework;
use WindwalkerPool\Tests\Support\Scratch;
use WindwalkerPool\Tests\Support\TestCase;

/** What docs/windwalker-database.md says. */
final class WindwalkerDatabaseTest extends TestCase
{
    private const SET_UP = 'PRAGMA foreign_keys = ON';

    private Scratch $folder;

    protected function setUp(): void
    {
        self::skipUnless(!Framework::whyMissing(), 'windwalker/database: ' . Framework::whyMissing());
        Framework::load(Framework::folder());
        $this->folder = new Scratch();
    }

    public function testThePoolKeyGivesOptionsToAPoolOfOneConnection(): void
    {
        $driver = $this->adapter(['pool' => ['name' => 'main', 'max_size' => 5]])->getDriver();
        self::releaseAll(self::borrow($driver->getPool(), 2));

        self::assertSame('main', $driver->getPool()->stats()->name);
        self::assertCounts(1, 1, $driver->getPool());
    }

    public function testAPoolThatIsPassedInIgnoresThePoolKey(): void
    {
        $pool = new ConnectionPool(['name' => 'mine'], new PhpStack());

        $this->adapter(['pool' => ['name' => 'ignored']], $pool)->execute('SELECT 1');

        self::assertSame(['mine', 1], [$pool->stats()->name, $pool->stats()->borrows]);
    }

    public static function connectors(): array
    {
        $onConnect = ['on_connect' => static fn ($connection) => $connection->get()->exec(self::SET_UP)];

        return [
            'the adapter' => [[], false, 1],
            'autoConnect' => [['auto_connect' => true], false, 0],
            'withConnection()' => [[], true, 0],
            'autoConnect and onConnect' => [['auto_connect' => true] + $onConnect, false, 1],
            'withConnection() and onConnect' => [$onConnect, true, 1],
        ];
    }

    /** @dataProvider connectors */
    #[DataProvider('connectors')]
    public function testAfterConnectRunsOnlyIfTheAdapterConnects(array $pool, bool $borrowsFirst, int $isSetUp): void
    {
        $db = $this->adapter(['pool' => $pool, 'afterConnect' => [self::SET_UP]]);

        $borrowsFirst && $db->getDriver()->getPool()->withConnection(static fn () => null);

        self::assertEquals($isSetUp, $db->prepare('PRAGMA foreign_keys')->result());
    }

    public function testOnConnectDoesNotRunIfTheAdapterConnects(): void
    {
        $db = $this->adapter(['pool' => self::connectors()['withConnection() and onConnect'][0]]);

        self::assertEquals(0, $db->prepare('PRAGMA foreign_keys')->result());
    }

    public static function calls(): array
    {
        return [
            'execute()' => [8, static fn (DatabaseAdapter $db) => $db->execute('SELECT look()')],
            'prepare()->get()' => [10, static fn (DatabaseAdapter $db) => $db->prepare('SELECT look()')->get()],
            'a query' => [10, static fn (DatabaseAdapter $db) => $db->createQuery()->selectRaw('look()')->all()],
            'transaction()' => [7, static fn (DatabaseAdapter $db, Closure $look) => $db->transaction($look)],
        ];
    }

    /** @dataProvider calls */
    #[DataProvider('calls')]
    public function testThisTraceDepthIsTheFirstToReachTheCaller(int $depth, Closure $call): void
    {
        $db = $this->adapter(['pool' => ['borrow_trace_depth' => $depth]]);
        $pool = $db->getDriver()->getPool();
        $look = static function () use ($pool, &$sites): void {
            $sites = $pool->stats()->holders[0]['borrowedAt'];
        };
        $pool->withConnection(static fn ($connection) => @$connection->get()->sqliteCreateFunction('look', $look));

        $call($db, $look);

        self::assertSame([$depth - 1], array_keys(preg_grep('/^' . preg_quote(__FILE__, '/') . ':/', $sites)));
    }

    public static function sharing(): array
    {
        return ['one adapter' => [true, 0], 'an adapter each' => [false, 1]];
    }

    /** @dataProvider sharing */
    #[DataProvider('sharing')]
    public function testTasksThatShareAnAdapterShareItsRollback(bool $isShared, int $rowsLeft): void
    {
        $pool = new ConnectionPool(['max_size' => 2], new PhpStack());
        $one = $this->adapter([], $pool);
        $other = $isShared ? $one : $this->adapter([], $pool);
        $one->execute('CREATE TABLE orders (id)');
        $task = new Fiber(static fn () => $one->transaction(static fn () => Fiber::suspend()));

        $task->start();
        $other->execute('INSERT INTO orders VALUES (1)');
        self::assertThrows(DomainException::class, static fn () => $task->throw(new DomainException()));

        self::assertEquals($rowsLeft, $other->prepare('SELECT count(*) FROM orders')->result());
    }

    public function testAnAdaptersEndClosesTheIdleConnectionsOfASharedPool(): void
    {
        $pool = new ConnectionPool([], new PhpStack());
        [$ending, $staying] = [$this->adapter([], $pool), $this->adapter([], $pool)];
        $staying->execute('SELECT 1');
        self::assertCounts(1, 1, $pool);

        unset($ending);
        gc_collect_cycles();

        self::assertCounts(0, 0, $pool);
    }

    private function adapter(array $options, ?ConnectionPool $pool = null): DatabaseAdapter
    {
        $options += ['dbname' => "{$this->folder->path}/db"];

        return (new DatabaseFactory())->create('pdo_sqlite', $options, $pool);
    }
}

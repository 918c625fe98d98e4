<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Drivers;

use DomainException;
use Fiber;
use Generator;
use ValueError;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Driver\Database;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Enum\Isolation;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\TestCase;

/** What holds for a Database on every server. */
abstract class DatabaseCases extends TestCase
{
    protected const CONNECTION = PdoConnection::class;

    protected ConnectionPool $pool;
    protected Database $db;

    abstract protected function open(): object;

    /** Makes the driver throw as it does when a transaction has collided with another. */
    abstract protected function collide(object $handle): void;

    protected function setUp(): void
    {
        parent::setUp();
        $this->pool = (static::CONNECTION)::pool($this->open(...), [], new PhpStack())->setLogger($this->log);
        $this->db = new Database($this->pool);
        array_map($this->send(...), ['DROP TABLE IF EXISTS ids', 'CREATE TABLE ids (id int PRIMARY KEY)']);
    }

    protected function tearDown(): void
    {
        unset($this->db, $this->pool);
        gc_collect_cycles();
    }

    protected function send(string $sql): void
    {
        $this->db->run(fn (object $handle) => (bool) $handle->query($sql));
    }

    protected function add(int $id): void
    {
        $this->send("INSERT INTO ids VALUES ($id)");
    }

    /** Another session sees just these, and the pool has every connection back. */
    protected function assertCommitted(int ...$ids): void
    {
        $rows = iterator_to_array($this->open()->query('SELECT id FROM ids ORDER BY id'));
        self::assertEquals($ids, array_column($rows, 'id'));
        self::assertSame([0, false], [$this->pool->stats()->borrowed, $this->db->inTransaction()]);
    }

    protected static function failing(callable $work): callable
    {
        return static fn () => [$work(), throw new DomainException()];
    }

    public function testCallsOfOneTaskShareABorrowThroughAnyDatabaseOfThePool(): void
    {
        [$other, $before] = [new Database($this->pool), $this->pool->stats()->borrows];
        $isSame = $this->db->run(fn (object $outer) => $other->transaction(
            fn (object $inner) => $outer === $inner && $this->db->inTransaction(),
        ));

        self::assertSame([true, $before + 1], [$isSame, $this->pool->stats()->borrows]);
    }

    public function testAnInnerWriteDoesNotSurviveTheOuterRollbackAndAnInnerThrowUndoesOnlyItsOwn(): void
    {
        $inner = fn (int $id) => fn () => $this->db->transaction(fn () => $this->add($id));
        self::assertThrows(DomainException::class, fn () => $this->db->transaction(self::failing($inner(1))));
        $this->db->transaction(function () use ($inner) {
            $this->add(2);
            self::assertThrows(DomainException::class, fn () => $this->db->transaction(self::failing($inner(3))));
            self::assertThrows(
                static::FAILURE,
                fn () => $this->db->transaction(fn () => [$this->add(4), $this->add(2)])
            );
            $inner(5)();
        });

        $this->assertCommitted(2, 5);
        self::assertSame([], $this->log->messages['warning']);
    }

    public function testOnlyACollisionIsRetriedAlsoAsThePreviousOfAnotherException(): void
    {
        $attempts = 0;
        $work = function (object $handle) use (&$attempts, &$announced) {
            $attempt = ++$attempts;
            $this->db->afterCommit(function () use ($attempt, &$announced) {
                $announced[] = $attempt;
            });
            try {
                $attempt < 4 && $this->db->transaction(fn () => $this->collide($handle), attempts: 9);
            } catch (\Exception $error) {
                throw new DomainException(previous: $error);
            }
            $this->add($attempt);
        };
        self::assertThrows(DomainException::class, fn () => $this->db->transaction($work, attempts: 2));
        $this->db->transaction($work, attempts: 2);
        $duplicate = function () use (&$attempts) {
            $this->add($attempts++);
        };
        self::assertThrows(static::FAILURE, fn () => $this->db->transaction($duplicate, attempts: 9));

        self::assertSame([5, [4]], [$attempts, $announced]);
        $this->assertCommitted(4);
    }

    public function testCallbacksRunInOrderAfterTheReleaseAndAThrowStopsNone(): void
    {
        $later = function (string $name, bool $throws = false) use (&$ran) {
            $this->db->afterCommit(function () use ($name, $throws, &$ran) {
                $ran[$name] = $this->pool->stats()->borrowed;
                $throws && throw new DomainException($name);
            });
        };
        $later('at once');
        self::assertThrows(DomainException::class, fn () => $this->db->transaction(function () use ($later) {
            [$this->add(1), $later('first', true), $this->db->transaction(fn () => $later('second', true))];
            self::assertThrows(
                DomainException::class,
                fn () => $this->db->transaction(self::failing(fn () => $later('undone')))
            );
            $later('third');
        }, attempts: 3), 'first');

        self::assertSame(['at once' => 0, 'first' => 0, 'second' => 0, 'third' => 0], $ran);
        $this->assertCommitted(1);
    }

    public function testAWriteThatReadOnlyRefusesCostsNoConnectionAndTheNextTransactionMayWrite(): void
    {
        $this->db->run(function () {
            self::assertThrows(
                static::FAILURE,
                fn () => $this->db->transaction(fn () => $this->add(1), readOnly: true)
            );
            $this->db->transaction(fn () => $this->add(2));
            $this->add(3);
            self::assertSame(2, count(iterator_to_array($this->open()->query('SELECT id FROM ids'))));
        });

        self::assertSame([1, []], [$this->pool->stats()->created, array_filter($this->pool->stats()->dropped)]);
    }

    public function testWhatCannotWorkIsRefusedAndChangesNothing(): void
    {
        $generator = fn (): Generator => yield $this->add(1);
        $refused = static fn (callable $call, string $text) => self::assertThrows(
            ConnectionPoolException::class,
            $call,
            $text
        );
        $refused(fn () => $this->db->run($generator), 'generator');
        self::assertThrows(ValueError::class, fn () => $this->db->transaction(fn () => $this->add(2), 0), '0 given');
        $this->db->transaction(function () use ($refused, $generator) {
            $refused(fn () => $this->db->transaction($generator), 'generator');
            $refused(fn () => $this->db->transaction('time', isolation: Isolation::SERIALIZABLE), 'isolation');
            $refused(fn () => $this->db->transaction('time', readOnly: true), 'readOnly');
            $this->db->transaction(fn () => $this->add(3), isolation: Isolation::READ_COMMITTED);
        }, isolation: Isolation::READ_COMMITTED);
        $refused(fn () => (new Database($this->pool()))->run('time'), 'needs a pool of PdoConnection');

        $this->assertCommitted(3);
    }

    public function testAFiberThatDiesLeavesNothingForTheNextTask(): void
    {
        $fiber = new Fiber(fn () => $this->db->transaction(
            fn () => $this->db->transaction(fn () => [$this->add(1), Fiber::suspend()]),
        ));
        $fiber->start();
        self::assertFalse($this->db->inTransaction());
        unset($fiber);
        (new Fiber(fn () => self::assertFalse($this->db->inTransaction())))->start();

        $this->assertCommitted();
    }
}

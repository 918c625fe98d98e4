<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Drivers;

use Closure;
use Exception;
use PDO;
use PDOStatement;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\TestCase;

/** Dirties a session in every way that its server has, and compares the next borrower's with a new one. */
abstract class CleanSessionCases extends TestCase
{
    protected const CONNECTION = PdoConnection::class;

    /** A handle with the part of the set-up that belongs in $open. */
    abstract protected function open(): object;

    abstract protected function onConnect(object $handle): void;

    /** @return array<string, string|Closure> Each is SQL, or gets the handle. Some probe must see each. */
    abstract protected function dirt(): array;

    /** @return array<string, string|Closure> */
    abstract protected function probes(): array;

    public function testEachKindOfDirtIsGoneForTheNextBorrower(): void
    {
        [$pool, $new] = [$this->newPool(), $this->newSession()];
        foreach ($this->dirt() as $name => $dirt) {
            $pool->withConnection(function ($db) use ($dirt, $name, $new) {
                self::apply($dirt, $db->get());
                self::assertNotSame($new, $this->probe($db->get()), "No probe sees: $name");
            });
            // A probe may use up what it sees.
            $pool->withConnection(fn ($db) => self::apply($dirt, $db->get()));

            self::assertSame($new, $pool->withConnection(fn ($db) => $this->probe($db->get())), $name);
            self::assertSame(1, $pool->stats()->created, $name);
        }
    }

    public function testAHandleThatOnlyGarbageHoldsHoldsNothingBack(): void
    {
        $pool = $this->newPool(['maxSize' => 4]);
        foreach (range(1, 20) as $round) {
            $pool->withConnection(function ($db) {
                $wrapper = (object) ['handle' => $db->get()];
                $wrapper->self = $wrapper;
            });
        }

        self::assertSame([[], 0], [array_filter($pool->stats()->dropped), $pool->stats()->waits]);
    }

    public function testAllOfItAtOnceIsGone(): void
    {
        [$pool, $new] = [$this->newPool(), $this->newSession()];
        $pool->withConnection($this->dirtyInEveryWay(...));

        self::assertSame($new, $pool->withConnection(fn ($db) => $this->probe($db->get())));
        self::assertSame(1, $pool->stats()->created);
    }

    public function testTheSetUpIsRestoredAfterOnResetAndAfterAReconnect(): void
    {
        [$pool, $new] = [$this->newPool(['onReset' => $this->dirtyInEveryWay(...)]), $this->newSession()];
        $pool->withConnection(fn ($db) => $db->get());

        $pool->withConnection(function ($db) use ($new) {
            self::assertSame($new, $this->probe($db->get()));
            $db->reconnect();
            self::assertSame($new, $this->probe($db->get()));
        });
        self::assertSame(1, $pool->stats()->created);
    }

    protected function newPool(array $options = []): ConnectionPool
    {
        $options += ['maxSize' => 1, 'onConnect' => fn ($db) => $this->onConnect($db->get())];

        return (static::CONNECTION)::pool($this->open(...), $options, new PhpStack())->setLogger($this->log);
    }

    /** The attributes that PDO has for any driver, and those of the driver that are given with a new value. */
    protected static function attributeDirt(array $own = []): array
    {
        $dirt['failed query'] = fn (PDO $pdo) => self::attempt(fn () => $pdo->query('SELECT * FROM missing'));
        $values = $own + [
            PDO::ATTR_ERRMODE => PDO::ERRMODE_SILENT,
            PDO::ATTR_CASE => PDO::CASE_UPPER,
            PDO::ATTR_ORACLE_NULLS => PDO::NULL_TO_STRING,
            PDO::ATTR_DEFAULT_FETCH_MODE => PDO::FETCH_OBJ,
            PDO::ATTR_STRINGIFY_FETCHES => true,
            PDO::ATTR_STATEMENT_CLASS => [(new class extends PDOStatement {
            })::class],
        ];
        foreach ($values as $attribute => $value) {
            $dirt["attribute $attribute"] = fn (PDO $pdo) => $pdo->setAttribute($attribute, $value);
        }

        return $dirt;
    }

    protected static function attributeProbes(int ...$own): array
    {
        return [
            'last error' => fn (PDO $pdo) => $pdo->errorInfo()[1],
            'attributes' => fn (PDO $pdo) => array_map($pdo->getAttribute(...), [PDO::ATTR_ERRMODE, ...$own]),
            'statement class' => fn (PDO $pdo) => $pdo->prepare('SELECT 1')::class,
            'shape of a row' => fn (PDO $pdo) => serialize($pdo->query('SELECT 1 AS "aB", NULL AS c')->fetch()),
            'transaction' => fn (PDO $pdo) => $pdo->inTransaction(),
        ];
    }

    /** One kind may get in the way of another. */
    private function dirtyInEveryWay(object $db): void
    {
        array_map(fn ($dirt) => self::attempt(fn () => self::apply($dirt, $db->get())), $this->dirt());
    }

    private function newSession(): array
    {
        $this->onConnect($handle = $this->open());

        return $this->probe($handle);
    }

    private function probe(object $handle): array
    {
        return array_map(fn ($probe) => self::attempt(fn () => self::apply($probe, $handle)), $this->probes());
    }

    protected static function attempt(Closure $step): mixed
    {
        try {
            return @$step();
        } catch (Exception $error) {
            return "error {$error->getCode()}";
        }
    }

    /** Returns the rows of the last statement. */
    protected static function apply(string|Closure $step, object $handle): mixed
    {
        if ($step instanceof Closure) {
            return $step($handle);
        }
        foreach (explode('; ', $step) as $sql) {
            $result = $handle->query($sql);
            $rows = match (true) {
                is_bool($result) => $result,
                $handle instanceof PDO => $result->fetchAll(PDO::FETCH_NUM),
                default => $result->fetch_all(),
            };
        }

        return $rows;
    }
}

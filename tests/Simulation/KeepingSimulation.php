<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use DomainException;
use PDO;
use PDOStatement;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Lease;
use WindwalkerPool\Tests\Support\RecordingLogger;
use WindwalkerPool\Tests\Support\Scratch;

/**
 * The four rules of Simulation, on real SQLite handles that their borrowers keep after the release.
 * A fifth is that no borrower finds what another left.
 */
final class KeepingSimulation
{
    private const TASKS = 5;

    public readonly FakeServer $server;
    private ConnectionPool $pool;
    private Randomizer $random;
    /** @var array<int, int> The task that has borrowed each session. */
    private array $users = [];
    /** @var list<PDO> */
    private array $keptForEver = [];
    private int $finished = 0;
    private int $faultChance;

    /** If `$hoards`, one task never lets go of its last handle, which takes the pool a second to end. */
    public function __construct(int $seed, private Loop $loop, private Scratch $folder, private bool $hoards)
    {
        [$this->random, $this->server] = [new Randomizer(new Mt19937($seed)), new FakeServer()];
        [$stack, $arguments] = $loop->stockStack();
        $this->faultChance = $this->pick(0, 0, 10);
        $this->pool = PdoConnection::pool($this->open(...), [
            'maxSize' => $this->server->limit = $hoards ? 1 : $this->pick(1, 1, 2, 3),
            'maxUses' => $this->pick(-1, -1, 2),
            'waitTimeout' => -1,
            'breakerThreshold' => 0,
            'dropOnError' => $this->pick(false, true),
            'onReset' => $this->pick(null, $this->stumble(...)),
            'lifo' => $this->pick(false, true),
        ], new $stack(...$arguments))->setLogger(new RecordingLogger());
    }

    public function start(): void
    {
        foreach (range(1, self::TASKS) as $task) {
            $this->loop->spawn(function () use ($task): void {
                $kept = [];
                foreach (range(1, 4) as $_) {
                    $this->work($task, $kept);
                    $this->pick(true, false) && $this->pause();
                    $this->useKept($task, $kept);
                    // With one connection, this makes it borrow what it still holds.
                    $kept = $this->pick(true, false) && $this->server->limit === 1 ? $kept : [];
                }
                $this->hoards && $task === 1 && $this->work($task, $this->keptForEver);
                $kept = [];
                $this->finished++;
            });
        }
    }

    public function finish(): void
    {
        $this->server->expect($this->finished === self::TASKS, 'rule 4: a task never woke');
        [$this->faultChance, $this->keptForEver] = [0, []];
        $this->loop->spawn(function (): void {
            $leases = array_map(fn () => Lease::tryFrom($this->pool), range(0, $this->server->limit));
            $this->server->expect(count(array_filter($leases)) === $this->server->limit, 'rule 3: a slot was lost');
            $leases = null;
            $this->pool->retireAll();
            $this->server->expect([$this->server->open, $this->pool->stats()->total] === [0, 0], 'rule 3: not empty');
        });
    }

    private function open(): PDO
    {
        KeptPdo::closeSessionsThatAreCutOff();
        $session = $this->server->accept();
        $this->stumble();

        return new KeptPdo("sqlite:{$this->folder->path}/test.db", $session);
    }

    private function work(int $task, array &$kept): void
    {
        $use = function (PdoConnection $db) use ($task, &$kept): void {
            $number = ($pdo = $db->get())->session->number;
            $this->server->expect(!isset($this->users[$number]), 'rule 2: two borrowers have one session');
            $isClean = $pdo->query('SELECT count(*) FROM sqlite_temp_master')->fetchColumn() == 0;
            $this->server->expect($isClean && !$pdo->inTransaction(), 'rule 5: a borrower found leftovers');
            $this->users[$number] = $task;
            $pdo->exec('CREATE TEMP TABLE mine AS VALUES (1), (2)');
            $this->pick(true, false) && $pdo->beginTransaction();
            $kept[] = $this->pick(fn () => null, fn () => $pdo, fn () => $pdo->query('SELECT * FROM mine'))();
            $this->hoards && $kept[] = $pdo;
            $this->pause();
            unset($this->users[$number]);
            $this->pick(true, false, false, false) && $this->pool->{$this->pick('maintain', 'retireAll', 'close')}();
            $this->stumble();
        };
        try {
            match ($this->pick('with', 'lease', 'generator', 'drop')) {
                'with' => $this->pool->withConnection($use),
                'lease' => $use(($lease = Lease::from($this->pool))->connection()),
                'generator' => [...$this->pool->withConnection(static fn ($db) => yield $use($db))],
                'drop' => [$use(($lease = Lease::from($this->pool))->connection()), $lease->drop()],
            };
        } catch (DomainException) {
            return;
        }
    }

    /** A kept handle may be refused, but must never reach a session that another task has borrowed. */
    private function useKept(int $task, array $kept): void
    {
        foreach (array_filter($kept, static fn ($it) => $it instanceof KeptPdo && !$it->isCutOff()) as $pdo) {
            $this->server->expect(($this->users[$pdo->session->number] ?? $task) === $task, 'rule 2: shared');
            $pdo->exec('CREATE TEMP TABLE IF NOT EXISTS late (id)');
        }
        foreach (array_filter($kept, static fn ($it) => $it instanceof PDOStatement) as $statement) {
            try {
                $statement->execute();
                $this->server->expect(false, 'rule 5: a statement ran after its release');
            } catch (ConnectionPoolException) {
                continue;
            }
        }
    }

    private function stumble(): void
    {
        $this->random->getInt(1, 100) <= $this->faultChance && throw new DomainException();
    }

    private function pause(): void
    {
        $this->loop->sleep($this->pick(0, 1, 2) * $this->loop->unit());
    }

    private function pick(mixed ...$choices): mixed
    {
        return $choices[$this->random->getInt(0, count($choices) - 1)];
    }
}

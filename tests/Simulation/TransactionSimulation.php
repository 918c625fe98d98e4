<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use DomainException;
use Fiber;
use PDO;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Throwable;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Driver\Database;
use Windwalker\Pool\Driver\PdoConnection;
use WindwalkerPool\Tests\Support\RecordingLogger;
use WindwalkerPool\Tests\Support\Scratch;

/**
 * Tasks nest the calls of a Database at random, and throw, fork, die or are cancelled anywhere. Each session
 * has a SQLite file of its own, so that none waits for another. In the end the files hold just the rows
 * whose callbacks have run.
 */
final class TransactionSimulation
{
    private const TASKS = 5;

    public readonly FakeServer $server;
    private ConnectionPool $pool;
    private Database $db;
    private Randomizer $random;
    private array $files = [];
    private array $tasks = [];
    private array $announced = [];
    private int $rows = 0;

    public function __construct(private int $seed, private Loop $loop, private Scratch $folder)
    {
        [$this->random, $this->server] = [new Randomizer(new Mt19937($seed)), new FakeServer()];
        [$stack, $arguments] = $loop->stockStack();
        $options = ['maxSize' => $this->random->getInt(1, 3), 'waitTimeout' => -1, 'dropOnError' => $this->chance(2)];
        $this->pool = PdoConnection::pool($this->open(...), $options, new $stack(...$arguments));
        $this->db = new Database($this->pool->setLogger(new RecordingLogger()));
    }

    public function start(): void
    {
        foreach (range(1, self::TASKS) as $task) {
            $this->loop->spawn(function () use ($task): void {
                $this->tasks[$task] = $this->loop->currentTask();
                foreach (range(1, 3) as $_) {
                    try {
                        $this->call(0, null, false);
                    } catch (Throwable $error) {
                        $isPlanned = $error instanceof DomainException || stripos(
                            $error::class . $error->getMessage(),
                            'cancel'
                        );
                        $this->server->expect((bool) $isPlanned, $error->getMessage());
                    }
                    $this->server->expect(!$this->db->inTransaction(), 'a transaction has outlived its call');
                }
                unset($this->tasks[$task]);
            });
            $this->chance(3) && $this->loop->canCancel() && $this->loop->spawn(function () use ($task): void {
                $this->pause();
                isset($this->tasks[$task]) && $this->loop->cancel($this->tasks[$task]);
            });
        }
    }

    public function finish(): void
    {
        $this->server->expect([$this->tasks, $this->pool->stats()->borrowed] === [[], 0], 'a task or a slot is stuck');
        $this->pool->close();
        $read = static fn (string $file) => (new PDO("sqlite:$file"))->query('SELECT * FROM t')
            ->fetchAll(PDO::FETCH_COLUMN);
        $stored = array_merge(...array_map($read, $this->files));
        sort($stored);
        sort($this->announced);
        $this->server->expect($stored === $this->announced, 'the rows are not those that were announced');
    }

    private function open(): PDO
    {
        $pdo = new PDO('sqlite:' . $this->files[] = "{$this->folder->path}/$this->seed-" . count($this->files));
        $pdo->exec('PRAGMA synchronous = OFF; CREATE TABLE t (id)');

        return $pdo;
    }

    private function call(int $depth, ?int $outer, bool $isInside): void
    {
        $isTransaction = $this->chance(2);
        $work = function (PDO $pdo) use ($depth, $outer, $isInside, $isTransaction): void {
            $this->server->expect(($outer ?? spl_object_id($pdo)) === spl_object_id($pdo), 'a call has not joined');
            foreach (range(0, $this->random->getInt(0, 3)) as $_) {
                $this->server->expect(
                    $this->db->inTransaction() === ($isInside || $isTransaction),
                    'inTransaction() errs'
                );
                match ($this->random->getInt(1, 9)) {
                    1 => throw new DomainException(),
                    2, 3 => $this->pause(),
                    4, 5 => $this->write($pdo),
                    6 => $this->chance(40) ? $this->fork() : $this->letAFiberDie(),
                    default => $depth < 3 && $this->callAndMaybeCatch(
                        $depth + 1,
                        spl_object_id($pdo),
                        $isInside || $isTransaction
                    ),
                };
            }
        };
        $isTransaction ? $this->db->transaction($work) : $this->db->run($work);
    }

    private function callAndMaybeCatch(mixed ...$arguments): void
    {
        try {
            $this->call(...$arguments);
        } catch (DomainException $error) {
            $this->chance(3) && throw $error;
        }
    }

    private function write(PDO $pdo): void
    {
        $pdo->exec('INSERT INTO t VALUES (' . ($row = ++$this->rows) . ')');
        $this->db->afterCommit(fn () => $this->announced[] = $row);
    }

    private function letAFiberDie(): void
    {
        // Swoole lets no Fiber run in a coroutine, and this one must not have to wait.
        $stats = $this->pool->stats();
        if ($this->loop instanceof FiberLoop && $stats->idle > 0 && $stats->waiting === 0 && $stats->busy === 0) {
            $work = fn (PDO $pdo) => [$this->write($pdo), Fiber::suspend()];
            (new Fiber(fn () => $this->db->transaction($work)))->start();
        }
    }

    private function fork(): void
    {
        if ($this->loop instanceof FiberLoop && function_exists('pcntl_fork')) {
            ($child = pcntl_fork()) || posix_kill(getmypid(), $this->db->inTransaction() ? SIGTERM : SIGKILL);
            pcntl_waitpid($child, $status);
            $this->server->expect(pcntl_wtermsig($status) === SIGKILL, "a child is in its parent's transaction");
        }
    }

    private function pause(): void
    {
        $this->loop->sleep($this->random->getInt(0, 2) * $this->loop->unit());
    }

    private function chance(int $oneIn): bool
    {
        return $this->random->getInt(1, $oneIn) === 1;
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Integration\Servers\OnePerClass;
use WindwalkerPool\Tests\Integration\Servers\PgBouncer;
use WindwalkerPool\Tests\Integration\Servers\Postgres;
use WindwalkerPool\Tests\Integration\Servers\Relay;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\Scratch;
use WindwalkerPool\Tests\Support\TestCase;

/** A prepared statement on PostgreSQL takes one round trip, and nothing else changes. */
final class TripsTest extends TestCase
{
    use OnePerClass;

    private const SERVER = Postgres::class;
    private const EXTENSIONS = ['pdo_pgsql'];

    private const START = <<<'PHP'
        $run = function (PDO $pdo, string $sql, mixed ...$values) {
            ($statement = $pdo->prepare($sql))->execute($values);
            return $statement->columnCount() ? $statement->fetchAll(PDO::FETCH_COLUMN) : $statement->rowCount();
        };
        $see = function (Closure $step) {
            try {
                echo json_encode($step()), "\n";
            } catch (PDOException $error) {
                echo json_encode([$error->errorInfo, $error->getTrace()[0]['function']]), "\n";
            }
        };
        PHP;

    public static function ways(): array
    {
        return ['reuse' => ['reuse'], 'a pool' => ['pool'], 'a pool in a coroutine' => ['coroutine']];
    }

    /** What the code prints. It has `$pdo`, `$dsn`, `$run` and `$see`, and runs twice, so that it meets a new session and an old one. */
    private static function output(string $way, string $code, int $port, string $pipeline = 'on'): string
    {
        $way === 'coroutine' && self::skipUnless(defined('SWOOLE_HOOK_PDO_PGSQL'), 'It needs Swoole with its own PDO');
        $folder = new Scratch();
        $reuse = $way === 'reuse' ? 'on' : 'off';
        $settings = ["host_dir=$folder->path/state", "reuse=$reuse", 'reuse.pooler=transaction', "pipeline=$pipeline"];
        $folder->write('a.ini', 'windwalker_pool.' . implode("\nwindwalker_pool.", $settings));
        $start = self::START . "\$dsn = 'pgsql:host=127.0.0.1;port=$port;dbname=postgres;user=pool';"
            . "\$work = function (PDO \$pdo) use (\$run, \$see, \$dsn) { $code };"
            . '$pool = Windwalker\Pool\Driver\PdoConnection::pool(fn () => new PDO($dsn), [], new PhpStack());'
            . '$pool->setLogger(new Psr\Log\NullLogger());'
            . '$twice = fn () => array_map(fn () => $pool->withConnection(fn ($db) => $work($db->get())), [1, 2]);';
        $process = Process::code($start . match ($way) {
            'reuse' => '$work(new PDO($dsn)); $work(new PDO($dsn));',
            'pool' => '$twice();',
            'coroutine' => 'Swoole\Coroutine::set(["hook_flags" => SWOOLE_HOOK_PDO_PGSQL]);
                Swoole\Coroutine\run($twice);',
        }, env: ['PHP_INI_SCAN_DIR' => $folder->path] + Process::UNFREED);
        self::assertSame(0, $process->status, $process->output);

        return $process->output;
    }

    private static function tripsOfTwenty(string $way, Relay $relay, string $pipeline = 'on'): string
    {
        return self::output($way, sprintf(<<<'PHP'
            $turns = fn () => strlen(file_get_contents('%s'));
            $run($pdo, 'SELECT 1');
            $before = $turns();
            array_map(fn ($n) => $run($pdo, "/* a */ -- comment\n SELECT ?::int", $n), range(1, 20));
            echo $turns() - $before, ' ';
            PHP, $relay->turns()), $relay->port, $pipeline);
    }

    /** @dataProvider ways */
    #[DataProvider('ways')]
    public function testAStatementTakesOneRoundTripUnlessThatIsOffOrBehindAPooler(string $way): void
    {
        $relay = new Relay(self::server());
        self::assertSame('20 20 ', self::tripsOfTwenty($way, $relay));
        self::assertSame('60 60 ', self::tripsOfTwenty($way, $relay, 'off'));

        self::skipUnless(PgBouncer::program() !== null, 'It needs PgBouncer');
        self::assertSame('60 60 ', self::tripsOfTwenty($way, new Relay(new PgBouncer(self::server()))));
    }

    /** @dataProvider ways */
    #[DataProvider('ways')]
    public function testResultsErrorsAndTransactionsAreThoseOfThreeRoundTrips(string $way): void
    {
        $cases = [
            'a deferred constraint' => '$pdo->exec("CREATE TEMP TABLE t (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
                $see(fn () => $run($pdo, "INSERT INTO t VALUES (?), (?) RETURNING id", 1, 1));',
            'a second attempt' => '$it = $pdo->prepare("SELECT ? FROM later"); $see(fn () => $it->execute([1]));
                $pdo->exec("CREATE TEMP TABLE later AS SELECT 1"); $it->bindValue(1, true, PDO::PARAM_BOOL);
                $see(fn () => [$it->execute(), $it->fetchAll()]);',
            'a failed one that is freed' => '$pdo->exec("BEGIN; SAVEPOINT a"); $it = $pdo->prepare("SELEKT");
                $see($it->execute(...)); $pdo->exec("ROLLBACK TO a"); $it = null;
                $see(fn () => $run($pdo, "SELECT 1"));',
            'a name that is taken' => '$pdo->exec("DEALLOCATE ALL; PREPARE pdo_stmt_00000001 AS SELECT 99;'
                . ' PREPARE pdo_stmt_00000002 AS SELECT 99");
                    $see(fn () => [$run($pdo, "SELECT 1"), $run($pdo, "SELECT 2")]);',
            'DEALLOCATE ALL' => '($it = $pdo->prepare("SELECT 1"))->execute(); $pdo->exec("DEALLOCATE ALL");
                $see($it->execute(...)); $pdo->beginTransaction(); $it = null; $see(fn () => $run($pdo, "SELECT 2"));',
            'no snapshot of ours' => '$pdo->exec("BEGIN"); $kept = $pdo->query("SET LOCAL work_mem = 999");
                $see(fn () => $pdo->exec("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"));',
            'outside a transaction' => '$see(fn () => $run($pdo, "VACUUM pg_am"));
                $see(fn () => $run($pdo, "DO \'BEGIN COMMIT; END\'"));',
            'COPY' => '$see(fn () => $run($pdo, "/**/ COPY (SELECT 1) TO STDOUT"));
                $see(fn () => $run($pdo, "SELECT 1"));',
            'COPY after a comment' => '$see(fn () => $run($pdo, "-- x\rCOPY (SELECT 1) TO STDOUT"));
                $see(fn () => $pdo->exec("SELECT 1"));',
            'lazy rows and DEALLOCATE ALL' => '($eager = $pdo->prepare("SELECT 7"))->execute();
                $pdo->prepare("SELECT 1", [PDO::ATTR_PREFETCH => 0])->execute();
                $see(fn () => $pdo->exec("DEALLOCATE ALL"));
                $see(fn () => [$eager->execute(), $eager->fetchAll()]);',
            'too many values' => '$see(fn () => $run($pdo, "SELECT 1 IN (?" . str_repeat(",?", 69999) . ")",
                ...range(1, 70000)));
                $see(fn () => $run($pdo, "SELECT 1"));',
            'an end in the middle' => '$see(fn () => $run($pdo, "SELECT pg_terminate_backend(pg_backend_pid())"));
                $see(fn () => $run($pdo, "SELECT 1"));',
            'an end before it' => '($first = $pdo->query("SELECT pg_backend_pid()")); $id = $first->fetchColumn();
                (new PDO($dsn))->exec("SELECT pg_terminate_backend($id, 9000)"); $see(fn () => $run($pdo, "SELECT 1"));
                $see(fn () => $run($pdo, "SELECT 1"));',
            'lazy rows' => 'foreach (["SELECT generate_series(1, 3)", "SELEKT", "SELECT 1 / 0"] as $sql) {
                    $see(($eager = $pdo->prepare("SELECT 7"))->execute(...));
                    $lazy = $pdo->prepare($sql, [PDO::ATTR_PREFETCH => 0]);
                    $see(fn () => [$lazy->execute(), $lazy->fetchAll()]);
                    $see(fn () => [$eager->execute(), $eager->fetchAll()]);
                }',
        ];
        if (defined('SWOOLE_HOOK_PDO_PGSQL')) {
            // Swoole's own driver never returns from these.
            unset($cases['COPY'], $cases['COPY after a comment']);
        }
        foreach ($cases as $name => $code) {
            $output = static fn (string $pipeline) => self::output($way, $code, self::server()->port, $pipeline);
            $withoutNames = static fn (string $text) => preg_replace('/pdo_stmt_\w+/', '', $text);
            self::assertSame($withoutNames($output('off')), $withoutNames($output('on')), $name);
        }
    }

    /** @dataProvider ways */
    #[DataProvider('ways')]
    public function testTheServerKeepsFewFreedStatementsAndNonePastAReset(string $way): void
    {
        self::assertSame('[0,true,true][0,true,true]', self::output($way, <<<'PHP'
            $count = fn () => $run($pdo, 'SELECT count(*) - 1 FROM pg_prepared_statements')[0];
            $most = fn () => max(array_map($count, range(1, 1500))) <= 200;
            echo json_encode([$count(), $most(), $pdo->beginTransaction() && $most() && $pdo->commit()]);
            PHP, self::server()->port));
    }

    public function testASecondCoroutineOnOneHandleIsRefusedAndGetsNobodysRows(): void
    {
        self::assertSame('refused [1] refused [1] ', self::output('coroutine', <<<'PHP'
            $done = new Swoole\Coroutine\Channel(1);
            go(fn () => $done->push($run($pdo, 'SELECT 1 FROM pg_sleep(0.2)')));
            Swoole\Coroutine::sleep(0.05);
            try { $run($pdo, 'SELECT 2'); } catch (PDOException) { echo 'refused '; }
            echo json_encode($done->pop()), ' ';
            PHP, self::server()->port));
    }

    public function testAPoolLendsAConnectionWhoseResetIsAnsweredFirst(): void
    {
        self::needsSwoole();
        $relay = new Relay(self::server(), delay: 0.05);
        self::assertPrints(
            'the earlier one',
            Process::code("\$dsn = '{$this->server()->address()};port=$relay->port';" . <<<'PHP'
            Swoole\Coroutine\run(function () use ($dsn) {
                $pool = Windwalker\Pool\Driver\PdoConnection::pool(fn () => new PDO($dsn));
                $pool->setLogger(new Psr\Log\NullLogger());
                [$earlier, $later] = [$pool->getConnection(), $pool->getConnection()];
                [$earlier->get()->exec('SELECT 1'), $later->get()->exec('SELECT 1')];
                [$earlier->release(), usleep(300_000), $later->release()];
                echo $pool->withConnection(fn ($db) => $db === $earlier ? 'the earlier one' : 'the later one');
            });
            PHP, env: Process::UNFREED)
        );
    }
}

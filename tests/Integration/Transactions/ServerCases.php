<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Transactions;

use Windwalker\Pool\Driver\Database;
use Windwalker\Pool\Enum\Isolation;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Drivers\DatabaseCases;
use WindwalkerPool\Tests\Integration\Servers\OnePerClass;
use WindwalkerPool\Tests\Integration\Servers\Relay;
use WindwalkerPool\Tests\Support\Process;

abstract class ServerCases extends DatabaseCases
{
    use OnePerClass;

    /** PHP that makes a handle. */
    abstract protected function source(int $port): string;

    protected function open(?int $port = null): object
    {
        return eval("return {$this->source($port ?? self::server()->port)};");
    }

    protected function script(string $code): Process
    {
        $pool = static::CONNECTION . "::pool(fn () => {$this->source(self::server()->port)}, ['maxSize' => 4])";

        return Process::code('$db = new ' . Database::class . "(\$pool = $pool); $code", env: Process::UNFREED);
    }

    public function testJoiningMakesNoRoundTripAndASavepointTwo(): void
    {
        $relay = new Relay(self::server());
        $db = new Database((static::CONNECTION)::pool(fn () => $this->open($relay->port), [], new PhpStack()));
        $trips = $db->transaction(fn () => [
            $relay->roundTripsOf(fn () => $db->run(fn () => null)),
            $relay->roundTripsOf(fn () => $db->transaction(fn () => null)),
        ]);

        self::assertSame([0, 2], $trips);
    }

    public function testTheIsolationReachesTheServerForOneTransaction(): void
    {
        $seesNewRow = function (object $handle) {
            $count = fn () => count(iterator_to_array($handle->query('SELECT id FROM ids')));
            $this->open()->query('INSERT INTO ids VALUES (' . ($before = $count()) . ')');

            return $count() > $before;
        };
        $seen = $this->db->run(fn () => array_map(
            fn (?Isolation $isolation) => $this->db->transaction($seesNewRow, isolation: $isolation),
            [null, Isolation::READ_COMMITTED, Isolation::REPEATABLE_READ, null],
        ));

        self::assertSame([$seen[0], true, false, $seen[0]], $seen);
    }

    public function testAForkedChildHasNoPartInItsParentsTransaction(): void
    {
        self::assertPrints('child in none, refused, parent', $this->script(<<<'PHP'
            try {
                $db->transaction(function ($handle) use ($db) {
                    $handle->query('INSERT INTO ids VALUES (1)');
                    if (pcntl_fork() === 0) {
                        echo 'child in ', $db->inTransaction() ? 'one' : 'none';
                        return $db->run(fn ($own) => (bool) $own->query('INSERT INTO ids VALUES (2)'));
                    }
                    pcntl_wait($status);
                });
                echo ', parent';
            } catch (Windwalker\Pool\Exception\ConnectionPoolException) {
                echo ', refused';
            }
            PHP));
        $this->assertCommitted(1, 2);
    }

    public function testFiftyCoroutinesMoveMoneyThroughRealDeadlocksAndTheSumHolds(): void
    {
        self::needsSwoole();
        self::skipUnless(defined(static::HOOK), 'This Swoole was built without ' . static::HOOK);
        $this->send('DROP TABLE IF EXISTS accounts');
        $this->send('CREATE TABLE accounts (id int PRIMARY KEY, money int)');
        $this->send('INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100), (4, 100), (5, 100)');

        self::assertPrints(
            '50 moves, retried, as booked',
            $this->script('Swoole\Coroutine::set(["hook_flags" => ' . static::HOOK . ']);' . <<<'PHP'
            [$attempts, $moves, $booked] = [0, 0, array_fill(1, 5, 100)];
            $change = fn (int $id, int $by) => $db->transaction(
                fn ($handle) => (bool) $handle->query("UPDATE accounts SET money = money + $by WHERE id = $id"),
            );
            Swoole\Coroutine\run(function () use ($db, $change, &$attempts, &$moves, &$booked) {
                foreach (range(1, 50) as $amount) {
                    [$from, $to] = [intdiv($amount, 4) % 5 + 1, (intdiv($amount, 4) + 1) % 5 + 1];
                    [$from, $to] = $amount % 2 ? [$from, $to] : [$to, $from];
                    go($db->transaction(...), function () use (
                        $db, $change, $from, $to, $amount, &$attempts, &$moves, &$booked
                    ) {
                        $attempts++;
                        [$change($from, -$amount), Swoole\Coroutine::sleep(0.003), $change($to, $amount)];
                        $db->afterCommit(function () use ($from, $to, $amount, &$moves, &$booked) {
                            [$moves, $booked[$from], $booked[$to]] = [
                                $moves + 1, $booked[$from] - $amount, $booked[$to] + $amount
                            ];
                        });
                    }, 200);
                }
            });
            $stored = $db->run(
                fn ($it) => array_column(iterator_to_array($it->query('SELECT * FROM accounts')), 'money', 'id')
            );
            echo "$moves moves", $attempts > 50 ? ', retried' : '';
            echo $stored == $booked && array_sum($stored) === 500 ? ', as booked' : '';
            PHP)
        );
    }

    public function testAPoolWhoseDriverBlocksTheWorkerLogsThatOnce(): void
    {
        self::needsSwoole();
        self::skipUnless(defined(static::HOOK), 'This Swoole was built without ' . static::HOOK);
        foreach (['0' => '1', static::HOOK => '0'] as $flags => $warnings) {
            self::assertPrints($warnings, $this->script("Swoole\Coroutine::set(['hook_flags' => $flags]);" . <<<'PHP'
                $pool->setLogger($log = new WindwalkerPool\Tests\Support\RecordingLogger());
                Swoole\Coroutine\run(
                    fn () => array_map(fn () => go($db->run(...), fn () => Swoole\Coroutine::sleep(0.01)), range(1, 9))
                );
                echo count(preg_grep('/blocks every coroutine.*SWOOLE_HOOK_/', $log->messages['warning']));
                PHP));
        }
    }
}

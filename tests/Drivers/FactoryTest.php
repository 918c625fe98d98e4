<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Drivers;

use PDO;
use ReflectionProperty;
use Revolt\EventLoop;
use ValueError;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Driver\RedisConnection;
use Windwalker\Pool\Enum\Heartbeat;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\PhpStack;
use Windwalker\Pool\Stack\SwooleStack;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

final class FactoryTest extends TestCase
{
    public function testKeysThatAreLeftOutGetSettingsForProduction(): void
    {
        $expected = [
            'maxSize' => 10,
            'minSize' => 0,
            'maxLifetime' => 1800,
            'waitTimeout' => 30,
            'heartbeat' => Heartbeat::LAZY,
            'reclaimLeaks' => true,
            'pingAfter' => 0.5,
            'lifetimeJitter' => 0.1,
            'autoConnect' => true,
            'breakerThreshold' => 5,
            'dropOnError' => false,
            'lifo' => true,
            'resetSession' => true,
        ];

        self::assertSame($expected, array_intersect_key((array) PdoConnection::pool(time(...))->options, $expected));
    }

    public function testTheSurplusOfAPeakExpiresUnderLightTraffic(): void
    {
        self::skipUnless(extension_loaded('pdo_sqlite'), 'This PHP lacks pdo_sqlite');
        $pool = PdoConnection::pool(fn () => new PDO('sqlite::memory:'), ['idleTimeout' => 1], new PhpStack());
        self::releaseAll(self::borrow($pool, 5));

        for ($deadline = time() + 60; $pool->totalCount() > 1 && time() < $deadline; usleep(50_000)) {
            $pool->withConnection(fn ($db) => $db->get());
        }

        self::assertCounts(1, 1, $pool);
    }

    public function testAKeyInAnySpellingOverridesItsDefault(): void
    {
        foreach (['maxSize', 'max_size', 'MAX-SIZE'] as $key) {
            $options = PdoConnection::pool(time(...), [$key => '3', 'RECLAIM_LEAKS' => false])->options;
            self::assertSame([3, false, 30], [$options->maxSize, $options->reclaimLeaks, $options->waitTimeout]);
        }
    }

    public function testAnUnknownKeyIsRefused(): void
    {
        $make = fn () => PdoConnection::pool(time(...), ['name' => 'main', 'pool_size' => 3]);

        self::assertThrows(ValueError::class, $make, 'Unknown pool option "pool_size". Did you mean "maxSize"?');
    }

    public function testPoolOptionsAreTakenAsTheyAre(): void
    {
        self::assertEquals(new PoolOptions(2), PdoConnection::pool(time(...), new PoolOptions(2))->options);
    }

    public function testASubclassGetsAPoolOfItself(): void
    {
        $class = (new class (time(...)) extends RedisConnection {
        })::class;

        self::assertInstanceOf($class, $class::pool(time(...), new PoolOptions())->createConnection());
    }

    public function testTheStackSuitsTheRuntimeUnlessOneIsGiven(): void
    {
        $stackOf = static fn ($pool) => (new ReflectionProperty($pool, 'stack'))->getValue($pool);
        $withoutSwoole = class_exists(EventLoop::class) ? FiberStack::class : PhpStack::class;
        $expected = class_exists('Swoole\Coroutine\Channel') ? SwooleStack::class : $withoutSwoole;

        self::assertSame($expected, $stackOf(PdoConnection::pool(time(...)))::class);
        self::assertSame($given = new PhpStack(), $stackOf(PdoConnection::pool(time(...), stack: $given)));
    }

    public function testNoDumpOrTraceShowsThePassword(): void
    {
        self::skipUnless(extension_loaded('pdo_sqlite'), 'This PHP lacks pdo_sqlite');
        $process = Process::code(<<<'PHP'
            use Windwalker\Pool\Driver\{MysqliConnection, PdoConnection, RedisConnection};

            ini_set('zend.exception_ignore_args', '0');
            $password = 'hunter2';
            $open = fn () => new PDO('sqlite::memory:', 'user', $password);
            $pool = PdoConnection::pool($open, [], new PhpStack());
            $pool->setLogger($log = new WindwalkerPool\Tests\Support\RecordingLogger());
            $db = $pool->withConnection(fn ($db) => $db);
            $actions = [
                fn () => PdoConnection::pool($open, ['maxSize' => 'many']),
                fn () => MysqliConnection::pool($open, 1),
                fn () => (new class ($open) extends RedisConnection {})::pool(stack: 1, open: $open),
                fn () => (new RedisConnection($open))->get(),
                fn () => PdoConnection::pool(fn () => new PDO("none:password=$password"))->withConnection('time'),
                fn () => $pool->withConnection(fn ($db) => $db->transaction(fn () => throw new Exception())),
            ];
            $dumps = ['var_dump', 'print_r', 'var_export', 'debug_zval_dump', 'serialize', 'json_encode'];
            foreach ([$db, $pool, $pool->options, $pool->stats(), $log, new PdoConnection($open)] as $subject) {
                foreach ($dumps as $dump) {
                    $actions[] = fn () => print_r(@$dump($subject));
                }
            }
            foreach ($actions as $action) {
                try {
                    $action();
                } catch (Throwable $error) {
                    print_r($error);
                }
            }
            print_r((new ReflectionParameter([PdoConnection::class, '__construct'], 0))->getAttributes()[0]->getName());
            PHP, env: ['REVOLT_DIR' => '']);

        self::assertStringNotContainsString('hunter2', $process->output);
        self::assertStringContainsString('SensitiveParameterValue', $process->output);
        self::assertStringContainsString('could not find driver', $process->output);
        self::assertStringEndsWith('SensitiveParameter', $process->output);
    }

    public function testOnlyLimitsThatWereAskedForCloseADatabaseInMemory(): void
    {
        foreach ([[[], 1], [['idle_timeout' => 61], 0], [['max_lifetime' => 61], 0]] as [$options, $tables]) {
            $pool = PdoConnection::pool(static fn () => new PDO('sqlite::memory:'), $options, new PhpStack());
            $db = $pool->getConnection();
            $db->get()->exec('CREATE TABLE t (n)');
            $db->release();
            (new ReflectionProperty($db, 'lastTime'))->setValue($db, 1);
            (new ReflectionProperty($db, 'createdTime'))->setValue($db, 1);
            $pool->maintain();

            $count = static fn ($db) => $db->get()->query('SELECT count(*) FROM sqlite_master')->fetchColumn();
            self::assertSame($tables, $pool->withConnection($count));
        }
    }
}

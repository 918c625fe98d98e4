<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Faults;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;
use WindwalkerPool\Tests\Waiting\SwooleRuntime;

/** No destructor of the extension's suspends a coroutine, and none runs for what a child has inherited. */
final class DestructorTest extends TestCase
{
    private const SLOW_POOL = <<<'PHP'
        use WindwalkerPool\Tests\Waiting\SwooleRuntime;
        $newPool = function () {
            $options = ['minSize' => 0, 'reclaimLeaks' => true, 'onReset' => fn () => SwooleRuntime::nap(0.01)];
            $pool = new ConnectionPool($options, new SwooleStack(), new Psr\Log\NullLogger());
            $pool->setConnectionBuilder(function () {
                $connection = new FakeConnection();
                $connection->leakWarning = false;
                $connection->before['disconnect'] = fn () => [SwooleRuntime::nap(0.01), print 'closed '];

                return $connection;
            });

            return $pool;
        };
        PHP;

    public static function contents(): array
    {
        return [
            'a lease' => ['Windwalker\Pool\Lease::from($pool)', 'ended 1'],
            'a generator' => ['$pool->withConnection(fn () => yield)', 'ended 1'],
            'a borrowed connection' => ['$pool->getConnection()', 'ended closed 0'],
            'a pool' => ['[$own = $newPool(), $own->init(), $own = null][0]', 'ended closed 0'],
        ];
    }

    /** @dataProvider contents */
    #[DataProvider('contents')]
    public function testACoroutineEndsAtOnceWhateverIsInItsContext(string $content, string $expected): void
    {
        SwooleRuntime::skipIfMissing();

        self::assertPrints($expected, Process::code(self::SLOW_POOL . <<<PHP
            \$pool = \$newPool();
            SwooleRuntime::loop(function () use (\$pool, \$newPool) {
                \$task = Swoole\Coroutine::create(function () use (\$pool, \$newPool) {
                    Swoole\Coroutine::getContext()['kept'] = $content;
                });
                echo Swoole\Coroutine::exists(\$task) ? 'suspended ' : 'ended ';
            });
            echo count(\$pool);
            SwooleRuntime::loop(fn () => [ob_start(fn () => ''), \$pool->close()]);
            PHP, env: Process::UNFREED));
    }

    public function testALeaseThatOutlivesTheLoopIsNotFatalAtExit(): void
    {
        SwooleRuntime::skipIfMissing();

        self::assertPrints('', Process::code(self::SLOW_POOL . <<<'PHP'
            SwooleRuntime::loop(function () use ($newPool, &$lease) {
                $lease = Windwalker\Pool\Lease::from($newPool());
            });
            PHP, env: Process::UNFREED));
    }

    public function testAChildNeverRunsTheDestructorOfItsParentsHandle(): void
    {
        self::skipUnless(extension_loaded('pdo_sqlite') && extension_loaded('pcntl'), 'pdo_sqlite or pcntl is missing');

        self::assertPrints('parent', Process::code(<<<'PHP'
            $parent = getmypid();
            register_shutdown_function(fn () => getmypid() === $parent || exit);
            $db = new Windwalker\Pool\Driver\PdoConnection(fn () => new class ('sqlite::memory:') extends PDO {
                public function __destruct()
                {
                    echo getmypid() === $GLOBALS['parent'] ? 'parent' : 'child';
                }
            });
            $db->get();
            pcntl_fork() === 0 ? exit : pcntl_wait($status);
            PHP, env: Process::UNFREED));
    }
}

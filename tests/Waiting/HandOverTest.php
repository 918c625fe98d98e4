<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** When, on Swoole, the next waiter runs. */
final class HandOverTest extends TestCase
{
    private static function inLoop(string $code): Process
    {
        SwooleRuntime::skipIfMissing();

        return Process::code(<<<PHP
            use Swoole\Coroutine;
            use Windwalker\Pool\Lease;
            use WindwalkerPool\Tests\Waiting\SwooleRuntime;
            Coroutine::set(['hook_flags' => 0]);
            \$pool = new ConnectionPool([], new SwooleStack(1));
            \$pool->setConnectionBuilder(fn () => new FakeConnection());
            \$pause = fn () => SwooleRuntime::nap(0.001);
            SwooleRuntime::loop(function () use (\$pool, \$pause) {
                $code
            });
            PHP);
    }

    public static function endings(): array
    {
        $throwing = 'try { $pool->withConnection(fn () => [$pause(), throw new Exception()]); } catch (Exception) {}';

        return [
            'withConnection()' => ['$pool->withConnection($pause);', 'waiter releaser '],
            'a throw' => [$throwing, 'releaser waiter '],
            'release()' => ['$it = $pool->getConnection(); $pause(); $it->release();', 'releaser waiter '],
            'a lease' => ['$lease = Lease::from($pool); $pause(); $lease->release();', 'releaser waiter '],
        ];
    }

    /** @dataProvider endings */
    #[DataProvider('endings')]
    public function testOnlyASuccessfulCallbackLetsTheWaiterGoFirst(string $borrow, string $order): void
    {
        self::assertPrints($order, self::inLoop(<<<PHP
            Coroutine::create(function () use (\$pool, \$pause) {
                $borrow
                echo 'releaser ';
            });
            Coroutine::create(fn () => \$pool->withConnection(fn () => print('waiter ')));
            PHP));
    }

    public function testWaitersThatNeverYieldKeepTheirOrderAndDoNotNest(): void
    {
        self::assertPrints('in order, at most 2 deep', self::inLoop(<<<'PHP'
            [$served, $depth, $deepest] = [[], 0, 0];
            foreach (range(0, 2000) as $task) {
                Coroutine::create(function () use ($pool, $pause, $task, &$served, &$depth, &$deepest) {
                    $pool->withConnection(function () use ($pause, $task, &$served, &$depth, &$deepest) {
                        $task || $pause();
                        [$served[], $deepest] = [$task, max($deepest, ++$depth)];
                    });
                    $depth--;
                });
            }
            $pool->withConnection(fn () => null);
            echo $served === range(0, 2000) ? 'in order' : 'out of order', ", at most $deepest deep";
            PHP));
    }
}

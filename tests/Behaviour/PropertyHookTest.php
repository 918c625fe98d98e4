<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use ArrayObject;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\ManualScheduler;
use WindwalkerPool\Tests\Support\ScratchConnection;
use WindwalkerPool\Tests\Support\TestCase;

/** The classes are in strings, because a PHP without hooks could not parse them. */
final class PropertyHookTest extends TestCase
{
    protected function setUp(): void
    {
        parent::setUp();
        self::skipUnless(PHP_VERSION_ID >= 80400, 'Property hooks need PHP 8.4');
    }

    private static function subclass(string $class, string $body, mixed ...$arguments): object
    {
        return eval("return new class (...\$arguments) extends $class { $body };");
    }

    public static function hooks(): array
    {
        $label = 'public string $label { get => "orders"; }';

        return [
            'a new option' => ['', $label, ''],
            'another option' => ['', 'public int $maxUses = -1 { get => $this->maxUses; }', ''],
            'the option itself' => ['', 'public bool $reclaimLeaks = false { get => true; }', ''],
            'a new property of the pool' => [$label, '', ''],
            'the total' => ['protected int $totalCount = 0 { set => $value; }', '', ''],
            'the options of the pool' => [
                'public protected(set) Windwalker\Pool\PoolOptions $options { get => $this->options; }', '', '',
            ],
            'the connection' => ['', '', $label],
            'all three' => [$label, $label, $label],
        ];
    }

    /** @dataProvider hooks */
    #[DataProvider('hooks')]
    public function testALeakIsStillReclaimed(string $inPool, string $inOptions, string $inConnection): void
    {
        $options = self::subclass(PoolOptions::class, $inOptions, reclaimLeaks: true);
        $pool = $this->equip(
            self::subclass(ConnectionPool::class, $inPool, $options, new PhpStack()),
            static fn () => self::subclass(FakeConnection::class, $inConnection),
        );
        [$disconnects, $held] = [new ArrayObject(), $pool->getConnection()];
        $held->before['disconnect'] = static fn () => $disconnects[] = true;

        unset($held);

        self::assertSame([1, 1], [count($disconnects), count($this->log->messages['warning'])]);
        self::assertCounts(0, 0, $pool);
    }

    public function testAHookThatSaysNoIsObeyed(): void
    {
        $hook = 'public bool $reclaimLeaks = false { get => false; set => true; }';
        $pool = $this->equip(new ConnectionPool(self::subclass(PoolOptions::class, $hook), new PhpStack()));

        $pool->getConnection();

        self::assertCounts(0, 1, $pool);
    }

    public function testAReclaimedLeakFromScratchWakesAWaiterOfAHookedPool(): void
    {
        $label = 'public string $label { get => "orders"; }';
        $options = self::subclass(PoolOptions::class, $label, reclaimLeaks: true);
        $pool = self::subclass(ConnectionPool::class, $label, $options, new FiberStack($loop = new ManualScheduler()));
        $held = $this->equip($pool, static fn () => new ScratchConnection())->getConnection();
        $loop->spawn(static fn () => $pool->getConnection()->release());
        self::assertSame(1, $loop->run());

        unset($held);

        self::assertSame(0, $loop->run());
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use ArrayIterator;
use PHPUnit\Framework\Attributes\DataProvider;
use TypeError;
use ValueError;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Enum\Heartbeat;
use Windwalker\Pool\PoolInterface;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\TestCase;

final class OptionsTest extends TestCase
{
    private const DEFAULTS = [
        'maxSize' => 1, 'minSize' => 1, 'maxWait' => -1, 'maxUses' => -1, 'maxLifetime' => -1, 'waitTimeout' => -1,
        'idleTimeout' => 60, 'closeTimeout' => 3, 'leakTimeout' => -1, 'heartbeat' => Heartbeat::NONE,
        'timerInterval' => -1, 'name' => '', 'reclaimLeaks' => false, 'pingAfter' => 0, 'lifetimeJitter' => 0.0,
        'borrowTraceDepth' => 1, 'autoConnect' => false, 'onConnect' => null, 'driverTimeout' => -1,
        'breakerThreshold' => 0, 'outageGrace' => 0, 'hostWide' => false, 'hostMaxSize' => -1,
        'dropOnError' => true, 'onReset' => null, 'lifo' => false, 'resetSession' => true,
    ];

    public function testTheDefaultsAreTheSameHoweverTheyAreReached(): void
    {
        $untouched = [new PoolOptions(), new PoolOptions(borrowTraceDepth: 1), (new ConnectionPool())->options];
        foreach ($untouched as $options) {
            self::assertSame(self::DEFAULTS, get_object_vars($options));
        }
    }

    public function testSizesAreClampedInEverySpelling(): void
    {
        $sizes = static fn (PoolOptions $options) => [$options->maxSize, $options->minSize];

        self::assertSame([1, 0], $sizes(new PoolOptions(maxSize: -3, minSize: -3)));
        self::assertSame([4, 4], $sizes(PoolOptions::wrap(['maxSize' => 4, 'minSize' => 9])));
        self::assertSame([4, 3], $sizes(PoolOptions::wrap(['minSize' => 3, PoolInterface::MAX_SIZE => 4])));
        self::assertSame([1, 1], $sizes(PoolOptions::wrap(['MAX_SIZE' => 0, 'min_size' => 2])));
    }

    public function testThePoolCopiesItsOptionsAndReadsTheCopyLive(): void
    {
        $pool = $this->equip(new ConnectionPool($given = new PoolOptions(), new PhpStack()));

        $pool->options->maxSize = 2;
        $pool->options['max_size'] += 1;

        self::assertCount(3, $held = self::borrow($pool, 3));
        self::assertSame(1, $given->maxSize);
    }

    public static function spellings(): array
    {
        return [
            ['maxSize', ' 4 ', 4], ['maxSize', '4.0', 4], ['maxSize', 4.0, 4], ['maxWait', '-1', -1],
            ['waitTimeout', '3', 3], ['waitTimeout', "0.25\n", 0.25], ['lifetimeJitter', 1, 1.0],
            ['heartbeat', 'Lazy', Heartbeat::LAZY], ['heartbeat', 'INTERVALS', Heartbeat::INTERVALS],
            ['reclaimLeaks', 'on', true], ['reclaimLeaks', 'false', false], ['reclaimLeaks', 1, true],
            ['pingAfter', -1, 0], ['lifetimeJitter', '-1', 0.0], ['borrowTraceDepth', -1, 0], ['maxUses', 'none', -1],
            ['heartbeat', '', Heartbeat::NONE], ['name', 7, '7'], ['name', "\u{a0} as typed\t\u{200b}\r", 'as typed'],
            ['name', "orders\r", 'orders'], ['closeTimeout', 'none', -1], ['driverTimeout', 'NULL', -1],
            ['breakerThreshold', 'off', 0], ['outageGrace', '-1', 0], ['onReset', 'none', null],
        ];
    }

    /** @dataProvider spellings */
    #[DataProvider('spellings')]
    public function testValuesWorkAsConfigurationGivesThem(string $name, mixed $given, mixed $meant): void
    {
        self::assertSame($meant, PoolOptions::wrap([$name => $given])->$name);
        self::assertSame($meant, (new PoolOptions())->merge([$name => $given])->$name);
    }

    public static function mistakes(): array
    {
        return [
            ['maxSize', 'ten', TypeError::class], ['maxSize', '2.5', TypeError::class],
            ['maxSize', null, TypeError::class], ['maxSize', false, TypeError::class],
            ['maxSize', '', TypeError::class], ['maxSize', '1e99', TypeError::class],
            ['heartbeat', 'often', TypeError::class], ['reclaimLeaks', 'perhaps', TypeError::class],
            ['name', [], TypeError::class], ['waitTimeout', NAN, ValueError::class],
            ['pingAfter', -2, ValueError::class], ['pingAfter', NAN, ValueError::class],
            ['lifetimeJitter', 1.5, ValueError::class], ['lifetimeJitter', NAN, ValueError::class],
            ['borrowTraceDepth', 65, ValueError::class], ['borrowTraceDepth', -2, ValueError::class],
        ];
    }

    /** @dataProvider mistakes */
    #[DataProvider('mistakes')]
    public function testABadValueIsAnErrorThatNamesTheOption(string $name, mixed $given, string $error): void
    {
        $options = new PoolOptions();

        self::assertThrows($error, static fn () => new ConnectionPool([$name => $given]), $name);
        self::assertThrows($error, static fn () => new PoolOptions(...[$name => $given]), $name);
        self::assertThrows($error, static fn () => $options[$name] = $given, $name);
        self::assertThrows($error, static fn () => $options->$name = $given, $name);
        self::assertSame(self::DEFAULTS, get_object_vars($options));
    }

    public function testKeysWorkInAnyCaseWithAnySeparatorAndPadding(): void
    {
        $keys = ['max-size', 'MAX-SIZE', 'MaxSize', 'maxsize', 'max.size', 'Max Size', " max_size\t"];
        foreach ([...$keys, "\u{feff}max_size", "maxSize\u{a0}"] as $key) {
            $options = new PoolOptions();
            $options[$key] = 3;

            self::assertSame([8, 3], [PoolOptions::wrap([$key => '8'])->maxSize, $options->maxSize], $key);
        }
    }

    public function testAnIniFileTurnsThingsOffInEveryScannerMode(): void
    {
        foreach ([INI_SCANNER_NORMAL, INI_SCANNER_RAW] as $mode) {
            $ini = parse_ini_string("HEARTBEAT = none\nidle-timeout = off\nping_after = -1", scanner_mode: $mode);

            self::assertEquals(new PoolOptions(idleTimeout: -1), PoolOptions::wrap($ini));
        }
        $typed = parse_ini_string('heartbeat = none', scanner_mode: INI_SCANNER_TYPED);
        self::assertSame(Heartbeat::NONE, PoolOptions::wrap($typed)->heartbeat);
    }

    public function testAnErrorQuotesTheKeyAsTyped(): void
    {
        self::assertThrows(TypeError::class, static fn () => PoolOptions::wrap(['MAX-SIZE' => 'x']), '"MAX-SIZE"');
        self::assertThrows(ValueError::class, static fn () => PoolOptions::wrap(['ping_after' => -5]), '"ping_after"');
    }

    public static function unknownKeys(): array
    {
        return [
            ['idle_timout', 'idleTimeout'], ['max_connections', 'maxSize'], ['max_idle_time', 'idleTimeout'],
            ['maxWaitTime', 'waitTimeout'], ['MIN-CONNECTIONS', 'minSize'], ['max_idle', null],
            ['read_timeout', null], ['connect_timeout', null], ['maxWaitMillis', null], ['host', null],
            ['maximumPoolSize', 'maxSize'], ['pool_recycle', 'maxLifetime'], ['min_idle', null], ['fifo', null],
            ['max_idle_connections', null], ['idleTimeoutMillis', null], ['lease_timeout', null],
        ];
    }

    /** @dataProvider unknownKeys */
    #[DataProvider('unknownKeys')]
    public function testAnUnknownKeyIsKeptAndOnlyAnOptionThatMeansTheSameIsSuggested(string $key, ?string $meant): void
    {
        $notices = self::errorsFrom(static function () use ($key, &$pool) {
            $pool = new ConnectionPool(PoolOptions::wrap([$key => 5]));
        }, E_DEPRECATED);
        $pool->setLogger($this->log)->setLogger($this->log);

        self::assertSame(["Unknown pool option \"$key\"." . ($meant ? " Did you mean \"$meant\"?" : '')], $notices);
        self::assertSame([5, $notices], [$pool->options[$key], $this->log->messages['warning']]);
    }

    public function testWrapClonesOnlyWhenAsked(): void
    {
        $options = new PoolOptions(maxSize: 3);

        self::assertSame($options, PoolOptions::wrap($options));
        self::assertNotSame($options, PoolOptions::wrapWith($options));
        self::assertEquals($options, PoolOptions::tryWrap(new ArrayIterator(['max_size' => 3])));
        self::assertEquals($options, PoolOptions::wrap((object) ['maxSize' => 3]));
        self::assertNull(PoolOptions::tryWrap(null));
        self::assertThrows(TypeError::class, static fn () => PoolOptions::wrap('maxSize=3'));
    }

    public function testTheWithMethodsLeaveTheOriginalAlone(): void
    {
        $options = new PoolOptions(maxSize: 3);

        self::assertSame(7, $options->with(max_uses: 7)->maxUses);
        self::assertSame(3, $options->withMerge(['maxSize' => null], ignoreNulls: true)->maxSize);
        self::assertSame(3, $options->withDefaults(['maxSize' => 9])->maxSize);
        self::assertEquals(new PoolOptions(maxSize: 3), $options);

        unset($options['max_wait']);
        self::assertFalse(isset($options['maxWait']));
        self::assertSame($options, $options->defaults(['maxWait' => 4]));
        self::assertSame(4, $options->maxWait);
    }

    public function testArrayAccessGivesAReferenceThatKeepsItsType(): void
    {
        $options = new PoolOptions();
        $size = &$options['max_size'];
        $size = 6;

        self::assertSame(6, $options->maxSize);
        self::assertThrows(TypeError::class, static function () use (&$size) {
            $size = [];
        });
    }

    public function testASubclassHasItsOwnParametersAndKeys(): void
    {
        $class = (new class extends PoolOptions {
            public array $tags = ['a' => ['b' => 1]];

            public function __construct(public string $hostName = '', int $maxSize = 2)
            {
                parent::__construct($maxSize);
            }

            protected function normalizeKey(string|int $key): string|int
            {
                return $key === 'uses' ? 'maxUses' : parent::normalizeKey($key);
            }
        })::class;

        $options = $class::wrap(['host_name' => 'db', 'uses' => '5'])->merge(['tags' => ['a' => ['c' => 2]]], true);

        self::assertSame(['db', 2, 5], [$options->hostName, $options->maxSize, $options->maxUses]);
        self::assertSame(['a' => ['b' => 1, 'c' => 2]], $options->tags);
        self::assertInstanceOf($class, (new ConnectionPool($options))->options);
    }

    public function testStoredOptionsOpenWhole(): void
    {
        $open = static fn (string $name) => unserialize(file_get_contents(dirname(__DIR__) . "/fixtures/$name"));
        $original = new PoolOptions(8, 2, 30, 500, 900, 4, 45, 6, 20, Heartbeat::LAZY, 10);
        $added = ['name' => 'orders', 'reclaimLeaks' => true, 'pingAfter' => 0.5, 'lifetimeJitter' => 0.25];

        self::assertEquals($original, $open('options-original-4.2.txt'));
        self::assertEquals($original->with(...$added, borrowTraceDepth: 3), $open('options-0.1.txt'));
    }
}

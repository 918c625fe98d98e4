<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches;

use Closure;
use Revolt\EventLoop;
use SplFixedArray;
use Swoole\ConnectionPool as SwoolePool;
use Swoole\Coroutine;
use Swoole\Database\PDOConfig;
use Swoole\Database\PDOPool;
use stdClass;
use WindwalkerPool\Tests\Support\Scratch;

/** Every row of the table. A row is [this pool, its peer], in nanoseconds; a missing side is null. */
final class Suite
{
    private bool $hasOriginal;

    public function __construct(private Stopwatch $stopwatch, private string $postgres)
    {
        $this->hasOriginal = Contenders::whyNoOriginal() === null;
    }

    /** @return array<string, list<?float>> */
    public function measure(): array
    {
        $hasSwoole = extension_loaded('swoole');
        $swoole = $hasSwoole ? self::inCoroutine($this->measureSwoole(...)) : [];

        return array_filter([
            'SingleStack' => $this->versusOriginal('single'),
            'PhpStack' => $this->versusOriginal('php'),
            'SwooleStack' => array_shift($swoole),
            'FiberStack, against PhpStack' => $this->race($this->native('fiber'), $this->original('php')),
            'With maxLifetime and maxUses' => $this->versusOriginal('limited'),
            'LAZY heartbeat' => $this->versusOriginal('lazy'),
            'withConnection()' => $this->versusOriginal('with'),
            'Overridden getter' => $this->versusOriginal('getter'),
            'Overridden pool method' => $this->versusOriginal('subclass'),
            'Connection and stack from scratch' => $this->versusOriginal('scratch'),
            'New pool, one borrow, destroy' => $this->versusOriginal('request'),
            'Making a pool(), against that' => $this->race($this->native('making'), $this->native('request')),
            'Query on SQLite' => $this->versusOriginal('query', 'sqlite::memory:'),
            'Query on PostgreSQL' => $this->postgres ? $this->versusOriginal('query', $this->postgres) : null,
            ...$swoole,
            'Fibers with a waitTimeout, against none' => class_exists(EventLoop::class)
                ? $this->stopwatch->race([$this->native('impatient fibers'), $this->native('fibers')], 10_000)
                : null,
            'Host-wide, against local' => $this->race($this->native('host'), $this->native('php')),
            'One exception in ten, against none' => $this->postgres
                ? $this->race($this->native('failing', $this->postgres), $this->native('serving', $this->postgres))
                : null,
            'Against two empty native calls' => $this->race($this->native('php'), self::emptyCalls()),
            '100,000 connections, against 10' => $this->race($this->native('large'), $this->native('php')),
        ]);
    }

    /** @return array<string, list<?float>> */
    private function measureSwoole(): array
    {
        $waits = $this->waits();
        $percentile = static fn (int $percent): array => array_map(
            static fn (array $samples): ?float => $samples ? Stopwatch::percentile($samples, $percent) : null,
            $waits,
        );

        return [
            'SwooleStack' => $this->versusOriginal('swoole'),
            '200 coroutines on 10 connections' => $this->crowdVersusOriginal('contended'),
            'Their median wait' => $percentile(50),
            'Their 99th-percentile wait' => $percentile(99),
            'The same with a waitTimeout' => $this->crowdVersusOriginal('impatient'),
            '200 coroutines on one connection' => $this->crowdVersusOriginal('narrow'),
            'On 10, through withConnection()' => $this->crowdVersusOriginal('callbacks'),
            'On one, through withConnection()' => $this->crowdVersusOriginal('narrow callbacks'),
            '10 ms query, 3 ms of work after it' => $this->stopwatch->inFewLaps()->race(
                [$this->native('working'), $this->original('working')],
                80,
            ),
            'Against Swoole\ConnectionPool' => $this->race($this->native('swoole'), self::swoolePool()),
            'pool() on SQLite, against PDOPool' => $this->versusPdoPool(),
        ];
    }

    /** @return list<?float> */
    private function versusOriginal(string $workload, string $dsn = ''): array
    {
        return $this->race($this->native($workload, $dsn), $this->original($workload, $dsn));
    }

    /** @return list<?float> */
    private function versusPdoPool(): array
    {
        $folder = new Scratch();
        $file = "$folder->path/bench.sqlite";
        $theirs = new PDOPool((new PDOConfig())->withDriver('sqlite')->withDbname($file), 10);

        return $this->race($this->native('ready', "sqlite:$file"), self::gettingAndPutting($theirs));
    }

    /** @return list<?float> */
    private function crowdVersusOriginal(string $workload): array
    {
        return $this->stopwatch->race([$this->native($workload), $this->original($workload)], 10_000);
    }

    /** @return list<?float> */
    private function race(Closure $ours, ?Closure $peer): array
    {
        return $this->stopwatch->race([$ours, $peer]);
    }

    private function native(string $workload, string $dsn = ''): Closure
    {
        return (Contenders::NATIVE . 'workload')($workload, $dsn);
    }

    private function original(string $workload, string $dsn = ''): ?Closure
    {
        return $this->hasOriginal ? (Contenders::ORIGINAL . 'workload')($workload, $dsn) : null;
    }

    /** @return array{list<int>, list<int>} Every wait of 20 runs on each pool, taken in turns. */
    private function waits(): array
    {
        [$ours, $theirs] = [[], []];
        for ($run = 0; $run < 20; $run++) {
            (Contenders::NATIVE . 'contending')(20_000, $ours);
            $this->hasOriginal && (Contenders::ORIGINAL . 'contending')(20_000, $theirs);
        }

        return [$ours, $theirs];
    }

    private static function swoolePool(): Closure
    {
        $pool = new SwoolePool(static fn (): object => new stdClass(), 10);
        $pool->fill();

        return self::gettingAndPutting($pool);
    }

    private static function gettingAndPutting(SwoolePool $pool): Closure
    {
        return static function (int $n) use ($pool): void {
            for ($i = 0; $i < $n; $i++) {
                $pool->put($pool->get());
            }
        };
    }

    private static function emptyCalls(): Closure
    {
        $object = new SplFixedArray();

        return static function (int $n) use ($object): void {
            for ($i = 0; $i < $n; $i++) {
                $object->getSize();
                $object->getSize();
            }
        };
    }

    public static function inCoroutine(Closure $work): mixed
    {
        Coroutine::set(['hook_flags' => 0]);
        Coroutine\run(static function () use ($work, &$result): void {
            $result = $work();
        });

        return $result;
    }
}

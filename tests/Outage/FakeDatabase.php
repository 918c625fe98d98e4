<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Outage;

use Closure;
use DomainException;
use Throwable;
use WindwalkerPool\Tests\Support\ResettableConnection;

/** The server behind a pool's connections. Any call, "build" included, can be made to hang or to fail. */
final class FakeDatabase
{
    public const ERROR = 'refused, password=hunter2';

    /** How many calls hang now. */
    public int $stuck = 0;
    private array $calls = [];
    private array $errors = [];
    private array $toHang = [];
    private int $thaws = 0;

    public function __construct(private Closure $pause)
    {
    }

    public function build(): ResettableConnection
    {
        $this->answer('build');
        $connection = new ResettableConnection();
        foreach (['connect', 'ping', 'reset', 'disconnect'] as $call) {
            $connection->before[$call] = fn () => $this->answer($call);
        }

        return $connection;
    }

    /** A call that hangs fails when it is thawed. */
    public function fail(string $call, ?Throwable $error = null): void
    {
        $this->errors[$call] = $error ?? false;
    }

    public function mend(): void
    {
        $this->errors = [];
    }

    public function hang(string $call, int $times = PHP_INT_MAX): void
    {
        $this->toHang[$call] = $times;
    }

    public function thaw(): void
    {
        $this->toHang = [];
        $this->thaws++;
    }

    public function count(string $call): int
    {
        return $this->calls[$call] ?? 0;
    }

    public function answer(string $call): void
    {
        $this->calls[$call] = $this->count($call) + 1;
        if (($this->toHang[$call] ?? 0) > 0) {
            $this->toHang[$call]--;
            $this->stuck++;
            for ($thaws = $this->thaws; $thaws === $this->thaws;) {
                ($this->pause)();
            }
            $this->stuck--;
        }
        if (isset($this->errors[$call])) {
            throw $this->errors[$call] ?: new DomainException(self::ERROR);
        }
    }
}

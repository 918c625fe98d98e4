<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use PDO;
use WeakMap;
use Windwalker\Pool\Exception\ConnectionPoolException;

/** A real handle, whose session lasts until it is freed or the pool has cut it off. */
final class KeptPdo extends PDO
{
    private static WeakMap $all;

    public function __construct(string $dsn, public readonly Session $session)
    {
        parent::__construct($dsn);
        self::$all ??= new WeakMap();
        self::$all[$this] = true;
    }

    public static function closeSessionsThatAreCutOff(): void
    {
        foreach (self::$all ?? [] as $pdo => $_) {
            $pdo->isCutOff() && $pdo->session->close();
        }
    }

    public function isCutOff(): bool
    {
        try {
            return !$this->prepare('SELECT 1');
        } catch (ConnectionPoolException) {
            return true;
        }
    }
}

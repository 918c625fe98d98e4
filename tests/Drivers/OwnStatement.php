<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Drivers;

use PDO;
use PDOStatement;

final class OwnStatement extends PDOStatement
{
    private function __construct(public readonly PDO $pdo)
    {
    }
}

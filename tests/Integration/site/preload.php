<?php

// Declares subclasses ahead of every request, and uses a pool while doing so.

declare(strict_types=1);

use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\HookedPool;
use WindwalkerPool\Tests\Support\ScratchConnection;

require_once dirname(__DIR__, 2) . '/autoload.php';

foreach ([FakeConnection::class, ScratchConnection::class] as $class) {
    $pool = new HookedPool(['heartbeat' => 'lazy'], new PhpStack());
    $pool->setConnectionBuilder(static fn () => new $class());
    $pool->getConnection()->release();
}

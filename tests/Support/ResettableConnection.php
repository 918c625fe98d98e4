<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use Windwalker\Pool\ResettableInterface;

class ResettableConnection extends FakeConnection implements ResettableInterface
{
    public function reset(): void
    {
        $this->record('reset');
    }
}

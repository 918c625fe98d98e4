<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Windwalker\Pool\ConnectionInterface;
use Windwalker\Pool\Stack\FiberStack;

/** A stack that overrides a method is driven through its interface. */
final class FiberSubclassTest extends WaitingCases
{
    protected function runtime(): Runtime
    {
        return new class extends ManualRuntime {
            public function stack(): FiberStack
            {
                return new class ($this->scheduler) extends FiberStack {
                    public function push(ConnectionInterface $connection): void
                    {
                        parent::push($connection);
                    }
                };
            }
        };
    }
}

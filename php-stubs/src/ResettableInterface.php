<?php

declare(strict_types=1);

namespace Windwalker\Pool;

/** A connection that is cleaned between borrowers. */
interface ResettableInterface
{
    /** Called when a borrower returns the connection. If it throws, that is logged and the connection dropped. */
    public function reset(): void;
}

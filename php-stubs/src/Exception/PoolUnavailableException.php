<?php

declare(strict_types=1);

namespace Windwalker\Pool\Exception;

/**
 * The breaker is open, and only a new connection could have served the caller. The previous exception
 * is the last failure, if this pool saw it.
 */
class PoolUnavailableException extends ConnectionPoolException
{
    /** Seconds until the next probe, at most 1. */
    public float $retryAfter = 0.0;
}

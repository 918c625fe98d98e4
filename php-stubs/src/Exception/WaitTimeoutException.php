<?php

declare(strict_types=1);

namespace Windwalker\Pool\Exception;

/** A wait timed out or was cancelled. The message says which. */
class WaitTimeoutException extends ConnectionPoolException
{
}

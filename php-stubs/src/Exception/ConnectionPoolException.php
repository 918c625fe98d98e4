<?php

declare(strict_types=1);

namespace Windwalker\Pool\Exception;

/** The pool or a stack refused. */
class ConnectionPoolException extends \RuntimeException
{
}

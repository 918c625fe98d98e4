<?php

declare(strict_types=1);

namespace Amp;

/** Stands in for AMPHP's class, which the extension knows by its name. */
class TimeoutException extends \Exception
{
}

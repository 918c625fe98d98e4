<?php

declare(strict_types=1);

namespace Windwalker\Pool\Enum;

/** When idle connections are pinged: never, at each borrow, or in maintain(). */
enum Heartbeat
{
    case NONE;
    case LAZY;
    case INTERVALS;
}

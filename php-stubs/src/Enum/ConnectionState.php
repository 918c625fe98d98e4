<?php

declare(strict_types=1);

namespace Windwalker\Pool\Enum;

/** INACTIVE is idle, ACTIVE is borrowed, and ABANDONED is dropped or about to be. */
enum ConnectionState
{
    case INACTIVE;
    case ACTIVE;
    case ABANDONED;
}

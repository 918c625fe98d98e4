<?php

declare(strict_types=1);

namespace Windwalker\Pool\Enum;

/** What a transaction may see of others. SQLite is serializable whatever is asked. */
enum Isolation
{
    case READ_COMMITTED;
    case REPEATABLE_READ;
    case SERIALIZABLE;
}

<?php

declare(strict_types=1);

namespace Windwalker\Pool;

/** The host-wide pools of this user on this machine. */
final class Host
{
    /**
     * One snapshot for each name, summed over the host, in order of name. It needs no pool.
     *
     * @return list<PoolStats>
     * @throws Exception\ConnectionPoolException If the shared state is not private, or is of an unknown format.
     */
    public static function stats(): array
    {
    }
}

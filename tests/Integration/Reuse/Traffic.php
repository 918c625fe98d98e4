<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use Random\Engine\Mt19937;
use Random\Randomizer;
use WindwalkerPool\Tests\Integration\Sessions\Dirt;

/** Seeded requests, and an operator's changes between them. */
final class Traffic
{
    private const POSTGRES_CHANGES = [
        "ALTER ROLE guest SET work_mem = '%dMB'",
        '/* lock */ ALTER ROLE guest NOLOGIN',
        'ALTER ROLE guest LOGIN',
        'ALTER ROLE guest LOGIN',
        "ALTER ROLE guest PASSWORD 'other'",
        "ALTER ROLE guest PASSWORD 'x'",
        "ALTER ROLE guest PASSWORD 'x'",
        'ALTER DATABASE tenant SET default_transaction_read_only = on',
        'ALTER DATABASE tenant RESET ALL',
        "-- gone\nDROP DATABASE IF EXISTS tenant",
        'CREATE DATABASE tenant',
        'CREATE DATABASE tenant',
        'REVOKE ALL ON items FROM guest',
        'GRANT ALL ON items TO guest',
    ];

    private const MYSQL_CHANGES = [
        'SET GLOBAL max_sort_length = 10%d0',
        "SET GLOBAL sql_mode = 'ANSI_QUOTES'",
        'SET GLOBAL sql_mode = DEFAULT',
        'SET GLOBAL read_only = 1',
        'SET GLOBAL read_only = 0',
        'SET GLOBAL read_only = 0',
        "/* lock */ ALTER USER guest@'127.0.0.1' ACCOUNT LOCK",
        "ALTER USER guest@'127.0.0.1' ACCOUNT UNLOCK",
        "ALTER USER guest@'127.0.0.1' ACCOUNT UNLOCK",
        "# gone\nDROP DATABASE IF EXISTS tenant",
        'CREATE DATABASE tenant',
        'CREATE DATABASE tenant',
        "REVOKE INSERT ON shop.* FROM guest@'127.0.0.1'",
        "GRANT INSERT ON shop.* TO guest@'127.0.0.1'",
    ];

    /** `?` is bound where the statement is prepared, and is 7 elsewhere. */
    private const WORK = [
        'SELECT * FROM items ORDER BY id',
        'SELECT count(*) FROM items WHERE id > ?',
        'INSERT INTO items VALUES (?)',
        '/* a comment */ INSERT INTO items VALUES (?)',
        'UPDATE items SET id = id + 100 WHERE id = ?',
        'DELETE FROM items WHERE id % 3 = ? % 3',
        'SELECT nothing FROM items WHERE id = ?',
        'SELEKT ?',
        'SELECT 1 / (count(*) - count(*)) FROM items',
        'BEGIN',
        'BEGIN',
        'COMMIT',
        'ROLLBACK',
        'SAVEPOINT here',
        'ROLLBACK TO SAVEPOINT here',
    ];

    private const ISOLATION = 'SET TRANSACTION ISOLATION LEVEL SERIALIZABLE';

    private const POSTGRES_WORK = [
        'SELECT 1; SELECT 2',
        '',
        'SELECT ? IS NULL',
        'SELECT ?::int, \'a\'::bytea, NULL::date',
        'INSERT INTO items VALUES (?) RETURNING id',
        'VACUUM items',
        'LOCK items',
        'SET LOCAL work_mem = 999',
        self::ISOLATION,
        'DO $$ BEGIN RAISE NOTICE \'hello\'; END $$',
        'DO $$ BEGIN COMMIT; END $$',
        'ALTER TABLE items ADD COLUMN IF NOT EXISTS note text',
        'ALTER TABLE items DROP COLUMN IF EXISTS note',
        'DEALLOCATE ALL',
        'DISCARD ALL',
    ];

    private Randomizer $random;

    public function __construct(private bool $isPostgres, int $seed)
    {
        $this->random = new Randomizer(new Mt19937($seed));
    }

    /** Null for most. */
    public function change(): ?string
    {
        $change = $this->pick($this->isPostgres ? self::POSTGRES_CHANGES : self::MYSQL_CHANGES);

        return $this->chance(12) ? sprintf($change, $this->random->getInt(1, 9)) : null;
    }

    /** @return array{login: array, steps: list<array{string, string, int}>} What `pages/traffic.php` takes. */
    public function request(): array
    {
        $login = $this->chance(2) ? ['user' => 'guest', 'password' => 'x'] : [];
        $login['database'] = $this->chance(6) ? 'tenant' : ($this->isPostgres ? 'postgres' : 'shop');
        $login['driver'] = $this->isPostgres ? 'pgsql' : $this->pick(['mysql', 'mysqli']);
        $ways = ['query', 'exec', 'prepare', 'prepare', 'keep', 'again', 'again', 'free'];
        $step = fn () => [$this->pick($ways), $this->statement(), $this->random->getInt(1, 9)];
        $steps = array_map($step, range(0, $this->random->getInt(0, 12)));
        if (in_array(self::ISOLATION, array_column($steps, 1), true)) {
            // It fails after a snapshot, and freeing a statement takes one only with reuse off. So nothing is freed.
            $keeping = ['query' => 'keep', 'prepare' => 'keep', 'free' => 'again'];
            $steps = array_map(static fn (array $it) => [$keeping[$it[0]] ?? $it[0], $it[1], $it[2]], $steps);
        }

        return ['login' => $login, 'steps' => $steps];
    }

    public function chance(int $oneIn): bool
    {
        return $this->random->getInt(1, $oneIn) === 1;
    }

    private function statement(): string
    {
        // With reuse off, a session that has just ended can still hold its locks.
        $ofOthers = ['locks' => 0, 'state' => 0, 'named lock' => 0];
        $probes = $this->isPostgres ? Dirt::POSTGRES_PROBES : Dirt::MYSQL_PROBES + ['SELECT @tenant, DATABASE()'];

        return $this->pick(match ($this->random->getInt(1, 5)) {
            1 => array_diff_key($this->isPostgres ? Dirt::POSTGRES : Dirt::MYSQL, $ofOthers),
            2 => array_diff_key($probes, $ofOthers),
            default => [...self::WORK, ...($this->isPostgres ? self::POSTGRES_WORK : [])],
        });
    }

    private function pick(array $choices): string
    {
        return $choices[$this->random->pickArrayKeys($choices, 1)[0]];
    }
}

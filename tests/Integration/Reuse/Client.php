<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use mysqli;
use PDO;
use PDOException;
use WindwalkerPool\Tests\Integration\Servers\Database;

/** How a page connects, through any of the three drivers. It knows nothing of the extension. */
final class Client
{
    public function __construct(
        public string $driver,
        public int $port,
        public bool $isEncrypted = false,
        public string $user = 'web',
        public string $password = Database::PASSWORD,
        public ?string $database = null,
        public bool $isPersistent = false,
    ) {
    }

    /** The constants have moved to another class, and their numbers have changed. */
    public static function optionsForMysqlWithTls(): array
    {
        $prefix = PHP_VERSION_ID >= 80400 ? 'Pdo\Mysql::ATTR_SSL_' : 'PDO::MYSQL_ATTR_SSL_';

        return [constant("{$prefix}CIPHER") => 'DEFAULT', constant("{$prefix}VERIFY_SERVER_CERT") => false];
    }

    public function with(mixed ...$changes): self
    {
        return new self(...$changes + get_object_vars($this));
    }

    public function name(): string
    {
        return ($this->driver === 'pgsql' ? 'pgsql' : 'mysql') . "://127.0.0.1:$this->port";
    }

    public function open(array $options = []): PDO|mysqli
    {
        $database = $this->database ?? ($this->driver === 'pgsql' ? 'postgres' : 'mysql');
        if ($this->driver === 'mysqli') {
            $flags = $this->isEncrypted ? MYSQLI_CLIENT_SSL | MYSQLI_CLIENT_SSL_DONT_VERIFY_SERVER_CERT : 0;
            $host = ($this->isPersistent ? 'p:' : '') . '127.0.0.1';
            $link = mysqli_init();
            $link->real_connect($host, $this->user, $this->password, $database, $this->port, null, $flags);

            return $link;
        }
        $dsn = "$this->driver:host=127.0.0.1;port=$this->port;dbname=$database";
        if ($this->driver === 'pgsql') {
            $dsn .= ';application_name=pool;sslmode=' . ($this->isEncrypted ? 'require' : 'disable');
        } elseif ($this->isEncrypted) {
            $options += self::optionsForMysqlWithTls();
        }

        return new PDO($dsn, $this->user, $this->password, $options + [PDO::ATTR_PERSISTENT => $this->isPersistent]);
    }

    /** The id of the handle's session, or of a new handle's. */
    public function id(PDO|mysqli|null $handle = null): int
    {
        $sql = $this->driver === 'pgsql' ? 'SELECT pg_backend_pid()' : 'SELECT CONNECTION_ID()';

        return (int) self::rows($handle ?? $this->open(), $sql)[0][0];
    }

    public static function rows(PDO|mysqli $handle, string $sql): array
    {
        $result = $handle->query($sql);

        return $handle instanceof PDO ? $result->fetchAll(PDO::FETCH_NUM) : $result->fetch_all();
    }

    /** Any number of statements. */
    public static function run(PDO|mysqli $handle, string $sql): void
    {
        foreach ($handle instanceof PDO && str_contains($sql, 'pg_') ? [$sql] : explode(';', $sql) as $statement) {
            $handle->query($statement);
        }
    }

    /** What the work returns, or the class, the code and the text of what it throws. */
    public static function attempt(callable $work): mixed
    {
        try {
            return $work();
        } catch (PDOException | \mysqli_sql_exception $error) {
            return [$error::class, $error->getCode(), $error->getMessage()];
        }
    }
}

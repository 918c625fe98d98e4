<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

use PDO;

/** PostgreSQL behind PgBouncer. Its sessions are PgBouncer's clients. */
final class PgBouncer extends Database
{
    public const DRIVER = 'pdo_pgsql';
    /** At SIGTERM, newer versions wait until every client has left. */
    protected const STOP_SIGNAL = SIGKILL;

    public function __construct(
        private Postgres $postgres = new Postgres(),
        private int $poolSize = 20,
        private string $settings = '',
        private ?int $serverPort = null,
    ) {
        parent::__construct();
    }

    public static function program(): ?string
    {
        return Postgres::program() ? self::find('pgbouncer') : null;
    }

    public function address(): string
    {
        return "pgsql:host=127.0.0.1;port=$this->port;dbname=postgres;user=pool;application_name=pool";
    }

    /** There, the database "local" needs no password. */
    public function socketFolder(): string
    {
        return $this->folder->path;
    }

    public function sessions(): array
    {
        $console = new PDO("pgsql:host=127.0.0.1;port=$this->port;dbname=pgbouncer;user=pool");
        $console->setAttribute(PDO::ATTR_EMULATE_PREPARES, true);
        $isPools = static fn (array $client) => $client['database'] === 'postgres';

        return array_column(array_filter($console->query('SHOW CLIENTS')->fetchAll(), $isPools), 'port');
    }

    /** PgBouncer cannot kill one client, but drops a client whose server session ends. */
    public function kill(int $session): void
    {
        array_map($this->postgres->kill(...), $this->postgres->sessions());
    }

    protected function prepare(): void
    {
        // A user that has a password there must give it here too.
        $sql = "SELECT format('\"%s\" \"%s\"', rolname, rolpassword) FROM pg_authid WHERE rolcanlogin";
        $users = (new PDO($this->postgres->address() . '_admin'))->query($sql)->fetchAll(PDO::FETCH_COLUMN);
        $this->folder->write('users', implode("\n", $users));
        $rules = ['local all all trust', 'host all pool 127.0.0.1/32 trust', 'host all all 127.0.0.1/32 scram-sha-256'];
        $this->folder->write('hba', implode("\n", $rules) . "\n");
        [$serverPort, $password] = [$this->serverPort ?? $this->postgres->port, self::PASSWORD];
        $this->folder->write('pgbouncer.ini', <<<INI
            [databases]
            postgres = host=127.0.0.1 port=$serverPort
            local = host=127.0.0.1 port=$serverPort dbname=postgres user=web password=$password
            [pgbouncer]
            listen_addr = 127.0.0.1
            listen_port = $this->port
            unix_socket_dir = {$this->folder->path}
            auth_type = hba
            auth_hba_file = hba
            auth_file = users
            admin_users = pool
            default_pool_size = $this->poolSize
            $this->settings
            INI);
    }

    protected function arguments(): array
    {
        return ['pgbouncer.ini'];
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Host;

use PDO;
use WindwalkerPool\Tests\Integration\Servers\BuiltInServer;
use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Integration\Servers\Postgres;
use WindwalkerPool\Tests\Integration\Servers\WebServer;
use WindwalkerPool\Tests\Support\Scratch;

/** Web workers with shared state of their own: PHP-FPM's, or the built-in server's where there is none. */
final class Site
{
    public readonly WebServer $server;
    public readonly Journal $journal;
    public readonly string $hostDir;
    private Scratch $folder;

    public function __construct(private int $workers, string $fpmSettings = '')
    {
        $this->folder = new Scratch();
        $this->hostDir = "{$this->folder->path}/state";
        $this->journal = new Journal($this->folder->write('journal', ''));
        $settings = [
            "windwalker_pool.host_dir=$this->hostDir",
            'opcache.enable=1',
            'display_errors=0',
            'memory_limit=64M',
        ];
        $this->server = Fpm::program()
            ? new Fpm($settings, $workers, $fpmSettings)
            : new BuiltInServer($settings, $workers);
    }

    /** Makes the server refuse any client after that many, a superuser too. */
    public static function admit(int $clients, Postgres $postgres): Postgres
    {
        $admin = new PDO($postgres->address());
        $admin->exec("ALTER SYSTEM SET max_connections = $clients");
        $admin->exec('ALTER SYSTEM SET superuser_reserved_connections = 0');
        $admin = null;
        $postgres->stop();
        $postgres->start();

        return $postgres;
    }

    public function get(string $page, array $query = []): string
    {
        return $this->server->receive($this->send($page, $query));
    }

    public function send(string $page, array $query)
    {
        return $this->server->send(__DIR__ . "/pages/$page.php", $this->encode($query));
    }

    /**
     * Keeps every worker busy until all the queries are answered.
     *
     * @return array<string, int> How often each answer came.
     */
    public function load(string $page, array $queries): array
    {
        $queries = array_map($this->encode(...), $queries);

        return array_count_values($this->server->requestAll(__DIR__ . "/pages/$page.php", $queries, $this->workers));
    }

    private function encode(array $query): string
    {
        return http_build_query($query + ['journal' => $this->journal->file]);
    }
}

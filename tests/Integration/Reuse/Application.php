<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use RuntimeException;
use Windwalker\Pool\Host;
use Windwalker\Pool\PoolStats;
use WindwalkerPool\Tests\Integration\Servers\BuiltInServer;
use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Integration\Servers\WebServer;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\Scratch;

/** Web workers with reuse on: PHP-FPM's, or the built-in server's where there is none. */
final class Application
{
    /** With these, no session expires while a slow machine runs a test. */
    public const LONG_LIVES = ['idle_timeout' => 300, 'max_lifetime' => 300];

    public readonly WebServer $server;
    public readonly Scratch $folder;

    /** @param array<string, mixed> $reuse The settings below windwalker_pool.reuse, whose own key is "". */
    public function __construct(private Client $client, array $reuse = [], int $workers = 1, string $fpmSettings = '')
    {
        $this->folder = new Scratch();
        $settings = [
            "windwalker_pool.host_dir={$this->folder->path}/state",
            "error_log={$this->folder->write('errors', '')}",
            'log_errors=1',
            'display_errors=0',
            'opcache.enable=1',
            'memory_limit=64M',
        ];
        foreach ($reuse + ['' => 'on'] as $name => $value) {
            $settings[] = rtrim("windwalker_pool.reuse.$name", '.') . "=$value";
        }
        $this->server = Fpm::program()
            ? new Fpm($settings, $workers, "catch_workers_output = yes\n$fpmSettings")
            : new BuiltInServer($settings, $workers);
    }

    /** A page whose code has `$client` and `$input`, and prints as JSON what it returns. Any warning is thrown. */
    public function page(string $code): string
    {
        $file = "{$this->folder->path}/" . md5($code) . '.php';
        $page = '<?php use ' . Client::class . '; require ' . var_export(__DIR__ . '/Client.php', true) . ';'
            . ' require ' . var_export(dirname(__DIR__) . '/Servers/Server.php', true) . ';'
            . ' require ' . var_export(dirname(__DIR__) . '/Servers/Database.php', true) . ';'
            . ' set_error_handler(fn ($level, $text) => throw new ErrorException($text), E_WARNING | E_NOTICE);'
            . ' [$client, $input] = unserialize($_GET["with"]);'
            . " echo json_encode((function () use (\$client, \$input) { $code\n})(), JSON_INVALID_UTF8_SUBSTITUTE);";

        return is_file($file) ? $file : $this->folder->write(basename($file), $page);
    }

    public function query(mixed $input = null): string
    {
        return http_build_query(['with' => serialize([$this->client, $input])]);
    }

    public function send(string $code, mixed $input = null)
    {
        return $this->server->send($this->page($code), $this->query($input));
    }

    public function run(string $code, mixed $input = null): mixed
    {
        $body = $this->server->receive($this->send($code, $input));
        $body === '' && throw new RuntimeException($this->errors() . $this->server->log());

        return json_decode($body, true);
    }

    /** The session that a request gets. */
    public function id(): int
    {
        return $this->run('return $client->id();');
    }

    public function stats(): array
    {
        $code = 'return array_column(array_map("get_object_vars", Windwalker\Pool\Host::stats()), null, "name");';

        return $this->run($code)[$this->client->name()];
    }

    /** For when no worker is free to answer. */
    public function statsFromOutside(): PoolStats
    {
        $earlier = ini_set('windwalker_pool.host_dir', "{$this->folder->path}/state");
        try {
            return array_column(Host::stats(), null, 'name')[$this->client->name()];
        } finally {
            ini_set('windwalker_pool.host_dir', $earlier);
        }
    }

    /** Runs windwalker-pool on its folder. */
    public function command(string ...$arguments): Process
    {
        return Process::run([getenv('POOL_COMMAND'), "--dir={$this->folder->path}/state", ...$arguments]);
    }

    /** @return array<string, int> By reason, on its first server. */
    public function notParked(): array
    {
        return json_decode($this->command('list', '--json')->output, true)[0]['notParked'];
    }

    public function errors(): string
    {
        return file_get_contents("{$this->folder->path}/errors");
    }

    /** The lines in which the server tells of a crash, or valgrind of a fault. */
    public function faults(): array
    {
        return array_values(preg_grep('/SIG(SEGV|ABRT|BUS)|panicked|==\d+==/', explode("\n", $this->server->log())));
    }
}

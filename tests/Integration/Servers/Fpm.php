<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

use Closure;
use RuntimeException;
use WindwalkerPool\Tests\Support\Eventually;

/** PHP-FPM. It has one worker unless told otherwise, so that a crash or a leak shows. */
final class Fpm extends WebServer
{
    /** @param string $poolSettings More lines for the pool's section of fpm.conf. */
    public function __construct(private array $settings, private int $workers = 1, private string $poolSettings = '')
    {
        parent::__construct();
    }

    public static function program(): ?string
    {
        // bin/php8.4 goes with sbin/php-fpm8.4.
        $program = dirname(PHP_BINARY, 2) . '/sbin/php-fpm' . substr(basename(PHP_BINARY), strlen('php'));

        return is_executable($program) ? $program : null;
    }

    /** It listens on a local socket, as Debian sets it up, and not on its port. */
    public function socket(): string
    {
        return "{$this->folder->path}/socket";
    }

    public function start(): void
    {
        $this->awaitWorkers(parent::start(...));
    }

    /** Ends every worker, in the middle of a request too, and returns when new ones have started. */
    public function reload(): void
    {
        $this->awaitWorkers(fn () => posix_kill($this->master(), SIGUSR2));
    }

    /** @return list<int> Process ids. */
    public function workers(): array
    {
        $isChild = fn (string $file) => str_contains((string) @file_get_contents($file), "PPid:\t{$this->master()}\n");
        $files = array_filter(glob('/proc/[0-9]*/status'), $isChild);

        return array_map(static fn (string $file) => (int) basename(dirname($file)), array_values($files));
    }

    /** Speaks just enough FastCGI. */
    public function send(string $script, string $query)
    {
        $record = static fn (int $type, string $data) => pack('CCnnxx', 1, $type, 1, strlen($data)) . $data;
        $params = '';
        $variables = ['SCRIPT_FILENAME' => $script, 'REQUEST_METHOD' => 'GET', 'QUERY_STRING' => $query];
        foreach ($variables as $name => $value) {
            $params .= pack('NN', strlen($name) | 1 << 31, strlen($value) | 1 << 31) . $name . $value;
        }
        $socket = $this->connect();
        // A worker that is killed now gives an empty response.
        @fwrite($socket, $record(1, pack('nx6', 1)) . $record(4, $params) . $record(4, '') . $record(5, ''));

        return $socket;
    }

    protected function connect()
    {
        return stream_socket_client("unix://{$this->socket()}") ?: throw new RuntimeException('No answer');
    }

    protected function read($socket): string
    {
        $response = '';
        while (strlen($header = (string) @stream_get_contents($socket, 8)) === 8) {
            ['type' => $type, 'length' => $length, 'pad' => $pad] = unpack('x/Ctype/x2/nlength/Cpad', $header);
            $data = substr(stream_get_contents($socket, $length + $pad), 0, $length);
            $response .= $type === 6 ? $data : '';
        }

        return $response;
    }

    protected function prepare(): void
    {
        $this->folder->write('log', '');
        $this->folder->write('fpm.conf', <<<INI
            [global]
            error_log = {$this->folder->path}/log
            pid = {$this->folder->path}/pid
            [www]
            listen = {$this->socket()}
            listen.mode = 0666
            pm = static
            pm.max_children = $this->workers
            $this->poolSettings
            INI);
    }

    protected function arguments(): array
    {
        $settings = array_map(static fn (string $setting) => "-d$setting", $this->settings);

        return ['--nodaemonize', '--allow-to-run-as-root', '-y', "{$this->folder->path}/fpm.conf", ...$settings];
    }

    /** Its socket accepts connections before it has forked a worker, but it logs this line only afterwards. */
    private function awaitWorkers(Closure $start): void
    {
        $starts = fn () => substr_count($this->log(), 'ready to handle connections');
        $before = $starts();
        $start();
        Eventually::holds(static fn () => $starts() > $before);
    }
}

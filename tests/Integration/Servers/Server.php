<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

use RuntimeException;
use Throwable;
use WindwalkerPool\Tests\Support\Scratch;

/** A real server on a free loopback port, in a temporary folder. It stops with this object. */
abstract class Server
{
    protected const STOP_SIGNAL = SIGTERM;

    public readonly int $port;
    protected Scratch $folder;
    private $process = null;
    private int $owner;

    public function __construct()
    {
        $this->owner = getmypid();
        $this->port = self::freePort();
        $this->folder = new Scratch();
        chmod($this->folder->path, 0777);
        $this->prepare();
        $this->start();
    }

    abstract public static function program(): ?string;

    abstract protected function arguments(): array;

    /** Throws unless the server answers. */
    abstract protected function probe(): void;

    protected function prepare(): void
    {
    }

    public static function freePort(): int
    {
        $socket = stream_socket_server('tcp://127.0.0.1:0');

        return (int) parse_url('tcp://' . stream_socket_get_name($socket, false), PHP_URL_PORT);
    }

    protected static function find(string $pattern): ?string
    {
        $found = glob("{/usr/lib/postgresql/*/bin,/usr/sbin,/usr/bin,/usr/local/bin}/$pattern", GLOB_BRACE);

        return $found[0] ?? null;
    }

    public function start(): void
    {
        $this->process = $this->spawn([static::program(), ...$this->arguments()]);
        for ($deadline = time() + 60;; usleep(20_000)) {
            try {
                @$this->probe();

                return;
            } catch (Throwable $error) {
                if (time() > $deadline || !proc_get_status($this->process)['running']) {
                    throw new RuntimeException(static::class . " did not start:\n" . $this->log(), 0, $error);
                }
            }
        }
    }

    public function stop(): void
    {
        if ($this->process) {
            proc_terminate($this->process, static::STOP_SIGNAL);
            proc_close($this->process);
            $this->process = null;
        }
    }

    public function log(): string
    {
        return file_get_contents("{$this->folder->path}/log");
    }

    protected function runToEnd(array $command): void
    {
        if (proc_close($this->spawn($command)) !== 0) {
            throw new RuntimeException("$command[0] failed:\n" . $this->log());
        }
    }

    /** Database servers refuse to run as root. */
    protected function unprivileged(): array
    {
        return posix_geteuid() === 0 ? ['setpriv', '--reuid=nobody', '--regid=nogroup', '--clear-groups'] : [];
    }

    private function spawn(array $command)
    {
        $log = ['file', "{$this->folder->path}/log", 'a'];
        $streams = [['file', '/dev/null', 'r'], $log, $log];

        return proc_open([...$this->unprivileged(), ...$command], $streams, $pipes, $this->folder->path);
    }

    public function __destruct()
    {
        if ($this->owner === getmypid()) {
            $this->stop();
        }
    }
}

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
    /** @var list<int> */
    private array $frozen = [];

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

    protected static function find(string $name): ?string
    {
        $folders = ['/usr/lib/postgresql/*/bin', ...explode(':', (string) getenv('PATH')), '/usr/sbin'];

        return array_merge(...array_map(static fn (string $folder) => glob("$folder/$name"), $folders))[0] ?? null;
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
            $this->thaw();
            proc_terminate($this->process, static::STOP_SIGNAL);
            proc_close($this->process);
            $this->process = null;
        }
    }

    public function isRunning(): bool
    {
        return $this->process !== null;
    }

    public function signal(int $signal): void
    {
        proc_terminate($this->process, $signal);
    }

    /** The kernel still accepts connections, and nothing answers them. Needs Linux's /proc. */
    public function freeze(): void
    {
        $this->freezeTree(proc_get_status($this->process)['pid']);
    }

    public function thaw(): void
    {
        // Children first: a parent that ran could reap one, and its id would be free for reuse.
        while ($this->frozen) {
            posix_kill(array_pop($this->frozen), SIGCONT);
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

    /** Makes key.pem and cert.pem in its folder. */
    protected function makeCertificate(): void
    {
        $files = ['-keyout', 'key.pem', '-out', 'cert.pem'];
        $this->runToEnd(['openssl', 'req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-subj', '/CN=test', ...$files]);
    }

    /** Database servers refuse to run as root. */
    protected function prefix(): array
    {
        return posix_geteuid() === 0 ? ['setpriv', '--reuid=nobody', '--regid=nogroup', '--clear-groups'] : [];
    }

    /** PostgreSQL's children each lead a group of their own, so no one signal reaches them all. */
    private function freezeTree(int $id): void
    {
        posix_kill($this->frozen[] = $id, SIGSTOP);
        // Until every thread has stopped, one could still answer or fork.
        while (preg_grep('/^State:\s+[RSD]/m', self::statuses("/proc/$id/task/*"))) {
            usleep(200);
        }
        foreach (array_keys(preg_grep("/^PPid:\s+$id$/m", self::statuses('/proc/[0-9]*'))) as $child) {
            $this->freezeTree($child);
        }
    }

    /** By id. A process may end before it is read. */
    private static function statuses(string $folders): array
    {
        $read = static fn (string $folder): string => (string) @file_get_contents("$folder/status");

        return array_combine(array_map(basename(...), $found = glob($folders)), array_map($read, $found));
    }

    private function spawn(array $command)
    {
        $log = ['file', "{$this->folder->path}/log", 'a'];
        $streams = [['file', '/dev/null', 'r'], $log, $log];

        return proc_open([...$this->prefix(), ...$command], $streams, $pipes, $this->folder->path);
    }

    public function __destruct()
    {
        if ($this->owner === getmypid()) {
            $this->stop();
        }
    }
}

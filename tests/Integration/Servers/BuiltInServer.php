<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

/** PHP's own web server with several workers, for a PHP that has no FPM. */
final class BuiltInServer extends WebServer
{
    public function __construct(private array $settings, private int $workers)
    {
        parent::__construct();
    }

    public static function program(): ?string
    {
        return PHP_BINARY;
    }

    public function send(string $script, string $query)
    {
        $link = "{$this->folder->path}/" . md5($script) . '.php';
        is_link($link) || symlink($script, $link);
        $socket = $this->connect();
        fwrite($socket, 'GET /' . basename($link) . "?$query HTTP/1.0\r\n\r\n");

        return $socket;
    }

    /** The workers would outlive their master. */
    public function stop(): void
    {
        if (is_file("{$this->folder->path}/pid")) {
            posix_kill(-$this->master(), SIGTERM);
            unlink("{$this->folder->path}/pid");
        }
        parent::stop();
    }

    protected function read($socket): string
    {
        return stream_get_contents($socket);
    }

    protected function arguments(): array
    {
        return [...array_map(static fn ($setting) => "-d$setting", $this->settings), '-S', "127.0.0.1:$this->port"];
    }

    /** A process group of its own, for stop(). The master serves requests too. */
    protected function prefix(): array
    {
        $forks = $this->workers > 2 ? ['PHP_CLI_SERVER_WORKERS=' . $this->workers - 1] : [];

        return ['env', ...$forks, 'setsid', 'sh', '-c', 'echo $$ > pid; exec "$@"', 'sh', ...parent::prefix()];
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

use RuntimeException;

/** PHP-FPM with one worker, so that a crash or a leak shows. */
final class Fpm extends Server
{
    public function __construct(private array $settings)
    {
        parent::__construct();
    }

    public static function program(): ?string
    {
        $isSystemPhp = str_starts_with(PHP_BINARY, '/usr/bin/');

        return $isSystemPhp ? self::find('php-fpm' . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION) : null;
    }

    /** Speaks just enough FastCGI. Returns the response's body. */
    public function request(string $script, string $query): string
    {
        $record = static fn (int $type, string $data) => pack('CCnnxx', 1, $type, 1, strlen($data)) . $data;
        $params = '';
        $variables = ['SCRIPT_FILENAME' => $script, 'REQUEST_METHOD' => 'GET', 'QUERY_STRING' => $query];
        foreach ($variables as $name => $value) {
            $params .= pack('NN', strlen($name) | 1 << 31, strlen($value) | 1 << 31) . $name . $value;
        }
        $socket = $this->connect();
        fwrite($socket, $record(1, pack('nx6', 1)) . $record(4, $params) . $record(4, '') . $record(5, ''));

        $response = '';
        while (strlen($header = stream_get_contents($socket, 8)) === 8) {
            ['type' => $type, 'length' => $length, 'pad' => $pad] = unpack('x/Ctype/x2/nlength/Cpad', $header);
            $data = substr(stream_get_contents($socket, $length + $pad), 0, $length);
            $response .= $type === 6 ? $data : '';
        }

        return explode("\r\n\r\n", $response, 2)[1] ?? '';
    }

    protected function prepare(): void
    {
        $this->folder->write('fpm.conf', <<<INI
            [global]
            error_log = {$this->folder->path}/log
            [www]
            listen = 127.0.0.1:$this->port
            pm = static
            pm.max_children = 1
            INI);
    }

    protected function arguments(): array
    {
        $settings = array_map(static fn (string $setting) => "-d$setting", $this->settings);

        return ['--nodaemonize', '--allow-to-run-as-root', '-y', "{$this->folder->path}/fpm.conf", ...$settings];
    }

    protected function probe(): void
    {
        $this->connect();
    }

    /** It has to read the checkout. */
    protected function unprivileged(): array
    {
        return [];
    }

    private function connect()
    {
        return stream_socket_client("tcp://127.0.0.1:$this->port") ?: throw new RuntimeException('No answer');
    }
}

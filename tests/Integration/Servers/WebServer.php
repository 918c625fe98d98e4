<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

use RuntimeException;

/** A server that runs PHP scripts, each request in one of its workers. */
abstract class WebServer extends Server
{
    /** @return resource What receive() takes. */
    abstract public function send(string $script, string $query);

    /** The response, with its headers. */
    abstract protected function read($socket): string;

    /** The response's body, which is empty if the worker died first. */
    public function receive($socket): string
    {
        $response = $this->read($socket);
        fclose($socket);

        return explode("\r\n\r\n", $response, 2)[1] ?? '';
    }

    public function request(string $script, string $query): string
    {
        return $this->receive($this->send($script, $query));
    }

    /**
     * Keeps that many requests under way until all are answered.
     *
     * @param list<string> $queries
     * @return list<string> The bodies, in the order in which they came.
     */
    public function requestAll(string $script, array $queries, int $atOnce): array
    {
        [$open, $bodies] = [[], []];
        while ($queries || $open) {
            while ($queries && count($open) < $atOnce) {
                $open[] = $this->send($script, array_shift($queries));
            }
            $ready = $open;
            stream_select($ready, $none, $none, 60) ?: throw new RuntimeException("No answer:\n{$this->log()}");
            $open = array_diff_key($open, $ready);
            array_push($bodies, ...array_map($this->receive(...), $ready));
        }

        return $bodies;
    }

    protected function master(): int
    {
        return (int) file_get_contents("{$this->folder->path}/pid");
    }

    protected function probe(): void
    {
        $this->connect();
    }

    /** It keeps its user, because it has to read the checkout. It runs under valgrind if the suite does. */
    protected function prefix(): array
    {
        return array_filter(explode(' ', (string) getenv('RUNNER')));
    }

    protected function connect()
    {
        return stream_socket_client("tcp://127.0.0.1:$this->port") ?: throw new RuntimeException('No answer');
    }
}

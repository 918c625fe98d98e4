<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use RuntimeException;

/** Another process with a pool on a PhpStack, which does as it is told. It is killed with this object. */
final class Worker
{
    public readonly int $id;
    private $process;
    private array $pipes = [];

    /** `$library` is another build of the extension. */
    public function __construct(array $options, ?string $library = null)
    {
        $folder = '-dwindwalker_pool.host_dir=' . ini_get('windwalker_pool.host_dir');
        $settings = $library ? ['-n', "-dextension=$library", '-dinclude_path=' . get_include_path()] : [];
        $command = [PHP_BINARY, ...$settings, $folder, __DIR__ . '/evaluate.php', json_encode($options)];
        $this->process = proc_open($command, [['pipe', 'r'], ['pipe', 'w'], ['redirect', 1]], $this->pipes);
        $this->id = $this->ask('return getmypid();');
    }

    /** The code sees $pool, $newPool and the list $held. It does not wait for the answer. */
    public function tell(string $code): self
    {
        fwrite($this->pipes[0], json_encode($code) . "\n");

        return $this;
    }

    /** What the code returned, or the class and message of what it threw. */
    public function answer(): mixed
    {
        $ready = [$this->pipes[1]];
        $line = stream_select($ready, $none, $none, 60) ? (string) fgets($this->pipes[1]) : '';
        $answer = json_decode($line, true);

        return json_last_error() ? throw new RuntimeException("The worker gave no answer: $line") : $answer;
    }

    public function ask(string $code): mixed
    {
        return $this->tell($code)->answer();
    }

    /** Its answer is how many it holds. */
    public function startBorrowing(): self
    {
        return $this->tell('return array_push($held, $pool->getConnection());');
    }

    public function borrow(): self
    {
        $answer = $this->startBorrowing()->answer();

        return is_int($answer) ? $this : throw new RuntimeException($answer);
    }

    public function signal(int $signal): void
    {
        proc_terminate($this->process, $signal);
    }

    public function kill(): void
    {
        if (is_resource($this->process)) {
            $this->signal(SIGKILL);
            proc_close($this->process);
        }
    }

    public function __destruct()
    {
        $this->kill();
    }
}

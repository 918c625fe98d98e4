<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Reuse;

use RuntimeException;
use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\Scratch;

/** PHP-FPM, serving `page.php`. */
final class Site
{
    private Fpm $fpm;
    private Scratch $folder;

    /** @param ?array<string, int|string> $reuse The settings below windwalker_pool.reuse. Null turns it off. */
    public function __construct(?array $reuse, int $workers, string $fpmSettings = '')
    {
        $this->folder = new Scratch();
        $setting = static fn (string $name): string => "windwalker_pool.reuse.$name=$reuse[$name]";
        $this->fpm = new Fpm([
            "windwalker_pool.host_dir={$this->folder->path}/state",
            'windwalker_pool.reuse=' . ($reuse === null ? 'off' : 'on'),
            ...array_map($setting, array_keys($reuse ?? [])),
            'opcache.enable=1',
            'display_errors=0',
            "error_log={$this->folder->write('errors', '')}",
        ], $workers, $fpmSettings);
    }

    /**
     * Sends these requests in turn, so many in all, and throws unless each is served.
     *
     * @param list<array<string, mixed>> $requests
     * @return array{float, list<mixed>} Requests a second, and what the pages returned.
     */
    public function load(array $requests, int $count, int $atOnce): array
    {
        $encode = static fn (array $request): string => http_build_query($request + ['password' => Database::PASSWORD]);
        $queries = array_map(static fn (int $n): string => $encode($requests[$n % count($requests)]), range(1, $count));
        $began = hrtime(true);
        $bodies = $this->fpm->requestAll(__DIR__ . '/page.php', $queries, $atOnce);
        $rate = $count / (hrtime(true) - $began) * 1e9;
        if (count(array_filter($bodies)) < $count) {
            throw new RuntimeException(substr(file_get_contents("{$this->folder->path}/errors"), 0, 2000));
        }

        return [$rate, array_map(json_decode(...), $bodies)];
    }

    /** @return array<string, mixed> What `windwalker-pool list --json` says of its first server. */
    public function statistics(): array
    {
        $list = Process::run([getenv('POOL_COMMAND'), 'list', '--json', "--dir={$this->folder->path}/state"]);

        return json_decode($list->output, true)[0];
    }

    /** Of all the threads of its workers. */
    public function processorNanoseconds(): int
    {
        $files = glob('/proc/{' . implode(',', $this->fpm->workers()) . '}/task/*/schedstat', GLOB_BRACE);

        return array_sum(array_map(static fn (string $file): int => (int) file_get_contents($file), $files));
    }
}

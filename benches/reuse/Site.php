<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Reuse;

use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Integration\Servers\WebServer;
use WindwalkerPool\Tests\Support\Scratch;

/** PHP-FPM, serving the one page. */
final class Site
{
    public readonly Fpm $fpm;
    /** Where requests are sent. */
    public WebServer $front;
    private Scratch $folder;

    public function __construct(bool $reuses, int $workers, int $limit = 0)
    {
        $this->folder = new Scratch();
        $this->front = $this->fpm = new Fpm([
            "windwalker_pool.host_dir={$this->folder->path}/state",
            'windwalker_pool.reuse=' . ($reuses ? 'on' : 'off'),
            "windwalker_pool.reuse.host_max_size=$limit",
            'opcache.enable=1',
            'display_errors=0',
        ], $workers);
    }

    /**
     * @param list<array<string, mixed>> $requests
     * @return list<array{int, float, int, ?int}> What the page printed, for those that were served.
     */
    public function load(array $requests, int $atOnce): array
    {
        $encode = static fn (array $request): string => http_build_query($request + ['password' => Database::PASSWORD]);
        $bodies = $this->front->requestAll(__DIR__ . '/page.php', array_map($encode, $requests), $atOnce);

        return array_values(array_filter(array_map(json_decode(...), $bodies)));
    }
}

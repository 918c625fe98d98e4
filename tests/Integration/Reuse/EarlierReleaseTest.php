<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Integration\Servers\Postgres;
use WindwalkerPool\Tests\Support\Scratch;
use WindwalkerPool\Tests\Support\TestCase;

/** Workers of the last release reuse sessions beside those of this one, as they do during a deploy. */
final class EarlierReleaseTest extends TestCase
{
    public function testTheyShareOneLimitAndTheCountersAndNoSession(): void
    {
        self::skipUnless((bool) getenv('RELEASED_LIBRARY'), 'It takes a build of that release: run make test-upgrade');
        self::skipUnless(Fpm::program() && Postgres::program(), 'It needs PHP-FPM and PostgreSQL');
        $client = new Client('pgsql', ($server = new Postgres())->port, user: 'pool');
        $limits = ['host_max_size' => 1] + Application::LONG_LIVES;
        $new = new Application($client, $limits, 2);

        $settings = file_get_contents(php_ini_loaded_file());
        $line = 'extension="' . getenv('RELEASED_LIBRARY') . '"';
        ($folder = new Scratch())->write(
            'php.ini',
            preg_replace('/^extension=.*windwalker_pool.*$/m', $line, $settings)
        );
        [$ours] = [getenv('PHPRC'), putenv("PHPRC=$folder->path")];
        $old = new Application(
            $client,
            $limits,
            1,
            "php_admin_value[windwalker_pool.host_dir]={$new->folder->path}/state"
        );
        putenv("PHPRC=$ours");
        self::assertNotSame(phpversion('windwalker_pool'), $old->run('return phpversion("windwalker_pool");'));

        $page = '$db = $client->open();'
            . ' return Client::rows($db, "SELECT pg_backend_pid(), count(*) FROM pg_stat_activity'
            . ' WHERE application_name = \'pool\'")[0];';
        $answers = array_map(static fn (Application $app) => $app->run($page), [$old, $new, $old, $new, $old]);

        self::assertCount(5, array_unique(array_column($answers, 0)));
        self::assertSame([1], array_unique(array_column($answers, 1)));
        self::assertSame([5, 5], [$old->stats()['borrows'], $new->stats()['borrows']]);
        self::assertPrints('', $new->command('flush'));
        self::assertSame([], $server->sessions());
    }
}

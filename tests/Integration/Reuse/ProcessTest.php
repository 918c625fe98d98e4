<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use WindwalkerPool\Tests\Integration\Servers\RedisServer;
use WindwalkerPool\Tests\Integration\Servers\SecureMariaDb;
use WindwalkerPool\Tests\Integration\Servers\SecurePostgres;
use WindwalkerPool\Tests\Integration\Servers\Server;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\Scratch;
use WindwalkerPool\Tests\Support\TestCase;

/** Reuse beside forks, pools and coroutines, in a command-line process. */
final class ProcessTest extends TestCase
{
    /** @var array<string, Server> */
    private static array $servers = [];

    public static function tearDownAfterClass(): void
    {
        self::$servers = [];
    }

    public static function clients(): array
    {
        return [
            'PostgreSQL' => ['pgsql', false],
            'PostgreSQL with TLS' => ['pgsql', true],
            'PDO on MariaDB' => ['mysql', false],
            'mysqli on MariaDB with TLS' => ['mysqli', true],
        ];
    }

    /** The code has `$client`, `$pool($options)`, `$exists($id)` and `$repeats($getId)`. Any warning is printed. */
    private static function script(string $driver, bool $isEncrypted, string $code, array $reuse = []): Process
    {
        $class = $driver === 'pgsql' ? SecurePostgres::class : SecureMariaDb::class;
        self::skipUnless($class::program() !== null, "The program for $class is not installed");
        self::skipUnless(extension_loaded($class::DRIVER), 'This PHP lacks ' . $class::DRIVER);
        $server = self::$servers[$class] ??= new $class();
        $client = new Client($driver, $server->port, $isEncrypted, $driver === 'pgsql' ? 'pool' : 'root', '');
        $folder = new Scratch();
        $settings = "windwalker_pool.host_dir=$folder->path/state\n";
        foreach ($reuse + ['' => 'on'] + Application::LONG_LIVES as $name => $value) {
            $settings .= rtrim("windwalker_pool.reuse.$name", '.') . "=$value\n";
        }
        $folder->write('reuse.ini', $settings);
        $start = '$client = unserialize(' . var_export(serialize($client), true) . ');' . <<<'PHP'
            use WindwalkerPool\Tests\Integration\Reuse\Client;
            use WindwalkerPool\Tests\Support\Eventually;
            $class = 'Windwalker\Pool\Driver\\' . ($client->driver === 'mysqli' ? 'Mysqli' : 'Pdo') . 'Connection';
            $pool = fn (array $options = []) => $class::pool(fn () => $client->open(), $options, new PhpStack());
            $exists = fn (int $id) => [] !== Client::rows(
                $client->with(isPersistent: true, driver: $client->driver === 'pgsql' ? 'pgsql' : 'mysql')->open(),
                $client->driver === 'pgsql' ? "SELECT 1 FROM pg_stat_activity WHERE pid = $id"
                    : "SELECT 1 FROM information_schema.processlist WHERE id = $id",
            );
            // Under valgrind a connect can run out of time on its way to a parked session, so there it tries again.
            $repeats = function (Closure $getId) {
                getenv('RUNNER') && Eventually::holds(fn () => $getId() === $getId());

                return getenv('RUNNER') || $getId() === $getId();
            };
            $say = fn (bool ...$facts) => print json_encode($facts);
            PHP;
        // A child never frees the handles that it has inherited.
        $env = str_contains($code, 'pcntl_fork') ? Process::UNFREED : [];

        return Process::code($start . $code, env: $env + ['PHP_INI_SCAN_DIR' => $folder->path]);
    }

    /** @dataProvider clients */
    public function testAChildNeverSharesOrEndsWhatItsParentHasParked(string $driver, bool $isEncrypted): void
    {
        self::assertPrints('[true,true][true]', self::script($driver, $isEncrypted, <<<'PHP'
            getenv('RUNNER') && $repeats($client->id(...));
            $id = $client->id();
            if (($child = pcntl_fork()) === 0) {
                $other = $client->with(isEncrypted: !$client->isEncrypted);
                $say($other->id() !== $id, $exists($id));
                exit;
            }
            pcntl_waitpid($child, $status);
            $say($client->id() === $id);
            PHP));
    }

    /** @dataProvider clients */
    public function testASessionOfWhichAChildHasACopyIsNotParked(string $driver, bool $isEncrypted): void
    {
        self::assertPrints('[true]', self::script($driver, $isEncrypted, <<<'PHP'
            $id = $client->id($db = $client->open());
            ($child = pcntl_fork()) === 0 && pcntl_exec('/bin/true');
            pcntl_waitpid($child, $status);
            $db = null;
            $say($client->id() !== $id);
            PHP));
    }

    /** @dataProvider clients */
    public function testAProgramThatItStartsInheritsNoParkedSocket(string $driver, bool $isEncrypted): void
    {
        self::assertPrints('[true]', self::script($driver, $isEncrypted, <<<'PHP'
            $sockets = fn () => substr_count(shell_exec('ls -l /proc/self/fd'), 'socket:');
            $before = $sockets();
            $client->id();
            $say($sockets() === $before);
            PHP));
    }

    /** @dataProvider clients */
    public function testAPoolPassesOnSessionsUnlessItDropsThemOrHasALimit(string $driver, bool $isEncrypted): void
    {
        self::assertPrints('[true][true][true][true]', self::script($driver, $isEncrypted, <<<'PHP'
            $id = fn ($pool) => $pool->withConnection(fn ($db) => $client->id($db->get()));
            $say($repeats(fn () => $id($pool())));

            $first = $id($closed = $pool());
            $closed->close();
            $say($id($closed) !== $first);

            $first = $id($pool(['name' => 'limited', 'host_max_size' => 2]));
            Eventually::holds(fn () => !$exists($first));

            $own = new ConnectionPool(new PoolOptions(name: 'own', hostMaxSize: 1), new PhpStack());
            $own->setConnectionBuilder(fn () => new class extends FakeConnection { public $handle; });
            $connection = $own->getConnection();
            $first = $client->id($connection->handle = $client->open());
            $connection->release();
            $say($repeats($client->id(...)));
            $connection->handle = null;
            $say($client->id() !== $first);
            PHP));
    }

    /** @dataProvider clients */
    public function testASleepingPoolGivesUpItsIdleSessionWithReuseOff(string $driver, bool $isEncrypted): void
    {
        self::assertPrints('[true,true][true,true,true]', self::script($driver, $isEncrypted, <<<'PHP'
            $id = fn ($pool) => $pool->withConnection(fn ($db) => $client->id($db->get()));
            $options = ['name' => 'one', 'host_max_size' => 1];
            [$here, $there] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
            if (($child = pcntl_fork()) === 0) {
                $first = (int) fgets($there);
                $say($id($pool($options)) !== $first, !$exists($first) || $client->driver !== 'pgsql');
                exit;
            }
            fwrite($here, ($first = $id($sleeper = $pool($options))) . "\n");
            $hasEnded = pcntl_waitpid($child, $status) === $child;
            $say($hasEnded, $id($sleeper) !== $first, $sleeper->stats()->dropped['yielded'] === 1);
            PHP, ['' => 'off']));
    }

    /** @dataProvider clients */
    public function testASleepingPoolClosesItsIdleSessionWhenItsTimeIsUp(string $driver, bool $isEncrypted): void
    {
        self::assertPrints('[true,true]', self::script($driver, $isEncrypted, <<<'PHP'
            $id = fn ($pool) => $pool->withConnection(fn ($db) => $client->id($db->get()));
            $first = $id($sleeper = $pool(['name' => 'one', 'host_max_size' => 1, 'idle_timeout' => 1]));
            Eventually::holds(fn () => !$exists($first) && Windwalker\Pool\Host::stats()[0]->total === 0);
            $say($id($sleeper) !== $first, $sleeper->stats()->dropped['idle_timeout'] === 1);
            PHP, ['' => 'off']));
    }

    /** @dataProvider clients */
    public function testASleepingPoolGivesUpThePlaceThatItHasUnderReuseToo(string $driver, bool $isEncrypted): void
    {
        self::assertPrints('[true]', self::script($driver, $isEncrypted, <<<'PHP'
            $id = fn ($pool) => $pool->withConnection(fn ($db) => $client->id($db->get()));
            $first = $id($sleeper = $pool($options = ['name' => 'one', 'host_max_size' => 1]));
            if (($child = pcntl_fork()) === 0) {
                exit(+!$say($id($pool($options)) !== $first));
            }
            pcntl_waitpid($child, $status);
            PHP, ['host_max_size' => 1, 'wait_timeout' => 10]));
    }

    /** @dataProvider clients */
    public function testClosingAParkedSessionRaisesNoSignal(string $driver, bool $isEncrypted): void
    {
        $code = 'pcntl_signal(SIGPIPE, SIG_DFL); $client->id(); usleep(300_000); $say($client->id() > 0);';

        self::assertPrints('[true]', self::script($driver, $isEncrypted, $code, ['idle_timeout' => 0.05]));
    }

    public function testASleepingRedisPoolGivesUpItsIdleSessionToo(): void
    {
        self::skipUnless(RedisServer::program() && extension_loaded('redis'), 'It needs Redis and phpredis');
        $port = ($redis = new RedisServer())->port;
        self::assertPrints('[true][true]', self::script('pgsql', false, "\$port = $port;" . <<<'PHP'
            $open = fn () => ($redis = new Redis())->connect('127.0.0.1', $port) ? $redis : null;
            $make = fn () => Windwalker\Pool\Driver\RedisConnection::pool($open, ['name' => 'r', 'host_max_size' => 1]);
            $id = fn ($pool) => $pool->withConnection(fn ($db) => $db->get()->rawCommand('CLIENT', 'ID'));
            $first = $id($sleeper = $make());
            if (($child = pcntl_fork()) === 0) {
                exit(+!$say($id($make()) !== $first));
            }
            pcntl_waitpid($child, $status);
            $say($id($sleeper) !== $first);
            PHP, ['' => 'off']));
        $redis->stop();
    }

    public function testNoThreadStartsWithReuseOffAndAPoolWithoutALimit(): void
    {
        $code = '$pool(["name" => "n", "host_wide" => true])->withConnection(fn ($db) => $db->get()); $client->id();'
            . 'echo count(glob("/proc/self/task/*"));';

        self::assertPrints('1', self::script('pgsql', false, $code, ['' => 'off']));
        self::assertPrints('2', self::script('pgsql', false, $code));
    }

    /** @dataProvider clients */
    public function testAConnectInACoroutineIsLeftAlone(string $driver, bool $isEncrypted): void
    {
        self::needsSwoole();
        self::assertPrints('[true][true]', self::script($driver, false, <<<'PHP'
            $parked = $client->id();
            Co\run(fn () => $say(count(array_unique([$parked, $client->id(), $client->id()])) === 3));
            $say($client->id() === $parked);
            PHP));
    }

    public function testAServerThatSaysInAnotherLanguageThatItIsFullIsUnderstood(): void
    {
        self::assertPrints('[true,true]', self::script('pgsql', false, <<<'PHP'
            $listener = stream_socket_server('tcp://127.0.0.1:0');
            if (($child = pcntl_fork()) === 0) {
                // It admits one client at a time, and answers every query as if it were empty.
                $message = fn (string $type, string $body = '') => $type . pack('N', strlen($body) + 4) . $body;
                for ($admitted = [];;) {
                    $ready = [...$admitted, $listener];
                    stream_select($ready, $none, $none, null);
                    if (($socket = reset($ready)) !== $listener) {
                        $isQuery = preg_match('/^Q.*(?<!X\0\0\0\x04)\z/s', fread($socket, 9999));
                        $isQuery ? fwrite($socket, $message('I') . $message('Z', 'I')) : fclose(array_pop($admitted));
                        continue;
                    }
                    fread($socket = stream_socket_accept($listener), 9999);
                    $full = $message('E', "SFATAL\0C53300\0Mtut mir leid, schon zu viele Verbindungen\0\0");
                    fwrite($socket, $admitted ? $full : $message('R', pack('N', 0)) . $message('Z', 'I'));
                    $admitted ? fclose($socket) : $admitted[] = $socket;
                }
            }
            $port = parse_url(stream_socket_get_name($listener, false), PHP_URL_PORT);
            $dsn = "pgsql:host=127.0.0.1;port=$port;sslmode=disable;gssencmode=disable";
            $open = fn (string $user) => new PDO($dsn, $user);
            $open('first');
            $second = Client::attempt(fn () => $open('second'));
            $say($second instanceof PDO, str_contains(Client::attempt(fn () => $open('third'))[2], 'zu viele'));
            posix_kill($child, SIGKILL);
            PHP));
    }

    public function testMemoryAndDescriptorsStayFlatOverManyLoginsAndServers(): void
    {
        self::skipUnless(!getenv('RUNNER'), 'valgrind has its own memory');
        self::assertPrints('[true,true,true]', self::script('mysql', false, <<<'PHP'
            $pages = fn () => (int) explode(' ', file_get_contents('/proc/self/statm'))[1];
            $used = fn () => [$pages(), count(glob('/proc/self/fd/*'))];
            $round = function (int $from) use ($client, $used) {
                foreach (range($from, $from + 1500) as $n) {
                    [$client->open(), $client->open()];
                    ini_set('mysqlnd.net_read_timeout', (string) (100 + $n));
                    Client::attempt(fn () => $n % 5 ?: new PDO("mysql:unix_socket=/nowhere/$n"));
                }
                usleep(200_000);
                $client->open();

                return $used();
            };
            [$before, $after] = [$round(0), $round(2000)];
            $files = count(glob(ini_get('windwalker_pool.host_dir') . '/*'));
            $say($after[0] - $before[0] < 128, $after[1] - $before[1] < 8, $files < 70);
            PHP));
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Sessions;

use Redis;
use Windwalker\Pool\Driver\RedisConnection;
use WindwalkerPool\Tests\Integration\Servers\RedisServer;

final class RedisTest extends ServerSessionCases
{
    protected const CONNECTION = RedisConnection::class;
    protected const SERVER = RedisServer::class;
    protected const EXTENSIONS = ['redis'];

    protected function setUp(): void
    {
        parent::setUp();
        $admin = $this->connect();
        foreach (['app', 'admin'] as $user) {
            $admin->rawCommand('ACL', 'SETUSER', $user, 'on', '>secret', '~*', '+@all');
        }
    }

    protected function open(): object
    {
        $redis = $this->connect();
        $redis->auth(['app', 'secret']);
        $redis->select(2);
        $redis->setOption(Redis::OPT_PREFIX, 'shop:');

        return $redis;
    }

    protected function onConnect(object $handle): void
    {
        $handle->client('setname', 'worker');
    }

    protected function dirt(): array
    {
        $option = static fn (int $option, $value) => fn (Redis $redis) => $redis->setOption($option, $value);

        return [
            'prefix' => $option(Redis::OPT_PREFIX, 'first:'),
            'serializer' => $option(Redis::OPT_SERIALIZER, Redis::SERIALIZER_PHP),
            'time-out' => $option(Redis::OPT_READ_TIMEOUT, 90),
            'scan' => $option(Redis::OPT_SCAN, Redis::SCAN_PREFIX),
            'literal replies' => $option(Redis::OPT_REPLY_LITERAL, true),
            'last error' => fn (Redis $redis) => $redis->rawCommand('NOTHING'),
            'database' => fn (Redis $redis) => $redis->select(5),
            'raw database' => fn (Redis $redis) => $redis->rawCommand('SELECT', '6'),
            'name' => fn (Redis $redis) => $redis->client('setname', 'first'),
            'user' => fn (Redis $redis) => $redis->auth(['admin', 'secret']),
            'raw user' => fn (Redis $redis) => $redis->rawCommand('auth', 'admin', 'secret'),
            'watch' => fn (Redis $redis) => $redis->watch('watched') && $redis->set('watched', '1'),
            'MULTI' => fn (Redis $redis) => $redis->multi(),
        ];
    }

    protected function probes(): array
    {
        $options = [Redis::OPT_PREFIX, Redis::OPT_SERIALIZER, Redis::OPT_READ_TIMEOUT, Redis::OPT_SCAN];

        return [
            'client' => fn (Redis $it) => [$it->getLastError(), $it->getMode(), $it->getDbNum(), $it->getAuth()],
            'options' => fn (Redis $it) => array_map($it->getOption(...), [...$options, Redis::OPT_REPLY_LITERAL]),
            'server' => function (Redis $redis) {
                $fields = is_string($info = $redis->rawCommand('CLIENT', 'INFO')) ? explode(' ', $info) : [];

                return preg_grep('/^(name|flags|db|multi|user|resp)=/', $fields);
            },
        ];
    }

    public function testPlainCommandsLeaveNothingToSend(): void
    {
        $relay = $this->countRoundTrips();
        $db = ($pool = $this->newPool())->getConnection();
        $db->get()->multi()->set('key', 'SELECT')->get('key')->exec();

        self::assertSame([0, 1], [$relay->roundTripsOf($db->release(...)), count($pool)]);
    }

    public function testAModeThatCannotBeUndoneCostsTheConnection(): void
    {
        $pool = $this->newPool();
        $commands = ['CLIENT TRACKING ON', 'CLIENT NO-EVICT ON', 'RESET', 'MONITOR', 'UNSUBSCRIBE a b', 'DISCARD x'];
        foreach ($commands as $command) {
            $pool->withConnection(fn ($db) => $db->get()->rawCommand(...explode(' ', $command)));
            self::assertCounts(0, 0, $pool);
        }
    }

    public function testTheRestOfAReplyThatPhpredisLeftReachesNobody(): void
    {
        $pool = $this->newPool();
        $pool->withConnection(function ($db) {
            $db->get()->set('text', 'mine');
            $db->get()->hScan('text', $cursor);
        });

        self::assertSame('mine', $pool->withConnection(fn ($db) => $db->get()->get('text')));
    }

    private function connect(): Redis
    {
        $port = $this->port();
        ($redis = new Redis())->connect('127.0.0.1', $port);

        return $redis;
    }
}

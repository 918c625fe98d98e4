<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Drivers;

use PHPUnit\Framework\Attributes\DataProvider;
use Redis;
use RedisException;
use Windwalker\Pool\Driver\RedisConnection;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Integration\Servers\RedisServer;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

final class RedisTest extends TestCase
{
    use OnServer;

    private const SERVER = RedisServer::class;
    private const EXTENSIONS = ['redis'];
    private const HOOK = 'SWOOLE_HOOK_TCP';

    public static function habits(): array
    {
        $habits = [
            'nothing' => [fn () => null],
            'MULTI' => [fn ($redis) => $redis->multi()->set('queued', '1')],
            'pipeline' => [fn ($redis) => $redis->pipeline()->set('queued', '1')],
            'MULTI in a pipeline' => [fn ($redis) => $redis->pipeline()->multi()->set('queued', '1')],
            'WATCH' => [fn ($redis) => $redis->watch('watched')],
            'WATCH and MULTI' => [fn ($redis) => $redis->watch('watched') && $redis->multi()->select(5)],
            'SELECT' => [fn ($redis) => $redis->select(5)],
            'a failed SELECT' => [fn ($redis) => $redis->select(999)],
            'a raw SELECT' => [fn ($redis) => $redis->rawCommand('SELECT', '5')],
            'close()' => [fn ($redis) => $redis->close()],
            'a serializer' => [fn ($redis) => $redis->setOption(Redis::OPT_SERIALIZER, Redis::SERIALIZER_PHP)],
            'literal replies' => [fn ($redis) => $redis->setOption(Redis::OPT_REPLY_LITERAL, true)],
            'a raw MULTI' => [fn ($redis) => $redis->rawCommand('MULTI'), false],
            'a raw SUBSCRIBE' => [fn ($redis) => $redis->rawCommand('SUBSCRIBE', 'news'), false],
        ];

        return array_map(static fn ($habit) => $habit + [1 => true], $habits);
    }

    /** @dataProvider habits */
    #[DataProvider('habits')]
    public function testTheNextBorrowerInheritsNothing(callable $habit, bool $isKept): void
    {
        foreach ([0, 2] as $database) {
            $other = $this->open($database);
            $other->flushAll();
            $pool = RedisConnection::pool(fn () => $this->open($database), [], new PhpStack());
            $pool->withConnection(fn ($db) => $habit($db->get()));
            $other->set('watched', 'changed');

            self::assertSame([1], $pool->withConnection(fn ($db) => $db->get()->multi()->incr('mine')->exec()));
            self::assertSame(['1', false], $other->mget(['mine', 'queued']));
            self::assertSame($isKept ? 1 : 2, $pool->stats()->created);
        }
    }

    public function testAPingAddsNothingToAnOpenMulti(): void
    {
        $db = new RedisConnection(fn () => $this->open(0));
        $db->get()->multi()->echo('mine');

        self::assertSame([false, ['mine'], true], [$db->ping(), $db->get()->exec(), $db->ping()]);
    }

    public function testAKilledSessionComesBackInItsDatabaseUnlessItWasWatching(): void
    {
        $db = new RedisConnection(fn () => $this->open(2));
        self::server()->kill($db->get()->rawCommand('CLIENT', 'ID'));

        self::assertTrue($db->ping());
        self::assertStringContainsString(' db=2 ', $db->get()->rawCommand('CLIENT', 'INFO'));
        $db->get()->watch('watched');
        self::server()->kill($db->get()->rawCommand('CLIENT', 'ID'));
        self::assertThrows(RedisException::class, $db->reset(...));
    }

    public function testADeadServerFailsPingsInSilence(): void
    {
        $db = new RedisConnection(fn () => $this->open(0));
        $db->get();
        self::tearDownAfterClass();
        error_clear_last();

        self::assertSame([], self::errorsFrom(function () use ($db) {
            self::assertSame([false, false], [$db->ping(), $db->ping()]);
            self::assertThrows(RedisException::class, $db->reset(...));
            $db->disconnect();
        }));
        self::assertSame([null, false], [error_get_last(), $db->isConnected()]);
    }

    public function testAHandleThatIsNotConnectedIsRefused(): void
    {
        self::server();
        self::skipUnless(version_compare(phpversion('redis'), '6') < 0, 'phpredis 6 would try its default server');
        $db = new RedisConnection(fn () => new Redis());

        self::assertThrows(ConnectionPoolException::class, $db->get(...), 'not connected');
    }

    public function testAPasswordThatIsRefusedIsInNoTrace(): void
    {
        self::assertPrints('hidden', Process::code($this->preamble() . <<<'PHP'
            ini_set('zend.exception_ignore_args', '0');
            try {
                (new $class(fn () => $open()->auth('hunter2')))->get();
            } catch (RedisException $error) {
                echo str_contains(print_r($error, true), 'hunter2') ? 'shown' : 'hidden';
            }
            PHP));
    }

    public function testAForkedChildLeavesTheParentsMultiAlone(): void
    {
        self::assertPrints('["mine"]', Process::code($this->preamble() . <<<'PHP'
            $db = new $class($open);
            $db->get()->multi()->echo('mine');
            if (pcntl_fork() === 0) {
                $db->reset();
                $db->get()->echo('theirs');
                exit;
            }
            pcntl_wait($status);
            echo json_encode($db->get()->exec());
            PHP, env: Process::UNFREED));
    }

    protected function preamble(): string
    {
        return '$class = ' . RedisConnection::class . '::class; $port = ' . self::server()->port . ';' . <<<'PHP'
            $open = fn () => ($redis = new Redis())->connect('127.0.0.1', $port) ? $redis : null;
            $stall = fn ($redis) => $redis->blPop(['never'], 600);
            PHP;
    }

    private function open(int $database): Redis
    {
        $port = self::server()->port;
        $redis = new Redis();
        $redis->connect('127.0.0.1', $port);
        $redis->select($database);

        return $redis;
    }
}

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
            'close()' => [fn ($redis) => $redis->close(), false],
            'a serializer' => [fn ($redis) => $redis->setOption(Redis::OPT_SERIALIZER, Redis::SERIALIZER_PHP)],
            'literal replies' => [fn ($redis) => $redis->setOption(Redis::OPT_REPLY_LITERAL, true)],
            'a raw MULTI' => [fn ($redis) => $redis->rawCommand('MULTI')],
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

    public function testAKilledSessionIsReplacedBecausePhpredisWouldRestoreOnlyPartOfIt(): void
    {
        $pool = RedisConnection::pool(fn () => $this->open(2), ['pingAfter' => 0], new PhpStack());
        $ask = fn (string $what) => $pool->withConnection(fn ($db) => $db->get()->rawCommand('CLIENT', $what));
        self::server()->kill($ask('ID'));

        self::assertStringContainsString(' db=2 ', $ask('INFO'));
        self::assertSame(['ping_failed' => 1], $pool->stats()->dropped);
    }

    public function testAUserThatMayOnlyReadAndWriteKeepsItsConnection(): void
    {
        $this->open(0)->rawCommand('ACL', 'SETUSER', 'app', 'on', '>secret', '~*', '+@read', '+@write');
        $open = fn () => ($redis = $this->open(0))->auth(['app', 'secret']) ? $redis : null;
        $pool = RedisConnection::pool($open, ['pingAfter' => 0], new PhpStack());
        $counts = array_map(fn () => $pool->withConnection(fn ($db) => $db->get()->incr('visits')), [1, 2, 3]);

        self::assertSame([[1, 2, 3], 1], [$counts, $pool->stats()->created]);
    }

    public function testAReplyThatCameTooLateIsNotTheNextBorrowers(): void
    {
        $open = fn () => ($redis = $this->open(0))->setOption(Redis::OPT_READ_TIMEOUT, 0.2) ? $redis : null;
        $pool = RedisConnection::pool($open, ['pingAfter' => 600], new PhpStack());
        $pool->withConnection(function ($db) {
            self::assertThrows(RedisException::class, fn () => $db->get()->rawCommand('BLPOP', 'secrets', '0'));
        });
        $this->open(0)->lPush('secrets', 'first');

        self::assertSame('second', $pool->withConnection(fn ($db) => $db->get()->echo('second')));
    }

    public function testAKeptHandleIsHeldBackAndCutOffByADrop(): void
    {
        $pool = RedisConnection::pool(fn () => $this->open(0), [], new PhpStack());
        $kept = $pool->withConnection(fn ($db) => $db->get());

        self::assertNotSame($kept, $pool->withConnection(fn ($db) => $db->get()));
        $pool->shutdown(0);
        self::assertThrows(RedisException::class, fn () => @$kept->get('key'));
    }

    public function testAPersistentHandleIsRefused(): void
    {
        $port = self::server()->port;
        $db = new RedisConnection(fn () => ($redis = new Redis())->pconnect('127.0.0.1', $port) ? $redis : null);

        self::assertThrows(ConnectionPoolException::class, $db->get(...), 'persistent');
    }

    public function testADeadServerFailsPingsInSilence(): void
    {
        $db = new RedisConnection(fn () => $this->open(0));
        $db->get()->select(1);
        self::tearDownAfterClass();
        error_clear_last();

        self::assertSame([], self::errorsFrom(function () use ($db) {
            self::assertSame([false, false], [$db->ping(), $db->ping()]);
            $db->reset();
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

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Faults;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** Outside a Swoole coroutine exit() is no exception, and the paths that log errors must let it by. */
final class ExitTest extends TestCase
{
    public static function exits(): array
    {
        return [
            'reset() in a Fiber' => ['reset', '$loop->spawn($held->release(...));'],
            'reset() in the background' => [
                'reset', '$pool->options->driverTimeout = 9; $loop->spawn($held->release(...));',
            ],
            'disconnect() in close()' => ['disconnect', '$held->release(); $pool->close();'],
            'disconnect() in a tick' => [
                'disconnect', '$held->backdate(100)->release(); $loop->spawn(fn () => $loop->sleep(2));',
            ],
        ];
    }

    /** @dataProvider exits */
    #[DataProvider('exits')]
    public function testTheScriptEndsWithItsStatusAndNothingIsLogged(string $call, string $code): void
    {
        self::assertPrints('0 warnings', Process::code(<<<'PHP'
            use WindwalkerPool\Tests\Support\{ManualScheduler, RecordingLogger, ResettableConnection};
            [$loop, $log] = [new ManualScheduler(), new RecordingLogger()];
            $pool = new ConnectionPool(['timerInterval' => 1], new FiberStack($loop), $log);
            $pool->setConnectionBuilder(fn () => new ResettableConnection());
            register_shutdown_function(fn () => print count($log->messages['warning']) . ' warnings');
            $pool->init();
            $held = $pool->getConnection();
            PHP . "\$held->before['$call'] = fn () => exit(6); $code \$loop->run();", env: Process::UNFREED), 6);
    }
}

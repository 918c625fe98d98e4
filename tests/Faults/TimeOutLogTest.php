<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Faults;

use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Stack\FiberStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\ManualScheduler;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** Time-outs come in bursts, when a large pool is busiest. */
final class TimeOutLogTest extends TestCase
{
    public function testTheWarningNamesTheTenWhoHaveHeldOnLongest(): void
    {
        $pool = $this->pool(['maxSize' => 30, 'waitTimeout' => 1], new FiberStack($loop = new ManualScheduler()));
        $held = self::borrow($pool, 30);
        foreach ([0, 5, 25] as $returned) {
            foreach (array_splice($held, 0, $returned) as $connection) {
                $connection->release();
                $held[] = $pool->getConnection();
            }
            $loop->spawn(static fn () => self::assertThrows(WaitTimeoutException::class, $pool->getConnection(...)));
            $loop->run();

            $oldest = array_map(static fn (FakeConnection $it) => $it->getId(), array_slice($held, 0, 10));
            self::assertSame($oldest, array_column(end($this->log->contexts)['holders'], 'id'));
        }
    }

    public function testItCostsNoMoreInALargePool(): void
    {
        self::skipUnless(str_starts_with((string) getenv('RUNNER'), 'valgrind'), 'It is slow: run make test-memory');

        self::assertLessThan(1.05 * self::instructions('small'), self::instructions('large'));
    }

    /** Fills both pools, and has 300 borrows of one time out. */
    private static function instructions(string $pool): int
    {
        $counter = 'valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=/dev/null';
        $process = Process::code(<<<'PHP'
            use Windwalker\Pool\{ConnectionInterface, Exception\WaitTimeoutException};
            use WindwalkerPool\Tests\Support\{ArrayStack, RecordingLogger};
            foreach (['small' => 10, 'large' => 3000] as $name => $size) {
                $$name = new ConnectionPool(['maxSize' => $size], new class extends ArrayStack {
                    public function pop(?int $timeout = null): ConnectionInterface {
                        return $this->idle ? parent::pop() : throw new WaitTimeoutException();
                    }
                });
                $$name->setConnectionBuilder(fn () => new FakeConnection());
                $held[] = array_map(fn () => $GLOBALS[$name]->getConnection(), range(1, $size));
            }
            PHP . "\$pool = \$$pool;" . <<<'PHP'
            $pool->setLogger($log = new RecordingLogger());
            foreach (range(1, 300) as $_) {
                try { $pool->getConnection(); } catch (WaitTimeoutException) {}
            }
            echo count($log->contexts), ' logged';
            PHP, env: ['RUNNER' => $counter, 'VALGRIND_OPTS' => '']);
        $pattern = '/300 logged.*I\s+refs:\s+([\d,]+)/s';
        self::assertSame(1, preg_match($pattern, $process->output, $count), $process->output);

        return (int) str_replace(',', '', $count[1]);
    }
}

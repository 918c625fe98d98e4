<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

final class ForkTest extends HostTestCase
{
    private const PARENT = <<<'PHP'
        $options = ['name' => 'main', 'hostMaxSize' => 2, 'maxSize' => 4, 'minSize' => 0, 'waitTimeout' => 0.01];
        $pool = new ConnectionPool($options, new PhpStack());
        $pool->setConnectionBuilder(fn () => new FakeConnection());
        $held = $pool->getConnection();
        $show = function (): void {
            [$host] = Windwalker\Pool\Host::stats();
            echo "$host->total open, $host->borrows borrows, $host->workers workers; ";
        };
        if (pcntl_fork()) {
            pcntl_wait($status);
            $show();
            return;
        }
        PHP;

    public function testAChildDoesNotReturnItsParentsPlace(): void
    {
        $endings = ['', '$held->release();', '$pool->dropConnection($held);', 'unset($pool, $held);'];
        foreach ($endings as $index => $code) {
            $borrows = $index + 1;
            self::assertPrints("1 open, $borrows borrows, 1 workers; ", $this->script(self::PARENT . $code));
        }
    }

    public function testAChildCompetesAsAWorkerOfItsOwn(): void
    {
        $expected = 'full; 2 open, 2 borrows, 2 workers; 1 open, 2 borrows, 1 workers; ';

        self::assertPrints($expected, $this->script(self::PARENT . <<<'PHP'
            $mine = $pool->getConnection();
            try {
                $pool->getConnection();
            } catch (Windwalker\Pool\Exception\WaitTimeoutException) {
                echo 'full; ';
            }
            $show();
            PHP));
    }

    public function testAChildThatNeverUsesAnEmptyPoolLeavesTheHostAlone(): void
    {
        self::assertPrints('1 deleted, 0 made again', $this->script(<<<'PHP'
            $pool = new ConnectionPool(['name' => 'main', 'hostWide' => true], new PhpStack());
            $files = fn () => glob(ini_get('windwalker_pool.host_dir') . '/*');
            echo count(array_map(unlink(...), $files())), ' deleted, ';
            if (pcntl_fork()) {
                pcntl_wait($status);
                echo count($files()), ' made again';
            }
            PHP));
    }

    public function testAChildDoesNotKeepItsDeadParentsPlace(): void
    {
        $parent = self::worker(1)->borrow();
        // The child ends by itself if this test is cut short.
        $child = $parent->ask('return pcntl_fork() ?: exit(sleep(60));');
        self::assertGreaterThan(0, $child);

        try {
            $parent->kill();
            $held = $this->member(1, ['waitTimeout' => 30])->getConnection();
            self::assertTrue(posix_kill($child, 0));
        } finally {
            posix_kill($child, SIGKILL);
        }
    }
}

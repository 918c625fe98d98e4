<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use DomainException;
use Windwalker\Pool\Exception\PoolUnavailableException;
use Windwalker\Pool\Host;
use Windwalker\Pool\Lease;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Support\Process;

/** Workers that differ, and a system that gets in their way. */
final class SurroundingsTest extends HostTestCase
{
    private const POOL = <<<'PHP'
        $pool = function (array $more = []) {
            $pool = new ConnectionPool($more + ['name' => 'main', 'hostMaxSize' => 1, 'minSize' => 0], new PhpStack());
            $pool->setConnectionBuilder(fn () => new FakeConnection());

            return $pool;
        };
        PHP;

    /** PHP source that gives its process a small file system of its own, at that folder. */
    private static function mounting(string $folder, string $size): string
    {
        $canMount = function_exists('pcntl_unshare') && Process::run(['unshare', '--mount', 'true'])->status === 0;
        self::skipUnless($canMount, 'It takes the right to mount');
        $mount = "mount --make-rprivate / && mount -t tmpfs -o size=$size tmpfs $folder";

        return "pcntl_unshare(CLONE_NEWNS); exec('$mount');";
    }

    public function testAWaiterWithALowerLimitDoesNotMakeOthersReconnect(): void
    {
        $pool = $this->member(4);
        $this->kept = [Lease::from($pool), self::waiter(1)];
        foreach (range(1, 20) as $_) {
            $pool->getConnection()->release();
        }

        self::assertSame(2, $pool->stats()->created);
    }

    public function testTheProbeOfAKilledWorkerHoldsUpNobody(): void
    {
        $pool = $this->member(2, ['breakerThreshold' => 1]);
        $pool->setConnectionBuilder(static fn () => throw new DomainException());
        self::assertThrows(DomainException::class, $pool->getConnection(...));
        usleep(60_000);
        $prober = self::worker(2, ['breakerThreshold' => 1]);
        $prober->ask('$pool->setConnectionBuilder(fn () => [print "1\n", sleep(60)]); $pool->getConnection();');
        self::assertThrows(PoolUnavailableException::class, $pool->getConnection(...));

        $prober->kill();

        self::assertThrows(DomainException::class, $pool->getConnection(...));
    }

    public function testAFileThatLostItsNameIsListedAgain(): void
    {
        $worker = self::worker(1);
        Process::run(['truncate', '--size=8192', ...glob("$this->folder/*")]);

        Eventually::holds(static fn () => !$worker->ask('$pool->maintain();') && Host::stats() !== []);
        self::assertHost(['name' => 'main', 'workers' => 1]);
    }

    public function testASpaceAroundTheNameDoesNotSplitTheLimit(): void
    {
        $this->kept[] = self::worker(1)->borrow();

        self::assertNoPlace($this->member(1, ['name' => "\u{a0}main "]));
    }

    public function testAScriptCannotMoveTheFolderOutOfOpenBasedir(): void
    {
        $process = $this->script(<<<PHP
            mkdir('$this->folder');
            ini_set('open_basedir', '$this->folder');
            \$move = fn (string \$folder) => @ini_set('windwalker_pool.host_dir', \$folder) !== false;
            echo json_encode(array_map(\$move, ['$this->folder/inner', ' $this->folder/../outer', '/tmp', '']));
            PHP);

        self::assertPrints('[true,false,false,true]', $process);
    }

    public function testPoolsThatHaveGoneKeepFewFilesOpen(): void
    {
        $before = count(scandir('/proc/self/fd'));
        $this->kept = array_map(fn (int $number) => $this->member(1, ['name' => "pool $number"]), range(1, 200));
        $this->kept = [];

        self::assertLessThanOrEqual($before + 65, count(scandir('/proc/self/fd')));
    }

    public function testAJoinThatFindsTheDiskFullLosesNoPlaceOfAnotherPool(): void
    {
        $disk = $this->scratch->path;

        self::assertPrints('refused, 0 open', $this->script(self::mounting($disk, '64k') . self::POOL . <<<PHP
            // The header and seven records fill the first page.
            \$pools = array_map(fn () => \$pool(), range(1, 7));
            \$connection = \$pools[0]->getConnection();
            exec('head -c 100000 /dev/zero 2>&1 >$disk/filler');
            try {
                \$pool();
            } catch (Windwalker\Pool\Exception\ConnectionPoolException) {
                echo 'refused, ';
            }
            \$pools[0]->dropConnection(\$connection);
            echo Windwalker\Pool\Host::stats()[0]->total, ' open';
            PHP));
    }

    public function testAProcessThatChangesItsUserJoinsThatUsersHost(): void
    {
        $process = $this->script(self::mounting('/dev/shm', '1m') . self::POOL . <<<'PHP'
            ini_set('windwalker_pool.host_dir', '');
            [$first, $second] = [$pool(), $pool()];
            class_exists(FakeConnection::class);
            posix_setuid(65534);
            $lease = Windwalker\Pool\Lease::from($first);
            echo json_encode([Windwalker\Pool\Lease::tryFrom($second), Windwalker\Pool\Host::stats()[0]->borrowed]);
            PHP, ['RUNNER' => '']);

        self::assertPrints('[null,1]', $process);
    }

    public function testAWaiterWhoseClockIsShiftedIsSeen(): void
    {
        $shifted = ['unshare', '--time', '--fork', '--monotonic=86400'];
        self::skipUnless(Process::run([...$shifted, 'true'])->status === 0, 'It takes the right to make a namespace');
        $holder = self::worker(1)->borrow();
        $holder->tell(<<<'PHP'
            for (array_pop($held)->release(); !$pool->stats()->dropped; usleep(1000)) {
                $pool->getConnection()->release();
            }
            $pool->close();
            PHP);

        $code = self::POOL . 'echo $pool(["waitTimeout" => 20])->withConnection(fn () => "served");';
        self::assertPrints('served', $this->script($code, ['RUNNER' => implode(' ', $shifted)]));
    }
}

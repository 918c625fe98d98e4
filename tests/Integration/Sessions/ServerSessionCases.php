<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Sessions;

use WindwalkerPool\Tests\Drivers\CleanSessionCases;
use WindwalkerPool\Tests\Integration\Servers\OnePerClass;
use WindwalkerPool\Tests\Integration\Servers\Relay;

abstract class ServerSessionCases extends CleanSessionCases
{
    use OnePerClass;

    private ?Relay $relay = null;

    protected function tearDown(): void
    {
        $this->relay = null;
        gc_collect_cycles();
    }

    protected function port(): int
    {
        return ($this->relay ?? self::server())->port;
    }

    protected function countRoundTrips(): Relay
    {
        return $this->relay = new Relay(self::server());
    }

    public function testASessionThatHasCarriedALargeRowIsNotKept(): void
    {
        self::skipUnless(!$this instanceof RedisTest, 'phpredis frees its buffers by itself');
        $pool = $this->newPool();
        $length = fn (int $bytes) => $pool->withConnection(
            fn ($db) => strlen(self::apply("SELECT REPEAT('x', $bytes)", $db->get())[0][0]),
        );

        self::assertSame([100_000, 1], [$length(100_000), count($pool)]);
        self::assertSame([9_000_000, 0], [$length(9_000_000), count($pool)]);
    }

    public function testAReleaseCostsAtMostOneRoundTripAndNoneIfTheHandleWasNotTaken(): void
    {
        $relay = $this->countRoundTrips();
        $pool = $this->newPool(['onConnect' => null, 'pingAfter' => 600]);
        $pool->withConnection(fn () => null);
        self::assertSame(0, $relay->roundTripsOf(fn () => $pool->withConnection(fn () => null)));

        $trips = [];
        foreach ($this->dirt() as $name => $dirt) {
            self::apply($dirt, ($db = $pool->getConnection())->get());
            $trips[$name] = $relay->roundTripsOf($db->release(...));
        }
        self::assertSame(1, max($trips), json_encode($trips));
    }
}

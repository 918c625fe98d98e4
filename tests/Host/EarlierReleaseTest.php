<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use Windwalker\Pool\Host;
use WindwalkerPool\Tests\Support\Eventually;

/** Workers of the last release share a host with those of this one, as they do during a deploy. */
final class EarlierReleaseTest extends HostTestCase
{
    private static function earlier(int $limit): Worker
    {
        self::skipUnless((bool) getenv('RELEASED_LIBRARY'), 'It takes a build of that release: run make test-upgrade');
        $options = ['name' => 'main', 'hostMaxSize' => $limit, 'maxSize' => 8, 'minSize' => 0, 'waitTimeout' => 50];
        $worker = new Worker($options, getenv('RELEASED_LIBRARY'));
        self::assertFalse($worker->ask('return ini_get("windwalker_pool.reuse.pooler");'));

        return $worker;
    }

    public function testTheyKeepOneLimitAndYieldToEachOther(): void
    {
        [$old, $new] = [self::earlier(2)->borrow(), self::worker(2)->borrow()];
        $rival = self::startWaiting(self::earlier(2));
        self::assertHost(['total' => 2, 'workers' => 3]);

        $new->ask('array_pop($held)->release();');
        self::assertSame(1, $rival->answer());
        self::startWaiting($new);
        $old->ask('array_pop($held)->release();');
        self::assertSame(1, $new->answer());

        $totals = 'return array_slice(Windwalker\Pool\Host::stats()[0]->jsonSerialize(), 0, 10);';
        self::assertHost(['total' => 2, 'borrows' => 4, 'waits' => 2, 'dropped' => ['yielded' => 2]]);
        self::assertSame($new->ask($totals), $old->ask($totals));
    }

    public function testAnEarlierWorkerLetsOneThatHoldsAPlaceGoFirstAndCountsOnFromItsRecord(): void
    {
        [$holder, $other] = [self::worker(2)->borrow(), self::worker(2)->borrow()];
        $old = self::startWaiting(self::earlier(2));
        self::startWaiting($holder);

        $other->kill();
        self::assertSame(2, $holder->answer());
        $holder->kill();
        self::assertSame(1, $old->answer());
        $this->kept[] = self::earlier(2)->borrow();
        Eventually::holds(static fn () => Host::stats()[0]->workers === 2);
        self::assertHost(['total' => 2, 'borrows' => 5]);
    }

    public function testWhatAnEarlierWorkerSerializesOpensWhole(): void
    {
        $old = self::earlier(2)->borrow();
        foreach (['$pool->options', '$pool->stats()'] as $subject) {
            $both = "return [serialize(\$it = $subject), array_map('serialize', (array) \$it)];";
            [$stored, $values] = $old->ask($both);

            self::assertSame([], array_diff_assoc($values, array_map(serialize(...), (array) unserialize($stored))));
        }
    }
}

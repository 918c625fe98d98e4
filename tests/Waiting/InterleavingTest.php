<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Support\Simulation;
use WindwalkerPool\Tests\Support\TestCase;

final class InterleavingTest extends TestCase
{
    public static function setups(): array
    {
        return [
            'stock' => [false, false],
            'every method overridden' => [false, true],
            'custom stack' => [true, false],
            'custom stack, every method overridden' => [true, true],
        ];
    }

    /** @dataProvider setups */
    #[DataProvider('setups')]
    public function testTheFourRulesHoldWhenAnyCallMaySuspendThrowOrReenter(bool $customStack, bool $overrides): void
    {
        $broken = [];
        foreach (range(1, (int) (getenv('SEEDS') ?: 1000)) as $seed) {
            $simulation = new Simulation($seed, $customStack, $overrides, logs: $seed % 2 === 0);
            [$suspends, $throws] = [$simulation->pick(0, 20, 60), $simulation->pick(0, 3, 15)];
            $simulation->atPoint = static function () use ($simulation, $seed, $suspends, $throws): void {
                $simulation->chance($suspends) && $simulation->pause();
                $seed % 5 === 0 && $simulation->chance(2) && $simulation->reenter();
                $simulation->chance($throws) && throw new DomainException();
            };
            $broken[$seed] = implode(', ', $simulation->run());
        }

        self::assertSame([], array_slice(array_filter($broken), 0, 8, true));
    }
}

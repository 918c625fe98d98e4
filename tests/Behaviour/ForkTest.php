<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

final class ForkTest extends TestCase
{
    /** The child runs the code, with one connection idle and one borrowed, and the parent goes on. */
    private static function inChild(string $stack, string $code): Process
    {
        self::skipUnless(function_exists('pcntl_fork'), 'pcntl is missing');

        return Process::code("\$pool = new ConnectionPool(['maxSize' => 2, 'reclaimLeaks' => true], $stack);" . <<<'PHP'
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            $pool->init();
            [$idle, $held] = [$pool->getConnection(), $pool->getConnection()];
            $idle->release();
            $idle->before['disconnect'] = $held->before['disconnect'] = fn () => print 'disconnect ';
            if (pcntl_fork()) {
                pcntl_wait($status);
                echo "| parent $status ", count($pool), ' of ', $pool->totalCount();
                $idle->before = $held->before = [];
                exit;
            }
            PHP . $code);
    }

    public function testTheChildStartsEmptyAndBuildsItsOwn(): void
    {
        foreach (['new PhpStack()', 'new PhpStack(new SplStack())'] as $stack) {
            self::assertPrints('0 0 new 2 | parent 0 1 of 2', self::inChild($stack, <<<'PHP'
                echo count($pool), ' ', $pool->totalCount(), ' ';
                $held->release();
                $pool->dropConnection($held);
                $pool->init();
                $mine = $pool->getConnection();
                echo $mine === $idle || $mine === $held ? 'inherited ' : 'new ', $pool->totalCount(), ' ';
                PHP));
        }
    }

    public function testAChildNeverReportsItsParentsBorrowAsALeak(): void
    {
        self::skipUnless(function_exists('pcntl_fork'), 'pcntl is missing');
        foreach (['exit;', 'unset($held); exit;', '$pool = $held = null; gc_collect_cycles(); exit;'] as $ending) {
            self::assertPrints('released', Process::code(<<<'PHP'
                $pool = new ConnectionPool([], new PhpStack());
                $pool->setConnectionBuilder(fn () => new FakeConnection());
                $held = $pool->getConnection();
                if (pcntl_fork() === 0) {
                PHP . $ending . '} pcntl_wait($status); $held->release(); echo "released";', env: Process::UNFREED));
        }
    }

    public function testAChildThatOnlyExitsOrLeaksDisconnectsNothing(): void
    {
        self::assertPrints('| parent 0 1 of 2', self::inChild('new PhpStack()', ''));
        self::assertPrints('| parent 0 1 of 2', self::inChild('new PhpStack()', 'unset($held);'));
    }
}

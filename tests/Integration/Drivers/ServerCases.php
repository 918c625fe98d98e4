<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Drivers;

use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Drivers\SqlCases;

/** What holds on every SQL server. */
abstract class ServerCases extends SqlCases
{
    use OnServer;

    protected function dsn(): string
    {
        return self::server()->address();
    }

    protected function preamble(): string
    {
        return '$class = ' . static::CONNECTION . "::class; \$open = fn () => {$this->source(self::firstMode())};"
            . '$stall = fn ($handle) => $handle->query("' . static::STALL . '");';
    }

    /** Returns once the session has gone. */
    protected function kill(object $handle): void
    {
        $session = (int) self::value($handle, static::SESSION_ID);
        self::server()->kill($session);
        while (in_array($session, self::server()->sessions())) {
            usleep(1000);
        }
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testAKilledSessionFailsItsPingsInSilence(int $mode): void
    {
        $db = $this->connection($mode);
        $this->kill($db->get());
        error_clear_last();

        self::assertSame([], self::errorsFrom(fn () => self::assertSame([false, false], [$db->ping(), $db->ping()])));
        self::assertSame([null, $mode], [error_get_last(), $this->modeOf($db->get())]);
        self::assertThrows(static::FAILURE, fn () => $db->transaction('time'));
        $this->assertHandsOver($db, isKept: false);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testASessionThatIsKilledInATransactionIsNoSuccess(int $mode): void
    {
        $db = $this->connection($mode);
        self::assertThrows(static::FAILURE, fn () => $db->transaction(function ($handle) {
            self::send($handle, 'INSERT INTO t VALUES (1)');
            $this->kill($handle);
        }));
        $db->reconnect();
        self::assertThrows(DomainException::class, fn () => $db->transaction(function ($handle) {
            $this->kill($handle);

            throw new DomainException();
        }));

        $this->assertHandsOver($db, isKept: false);
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Sessions;

use mysqli;
use Windwalker\Pool\Driver\MysqliConnection;

class MysqliMariaDbTest extends MysqlSessionCases
{
    protected const CONNECTION = MysqliConnection::class;

    protected function connect(string $database, bool $isCompressed = false): object
    {
        $flags = $isCompressed ? MYSQLI_CLIENT_COMPRESS : 0;
        ($link = new mysqli())->real_connect('127.0.0.1', 'root', '', $database, $this->port(), flags: $flags);

        return $link;
    }

    protected function dirt(): array
    {
        return parent::dirt() + [
            'set_charset()' => fn (mysqli $link) => $link->set_charset('gbk'),
            'select_db()' => fn (mysqli $link) => $link->select_db('other'),
            'native numbers' => fn (mysqli $link) => $link->options(MYSQLI_OPT_INT_AND_FLOAT_NATIVE, 1),
        ];
    }

    protected function probes(): array
    {
        $client = fn (mysqli $it) => [$it->insert_id, $it->errno, $it->character_set_name(), $it->escape_string('\\')];

        return compact('client') + parent::probes();
    }

    public function testAChangeOfUserCostsTheSession(): void
    {
        $pool = $this->newPool();
        $pool->withConnection(function ($db) {
            self::apply('CREATE USER IF NOT EXISTS guest@localhost', $db->get());
            $db->get()->change_user('guest', '', null);
        });

        $user = $pool->withConnection(fn ($db) => self::apply('SELECT CURRENT_USER()', $db->get()));
        self::assertStringStartsWith('root@', $user[0][0]);
    }
}

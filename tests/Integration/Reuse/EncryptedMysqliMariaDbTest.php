<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

final class EncryptedMysqliMariaDbTest extends PdoMariaDbTest
{
    protected const DRIVER = 'mysqli';
    protected const IS_ENCRYPTED = true;
}

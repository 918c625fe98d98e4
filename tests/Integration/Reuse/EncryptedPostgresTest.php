<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

final class EncryptedPostgresTest extends PostgresTest
{
    protected const IS_ENCRYPTED = true;
}

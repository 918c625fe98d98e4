<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

/** It offers TLS. */
final class SecureMariaDb extends MariaDb
{
    protected function prepare(): void
    {
        parent::prepare();
        $this->makeCertificate();
    }

    protected function arguments(): array
    {
        $folder = $this->folder->path;

        return [...parent::arguments(), "--ssl-cert=$folder/cert.pem", "--ssl-key=$folder/key.pem"];
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

use PDO;

/** It offers TLS, and has a superuser "web" who logs in by SCRAM. */
final class SecurePostgres extends Postgres
{
    public function __construct()
    {
        parent::__construct();
        (new PDO($this->address()))->exec("CREATE ROLE web LOGIN SUPERUSER PASSWORD '" . self::PASSWORD . "'");
    }

    protected function prepare(): void
    {
        parent::prepare();
        $this->makeCertificate();
        $this->folder->write('hba', "local all all trust\nhost all pool all trust\nhost all all all scram-sha-256\n");
    }

    protected function arguments(): array
    {
        $files = ['--ssl_cert_file=../cert.pem', '--ssl_key_file=../key.pem', "--hba_file={$this->folder->path}/hba"];

        return [...parent::arguments(), '--ssl=on', ...$files];
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use WindwalkerPool\Tests\Support\Process;

final class ExamplesTest extends HostTestCase
{
    public function testThePlacesFollowTheWork(): void
    {
        $script = var_export(dirname(__DIR__, 2) . '/examples/host/places.php', true);
        $output = $this->script("require $script;", Process::UNFREED)->output;

        self::assertStringStartsWith("A needs 4:   A [####] B [....] C [....] D [....]\n", $output);
        self::assertStringContainsString("C needs 4:   A [....] B [....] C [####] D [....]\n", $output);
        self::assertStringEndsWith("A [####] B [....] C [....] D [....]\nThe host has 4 of 4 open.\n", $output);
    }
}

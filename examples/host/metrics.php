<?php

// A Prometheus endpoint for every pool on the host. Any worker gives the same answer, and so does the CLI.

declare(strict_types=1);

use Windwalker\Pool\Host;
use Windwalker\Pool\PoolStats;

header('Content-Type: text/plain; version=0.0.4');
echo PoolStats::toPrometheus(...Host::stats());

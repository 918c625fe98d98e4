<?php

// The host's statistics, from a web worker or the command line.

declare(strict_types=1);

echo json_encode(Windwalker\Pool\Host::stats());

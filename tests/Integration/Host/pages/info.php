<?php

// phpinfo(), with a host-wide pool of the given name.

declare(strict_types=1);

$pool = new Windwalker\Pool\ConnectionPool(['name' => $_GET['name'], 'hostWide' => true]);
phpinfo(INFO_MODULES);

<?php

// relay-main.php OWN_PORT SERVER_PORT [proxysql]
// Adds a byte to the file `turns` for each round trip, before it passes the request on.
// As ProxySQL, it says so when it is asked, and hangs up on MySQL commands that come together.

declare(strict_types=1);

$context = stream_context_create(['socket' => ['tcp_nodelay' => true]]);
$listener = stream_socket_server("tcp://127.0.0.1:$argv[1]", context: $context);
$turns = fopen('turns', 'w');
[$partners, $isClientsTurn] = [[], []];

while (true) {
    [$ready, $none] = [[$listener, ...$partners], null];
    stream_select($ready, $none, $none, null);
    foreach ($ready as $socket) {
        if ($socket === $listener) {
            $client = stream_socket_accept($listener);
            $server = stream_socket_client("tcp://127.0.0.1:$argv[2]", context: $context);
            $partners += [(int) $client => $server, (int) $server => $client];
            $isClientsTurn[(int) $client] = true;
        } elseif ($partner = $partners[(int) $socket] ?? null) {
            $bytes = (string) @stream_socket_recvfrom($socket, 1 << 16);
            $isClient = isset($isClientsTurn[(int) $socket]);
            if ($isClient && isset($argv[3]) && $bytes !== '') {
                $isOne = strlen($bytes) === 4 + (unpack('V', $bytes)[1] & 0xffffff);
                $bytes = $isOne ? str_replace('@@version_comment', "'(ProxySQL)'     ", $bytes) : '';
            }
            if ($bytes === '') {
                unset($partners[(int) $socket], $partners[(int) $partner]);
                array_map(fclose(...), [$socket, $partner]);
                continue;
            }
            $isClient && $isClientsTurn[(int) $socket] && fwrite($turns, '.');
            $isClientsTurn[(int) ($isClient ? $socket : $partner)] = !$isClient;
            @fwrite($partner, $bytes);
        }
    }
}

<?php

// relay-main.php OWN_PORT SERVER_PORT DELAY [proxysql]
// Adds a byte to the file `turns` for each round trip, before it passes the request on.
// As ProxySQL, it says so when it is asked, and hangs up on MySQL commands that come together.

$context = stream_context_create(['socket' => ['tcp_nodelay' => true]]);
$listener = stream_socket_server("tcp://127.0.0.1:$argv[1]", context: $context);
$turns = fopen('turns', 'w');
[$partners, $isClientsTurn, $forgotten, $delayed] = [[], [], [], new SplQueue()];
$pass = static fn ($socket, string $bytes)
    => is_resource($socket) && ($bytes === '' ? fclose($socket) : @fwrite($socket, $bytes));

while (true) {
    while (!$delayed->isEmpty() && $delayed->bottom()[0] <= hrtime(true)) {
        $pass(...array_slice($delayed->dequeue(), 1));
    }
    [$ready, $none] = [[$listener, ...$partners], null];
    $wait = $delayed->isEmpty() ? 1_000_000 : max(0, intdiv($delayed->bottom()[0] - hrtime(true), 1000));
    stream_select($ready, $none, $none, 0, $wait);
    foreach ($ready as $socket) {
        if ($socket === $listener) {
            if (@unlink('forget')) {
                [$forgotten[], $partners] = [$partners, []];
            }
            $client = stream_socket_accept($listener);
            $server = stream_socket_client("tcp://127.0.0.1:$argv[2]", context: $context);
            $partners += [(int) $client => $server, (int) $server => $client];
            $isClientsTurn[(int) $client] = true;
        } elseif ($partner = $partners[(int) $socket] ?? null) {
            $bytes = (string) @stream_socket_recvfrom($socket, 1 << 16);
            $isClient = isset($isClientsTurn[(int) $socket]);
            if ($isClient && isset($argv[4]) && $bytes !== '') {
                $isOne = strlen($bytes) === 4 + (unpack('V', $bytes)[1] & 0xffffff);
                $bytes = $isOne ? str_replace('@@version_comment', "'(ProxySQL)'     ", $bytes) : '';
            }
            if ($bytes === '') {
                unset($partners[(int) $socket], $partners[(int) $partner]);
                fclose($socket);
            } else {
                $isClient && $isClientsTurn[(int) $socket] && fwrite($turns, '.');
                $isClientsTurn[(int) ($isClient ? $socket : $partner)] = !$isClient;
            }
            $due = hrtime(true) + (int) ($argv[3] * 1e9);
            $isClient ? $delayed->enqueue([$due, $partner, $bytes]) : $pass($partner, $bytes);
        }
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

/** A finished child process. Its output has both streams. */
final class Process
{
    /**
     * The environment for a script that ends with objects which PHP does not free: Revolt's loop, or
     * what exit() or a fatal error leaves behind. valgrind then checks accesses, but not leaks.
     */
    public const UNFREED = ['VALGRIND_OPTS' => '--leak-check=no'];

    private function __construct(public readonly int $status, public readonly string $output)
    {
    }

    /** A process that a signal ended has the status 128 plus that signal. */
    public static function run(array $command, string $input = '', array $env = [], ?string $folder = null): self
    {
        $streams = [['pipe', 'r'], ['pipe', 'w'], ['redirect', 1]];
        $guarded = ['sh', '-c', 'timeout 1800 "$@"; exit $?', 'sh', ...$command];
        $process = proc_open($guarded, $streams, $pipes, $folder, $env + getenv());
        fwrite($pipes[0], $input);
        fclose($pipes[0]);
        $output = stream_get_contents($pipes[1]);

        return new self(proc_close($process), $output);
    }

    /** Runs a script, under valgrind if the suite itself is. */
    public static function php(string $script, array $arguments = [], array $env = []): self
    {
        $runner = array_filter(explode(' ', $env['RUNNER'] ?? (string) getenv('RUNNER')));
        $settings = ['-ddisplay_errors=1', '-dlog_errors=0', '-derror_reporting=-1'];
        if (PHP_DEBUG && array_intersect_assoc(self::UNFREED, $env)) {
            $settings[] = '-dreport_memleaks=0';
        }

        return self::run([...$runner, PHP_BINARY, ...$settings, $script, ...$arguments], env: $env);
    }

    /** Runs PHP statements. The common classes are imported and, unless it is bare, can be loaded. */
    public static function code(string $code, bool $bare = false, array $env = []): self
    {
        $header = '<?php use Windwalker\Pool\{ConnectionPool, PoolOptions, Enum\Heartbeat};'
            . ' use Windwalker\Pool\Stack\{FiberStack, PhpStack, SwooleStack};'
            . ' use WindwalkerPool\Tests\Support\FakeConnection;';
        $loaded = $bare ? __DIR__ . '/FakeConnection.php' : dirname(__DIR__) . '/autoload.php';
        $folder = new Scratch();
        $script = $folder->write('script.php', "$header require " . var_export($loaded, true) . ";\n$code");

        return self::php($script, env: $env);
    }
}

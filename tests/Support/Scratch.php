<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

/** A temporary folder that is removed with this object. */
final class Scratch
{
    public readonly string $path;
    private int $owner;

    public function __construct()
    {
        $this->path = sys_get_temp_dir() . '/pool-' . bin2hex(random_bytes(6));
        $this->owner = getmypid();
        mkdir($this->path);
    }

    public function write(string $name, string $content): string
    {
        $file = "$this->path/$name";
        is_dir(dirname($file)) || mkdir(dirname($file), recursive: true);
        file_put_contents($file, $content);

        return $file;
    }

    public function __destruct()
    {
        if ($this->owner === getmypid()) {
            exec('rm -rf ' . escapeshellarg($this->path));
        }
    }
}

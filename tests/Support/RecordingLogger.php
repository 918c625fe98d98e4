<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use Closure;
use Psr\Log\AbstractLogger;

final class RecordingLogger extends AbstractLogger
{
    public array $messages = ['info' => [], 'warning' => []];
    public array $contexts = [];

    public function __construct(public ?Closure $listener = null)
    {
    }

    public function log($level, $message, array $context = []): void
    {
        $this->messages[$level][] = (string) $message;
        $context && $this->contexts[] = $context;
        $this->listener?->__invoke((string) $message);
    }
}

<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use ReflectionClass;
use ReflectionMethod;

/** Writes subclasses whose overrides call $this->hook before and after they call the parent. */
final class Overrider
{
    private static array $classes = [];

    /** The methods that the extension implements, and a subclass may override. */
    public static function methodsOf(string $class): array
    {
        $isOurs = static fn (ReflectionMethod $method) => $method->isInternal() && !$method->isAbstract();
        $names = array_column(array_filter((new ReflectionClass($class))->getMethods(), $isOurs), 'name');

        return array_values(array_diff($names, ['__construct', '__destruct']));
    }

    public static function subclass(string $class, array $methods, string $interface = ''): string
    {
        $key = "$class $interface " . implode(' ', $methods);
        if (!isset(self::$classes[$key])) {
            $name = self::$classes[$key] = 'Overriding' . count(self::$classes);
            $write = static fn ($method) => self::override(new ReflectionMethod($class, $method));
            $body = implode(array_map($write, $methods));
            $implements = $interface ? "implements $interface" : '';
            eval("class $name extends $class $implements { public ?Closure \$hook = null; $body }");
        }

        return self::$classes[$key];
    }

    private static function override(ReflectionMethod $method): string
    {
        $parameter = static fn ($each) => "{$each->getType()} \$$each->name"
            . ($each->isOptional() ? ' = ' . var_export($each->getDefaultValue(), true) : '');
        $parameters = implode(', ', array_map($parameter, $method->getParameters()));
        $type = (string) ($method->getReturnType() ?? $method->getTentativeReturnType());
        $access = $method->isPublic() ? 'public' : 'protected';
        $return = $type === 'void' ? '' : 'return $result;';

        return "$access function $method->name($parameters): $type { \$this->hook?->__invoke();"
            . " \$result = parent::$method->name(...func_get_args()); \$this->hook?->__invoke(); $return }";
    }
}

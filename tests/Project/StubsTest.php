<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Project;

use Reflection;
use ReflectionClass;
use ReflectionExtension;
use ReflectionParameter;
use ReflectionProperty;
use Windwalker\Pool\PoolOptions;
use WindwalkerPool\Tests\Support\TestCase;

final class StubsTest extends TestCase
{
    private const FOLDER = __DIR__ . '/../../php-stubs/src';

    public function testTheStubsDeclareExactlyWhatTheExtensionDoes(): void
    {
        // The real names are taken, so the stubs are loaded under another namespace.
        spl_autoload_register(static function (string $class): void {
            if (str_starts_with($class, 'Stub\\')) {
                $source = file_get_contents(self::FOLDER . strtr(substr($class, strlen('Stub')), '\\', '/') . '.php');
                eval(substr(str_replace('Windwalker\\Pool', 'Stub', $source), strlen('<?php')));
            }
        });
        $names = (new ReflectionExtension('windwalker_pool'))->getClassNames();
        $names = preg_grep('/\\\\Internal\\\\/', $names, PREG_GREP_INVERT);

        self::assertCount(count($names), [...glob(self::FOLDER . '/*.php'), ...glob(self::FOLDER . '/*/*.php')]);
        foreach ($names as $name) {
            $stub = new ReflectionClass(str_replace('Windwalker\\Pool', 'Stub', $name));
            self::assertSame(self::describe(new ReflectionClass($name)), self::describe($stub), $name);
            self::assertNotFalse($stub->getDocComment(), "$name is not documented");
        }
    }

    public function testTheShapeOfAnArrayOfOptionsHasEachOptionInBothSpellings(): void
    {
        preg_match_all('/(\w+)\?: /', file_get_contents(self::FOLDER . '/PoolOptions.php'), $keys);
        $names = array_column((new ReflectionClass(PoolOptions::class))->getProperties(), 'name');
        $spellings = array_unique([...$names, ...array_map('strtolower', preg_replace('/[A-Z]/', '_$0', $names))]);

        self::assertEqualsCanonicalizing($spellings, $keys[1]);
    }

    private static function describe(ReflectionClass $class): array
    {
        $lines = [
            'kind ' . json_encode([$class->isInterface(), $class->isEnum(), $class->isAbstract(), $class->isFinal()]),
            'extends ' . ($class->getParentClass() ?: null)?->name,
            ...array_map(static fn ($name) => "is $name", $class->getInterfaceNames()),
        ];
        foreach ($class->getConstants() as $name => $value) {
            $lines[] = "const $name " . var_export($value, true);
        }
        foreach ($class->getProperties(ReflectionProperty::IS_PUBLIC | ReflectionProperty::IS_PROTECTED) as $p) {
            $traits = [$p->isPublic(), $p->isReadOnly(), $p->hasDefaultValue() ? [$p->getDefaultValue()] : []];
            $lines[] = "{$p->getType()} \$$p->name " . json_encode($traits, JSON_PRESERVE_ZERO_FRACTION);
        }
        foreach ($class->getMethods() as $method) {
            $modifiers = implode(' ', Reflection::getModifierNames($method->getModifiers()));
            $parameters = implode(', ', array_map(self::describeParameter(...), $method->getParameters()));
            $result = $method->getReturnType() ?? $method->getTentativeReturnType();
            $lines[] = "$modifiers " . ($method->returnsReference() ? '&' : '') . "$method->name($parameters): $result";
        }
        $lines = str_replace('Windwalker\\Pool', 'Stub', $lines);
        sort($lines);

        return $lines;
    }

    private static function describeParameter(ReflectionParameter $parameter): string
    {
        $default = $parameter->isDefaultValueAvailable() ? var_export($parameter->getDefaultValue(), true) : '';

        return $parameter->getType() . ($parameter->isVariadic() ? ' ...' : ' ') . "$parameter->name $default";
    }
}

<?xml version="1.0" encoding="UTF-8"?>
<!-- Only settings that PHPUnit 9.6 and later all know. -->
<phpunit bootstrap="tests/bootstrap.php" cacheResult="false" defaultTestSuite="unit" failOnRisky="true" failOnWarning="true">
    <testsuites>
        <testsuite name="unit">
            <directory>tests/Behaviour</directory>
            <directory>tests/Drivers</directory>
            <directory>tests/Waiting</directory>
            <directory>tests/Outage</directory>
            <directory>tests/Host</directory>
            <directory>tests/Simulation</directory>
            <directory>tests/Faults</directory>
            <directory>tests/Project</directory>
        </testsuite>
        <testsuite name="integration">
            <directory>tests/Integration</directory>
        </testsuite>
        <!-- The part that CI runs under valgrind. -->
        <testsuite name="memory">
            <directory>tests/Behaviour</directory>
            <directory>tests/Drivers</directory>
            <directory>tests/Simulation</directory>
            <file>tests/Integration/Reuse/ProcessTest.php</file>
        </testsuite>
        <testsuite name="growth">
            <directory>tests/Growth</directory>
        </testsuite>
        <testsuite name="packaging">
            <directory>tests/Packaging</directory>
        </testsuite>
    </testsuites>
    <php>
        <!-- A pool without a logger warns there. -->
        <ini name="error_log" value="/dev/null"/>
        <ini name="display_errors" value="stderr"/>
        <ini name="memory_limit" value="1G"/>
        <!-- Dumping an exception would otherwise dump the whole suite, through its trace. -->
        <ini name="zend.exception_ignore_args" value="1"/>
    </php>
</phpunit>

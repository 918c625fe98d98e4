<?xml version="1.0" encoding="UTF-8"?>
<ruleset name="windwalker_pool">
    <rule ref="PSR12"/>
    <arg name="extensions" value="php"/>
    <file>.</file>
    <exclude-pattern type="relative">^(target|vendor|dist|packaging)/*</exclude-pattern>
</ruleset>

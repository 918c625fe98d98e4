<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Sessions;

/** For each server: the ways in which SQL can change a session, and the queries that would show it. */
final class Dirt
{
    public const POSTGRES_SCHEMA = <<<'SQL'
        DROP TABLE IF EXISTS orders; DROP SEQUENCE IF EXISTS ids; DROP ROLE IF EXISTS app;
        CREATE ROLE app; CREATE SEQUENCE ids; CREATE TABLE orders AS SELECT 'first' AS tenant;
        ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON orders USING (tenant = current_setting('app.tenant', true));
        GRANT ALL ON orders, ids TO app;
        CREATE OR REPLACE FUNCTION zone() RETURNS text IMMUTABLE LANGUAGE sql AS $$SELECT current_setting('timezone')$$;
        CREATE OR REPLACE FUNCTION planned() RETURNS text LANGUAGE plpgsql
            AS 'BEGIN RETURN (SELECT public.zone()); END';
        SQL;

    public const LOGIN_TRIGGER = <<<'SQL'
        CREATE OR REPLACE FUNCTION greet() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN SET ROLE app; END';
        CREATE EVENT TRIGGER greet ON login EXECUTE FUNCTION greet();
        SQL;

    public const POSTGRES = [
        'tenant' => "SET app.tenant = 'first'",
        'setting of onConnect' => "SELECT set_config('app.region', 'us', false)",
        'search path' => 'SET search_path = pg_catalog, public',
        'time zone' => 'RESET TIME ZONE',
        'time-out' => "SET statement_timeout = '1h'",
        'isolation' => 'SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE',
        'encoding' => "SET client_encoding = 'LATIN1'",
        'quoting' => 'SET standard_conforming_strings = off',
        'temporary table' => 'CREATE TEMP TABLE scratch (id int)',
        'advisory lock' => 'SELECT pg_advisory_lock(1), pg_advisory_lock_shared(2)',
        'cursor' => 'DECLARE rows CURSOR WITH HOLD FOR SELECT 1',
        'sequence' => "SELECT nextval('ids')",
        'listener' => 'LISTEN news',
        'notification' => 'LISTEN news; NOTIFY news; UNLISTEN news',
        'role' => 'RESET ROLE',
        'identity' => 'SET SESSION AUTHORIZATION app',
        'cached plan' => "SET TIME ZONE 'America/Lima'; SELECT public.planned()",
        'transaction' => 'BEGIN',
    ];

    public const POSTGRES_PROBES = [
        'identity' => 'SELECT current_user, session_user',
        // A library's settings are listed once it has been loaded.
        'settings' => "SELECT name, setting FROM pg_settings WHERE name NOT LIKE 'plpgsql.%'",
        // A setting that a session has once had reads as empty, where it read as null.
        'own settings' => "SELECT nullif(current_setting('app.tenant', true), ''), current_setting('app.region')",
        'rows of a tenant' => 'SELECT * FROM public.orders',
        'temporary table' => "SELECT to_regclass('pg_temp.scratch')",
        'locks' => "SELECT objid FROM pg_locks WHERE locktype = 'advisory'",
        'cursors' => "SELECT name FROM pg_cursors WHERE name <> ''",
        'prepared statements' => 'SELECT name FROM pg_prepared_statements WHERE from_sql',
        'sequence' => 'SELECT lastval()',
        'cached plan' => 'SELECT public.planned()',
        'listeners' => 'SELECT pg_listening_channels()',
    ];

    public const MYSQL_SCHEMA = <<<'SQL'
        CREATE DATABASE IF NOT EXISTS shop; CREATE DATABASE IF NOT EXISTS other;
        CREATE TABLE IF NOT EXISTS shop.t (id INT AUTO_INCREMENT PRIMARY KEY);
        CREATE TABLE IF NOT EXISTS shop.u (id INT);
        CREATE ROLE IF NOT EXISTS clerk; CREATE ROLE IF NOT EXISTS auditor;
        GRANT clerk TO root@localhost; GRANT auditor TO root@localhost
        SQL;

    public const MYSQL = [
        'user variables' => "SET @tenant = 'first', @region = 'us'",
        'variable of the set-up' => 'SET time_zone = DEFAULT, max_sort_length = DEFAULT',
        'mode' => "SET sql_mode = 'NO_BACKSLASH_ESCAPES'",
        'checks' => 'SET foreign_key_checks = 0, unique_checks = 0',
        'character set' => 'SET NAMES latin1',
        'isolation' => 'SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE',
        'clock' => 'SET timestamp = 1000',
        'last id' => 'INSERT INTO shop.t VALUES ()',
        'temporary table' => 'CREATE TEMPORARY TABLE shop.scratch (id INT)',
        'named lock' => "SELECT GET_LOCK('job', 0)",
        'prepared statement' => "PREPARE mine FROM 'SELECT 1'",
        'handler' => 'HANDLER shop.u OPEN AS reader',
        'database' => 'USE other',
        'role' => 'SET ROLE auditor',
        'limit' => 'SET sql_select_limit = 0',
        'table lock' => 'LOCK TABLES shop.t WRITE',
        'autocommit' => 'SET autocommit = 0',
        'transaction' => 'BEGIN; INSERT INTO shop.u VALUES (1)',
    ];

    public const MYSQL_PROBES = [
        'variables' => "SHOW SESSION VARIABLES WHERE Variable_name NOT REGEXP '" . self::OWN_VARIABLES . "'",
        'state' => "SELECT @tenant, @region, DATABASE(), CURRENT_ROLE(), LAST_INSERT_ID(), IS_FREE_LOCK('job')",
        'clock' => 'SELECT UNIX_TIMESTAMP() > 1000',
        'rows' => 'SELECT * FROM shop.u',
        'temporary table' => 'SELECT * FROM shop.scratch',
        'prepared statement' => 'EXECUTE mine',
        'handler' => 'HANDLER reader READ FIRST',
    ];

    /** These describe the session itself, or its last statement. */
    private const OWN_VARIABLES = 'thread_id|timestamp|rand_seed|statement_id|last_gtid|warning_count';
}

//! The SQL of a reset. A new step of PostgreSQL's reset goes into [`statements`].

use super::wire::Row;
use crate::session::Unfit;

/// A borrower's defaults hold until `RESET ALL`. With `DEFERRABLE`, a query would wait for the transactions of others.
const PLAIN_TRANSACTION: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED,NOT DEFERRABLE;";

/// What any query of ours begins with that follows a borrower's.
pub fn opening(must_roll_back: bool) -> String {
    format!("{}{PLAIN_TRANSACTION}", if must_roll_back { "ROLLBACK;" } else { "" })
}

/// What `DISCARD ALL` does, spelt out, because that cannot share a query with a rollback or the set-up. A cached plan can
/// hold a tenant's id, and a new seed undoes `setseed()`. `verdict` is SQL that gives the number of an [`Unfit`], or null.
pub fn statements(closes_cursors: bool, verdict: &str) -> String {
    let cursors = if closes_cursors { "CLOSE ALL;" } else { "" };
    let seed = crate::os::random().f64();
    format!(
        "RESET ALL;SET SESSION AUTHORIZATION DEFAULT;\
         SELECT 'verdict',{verdict},pg_catalog.pg_advisory_unlock_all(),pg_catalog.setseed({seed});\
         {cursors}UNLISTEN *;DEALLOCATE ALL;DISCARD PLANS;DISCARD TEMP;DISCARD SEQUENCES;"
    )
}

/// For the first condition that holds.
pub fn verdict<'a>(conditions: impl IntoIterator<Item = (&'a str, Unfit)>) -> String {
    let cases: String =
        conditions.into_iter().map(|(sql, unfit)| format!("WHEN {sql} THEN {} ", unfit as u8)).collect();
    if cases.is_empty() { "NULL".into() } else { format!("CASE {cases}END") }
}

/// The rest of the row whose first column is this label.
pub fn labelled<'a>(rows: &'a [Row], label: &str) -> Option<&'a [Vec<u8>]> {
    rows.iter().find_map(|row| row.split_first().filter(|(first, _)| *first == label.as_bytes())).map(|(_, rest)| rest)
}

pub fn read_verdict(cell: &[u8]) -> Option<Unfit> {
    Unfit::from_repr(std::str::from_utf8(cell).ok()?.parse().ok()?)
}

/// `SET temp_buffers` fails for good once a session has had a temporary table.
pub const HAD_TEMPORARY_TABLE: &str = "pg_catalog.pg_my_temp_schema()<>0";

/// Less than a quarter is free of the server's, the role's or the database's limit. A limit below zero is none.
pub const IS_CROWDED: &str = "(SELECT \
        4*count(*)>3*(current_setting('max_connections')::int-current_setting('superuser_reserved_connections')::int\
            -coalesce(current_setting('reserved_connections',true),'0')::int) \
        OR rolconnlimit>=0 AND NOT rolsuper AND 4*count(*)FILTER(WHERE usesysid=r.oid)>3*rolconnlimit::int8 \
        OR datconnlimit>=0 AND 4*count(*)FILTER(WHERE datid=d.oid)>3*datconnlimit::int8 \
    FROM pg_catalog.pg_stat_get_activity(NULL),pg_catalog.pg_roles r,pg_catalog.pg_database d \
    WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND rolname=session_user AND datname=current_database() \
    GROUP BY rolconnlimit,rolsuper,datconnlimit)";

//! SQL that leaves something in a session which the server's reset does not undo.
//!
//! Text that only looks like it, in a string or a comment, costs no more than a new session or a round trip.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).unicode(false).case_insensitive(true).build().expect("the pattern is valid")
}

/// dblink's connections, replication origins, temporary slots and backups all last as long as the session.
pub fn outlasts_reset_of_postgres(sql: &[u8]) -> bool {
    static CALLS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            "dblink_connect|_origin_session_setup|(logical|physical)_replication_slot|pg_backup_start|pg_start_backup",
        )
    });
    CALLS.is_match(sql)
}

/// A profile or a trace keeps the text of queries.
#[cfg(mysqlnd)]
pub fn outlasts_reset_of_mysql(sql: &[u8]) -> bool {
    static SETTINGS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\bset\b([^;]*\b(profiling|optimizer_trace)`?\s*:?=|\s+resource\s+group\b)"));
    SETTINGS.is_match(sql)
}

/// MariaDB's reset loses the writes of a prepared XA transaction, which to the client looks like any other. So after such
/// SQL, an open transaction is first sent a `ROLLBACK`, whose answer goes to [`is_safe_to_reset`].
#[cfg(mysqlnd)]
pub fn may_prepare_xa(sql: &[u8]) -> bool {
    static STATEMENTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(xa|call|execute)[\s/#`-]"));
    STATEMENTS.is_match(sql)
}

/// An XA transaction refuses the rollback, and names its state in English.
#[cfg(mysqlnd)]
pub fn is_safe_to_reset(rollback: &super::mysql::wire::Reply) -> bool {
    rollback.as_ref().err().is_none_or(|error| ["ACTIVE", "IDLE"].iter().any(|state| error.contains(state)))
}

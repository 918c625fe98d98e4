//! What a session's SQL and errors have shown about it.
//!
//! Text that only looks like such SQL, in a string or a comment, costs no more than a new session or a round trip.

use std::cell::Cell;

use regex::bytes::regex;

use super::wire::Reply;
use crate::zend::mysqlnd::Observer;

#[derive(Default)]
pub struct Seen {
    pub read_only: Cell<bool>,
    pub lasting_sql: Cell<bool>,
    pub possible_xa: Cell<bool>,
}

/// 1290 is also the answer to a file outside `secure_file_priv`.
pub fn says_read_only(number: u32, message: &[u8]) -> bool {
    let message = || String::from_utf8_lossy(message).replace('_', "-");
    matches!(number, 1792 | 1836) || (number == 1290 && message().contains("read-only"))
}

/// A profile or a trace keeps the text of queries, and no reset ends one.
pub fn outlasts_reset(sql: &[u8]) -> bool {
    regex!(r"(?i-u)\bset\b([^;]*\b(profiling|optimizer_trace)`?\s*:?=|\s+resource\s+group\b)").is_match(sql)
}

/// MariaDB's reset loses the writes of a prepared XA transaction, which to the client looks like any other. So after such
/// SQL, an open transaction is first sent a `ROLLBACK`, whose answer goes to [`is_safe_to_reset`].
pub fn may_prepare_xa(sql: &[u8]) -> bool {
    regex!(r"(?i-u)\b(xa|call|execute)[\s/#`-]").is_match(sql)
}

/// An XA transaction refuses the rollback, and names its state in English.
pub fn is_safe_to_reset(rollback: &Reply) -> bool {
    rollback.as_ref().err().is_none_or(|error| ["ACTIVE", "IDLE"].iter().any(|state| error.contains(state)))
}

impl Observer for Seen {
    fn note_error(&self, number: u32, message: &[u8]) {
        self.read_only.update(|has| has || says_read_only(number, message));
    }

    fn note_sql(&self, sql: &[u8]) {
        self.lasting_sql.update(|has| has || outlasts_reset(sql));
        self.possible_xa.update(|has| has || may_prepare_xa(sql));
    }
}

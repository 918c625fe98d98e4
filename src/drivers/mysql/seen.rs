//! What a session's SQL and errors have shown about it.

use std::cell::Cell;

use crate::drivers::lasting::{may_prepare_xa, outlasts_reset_of_mysql};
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

impl Observer for Seen {
    fn note_error(&self, number: u32, message: &[u8]) {
        self.read_only.update(|has| has || says_read_only(number, message));
    }

    fn note_sql(&self, sql: &[u8]) {
        self.lasting_sql.update(|has| has || outlasts_reset_of_mysql(sql));
        self.possible_xa.update(|has| has || may_prepare_xa(sql));
    }
}

//! What is known of the statements that PDO has prepared on one connection, so that their round trips can be saved.

use std::collections::BTreeMap;

use regex::bytes::regex;

use super::Route;
use crate::session::Dialect;
use crate::session::statements::code_of;

/// The server keeps a statement until it is told, so that is put off for only so many, and so much SQL.
const MOST_FREED: usize = 200;
const MOST_FREED_BYTES: usize = 256 << 10;

/// A statement that fails inside a transaction must not end that.
const SAVEPOINT: &str = "windwalker_pool_free";

type Name = Vec<u8>;

#[derive(Default)]
pub struct Prepared {
    /// `None` unless trips are to be saved. Behind a pooler they are not.
    route: Option<Route>,
    /// Those that the server has, and that may be freed later, with the length of their SQL.
    live: BTreeMap<Name, usize>,
    /// Those that the driver has freed, and the server still has.
    freed: BTreeMap<Name, usize>,
    /// The last statement has taken its transaction's snapshot, so one of ours would change nothing.
    pub has_snapshot: bool,
}

/// The name in the statement by which PDO frees one of its own.
pub fn name_freed_by(sql: &[u8]) -> Option<&[u8]> {
    sql.strip_prefix(b"DEALLOCATE ").filter(|name| regex!(r"(?-u)^pdo_stmt_[0-9a-f]{8}$").is_match(name))
}

/// `COPY` cannot be in a pipeline.
pub fn is_copy(sql: &[u8]) -> bool {
    regex!(r"(?i-u)\bcopy\b").is_match(sql) && regex!(r"(?i-u)^[\s;]*copy\b").is_match(&code_of(Dialect::Postgres, sql))
}

/// False where that is not certain.
pub fn takes_snapshot(sql: &[u8]) -> bool {
    let ordinary = regex!(
        r"(?is-u)^(\s|\(|--[^\r\n]*[\r\n]|/\*([^*/]|\*[^/]|/[^*])*\*/)*(select|insert|update|delete|with|values)\b"
    );
    ordinary.is_match(&sql[..sql.len().min(4096)])
}

impl Prepared {
    pub fn route(&self) -> Option<Route> {
        self.route
    }

    pub fn set_route(&mut self, route: Route) {
        self.route = Some(route);
    }

    /// For after a reset, which has freed them all.
    pub fn forget_all(&mut self) {
        *self = Self { route: self.route, ..Self::default() };
    }

    pub fn add(&mut self, name: &[u8], sql_bytes: usize) {
        self.live.insert(name.into(), sql_bytes);
    }

    /// False if the server has to be told at once.
    pub fn free(&mut self, name: &[u8], may_wait: bool) -> bool {
        let statement = self.live.remove_entry(name).filter(|_| may_wait && !self.is_full());
        statement.map(|(name, bytes)| self.freed.insert(name, bytes)).is_some()
    }

    pub fn is_freed(&self, name: &[u8]) -> bool {
        self.freed.contains_key(name)
    }

    pub fn forget_freed(&mut self, name: &[u8]) {
        self.freed.remove(name);
    }

    pub fn is_full(&self) -> bool {
        self.freed.len() >= MOST_FREED || self.freed.values().sum::<usize>() >= MOST_FREED_BYTES
    }

    /// The SQL that frees them on the server, and the SQL that must follow if that fails.
    pub fn take_freed(&mut self, is_in_transaction: bool) -> (String, Option<String>) {
        let freed = std::mem::take(&mut self.freed);
        let sql: String = freed.keys().map(|name| format!("DEALLOCATE {};", name.escape_ascii())).collect();
        if !is_in_transaction {
            return (sql, None);
        }
        let undo = format!("ROLLBACK TO {SAVEPOINT};RELEASE {SAVEPOINT}");
        (format!("SAVEPOINT {SAVEPOINT};{sql}RELEASE {SAVEPOINT}"), Some(undo))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_is_told_by_its_first_word_behind_any_comment() {
        assert!(is_copy(b"/* a /* b */ */ -- c\n COPY t TO STDOUT") && !is_copy(b"SELECT copy FROM t"));
        assert!(takes_snapshot(b"/* a * b */ -- c\n(SELECT 1)"));
        assert!(!takes_snapshot(b"/* /* */ select */ SET TRANSACTION READ ONLY") && !takes_snapshot(b"selected"));
    }
}

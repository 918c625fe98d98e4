//! The SQL that PDO and mysqli both send to MySQL and MariaDB.

pub const PING: &str = "DO 1";
pub const READ_AUTOCOMMIT: &str = "SELECT @@autocommit";

/// Spelt out, because `completion_type` can make the short forms begin again or hang up.
pub const COMMIT: &str = "COMMIT AND NO CHAIN NO RELEASE";
pub const ROLL_BACK: &str = "ROLLBACK AND NO CHAIN NO RELEASE";
pub const UNLOCK: &str = "UNLOCK TABLES";

/// After a deadlock the server rolls back, and a `COMMIT` still succeeds. But the savepoint is gone.
pub const SET_MARK: &str = "SAVEPOINT windwalker_pool";
pub const RELEASE_MARK: &str = "RELEASE SAVEPOINT windwalker_pool";
pub const NO_SUCH_SAVEPOINT: i64 = 1305;

/// The rollback comes first, because either of the others can commit. In an XA transaction it fails.
pub fn reset(autocommit: bool) -> [&'static str; 3] {
    [ROLL_BACK, UNLOCK, if autocommit { "SET autocommit = 1" } else { "SET autocommit = 0" }]
}

//! The SQL of transactions, which PDO and mysqli both send.

pub use crate::session::mysql::ROLL_BACK;

pub const PING: &str = "DO 1";

pub const BEGIN: &str = "START TRANSACTION";
/// Spelt out, because `completion_type` can make the short forms begin again or hang up.
pub const COMMIT: &str = "COMMIT AND NO CHAIN NO RELEASE";

/// After a deadlock the server rolls back, and a `COMMIT` still succeeds. But the savepoint is gone.
pub const SET_MARK: &str = "SAVEPOINT windwalker_pool";
pub const RELEASE_MARK: &str = "RELEASE SAVEPOINT windwalker_pool";
pub const NO_SUCH_SAVEPOINT: i64 = 1305;

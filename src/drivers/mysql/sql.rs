//! The SQL of transactions, which PDO and mysqli both send.

pub const PING: &str = "DO 1";

/// ProxySQL answers exactly this text by itself.
pub const ASK_WHO_ANSWERS: &str = "select @@version_comment limit 1";

pub const BEGIN: &str = "START TRANSACTION";
/// Spelt out, because `completion_type` can make the short forms begin again or hang up.
pub const COMMIT: &str = "COMMIT AND NO CHAIN NO RELEASE";
pub const ROLL_BACK: &str = "ROLLBACK AND NO CHAIN NO RELEASE";

/// After a deadlock the server rolls back, and a `COMMIT` still succeeds. But the savepoint is gone.
pub const SET_MARK: &str = "SAVEPOINT windwalker_pool";
pub const RELEASE_MARK: &str = "RELEASE SAVEPOINT windwalker_pool";
pub const NO_SUCH_SAVEPOINT: i64 = 1305;

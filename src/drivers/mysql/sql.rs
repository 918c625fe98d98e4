//! The SQL of transactions, which PDO and mysqli both send.

use crate::drivers::transaction::{Mode, Transactional};
pub use crate::session::mysql::ROLL_BACK;
use crate::zend::{Object, Outcome};

pub const PING: &str = "DO 1";

pub const BEGIN: &str = "START TRANSACTION";
/// Spelt out, because `completion_type` can make the short forms begin again or hang up.
pub const COMMIT: &str = "COMMIT AND NO CHAIN NO RELEASE";

/// After a deadlock the server rolls back, and a `COMMIT` still succeeds. But the savepoint is gone.
pub const SET_MARK: &str = "SAVEPOINT windwalker_pool";
pub const RELEASE_MARK: &str = "RELEASE SAVEPOINT windwalker_pool";
pub const NO_SUCH_SAVEPOINT: i64 = 1305;

/// The mode is that of the next transaction. Without autocommit, what follows a deadlock's rollback does not commit either.
pub fn begin_as(
    it: &impl Transactional,
    handle: &Object,
    mode: Mode,
    autocommits: bool,
) -> Outcome<Option<&'static str>> {
    mode.statement().map_or(Ok(()), |sql| it.exec(handle, &sql))?;
    it.begin_with(handle, autocommits.then_some("SET autocommit = 0"))
        .map(|()| autocommits.then_some("SET autocommit = 1"))
}

/// The next savepoint of this name replaces it.
pub fn roll_back_to(it: &impl Transactional, handle: &Object, savepoint: &str) -> Outcome {
    it.exec(handle, &format!("ROLLBACK TO SAVEPOINT {savepoint}"))
}

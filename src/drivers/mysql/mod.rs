//! MySQL and MariaDB, through PDO and through mysqli.

mod mysqli;
mod pdo;
#[cfg(mysqlnd)]
mod session;
mod sql;

pub use pdo::PdoTransactions;
#[cfg(mysqlnd)]
pub use session::{adopt_mysqli, adopt_pdo};

#[cfg(not(mysqlnd))]
pub fn adopt_mysqli(_handle: &crate::zend::Object) -> crate::zend::Outcome<super::Driver> {
    Err(crate::exceptions::POOL_EXCEPTION.throw(
        "MysqliConnection needs a windwalker_pool that was built with PHP's headers for mysqlnd and PDO. Build it again.",
    ))
}

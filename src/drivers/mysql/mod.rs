//! MySQL and MariaDB, through PDO and through mysqli.

mod mysqli;
mod pdo;
#[cfg(all(pdo, mysqlnd))]
pub mod seen;
#[cfg(all(pdo, mysqlnd))]
mod session;
pub mod setup;
pub mod sql;
pub mod wire;

pub use pdo::PdoTransactions;
#[cfg(all(pdo, mysqlnd))]
pub use session::{adopt_mysqli, adopt_pdo};

#[cfg(not(all(pdo, mysqlnd)))]
pub fn adopt_mysqli(_handle: &crate::zend::Object) -> crate::zend::Outcome<std::rc::Rc<dyn super::Session>> {
    Err(crate::exceptions::POOL_EXCEPTION.throw(
        "MysqliConnection needs a windwalker_pool that was built with PHP's headers for mysqlnd and PDO. Build it again.",
    ))
}

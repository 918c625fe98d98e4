//! What each kind of PHP handle needs in order to be pinged, cleaned and closed. Nothing here knows a pool.
//!
//! Start at `backend.rs`. What is said to PostgreSQL and MySQL is the business of the core's `session`.

#![deny(unsafe_code)]

#[cfg_attr(not(pdo), path = "no_pdo.rs")]
mod attributes;
mod backend;
mod driver;
pub mod errors;
mod mysql;
mod other;
mod pdo;
#[cfg(pdo)]
mod postgres;
mod redis;
#[cfg(pdo)]
mod sqlite;
pub mod transaction;

pub use backend::{Check, Cleaned, Close, LONGEST_SILENCE, Report, Reset, Scope, Stage};
pub use driver::{Driver, Kind, Trouble};

use crate::exceptions::POOL_EXCEPTION;
use crate::peers::{MYSQLI, REDIS};
use crate::session::Fault;
use crate::zend::{Object, Outcome, Thrown, check};

/// For before `$open` runs. MySQL's credentials can be seen only at the login, and a reset may need them.
pub fn prepare_to_open() {
    #[cfg(mysqlnd)]
    let _ = crate::zend::below::mysqlnd::install();
}

/// Takes a `PDO`, a `mysqli` or a `Redis` that has just been opened, and sends nothing.
pub fn adopt(handle: &Object) -> Outcome<Driver> {
    if handle.is_a(&MYSQLI) {
        return mysql::adopt_mysqli(handle);
    } else if handle.is_a(&REDIS) {
        return redis::adopt(handle);
    } else if pdo::is_persistent(handle)? {
        return Err(refuse_persistent());
    }
    let name = pdo::driver_name(handle)?;
    let known = match name.as_str() {
        #[cfg(pdo)]
        "sqlite" => sqlite::adopt(handle),
        #[cfg(pdo)]
        "pgsql" => postgres::adopt(handle),
        #[cfg(mysqlnd)]
        "mysql" => mysql::adopt_pdo(handle)?,
        _ => None,
    };
    Ok(known.unwrap_or_else(|| other::adopt(&name)))
}

fn refuse_persistent() -> Thrown {
    POOL_EXCEPTION.throw(
        "$open returned a persistent handle, whose session other handles would share. Open an ordinary one: the pool \
         keeps it open.",
    )
}

/// What the answer to a reset means for the pool. `last_words` says why the connection was lost.
fn outcome_of_reset(server: &str, answer: Result<(), Fault>, last_words: impl FnOnce() -> String) -> Outcome<Cleaned> {
    check()?;
    let cause = match answer {
        Ok(()) => return Ok(Cleaned::Wholly),
        Err(Fault::Unfit(_)) => return Ok(Cleaned::Impossible),
        Err(Fault::Refused(message)) => message,
        Err(Fault::Silent) => "it has not answered".into(),
        Err(Fault::Lost) => last_words(),
    };
    Err(POOL_EXCEPTION.throw(format_args!("{server} could not reset the session: {cause}")))
}

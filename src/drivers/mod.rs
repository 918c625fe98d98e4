//! What each server and its driver need in order to be pinged, cleaned and closed. Nothing here knows a pool.
//!
//! Start at `session.rs`. Each server has a file or a folder of its own.

#![deny(unsafe_code)]

#[cfg(pdo)]
mod attributes;
pub mod errors;
pub mod mysql;
mod other;
mod pdo;
#[cfg(pdo)]
pub mod postgres;
mod redis;
mod session;
#[cfg(pdo)]
mod sqlite;
pub mod transaction;

use std::rc::Rc;

pub use session::{Cleaned, Report, Reset, Scope, Session, Trouble};

use crate::exceptions::POOL_EXCEPTION;
use crate::peers::{MYSQLI, REDIS};
use crate::zend::{Object, Outcome, Thrown};

/// Takes a `PDO`, a `mysqli` or a `Redis` that has just been opened, and sends nothing.
pub fn adopt(handle: &Object) -> Outcome<Rc<dyn Session>> {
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
        #[cfg(all(pdo, mysqlnd))]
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

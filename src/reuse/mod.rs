//! Sessions that outlive their PHP handles. Start at `connecting.rs` and `parking.rs`.
//!
//! The session is kept below the driver, so the handle above it is always an ordinary new one.

#![deny(unsafe_code)]

mod connecting;
mod login;
#[cfg(all(pdo, mysqlnd))]
mod mysql;
#[cfg(all(pdo, mysqlnd))]
mod mysql_pipeline;
mod parking;
#[cfg(pdo)]
mod postgres;
mod server;
mod session;
mod settings;
mod switch;
mod worker;

pub use parking::{forbid_parking, write_off};
pub use settings::{DEFINITIONS as SETTINGS, FOLDER};
pub use switch::{begin_request, check_settings, end_process, end_request, status};

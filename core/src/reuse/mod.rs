//! Sessions that outlive their handles. Start at `connecting.rs` and `parking.rs`.
//!
//! The session is kept below the driver, so the handle above it is always an ordinary new one.

mod connecting;
mod login;
mod moving;
mod parked;
mod parking;
mod recent;
mod room;
mod server;
#[cfg(target_os = "linux")]
mod stopping;
mod waiting;
mod worker;

pub use connecting::{Connect, Connected, LoginError, Target, connect};
pub use login::{Limit, Login, LoginParts, server_name};
pub use parked::{Parked, Session};
pub use parking::{Released, forbid_parking, note_read_only, take_back, write_off};
pub use server::Limits;
pub use worker::{begin_request, end_process, end_request};

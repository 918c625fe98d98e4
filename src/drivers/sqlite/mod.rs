//! SQLite, through PDO.

mod session;
mod setup;
mod transactions;

pub use session::adopt;

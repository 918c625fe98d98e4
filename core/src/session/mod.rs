//! Database sessions, below any driver: what has happened to one, and how it is reset, pinged and judged.
//!
//! Ready-made pools and reuse both drive a session through its server's type, [`postgres::Postgres`] or [`mysql::Mysql`].
//! Each sends a request with `begin_…()`, and reads the answer with `finish()`, which can be called again after a deadline.

mod fault;
pub mod mysql;
pub mod postgres;
mod signs;
mod statements;
pub mod watch;

pub use fault::{Answer, Fault, Unfit};
use serde::{Deserialize, Serialize};
pub use signs::{LARGE_MESSAGE, Signs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Mysql,
}

impl Dialect {
    pub const ALL: [Self; 2] = [Self::Postgres, Self::Mysql];

    /// As in a DSN.
    pub fn name(self) -> &'static str {
        ["pgsql", "mysql"][self as usize]
    }
}

/// What a session must meet in order to be kept.
#[derive(Clone, Copy, Debug, Default, Hash, Serialize, Deserialize)]
pub struct Terms {
    /// Its users do not know that they share it, so it must pass for a new one, and must not cost them their quota.
    pub is_reused: bool,
    /// Even then, a custom setting may read as empty and not as null.
    pub keeps_custom_settings: bool,
    /// A quarter of each of the server's limits must be free.
    pub needs_headroom: bool,
    /// The operator says that any pooler is in transaction mode.
    pub trusts_pooler: bool,
}

//! What a ready-made connection does with its session. Start at `opening.rs`.

pub mod cleaning;
pub mod closing;
pub mod opening;
pub mod transaction;

use super::Pool;
use crate::connection::NativeConnection;
use crate::options::{ON_CONNECT, ON_RESET, RESET_SESSION};
use crate::zend::{Object, Outcome};

/// The options that a ready-made connection goes by.
struct SessionRules {
    resets_session: bool,
    on_connect: Option<Object>,
    on_reset: Option<Object>,
}

impl Default for SessionRules {
    fn default() -> Self {
        Self { resets_session: true, on_connect: None, on_reset: None }
    }
}

/// `None` for a connection without a pool.
fn rules_of(this: &NativeConnection) -> Outcome<Option<SessionRules>> {
    let Some((pool, _)) = Pool::home_of(this) else { return Ok(None) };
    let options = pool.options()?;
    Ok(Some(SessionRules {
        resets_session: options.flag(&RESET_SESSION)?,
        on_connect: options.optional_object(&ON_CONNECT)?,
        on_reset: options.optional_object(&ON_RESET)?,
    }))
}

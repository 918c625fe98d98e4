//! Empties a stack, for the sweep and for `close()`.

use super::Borrow;
use super::state::State;
use crate::connection::Connection;
use crate::engine::Key;
use crate::pool::Pool;
use crate::zend::Outcome;

/// It pops as a borrow does, because a custom `pop()` may call the pool in turn. It neither waits nor builds, and so has
/// nothing to settle.
pub struct Housekeeper<'a>(Borrow<'a>);

impl<'a> Housekeeper<'a> {
    pub fn new(pool: &'a Pool) -> Self {
        Self(Borrow { pool, state: State { is_housekeeper: true, ..State::default() } })
    }

    pub fn pop_idle(&mut self, timeout: Option<f64>) -> Outcome<Option<Connection>> {
        self.0.pop_idle(timeout)
    }

    pub fn claim(&mut self, connection: &Connection) -> Outcome<Option<Key>> {
        self.0.claim(connection)
    }
}

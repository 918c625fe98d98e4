//! What a pool can ask of a ready-made connection, beyond `ConnectionInterface`.

use std::any::Any;

use super::{Connection, Stock};
use crate::drivers::{Report, Trouble};
use crate::zend::{Outcome, Trace, Value};

pub trait ReadyMade: Trace + Any {
    /// Calls `connect()`, and then runs the set-up, `onConnect` included.
    fn connect(&self, this: &Stock) -> Outcome<Value>;

    fn reconnect(&self, this: &Stock) -> Outcome<Value>;

    /// All that follows a loan: `reset()`, `onReset`, and the return to the set-up.
    fn clean(&self, this: &Stock, may_return_early: bool) -> Outcome<Report>;

    /// Does what [`Self::clean`] left for later, and undoes what a kept handle has done since. False if
    /// the session cannot be lent.
    fn finish_cleaning(&self, this: &Stock) -> Outcome<bool>;

    /// Whether anything else holds the handle or a statement of it. Runs no PHP code.
    fn is_held(&self, this: &Stock) -> bool;

    fn is_in_memory(&self) -> bool;

    fn locks_others_out(&self) -> bool;

    fn trouble(&self, this: &Stock) -> Outcome<Option<Trouble>>;

    fn is_writable(&self, this: &Stock) -> Outcome<bool>;
}

impl Connection {
    pub fn ready_made(&self) -> Option<(&dyn ReadyMade, &Stock)> {
        let this = self.native()?;
        Some((&**this.data().ready_made.get()?, this))
    }

    pub fn is_held(&self) -> bool {
        self.ready_made().is_some_and(|(link, this)| link.is_held(this))
    }

    pub fn locks_others_out(&self) -> bool {
        self.ready_made().is_some_and(|(link, _)| link.locks_others_out())
    }

    /// Whether closing it would destroy its database.
    pub fn is_in_memory(&self) -> bool {
        self.ready_made().is_some_and(|(link, _)| link.is_in_memory())
    }
}

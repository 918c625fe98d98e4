//! What a pool can ask of a ready-made connection, beyond `ConnectionInterface`.

use std::any::Any;
use std::rc::Rc;

use super::{Connection, NativeConnection};
use crate::drivers::{Report, Session, Trouble};
use crate::host::Ending;
use crate::zend::{Outcome, Trace, Value};

pub trait ReadyMade: Trace + Any {
    /// Calls `connect()`, and then runs the set-up, `onConnect` included.
    fn connect(&self, this: &NativeConnection) -> Outcome<Value>;

    fn reconnect(&self, this: &NativeConnection) -> Outcome<Value>;

    /// All that follows a loan: `reset()`, `onReset`, and the return to the set-up.
    fn clean(&self, this: &NativeConnection, may_return_early: bool) -> Outcome<Report>;

    /// Does what [`Self::clean`] left for later, and undoes what a kept handle has done since. False if
    /// the session cannot be lent.
    fn finish_cleaning(&self, this: &NativeConnection) -> Outcome<bool>;

    /// Whether anything else holds the handle or a statement of it. Runs no PHP code.
    fn is_held(&self, this: &NativeConnection) -> bool;

    fn session(&self) -> Option<Rc<dyn Session>>;

    /// How the background thread can end its session. `None` if it cannot.
    fn ending(&self) -> Option<Ending>;

    fn trouble(&self, this: &NativeConnection) -> Outcome<Option<Trouble>>;

    fn is_writable(&self, this: &NativeConnection) -> Outcome<bool>;
}

impl Connection {
    pub fn ready_made(&self) -> Option<(&dyn ReadyMade, &NativeConnection)> {
        let this = self.native()?;
        Some((&**this.data().ready_made.get()?, this))
    }

    pub fn session(&self) -> Option<Rc<dyn Session>> {
        self.ready_made()?.0.session()
    }

    pub fn is_held(&self) -> bool {
        self.ready_made().is_some_and(|(link, this)| link.is_held(this))
    }

    pub fn locks_others_out(&self) -> bool {
        self.session().is_some_and(|session| session.locks_others_out())
    }

    /// Whether closing it would destroy its database.
    pub fn is_in_memory(&self) -> bool {
        self.session().is_some_and(|session| session.is_in_memory())
    }
}

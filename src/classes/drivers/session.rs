//! An open session, and which driver does each thing to it.

use super::coroutines::is_in_coroutine;
use super::errors::{forgive, unmasked};
use super::{MYSQLI_CONNECTION, PDO_CONNECTION, mysqli, pdo, redis};
use crate::classes::exceptions::POOL_EXCEPTION;
use crate::classes::peers::{MYSQLI, PDO, REDIS};
use crate::zend::declare::{Class, TYPE_ERROR};
use crate::zend::{Object, Outcome, Value, finally};

/// With what `$open` chose, for `reset()` to restore.
#[derive(Clone, Copy)]
pub enum Driver {
    Pdo(pdo::Dialect),
    Mysqli(mysqli::Setup),
    Redis(redis::Setup),
}

impl Driver {
    /// Checks what `$open` returned to this connection, and notes how it is set up.
    pub fn adopt(connection: &Object, opened: Value) -> Outcome<(Object, Self)> {
        let (class, inspect): (&Class, fn(&Object) -> Outcome<Self>) = if connection.is_a(&PDO_CONNECTION) {
            (&PDO, |handle| pdo::Dialect::of(handle).map(Self::Pdo))
        } else if connection.is_a(&MYSQLI_CONNECTION) {
            (&MYSQLI, |handle| mysqli::Setup::of(handle).map(Self::Mysqli))
        } else {
            (&REDIS, |handle| redis::Setup::of(handle).map(Self::Redis))
        };
        let Some(handle) = opened.as_object().filter(|handle| handle.is_a(class)) else {
            let (owner, wanted, found) = (connection.class(), class.name(), opened.type_name());
            return Err(TYPE_ERROR.throw(format_args!("The $open of {owner} must return a {wanted}, {found} returned")));
        };
        Ok((handle.clone(), inspect(handle).map_err(unmasked)?))
    }

    pub fn has_socket(self) -> bool {
        !matches!(self, Self::Pdo(pdo::Dialect::Sqlite))
    }
}

pub struct Session {
    pub handle: Object,
    pub driver: Driver,
    /// Whether anything but the connection holds the handle, as every `PDOStatement` does.
    pub is_shared: bool,
    pub needs_coroutine: bool,
}

impl Session {
    pub fn is_in_reach(&self) -> Outcome<bool> {
        Ok(!self.needs_coroutine || is_in_coroutine()?)
    }

    pub fn refuse_if_out_of_reach(&self) -> Outcome {
        match self.is_in_reach()? {
            true => Ok(()),
            false => Err(POOL_EXCEPTION.throw("This connection was opened in a coroutine, and works only in one.")),
        }
    }

    pub fn ping(&self) -> Outcome {
        match self.driver {
            Driver::Pdo(dialect) => dialect.ping(&self.handle),
            Driver::Mysqli(_) => mysqli::ping(&self.handle),
            Driver::Redis(_) => redis::ping(&self.handle),
        }
    }

    pub fn reset(&self) -> Outcome {
        let outcome = match self.driver {
            Driver::Pdo(dialect) => dialect.reset(&self.handle, self.is_shared),
            Driver::Mysqli(setup) => setup.reset(&self.handle),
            Driver::Redis(setup) => setup.reset(&self.handle),
        };
        outcome.map_err(unmasked)
    }

    /// Does what it can, since the server may be gone. A session at rest has nothing to end, and
    /// asking would block if a firewall had forgotten it.
    pub fn close(&self, is_at_rest: bool) -> Outcome {
        let handle = &self.handle;
        let outcome = match self.driver {
            Driver::Pdo(_) if is_at_rest => Ok(()),
            Driver::Pdo(dialect) => dialect.let_go(handle, self.is_shared),
            Driver::Mysqli(_) if is_at_rest => mysqli::close(handle),
            Driver::Mysqli(_) => finally(mysqli::unlock(handle), || mysqli::close(handle)),
            Driver::Redis(_) => redis::close(handle),
        };
        forgive(outcome).map(drop)
    }
}

//! Any pool, as a connection uses it.

use super::PoolData;
use super::members::GET_SERIAL;
use crate::connection::{self, Connection, ID, Membership, NativeConnection, POOL};
use crate::logging::Logger;
use crate::peers::LOGGER_INTERFACE;
use crate::zend::declare::STD_CLASS;
use crate::zend::{AnyOf, Field, Object, Outcome, Text, Value, request, weak_reference};

pub type AnyPool = AnyOf<PoolData>;

impl AnyPool {
    fn serial(&self) -> Outcome<i64> {
        match self.stock(&GET_SERIAL) {
            Some(_) => Ok(request::next_serial(self.class())),
            None => self.call_for_int(&GET_SERIAL),
        }
    }

    /// A pool written from scratch has a logger if it shows one in a public `$logger`.
    pub fn logger(&self) -> Outcome<Option<Logger>> {
        if let Some(pool) = self.native() {
            return pool.logger();
        }
        let shown = Field::seen_from(STD_CLASS.require()?, self, Text::new("logger")).read_or_null()?;
        let logger = shown.into_object().filter(|object| object.is_a(&LOGGER_INTERFACE));
        Ok(Logger::of(Value::from(logger)))
    }
}

/// `AbstractConnection::setPool()`.
pub fn assign_pool(native: &NativeConnection, pool: Option<&Object>) -> Outcome {
    let Some(pool) = pool.map(AnyPool::of) else {
        return native.set(&POOL, Value::NULL);
    };
    // Whoever gives a dropped connection a pool again means to use it again.
    let membership = &native.data().membership;
    if !matches!(membership.get(), Membership::Member(..)) {
        membership.set(Membership::None);
    }
    native.set(&POOL, weak_reference(pool)?)?;
    native.set(&ID, pool.serial()?)
}

pub fn call_set_pool(connection: &Connection, pool: Option<&Object>) -> Outcome {
    match connection.stock(&connection::SET_POOL) {
        Some(stock) => assign_pool(stock, pool),
        None => connection.run(&connection::SET_POOL, &[pool.into()]),
    }
}

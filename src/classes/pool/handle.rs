//! Any pool, as a connection uses it.

use super::PoolData;
use super::class::{GET_SERIAL, RELEASE};
use crate::classes::connection::{self, Connection, ID, Membership, POOL, STATE, Stock};
use crate::classes::enums::State;
use crate::classes::logging::Logger;
use crate::engine::Refusal;
use crate::exceptions::refuse;
use crate::peers::LOGGER_INTERFACE;
use crate::zend::declare::STD_CLASS;
use crate::zend::{Handle, Object, Outcome, Text, Value, request};

pub type AnyPool = Handle<PoolData>;

impl AnyPool {
    fn weak(&self) -> Outcome<Object> {
        self.native().map_or_else(|| self.weak_reference(), |pool| pool.weak())
    }

    fn serial(&self) -> Outcome<i64> {
        match self.stock(&GET_SERIAL) {
            Some(_) => Ok(request::next_serial(self.class())),
            None => self.call_for_int(&GET_SERIAL),
        }
    }

    pub fn release(&self, connection: &Connection) -> Outcome {
        match self.stock(&RELEASE) {
            Some(pool) => pool.release_warm_or_general(connection),
            None => self.run(&RELEASE, &[connection.into()]),
        }
    }

    /// A pool written from scratch has a logger if it shows one in a public `$logger`.
    pub fn logger(&self) -> Outcome<Option<Logger>> {
        if let Some(pool) = self.native() {
            return pool.logger();
        }
        let shown = self.field_from(STD_CLASS.require()?, Text::new("logger")).read_or_null()?;
        let logger = shown.into_object().filter(|object| object.is_a(&LOGGER_INTERFACE));
        Ok(Logger::of(Value::from(logger)))
    }
}

/// `AbstractConnection::setPool()`.
pub fn assign_pool(stock: &Stock, pool: Option<&Object>) -> Outcome {
    let Some(pool) = pool.map(AnyPool::of) else {
        return stock.set(&POOL, Value::NULL);
    };
    // Whoever gives a dropped connection a pool again means to use it again.
    let membership = &stock.data().membership;
    if !matches!(membership.get(), Membership::Member(..)) {
        membership.set(Membership::None);
    }
    stock.set(&POOL, pool.weak()?)?;
    stock.set(&ID, pool.serial()?)
}

/// `AbstractConnection::release()`.
#[inline(never)]
pub fn release_to_own_pool(stock: &Stock, force: bool) -> Outcome {
    let Some(pool) = stock.referent(&POOL)? else {
        return match stock.data().membership.get() {
            Membership::Dropped | Membership::Disowned => Ok(()),
            _ => Err(refuse(Refusal::NoPool)),
        };
    };
    let is_due = force
        || stock.is_case(&STATE, State::Active)?
        || (stock.is_case(&STATE, State::Abandoned)? && super::Pool::lender_of(stock).is_some());
    match pool.filter(|_| is_due) {
        Some(pool) => AnyPool::of(&pool).release(Connection::of(stock)),
        None => Ok(()),
    }
}

pub(super) fn call_set_pool(connection: &Connection, pool: Option<&Object>) -> Outcome {
    match connection.stock(&connection::SET_POOL) {
        Some(stock) => assign_pool(stock, pool),
        None => connection.run(&connection::SET_POOL, &[pool.into()]),
    }
}

pub(super) fn call_forced_release(connection: &Connection) -> Outcome {
    match connection.stock(&connection::RELEASE) {
        Some(stock) => release_to_own_pool(stock, true),
        None => connection.run(&connection::RELEASE, &[true.into()]),
    }
}

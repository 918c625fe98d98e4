//! Any pool, as a connection uses it.

use super::{GET_SERIAL, PoolData, RELEASE};
use crate::classes::connection::Connection;
use crate::classes::logging::Logger;
use crate::classes::peers::LOGGER_INTERFACE;
use crate::zend::declare::STD_CLASS;
use crate::zend::{Handle, Object, Outcome, Text, Value, request};

pub type AnyPool = Handle<PoolData>;

impl AnyPool {
    pub fn weak(&self) -> Outcome<Object> {
        self.native().map_or_else(|| self.weak_reference(), |pool| pool.weak())
    }

    pub fn serial(&self) -> Outcome<i64> {
        match self.stock(&GET_SERIAL) {
            Some(_) => Ok(request::next_serial(self.class())),
            None => self.call_for_int(&GET_SERIAL),
        }
    }

    #[inline(always)]
    pub fn release(&self, connection: &Connection) -> Outcome {
        match self.stock(&RELEASE) {
            Some(pool) => pool.release(connection),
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

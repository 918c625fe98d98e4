//! A connection that is destroyed while it is borrowed.

use super::{Connection, ConnectionData, LEAK_PROTECT, LEAK_WARNING, LOGGER, Membership};
use super::{POOL, STATE, Stock};
use crate::classes::enums::State;
use crate::classes::logging::{Logger, local_time};
use crate::classes::pool::{AnyPool, BorrowSite, Pool};
use crate::engine::Key;
use crate::zend::{Array, Callback, Object, Outcome, Text, Value};
use crate::zend::{call_function, finally, request, warn};

/// The report's sentence, and the pool's type as it stands in it.
pub fn leak_message(serial: i64, pool: Option<&Object>) -> Outcome<(Text, Text)> {
    let pool_type = Text::cast(&call_function(c"get_debug_type", &[pool.into()])?)?;
    let message = format!("Connection ID: {serial} in pool: {pool_type} was not released but destruct.");
    Ok((Text::new(message), pool_type))
}

impl Stock {
    /// Its pool and slot, if it is borrowed.
    pub(super) fn loan(&self) -> Option<(Pool, Key)> {
        let (pool, key) = self.data().membership.get().place(self.id())?;
        pool.is_lent(key).then_some((pool, key))
    }

    pub(super) fn report_if_leaked(&self) -> Outcome {
        let is_active = self.is_case(&STATE, State::Active)?;
        if is_active && !self.is_null(&POOL)? { self.report_leak() } else { Ok(()) }
    }

    /// Runs after the destructor, which a subclass may have replaced.
    pub(super) fn reclaim_if_leaked(&self) {
        if self.loan().is_some_and(|(pool, _)| pool.reclaims_leaks()) {
            Callback::run_as_destructor(reclaim, self, 0);
        }
    }

    fn report_leak(&self) -> Outcome {
        if request::is_shutting_down() || self.data().is_leak_reported.replace(true) {
            return Ok(());
        }
        let loan = self.loan();
        loan.iter().try_for_each(|(pool, _)| pool.notice_fork())?;
        if matches!(self.data().membership.get(), Membership::Disowned | Membership::Dropped) {
            return Ok(());
        }
        let site = loan.map(|(pool, key)| pool.borrow_site(key)).unwrap_or_default();
        let pool = self.referent(&POOL)?.flatten();
        let logger = match (Logger::of(self.get_or_null(&LOGGER)?), &pool) {
            (None, Some(pool)) => AnyPool::of(pool).logger()?,
            (own, _) => own,
        };
        if logger.is_none() && !(self.flag(&LEAK_WARNING)? && self.flag(&LEAK_PROTECT)?) {
            return Ok(());
        }
        let serial = Connection::of(self).resolve().serial()?;
        let (message, pool_type) = leak_message(serial, pool.as_ref())?;
        match logger {
            Some(logger) => logger.warning_with(message.to_string(), self.leak_context(serial, pool_type, &site)?),
            None => warn(site.appended_to(&message)),
        }
    }

    fn leak_context(&self, serial: i64, pool_type: Text, site: &BorrowSite) -> Outcome<Array> {
        let connection = Connection::of(self).resolve();
        let last_time = connection.last_time()?;
        Ok(Array::of([
            ("connection_id", serial.into()),
            ("connection", self.class().name().into()),
            ("pool", pool_type.into()),
            ("last_time", last_time.into()),
            ("last_used_at", local_time(last_time)?.into()),
            ("uses", connection.uses()?.into()),
            ("borrowed_at", Value::from(site.to_list())),
        ]))
    }
}

fn reclaim(connection: &Object, _: u64) -> Outcome {
    let Some(stock) = connection.as_native::<ConnectionData>() else {
        return Ok(());
    };
    finally(stock.report_leak(), || match stock.loan() {
        Some((pool, key)) => pool.reclaim(Connection::of(stock), key),
        None => Ok(()),
    })
}

//! Any connection, as the pool uses it. A method is called only if userland defines it.

use super::*;
use crate::zend::hint::likely;
use crate::zend::{Handle, Object, Outcome, Resolved, Value};

pub type Connection = Handle<ConnectionData>;

/// A connection's getters and setters. Get them with `resolve()`.
pub type Accessors<'a> = Resolved<'a, ConnectionData>;

impl Connection {
    /// Checks a value that no PHP signature has vouched for.
    #[inline(always)]
    pub fn returned_by(method: &str, value: Value) -> Outcome<Self> {
        match value.try_into_object() {
            Ok(object) if likely(Self::of(&object).native().is_some()) => Ok(Self::new(object)),
            Ok(object) => Self::check_foreign(method, object.into()),
            Err(value) => Self::check_foreign(method, value),
        }
    }

    #[cold]
    #[inline(never)]
    fn check_foreign(method: &str, value: Value) -> Outcome<Self> {
        if let Some(object) = value.as_object().filter(|_| A_CONNECTION.admits(&value)) {
            return Ok(Self::new(object.clone()));
        }
        let found = value.type_name();
        Err(TYPE_ERROR.throw(format_args!("{method}(): Return value must be of type {A_CONNECTION}, {found} returned")))
    }

    pub fn set_pool(&self, pool: Option<&Object>) -> Outcome {
        match self.stock(&SET_POOL) {
            Some(stock) => stock.set_pool(pool),
            None => self.run(&SET_POOL, &[pool.into()]),
        }
    }

    /// The live pool that the connection says it has. One written from scratch does not say.
    pub fn assigned_pool(&self) -> Outcome<Option<Object>> {
        self.native().map_or(Ok(None), |stock| Ok(stock.referent(&POOL)?.flatten()))
    }

    pub fn force_release(&self) -> Outcome {
        match self.stock(&RELEASE) {
            Some(stock) => stock.release(true),
            None => self.run(&RELEASE, &[true.into()]),
        }
    }

    pub fn ensure_connected(&self) -> Outcome {
        if self.call_for_bool(&IS_CONNECTED, &[])? { Ok(()) } else { self.run(&CONNECT, &[]) }
    }

    pub fn disconnect(&self) -> Outcome {
        self.run(&DISCONNECT, &[])
    }

    pub fn ping(&self) -> Outcome<bool> {
        self.call_for_bool(&PING, &[])
    }

    pub fn reset(&self) -> Outcome {
        self.run(&RESET, &[])
    }
}

impl Accessors<'_> {
    #[inline(always)]
    fn int(&self, getter: &Signature, property: &Property) -> Outcome<i64> {
        match self.stock(getter) {
            Some(stock) => stock.int(property),
            None => self.call_for_int(getter),
        }
    }

    pub fn serial(&self) -> Outcome<i64> {
        self.int(&GET_ID, &ID)
    }

    #[inline(always)]
    pub fn last_time(&self) -> Outcome<i64> {
        self.int(&GET_LAST_TIME, &LAST_TIME)
    }

    #[inline(always)]
    pub fn created_time(&self) -> Outcome<i64> {
        self.int(&GET_CREATED_TIME, &CREATED_TIME)
    }

    #[inline(always)]
    pub fn uses(&self) -> Outcome<i64> {
        self.int(&GET_CURRENT_USES, &CURRENT_USES)
    }

    #[inline(always)]
    pub fn is_in(&self, state: State) -> Outcome<bool> {
        match self.stock(&GET_STATE) {
            Some(stock) => stock.is_case(&STATE, state),
            None => Ok(state.is(&self.call_for_object(&GET_STATE, &[])?)),
        }
    }

    #[inline(always)]
    pub fn set_state(&self, state: State) -> Outcome {
        match self.stock(&SET_STATE) {
            Some(stock) => stock.set(&STATE, state.object()),
            None => self.run(&SET_STATE, &[state.object().into()]),
        }
    }

    #[inline(always)]
    pub fn update_last_time(&self, now: Moment) -> Outcome {
        match self.stock(&UPDATE_LAST_TIME) {
            Some(stock) => stock.set(&LAST_TIME, now.unix),
            None => self.run(&UPDATE_LAST_TIME, &[]),
        }
    }

    /// What `popPreprocess()` does.
    #[inline(always)]
    pub fn mark_borrowed(&self, now: Moment) -> Outcome {
        self.update_last_time(now)?;
        match self.stock(&INCREMENT_USES) {
            Some(stock) => stock.increment_uses().map(drop)?,
            None => self.run(&INCREMENT_USES, &[])?,
        }
        self.set_state(State::Active)
    }
}

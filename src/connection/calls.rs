//! Any connection, as the pool uses it. A method is called only if userland defines it.

use super::*;
use crate::enums::State;
use crate::zend::clock::Moment;
use crate::zend::{AnyOf, Enum, Object, Outcome, Plain, Value};

pub type Connection = AnyOf<ConnectionData>;

impl Connection {
    /// Checks a value that no PHP signature has vouched for.
    pub fn returned_by(method: &str, value: Value) -> Outcome<Self> {
        let is_connection = |object: &&Object| Self::of(object).native().is_some() || A_CONNECTION.admits(&value);
        if let Some(object) = value.as_object().filter(is_connection) {
            return Ok(Self::new(object.clone()));
        }
        let found = value.type_name();
        Err(TYPE_ERROR.throw(format_args!("{method}(): Return value must be of type {A_CONNECTION}, {found} returned")))
    }

    /// The live pool that the connection says it has. One written from scratch does not say.
    pub fn assigned_pool(&self) -> Outcome<Option<Object>> {
        self.native().map_or(Ok(None), |native| Ok(native.referent(&POOL)?.flatten()))
    }

    pub fn is_connected(&self) -> Outcome<bool> {
        self.call_for_bool(&IS_CONNECTED, &[])
    }

    pub fn ping(&self) -> Outcome<bool> {
        self.call_for_bool(&PING, &[])
    }

    fn int(&self, getter: &Signature, property: &PropertyOf<ConnectionData>) -> Outcome<i64> {
        self.stock(getter).map_or_else(|| self.call_for_int(getter), |stock| stock.int(property))
    }

    pub fn serial(&self) -> Outcome<i64> {
        self.int(&GET_ID, &ID)
    }

    pub fn last_time(&self) -> Outcome<i64> {
        self.int(&GET_LAST_TIME, &LAST_TIME)
    }

    pub fn created_time(&self) -> Outcome<i64> {
        self.int(&GET_CREATED_TIME, &CREATED_TIME)
    }

    pub fn uses(&self) -> Outcome<i64> {
        self.int(&GET_CURRENT_USES, &CURRENT_USES)
    }

    pub fn is_in(&self, state: State) -> Outcome<bool> {
        match self.stock(&GET_STATE) {
            Some(stock) => stock.is_case(&STATE, state),
            None => Ok(state.is(&self.call_for_object(&GET_STATE, &[])?)),
        }
    }

    pub fn set_state(&self, state: State) -> Outcome {
        let other = if state == State::Active { State::Inactive } else { State::Active };
        if Plain::of(self, [&SET_STATE]).and_then(|it| it.replace((&STATE, other, state), [])).is_some() {
            return Ok(());
        }
        match self.stock(&SET_STATE) {
            Some(stock) => stock.set(&STATE, state.object()),
            None => self.run(&SET_STATE, &[state.object().into()]),
        }
    }

    pub fn update_last_time(&self, now: Moment) -> Outcome {
        match self.stock(&UPDATE_LAST_TIME) {
            Some(stock) => stock.set(&LAST_TIME, now.unix),
            None => self.run(&UPDATE_LAST_TIME, &[]),
        }
    }

    /// What `popPreprocess()` does.
    pub fn mark_borrowed(&self, now: Moment) -> Outcome {
        let in_place =
            Plain::of(self, [&SET_STATE, &UPDATE_LAST_TIME, &INCREMENT_USES]).and_then(|it| it.mark_borrowed(now));
        if in_place.is_some() {
            return Ok(());
        }
        self.update_last_time(now)?;
        match self.stock(&INCREMENT_USES) {
            Some(stock) => stock.increment_uses().map(drop)?,
            None => self.run(&INCREMENT_USES, &[])?,
        }
        self.set_state(State::Active)
    }
}

impl Plain<ConnectionData> {
    /// `None`, having done nothing, unless the connection is inactive.
    #[inline(always)]
    pub fn mark_borrowed(&self, now: Moment) -> Option<()> {
        let uses = self.int(&CURRENT_USES)?.checked_add(1)?;
        self.replace((&STATE, State::Inactive, State::Active), [(&LAST_TIME, now.unix), (&CURRENT_USES, uses)])
    }
}

impl NativeConnection {
    pub fn increment_uses(&self) -> Outcome<i64> {
        let uses = self.int(&CURRENT_USES)?.checked_add(1).ok_or_else(|| {
            TYPE_ERROR.throw("Cannot increment property $currentUses of type int past its maximal value")
        })?;
        self.set(&CURRENT_USES, uses).map(|()| uses)
    }
}

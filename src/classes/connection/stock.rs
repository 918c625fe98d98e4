//! The methods of `AbstractConnection` that do more than read or write a property.

use super::{CURRENT_USES, Connection, ID, Membership, POOL, STATE, Stock};
use crate::classes::enums::State;
use crate::classes::exceptions::refuse;
use crate::classes::pool::AnyPool;
use crate::engine::Refusal;
use crate::zend::declare::TYPE_ERROR;
use crate::zend::{Object, Outcome, Value};

impl Stock {
    pub(super) fn set_pool(&self, pool: Option<&Object>) -> Outcome {
        let Some(pool) = pool.map(AnyPool::of) else {
            return self.set(&POOL, Value::NULL);
        };
        // Whoever gives a dropped connection a pool again means to use it again.
        let membership = &self.data().membership;
        if !matches!(membership.get(), Membership::Member(_)) {
            membership.set(Membership::None);
        }
        self.set(&POOL, pool.weak()?)?;
        self.set(&ID, pool.serial()?)
    }

    #[inline]
    pub(super) fn release(&self, force: bool) -> Outcome {
        let Some(pool) = self.referent(&POOL)? else {
            return match self.data().membership.get() {
                Membership::Dropped | Membership::Disowned => Ok(()),
                _ => Err(refuse(Refusal::NoPool)),
            };
        };
        let is_due = force
            || match self.case(&STATE)? {
                State::Active => true,
                State::Abandoned => self.loan().is_some(),
                State::Inactive => false,
            };
        match pool {
            Some(pool) if is_due => AnyPool::of(&pool).release(Connection::of(self)),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(super) fn increment_uses(&self) -> Outcome<i64> {
        let Some(uses) = self.int(&CURRENT_USES)?.checked_add(1) else {
            return Err(TYPE_ERROR.throw(format_args!(
                "Cannot increment property {}::$currentUses of type int past its maximal value",
                self.class()
            )));
        };
        self.set(&CURRENT_USES, uses).map(|()| uses)
    }
}

//! The methods of `AbstractConnection` that do more than read or write a property.

use super::{CURRENT_USES, Connection, ConnectionData, ID, Membership, POOL, STATE, Stock};
use crate::classes::enums::State;
use crate::classes::exceptions::refuse;
use crate::classes::pool::AnyPool;
use crate::engine::Refusal;
use crate::zend::declare::TYPE_ERROR;
use crate::zend::hint::likely;
use crate::zend::{Instance, Object, Outcome, Value};

impl Stock {
    pub(super) fn set_pool(&self, pool: Option<&Object>) -> Outcome {
        let Some(pool) = pool.map(AnyPool::of) else {
            return self.set(&POOL, Value::NULL);
        };
        // Whoever gives a dropped connection a pool again means to use it again.
        let membership = &self.data().membership;
        if !matches!(membership.get(), Membership::Member(..)) {
            membership.set(Membership::None);
        }
        self.set(&POOL, pool.weak()?)?;
        self.set(&ID, pool.serial()?)
    }

    #[inline(always)]
    pub(super) fn release(&self, force: bool) -> Outcome {
        let Some(pool) = self.referent(&POOL)? else {
            return match self.data().membership.get() {
                Membership::Dropped | Membership::Disowned => Ok(()),
                _ => Err(refuse(Refusal::NoPool)),
            };
        };
        let is_due = force || likely(self.is_case(&STATE, State::Active)?) || self.is_abandoned_loan()?;
        let Some(pool) = pool else { return Ok(()) };
        if is_due { AnyPool::of(&pool).release(Connection::of(self)) } else { Ok(()) }
    }

    #[cold]
    fn is_abandoned_loan(&self) -> Outcome<bool> {
        Ok(self.is_case(&STATE, State::Abandoned)? && self.loan().is_some())
    }
}

impl<const DIRECT: bool> Instance<ConnectionData, DIRECT> {
    #[inline(always)]
    pub(super) fn increment_uses(&self) -> Outcome<i64> {
        let uses = self.int(&CURRENT_USES)?.checked_add(1).ok_or_else(|| {
            TYPE_ERROR.throw("Cannot increment property $currentUses of type int past its maximal value")
        })?;
        self.set(&CURRENT_USES, uses).map(|()| uses)
    }
}

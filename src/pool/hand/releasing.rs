//! `release()`: a connection comes back, to be stored or evicted.

use super::InHand;
use super::resetting::Complaint;
use crate::connection::{self, Connection, Membership, NativeConnection, POOL, STATE};
use crate::engine::{self, Phase, Reason, Refusal, Returned, Slots};
use crate::enums::State;
use crate::exceptions::refuse;
use crate::options::{MAX_SIZE, MAX_USES, PING_AFTER};
use crate::pool::any_pool::AnyPool;
use crate::pool::members::{IS_REACH_MAX_USES, RELEASE};
use crate::pool::ownership::{self, Ownership};
use crate::pool::queue::{self, Wake};
use crate::pool::{Pool, forks, gates, holds, warm};
use crate::zend::clock::Moment;
use crate::zend::hint::likely;
use crate::zend::{Outcome, finally};

/// `AbstractConnection::release()`.
#[inline(always)]
pub fn release_connection(connection: &NativeConnection, force: impl FnOnce() -> bool) -> Outcome {
    let Some((pool, returned)) = warm::pool_of(connection) else {
        return release_to_own_pool(connection, force());
    };
    let pool = Pool::cast(&pool).expect("`pool_of` has checked");
    match warm::release(pool, returned) {
        Some(has_waiters) if likely(!has_waiters) => Ok(()),
        Some(_) => queue::serve(pool),
        None => release_to_own_pool(connection, force()),
    }
}

#[inline(never)]
fn release_to_own_pool(native: &NativeConnection, force: bool) -> Outcome {
    let Some(pool) = native.referent(&POOL)? else {
        return match native.data().membership.get() {
            Membership::Dropped | Membership::Disowned => Ok(()),
            _ => Err(refuse(Refusal::NoPool)),
        };
    };
    let is_due = force
        || native.is_case(&STATE, State::Active)?
        || (native.is_case(&STATE, State::Abandoned)? && Pool::lender_of(native).is_some());
    match pool.filter(|_| is_due) {
        Some(pool) => release_to(AnyPool::of(&pool), Connection::of(native), Wake::Later),
        None => Ok(()),
    }
}

/// A new connection's first release.
pub fn release_by_force(connection: &Connection) -> Outcome {
    match connection.stock(&connection::RELEASE) {
        Some(stock) => release_to_own_pool(stock, true),
        None => connection.run(&connection::RELEASE, &[true.into()]),
    }
}

/// Goes through any override of `release()`.
#[inline(always)]
pub fn release_to(pool: &AnyPool, connection: &Connection, wake: Wake) -> Outcome {
    match pool.stock(&RELEASE) {
        Some(pool) => release(pool, connection, wake),
        None => pool.run(&RELEASE, &[connection.into()]),
    }
}

/// `AbstractPool::release()`.
#[inline(always)]
pub fn release(pool: &Pool, connection: &Connection, wake: Wake) -> Outcome {
    match warm::as_returned(connection).and_then(|returned| warm::release(pool, returned)) {
        Some(has_waiters) if likely(!has_waiters) => Ok(()),
        Some(_) => queue::serve_as(pool, wake),
        None => judge_and_store(pool, connection, wake),
    }
}

#[inline(never)]
fn judge_and_store(pool: &Pool, connection: &Connection, wake: Wake) -> Outcome {
    let key = match ownership::of(forks::enter(pool)?, connection)? {
        Ownership::Ours(key) => key,
        Ownership::Stray => ownership::adopt_if_room(pool, connection)?,
        Ownership::Dropped => return Ok(()),
        Ownership::Foreign => return Err(refuse(Refusal::ForeignConnection)),
    };
    let hand = pool.in_hand(connection, key);
    hand.take_back()?.map_or(Ok(()), |returned| hand.settle_release(returned, wake))
}

impl InHand<'_> {
    /// `None` if it is not out, as on a second release.
    fn take_back(&self) -> Outcome<Option<Returned>> {
        match self.step(|slot| slot.take_back()) {
            None => Ok((self.was_popped_by_userland()? && self.take_from_stack()).then_some(Returned::FromBorrower)),
            returned => Ok(returned),
        }
    }

    fn was_popped_by_userland(&self) -> Outcome<bool> {
        if self.phase() != Some(Phase::Idle) {
            return Ok(false);
        }
        let (pool, stack) = (self.pool, self.pool.stack()?);
        Ok(match stack.as_stock() {
            Some(stock) => !stock.contains(self.connection)?,
            None => self.connection.is_in(State::Active)? && pool.store().len(&stack)? < pool.slots(Slots::stacked),
        })
    }

    fn settle_release(self, returned: Returned, wake: Wake) -> Outcome {
        let (pool, mut complaint, mut is_held) = (self.pool, None, false);
        let fault = self.judge(returned, &mut complaint).and_then(|fault| match fault {
            None => {
                self.connection.set_state(State::Inactive)?;
                is_held = returned == Returned::FromBorrower && holds::must_hold_back(pool, self.connection)?;
                self.find_room(returned, is_held)
            }
            fault => Ok(fault),
        });
        let stored = match self.or_evict(fault)? {
            _ if self.phase() == Some(Phase::Overdue) => Ok(()),
            Some(Reason::MaxUses) => self.evict_and_log(Reason::MaxUses),
            Some(reason) => self.evict(reason),
            None if returned == Returned::NewForBorrower => {
                self.step(|it| it.keep_ready()).or_else(|it| self.evict(it))
            }
            None if is_held => holds::hold_back(self),
            None => finally(self.put_back(), || queue::serve_as(pool, wake)),
        };
        let of_hook = || (returned == Returned::FromBorrower).then(|| pool.chores().take_warning_of_hook()).flatten();
        let Some(complaint) = complaint.or_else(of_hook) else { return stored };
        finally(stored, || pool.warn(complaint, None))
    }

    /// Says why it has to go, if it does. One from a borrower is reset.
    fn judge(&self, returned: Returned, complaint: &mut Complaint) -> Outcome<Option<Reason>> {
        let (pool, connection, is_used) = (self.pool, self.connection, returned == Returned::FromBorrower);
        let is_worn_out = match pool.is_stock(&IS_REACH_MAX_USES) {
            true => is_worn_out(pool, connection)?,
            false => pool.call_for_bool(&IS_REACH_MAX_USES, &[connection.into()])?,
        };
        if !is_worn_out && connection.is_in(State::Abandoned)? {
            return Ok(Some(Reason::Abandoned));
        }
        let must_yield =
            !is_worn_out && is_used && pool.gates().is_host_wide() && gates::must_yield(pool, &pool.stack()?)?;
        let due = is_worn_out.then_some(Reason::MaxUses).or(must_yield.then_some(Reason::Yielded));
        if !is_used || (due.is_some() && connection.ready_made().is_none()) {
            return Ok(due);
        }
        // A ready-made connection is reset all the same, to tell of a lost write. And its holder may still read.
        due.into_iter().for_each(|reason| self.mark(reason));
        let fault = self.reset(complaint)?;
        Ok(if fault.is_none() && holds::must_hold_back(pool, connection)? { None } else { fault.or(due) })
    }

    /// Says why not, if the stack has no room for it.
    fn find_room(&self, returned: Returned, is_held: bool) -> Outcome<Option<Reason>> {
        if returned == Returned::NewForBorrower {
            return Ok(None);
        }
        let (options, stack) = (self.pool.options()?, self.pool.stack()?);
        if options.number(&PING_AFTER)? > 0.0 {
            self.details(|details| details.since = Moment::now().monotonic);
        }
        Ok((!is_held && self.pool.store().is_full(&stack, options.int(&MAX_SIZE)?)?).then_some(Reason::StackFull))
    }
}

/// `isReachMaxUses()`.
pub fn is_worn_out(pool: &Pool, connection: &Connection) -> Outcome<bool> {
    Ok(engine::is_worn_out(connection.uses()?, pool.options()?.int(&MAX_USES)?))
}

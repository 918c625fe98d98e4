//! Getting a connection out of a stack of any kind.

use crate::connection::Connection;
use crate::engine::{Key, Phase, Refusal, Slots};
use crate::enums::State;
use crate::exceptions::{POOL_EXCEPTION, WAIT_TIMEOUT_EXCEPTION, refuse};
use crate::pool::borrow::state::Built;
use crate::pool::borrow::{Borrow, Reentry};
use crate::pool::hand::InHand;
use crate::pool::members::{CREATE_AND_POP, POP};
use crate::pool::ownership::{self, Ownership};
use crate::pool::store::Popping;
use crate::pool::{forks, leaks, queue};
use crate::stack::{self, Stack};
use crate::zend::{Object, Outcome, catch, finally, rethrow};

/// How many connections that are not idle one caller pops before it gives up on the stack.
const MAX_SKIPS: u16 = 10_000;

pub(super) fn is_refusal(error: &Object) -> bool {
    error.is_a(&POOL_EXCEPTION) && !error.is_a(&WAIT_TIMEOUT_EXCEPTION)
}

impl Borrow<'_> {
    /// The next connection, if there is one. `timeout` is for a `pop()` of userland's.
    pub(in crate::pool::borrow) fn pop_idle(&mut self, timeout: Option<f64>) -> Outcome<Option<Connection>> {
        let (store, stack) = (self.pool.store(), self.pool.stack()?);
        if let Some(stock) = stack.as_stock() {
            return stack::try_pop(stock);
        }
        let contents = store.version();
        let count = stack.count()?;
        if let Some(native) = stack.with_stock_pop() {
            return if count == 0 { Ok(None) } else { stack::try_pop(native) };
        }
        // If count() was suspended, others may have popped what it counted.
        let is_late = contents != store.version();
        let count = if is_late { count.min(self.pool.slots(Slots::stacked) + store.stale()) } else { count };
        if count == 0 || (store.poppers() > 0 && count <= store.poppers()) {
            return Ok(None);
        }
        self.pop_unless_beaten(&stack, timeout)
    }

    /// Takes a connection that came out, unless somebody else is at work on it or it should not have been there.
    pub(in crate::pool::borrow) fn claim(&mut self, connection: &Connection) -> Outcome<Option<Key>> {
        // A custom `pop()` may have forked, and a child counts what it inherited as left in the stack.
        let pool = forks::enter(self.pool)?;
        let key = match ownership::of(pool, connection)? {
            Ownership::Ours(key) if self.take_slot(key) => return Ok(Some(key)),
            Ownership::Ours(key) if pool.books().phase(key) != Some(Phase::Closing) => {
                let is_pushed_by_hand = pool.books().loan_at(key).is_some() && !connection.is_in(State::Active)?;
                is_pushed_by_hand.then_some(key)
            }
            Ownership::Stray => Some(ownership::adopt(pool, connection)?),
            Ownership::Ours(_) | Ownership::Dropped if pool.store().stale() > 0 => {
                pool.store().forget_stale();
                return Ok(None);
            }
            Ownership::Ours(_) | Ownership::Dropped => None,
            Ownership::Foreign => {
                let refused = Err(refuse(Refusal::ForeignConnection));
                return finally(refused, || pool.stack()?.push(connection));
            }
        };
        if let Some(key) = key.filter(|key| self.take_pushed_slot(*key)) {
            return Ok(Some(key));
        }
        // A mock, say, can return the same connection for ever.
        self.progress().skipped = self.progress().skipped.saturating_add(1);
        if self.progress().skipped > MAX_SKIPS { Err(refuse(Refusal::BrokenStack)) } else { Ok(None) }
    }

    /// Pushes its new connection, if userland would expect to see that in the stack.
    pub(in crate::pool::borrow) fn show_built(&mut self, hand: InHand) -> Outcome {
        let (pool, store, stack) = (self.pool, self.pool.store(), self.pool.stack()?);
        let is_expected = if self.progress().is_inside_stack || pool.books().is_stacked(hand.key()) {
            false
        } else if !pool.is_stock(&POP) || !pool.is_stock(&CREATE_AND_POP) {
            !(stack.is_single() && store.is_full(&stack, 1)?) && store.poppers() == 0
        } else {
            stack.as_stock().is_none()
                && stack.count()? == 0
                && stack.waiting_count()? == 0
                && store.poppers() + pool.slots(Slots::stacked) == 0
                && !store.would_overwrite(&stack)
        };
        if !is_expected || !hand.set_stacked_while_ready(true) {
            return Ok(());
        }
        self.state.built.iter_mut().for_each(|built| built.connection = None);
        store.push(hand)
    }

    /// Takes that out again. An older one that comes out first, and is healthy, is lent instead.
    pub(in crate::pool::borrow) fn collect_built(&mut self) -> Outcome<Option<Connection>> {
        let pool = self.pool;
        while let Some((connection, key)) = self.if_still_ready(self.state.built.as_ref())
            && pool.books().is_stacked(key)
        {
            let stack = pool.stack()?;
            if let Some(stock) = stack.as_stock() {
                pool.in_hand(&connection, key).set_stacked_while_ready(false);
                self.state.built = Some(Built { key, connection: Some(connection.clone()) });
                return stock.remove(&connection).map(|()| None);
            }
            drop(connection);
            let popped = match stack.with_stock_pop() {
                Some(native) => stack::try_pop(native)?,
                None if pool.store().poppers() == 0 => self.pop_unless_beaten(&stack, None)?,
                None => None,
            };
            // Somebody else is about to get it.
            let Some(popped) = popped else {
                return finally(self.replace_built(None), || queue::serve(pool)).map(|()| None);
            };
            if let Some(lent) = self.lend_if_healthy(popped)? {
                return Ok(Some(lent));
            }
        }
        Ok(None)
    }

    /// `None` if the stack refuses because another task took the connection first.
    fn pop_unless_beaten(&mut self, stack: &Stack, timeout: Option<f64>) -> Outcome<Option<Connection>> {
        let (version, stale, pops) = self.pool.store().version();
        let popped = self.pop_custom(stack, timeout);
        let would_have_waited = self.state.is_housekeeper && stack.with_queue().is_some();
        let is_beaten =
            would_have_waited || (!self.state.is_refused && self.pool.store().version() != (version, stale, pops + 1));
        popped.map(Some).or_else(|thrown| match catch(thrown)? {
            error if is_beaten && is_refusal(&error) => Ok(None),
            error => Err(rethrow(error)),
        })
    }

    /// Any custom `pop()` may turn into a wait, so the permit is set aside meanwhile.
    pub(super) fn pop_custom(&mut self, stack: &Stack, timeout: Option<f64>) -> Outcome<Connection> {
        let (pool, had_permit) = (self.pool, self.has_permit());
        self.end_permit();
        let (version, was, mut dropped) = (pool.slots(Slots::version), self.progress().popping, None);
        self.count_as(Popping::Yes);
        let is_collecting =
            self.state.built.as_ref().is_some_and(|it| pool.books().phase(it.key) == Some(Phase::Ready));
        let mut pop = || stack.pop(timeout, &mut dropped);
        // Pausing lets `parent::pop()` or a nested borrow find this one, and here neither could use it.
        let needs_no_pause = stack.native().is_none() && self.state.built.is_none() && pool.paused().is_empty();
        let popped = pool
            .store()
            .popping(is_collecting, || if needs_no_pause { pop() } else { self.paused_as(Reentry::Step, pop) });
        self.count_as(was);
        if had_permit {
            self.get_permit();
        }
        popped.or_else(|thrown| {
            // It may have thrown with a connection in hand.
            leaks::reclaim_lost_since(pool, version);
            let push_again =
                |it: Connection| Borrow::new(pool).claim(&it)?.map_or(Ok(()), |key| pool.in_hand(&it, key).put_back());
            finally(finally(Err(thrown), || dropped.map_or(Ok(()), push_again)), || queue::slot_freed(pool))
        })
    }
}

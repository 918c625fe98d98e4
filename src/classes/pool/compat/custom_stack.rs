//! Counting and popping a stack that userland has a hand in.

use super::reentry::Errand;
use crate::classes::connection::Connection;
use crate::classes::pool::Pool;
use crate::classes::pool::borrower::Borrower;
use crate::classes::stack::{NativeStack, Stack};
use crate::engine::{Ledger, Phase, stack_capacity};
use crate::exceptions::{POOL_EXCEPTION, WAIT_TIMEOUT_EXCEPTION};
use crate::zend::{Object, Outcome, catch, finally, rethrow};

/// Whether a borrower is inside userland code that may wait for a push.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Popping {
    #[default]
    No,
    Possibly,
    Yes,
}

impl Borrower {
    pub fn housekeeper() -> Self {
        Self { compat: super::Progress { is_housekeeper: true, ..Default::default() }, ..Self::default() }
    }
}

pub(super) fn is_refusal(error: &Object) -> bool {
    error.is_a(&POOL_EXCEPTION) && !error.is_a(&WAIT_TIMEOUT_EXCEPTION)
}

impl Pool {
    pub(in crate::classes::pool) fn poppers(&self) -> i64 {
        self.data().compat.poppers.get()
    }

    /// The poppers that still need an idle connection, or room.
    pub(in crate::classes::pool) fn unserved_poppers(&self) -> i64 {
        (self.poppers() - self.data().compat.fetchers.get()).max(0)
    }

    pub(in crate::classes::pool) fn may_have_poppers(&self) -> bool {
        self.poppers() + self.data().compat.possible_poppers.get() > 0
    }

    pub(in crate::classes::pool) fn stale(&self) -> i64 {
        self.data().compat.stale.get()
    }

    pub(super) fn count_as(&self, borrower: &mut Borrower, popping: Popping) {
        let was = std::mem::replace(&mut borrower.compat.popping, popping);
        let compat = &self.data().compat;
        for (kind, count) in [(Popping::Yes, &compat.poppers), (Popping::Possibly, &compat.possible_poppers)] {
            count.update(|count| (count + i64::from(popping == kind) - i64::from(was == kind)).max(0));
        }
    }

    /// Changes whenever the pool puts anything into the stack, or takes it out.
    pub(super) fn stack_version(&self) -> (u64, i64, u64) {
        (self.ledger(Ledger::version), self.stale(), self.data().compat.pops.get())
    }

    /// `count()`.
    pub(in crate::classes::pool) fn count(&self) -> Outcome<i64> {
        let count = self.stack()?.count()?;
        Ok(if self.stale() > 0 { count.saturating_sub(self.stale()).max(0) } else { count })
    }

    /// The connections in the stack, by its own word.
    pub(in crate::classes::pool) fn held_by(&self, stack: &Stack) -> Outcome<i64> {
        Ok(stack.as_stock().map_or_else(|| stack.count(), NativeStack::len)?.saturating_sub(self.stale()))
    }

    /// A second push would overwrite what a `SingleStack` holds, or is about to.
    pub(in crate::classes::pool) fn is_full(&self, stack: &Stack, max_size: i64) -> Outcome<bool> {
        let held = self.held_by(stack)?;
        let is_push_under_way = stack.is_single() && stack.as_stock().is_none() && self.ledger(Ledger::stacked) > 0;
        Ok(is_push_under_way || held >= stack_capacity(max_size, stack.is_single()))
    }

    /// The connections in the stack, without asking userland: its answer could be late, or an exception.
    pub(in crate::classes::pool) fn supply(&self, stack: &Stack) -> Outcome<i64> {
        let stacked = || self.ledger(Ledger::stacked);
        Ok(match stack.as_stock().or(stack.with_queue()) {
            Some(native) if stack.with_stock_pop().is_some() => native.len()? - self.stale(),
            Some(native) => (native.len()? - self.stale()).max(stacked()),
            None => stacked(),
        })
    }

    /// The next connection in the stack, if there is one. `timeout` is for a custom `pop()`.
    pub(in crate::classes::pool) fn pop_idle(
        &self,
        borrower: &mut Borrower,
        timeout: Option<f64>,
    ) -> Outcome<Option<Connection>> {
        let stack = self.stack()?;
        if let Some(stock) = stack.as_stock() {
            return stock.try_pop();
        }
        let contents = self.stack_version();
        let count = stack.count()?;
        if let Some(native) = stack.with_stock_pop() {
            return if count == 0 { Ok(None) } else { native.try_pop() };
        }
        // If count() was suspended, others may have popped what it counted.
        let is_late = contents != self.stack_version();
        let count = if is_late { count.min(self.ledger(Ledger::stacked) + self.stale()) } else { count };
        if count == 0 || (self.poppers() > 0 && count <= self.poppers()) {
            return Ok(None);
        }
        self.pop_unless_beaten(borrower, &stack, timeout)
    }

    /// `None` if the stack refuses because another task took the connection first.
    pub(super) fn pop_unless_beaten(
        &self,
        borrower: &mut Borrower,
        stack: &Stack,
        timeout: Option<f64>,
    ) -> Outcome<Option<Connection>> {
        let (version, stale, pops) = self.stack_version();
        let popped = self.pop_custom(borrower, stack, timeout);
        let would_have_waited = borrower.compat.is_housekeeper && stack.with_queue().is_some();
        let is_beaten =
            would_have_waited || (!borrower.is_refused && self.stack_version() != (version, stale, pops + 1));
        popped.map(Some).or_else(|thrown| match catch(thrown)? {
            error if is_beaten && is_refusal(&error) => Ok(None),
            error => Err(rethrow(error)),
        })
    }

    /// Any custom `pop()` may turn into a wait, so the borrower's permit is set aside meanwhile.
    pub(super) fn pop_custom(
        &self,
        borrower: &mut Borrower,
        stack: &Stack,
        timeout: Option<f64>,
    ) -> Outcome<Connection> {
        let (had_permit, version) = self.change(|ledger| {
            let had_permit = ledger.holds(&borrower.permit);
            ledger.give_up(&mut borrower.permit);
            (had_permit, ledger.version())
        });
        let was = borrower.compat.popping;
        self.count_as(borrower, Popping::Yes);
        let mut dropped = None;
        let is_fetcher = borrower.built.as_ref().is_some_and(|built| self.phase(built.key) == Some(Phase::Ready));
        let fetchers = &self.data().compat.fetchers;
        fetchers.update(|count| count + i64::from(is_fetcher));
        let mut pop = || stack.pop(timeout, &mut dropped);
        // No stock step follows in a stack from scratch, and a borrow inside it would inherit nothing.
        let needs_no_parking = stack.native().is_none() && borrower.built.is_none() && self.data().compat.is_unused();
        let popped = if needs_no_parking { pop() } else { self.on_errand(borrower, Errand::Step, pop) };
        fetchers.update(|count| (count - i64::from(is_fetcher)).max(0));
        self.data().compat.pops.update(|pops| pops + 1);
        self.count_as(borrower, was);
        if had_permit {
            self.change(|ledger| ledger.issue(&mut borrower.permit));
        }
        popped.or_else(|thrown| {
            // It may have thrown with a connection in hand.
            self.change(|ledger| ledger.reclaim_lost_since(version));
            let recovered = finally(Err(thrown), || dropped.map_or(Ok(()), |connection| self.push_again(&connection)));
            finally(recovered, || self.slot_freed())
        })
    }

    fn push_again(&self, connection: &Connection) -> Outcome {
        let key = self.claim(&mut Borrower::default(), connection)?;
        key.map_or(Ok(()), |key| self.put_back(connection, key))
    }
}

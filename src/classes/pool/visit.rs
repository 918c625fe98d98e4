//! One caller's way through the pool's steps, from its first to its last.

use std::collections::btree_map::Entry;

use super::Pool;
use crate::classes::connection::Connection;
use crate::engine::{Key, Phase, Turn};
use crate::zend::frames::current_task;
use crate::zend::hint::{likely, unlikely};
use crate::zend::{Outcome, finally};

#[derive(Default)]
pub struct Visit {
    pub turn: Turn,
    /// The connection that was built for this caller, until it is lent.
    pub ready: Option<(Connection, Key)>,
    /// Set once `getConnection()` has come to its last step: the `waitTimeout` in force.
    pub patience: Option<f64>,
    pub has_waited: bool,
    /// The caller builds for a custom stack's waiter, not for itself.
    pub is_restocking: bool,
    /// Connections that came out of the stack and could not be taken.
    pub skipped: u16,
}

impl Visit {
    pub fn restocking() -> Self {
        Self { is_restocking: true, ..Self::default() }
    }

    /// An overridden `pop()` passes its timeout on in whole seconds. This restores the fraction.
    pub fn exact(&self, timeout: Option<f64>) -> Option<f64> {
        self.patience.filter(|exact| Some(exact.ceil()) == timeout).or(timeout)
    }
}

impl Pool {
    /// Runs a method that userland called. If that was an override on its way to `parent::`, this
    /// is the visit that went in there. Otherwise it is a new one, which ends here.
    #[inline(always)]
    pub(super) fn visit<T>(&self, steps: impl FnOnce(&mut Visit) -> Outcome<T>) -> Outcome<T> {
        self.visit_if(|_| true, steps)
    }

    /// As [`Self::visit`], for a borrow from inside another. It may have what the outer one is
    /// owed, but not a slot that the outer one is about to build in.
    #[inline(always)]
    pub(super) fn visit_to_borrow<T>(&self, steps: impl FnOnce(&mut Visit) -> Outcome<T>) -> Outcome<T> {
        self.visit_if(|outer| outer.turn.claim().and_then(|key| self.phase(key)) != Some(Phase::Reserved), steps)
    }

    #[inline(always)]
    fn visit_if<T>(
        &self,
        may_resume: impl Fn(&Visit) -> bool,
        steps: impl FnOnce(&mut Visit) -> Outcome<T>,
    ) -> Outcome<T> {
        self.notice_fork()?;
        let mut visit = Visit::default();
        let is_any_parked = !self.data().delegated.borrow_mut().is_empty();
        let is_delegated = unlikely(is_any_parked) && self.resume_visit(&mut visit, may_resume);
        let outcome = steps(&mut visit);
        if unlikely(is_delegated) {
            self.park_visit(&mut visit);
            return outcome;
        }
        self.end_visit(&mut visit, outcome)
    }

    /// Gives back whatever the visit still holds.
    #[inline(always)]
    pub(super) fn end_visit<T>(&self, visit: &mut Visit, outcome: Outcome<T>) -> Outcome<T> {
        if likely(outcome.is_ok()) && likely(visit.turn.is_over()) && likely(visit.ready.is_none()) {
            return outcome;
        }
        self.abandon_visit(visit, outcome)
    }

    #[cold]
    #[inline(never)]
    fn abandon_visit<T>(&self, visit: &mut Visit, outcome: Outcome<T>) -> Outcome<T> {
        self.give_up_turn(visit);
        let outcome = finally(outcome, || self.put_back_unused(visit.ready.take()));
        finally(outcome, || self.serve_waiters())
    }

    pub(super) fn put_back_unused(&self, ready: Option<(Connection, Key)>) -> Outcome {
        match ready {
            Some((connection, key)) if self.phase(key) == Some(Phase::Ready) => self.put_back(&connection, key),
            _ => Ok(()),
        }
    }

    pub(super) fn give_up_turn(&self, visit: &mut Visit) {
        self.ledger(|ledger| ledger.give_up(&mut visit.turn));
    }

    /// Runs userland code that may come back into the pool as this same caller: an override, or a
    /// logger that borrows. Without the turn it would queue behind itself.
    #[inline(never)]
    pub(super) fn delegate<T>(&self, visit: &mut Visit, call: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let outer = self.park_visit(visit);
        let outcome = call();
        self.resume_visit(visit, |_| true);
        if let Some(mut outer) = outer {
            self.park_visit(&mut outer);
        }
        outcome
    }

    #[cold]
    #[inline(never)]
    fn park_visit(&self, visit: &mut Visit) -> Option<Visit> {
        self.data().delegated.borrow_mut().insert(current_task(), std::mem::take(visit))
    }

    #[cold]
    #[inline(never)]
    fn resume_visit(&self, visit: &mut Visit, may_resume: impl Fn(&Visit) -> bool) -> bool {
        let parked = match self.data().delegated.borrow_mut().entry(current_task()) {
            Entry::Occupied(entry) if may_resume(entry.get()) => entry.remove(),
            _ => return false,
        };
        *visit = parked;
        true
    }
}

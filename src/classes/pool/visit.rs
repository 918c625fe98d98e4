//! One caller's way through the pool's steps, from its first to its last.

use super::Pool;
use crate::classes::connection::Connection;
use crate::engine::{Key, Phase, Turn};
use crate::zend::frames::current_task;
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
        self.notice_fork()?;
        let mut visit = Visit::default();
        let is_delegated = !self.data().delegated.borrow_mut().is_empty() && self.resume_visit(&mut visit);
        let outcome = steps(&mut visit);
        if is_delegated {
            self.park_visit(&mut visit);
            return outcome;
        }
        self.end_visit(&mut visit, outcome)
    }

    /// Gives back whatever the visit still holds.
    #[inline(always)]
    pub(super) fn end_visit<T>(&self, visit: &mut Visit, outcome: Outcome<T>) -> Outcome<T> {
        if outcome.is_ok() && visit.turn.is_over() && visit.ready.is_none() {
            return outcome;
        }
        self.abandon_visit(visit, outcome)
    }

    #[cold]
    #[inline(never)]
    fn abandon_visit<T>(&self, visit: &mut Visit, mut outcome: Outcome<T>) -> Outcome<T> {
        self.give_up_turn(visit);
        if let Some((unused, key)) = visit.ready.take().filter(|(_, key)| self.phase(*key) == Some(Phase::Ready)) {
            outcome = finally(outcome, || self.put_back(&unused, key));
        }
        finally(outcome, || self.serve_waiters())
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
        self.resume_visit(visit);
        if let Some(mut outer) = outer {
            self.park_visit(&mut outer);
        }
        outcome
    }

    #[inline(never)]
    fn park_visit(&self, visit: &mut Visit) -> Option<Visit> {
        self.data().delegated.borrow_mut().insert(current_task(), std::mem::take(visit))
    }

    #[inline(never)]
    fn resume_visit(&self, visit: &mut Visit) -> bool {
        let parked = self.data().delegated.borrow_mut().remove(&current_task());
        parked.map(|parked| *visit = parked).is_some()
    }
}

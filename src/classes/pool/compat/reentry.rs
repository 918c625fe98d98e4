//! Userland code that the pool calls may call the pool in turn, and is then the same caller.

use crate::classes::connection::Connection;
use crate::classes::pool::Pool;
use crate::classes::pool::borrower::Borrower;
use crate::engine::{NEVER, Nanos};
use crate::zend::Outcome;
use crate::zend::frames::current_task;

/// Why a borrower is in userland code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Errand {
    /// An override of `getConnection()`. The parent's method goes on with this borrower.
    Borrow,
    /// An override of a step. The stock steps go on with this borrower.
    Step,
    /// Anything else, such as the logger.
    Aside,
}

pub struct Parked(Borrower, Errand);

impl Pool {
    /// `getConnection()` on the general path.
    #[inline(never)]
    pub(in crate::classes::pool) fn begin_borrow(&self) -> Outcome<Connection> {
        self.notice_fork()?;
        // Once the override has its connection, a further call is another borrow.
        let is_served =
            |borrower: &Borrower| borrower.lent.as_ref().is_some_and(|(_, loan)| self.loan_at(loan.key) == Some(*loan));
        match self.unpark(|Parked(borrower, errand)| *errand == Errand::Borrow && !is_served(borrower)) {
            Some(parked) => self.resume(parked, |borrower| self.get_connection_as(borrower)),
            None => self.serve_borrower(Borrower::default(), |borrower| self.get_connection_as(borrower)),
        }
    }

    pub(super) fn get_connection_as(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        self.inherit(borrower);
        let built = if borrower.built.is_some() { self.lend_built(borrower)? } else { None };
        built.map_or_else(|| self.get_connection(borrower), Ok)
    }

    /// A borrow from inside another would queue behind itself, so it gets what the outer one is owed.
    /// That does not go for a slot which the outer one is about to build in.
    pub(super) fn inherit(&self, borrower: &mut Borrower) {
        if let Some(mut outer) = self.unpark(|_| borrower.permit.is_empty()) {
            if self.ledger(|ledger| ledger.reservation(&outer.0.permit)).is_none() {
                std::mem::swap(&mut borrower.permit, &mut outer.0.permit);
                std::mem::swap(&mut borrower.built, &mut outer.0.built);
            }
            let _none = self.park(outer);
        }
    }

    /// When the borrow or the shutdown ends that this task is in the middle of.
    pub(in crate::classes::pool) fn limit_of_task(&self) -> Nanos {
        let parked = self.data().compat.parked.borrow();
        let own = (!parked.is_empty()).then(current_task).and_then(|task| parked.get(&task));
        own.and_then(|parked| parked.0.patience).map_or(NEVER, |patience| patience.deadline)
    }

    /// Runs a step that userland called. If that was an override on its way to `parent::`, this is the
    /// borrower that went in there. Otherwise it is a new one, which ends here.
    pub(in crate::classes::pool) fn as_step<T>(&self, step: impl FnOnce(&mut Borrower) -> Outcome<T>) -> Outcome<T> {
        self.notice_fork()?;
        match self.unpark(|Parked(_, errand)| *errand != Errand::Aside) {
            Some(parked) => self.resume(parked, step),
            None => self.serve_borrower(Borrower::default(), step),
        }
    }

    fn resume<T>(&self, mut parked: Parked, step: impl FnOnce(&mut Borrower) -> Outcome<T>) -> Outcome<T> {
        let was_in_override = std::mem::replace(&mut parked.0.compat.is_in_override, true);
        let outcome = step(&mut parked.0);
        parked.0.compat.is_in_override = was_in_override;
        let _none = self.park(parked);
        outcome
    }

    /// Runs userland code that is no step of the borrow, but may borrow too.
    pub(in crate::classes::pool) fn aside<T>(&self, borrower: &mut Borrower, call: impl FnOnce() -> T) -> T {
        self.on_errand(borrower, Errand::Aside, call)
    }

    pub(super) fn on_errand<T>(&self, borrower: &mut Borrower, errand: Errand, call: impl FnOnce() -> T) -> T {
        let outer = self.park(Parked(std::mem::take(borrower), errand));
        let outcome = call();
        let ours = outer.map_or_else(|| self.unpark(|_| true), |outer| self.park(outer));
        *borrower = ours.map(|parked| parked.0).unwrap_or_default();
        outcome
    }

    fn park(&self, parked: Parked) -> Option<Parked> {
        self.data().compat.is_any_parked.set(true);
        self.data().compat.parked.borrow_mut().insert(current_task(), parked)
    }

    fn unpark(&self, is_wanted: impl FnOnce(&Parked) -> bool) -> Option<Parked> {
        let compat = &self.data().compat;
        let (task, mut parked) = ((!compat.is_unused()).then(current_task)?, compat.parked.borrow_mut());
        let unparked = if is_wanted(parked.get(&task)?) { parked.remove(&task) } else { None };
        compat.is_any_parked.set(!parked.is_empty());
        unparked
    }
}

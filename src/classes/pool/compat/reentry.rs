//! Userland code that the pool calls may call the pool in turn, and is then the same caller.

use crate::classes::connection::Connection;
use crate::classes::pool::Pool;
use crate::classes::pool::borrower::Borrower;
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
        let Some(Parked(mut outer, errand)) = self.unpark(|_| true) else {
            return self.serve_borrower(Borrower::default(), |borrower| self.get_connection(borrower));
        };
        if errand == Errand::Borrow {
            return self.resume(Parked(outer, errand), |borrower| self.get_connection(borrower));
        }
        // A borrow from inside another would queue behind itself, so it gets what the outer one is
        // owed. That does not go for a slot which the outer one is about to build in.
        let mut inner = Borrower::default();
        if self.ledger(|ledger| ledger.reservation(&outer.permit)).is_none() {
            (inner.permit, inner.built) = (std::mem::take(&mut outer.permit), outer.built.take());
        }
        let _none = self.park(Parked(outer, errand));
        self.serve_borrower(inner, |inner| self.lend_built(inner)?.map_or_else(|| self.get_connection(inner), Ok))
    }

    /// Runs a step that userland called. If that was an override on its way to `parent::`, this is the
    /// borrower that went in there. Otherwise it is a new one, which ends here.
    pub(in crate::classes::pool) fn as_step<T>(&self, step: impl FnOnce(&mut Borrower) -> Outcome<T>) -> Outcome<T> {
        self.notice_fork()?;
        match self.unpark(|errand| errand != Errand::Aside) {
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
        self.data().compat.parked.borrow_mut().insert(current_task(), parked)
    }

    fn unpark(&self, is_wanted: impl FnOnce(Errand) -> bool) -> Option<Parked> {
        let mut parked = self.data().compat.parked.borrow_mut();
        let task = (!parked.is_empty()).then(current_task)?;
        if is_wanted(parked.get(&task)?.1) { parked.remove(&task) } else { None }
    }
}

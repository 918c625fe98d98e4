//! One caller's way to a connection. `steps.rs` has the manual's four steps, and this file the beginning and the end.

mod building;
mod compat;
mod connecting;
mod falling_back;
mod filling;
mod housekeeper;
mod judging;
mod lending;
mod patience;
mod paused;
mod permit;
mod refusing;
mod state;
mod steps;
mod waiting;

pub use building::run_builder;
pub use connecting::{Wishes, borrow_connected};
pub use filling::{fill_to, refill};
pub use housekeeper::Housekeeper;
pub use patience::Patience;
pub use paused::Paused;
use paused::Reentry;
use state::State;
pub use steps::get_connection;

use super::{Pool, gates, queue};
use crate::engine::{Reason, Refusal};
use crate::exceptions::refuse;
use crate::os::fork;
use crate::zend::{Outcome, finally};

/// One that may get a permit must end in [`Self::serve`]. It cannot clean up as it is dropped, because that calls PHP.
pub struct Borrow<'a> {
    pool: &'a Pool,
    state: State,
}

impl<'a> Borrow<'a> {
    pub fn new(pool: &'a Pool) -> Self {
        Self { pool, state: State::default() }
    }

    pub fn pool(&self) -> &'a Pool {
        self.pool
    }

    /// Runs a step that userland called. If that was an override on its way to `parent::`, this is the
    /// borrow that went in there. Otherwise it is a new one, which ends here.
    pub fn as_step<T>(pool: &'a Pool, step: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        match pool.paused().unpause(|_, reentry| reentry != Reentry::Unrelated) {
            Some(paused) => Self::resume(pool, paused, step),
            None => Self::new(pool).serve(step),
        }
    }

    /// Runs userland code that is no step of the borrow, but may borrow too.
    pub fn paused_for<T>(&mut self, call: impl FnOnce() -> T) -> T {
        self.paused_as(Reentry::Unrelated, call)
    }

    fn paused_as<T>(&mut self, reentry: Reentry, call: impl FnOnce() -> T) -> T {
        self.pool.paused().during(&mut self.state, reentry, call)
    }

    /// Runs a step for one that has been unpaused, and pauses it again.
    fn resume<T>(pool: &'a Pool, (state, reentry): (State, Reentry), step: impl FnOnce(&mut Self) -> T) -> T {
        let mut borrow = Self { pool, state };
        let was_in_override = std::mem::replace(&mut borrow.state.is_in_override, true);
        let outcome = step(&mut borrow);
        borrow.state.is_in_override = was_in_override;
        let _none = pool.paused().pause((borrow.state, reentry));
        outcome
    }

    /// Runs `steps`, and then gives back whatever the caller still holds.
    fn serve<T>(mut self, steps: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let (outcome, pool) = (steps(&mut self), self.pool);
        if self.state.is_settled() && outcome.is_ok() && !queue::may_have_waiters(pool) && !pool.gates().is_host_wide()
        {
            return outcome;
        }
        let has_failed = outcome.is_err();
        finally(outcome, || self.settle(has_failed))
    }

    fn settle(mut self, has_failed: bool) -> Outcome {
        let (pool, is_same_process) = (self.pool, fork::Flag::raised());
        self.end_permit();
        self.stop_sleeping();
        if let Some(wait) = self.state.wait.take().filter(|wait| wait.was_suspended) {
            pool.books().count(|counters| counters.end_wait(wait.seconds));
        }
        let settled = finally(gates::return_probe(pool, self.state.probe), || self.replace_built(None));
        let settled = finally(settled, || queue::serve(pool)).and_then(|()| gates::watch_host(pool));
        // Waking others may run userland code, and after a fork there the connection is the parent's.
        if self.state.lent.is_some() && !has_failed && !is_same_process.get() {
            return settled.and_then(|()| Err(refuse(Refusal::Cancelled)));
        }
        debug_assert!(self.state.permit.is_empty() && self.state.built.is_none(), "it has given everything back");
        match self.state.lent.filter(|(_, loan)| (has_failed || settled.is_err()) && pool.books().is_current(*loan)) {
            Some((connection, loan)) => finally(settled, || pool.in_hand(&connection, loan.key).evict(Reason::Error)),
            None => settled,
        }
    }
}

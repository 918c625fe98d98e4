//! A failed build need not fail its borrower.

use super::Pool;
use super::borrower::Borrower;
use super::state::Details;
use crate::classes::connection::Connection;
use crate::engine::{NEVER, Obstacle, Phase, Slot};
use crate::exceptions::catch_error;
use crate::zend::frames::current_task;
use crate::zend::{Object, Outcome, Thrown, finally, for_all, rethrow};

impl Pool {
    pub(super) fn build_or_fall_back(&self, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
        self.call_create_and_pop(borrower).map(Some).or_else(|thrown| self.fall_back(borrower, thrown))
    }

    /// An idle connection that is connected will do. `None` means: wait, and try again.
    pub(super) fn fall_back(&self, borrower: &mut Borrower, thrown: Thrown) -> Outcome<Option<Connection>> {
        if !std::mem::take(&mut borrower.has_failed_build) {
            return Err(thrown);
        }
        let error = catch_error(thrown)?;
        let lent = self
            .lend_connected(borrower)?
            .map_or_else(|| self.borrow_own_held(borrower, |_| true), |lent| Ok(Some(lent)))?;
        if lent.is_none() && !self.is_in_grace()? && !self.can_wait_for_borrowed(borrower)? {
            return Err(rethrow(error));
        }
        borrower.obstacle = Obstacle::Outage;
        self.aside(borrower, || self.log_failed_build(&error)).map(|()| lent)
    }

    /// The server may only be full. The breaker then spaces out the caller's further attempts.
    fn can_wait_for_borrowed(&self, borrower: &mut Borrower) -> Outcome<bool> {
        // It may have passed on what it borrowed itself, but it must not wait for ever on that chance.
        let (task, has_time_out) = (Some(current_task()), self.patience_of(borrower)?.deadline != NEVER);
        let is_anothers = |slot: &Slot<Details>| match slot.phase() {
            Phase::Lent => slot.details.borrower != task || (has_time_out && slot.details.holder != task),
            phase => matches!(phase, Phase::Checking | Phase::Held),
        };
        Ok(!borrower.never_waits
            && self.rules()?.has_breaker()
            && self.ledger(|ledger| ledger.slots().any(|(_, slot)| is_anothers(slot)))
            && self.stack()?.with_queue().map_or(Ok(false), |queue| queue.can_wait_here())?)
    }

    pub(super) fn log_failed_build(&self, error: &Object) -> Outcome {
        self.log_error("Error while creating a connection", error)
    }

    /// An idle connection that is not connected would only fail in the same way, so those are set aside.
    fn lend_connected(&self, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
        // Meanwhile the borrower has no use for room, and must not keep that from others too.
        self.change(|ledger| ledger.give_up(&mut borrower.permit));
        let mut held = Vec::new();
        let sorted = self.keys().into_iter().try_for_each(|key| {
            let Some(connection) = self.connection_at(key).filter(|_| self.change(|ledger| ledger.inspect(key))) else {
                return Ok(());
            };
            held.push((connection.clone(), key));
            if connection.is_connected()? {
                held.pop();
                self.put_back(&connection, key)?;
            }
            Ok(())
        });
        let lent = sorted.and_then(|()| match self.ledger(|ledger| ledger.count(Phase::Idle)) {
            0 => Ok(None),
            _ => {
                self.change(|ledger| ledger.issue(&mut borrower.permit));
                self.call_clear_expired_and_pop(borrower)
            }
        });
        finally(lent, || for_all(held, |(connection, key)| self.put_back(&connection, key)))
    }
}

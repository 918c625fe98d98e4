//! `release()`: a connection comes back, to be stored or evicted.

use super::Pool;
use super::reset::Complaint;
use crate::classes::connection::Connection;
use crate::classes::enums::State;
use crate::classes::options::{MAX_SIZE, MAX_USES, PING_AFTER};
use crate::engine::{Key, Phase, Reason, Returned, is_worn_out};
use crate::zend::clock::Moment;
use crate::zend::{Outcome, Thrown, finally};

impl Pool {
    pub(super) fn release(&self, connection: &Connection) -> Outcome {
        self.notice_fork()?;
        let Some((key, returned)) = self.take_back(connection)? else {
            return Ok(());
        };
        let mut complaint = None;
        let fault = self.judge(connection, key, returned, &mut complaint);
        self.store_unless((fault, complaint), connection, key, returned)
    }

    /// For a connection that the pool has taken back and judged.
    pub(super) fn store_unless(
        &self,
        (fault, complaint): (Outcome<Option<Reason>>, Complaint),
        connection: &Connection,
        key: Key,
        returned: Returned,
    ) -> Outcome {
        let fault = fault
            .and_then(|fault| fault.map_or_else(|| self.make_inactive(connection, key, returned), |it| Ok(Some(it))));
        match fault.map_err(|thrown| self.evict_after(thrown, connection, key, Reason::Error))? {
            _ if self.phase(key) == Some(Phase::Overdue) => Ok(()),
            Some(Reason::MaxUses) => self.evict_and_log(connection, key, Reason::MaxUses),
            Some(reason) => finally(self.evict(connection, key, reason), || {
                complaint.map_or(Ok(()), |(what, error)| self.log_error(what, &error))
            }),
            None if returned == Returned::NewForBorrower => {
                self.change(|ledger| ledger.keep_ready(key)).or_else(|reason| self.evict(connection, key, reason))
            }
            None => finally(self.put_back(connection, key), || self.serve_waiters()),
        }
    }

    /// Says why the connection has to go, if it does. One from a borrower is reset.
    fn judge(
        &self,
        connection: &Connection,
        key: Key,
        returned: Returned,
        complaint: &mut Complaint,
    ) -> Outcome<Option<Reason>> {
        if self.call_is_reach_max_uses(connection)? {
            return Ok(Some(Reason::MaxUses));
        }
        if connection.is_in(State::Abandoned)? {
            return Ok(Some(Reason::Abandoned));
        }
        if returned == Returned::FromBorrower && self.is_host_wide() && self.must_yield(&self.stack()?)? {
            return Ok(Some(Reason::Yielded));
        }
        if returned == Returned::FromBorrower { self.reset(connection, key, complaint) } else { Ok(None) }
    }

    /// Says why not, if the stack has no room for it.
    fn make_inactive(&self, connection: &Connection, key: Key, returned: Returned) -> Outcome<Option<Reason>> {
        connection.set_state(State::Inactive)?;
        if returned == Returned::NewForBorrower {
            return Ok(None);
        }
        let (options, stack) = (self.options()?, self.stack()?);
        if options.number(&PING_AFTER)? > 0.0 {
            self.details(key, |details| details.since = Moment::now().monotonic);
        }
        Ok(self.is_full(&stack, options.int(&MAX_SIZE)?)?.then_some(Reason::StackFull))
    }

    pub(super) fn is_worn_out(&self, connection: &Connection) -> Outcome<bool> {
        Ok(is_worn_out(connection.uses()?, self.options()?.int(&MAX_USES)?))
    }

    /// Makes idle a connection that the pool is holding, or evicts it if it was marked meanwhile.
    pub(super) fn put_back(&self, connection: &Connection, key: Key) -> Outcome {
        match self.change(|ledger| ledger.store(key)) {
            Ok(true) => self.push(connection, key),
            Ok(false) => Ok(()),
            Err(reason) => self.evict(connection, key, reason),
        }
    }

    /// For a connection that the ledger already has as stacked: a waiter may get it during the call.
    pub(super) fn push(&self, connection: &Connection, key: Key) -> Outcome {
        let pushed = self.stack().and_then(|stack| stack.push(connection));
        let place = pushed.map_err(|thrown| self.give_up_on_push(thrown, connection, key))?;
        self.details(key, |details| details.place = place);
        Ok(())
    }

    /// Nobody can say whether the stack has the connection, so it goes, unless it has come out again.
    fn give_up_on_push(&self, thrown: Thrown, connection: &Connection, key: Key) -> Thrown {
        let is_unclaimed = matches!(self.phase(key), Some(Phase::Idle | Phase::Ready));
        if matches!(self.phase(key), None | Some(Phase::Closing)) {
            // It was dropped during the push, and counted as left in the stack.
            self.count_swept();
        } else if !self.change(|ledger| ledger.doubt_push(key)) {
            return thrown;
        }
        let evicted = finally(Err::<(), _>(thrown), || {
            if is_unclaimed { self.evict(connection, key, Reason::Error) } else { Ok(()) }
        });
        finally(finally(evicted, || self.count_leftovers()), || self.serve_waiters())
            .expect_err("it began as an exception")
    }
}

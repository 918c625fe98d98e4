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
        let mut is_held = false;
        let fault = fault.and_then(|fault| match fault {
            None => {
                connection.set_state(State::Inactive)?;
                is_held = returned == Returned::FromBorrower && self.must_hold_back(connection)?;
                self.find_room(key, returned, is_held)
            }
            fault => Ok(fault),
        });
        let stored = match fault.map_err(|thrown| self.evict_after(thrown, connection, key, Reason::Error))? {
            _ if self.phase(key) == Some(Phase::Overdue) => Ok(()),
            Some(Reason::MaxUses) => self.evict_and_log(connection, key, Reason::MaxUses),
            Some(reason) => self.evict(connection, key, reason),
            None if returned == Returned::NewForBorrower => {
                self.change(|ledger| ledger.keep_ready(key)).or_else(|reason| self.evict(connection, key, reason))
            }
            None if is_held => self.hold_back(connection, key),
            None => finally(self.put_back(connection, key), || self.serve_waiters()),
        };
        let Some(complaint) = complaint else { return stored };
        finally(stored, || self.warn(complaint, None))
    }

    /// Says why the connection has to go, if it does. One from a borrower is reset.
    fn judge(
        &self,
        connection: &Connection,
        key: Key,
        returned: Returned,
        complaint: &mut Complaint,
    ) -> Outcome<Option<Reason>> {
        let is_used = returned == Returned::FromBorrower;
        let is_worn_out = self.call_is_reach_max_uses(connection)?;
        if !is_worn_out && connection.is_in(State::Abandoned)? {
            return Ok(Some(Reason::Abandoned));
        }
        let must_yield = !is_worn_out && is_used && self.is_host_wide() && self.must_yield(&self.stack()?)?;
        let due = is_worn_out.then_some(Reason::MaxUses).or(must_yield.then_some(Reason::Yielded));
        if !is_used || (due.is_some() && connection.ready_made().is_none()) {
            return Ok(due);
        }
        // A ready-made connection is reset all the same, to tell of a lost write. And its holder may still read.
        due.into_iter().for_each(|reason| self.change(|ledger| ledger.mark(key, reason)));
        let fault = self.reset(connection, key, complaint)?;
        Ok(if fault.is_none() && self.must_hold_back(connection)? { None } else { fault.or(due) })
    }

    /// Says why not, if the stack has no room for it.
    fn find_room(&self, key: Key, returned: Returned, is_held: bool) -> Outcome<Option<Reason>> {
        if returned == Returned::NewForBorrower {
            return Ok(None);
        }
        let (options, stack) = (self.options()?, self.stack()?);
        if options.number(&PING_AFTER)? > 0.0 {
            self.details(key, |details| details.since = Moment::now().monotonic);
        }
        Ok((!is_held && self.is_full(&stack, options.int(&MAX_SIZE)?)?).then_some(Reason::StackFull))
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

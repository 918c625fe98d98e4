//! A borrow's right to one connection: getting it, using it, and giving it up.

#![expect(clippy::disallowed_methods, reason = "it changes the ledger")]

use super::Borrow;
use crate::connection::Connection;
use crate::engine::{self, Admission, Key, Obstacle, Reason, Refusal};
use crate::exceptions::{POOL_EXCEPTION, refuse};
use crate::options::BORROW_TRACE_DEPTH;
use crate::pool::gates::{self, outage};
use crate::pool::{queue, total};
use crate::stack::Stack;
use crate::zend::Outcome;
use crate::zend::clock::Moment;

impl Borrow<'_> {
    /// Asks the engine what comes next, and throws a refusal.
    pub(super) fn admit(&mut self, has_looked: bool) -> Outcome<Admission> {
        let pool = self.pool;
        pool.gates().notice_change_of_user();
        outage::count_overdue_builds(pool)?;
        total::believe(pool)?;
        let (rules, demand) = (gates::rules(pool)?, queue::demand(pool, &pool.stack()?)?);
        let step = pool.books().decide(&rules, self.state.arrival(), |ledger, gates| {
            engine::admit(ledger, &mut self.state.permit, &demand, gates, has_looked)
        });
        match step {
            Admission::Take => {}
            Admission::Build(probe) => {
                self.state.probe = probe.or(self.state.probe);
                self.stop_sleeping();
            }
            Admission::Wait(obstacle) => {
                self.state.obstacle = obstacle;
                if let Some(error) = pool.gates().host_error().filter(|_| obstacle == Obstacle::NoPlace) {
                    return Err(POOL_EXCEPTION.throw(error));
                }
            }
            Admission::Refuse(refusal) => return Err(self.refuse(refusal)),
        }
        Ok(step)
    }

    /// One that was about to build has lost its slot in the child, and others may have the room.
    pub(super) fn admit_again_if_forked(&mut self) -> Outcome {
        let is_void = self.pool.ledger(|ledger| ledger.permits().is_void(&self.state.permit));
        if !is_void || matches!(self.admit(true)?, Admission::Build(_)) {
            return Ok(());
        }
        Err(refuse(Refusal::Cancelled))
    }

    /// For a build ahead of demand. Returns what is in its way, if anything is.
    pub(super) fn admit_filler(&mut self, stack: &Stack, target: i64) -> Outcome<Option<Obstacle>> {
        let (rules, demand) = (gates::rules(self.pool)?, queue::demand(self.pool, stack)?);
        let admitted = self.pool.books().decide(&rules, None, |ledger, gates| {
            engine::admit_filler(ledger, &mut self.state.permit, &demand, gates, target)
        });
        Ok(admitted.map(|probe| self.state.probe = probe).err())
    }

    /// False if that would pass somebody who waits.
    pub(super) fn try_for_permit(&mut self) -> Outcome<bool> {
        self.refuse_if_shut_down()?;
        let demand = queue::demand(self.pool, &self.pool.stack()?)?;
        Ok(self.pool.books().change(|ledger| engine::try_issue(ledger, &mut self.state.permit, &demand)))
    }

    pub(super) fn has_permit(&self) -> bool {
        self.pool.ledger(|ledger| ledger.permits().has(&self.state.permit))
    }

    /// For a caller whose turn it is known to be.
    pub(super) fn get_permit(&mut self) {
        self.pool.books().change(|ledger| ledger.issue(&mut self.state.permit));
    }

    /// It wakes nobody.
    pub(super) fn end_permit(&mut self) {
        self.pool.books().change(|ledger| ledger.give_up(&mut self.state.permit));
    }

    /// For a caller that is about to wait.
    pub(super) fn pass_permit_on(&mut self) -> Outcome {
        if self.state.permit.is_empty() {
            return Ok(());
        }
        self.end_permit();
        queue::serve(self.pool)
    }

    /// For a connection that has come out of the stack. False if somebody else is at work on it.
    pub(super) fn take_slot(&mut self, key: Key) -> bool {
        self.pool.books().change(|ledger| ledger.take(key, &mut self.state.permit))
    }

    /// The same for one that counts as lent, because userland has pushed it by itself.
    pub(super) fn take_pushed_slot(&mut self, key: Key) -> bool {
        self.pool
            .books()
            .change(|ledger| ledger.at(key).take_back_from_stack() && ledger.take(key, &mut self.state.permit))
    }

    /// For a connection that was held back, and so was not in the stack.
    pub(super) fn take_held_slot(&mut self, key: Key) {
        self.pool.books().change(|ledger| {
            ledger.issue(&mut self.state.permit);
            ledger.claim(&mut self.state.permit, key);
        });
    }

    /// It keeps the permit.
    pub(super) fn leave_slot(&mut self) {
        self.pool.books().change(|ledger| ledger.drop_claim(&mut self.state.permit));
    }

    /// This uses up the permit. It says why not, if the connection must be dropped instead.
    pub(super) fn record_loan(&mut self, connection: &Connection, key: Key, now: Moment) -> Outcome<Option<Reason>> {
        let pool = self.pool;
        let depth =
            pool.in_hand(connection, key).or_evict(pool.options().and_then(|it| it.int(&BORROW_TRACE_DEPTH)))?;
        let loan = pool.books().change(|ledger| {
            let (loan, details) = ledger.lend(key, &mut self.state.permit)?;
            details.begin_loan(now.monotonic);
            details.site.record(pool, depth);
            Ok(loan)
        });
        Ok(loan.map(|loan| self.state.lent = Some((connection.clone(), loan))).err())
    }
}

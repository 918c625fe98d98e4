//! `getConnection()`: the manual's four steps.

use super::Pool;
use super::borrower::Borrower;
use super::serve::pass_on_lifo;
use crate::classes::connection::Connection;
use crate::classes::options::MAX_WAIT;
use crate::engine::{Obstacle, Step, refuse_waiter};
use crate::zend::Outcome;

impl Pool {
    pub(super) fn get_connection(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        self.borrow_without_waiting(borrower)?.map_or_else(|| self.wait_or_throw(borrower), Ok)
    }

    /// A waiter takes these steps too, each time that it is woken.
    pub(super) fn borrow_without_waiting(&self, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
        self.do_chores(borrower)?;
        // On another connection it would wait for a lock of its own.
        if let Some(connection) = self.borrow_own_held(borrower, Connection::locks_others_out)? {
            return Ok(Some(connection));
        }
        // 1. Below minSize, build a new one. Or wait, if earlier callers are owed all that is free.
        match self.admit(borrower, false)? {
            Step::Build(_) => return self.build_or_fall_back(borrower),
            Step::Take => {}
            _ => return self.borrow_held(borrower),
        }
        self.take_or_build(borrower)
    }

    fn take_or_build(&self, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
        // 2. Take an idle one, and evict the expired on the way.
        if let Some(connection) = self.call_clear_expired_and_pop(borrower)? {
            return Ok(Some(connection));
        }
        // 3. Below maxSize, build a new one.
        match self.admit(borrower, true)? {
            Step::Build(_) => self.build_or_fall_back(borrower),
            _ => self.borrow_held(borrower),
        }
    }

    fn wait_or_throw(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        // 4. Wait for one, or throw.
        self.step_aside(borrower)?;
        self.refuse_if_queue_is_full(borrower)?;
        self.call_pop_to_wait(borrower)
    }

    /// For a caller that began on the warm path, and has passed over an idle connection.
    pub(super) fn go_on_from_second_step(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        pass_on_lifo(&self.options()?, &self.stack()?)?;
        self.take_or_build(borrower)?.map_or_else(|| self.wait_or_throw(borrower), Ok)
    }

    pub(super) fn clear_expired_and_pop(&self, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
        while let Some(idle) = self.pop_idle(borrower, None)? {
            if let Some(connection) = self.lend_if_healthy(borrower, idle)? {
                return Ok(Some(connection));
            }
        }
        Ok(None)
    }

    pub(super) fn create_and_pop(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        self.admit_again_if_forked(borrower)?;
        // A subclass can start here, and the new connection is still the caller's.
        self.change(|ledger| ledger.issue(&mut borrower.permit));
        self.call_create_connection(borrower)?;
        self.call_pop(borrower)
    }

    /// Asks the engine what the borrower does next, and throws a refusal.
    pub(super) fn admit(&self, borrower: &mut Borrower, has_looked: bool) -> Outcome<Step> {
        self.notice_change_of_user();
        self.count_overdue_builds()?;
        self.call_total_count()?;
        let (rules, demand, arrival) = (self.rules()?, self.demand(&self.stack()?)?, borrower.arrival());
        let step = self
            .decide(&rules, arrival, |ledger, gates| ledger.admit(&mut borrower.permit, &demand, gates, has_looked));
        match step {
            Step::Take => {}
            Step::Build(probe) => {
                borrower.probe = probe.or(borrower.probe);
                self.stop_sleeping(borrower);
            }
            Step::Wait(obstacle) => {
                borrower.obstacle = obstacle;
                if obstacle == Obstacle::NoPlace {
                    self.refuse_if_host_is_in_trouble()?;
                }
            }
            Step::Refuse(refusal) => return Err(self.refuse(borrower, refusal)),
        }
        Ok(step)
    }

    fn refuse_if_queue_is_full(&self, borrower: &mut Borrower) -> Outcome {
        let (max_wait, stack) = (self.options()?.int(&MAX_WAIT)?, self.stack()?);
        let refusal = refuse_waiter(
            max_wait,
            || Ok(self.waiting_count(&stack)?.saturating_add(self.waiting_elsewhere())),
            || stack.count(),
        )?;
        refusal.map_or(Ok(()), |refusal| Err(self.refuse(borrower, refusal)))
    }
}

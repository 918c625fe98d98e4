//! Housekeeping: `maintain()`, and the timer that calls it.

use super::Pool;
use super::borrower::Borrower;
use super::class::MAINTAIN;
use crate::classes::connection::Connection;
use crate::classes::enums::Heartbeat;
use crate::classes::options::{HEARTBEAT, MAX_SIZE, MIN_SIZE, TIMER_INTERVAL};
use crate::engine::{Key, NEVER, Phase, Reason, SECOND};
use crate::exceptions::{catch_error, for_all_until_cancelled, report_uncaught};
use crate::zend::clock::Moment;
use crate::zend::frames::current_task;
use crate::zend::{Callback, Object, Outcome, Value, check, finally};

impl Pool {
    pub(super) fn start_timer(&self) -> Outcome {
        let (interval, stack) = (self.options()?.int(&TIMER_INTERVAL)?, self.stack()?);
        if interval <= 0 || !stack.has_timer() || self.is_shut_down() {
            return Ok(());
        }
        stack.start_timer(Callback::new(&self.weak()?, tick)?.into_closure(), interval)
    }

    /// Passes may overlap, so that one which is stuck in a connection holds up no other. Each keeps
    /// off the connections that another has in hand.
    pub(super) fn maintain(&self) -> Outcome {
        self.notice_fork()?;
        let (maintainers, task) = (&self.data().maintainers, current_task());
        if maintainers.borrow().contains(&task) {
            return Ok(());
        }
        maintainers.borrow_mut().push(task);
        let outcome = self.make_rounds();
        maintainers.borrow_mut().retain(|other| *other != task);
        outcome
    }

    fn make_rounds(&self) -> Outcome {
        self.catch_up()?;
        // If maxSize has grown, waiters should not have to sit through the pings.
        self.forget_overridden_total();
        self.serve_waiters()?;
        let visit = |wanted: Phase, step: fn(&Self, &Connection, Key) -> Outcome| {
            for_all_until_cancelled(self.keys(), |key| match self.connection_at(key) {
                Some(connection) if self.phase(key) == Some(wanted) => step(self, &connection, key),
                _ => Ok(()),
            })
        };
        let steps: [&dyn Fn() -> Outcome; 4] = [
            &|| self.yield_idle(),
            &|| visit(Phase::Lent, Self::warn_if_overdue),
            &|| self.with_one_sweep(|| visit(Phase::Idle, Self::inspect)),
            &|| if self.is_shut_down() { Ok(()) } else { self.refill() },
        ];
        for_all_until_cancelled(steps, |step| step())
    }

    /// For a pool that `pool()` has made. With no timer and no `driverTimeout`, its idle surplus expires
    /// and `waitTimeout` bounds each borrow.
    pub fn look_after_itself(&self) {
        self.data().next_sweep.set(Some(0));
        self.data().warm_until.set(0);
    }

    pub(super) fn is_ready_made(&self) -> bool {
        self.data().next_sweep.get().is_some()
    }

    /// What a borrow does first, because nothing else may ever come to do it.
    pub(super) fn do_chores(&self, borrower: &mut Borrower) -> Outcome {
        let data = self.data();
        if data.warm_until.get() == NEVER {
            return Ok(());
        }
        let now = Moment::now().monotonic;
        let is_sweep_due = data.next_sweep.get().is_some_and(|due| now >= due);
        if is_sweep_due {
            data.next_sweep.set(Some(now + SECOND));
        }
        if is_sweep_due || !data.held.is_empty() || !data.destroyed_leases.borrow().is_empty() {
            self.limit_of_borrow(borrower)?;
            self.aside(borrower, || {
                self.take_back_unreported()?;
                if is_sweep_due { self.with_one_sweep(|| self.close_expired_surplus()) } else { Ok(()) }
            })?;
        }
        data.warm_until.set(if data.held.is_empty() { data.next_sweep.get().unwrap_or(NEVER) } else { 0 });
        Ok(())
    }

    /// Under `lifo`, light traffic never reaches the bottom of the stack.
    fn close_expired_surplus(&self) -> Outcome {
        for_all_until_cancelled(self.keys(), |key| {
            let options = self.options()?;
            let min_size = options.int(&MIN_SIZE)?;
            let is_spare = self.ledger(|ledger| ledger.count(Phase::Idle) > 1 && ledger.surplus(min_size) > 0);
            let Some(connection) = self.connection_at(key).filter(|_| is_spare && self.phase(key) == Some(Phase::Idle))
            else {
                return Ok(());
            };
            match self.expiry(&connection, key, &options, Moment::now())? {
                // A getter may have let somebody borrow it.
                Some(reason) if self.phase(key) == Some(Phase::Idle) => self.evict_and_log(&connection, key, reason),
                _ => Ok(()),
            }
        })
    }

    /// The connection keeps its place in the stack meanwhile, and no borrower can have it.
    fn inspect(&self, connection: &Connection, key: Key) -> Outcome {
        if !self.change(|ledger| ledger.inspect(key)) {
            return Ok(());
        }
        let examined = self.options().and_then(|options| {
            let expiry = self.expiry(connection, key, &options, Moment::now())?;
            let (max_size, wants_ping) = (options.int(&MAX_SIZE)?, options.is_case(&HEARTBEAT, Heartbeat::Intervals)?);
            let is_surplus = self.ledger(|ledger| ledger.surplus(max_size)) > 0;
            Ok((expiry.or(is_surplus.then_some(Reason::StackFull)), wants_ping))
        });
        match examined {
            Ok((Some(reason), _)) => self.evict_and_log(connection, key, reason),
            Ok((None, wants_ping)) if wants_ping || self.is_in_doubt(key) => {
                self.check_idle(connection, key, wants_ping)
            }
            Ok((None, _)) => self.end_inspection(connection, key),
            Err(thrown) => Err(self.evict_after(thrown, connection, key, Reason::Error)),
        }
    }

    fn check_idle(&self, connection: &Connection, key: Key, wants_ping: bool) -> Outcome {
        let error = match self.check(connection, key, NEVER, wants_ping).map_err(catch_error) {
            Ok(None) => return Ok(()),
            Ok(Some(true)) => return self.end_inspection(connection, key),
            Ok(Some(false)) => None,
            Err(Ok(error)) => Some(error),
            Err(Err(thrown)) => return Err(self.evict_after(thrown, connection, key, Reason::PingFailed)),
        };
        self.evict(connection, key, Reason::PingFailed)?;
        match error {
            Some(error) => self.log_error("Error while pinging connection", &error),
            None => self.log_event("heartbeat ping failed and disconnected", connection),
        }
    }

    fn end_inspection(&self, connection: &Connection, key: Key) -> Outcome {
        finally(self.put_back(connection, key), || self.serve_waiters())
    }
}

/// An error that left a timer would end the process, so none does.
fn tick(weak_pool: &Object, _: &[Value]) -> Outcome {
    let Some(pool): Option<Pool> = weak_pool.referent().and_then(Object::into_native) else {
        return Ok(());
    };
    let maintained = if pool.is_stock(&MAINTAIN) { pool.maintain() } else { pool.run(&MAINTAIN, &[]) };
    let logged = maintained.or_else(|thrown| pool.log_error("Error while maintaining the pool", &catch_error(thrown)?));
    // The tick may be the last to hold the pool, whose destructor may throw too.
    finally(logged, || {
        drop(pool);
        check()
    })
    .or_else(report_uncaught)
}

//! Failed builds, and the breaker that counts them.

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicU64;

use super::Pool;
use super::borrower::Borrower;
use crate::classes::options::{BREAKER_THRESHOLD, DRIVER_TIMEOUT, OUTAGE_GRACE};
use crate::classes::stack::was_cancelled;
use crate::drivers::errors::strip_arguments;
use crate::engine::{Breaker, Failure, Gates, Key, Ledger, Nanos, NoPlaces, Places, Probe, Refusal, deadline_after};
use crate::exceptions::{is_cancellation, refuse};
use crate::os::clock;
use crate::zend::{Object, Outcome, Thrown, catch, finally, for_all, rethrow, traces};

#[derive(Default)]
pub struct State {
    breaker: [AtomicU64; 2],
    last_failure: RefCell<Option<Object>>,
    is_closing_untold: Cell<bool>,
    /// Builds that their callers have left, and that count as failed once they are due.
    left_builds: RefCell<Vec<(Key, Nanos, Option<Probe>)>>,
}

traces!(State { last_failure });

/// The options that the gates go by. Reading them can run PHP code, and asking the gates must not.
#[derive(Clone, Copy, Default)]
pub struct Rules {
    threshold: i64,
    grace: Nanos,
    probe_patience: Nanos,
    host_limit: i64,
}

impl Rules {
    pub fn has_breaker(&self) -> bool {
        self.threshold > 0
    }

    pub fn has_host_limit(&self) -> bool {
        self.host_limit > 0
    }
}

impl Pool {
    pub(super) fn rules(&self) -> Outcome<Rules> {
        let (host_limit, options) = (self.keep_up()?, self.options()?);
        let threshold = options.int(&BREAKER_THRESHOLD)?;
        if threshold <= 0 {
            return Ok(Rules { host_limit, ..Rules::default() });
        }
        let grace = (options.number(&OUTAGE_GRACE)? * 1e9) as Nanos;
        Ok(Rules {
            threshold,
            grace,
            host_limit,
            probe_patience: deadline_after(options.number(&DRIVER_TIMEOUT)?, || 0),
        })
    }

    /// `ask` must neither call PHP nor drop a value. `arrival` is when the caller began to wait.
    pub(super) fn with_gates<R>(&self, rules: &Rules, arrival: Option<Nanos>, ask: impl FnOnce(&Gates) -> R) -> R {
        if !rules.has_breaker() && !self.is_host_wide() {
            return ask(&Gates::default());
        }
        let (now, [state, first_failure]) = (clock::monotonic(), &self.data().outage.breaker);
        let member = self.data().sharing.member.borrow();
        let seat = member.as_ref().and_then(|member| member.own_seat());
        let breaker = seat.map_or(Breaker { state, first_failure, probe_notes: None }, |seat| seat.breaker(now));
        let places = seat.map(|seat| seat.at(now));
        ask(&Gates {
            now,
            arrival: arrival.unwrap_or(now),
            breaker: rules.has_breaker().then_some(breaker),
            grace: rules.grace,
            probe_patience: rules.probe_patience,
            places: rules.has_host_limit().then(|| places.as_ref().map_or(&NoPlaces as &dyn Places, |it| it)),
        })
    }

    /// The default if the breaker is off.
    pub(super) fn ask_breaker<R: Default>(&self, ask: impl FnOnce(Breaker, &Gates) -> R) -> Outcome<R> {
        Ok(self.with_gates(&self.rules()?, None, |gates| gates.breaker.map(|it| ask(it, gates)).unwrap_or_default()))
    }

    pub(super) fn is_breaker_open(&self) -> Outcome<bool> {
        self.ask_breaker(|breaker, _| breaker.is_open())
    }

    pub(super) fn is_in_grace(&self) -> Outcome<bool> {
        self.ask_breaker(|_, gates| gates.is_in_grace())
    }

    pub(super) fn last_failure(&self) -> Option<Object> {
        self.data().outage.last_failure.borrow().clone()
    }

    pub(super) fn return_probe(&self, probe: Option<Probe>) -> Outcome {
        probe.map_or(Ok(()), |probe| self.ask_breaker(|breaker, gates| breaker.return_probe(probe, gates.now)))
    }

    /// After a build that worked, or `retireAll()`. A logger that borrows would wait for a caller that
    /// `has_last_slot`, so it is then told at the end of that loan.
    pub(super) fn close_breaker(&self, has_last_slot: bool) -> Outcome {
        let _failure = self.data().outage.last_failure.take();
        if !self.ask_breaker(|breaker, _| breaker.close())? {
            return Ok(());
        }
        self.data().outage.is_closing_untold.set(true);
        finally(self.serve_waiters(), || if has_last_slot { Ok(()) } else { self.tell_of_closing() })
    }

    #[inline]
    pub(super) fn tell_of_closing(&self) -> Outcome {
        let logger = if self.data().outage.is_closing_untold.take() { self.logger()? } else { None };
        logger.map_or(Ok(()), |logger| logger.info("The breaker closed: builds may start again.".into()))
    }

    /// Counts the exception under way as a failed build, unless it is a cancellation. `free_slot`
    /// comes after that, so that no waiter builds before the breaker knows.
    pub(super) fn fail_build(
        &self,
        borrower: &mut Borrower,
        thrown: Thrown,
        is_of_connect: bool,
        free_slot: impl FnOnce(&mut Borrower) -> Outcome,
    ) -> Thrown {
        let error = catch(thrown);
        let is_failure =
            error.as_ref().is_ok_and(|error| !is_cancellation(error) && !error.wraps_end_of_task()) && !was_cancelled();
        let has_opened = match &error {
            Ok(error) if is_failure && !borrower.is_failure_counted => {
                self.count_failure(error, borrower.probe.take(), is_of_connect)
            }
            _ => Ok(false),
        };
        let thrown = finally(Err::<(), _>(error.map_or_else(|thrown| thrown, rethrow)), || free_slot(borrower));
        let logged = || if has_opened? { self.aside(borrower, || self.log_opening()) } else { Ok(()) };
        let thrown = finally(thrown, logged).expect_err("it began as an exception");
        // The task may have been cancelled meanwhile, and then that is the exception under way.
        let under_way = catch(thrown);
        borrower.has_failed_build = is_failure && under_way.as_ref().is_ok_and(|error| !error.wraps_end_of_task());
        under_way.map_or_else(|thrown| thrown, rethrow)
    }

    /// True if that opens the breaker.
    fn count_failure(&self, error: &Object, probe: Option<Probe>, is_of_connect: bool) -> Outcome<bool> {
        self.change(Ledger::count_failed_build);
        let rules = self.rules()?;
        if rules.has_breaker() {
            // They would keep the caller's leases and handles alive.
            strip_arguments(error)?;
            let _earlier = self.data().outage.last_failure.replace(Some(error.clone()));
        }
        let failure = Failure { probe, is_of_connect, jitter: crate::os::random().f64() };
        self.ask_breaker(|breaker, gates| breaker.fail(gates.now, rules.threshold, rules.grace, failure))
    }

    fn log_opening(&self) -> Outcome {
        let threshold = self.rules()?.threshold;
        let message =
            format!("The breaker opened after {threshold} failed builds in a row: only probes start for now.");
        self.warn(message, None)
    }

    pub(super) fn leave_build(&self, key: Key, due: Nanos, probe: Option<Probe>) {
        self.data().outage.left_builds.borrow_mut().push((key, due, probe));
    }

    /// For a build that ends without its caller. `Err` if it has been counted as failed already.
    pub(super) fn find_left_build(&self, key: Key) -> Result<Option<Probe>, ()> {
        let mut left = self.data().outage.left_builds.borrow_mut();
        let position = left.iter().position(|(other, ..)| *other == key).ok_or(())?;
        Ok(left.swap_remove(position).2)
    }

    /// No timer runs for these, so each call that the breaker matters to looks for them.
    pub(super) fn count_overdue_builds(&self) -> Outcome {
        let left = &self.data().outage.left_builds;
        if left.borrow().is_empty() {
            return Ok(());
        }
        let now = clock::monotonic();
        let overdue: Vec<_> = left.borrow_mut().extract_if(.., |(_, due, _)| *due <= now).collect();
        for_all(overdue, |(_, _, probe)| {
            match self.count_failure(&catch(refuse(Refusal::DriverTimedOut))?, probe, false)? {
                true => finally(self.serve_waiters(), || self.log_opening()),
                false => Ok(()),
            }
        })
    }

    /// In a forked child they are the parent's.
    pub(super) fn forget_left_builds(&self) {
        self.data().outage.left_builds.take();
    }
}

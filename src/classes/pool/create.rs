//! Building one connection.

use super::Pool;
use super::background::Ending;
use super::borrower::{Borrower, Built};
use super::class::{BUILDER, CONNECTION_POOL};
use super::compat::Ownership;
use super::handle::{call_forced_release, call_set_pool};
use crate::classes::connection::{Connection, Membership};
use crate::engine::{Key, Nanos, Phase, Reason, Refusal};
use crate::exceptions::refuse;
use crate::os::{clock, fork};
use crate::zend::clock::Moment;
use crate::zend::{Outcome, Thrown, finally, request};

/// A logger that borrows can use up each new connection in turn, so it hears of only so many.
const BUILDS_LOGGED_PER_BORROW: u8 = 2;

/// The builder's connection, from the moment that it is in the pool.
type Opened = std::rc::Rc<std::cell::OnceCell<Connection>>;

impl Pool {
    pub(super) fn create_connection(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        self.refuse_if_shut_down(borrower)?;
        let (connects, limit) = (self.connects_by_itself()?, self.limit_of(borrower)?);
        self.admit_again_if_forked(borrower)?;
        let key = self.change(|ledger| ledger.begin_build(&mut borrower.permit));
        borrower.builds = borrower.builds.saturating_add(1);
        let (opened, began) = (Opened::default(), self.is_host_wide().then(clock::monotonic));
        let (ours, left) = (opened.clone(), opened.clone());
        let late = move |pool: &Self, outcome, _| {
            pool.finish_left_build(key, outcome, |nobody, outcome| {
                pool.finish_build(nobody, key, &left, outcome).map(drop)
            })
        };
        let ending = self.call_driver(limit, move |pool| pool.open(key, connects, &ours), late);
        began.into_iter().for_each(|began| self.begin_turn(began));
        match ending {
            Ending::InTime(outcome) => self.finish_build(borrower, key, &opened, outcome),
            Ending::Left { waited, due } => Err(self.give_up_on_build(borrower, key, waited, due)),
        }
    }

    /// The part of a build that talks to the server.
    fn open(&self, key: Key, connects: bool, opened: &Opened) -> Outcome {
        self.publish_total()?;
        let connection = self.call_create()?;
        if let Ownership::Ours(_) | Ownership::Foreign = self.ownership(&connection)? {
            return Err(refuse(Refusal::AlreadyPooled));
        }
        let connection = opened.get_or_init(|| connection);
        if !self.change(|ledger| ledger.receive_built(key)) {
            // The builder forked, and the parent has this connection too.
            request::keep(connection.clone().into());
            return connection.set_membership(Membership::Disowned);
        }
        let fork = fork::count();
        let enrolled = self.enrol(connection, key).and_then(|()| call_set_pool(connection, Some(self)));
        enrolled.map_err(|thrown| self.evict_after(thrown, connection, key, Reason::Error))?;
        // `setPool()` makes a connection usable again, even if an override has forked.
        if fork != fork::count() {
            self.forget_if_forked();
            connection.disown();
        }
        if connects && !connection.is_connected()? { self.connect(connection, key) } else { Ok(()) }
    }

    pub(super) fn run_builder(&self) -> Outcome<Connection> {
        let builder = self.get_or_null(&BUILDER)?;
        if builder.is_null() {
            return Err(refuse(Refusal::NoBuilder));
        }
        let built = builder.call_from(&CONNECTION_POOL, &[])?;
        Connection::returned_by("Windwalker\\Pool\\ConnectionPool::create", built)
    }

    fn finish_build(
        &self,
        borrower: &mut Borrower,
        key: Key,
        opened: &Opened,
        outcome: Outcome,
    ) -> Outcome<Connection> {
        let connection = match (outcome, opened.get()) {
            (Ok(()), Some(connection)) => connection,
            (Ok(()), None) => unreachable!("a build that works has a connection"),
            (Err(thrown), _) if self.phase(key) != Some(Phase::Opening) => return Err(thrown),
            (Err(thrown), Some(connection)) => return Err(self.fail_connect(borrower, thrown, connection, key)),
            (Err(thrown), None) => {
                return Err(self.fail_build(borrower, thrown, false, |_| {
                    self.change(|ledger| ledger.fail_build(key));
                    self.slot_freed()
                }));
            }
        };
        let is_for_caller = borrower.permit.claim() == Some(key);
        borrower.compat.has_built |= is_for_caller;
        if connection.membership() == Membership::Disowned {
            return Ok(connection.clone());
        }
        let introduced = self.introduce(connection, key);
        let is_stillborn = is_for_caller && self.phase(key).is_none();
        let serial =
            finally(introduced, || if is_for_caller { self.hold_for(borrower, connection, key) } else { Ok(()) })?;
        self.judge_build(borrower, is_for_caller)?;
        if let Some(logger) = self.logger()?.filter(|_| !is_for_caller || borrower.builds <= BUILDS_LOGGED_PER_BORROW) {
            self.aside(borrower, || logger.info(format!("Connection created: {serial}")))?;
        }
        if is_stillborn && connection.membership() != Membership::Disowned {
            self.refuse_if_shut_down(borrower)?;
            return Err(refuse(Refusal::DroppedAtBirth));
        }
        Ok(connection.clone())
    }

    /// A builder that only makes an object says nothing of the server, if a connect is still to come.
    fn judge_build(&self, borrower: &mut Borrower, is_for_caller: bool) -> Outcome {
        if !self.rules()?.has_breaker() {
            return Ok(());
        }
        let is_connect_to_come = match is_for_caller {
            true => borrower.will_connect,
            false => self.ask_breaker(|breaker, _| breaker.blames_connect())?,
        };
        borrower.is_build_unproven = is_connect_to_come && !self.connects_by_itself()?;
        if borrower.is_build_unproven { Ok(()) } else { self.prove_build(borrower) }
    }

    /// A new connection comes in by its own `release()`, so that every override of that sees it.
    fn introduce(&self, connection: &Connection, key: Key) -> Outcome<i64> {
        let introduced = self.note_serial(connection, key).and_then(|serial| {
            connection.update_last_time(Moment::now())?;
            call_forced_release(connection).map(|()| serial)
        });
        match introduced {
            Err(thrown) if self.phase(key) == Some(Phase::Opening) => {
                Err(self.evict_after(thrown, connection, key, Reason::Error))
            }
            introduced => finally(introduced, || self.finish_unreported_build(key)),
        }
    }

    fn hold_for(&self, borrower: &mut Borrower, connection: &Connection, key: Key) -> Outcome {
        if self.phase(key) != Some(Phase::Ready) {
            return Ok(());
        }
        // An override can build twice for one borrow.
        self.put_back_unused(borrower.built.replace(Built { key, held: Some(connection.clone()) }))?;
        self.show_in_stack(borrower, connection, key)
    }

    /// The build goes on in the background. Returns what its caller gets instead.
    pub(super) fn give_up_on_build(&self, borrower: &mut Borrower, key: Key, waited: Outcome, due: Nanos) -> Thrown {
        self.change(|ledger| ledger.drop_claim(&mut borrower.permit));
        // A scheduler with a clock of its own may say that time is up before the real clock does.
        let is_overdue =
            waited.is_ok() && borrower.patience.is_none_or(|patience| due <= patience.deadline.max(clock::monotonic()));
        if !is_overdue {
            self.leave_build(key, due, borrower.probe.take());
            return waited.err().unwrap_or_else(|| self.time_out(borrower, refuse(Refusal::TimedOut)));
        }
        self.fail_build(borrower, refuse(Refusal::DriverTimedOut), false, |_| self.serve_waiters())
    }

    /// Ends, for nobody in particular, a build that its caller has left.
    pub(super) fn finish_left_build(
        &self,
        key: Key,
        outcome: Outcome,
        finish: impl FnOnce(&mut Borrower, Outcome) -> Outcome,
    ) -> Outcome {
        let has_worked = outcome.is_ok();
        let counted = finally(outcome, || self.count_overdue_builds());
        let left = self.find_left_build(key);
        let nobody =
            Borrower { probe: left.unwrap_or_default(), is_failure_counted: left.is_err(), ..Borrower::default() };
        self.serve_borrower(nobody, |nobody| match counted {
            Err(thrown) if has_worked => finally(Err(thrown), || finish(nobody, Ok(()))),
            outcome => finish(nobody, outcome),
        })
    }
}

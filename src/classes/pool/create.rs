//! Making connections: one at a time, and `init()`.

use super::Pool;
use super::borrower::Borrower;
use super::class::{BUILDER, CONNECTION_POOL, IS_INITIALIZED};
use super::compat::Ownership;
use super::handle::{call_forced_release, call_set_pool};
use crate::classes::connection::{Connection, Membership};
use crate::classes::exceptions::{catch_error, is_cancellation, refuse};
use crate::classes::options::MAX_SIZE;
use crate::engine::{Key, Phase, Reason, Refusal, fill_gap, stack_capacity};
use crate::zend::clock::Moment;
use crate::zend::declare::Property;
use crate::zend::{Outcome, Thrown, catch, finally, for_all, request, rethrow};

/// A logger that borrows can use up each new connection in turn, so it hears of only so many.
const BUILDS_LOGGED_PER_BORROW: u8 = 2;

impl Pool {
    pub(super) fn init(&self) -> Outcome {
        self.notice_fork()?;
        if self.flag(&IS_INITIALIZED)? || self.data().is_filling.replace(true) {
            return Ok(());
        }
        // The timer is what fills a pool whose server was down at first.
        let has_timer = &self.data().has_timer_from_failed_init;
        let start_timer = || if has_timer.get() { Ok(()) } else { self.start_timer().map(|()| has_timer.set(true)) };
        let filled = finally(self.fill_to(&MAX_SIZE), start_timer);
        self.data().is_filling.set(false);
        filled?;
        has_timer.set(false);
        self.set(&IS_INITIALIZED, true)
    }

    /// Makes idle connections until there are as many as the option says.
    pub(super) fn fill_to(&self, size: &Property) -> Outcome {
        self.refuse_if_shut_down(&mut Borrower::default())?;
        let (options, stack) = (self.options()?, self.stack()?);
        let target = options.int(size)?.min(stack_capacity(options.int(&MAX_SIZE)?, stack.is_single()));
        self.total()?;
        for _ in 0..fill_gap(target, self.ledger(|ledger| ledger.occupied())).map_err(refuse)? {
            let (mut nobody, demand) = (Borrower::default(), self.demand(&stack)?);
            if !self.change(|ledger| ledger.admit_spare(&mut nobody.permit, &demand, target)) {
                break;
            }
            self.serve_borrower(nobody, |nobody| self.call_create_connection(nobody))?;
        }
        Ok(())
    }

    /// Builds for the borrower. If that fails, a connection that is idle and connected will do.
    pub(super) fn build_or_fall_back(&self, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
        self.call_create_and_pop(borrower).map(Some).or_else(|thrown| self.fall_back(borrower, thrown))
    }

    pub(super) fn fall_back(&self, borrower: &mut Borrower, thrown: Thrown) -> Outcome<Option<Connection>> {
        if !std::mem::take(&mut borrower.has_failed_build) {
            return Err(thrown);
        }
        let error = catch_error(thrown)?;
        let Some(connection) = self.lend_connected(borrower)? else {
            return Err(rethrow(error));
        };
        self.aside(borrower, || self.log_error("Error while creating a connection", &error)).map(|()| Some(connection))
    }

    /// An idle connection that is not connected would only fail in the same way, so those are held back.
    fn lend_connected(&self, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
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
            _ => self.call_clear_expired_and_pop(borrower),
        });
        finally(lent, || for_all(held, |(connection, key)| self.put_back(&connection, key)))
    }

    pub(super) fn create_connection(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        self.refuse_if_shut_down(borrower)?;
        let key = self.change(|ledger| ledger.begin_build(&mut borrower.permit));
        let is_for_caller = borrower.permit.claim() == Some(key);
        borrower.builds = borrower.builds.saturating_add(1);
        let connection = self.build().or_else(|thrown| {
            let error = catch(thrown);
            borrower.has_failed_build = error.as_ref().is_ok_and(|error| !is_cancellation(error));
            self.change(|ledger| ledger.fail_build(key, borrower.has_failed_build));
            finally(Err(error.map_or_else(|thrown| thrown, rethrow)), || self.slot_freed())
        })?;
        borrower.compat.has_built |= is_for_caller;
        if !self.change(|ledger| ledger.receive_built(key)) {
            // The builder forked, and the parent has this connection too.
            request::keep(connection.clone().into());
            return connection.set_membership(Membership::Disowned).map(|()| connection);
        }

        let introduced = self.introduce(&connection, key);
        let is_stillborn = is_for_caller && self.phase(key).is_none();
        let serial =
            if is_for_caller { finally(introduced, || self.hold_for(borrower, &connection, key)) } else { introduced }?;
        if let Some(logger) = self.logger()?.filter(|_| !is_for_caller || borrower.builds <= BUILDS_LOGGED_PER_BORROW) {
            self.aside(borrower, || logger.info(format!("Connection created: {serial}")))?;
        }
        if is_stillborn && connection.membership() != Membership::Disowned {
            self.refuse_if_shut_down(borrower)?;
            return Err(refuse(Refusal::DroppedAtBirth));
        }
        Ok(connection)
    }

    fn build(&self) -> Outcome<Connection> {
        self.publish_total()?;
        let connection = self.call_create()?;
        match self.ownership(&connection)? {
            Ownership::Stray | Ownership::Dropped => Ok(connection),
            Ownership::Ours(_) | Ownership::Foreign => Err(refuse(Refusal::AlreadyPooled)),
        }
    }

    pub(super) fn run_builder(&self) -> Outcome<Connection> {
        let builder = self.get_or_null(&BUILDER)?;
        if builder.is_null() {
            return Err(refuse(Refusal::NoBuilder));
        }
        let built = builder.call_from(&CONNECTION_POOL, &[])?;
        Connection::returned_by("Windwalker\\Pool\\ConnectionPool::create", built)
    }

    /// A new connection comes in by its own `release()`, so that every override of that sees it.
    fn introduce(&self, connection: &Connection, key: Key) -> Outcome<i64> {
        let introduced = self.enrol(connection, key).and_then(|()| {
            call_set_pool(connection, Some(self))?;
            let serial = self.note_serial(connection, key)?;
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
        self.put_back_unused(borrower.built.replace((connection.clone(), key)))?;
        self.show_in_stack(borrower, connection, key)
    }
}

//! Making connections: one at a time, and `init()`.

use super::standing::Standing;
use super::state::Parts;
use super::visit::Visit;
use super::{BUILDER, CONNECTION_POOL, CREATE, CREATE_AND_POP, CREATE_CONNECTION, IS_INITIALIZED};
use super::{POP, Pool, TOTAL_COUNT};
use crate::classes::connection::Connection;
use crate::classes::exceptions::refuse;
use crate::classes::options::MAX_SIZE;
use crate::classes::stack::Stack;
use crate::engine::{Key, Phase, Place, Reason, Refusal, Slot, fill_gap};
use crate::zend::clock::Moment;
use crate::zend::declare::Property;
use crate::zend::hint::likely;
use crate::zend::{Outcome, finally};

impl Pool {
    pub(super) fn init(&self) -> Outcome {
        self.notice_fork()?;
        if self.flag(&IS_INITIALIZED)? || self.data().is_filling.replace(true) {
            return Ok(());
        }
        let filled = self.fill_to(&MAX_SIZE).and_then(|()| self.start_timer());
        self.data().is_filling.set(false);
        filled.and_then(|()| self.set(&IS_INITIALIZED, true))
    }

    /// Makes idle connections until there are as many as the option says.
    pub(super) fn fill_to(&self, size: &Property) -> Outcome {
        self.refuse_if_shut_down()?;
        let options = self.options()?;
        let capacity = if self.stack()?.is_single() { 1 } else { options.int(&MAX_SIZE)? };
        let target = options.int(size)?.min(capacity);
        self.total()?;
        let gap = fill_gap(target, self.ledger(|ledger| ledger.occupied())).map_err(refuse)?;
        for _ in 0..gap {
            if !self.build_spare(target, Visit::default())? {
                break;
            }
        }
        Ok(())
    }

    /// Makes one idle connection, if there is room below `limit` that no borrower is counting on.
    pub(super) fn build_spare(&self, limit: i64, mut visit: Visit) -> Outcome<bool> {
        let stack = self.stack()?;
        let granted = stack.native().map_or(0, |native| native.granted());
        if !self.ledger(|ledger| ledger.reserve_spare(limit, granted, &mut visit.turn)) {
            return Ok(false);
        }
        let built = self.step_create_connection(&mut visit);
        self.end_visit(&mut visit, built).map(|()| true)
    }

    /// Sets a slot aside for the visit if the total is below the option.
    #[inline(always)]
    pub(super) fn reserve_below(&self, size: &Property, parts: &Parts, visit: &mut Visit) -> Outcome<bool> {
        let total = if self.is_stock(&TOTAL_COUNT) { self.total()? } else { self.overridden_total()? };
        let size = parts.options.int(size)?;
        if likely(total >= size) {
            return Ok(false);
        }
        // Options can be changed one at a time, and maxSize always rules.
        let limit = size.min(parts.options.int(&MAX_SIZE)?);
        Ok(self.ledger(|ledger| ledger.reserve_below(limit, total, &mut visit.turn)))
    }

    /// The override may suspend, and then its answer may be too low by the time it comes.
    #[cold]
    fn overridden_total(&self) -> Outcome<i64> {
        let before = self.total()?;
        let answer = self.call_for_int(&TOTAL_COUNT)?;
        let after = self.total()?;
        Ok(if after == before { answer } else { answer.max(after) })
    }

    pub(super) fn step_create_connection(&self, visit: &mut Visit) -> Outcome {
        match self.is_stock(&CREATE_CONNECTION) {
            true => self.create_connection(visit).map(drop),
            false => self.delegate(visit, || self.run(&CREATE_CONNECTION, &[])),
        }
    }

    pub(super) fn create_connection(&self, visit: &mut Visit) -> Outcome<Connection> {
        self.refuse_if_shut_down()?;
        let key = self.ledger(|ledger| ledger.open(&mut visit.turn, visit.is_restocking));
        let connection = self.publish_total().and_then(|()| self.build()).or_else(|thrown| {
            self.ledger(|ledger| ledger.fail_build(key));
            finally(Err(thrown), || self.publish_total())
        })?;

        let borrows = self.counters().borrows;
        let mut introduced = match self.introduce(&connection, key) {
            Err(thrown) if self.phase(key) == Some(Phase::Opening) => {
                return Err(self.discard_after(thrown, &connection, key, Reason::Error));
            }
            introduced => introduced,
        };
        self.ledger(|ledger| ledger.finish_build(key));
        let is_for_caller = visit.turn.claim() == Some(key);
        let phase = self.phase(key);
        // A waiter that gets it during the push may be done with it by now, and that is no failure.
        let was_lent = self.counters().borrows != borrows;
        let is_stillborn = phase.is_none() && (is_for_caller || (visit.is_restocking && !was_lent));
        if is_for_caller && phase == Some(Phase::Ready) {
            // A borrow from inside the logger can get here while the first new connection still waits.
            let earlier = visit.ready.replace((connection.clone(), key));
            introduced = finally(introduced, || self.put_back_unused(earlier));
        }
        let serial = introduced?;
        if let Some(logger) = self.logger()? {
            self.delegate(visit, || logger.info(format!("Connection created: {serial}")))?;
        }
        if is_stillborn {
            self.refuse_if_shut_down()?;
            return Err(refuse(Refusal::DroppedAtBirth));
        }
        Ok(connection)
    }

    fn build(&self) -> Outcome<Connection> {
        let connection = match self.is_stock(&CREATE) && self.is_a(&CONNECTION_POOL) {
            true => self.call_builder()?,
            false => Connection::new(self.call_for_object(&CREATE, &[])?),
        };
        match self.standing(&connection)? {
            Standing::Stray | Standing::Gone => Ok(connection),
            Standing::Member(_) | Standing::Foreign => Err(refuse(Refusal::AlreadyPooled)),
        }
    }

    pub(super) fn call_builder(&self) -> Outcome<Connection> {
        let builder = self.get_or_null(&BUILDER)?;
        if builder.is_null() {
            return Err(refuse(Refusal::NoBuilder));
        }
        let built = builder.call_from(&CONNECTION_POOL, &[])?;
        Connection::returned_by("Windwalker\\Pool\\ConnectionPool::create", built)
    }

    /// A new connection comes in by its own `release()`, so that every override of that sees it.
    fn introduce(&self, connection: &Connection, key: Key) -> Outcome<i64> {
        self.ledger(|ledger| ledger.counters.created += 1);
        self.enrol(connection, key)?;
        connection.set_pool(Some(self))?;
        let serial = self.note_serial(connection, key)?;
        connection.resolve().update_last_time(Moment::now())?;
        connection.force_release().map(|()| serial)
    }

    /// Holds a new connection for the borrower that it was built for. It passes through the stack
    /// when userland would expect to see it there.
    #[cold]
    #[inline(never)]
    pub(super) fn keep_ready(&self, connection: &Connection, key: Key, stack: &Stack) -> Outcome {
        let through_stack = self.is_expected_in(stack);
        let through_stack =
            through_stack.map_err(|thrown| self.discard_after(thrown, connection, key, Reason::Error))?;
        // One that was retired while it was being built is lent once, or its borrower would fail.
        if let Some(fate) = self.slot(key, Slot::fate).flatten().filter(|fate| *fate != Reason::Retired) {
            return self.discard(connection, key, fate);
        }
        self.ledger(|ledger| ledger.keep_ready(key, through_stack));
        if through_stack { self.push(connection, key, stack, Place::NOWHERE) } else { Ok(()) }
    }

    fn is_expected_in(&self, stack: &Stack) -> Outcome<bool> {
        let subclass_pops = !self.is_stock(&POP) || !self.is_stock(&CREATE_AND_POP);
        Ok(match subclass_pops {
            true => !(stack.is_single() && stack.supply()? > 0),
            false => stack.transparent().is_none() && stack.count()? == 0 && stack.waiting_count()? == 0,
        })
    }
}

//! The PHP object: the parts that own its state, and the properties that every step reads.

use super::books::{Books, Details};
use super::borrow::Paused;
use super::database::Joinable;
use super::gates::outage::Failures;
use super::holds::Holds;
use super::members::A_LOGGER;
use super::queue::Waiters;
use super::store::{StackCounts, Store};
use super::upkeep::Chores;
use std::cell::RefCell;

use crate::connection::{Connection, Membership};
use crate::engine::{Key, Ledger, Slots};
use crate::error_log;
use crate::exceptions::message_of;
use crate::host::Gatekeeper;
use crate::logging::Logger;
use crate::options::{Options, POOL_OPTIONS};
use crate::os::fork;
use crate::stack::Stack;
use crate::stack::members::A_STACK;
use crate::zend::declare::Access::{Protected, ProtectedSet};
use crate::zend::declare::Initial::{Bool, Int, Null, Unset};
use crate::zend::declare::*;
use crate::zend::{Array, Instance, Object, Outcome, Value, WeakMap, request, traces};

members!(PROPERTIES: PropertyOf<PoolData> {
    STACK = property(Protected, c"stack", A_STACK.or(NULL), Null);
    IS_INITIALIZED = property(Protected, c"init", BOOL, Bool(false));
    LOGGER = property(ProtectedSet, c"logger", A_LOGGER, Unset);
    TOTAL = property(Protected, c"totalCount", INT, Int(0));
    OPTIONS = property(ProtectedSet, c"options", instance_of(&POOL_OPTIONS), Unset);
    LEAK_MAP = property(Protected, c"leakMap", instance_of(&WEAK_MAP), Unset);
    BUILDER = property(Protected, c"builder", UNTYPED, Null);
});

#[derive(Default)]
pub struct PoolData {
    books: Books,
    waiters: Waiters,
    holds: Holds,
    failures: Failures,
    chores: Chores,
    paused: Paused,
    stack_counts: StackCounts,
    joinable: Joinable,
    /// False in a forked child until `books()` has reset them.
    are_books_own: fork::Flag,
    /// The same for the stack and the properties, which `forks::enter` resets.
    is_in_own_fork: fork::Flag,
    /// Connections from before a fork that are still in the stack.
    inherited: RefCell<Vec<Connection>>,
    /// The `NullLogger` that stands in while the pool has been given no logger.
    stand_in_logger: RefCell<Option<Object>>,
}

pub type Pool = Instance<PoolData>;

traces!(PoolData { holds, failures, chores, stand_in_logger });

impl PoolData {
    pub fn start(&self) {
        self.are_books_own.set(true);
        self.is_in_own_fork.set(true);
        self.chores.finish();
    }

    pub fn into_books(self) -> Books {
        self.books
    }
}

impl Pool {
    /// Any call into PHP may have forked, so that is noticed here. A child starts with empty books.
    #[inline(always)]
    pub fn books(&self) -> &Books {
        if !self.data().are_books_own.get() {
            self.forget_inherited();
        }
        &self.data().books
    }

    /// For an object handler, which must change nothing else, and for the warm path, which has looked for a fork.
    #[inline(always)]
    pub fn books_as_they_are(&self) -> &Books {
        &self.data().books
    }

    pub fn ledger<R>(&self, look: impl FnOnce(&Ledger<Details>) -> R) -> R {
        self.books().read(look)
    }

    pub fn slots<R>(&self, look: impl FnOnce(&Slots<Details>) -> R) -> R {
        self.ledger(|ledger| look(ledger.slots()))
    }

    #[inline(always)]
    pub fn gates(&self) -> &Gatekeeper {
        self.data().books.gates()
    }

    pub(super) fn waiters(&self) -> &Waiters {
        &self.data().waiters
    }

    pub(super) fn holds(&self) -> &Holds {
        &self.data().holds
    }

    pub(super) fn failures(&self) -> &Failures {
        &self.data().failures
    }

    #[inline(always)]
    pub fn chores(&self) -> &Chores {
        &self.data().chores
    }

    #[inline(always)]
    pub(super) fn paused(&self) -> &Paused {
        &self.data().paused
    }

    pub(super) fn joinable(&self) -> &Joinable {
        &self.data().joinable
    }

    pub fn store(&self) -> Store<'_> {
        Store::new(self, &self.data().stack_counts)
    }

    /// What a child inherited is the parent's to use and to close.
    #[cold]
    #[inline(never)]
    fn forget_inherited(&self) {
        let PoolData { books, waiters, holds, failures, are_books_own, inherited, .. } = self.data();
        are_books_own.set(true);
        let with_stacking = |key| Some((books.connection_at(key)?, books.is_stacked(key)));
        let connections: Vec<_> = books.keys_by_age().into_iter().filter_map(with_stacking).collect();
        books.forget_all();
        waiters.forget_sleepers();
        holds.forget_all();
        failures.forget_left_builds();
        for (connection, is_stacked) in connections {
            connection.disown();
            // A driver's destructor would say goodbye on the parent's socket.
            if !connection.is_destructed() {
                request::keep(connection.clone().into());
            }
            inherited.borrow_mut().extend(is_stacked.then_some(connection));
        }
        if let Some(queue) = self.stored_stack().as_ref().and_then(Stack::with_queue) {
            queue.forget_inherited_waiters();
        }
    }

    #[inline(always)]
    pub fn is_in_own_fork(&self) -> bool {
        self.data().is_in_own_fork.get()
    }

    /// Returns what is still to be taken out of the stack.
    pub(super) fn move_into_this_fork(&self) -> Vec<Connection> {
        self.books();
        self.data().is_in_own_fork.set(true);
        self.data().inherited.take()
    }

    /// The pool that a membership names, if that is still there. Its slot may be another connection's by now.
    pub fn named_by(membership: Membership) -> Option<Self> {
        let Membership::Member(pool, _) = membership else { return None };
        Self::cast_owned(pool.object()?)
    }

    /// The pool and slot of the connection.
    pub fn home_of(connection: &Object) -> Option<(Self, Key)> {
        let pool = Self::named_by(Connection::of(connection).membership())?;
        pool.books().key_of(Connection::of(connection)).map(|key| (pool, key))
    }

    /// As [`Self::home_of`], if the connection is borrowed.
    pub fn lender_of(connection: &Object) -> Option<(Self, Key)> {
        Self::home_of(connection).filter(|(pool, key)| pool.books().loan_at(*key).is_some())
    }

    pub fn options(&self) -> Outcome<Options> {
        self.native(&OPTIONS)
    }

    /// The options, if they can be had without running any code.
    pub fn stored_options(&self) -> Option<Options> {
        Options::cast_owned(self.stored(&OPTIONS)?.into_object()?)
    }

    pub fn optional_stack(&self) -> Outcome<Option<Stack>> {
        let stack = self.optional_object(&STACK)?.map(Stack::new);
        if let Some(native) = stack.as_ref().and_then(Stack::with_queue) {
            native.belong_to(self.id());
        }
        Ok(stack)
    }

    pub fn stack(&self) -> Outcome<Stack> {
        self.optional_stack()?.ok_or_else(|| ERROR.throw("The pool has no stack. Call parent::__construct() first."))
    }

    /// The stack, if it can be had without running any code.
    pub fn stored_stack(&self) -> Option<Stack> {
        self.stored(&STACK)?.into_object().map(Stack::new)
    }

    pub fn leak_map(&self) -> Outcome<Option<WeakMap>> {
        Ok(self.get_or_null(&LEAK_MAP)?.into_object().and_then(WeakMap::of))
    }

    pub fn logger(&self) -> Outcome<Option<Logger>> {
        self.get_or_null(&LOGGER).map(Logger::of)
    }

    pub fn stand_in_for_logger(&self, stand_in: Object) -> Outcome {
        self.set(&LOGGER, &stand_in)?;
        let _earlier = self.data().stand_in_logger.replace(Some(stand_in));
        Ok(())
    }

    /// A `NullLogger` that the pool was given counts as a logger.
    pub fn has_no_logger(&self) -> Outcome<bool> {
        let logger = self.get_or_null(&LOGGER)?.into_object();
        Ok(logger.is_none() || logger == *self.data().stand_in_logger.borrow())
    }

    /// For what the pool has no other way to tell.
    pub fn warn(&self, message: String, context: Option<Array>) -> Outcome {
        match self.logger()? {
            Some(logger) => logger.warning(message, context.map(Value::from)),
            None => self.has_no_logger().map(|is_unheard| _ = is_unheard.then(|| error_log::write(&message))),
        }
    }

    pub fn log_error(&self, what: &str, error: &Object) -> Outcome {
        self.warn(format!("{what}: {}", message_of(error)?), None)
    }

    pub fn log_event(&self, event: &str, connection: &Connection) -> Outcome {
        match self.logger()? {
            Some(logger) => logger.info(format!("Connection {event}: {}", connection.serial()?)),
            None => Ok(()),
        }
    }
}

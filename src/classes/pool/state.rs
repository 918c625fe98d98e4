//! A pool's data, its constructor, and the properties that every step reads.

use std::cell::{Cell, RefCell};

use super::class::{LEAK_MAP, LOGGER, OPTIONS, PROPERTIES, SIGNATURES, STACK};
use super::reset::LoanEnd;
use super::{BorrowSite, compat, fork, held, nesting, outage, sharing};
use crate::classes::connection::Connection;
use crate::classes::logging::Logger;
use crate::classes::options::{self, Options, POOL_OPTIONS};
use crate::classes::stack::Stack;
use crate::classes::totals;
use crate::engine::{Counters, Gates, Key, Ledger, Loan, NEVER, Nanos, Phase, Slot};
use crate::error_log;
use crate::line::Place;
use crate::peers::NULL_LOGGER;
use crate::zend::declare::{ERROR, Signature};
use crate::zend::frames::{TaskId, current_task};
use crate::zend::{Args, Array, Instance, Native, Object, ObjectId, Outcome, WeakMap, own_handlers, traces};

/// What the pool keeps about a connection. Dropping it runs no PHP code.
#[derive(Default)]
pub struct Details {
    /// Not a count, because a borrowed connection that its user forgets must be destroyed.
    pub connection: ObjectId,
    /// Its `getId()`, kept because a leaked connection cannot be asked.
    pub serial: i64,
    pub place: Place,
    /// When it was lent or, if `pingAfter` is in use, returned.
    pub since: Nanos,
    /// Its share of `lifetimeJitter`, in 65,535ths.
    pub jitter: u16,
    pub is_resettable: bool,
    pub is_from_scratch: bool,
    pub is_leased: bool,
    pub loan_end: LoanEnd,
    pub doubt: Doubt,
    /// When it was first held back, if its releaser has got it again while others wait.
    pub held_since: Option<Nanos>,
    /// The task that last borrowed it, which may have passed it on.
    pub borrower: Option<TaskId>,
    /// The task whose `withConnection()` callback has it.
    pub holder: Option<TaskId>,
    pub site: BorrowSite,
}

impl Details {
    #[inline(always)]
    pub fn begin_loan(&mut self, now: Nanos) {
        (self.since, self.borrower, self.holder, self.is_leased) = (now, Some(current_task()), None, false);
    }
}

/// Why a ready-made connection must be checked before it is lent. Each check includes the first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    #[default]
    None,
    /// Its reset may not be finished.
    Unfinished,
    Dead,
    ReadOnly,
}

#[derive(Default)]
pub struct PoolData {
    pub(super) ledger: RefCell<Ledger<Details>>,
    weak_self: RefCell<Option<Object>>,
    pub(super) compat: compat::State,
    pub(super) fork: fork::State,
    pub(super) held: held::State,
    /// From then on a borrow takes the general path, which has chores to do first.
    pub(super) warm_until: Cell<Nanos>,
    /// `Some` for a pool that `pool()` made: when a borrow next looks for expired connections.
    pub(super) next_sweep: Cell<Option<Nanos>>,
    /// Callbacks that end the loans of leases whose destructors could not.
    pub(super) destroyed_leases: RefCell<Vec<Object>>,
    /// The `NullLogger` that stands in while the pool has been given no logger.
    stand_in_logger: RefCell<Option<Object>>,
    pub(super) nesting: nesting::State,
    pub(super) outage: outage::State,
    pub(super) sharing: sharing::State,
    /// When each caller began to wait that sleeps because it cannot use the queue.
    pub(super) sleepers: RefCell<Vec<Nanos>>,
    /// Callers of `shutdown()`, by their keys in the wait queue.
    pub(super) drain_waiters: RefCell<Vec<Key>>,
    /// The warm path has no count of its own to keep.
    pub general_borrows: Cell<i64>,
    pub(super) is_filling: Cell<bool>,
    /// A custom stack may start a second timer if it is asked again.
    pub(super) has_timer_from_failed_init: Cell<bool>,
    /// The tasks that are inside `maintain()`.
    pub(super) maintainers: RefCell<Vec<TaskId>>,
}

pub type Pool = Instance<PoolData>;

traces!(PoolData { weak_self, outage, destroyed_leases, stand_in_logger, held });

impl Native for PoolData {
    const OVERRIDABLE: &'static [&'static Signature] = SIGNATURES;
    /// Only `ConnectionPool` has the last.
    const SLOTS: u32 = PROPERTIES.len() as u32 - 1;
    const CLONEABLE: bool = false;
    const WATCHES_DESTRUCTION: bool = true;

    own_handlers!(PoolData);

    fn created(this: &Pool) {
        this.data().fork.start();
        this.data().warm_until.set(NEVER);
    }

    fn needs_destructor(this: &Pool) -> bool {
        !this.has_nothing_to_close()
    }

    fn freed(self, id: ObjectId) {
        totals::add_freed_pool(self.ledger.borrow().counters(), self.general_borrows.get());
        self.sharing.outlive(id, &self.ledger.borrow());
    }
}

impl Pool {
    pub(super) fn construct(&self, args: &Args) -> Outcome {
        // Options that nobody else can reach need no copy.
        let is_own =
            args.optional_object(0).is_some_and(|given| given.is_unshared() && given.class().is(&POOL_OPTIONS));
        self.set(&OPTIONS, options::wrap(POOL_OPTIONS.require()?, args.value(0), !is_own)?)?;
        self.options()?.check_ranges()?;
        self.set(&STACK, args.optional_object(1).cloned().map_or_else(|| self.call_create_stack(), Ok)?)?;
        if let Some(given) = args.optional_object(2) {
            self.set_logger(given)?;
        } else if let Some(null_logger) = NULL_LOGGER.load()? {
            let stand_in = null_logger.construct(&[], None)?;
            self.set(&LOGGER, &stand_in)?;
            let _earlier = self.data().stand_in_logger.replace(Some(stand_in));
        }
        if self.has_no_logger()? {
            self.options()?.complaints().iter().for_each(|complaint| error_log::write(complaint));
        }
        self.set(&LEAK_MAP, WeakMap::new()?)?;
        self.join_host(&self.options()?)
    }

    /// Production hides deprecations, so the first logger hears what was wrong with the options too.
    pub(super) fn set_logger(&self, logger: &Object) -> Outcome {
        self.set(&LOGGER, logger)?;
        let options = self.stored(&OPTIONS).and_then(|options| options.into_object()?.into_native());
        let Some((logger, options)): Option<(_, Options)> = Logger::of(logger.into()).zip(options) else {
            return Ok(());
        };
        options.take_complaints().into_iter().try_for_each(|complaint| logger.warning(complaint))
    }

    /// Reads the ledger. `look` must neither call PHP nor drop a value.
    pub(super) fn ledger<R>(&self, look: impl FnOnce(&Ledger<Details>) -> R) -> R {
        look(&self.data().ledger.borrow())
    }

    /// One transition. `step` must neither call PHP nor drop a value. Any call into PHP may have
    /// forked, so that is noticed first.
    pub(super) fn change<R>(&self, step: impl FnOnce(&mut Ledger<Details>) -> R) -> R {
        self.forget_if_forked();
        let mut ledger = self.data().ledger.borrow_mut();
        let result = step(&mut ledger);
        if self.is_host_wide() {
            self.data().sharing.publish(&ledger);
        }
        result
    }

    /// A transition that the gates have a say in. `arrival` is when the caller began to wait.
    pub(super) fn decide<R>(
        &self,
        rules: &outage::Rules,
        arrival: Option<Nanos>,
        step: impl FnOnce(&mut Ledger<Details>, &Gates) -> R,
    ) -> R {
        self.change(|ledger| self.with_gates(rules, arrival, |gates| step(ledger, gates)))
    }

    pub(super) fn slot<R>(&self, key: Key, look: impl FnOnce(&Slot<Details>) -> R) -> Option<R> {
        self.ledger(|ledger| ledger.slot(key).map(look))
    }

    pub(super) fn details<R>(&self, key: Key, change: impl FnOnce(&mut Details) -> R) -> Option<R> {
        self.data().ledger.borrow_mut().details_mut(key).map(change)
    }

    pub fn phase(&self, key: Key) -> Option<Phase> {
        self.forget_if_forked();
        self.slot(key, Slot::phase)
    }

    /// Every slot's key, as of now. Slots may come and go during a walk over them.
    pub(super) fn keys(&self) -> Vec<Key> {
        self.ledger(|ledger| ledger.slots().map(|(key, _)| key).collect())
    }

    pub(super) fn connection_at(&self, key: Key) -> Option<Connection> {
        self.slot(key, |slot| slot.details.connection)?.object().map(Connection::new)
    }

    pub(super) fn place_in_stack(&self, key: Key) -> Option<Place> {
        self.slot(key, |slot| slot.is_stacked().then_some(slot.details.place))?
    }

    pub fn loan_at(&self, key: Key) -> Option<Loan> {
        self.ledger(|ledger| ledger.loan(key))
    }

    pub fn is_current(&self, loan: Loan) -> bool {
        self.forget_if_forked();
        self.loan_at(loan.key) == Some(loan)
    }

    pub(super) fn is_shut_down(&self) -> bool {
        self.ledger(Ledger::is_shut_down)
    }

    pub fn counters(&self) -> Counters {
        self.ledger(|ledger| *ledger.counters())
    }

    pub(super) fn options(&self) -> Outcome<Options> {
        self.native(&OPTIONS)
    }

    pub(super) fn optional_stack(&self) -> Outcome<Option<Stack>> {
        let stack = self.optional_object(&STACK)?.map(Stack::new);
        if let Some(native) = stack.as_ref().and_then(Stack::with_queue) {
            native.belong_to(self.id(), &compat::HOOKS);
        }
        Ok(stack)
    }

    pub(super) fn stack(&self) -> Outcome<Stack> {
        self.optional_stack()?.ok_or_else(|| ERROR.throw("The pool has no stack. Call parent::__construct() first."))
    }

    /// The stack, if it can be had without running any code.
    pub(super) fn stored_stack(&self) -> Option<Stack> {
        self.stored(&STACK)?.into_object().map(Stack::new)
    }

    pub(super) fn logger(&self) -> Outcome<Option<Logger>> {
        self.get_or_null(&LOGGER).map(Logger::of)
    }

    /// A `NullLogger` that the pool was given counts as a logger.
    pub(super) fn has_no_logger(&self) -> Outcome<bool> {
        let logger = self.get_or_null(&LOGGER)?.into_object();
        Ok(logger.is_none() || logger == *self.data().stand_in_logger.borrow())
    }

    /// For what the pool has no other way to tell.
    pub fn warn(&self, message: String, context: Option<Array>) -> Outcome {
        match (self.logger()?, context) {
            (Some(logger), Some(context)) => logger.warning_with(message, context),
            (Some(logger), None) => logger.warning(message),
            (None, _) => {
                self.has_no_logger().map(|is_unheard| is_unheard.then(|| error_log::write(&message))).map(drop)
            }
        }
    }

    pub(super) fn leak_map(&self) -> Outcome<Option<WeakMap>> {
        Ok(self.get_or_null(&LEAK_MAP)?.into_object().and_then(WeakMap::of))
    }

    pub(super) fn weak(&self) -> Outcome<Object> {
        let known = self.data().weak_self.borrow().clone();
        let reference = known.map_or_else(|| self.weak_reference(), Ok)?;
        let _same = self.data().weak_self.replace(Some(reference.clone()));
        Ok(reference)
    }
}

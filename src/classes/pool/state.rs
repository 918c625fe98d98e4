//! A pool's data, its constructor, and the properties that every step reads.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::visit::Visit;
use super::{BorrowSite, CREATE_STACK, LEAK_MAP, LOGGER, OPTIONS, Pool, SIGNATURES, STACK, TOTAL};
use crate::classes::connection::Connection;
use crate::classes::logging::Logger;
use crate::classes::options::{self, Options, POOL_OPTIONS};
use crate::classes::peers::NULL_LOGGER;
use crate::classes::stack::{SINGLE_STACK, Stack};
use crate::classes::totals;
use crate::engine::{Counters, Key, Ledger, Phase, Place, Slot};
use crate::zend::declare::{ERROR, Signature};
use crate::zend::frames::TaskId;
use crate::zend::{Args, Native, Object, ObjectId, Outcome, Tracer, WeakMap, clock, own_handlers};

/// What the pool keeps about a connection. Dropping it runs no PHP code.
#[derive(Default)]
pub struct Note {
    /// Not a count, because a borrowed connection that its user forgets must be destroyed.
    pub connection: ObjectId,
    /// Its `getId()`, kept because a leaked connection cannot be asked.
    pub serial: i64,
    pub place: Place,
    /// In nanoseconds: when it was lent or, if `pingAfter` is in use, returned.
    pub since: i64,
    /// Its share of `lifetimeJitter`, in 65,535ths. Zero until drawn.
    pub jitter: u16,
    pub is_resettable: bool,
    pub is_from_scratch: bool,
    pub site: BorrowSite,
}

#[derive(Default)]
pub struct PoolData {
    ledger: RefCell<Ledger<Note>>,
    weak_self: RefCell<Option<Object>>,
    /// Visits that are passing through userland code, by the task that runs it.
    pub(super) delegated: RefCell<BTreeMap<TaskId, Visit>>,
    /// Tasks that are building a connection for a custom stack's waiter.
    pub(super) restocking: RefCell<Vec<TaskId>>,
    /// Dropped connections that a custom stack still holds.
    pub(super) stale: Cell<i64>,
    pub(super) postponed_sweeps: Cell<u32>,
    pub(super) fork: Cell<u32>,
    /// Spares pools that have none the question at each release.
    pub(super) has_resettables: Cell<bool>,
    pub(super) is_filling: Cell<bool>,
    pub(super) is_maintaining: Cell<bool>,
}

/// The two objects that every step uses, fetched once for a call. Options are still read live.
pub struct Parts {
    pub options: Options,
    pub stack: Stack,
}

impl Native for PoolData {
    const OVERRIDABLE: &'static [&'static Signature] = SIGNATURES;
    const CLONEABLE: bool = false;

    own_handlers!(PoolData);

    fn created(this: &Pool) {
        this.data().fork.set(clock::forks());
    }

    fn trace(&self, tracer: &mut Tracer) {
        self.weak_self.borrow().iter().for_each(|reference| tracer.visit(reference));
    }

    fn freed(self, _id: ObjectId) {
        totals::add_freed_pool(&self.ledger.borrow().counters);
    }
}

impl Pool {
    pub(super) fn construct(&self, args: &Args) -> Outcome {
        self.set(&OPTIONS, options::wrap(POOL_OPTIONS.require()?, args.value(0), true)?)?;
        self.options()?.check_ranges()?;
        let stack = match args.optional_object(1) {
            Some(given) => given.clone(),
            None if self.is_stock(&CREATE_STACK) => SINGLE_STACK.construct(&[])?,
            None => self.call_for_object(&CREATE_STACK, &[])?,
        };
        self.set(&STACK, stack)?;
        if let Some(given) = args.optional_object(2) {
            self.set(&LOGGER, given)?;
        } else if let Some(null_logger) = NULL_LOGGER.load()? {
            self.set_checked(&LOGGER, null_logger.construct(&[], None)?)?;
        }
        self.set(&LEAK_MAP, WeakMap::new()?)
    }

    /// One step on the ledger. `step` must neither call PHP nor drop a value.
    #[inline(always)]
    pub(super) fn ledger<R>(&self, step: impl FnOnce(&mut Ledger<Note>) -> R) -> R {
        step(&mut self.data().ledger.borrow_mut())
    }

    #[inline(always)]
    pub(super) fn slot<R>(&self, key: Key, look: impl FnOnce(&Slot<Note>) -> R) -> Option<R> {
        self.ledger(|ledger| ledger.slot(key).map(look))
    }

    #[inline(always)]
    pub(super) fn note<R>(&self, key: Key, change: impl FnOnce(&mut Note) -> R) -> Option<R> {
        self.ledger(|ledger| ledger.note_mut(key).map(change))
    }

    #[inline(always)]
    pub(super) fn phase(&self, key: Key) -> Option<Phase> {
        self.slot(key, Slot::phase)
    }

    /// Every slot's key. Slots may come and go during the walk.
    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        let mut cursor = None;
        std::iter::from_fn(move || {
            cursor = self.ledger(|ledger| ledger.next_key(cursor));
            cursor
        })
    }

    pub(super) fn connection_at(&self, key: Key) -> Option<Connection> {
        self.slot(key, |slot| slot.note.connection)?.object().map(Connection::new)
    }

    #[inline(always)]
    pub fn holds(&self, key: Key, connection: ObjectId) -> bool {
        self.slot(key, |slot| slot.note.connection) == Some(connection)
    }

    pub fn is_lent(&self, key: Key) -> bool {
        self.phase(key) == Some(Phase::Lent)
    }

    #[inline(always)]
    pub(super) fn is_shut_down(&self) -> bool {
        self.ledger(|ledger| ledger.is_shut_down())
    }

    pub fn counters(&self) -> Counters {
        self.ledger(|ledger| ledger.counters)
    }

    #[inline(always)]
    pub(super) fn options(&self) -> Outcome<Options> {
        self.native(&OPTIONS)
    }

    pub(super) fn optional_stack(&self) -> Outcome<Option<Stack>> {
        Ok(self.optional_object(&STACK)?.map(Stack::new))
    }

    #[inline(always)]
    pub(super) fn stack(&self) -> Outcome<Stack> {
        match self.optional_object(&STACK)? {
            Some(stack) => Ok(Stack::new(stack)),
            None => Err(ERROR.throw("The pool has no stack. Call parent::__construct() first.")),
        }
    }

    #[inline(always)]
    pub(super) fn parts(&self) -> Outcome<Parts> {
        Ok(Parts { options: self.options()?, stack: self.stack()? })
    }

    pub(super) fn logger(&self) -> Outcome<Option<Logger>> {
        self.get_or_null(&LOGGER).map(Logger::of)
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

    /// The total, with whatever a subclass has done to `$totalCount`.
    #[inline(always)]
    pub(super) fn total(&self) -> Outcome<i64> {
        let seen = self.int(&TOTAL)?;
        Ok(self.ledger(|ledger| {
            ledger.reconcile(seen);
            ledger.total()
        }))
    }

    /// Brings `$totalCount` up to date.
    pub(super) fn publish_total(&self) -> Outcome {
        let total = self.total()?;
        let before = self.ledger(|ledger| ledger.mark_published(total));
        let written = self.set(&TOTAL, total);
        if written.is_err() {
            self.ledger(|ledger| ledger.mark_published(before));
        }
        written
    }
}

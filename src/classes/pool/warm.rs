//! The warm path: a borrow or a release in which no PHP code has to run.
//!
//! It reads everything first, and then writes everything, or gives up having changed nothing. The
//! general path then does the work. It asks the engine the same questions, and decides nothing itself.

use super::borrower::Borrower;
use super::class::{CLEAR_EXPIRED_AND_POP, COUNT, IS_REACH_MAX_USES, OPTIONS, POP_PREPROCESS, RELEASE, STACK};
use super::class::{TOTAL, TOTAL_COUNT};
use super::state::Details;
use super::{Pool, PoolData};
use crate::classes::connection::{self as c, Connection, ConnectionData, Stock};
use crate::classes::enums::{Heartbeat, State};
use crate::classes::options::{self as o, OptionsData};
use crate::classes::stack::Shelf;
use crate::engine::{Demand, Gates, Key, Loan, Permit, Returned};
use crate::engine::{is_idle_too_long, is_ping_due, is_too_old, is_worn_out, stack_capacity};
use crate::zend::clock::Moment;
use crate::zend::hint::{likely, need, usually};
use crate::zend::{Object, Outcome, Plain};

const IS_ON: bool = !cfg!(feature = "no-warm-path");

pub enum Borrowed {
    Lent(Loan),
    /// It is out of the stack, and only PHP code can tell whether it is fit to lend.
    ToCheck(Key, Permit),
}

enum Released {
    Stored { has_waiters: bool },
    ToReset(Key),
}

impl Pool {
    /// `is_granted` for a waiter that has just been woken, and so comes before the queue.
    #[inline(always)]
    fn borrow_warm(&self, is_granted: bool, may_check: bool) -> Option<(Connection, Borrowed)> {
        let pool = self.plain::<PoolData, 4>([&TOTAL_COUNT, &COUNT, &CLEAR_EXPIRED_AND_POP, &POP_PREPROCESS])?;
        let PoolData { ledger, fork, compat, sharing, .. } = pool.data();
        need!(IS_ON, fork.is_current(), compat.is_unused());
        let now = Moment::now();
        need!(!sharing.is_on.get() || sharing.is_trusted(now.monotonic));
        let (options, stack) = (pool.pin(&OPTIONS)?, pool.pin(&STACK)?);
        let (options, mut shelf) = (options.plain::<OptionsData, 0>([])?, Shelf::of(&stack)?);
        let (waiting, granted) = shelf.queue()?;
        need!(if is_granted { shelf.len() > granted } else { waiting + granted == 0 });
        need!(let Ok(mut ledger) = ledger.try_borrow_mut());
        need!(ledger.agrees_with(pool.int(&TOTAL)?), ledger.takes_at_once(options.int(&o::MIN_SIZE)?));

        let takes_last = shelf.takes_last(|| options.flag(&o::LIFO))?;
        let next = usually(shelf.next(takes_last))?;
        let next = next.plain::<ConnectionData, 0>([])?;
        let key = usually(next.data().membership.get().key())?;
        need!(let Some(mut slot) = ledger.idle(key));
        need!(slot.details().connection == next.id());
        let borrowed = if likely(lend_if_fit(self, next, slot.details(), options, now).is_some()) {
            Borrowed::Lent(slot.lend())
        } else {
            need!(may_check);
            Borrowed::ToCheck(key, ledger.take_with_new_permit(key))
        };
        sharing.publish_warm(&ledger);
        Some((shelf.take(takes_last)?, borrowed))
    }

    /// `is_reset` when the pool has taken the connection back and reset it.
    #[inline(always)]
    fn release_warm(&self, connection: &Object, is_reset: bool) -> Option<Released> {
        let pool = self.plain::<PoolData, 1>([&IS_REACH_MAX_USES])?;
        let PoolData { ledger, fork, sharing, .. } = pool.data();
        let returned = connection.plain::<ConnectionData, 3>([&c::GET_STATE, &c::SET_STATE, &c::GET_CURRENT_USES])?;
        need!(IS_ON, fork.is_current());
        let (options, stack) = (pool.pin(&OPTIONS)?, pool.pin(&STACK)?);
        let (options, mut shelf) = (options.plain::<OptionsData, 0>([])?, Shelf::of(&stack)?);
        need!(!sharing.is_on.get() || sharing.may_keep(shelf.is_single()));
        need!(!is_worn_out(returned.int(&c::CURRENT_USES)?, options.int(&o::MAX_USES)?));
        need!(shelf.len() < stack_capacity(options.int(&o::MAX_SIZE)?, shelf.is_single()));
        let (key, has_waiters) = (usually(returned.data().membership.get().key())?, shelf.queue()?.0 > 0);
        need!(let Ok(mut ledger) = ledger.try_borrow_mut());
        need!(let Some(mut slot) = ledger.returning(key, is_reset));
        let details = slot.details();
        need!(details.connection == returned.id(), returned.holds_case(&c::STATE, State::Active));
        if !likely(is_reset || (!details.is_resettable && options.holds_null(&o::ON_RESET))) {
            ledger.take_back(key);
            sharing.publish_warm(&ledger);
            return Some(Released::ToReset(key));
        }
        if options.int(&o::PING_AFTER) != Some(0) && options.number(&o::PING_AFTER)? > 0.0 {
            details.since = Moment::now().monotonic;
        }
        returned.replace_case(&c::STATE, State::Active, State::Inactive);
        details.place = shelf.put(Connection::of(connection));
        slot.store();
        sharing.publish_warm(&ledger);
        Some(Released::Stored { has_waiters })
    }

    /// How many waiters to wake, where neither a breaker nor the host has a say.
    #[inline(always)]
    pub(super) fn waiters_to_wake_warm(&self) -> Option<i64> {
        let pool = self.plain::<PoolData, 0>([])?;
        need!(IS_ON, pool.data().fork.is_current(), !self.is_host_wide(), !self.may_have_poppers(), self.stale() == 0);
        let (options, stack) = (pool.pin(&OPTIONS)?, pool.pin(&STACK)?);
        let (options, shelf) = (options.plain::<OptionsData, 0>([])?, Shelf::of(&stack)?);
        let (ledger, (waiting, ahead)) = (pool.data().ledger.try_borrow().ok()?, shelf.queue()?);
        need!(options.int(&o::BREAKER_THRESHOLD)? <= 0, !ledger.is_shut_down());
        let demand = Demand { max_size: options.int(&o::MAX_SIZE)?, supply: shelf.len(), ahead, ..Demand::default() };
        Some(ledger.waiters_to_wake(&demand, &Gates::default()).min(waiting))
    }

    /// `getConnection()`.
    #[inline(always)]
    pub(super) fn borrow_warm_or_general(&self) -> Outcome<Connection> {
        match self.borrow_warm(false, true) {
            Some((connection, Borrowed::Lent(_))) => Ok(connection),
            Some((connection, Borrowed::ToCheck(key, permit))) => self.go_on_with(connection, key, permit),
            None => self.begin_borrow(),
        }
    }

    #[inline(always)]
    pub(super) fn lend_warm(&self, is_granted: bool) -> Option<(Connection, Loan)> {
        let (connection, Borrowed::Lent(loan)) = self.borrow_warm(is_granted, false)? else { return None };
        Some((connection, loan))
    }

    pub(super) fn borrow_warm_after_wait(&self, borrower: &Borrower) -> Option<Connection> {
        need!(!borrower.compat.is_in_override);
        self.lend_warm(true).map(|(connection, _)| connection)
    }

    pub(super) fn release_warm_or_general(&self, connection: &Connection) -> Outcome {
        self.finish_warm_release(connection).unwrap_or_else(|| self.release(connection))
    }

    #[inline(always)]
    fn finish_warm_release(&self, connection: &Object) -> Option<Outcome> {
        Some(match self.release_warm(connection, false)? {
            Released::Stored { has_waiters } if likely(!has_waiters) => Ok(()),
            Released::Stored { .. } => self.serve_waiters(),
            Released::ToReset(key) => self.reset_and_store(Connection::of(connection), key),
        })
    }

    #[inline(never)]
    fn reset_and_store(&self, connection: &Connection, key: Key) -> Outcome {
        let fault = self.reset(connection, key);
        match fault.as_ref().is_ok_and(Option::is_none).then(|| self.release_warm(connection, true)).flatten() {
            Some(Released::Stored { has_waiters: false }) => Ok(()),
            Some(_) => self.serve_waiters(),
            None => self.store_unless(fault, connection, key, Returned::FromBorrower),
        }
    }
}

/// Does the health checks and, if they need no PHP code and pass, marks the connection as borrowed.
#[inline(always)]
fn lend_if_fit(
    pool: &Pool,
    next: &Object,
    details: &mut Details,
    options: &Plain<OptionsData>,
    now: Moment,
) -> Option<()> {
    let getters = [&c::GET_STATE, &c::GET_LAST_TIME, &c::GET_CREATED_TIME];
    let next = next.plain::<ConnectionData, 3>(getters)?;
    let next = next.plain::<ConnectionData, 3>([&c::SET_STATE, &c::UPDATE_LAST_TIME, &c::INCREMENT_USES])?;
    let lifetime = options.int(&o::MAX_LIFETIME)?;
    if lifetime > 0 {
        let shortening = details.shortening(options.number(&o::LIFETIME_JITTER)?);
        need!(!is_too_old(now.unix, next.int(&c::CREATED_TIME)?, lifetime, shortening));
    }
    if !options.holds_case(&o::HEARTBEAT, Heartbeat::None) && !options.holds_case(&o::HEARTBEAT, Heartbeat::Intervals) {
        need!(!is_ping_due(now.monotonic, details.since, options.number(&o::PING_AFTER)?));
    }
    need!(options.holds_false(&o::AUTO_CONNECT) || (next.is_stock(&c::IS_CONNECTED) && next.data().is_open.get()));
    need!(!is_idle_too_long(now.unix, next.int(&c::LAST_TIME)?, options.int(&o::IDLE_TIMEOUT)?));
    let (uses, depth) = (next.int(&c::CURRENT_USES)?.checked_add(1)?, options.int(&o::BORROW_TRACE_DEPTH)?);
    need!(next.holds_case(&c::STATE, State::Inactive));

    next.replace_int(&c::LAST_TIME, now.unix);
    next.replace_int(&c::CURRENT_USES, uses);
    next.replace_case(&c::STATE, State::Inactive, State::Active);
    (details.since, details.holder) = (now.monotonic, None);
    details.site.record(pool, depth);
    Some(())
}

/// `$connection->release()`.
#[inline(always)]
pub fn release_connection_warm(connection: &Stock) -> Option<Outcome> {
    let pool = connection.plain::<ConnectionData, 0>([])?.pin_referent(&c::POOL)?;
    pool.plain::<PoolData, 1>([&RELEASE])?.finish_warm_release(connection)
}

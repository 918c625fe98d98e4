//! The warm path: a borrow or a release in which no PHP code has to run.
//!
//! It reads everything first, and then writes everything, or gives up having changed nothing. The
//! general path then does the work. It asks the engine the same questions, and decides nothing itself.

use super::borrower::Borrower;
use super::class::{CLEAR_EXPIRED_AND_POP, COUNT, IS_REACH_MAX_USES, OPTIONS, POP_PREPROCESS, RELEASE, STACK};
use super::class::{TOTAL, TOTAL_COUNT};
use super::{Pool, PoolData};
use crate::classes::connection::{self as c, Connection, ConnectionData, Stock};
use crate::classes::enums::{Heartbeat, State};
use crate::classes::options::{self as o, OptionsData};
use crate::classes::stack::Shelf;
use crate::engine::{Loan, is_idle_too_long, is_ping_due, is_too_old, is_worn_out, stack_capacity};
use crate::zend::clock::Moment;
use crate::zend::hint::{likely, usually};
use crate::zend::{Object, Outcome};

const IS_ON: bool = !cfg!(feature = "no-warm-path");

macro_rules! need {
    ($($condition:expr),+) => { $(if !likely($condition) { return None; })+ };
}

impl Pool {
    /// `is_granted` for a waiter that has just been woken, and so comes before the queue.
    #[inline(always)]
    pub(super) fn borrow_warm(&self, is_granted: bool) -> Option<(Connection, Loan)> {
        let pool = self.plain::<PoolData, 4>([&TOTAL_COUNT, &COUNT, &CLEAR_EXPIRED_AND_POP, &POP_PREPROCESS])?;
        need!(IS_ON, pool.data().fork.is_current(), pool.data().compat.is_unused());
        let now = Moment::now();
        let (options, stack) = (pool.pin(&OPTIONS)?, pool.pin(&STACK)?);
        let (options, mut shelf) = (options.plain::<OptionsData, 0>([])?, Shelf::of(&stack)?);
        let (mut ledger, (waiting, granted)) = (usually(pool.data().ledger.try_borrow_mut().ok())?, shelf.queue()?);
        need!(if is_granted { shelf.len() > granted } else { waiting + granted == 0 });
        need!(ledger.agrees_with(pool.int(&TOTAL)?), ledger.takes_at_once(options.int(&o::MIN_SIZE)?));

        let takes_last = shelf.takes_last(|| options.flag(&o::LIFO))?;
        let next = usually(shelf.next(takes_last))?;
        let getters = [&c::GET_STATE, &c::GET_LAST_TIME, &c::GET_CREATED_TIME];
        let next = next.plain::<ConnectionData, 3>(getters)?;
        let next = next.plain::<ConnectionData, 3>([&c::SET_STATE, &c::UPDATE_LAST_TIME, &c::INCREMENT_USES])?;
        need!(next.holds_case(&c::STATE, State::Inactive));
        need!(!is_idle_too_long(now.unix, next.int(&c::LAST_TIME)?, options.int(&o::IDLE_TIMEOUT)?));
        let (uses, depth) = (next.int(&c::CURRENT_USES)?.checked_add(1)?, options.int(&o::BORROW_TRACE_DEPTH)?);
        let (key, lifetime) = (usually(next.data().membership.get().key())?, options.int(&o::MAX_LIFETIME)?);
        let details = &usually(ledger.slot(key))?.details;
        need!(details.connection == next.id());
        if lifetime > 0 {
            let shortening = details.shortening(options.number(&o::LIFETIME_JITTER)?);
            need!(!is_too_old(now.unix, next.int(&c::CREATED_TIME)?, lifetime, shortening));
        }
        if !options.holds_case(&o::HEARTBEAT, Heartbeat::None)
            && !options.holds_case(&o::HEARTBEAT, Heartbeat::Intervals)
        {
            need!(!is_ping_due(now.monotonic, details.since, options.number(&o::PING_AFTER)?));
        }
        need!(options.holds_false(&o::AUTO_CONNECT) || (next.is_stock(&c::IS_CONNECTED) && next.data().is_open.get()));
        let sharing = &pool.data().sharing;
        need!(!sharing.is_on.get() || sharing.is_trusted(now.monotonic));

        let (loan, details) = usually(ledger.lend_idle(key))?;
        (details.since, details.holder) = (now.monotonic, None);
        details.site.record(self, depth);
        next.replace_int(&c::LAST_TIME, now.unix);
        next.replace_int(&c::CURRENT_USES, uses);
        next.replace_case(&c::STATE, State::Inactive, State::Active);
        if sharing.is_on.get() {
            sharing.publish_warm(&ledger);
        }
        Some((shelf.take(takes_last)?, loan))
    }

    /// Says whether there are waiters to serve.
    #[inline(always)]
    fn release_warm(&self, connection: &Object) -> Option<bool> {
        let pool = self.plain::<PoolData, 1>([&IS_REACH_MAX_USES])?;
        let returned = connection.plain::<ConnectionData, 3>([&c::GET_STATE, &c::SET_STATE, &c::GET_CURRENT_USES])?;
        need!(IS_ON, pool.data().fork.is_current(), returned.holds_case(&c::STATE, State::Active));
        let (options, stack) = (pool.pin(&OPTIONS)?, pool.pin(&STACK)?);
        let (options, mut shelf) = (options.plain::<OptionsData, 0>([])?, Shelf::of(&stack)?);
        let (mut ledger, (waiting, _)) = (usually(pool.data().ledger.try_borrow_mut().ok())?, shelf.queue()?);
        need!(!is_worn_out(returned.int(&c::CURRENT_USES)?, options.int(&o::MAX_USES)?));
        need!(shelf.len() < stack_capacity(options.int(&o::MAX_SIZE)?, shelf.is_single()));
        let notes_time = options.int(&o::PING_AFTER) != Some(0) && options.number(&o::PING_AFTER)? > 0.0;
        let key = usually(returned.data().membership.get().key())?;
        let details = &usually(ledger.slot(key))?.details;
        need!(details.connection == returned.id(), !details.is_resettable, options.holds_null(&o::ON_RESET));
        let sharing = &pool.data().sharing;
        need!(!sharing.is_on.get() || sharing.may_keep(shelf.is_single()));

        let details = usually(ledger.store_lent(key))?;
        if notes_time {
            details.since = Moment::now().monotonic;
        }
        returned.replace_case(&c::STATE, State::Active, State::Inactive);
        details.place = shelf.put(Connection::of(connection));
        if sharing.is_on.get() {
            sharing.publish_warm(&ledger);
        }
        Some(waiting > 0)
    }

    #[inline(always)]
    pub(super) fn borrow_warm_or_general(&self) -> Outcome<Connection> {
        self.borrow_warm(false).map_or_else(|| self.begin_borrow(), |(connection, _)| Ok(connection))
    }

    pub(super) fn borrow_warm_after_wait(&self, borrower: &Borrower) -> Option<Connection> {
        need!(!borrower.compat.is_in_override);
        self.borrow_warm(true).map(|(connection, _)| connection)
    }

    pub(super) fn release_warm_or_general(&self, connection: &Connection) -> Outcome {
        match self.release_warm(connection) {
            Some(true) => self.serve_waiters(),
            Some(false) => Ok(()),
            None => self.release(connection),
        }
    }
}

/// `$connection->release()`.
#[inline(always)]
pub fn release_connection_warm(connection: &Stock) -> Option<Outcome> {
    let pool = connection.plain::<ConnectionData, 0>([])?.pin_referent(&c::POOL)?;
    let pool = pool.plain::<PoolData, 1>([&RELEASE])?;
    Some(if likely(!pool.release_warm(connection)?) { Ok(()) } else { pool.serve_waiters() })
}

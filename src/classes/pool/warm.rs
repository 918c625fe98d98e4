//! The warm path: a borrow or a release in which no PHP code has to run.
//!
//! It reads everything first, and then writes everything, or gives up having changed nothing. The
//! general path then does the work. It asks the engine the same questions, and decides nothing itself.

use super::borrower::Borrower;
use super::class::{CLEAR_EXPIRED_AND_POP, COUNT, IS_REACH_MAX_USES, OPTIONS, POP_PREPROCESS, RELEASE, STACK};
use super::class::{TOTAL, TOTAL_COUNT};
use super::state::{Details, Doubt};
use super::{Pool, PoolData};
use crate::classes::connection::{self as c, Connection, ConnectionData, Stock};
use crate::classes::enums::{Heartbeat, State};
use crate::classes::options::{self as o, OptionsData};
use crate::classes::stack::Shelf;
use crate::engine::{Demand, Gates, Loan, Nanos, Phase};
use crate::engine::{is_idle_too_long, is_ping_due, is_too_old, is_worn_out, stack_capacity};
use crate::zend::clock::Moment;
use crate::zend::declare::Signature;
use crate::zend::hint::{likely, need, usually};
use crate::zend::{Object, Outcome, Plain};

const IS_ON: bool = !cfg!(feature = "no-warm-path");

static CALLED_AT_BORROW: [&Signature; 6] =
    [&c::GET_STATE, &c::GET_LAST_TIME, &c::GET_CREATED_TIME, &c::SET_STATE, &c::UPDATE_LAST_TIME, &c::INCREMENT_USES];
static CALLED_AT_RELEASE: [&Signature; 3] = [&c::GET_STATE, &c::SET_STATE, &c::GET_CURRENT_USES];

/// What is left of a release.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Nothing,
    Serve,
    /// Nothing has changed yet, because there is a reset to run, a time to note or a line to grow.
    Reset,
}

impl Pool {
    /// `is_granted` for a waiter that has just been woken, and so comes before the queue. It sets
    /// `needs_check` if it gives up only because PHP code has to judge the next connection.
    #[inline(always)]
    pub(super) fn borrow_warm(&self, is_granted: bool, needs_check: &mut bool) -> Option<(Connection, Loan)> {
        let pool = self.plain::<PoolData, 4>([&TOTAL_COUNT, &COUNT, &CLEAR_EXPIRED_AND_POP, &POP_PREPROCESS])?;
        let PoolData { ledger, fork, compat, sharing, warm_until, .. } = pool.data();
        need!(IS_ON, fork.is_current(), compat.is_unused());
        let now = Moment::now();
        need!(now.monotonic < warm_until.get(), !sharing.is_on.get() || sharing.is_trusted(now.monotonic));
        let (options, stack) = (pool.pin(&OPTIONS)?, pool.pin(&STACK)?);
        let options = options.plain::<OptionsData, 0>([])?;
        need!(let Ok(mut ledger) = ledger.try_borrow_mut());
        need!(ledger.agrees_with(pool.int(&TOTAL)?), ledger.takes_at_once(options.int(&o::MIN_SIZE)?));
        Shelf::with(
            &stack,
            #[inline(always)]
            |mut shelf| {
                let (waiting, granted) = shelf.queue()?;
                need!(if is_granted { shelf.len() > granted } else { waiting + granted == 0 });
                let ledger = &mut *ledger;
                let lent = shelf.take_if(
                    || if likely(options.holds_false(&o::LIFO)) { Some(false) } else { options.flag(&o::LIFO) },
                    #[inline(always)]
                    |next| {
                        let key = usually(next.as_native::<ConnectionData>()?.data().membership.get().key())?;
                        need!(let Some(mut slot) = ledger.shortcut(key, Phase::Idle));
                        need!(slot.details().connection == next.id());
                        let Some(depth) = usually(mark_if_fit(next, slot.details(), options, now)) else {
                            *needs_check = true;
                            return None;
                        };
                        Some((slot, depth))
                    },
                );
                let (connection, (slot, depth)) = usually(lent)?;
                let (loan, details) = slot.lend();
                details.site.record(self, depth);
                sharing.publish_warm(ledger, true);
                Some((connection, loan))
            },
        )
    }

    /// `None` if it gives up. `taken_back_at` is for the try that follows [`Next::Reset`].
    #[inline(always)]
    pub(super) fn release_warm(&self, returned: &Plain<ConnectionData>, taken_back_at: Option<Nanos>) -> Option<Next> {
        let pool = self.plain::<PoolData, 1>([&IS_REACH_MAX_USES])?;
        let PoolData { ledger, fork, sharing, .. } = pool.data();
        need!(IS_ON, fork.is_current());
        let (options, stack) = (pool.pin(&OPTIONS)?, pool.pin(&STACK)?);
        let options = options.plain::<OptionsData, 0>([])?;
        need!(!is_worn_out(returned.int(&c::CURRENT_USES)?, options.int(&o::MAX_USES)?));
        need!(let Ok(mut ledger) = ledger.try_borrow_mut());
        Shelf::with(
            &stack,
            #[inline(always)]
            |mut shelf| {
                need!(!sharing.is_on.get() || sharing.may_keep(shelf.is_single()));
                need!(shelf.len() < stack_capacity(options.int(&o::MAX_SIZE)?, shelf.is_single()));
                let key = usually(returned.data().membership.get().key())?;
                need!(let Some(mut slot) = ledger.shortcut(key, taken_back_at.map_or(Phase::Lent, |_| Phase::Checking)));
                let details = slot.details();
                need!(details.connection == returned.id());
                let is_simple = shelf.has_vacancy()
                    && !details.is_resettable
                    && options.holds_null(&o::ON_RESET)
                    && options.int(&o::PING_AFTER) == Some(0);
                if !likely(taken_back_at.is_some() || is_simple) {
                    return returned.holds_case(&c::STATE, State::Active).then_some(Next::Reset);
                }
                returned.replace((&c::STATE, State::Active, State::Inactive), [])?;
                let details = slot.store();
                details.since = taken_back_at.unwrap_or(details.since);
                details.place = shelf.put(Connection::of(returned), taken_back_at.is_some());
                sharing.publish_warm(&ledger, false);
                Some(if likely(matches!(shelf.queue(), Some((0, _)))) { Next::Nothing } else { Next::Serve })
            },
        )
    }

    /// How many waiters to wake, where neither a breaker nor the host has a say.
    #[inline(always)]
    pub(super) fn waiters_to_wake_warm(&self) -> Option<i64> {
        let pool = self.plain::<PoolData, 0>([])?;
        need!(IS_ON, pool.data().fork.is_current(), !self.is_host_wide(), !self.may_have_poppers(), self.stale() == 0);
        need!(pool.data().held.is_empty());
        let (options, stack) = (pool.pin(&OPTIONS)?, pool.pin(&STACK)?);
        let (options, ledger) = (options.plain::<OptionsData, 0>([])?, pool.data().ledger.try_borrow().ok()?);
        need!(options.int(&o::BREAKER_THRESHOLD)? <= 0, !ledger.is_shut_down());
        let (supply, (waiting, ahead)) = Shelf::with(&stack, |shelf| Some((shelf.len(), shelf.queue()?)))?;
        let demand = Demand { max_size: options.int(&o::MAX_SIZE)?, supply, ahead, ..Demand::default() };
        Some(ledger.waiters_to_wake(&demand, &Gates::default()).min(waiting))
    }

    /// `getConnection()`.
    #[inline(always)]
    pub(super) fn borrow_warm_or_general(&self) -> Outcome<Connection> {
        let mut needs_check = false;
        match self.borrow_warm(false, &mut needs_check) {
            Some((connection, _)) => Ok(connection),
            None if needs_check => self.check_and_borrow(),
            None => self.begin_borrow(),
        }
    }

    pub(super) fn borrow_warm_after_wait(&self, borrower: &Borrower) -> Option<Connection> {
        need!(!borrower.compat.is_in_override);
        self.borrow_warm(true, &mut false).map(|(connection, _)| connection)
    }

    pub(super) fn release_warm_or_general(&self, connection: &Connection) -> Outcome {
        let released = connection.plain(CALLED_AT_RELEASE).and_then(|returned| self.try_release_warm(returned));
        released.unwrap_or_else(|| self.release(connection))
    }

    #[inline(always)]
    fn try_release_warm(&self, returned: &Plain<ConnectionData>) -> Option<Outcome> {
        let next = self.release_warm(returned, None);
        if likely(next == Some(Next::Nothing)) {
            return Some(Ok(()));
        }
        next.map(|next| if next == Next::Serve { self.serve_waiters() } else { self.reset_and_store(returned) })
    }
}

/// Marks the connection as borrowed if its health checks need no PHP code, and pass. Returns how many
/// frames of the borrow to record.
#[inline(always)]
fn mark_if_fit(next: &Object, details: &mut Details, options: &Plain<OptionsData>, now: Moment) -> Option<i64> {
    let next = next.plain::<ConnectionData, 6>(CALLED_AT_BORROW)?;
    need!(details.doubt == Doubt::None);
    let lifetime = options.int(&o::MAX_LIFETIME)?;
    if lifetime > 0 {
        let shortening = details.shortening(options.number(&o::LIFETIME_JITTER)?);
        need!(!is_too_old(now.unix, next.int(&c::CREATED_TIME)?, lifetime, shortening));
    }
    if !options.holds_case(&o::HEARTBEAT, Heartbeat::None) && !options.holds_case(&o::HEARTBEAT, Heartbeat::Intervals) {
        need!(!is_ping_due(now.monotonic, details.since, options.number(&o::PING_AFTER)?));
    }
    need!(!is_idle_too_long(now.unix, next.int(&c::LAST_TIME)?, options.int(&o::IDLE_TIMEOUT)?));
    mark_if_connected(next, details, options, now)
}

#[inline(always)]
pub(super) fn mark_if_connected(
    next: &Plain<ConnectionData>,
    details: &mut Details,
    options: &Plain<OptionsData>,
    now: Moment,
) -> Option<i64> {
    need!(options.holds_false(&o::AUTO_CONNECT) || (next.is_stock(&c::IS_CONNECTED) && next.data().is_open.get()));
    let depth = options.int(&o::BORROW_TRACE_DEPTH)?;
    next.mark_borrowed(now)?;
    details.begin_loan(now.monotonic);
    Some(depth)
}

/// `$connection->release()`.
#[inline(always)]
pub fn release_connection_warm(connection: &Stock) -> Option<Outcome> {
    let returned = connection.plain(CALLED_AT_RELEASE)?;
    let pool = returned.pin_referent(&c::POOL)?;
    pool.plain::<PoolData, 2>([&RELEASE, &IS_REACH_MAX_USES])?.try_release_warm(returned)
}

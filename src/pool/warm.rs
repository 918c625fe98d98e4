//! The warm path: a borrow, a wait or a release in which no userland code has to run.
//!
//! Each function reads everything first, and then writes everything, or gives up having changed nothing. The
//! general path does whatever is left. It asks the engine the same questions, and decides nothing itself.

#![expect(clippy::disallowed_methods, reason = "it changes the ledger")]

use super::books::{Details, Doubt};
use super::members::{CLEAR_EXPIRED_AND_POP, COUNT, IS_REACH_MAX_USES, POP, POP_PREPROCESS, RELEASE, TOTAL_COUNT};
use super::{OPTIONS, Pool, PoolData, STACK, TOTAL};
use crate::connection::{self as c, Connection, ConnectionData, NativeConnection};
use crate::engine::{
    Capacity, Demand, Gates, Key, Ledger, Loan, NEVER, Permit, Phase, Shortcut, is_idle_too_long, is_ping_due,
    is_too_old, is_worn_out, stack_capacity,
};
use crate::enums::{Heartbeat, State};
use crate::options::{self as o, OptionsData};
use crate::stack::{IdleList, NativeStack};
use crate::zend::clock::Moment;
use crate::zend::declare::Signature;
use crate::zend::hint::{likely, need, usually};
use crate::zend::{Object, Pinned, Plain};

const IS_ON: bool = !cfg!(feature = "no-warm-path");

static CALLED_AT_BORROW: [&Signature; 6] =
    [&c::GET_STATE, &c::GET_LAST_TIME, &c::GET_CREATED_TIME, &c::SET_STATE, &c::UPDATE_LAST_TIME, &c::INCREMENT_USES];
static CALLED_AT_RELEASE: [&Signature; 3] = [&c::GET_STATE, &c::SET_STATE, &c::GET_CURRENT_USES];

/// Runs `take` if the general path would begin by taking an idle connection. `is_granted` for a waiter that has just
/// been woken, and so comes before the queue.
#[inline(always)]
fn if_free_to_take<R>(
    pool: &Pool,
    is_granted: bool,
    mut take: impl FnMut(IdleList, &mut Ledger<Details>, &Plain<OptionsData>, Moment) -> Option<R>,
) -> Option<R> {
    let plain = Plain::of(pool, [&TOTAL_COUNT, &COUNT, &CLEAR_EXPIRED_AND_POP, &POP_PREPROCESS])?;
    need!(IS_ON, pool.is_in_own_fork(), pool.paused().is_empty());
    let now = Moment::now();
    need!(now.monotonic < pool.chores().due(), pool.gates().is_trusted(now.monotonic));
    let (options, stack) = (plain.pin(&OPTIONS)?, plain.pin(&STACK)?);
    let options = Plain::of(&options, [])?;
    need!(let Ok(mut ledger) = pool.books_as_they_are().unpublished().try_borrow_mut());
    need!(
        ledger.corrections().agrees_with(plain.int(&TOTAL)?),
        Capacity(&ledger).takes_at_once(options.int(&o::MIN_SIZE)?)
    );
    IdleList::with(
        &stack,
        #[inline(always)]
        |idle| {
            let (waiting, granted) = idle.queue()?;
            need!(if is_granted {
                idle.len() > granted && !ledger.slots().has_leaks()
            } else {
                waiting + granted == 0
            });
            take(idle, &mut ledger, options, now)
        },
    )
}

#[inline(always)]
fn is_lifo(options: &Plain<OptionsData>) -> Option<bool> {
    if likely(options.holds_false(&o::LIFO)) { Some(false) } else { options.flag(&o::LIFO) }
}

#[inline(always)]
fn idle_slot<'a>(ledger: &'a mut Ledger<Details>, next: &Object) -> Option<Shortcut<'a, Details>> {
    let key = usually(NativeConnection::cast(next)?.data().membership.get().key())?;
    need!(let Some(mut slot) = ledger.shortcut(key, Phase::Idle));
    need!(slot.details().connection == next.id());
    Some(slot)
}

#[inline(always)]
pub fn borrow(pool: &Pool, is_granted: bool) -> Option<(Connection, Loan)> {
    if_free_to_take(
        pool,
        is_granted,
        #[inline(always)]
        |mut idle, ledger, options, now| {
            let lent = idle.take_if(
                || is_lifo(options),
                #[inline(always)]
                |next| {
                    let mut slot = idle_slot(ledger, next)?;
                    usually(mark_if_fit(next, slot.details(), options, now)).map(|depth| (slot, depth))
                },
            );
            let (connection, (slot, depth)) = usually(lent)?;
            let (loan, details) = slot.lend();
            details.site.record(pool, depth);
            pool.gates().publish_warm(ledger, true);
            Some((connection, loan))
        },
    )
}

/// For a connection whose health checks need PHP code: takes it, and leaves those to the general path.
pub fn take_unchecked(pool: &Pool, permit: &mut Permit) -> Option<(Connection, Key)> {
    need!(pool.gates().is_calm(), pool.holds().is_empty(), !pool.failures().has_left_builds());
    if_free_to_take(pool, false, |mut idle, ledger, options, _| {
        let (connection, key) = idle.take_if(|| is_lifo(options), |next| idle_slot(ledger, next).map(|it| it.key()))?;
        ledger.issue(permit);
        ledger.take(key, permit);
        Some((connection, key))
    })
}

/// Marks the connection as borrowed if its health checks need no PHP code, and pass. Returns how many
/// frames of the borrow to record.
#[inline(always)]
fn mark_if_fit(next: &Object, details: &mut Details, options: &Plain<OptionsData>, now: Moment) -> Option<i64> {
    need!(details.doubt == Doubt::None, !details.is_resettable || !may_have_ended(next));
    let next = Plain::of(next, CALLED_AT_BORROW)?;
    let lifetime = options.int(&o::MAX_LIFETIME)?;
    if lifetime > 0 {
        let shortening = details.shortening(options.number(&o::LIFETIME_JITTER)?);
        need!(!is_too_old(now.unix, next.int(&c::CREATED_TIME)?, lifetime, shortening));
    }
    if !options.holds_case(&o::HEARTBEAT, Heartbeat::None) && !options.holds_case(&o::HEARTBEAT, Heartbeat::Intervals) {
        need!(!is_ping_due(now.monotonic, details.since, options.number(&o::PING_AFTER)?));
    }
    need!(!is_idle_too_long(now.unix, next.int(&c::LAST_TIME)?, options.int(&o::IDLE_TIMEOUT)?));
    need!(options.holds_false(&o::AUTO_CONNECT) || (next.is_stock(&c::IS_CONNECTED) && next.data().is_open.get()));
    let depth = options.int(&o::BORROW_TRACE_DEPTH)?;
    next.mark_borrowed(now)?;
    details.begin_loan(now.monotonic);
    Some(depth)
}

#[inline(never)]
fn may_have_ended(next: &Object) -> bool {
    Connection::of(next).may_have_ended()
}

#[inline(always)]
pub fn as_returned(connection: &Object) -> Option<&Plain<ConnectionData>> {
    Plain::of(connection, CALLED_AT_RELEASE)
}

/// For `$connection->release()`, if neither it nor its pool overrides anything on the way.
#[inline(always)]
pub fn pool_of(connection: &NativeConnection) -> Option<(Pinned, &Plain<ConnectionData>)> {
    let returned = as_returned(connection)?;
    let pool = returned.pin_referent(&c::POOL)?;
    Plain::<PoolData>::of(&pool, [&RELEASE, &IS_REACH_MAX_USES])?;
    Some((pool, returned))
}

/// Says whether anybody waits. `None` if it gives up.
#[inline(always)]
pub fn release(pool: &Pool, returned: &Plain<ConnectionData>) -> Option<bool> {
    let plain = Plain::of(pool, [&IS_REACH_MAX_USES])?;
    need!(IS_ON, pool.is_in_own_fork());
    let (options, stack) = (plain.pin(&OPTIONS)?, plain.pin(&STACK)?);
    let options = Plain::of(&options, [])?;
    need!(!is_worn_out(returned.int(&c::CURRENT_USES)?, options.int(&o::MAX_USES)?), options.holds_null(&o::ON_RESET));
    need!(let Ok(mut ledger) = pool.books_as_they_are().unpublished().try_borrow_mut());
    IdleList::with(
        &stack,
        #[inline(always)]
        |mut idle| {
            need!(pool.gates().may_keep(idle.is_single()));
            need!(idle.len() < stack_capacity(options.int(&o::MAX_SIZE)?, idle.is_single()));
            let key = usually(returned.data().membership.get().key())?;
            need!(let Some(mut slot) = ledger.shortcut(key, Phase::Lent));
            let details = slot.details();
            need!(details.connection == returned.id(), !details.is_resettable);
            returned.replace((&c::STATE, State::Active, State::Inactive), [])?;
            let details = slot.store();
            if !likely(options.int(&o::PING_AFTER) == Some(0)) {
                details.since = Moment::now().monotonic;
            }
            idle.put(Connection::of(returned));
            pool.gates().publish_warm(&ledger, false);
            Some(!matches!(idle.queue(), Some((0, _))))
        },
    )
}

/// The stock queue and its demand. `None` if a breaker, a host, a hold or an override could affect who is woken.
#[inline(always)]
fn calm_queue(pool: &Pool) -> Option<(NativeStack, Demand, Pinned)> {
    let plain = Plain::of(pool, [&POP])?;
    need!(pool.is_in_own_fork(), pool.paused().is_empty(), pool.holds().is_empty());
    need!(pool.gates().is_calm(), !pool.failures().has_left_builds(), pool.waiters().sleepers() == 0);
    let (options, stack) = (plain.pin(&OPTIONS)?, plain.pin(&STACK)?);
    let queue = NativeStack::cast(&stack).filter(|queue| queue.is_stock_queue())?;
    let max_size = Plain::of(&options, [])?.int(&o::MAX_SIZE)?;
    let demand = Demand { max_size, supply: queue.list_len(), ahead: queue.granted(), ..Demand::default() };
    need!(!pool.books_as_they_are().is_shut_down());
    Some((queue.clone(), demand, options))
}

/// Only this runs a waiter at once, which programs can see, so that stays on in a build without the warm path.
#[inline(always)]
pub fn waiters_to_wake(pool: &Pool, is_at_once: bool) -> Option<(NativeStack, i64)> {
    need!(IS_ON || is_at_once);
    let (queue, demand, _) = calm_queue(pool)?;
    let count = pool.books_as_they_are().read(|ledger| Capacity(ledger).waiters_to_wake(&demand, &Gates::default()));
    let count = count.min(queue.waiting());
    Some((queue, count))
}

/// The queue, if the general path would do nothing but join it.
#[inline(always)]
pub fn queue_to_wait_in(pool: &Pool) -> Option<NativeStack> {
    let plain = Plain::of(pool, [&TOTAL_COUNT, &COUNT, &CLEAR_EXPIRED_AND_POP, &POP_PREPROCESS])?;
    let (queue, demand, options) = calm_queue(pool)?;
    let options = Plain::of(&options, [])?;
    let (max_wait, total) = (options.int(&o::MAX_WAIT)?, plain.int(&TOTAL)?);
    need!(
        IS_ON && queue.is_exhausted(),
        max_wait <= 0 || queue.waiting() < max_wait,
        options.number(&o::WAIT_TIMEOUT).is_some()
    );
    need!(
        pool.books_as_they_are()
            .read(|ledger| ledger.corrections().agrees_with(total) && Capacity(ledger).is_saturated(demand.max_size))
    );
    need!(
        !pool.waiters().is_in_callback(),
        pool.chores().due() == NEVER || Moment::now().monotonic < pool.chores().due()
    );
    queue.belong_to(pool.id());
    Some(queue)
}

#[inline(always)]
pub fn wait_timeout(pool: &Pool) -> Option<f64> {
    Plain::of(&*Plain::of(pool, [])?.pin(&OPTIONS)?, [])?.number(&o::WAIT_TIMEOUT)
}

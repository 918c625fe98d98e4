//! The pool's side of a leak: warning of a long borrow, and reclaiming a destroyed connection's slot.

#![expect(clippy::disallowed_methods, reason = "it changes the ledger")]

use super::books::BorrowSite;
use super::borrow::Borrow;
use super::gates::orphans;
use super::hand::InHand;
use super::{Pool, queue};
use crate::connection::{Connection, Membership};
use crate::engine::{Key, Ledger, Reason, Slots, Verdict, is_idle_too_long};
use crate::enums::State;
use crate::logging::local_time;
use crate::options::{LEAK_TIMEOUT, RECLAIM_LEAKS};
use crate::stack::{self, NativeStack, Stack};
use crate::zend::clock::Moment;
use crate::zend::{Array, Callback, Object, ObjectId, Outcome, Text, call_function, finally, for_all, request, warn};

/// The report's sentence, and the pool's type as it stands in it.
pub fn leak_message(serial: i64, pool: Option<&Object>) -> Outcome<(Text, Text)> {
    let pool_type = Text::cast(&call_function(c"get_debug_type", &[pool.into()])?)?;
    let message = format!("Connection ID: {serial} in pool: {pool_type} was not released but destruct.");
    Ok((Text::new(message), pool_type))
}

/// Warns once for each borrow that outlasts `leakTimeout`.
pub fn warn_if_kept_long(hand: InHand) -> Outcome {
    let (pool, connection, key) = (hand.pool(), hand.connection(), hand.key());
    let timeout = pool.options()?.int(&LEAK_TIMEOUT)?;
    let unreported =
        || pool.books().loan_at(key).filter(|_| pool.books().slot(key, |slot| slot.is_leak_counted) == Some(false));
    let Some(loan) = unreported().filter(|_| timeout > 0) else {
        return Ok(());
    };
    let last_time = connection.last_time()?;
    let is_kept_long = is_idle_too_long(Moment::now().unix, last_time, timeout) && connection.is_in(State::Active)?;
    if !is_kept_long || unreported() != Some(loan) {
        return Ok(());
    }
    pool.books().change(|ledger| ledger.at(key).count_leak());
    let context = Array::of([("borrowed_at", pool.books().borrow_site(key).to_list().into())]);
    let (serial, last_used) = (connection.serial()?, local_time(last_time)?);
    pool.warn(format!("Connection leak detected: {serial}, last used at {last_used}"), Some(context))
}

pub fn reclaims_leaks(pool: &Pool) -> Outcome<bool> {
    pool.options()?.flag(&RECLAIM_LEAKS)
}

/// Runs no userland code, so an object handler may ask. It is also true if reading the option would run any.
pub fn may_reclaim_leaks(pool: &Pool) -> bool {
    pool.stored_options().and_then(|options| options.stored(&RECLAIM_LEAKS)?.as_bool()) != Some(false)
}

/// For a borrowed connection whose destructor has just run.
pub fn reclaim(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    pool.books().change(|ledger| ledger.at(key).count_leak());
    pool.in_hand(connection, key).evict(Reason::Leaked)
}

/// The connection has been freed, so there is nothing left to disconnect.
///
/// PHP may be half way through clearing weak references, or freeing a cycle that has the logger
/// in it. So the slot is reclaimed at a later call, and all that may run now is the wake-up of
/// a waiter, who keeps this pool alive and will make that call.
pub fn note_freed(membership: Membership, connection: ObjectId) {
    let with_key = |pool: Pool| pool.books_as_they_are().key_for(membership, connection).map(|key| (pool, key));
    let Some((pool, key)) = Pool::named_by(membership).and_then(with_key) else {
        return orphans::note_freed(connection);
    };
    let books = pool.books_as_they_are();
    let was_lent = books.loan_at(key).is_some();
    books.details(key, |details| details.connection = ObjectId::default());
    books.change(|ledger| ledger.vanish(key));
    let is_drained = books.read(|ledger| ledger.is_shut_down() && ledger.slots().is_drained());
    if pool.is_destructed() || !pool.is_in_own_fork() || !(is_drained || (was_lent && may_reclaim_leaks(&pool))) {
        return;
    }
    let waiters = if is_drained { pool.waiters().take_draining() } else { Vec::new() };
    let is_awaited = |queue: &&NativeStack| queue.waiting() > 0 || !waiters.is_empty();
    if let Some(queue) = pool.stored_stack().as_ref().and_then(Stack::with_queue).filter(is_awaited) {
        Callback::run_as_destructor(queue, move |queue| {
            for_all(&waiters, |waiter| stack::wake(queue, *waiter, Verdict::Granted))?;
            stack::grant_first(queue).map(drop)
        });
    }
}

/// Frees the slots of leaked connections if the option says so. True if there were any.
pub fn reclaim_leaked(borrow: &mut Borrow) -> Outcome<bool> {
    let pool = borrow.pool();
    if !pool.slots(Slots::has_leaks) || !reclaims_leaks(pool)? {
        return Ok(false);
    }
    let leaked = pool.books().change(Ledger::reclaim_leaked);
    let unreported = leaked.iter().filter(|details| details.is_from_scratch && !request::is_tearing_down());
    let report = || for_all(unreported, |details| report_freed(pool, details.serial, &details.site));
    finally(queue::slot_freed(pool), || borrow.paused_for(report)).map(|()| true)
}

/// Frees the slots of connections that a custom stack has destroyed since the ledger had that version.
pub fn reclaim_lost_since(pool: &Pool, version: u64) {
    pool.books().change(|ledger| ledger.reclaim_lost_since(version));
}

/// A connection written from scratch has no destructor of ours to report it.
fn report_freed(pool: &Pool, serial: i64, site: &BorrowSite) -> Outcome {
    let (message, pool_type) = leak_message(serial, Some(pool))?;
    let Some(logger) = pool.logger()? else {
        return warn(site.appended_to(&message));
    };
    let context =
        [("connection_id", serial.into()), ("pool", pool_type.into()), ("borrowed_at", site.to_list().into())];
    logger.warning(message.to_string(), Some(Array::of(context).into()))
}

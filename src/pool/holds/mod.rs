//! Holding a connection back while something still holds its handle or a statement of it.
//!
//! PHP tells nobody when a variable lets go of an object. So the pool looks at each of its calls, and by
//! a timer while somebody waits.

#![expect(clippy::disallowed_methods, reason = "it changes the ledger")]

mod table;

pub use table::{Hold, Holds};

use super::books::Doubt;
use super::hand::InHand;
use super::{Pool, gates, queue, total};
use crate::connection::Connection;
use crate::engine::{Key, Nanos, Reason, SECOND};
use crate::options::{MAX_SIZE, RESET_SESSION};
use crate::os::clock;
use crate::runtime::task::TaskMark;
use crate::stack;
use crate::zend::{Array, Outcome, call_function, finally, for_all, request};

/// How long a holder may keep another caller from its connection.
pub const LONGEST_HOLD: Nanos = SECOND;

pub fn must_hold_back(pool: &Pool, connection: &Connection) -> Outcome<bool> {
    Ok(connection.is_held()
        && !pool.books().is_shut_down()
        && !pool.is_destructed()
        && !request::is_tearing_down()
        && pool.options()?.flag(&RESET_SESSION)?)
}

/// For a connection that has been released and cleaned.
pub fn hold_back(hand: InHand) -> Outcome {
    let (pool, connection, key) = (hand.pool(), hand.connection(), hand.key());
    let known = pool.holds().replace_releaser(key, None);
    let releaser = hand.or_evict(known.map_or_else(TaskMark::current, Ok))?;
    if !pool.books().change(|ledger| ledger.at(key).hold_back()) {
        return Ok(());
    }
    let since =
        pool.books().details(key, |details| details.held_since.take()).flatten().unwrap_or_else(clock::monotonic);
    pool.books().doubt(key, Doubt::Unfinished);
    pool.holds().add(key, connection.clone(), releaser, since);
    pool.chores().make_due();
    let stack = pool.stack()?;
    let queue = stack.with_queue().filter(|queue| queue.waiting() > 0);
    finally(queue.map_or(Ok(()), stack::serve_after_yield), || queue::serve(pool))
}

/// For a dropped connection whose query the server is still running.
pub fn keep_slot_for_query(pool: &Pool, key: Key) {
    pool.holds().add_query(key);
    pool.chores().make_due();
}

/// Makes idle those that have been let go. True if there were any. It wakes no waiter.
fn take_back_unheld(pool: &Pool) -> Outcome<bool> {
    let held = pool.holds();
    if held.is_empty() {
        return Ok(false);
    }
    pool.books();
    let ended = held.take_queries(|key| pool.gates().is_query_over(key));
    for key in &ended {
        pool.books().change(|ledger| ledger.at(*key).finish_close());
    }
    if !ended.is_empty() {
        total::publish(pool)?;
    }
    let unheld = held.select(|hold| !hold.connection.is_held());
    for_all(&unheld, |(key, connection)| {
        if !end_hold(pool, *key) {
            return Ok(());
        }
        let is_full = pool.stack().and_then(|stack| pool.store().is_full(&stack, pool.options()?.int(&MAX_SIZE)?));
        let hand = pool.in_hand(connection, *key);
        if hand.or_evict(is_full)? { hand.evict(Reason::StackFull) } else { hand.put_back() }
    })?;
    Ok(!unheld.is_empty() || !ended.is_empty())
}

pub fn take_back_unheld_and_serve(pool: &Pool) -> Outcome {
    match take_back_unheld(pool) {
        Ok(false) => Ok(()),
        taken => finally(taken.map(drop), || queue::serve(pool)),
    }
}

/// For the timer of a waiter.
pub fn look_and_serve(pool: &Pool) -> Outcome {
    finally(take_back_unheld(pool).map(drop), || queue::serve(pool))?;
    let is_awaited = || pool.stored_stack().is_some_and(|stack| stack.with_queue().is_some_and(|it| it.waiting() > 0));
    if is_awaited() { end_long_hold(pool).map(drop) } else { Ok(()) }
}

/// Its holder gets it again. While others wait, the time for which it has kept them out goes on counting.
pub fn end_hold_for_borrower(pool: &Pool, key: Key, has_waiters: bool) -> bool {
    let since = pool.holds().since(key).filter(|_| has_waiters);
    end_hold(pool, key) && pool.books().details(key, |details| details.held_since = since).is_some()
}

fn end_hold(pool: &Pool, key: Key) -> bool {
    pool.holds().forget(key);
    pool.books().change(|ledger| ledger.at(key).end_hold())
}

/// For when somebody needs a connection or its place. True if one has come free.
pub fn end_long_hold(pool: &Pool) -> Outcome<bool> {
    Ok(!pool.holds().is_empty() && end_longest_hold(pool, LONGEST_HOLD)?)
}

pub fn end_longest_hold(pool: &Pool, limit: Nanos) -> Outcome<bool> {
    let (held, now) = (pool.holds(), clock::monotonic());
    let longest = || held.longest(now - limit);
    // While the breaker is open, nothing could be built in its place.
    let is_due = longest().is_some() && !gates::is_breaker_open(pool)?;
    // The holder may be garbage.
    let collect = || call_function(c"gc_collect_cycles", &[]).and_then(|_| take_back_unheld(pool));
    if take_back_unheld(pool)? || if is_due { collect() } else { held.collect_garbage(collect) }? {
        return queue::serve(pool).map(|()| true);
    } else if !is_due {
        return Ok(false);
    }
    let Some((key, connection)) = longest() else { return Ok(false) };
    let (site, serial) = (pool.books().borrow_site(key), pool.books().serial(key));
    let is_exempt = connection.is_in_memory();
    let (outcome, ended) = match is_exempt {
        true => ("It is a database in memory, so others must wait for it.", Ok(())),
        false => (
            "Another caller needed it, so its session was ended.",
            pool.in_hand(&connection, key).evict(Reason::Leaked),
        ),
    };
    held.mark_reported(key);
    let message =
        format!("Connection {serial} was released, but its handle or a statement of it is still held. {outcome}");
    let context = Array::of([("connection_id", serial.into()), ("borrowed_at", site.to_list().into())]);
    finally(ended, || pool.warn(site.appended_to(message), Some(context)))?;
    if is_exempt { end_longest_hold(pool, limit) } else { Ok(true) }
}

pub fn evict_held(pool: &Pool, reason: Reason) -> Outcome {
    for_all(pool.holds().select(|_| true), |(key, connection)| pool.in_hand(&connection, key).evict_and_log(reason))
}

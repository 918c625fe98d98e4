//! Closing a ready-made connection's session.

use super::rules_of;
use crate::connection::NativeConnection;
use crate::connection::link::{Cleanliness, Link, Open};
use crate::drivers::errors::forgive;
use crate::drivers::{Close, Kind, Reset, Scope};
use crate::engine::{Key, Phase};
use crate::pool::Pool;
use crate::reuse;
use crate::zend::{Outcome, discard, finally};

pub fn disconnect(this: &NativeConnection) -> Outcome {
    let link = Link::of(this);
    let Some((open, is_referenced)) = link.take(this) else { return Ok(()) };
    link.is_closing.set(true);
    let (home, driver) = (Pool::home_of(this), open.driver());
    // A pool that ends with its request leaves its sessions to the next. Any other drop has a reason.
    if let Some(client) = driver.client().filter(|_| !home.as_ref().is_some_and(|(pool, _)| pool.is_destructed())) {
        reuse::forbid_parking(client);
    }
    let closed = rules_of(this).and_then(|rules| {
        // A pool's limit counts sessions. Closing a SQLite file would only take its results from a reader.
        let is_counted = rules.is_some_and(|rules| rules.resets_session || driver.kind != Kind::File);
        let how = if is_counted && (is_referenced || open.is_held) { Close::HangUp } else { Close::Politely };
        match &home {
            Some((pool, key)) if leave_query_running(pool, *key, &open) => driver.close(&open.handle, Close::WriteOff),
            Some((pool, key)) if pool.gates().has_ended(*key) => {
                open.mark_clean();
                driver.close(&open.handle, Close::WriteOff).and_then(|()| close(&open, how))
            }
            _ => close(&open, how),
        }
    });
    let outcome = finally(closed, || discard(open));
    link.is_closing.set(false);
    outcome
}

/// The server notices a client's end only when its query has ended, and counts the session until then. So does the pool.
fn leave_query_running(pool: &Pool, key: Key, open: &Open) -> bool {
    let is_dropped = pool.books().phase(key) == Some(Phase::Closing) && !pool.is_destructed();
    let is_running = is_dropped && !pool.gates().has_ended(key) && open.driver().condition().may_be_working;
    let Some(socket) = is_running.then(|| open.driver().ending()?.socket).flatten() else { return false };
    pool.gates().await_end_of_query(key, socket);
    pool.books().details(key, |details| details.has_query_running = true);
    true
}

/// Does what it can, since the server may be gone. A clean session has nothing to end, and asking would
/// block if a firewall had forgotten it.
fn close(open: &Open, how: Close) -> Outcome {
    let (driver, handle) = (open.driver(), &open.handle);
    // PDO would roll back as it is freed, and that would end the process.
    if !open.state.is_in_reach()? {
        return forgive(driver.close(handle, Close::Abandon)).map(drop);
    }
    let end_transactions = || match open.state.cleanliness.get() {
        Cleanliness::Pending => driver.finish_reset(handle).map(drop),
        // Its holder may be in the middle of a query.
        _ if open.state.needs_second_look.get() => Ok(()),
        _ if driver.transactions.is_none() || !open.is_dirty()? => Ok(()),
        _ => driver.reset(handle, Reset::of(Scope::Transactions)).map(drop),
    };
    let ended = forgive(end_transactions());
    finally(ended, || forgive(driver.close(handle, how)).map(drop)).map(drop)
}

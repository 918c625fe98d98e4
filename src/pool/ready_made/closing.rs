//! Closing a ready-made connection's session.

use super::rules_of;
use crate::connection::NativeConnection;
use crate::connection::link::{Cleanliness, Link, Open};
use crate::drivers::errors::forgive;
use crate::drivers::{Reset, Scope};
use crate::pool::object::Pool;
use crate::reuse;
use crate::zend::{Outcome, discard, finally};

pub fn disconnect(this: &NativeConnection) -> Outcome {
    let link = Link::of(this);
    let Some((open, is_referenced)) = link.take(this) else { return Ok(()) };
    link.is_closing.set(true);
    let home = Pool::home_of(this);
    // A pool that ends with its request leaves its sessions to the next. Any other drop has a reason.
    if !home.as_ref().is_some_and(|(pool, _)| pool.is_destructed()) {
        open.session().client().into_iter().for_each(reuse::forbid_parking);
    }
    if home.is_some_and(|(pool, key)| pool.gates().has_ended(key)) {
        open.session().write_off();
        open.mark_clean();
    }
    let closed = rules_of(this).and_then(|rules| {
        // A pool's limit counts sessions. Closing a SQLite file would only take its results from a reader.
        let is_counted = rules.is_some_and(|rules| rules.resets_session || open.session().has_socket());
        match open.state.is_in_reach()? {
            true => close(&open, is_counted && (is_referenced || open.is_held)),
            // PDO would roll back as it is freed, and that would end the process.
            false => forgive(open.session().abandon(&open.handle)).map(drop),
        }
    });
    let outcome = finally(closed, || discard(open));
    link.is_closing.set(false);
    outcome
}

/// Does what it can, since the server may be gone. A clean session has nothing to end, and asking would
/// block if a firewall had forgotten it.
fn close(open: &Open, must_hang_up: bool) -> Outcome {
    let (session, handle) = (open.session(), &open.handle);
    let end_transactions = || match open.state.cleanliness.get() {
        Cleanliness::Pending => session.finish_reset(handle).map(drop),
        // Its holder may be in the middle of a query.
        _ if open.state.needs_second_look.get() => Ok(()),
        _ if session.transactions().is_none() || !open.is_dirty()? => Ok(()),
        _ => session
            .reset(handle, Reset { scope: Scope::Transactions, is_held: false, may_return_early: false })
            .map(drop),
    };
    let ended = forgive(end_transactions());
    finally(ended, || forgive(if must_hang_up { session.hang_up(handle) } else { session.close(handle) }).map(drop))
        .map(drop)
}

//! Whether an idle connection may be lent.

use super::borrower::Borrower;
use super::details::Doubt;
use super::driver_call::CallEnd;
use super::object::Pool;
use super::ready_made::{cleaning, opening};
use super::{closing, driver_call, settling, storing, waking};
use crate::connection::Connection;
use crate::drivers::Check;
use crate::drivers::errors::catch_failure;
use crate::engine::{Key, Nanos, Phase, Reason, is_idle_too_long, is_ping_due, is_too_old};
use crate::enums::{Heartbeat, State};
use crate::options::{
    DEFAULT_IDLE_TIMEOUT, HEARTBEAT, IDLE_TIMEOUT, LIFETIME_JITTER, MAX_LIFETIME, Options, PING_AFTER,
};
use crate::zend::clock::Moment;
use crate::zend::{Outcome, finally};

/// The `maxLifetime` of `pool()`.
pub const READY_MADE_LIFETIME: i64 = 1800;

/// Why the connection must not be lent. If a check throws, the connection is evicted. A ping that
/// hangs finds no fault, but leaves the slot overdue.
pub fn find_fault(pool: &Pool, borrower: &mut Borrower, connection: &Connection, key: Key) -> Outcome<Option<Reason>> {
    let examined = pool.options().and_then(|options| {
        let now = Moment::now();
        let expiry = expiry(pool, connection, key, &options, now)?;
        Ok((expiry, expiry.is_none() && (wants_lazy_ping(pool, key, &options, now)? || connection.may_have_ended())))
    });
    match examined.map_err(|thrown| closing::evict_after(pool, thrown, connection, key, Reason::Error))? {
        (None, wants_ping) if wants_ping || pool.books().is_in_doubt(key) => {
            match settling::limit_of(pool, borrower).and_then(|limit| check(pool, connection, key, limit, wants_ping)) {
                Ok(is_alive) => Ok((is_alive == Some(false)).then_some(Reason::PingFailed)),
                Err(thrown) => Err(pool
                    .with_paused(borrower, || closing::evict_after(pool, thrown, connection, key, Reason::PingFailed))),
            }
        }
        (expiry, _) => Ok(expiry),
    }
}

/// Pings the connection if that is wanted, and clears any doubt about it.
pub fn check(pool: &Pool, connection: &Connection, key: Key, limit: Nanos, wants_ping: bool) -> Outcome<Option<bool>> {
    let doubt = pool.books().slot(key, |slot| slot.details.doubt).unwrap_or_default();
    let is_sound = examine(pool, connection, key, limit, move |connection| clear_doubt(connection, doubt, wants_ping))?;
    // A graver doubt may have come up meanwhile.
    if doubt != Doubt::None
        && is_sound == Some(true)
        && pool.books().slot(key, |slot| slot.details.doubt) == Some(doubt)
    {
        pool.books().details(key, |details| details.doubt = Doubt::None);
    }
    Ok(is_sound)
}

/// Whether a connection that is in doubt can be lent.
fn clear_doubt(connection: &Connection, doubt: Doubt, wants_ping: bool) -> Outcome<bool> {
    let Some(this) = connection.ready_made() else {
        return if wants_ping { connection.ping() } else { Ok(true) };
    };
    let is_clean =
        doubt != Doubt::Silent && cleaning::finish(this).or_else(|thrown| catch_failure(thrown).map(|_| false))?;
    Ok(is_clean
        && (doubt != Doubt::ReadOnly || opening::check(this, Check::Writable)?)
        && (!(wants_ping || doubt == Doubt::Dead || connection.may_have_ended()) || connection.ping()?))
}

pub fn expiry(
    pool: &Pool,
    connection: &Connection,
    key: Key,
    options: &Options,
    now: Moment,
) -> Outcome<Option<Reason>> {
    if pool.gates().is_host_wide() && pool.gates().has_ended(key) {
        return Ok(pool.books().drop_reason(key).or(Some(Reason::Yielded)));
    }
    if connection.is_in(State::Abandoned)? {
        return Ok(Some(Reason::Abandoned));
    }
    // The defaults of `pool()` spare a database in memory, which closing would destroy.
    let is_exempt = |limit, default| limit == default && pool.chores().is_ready_made() && connection.is_in_memory();
    let (last_time, idle_timeout) = (connection.last_time()?, options.int(&IDLE_TIMEOUT)?);
    if is_idle_too_long(now.unix, last_time, idle_timeout) && !is_exempt(idle_timeout, DEFAULT_IDLE_TIMEOUT) {
        return Ok(Some(Reason::IdleTimeout));
    }
    let lifetime = options.int(&MAX_LIFETIME)?;
    if lifetime <= 0 || is_exempt(lifetime, READY_MADE_LIFETIME) {
        return Ok(None);
    }
    let jitter = options.number(&LIFETIME_JITTER)?;
    let shortening = pool.books().slot(key, |slot| slot.details.shortening(jitter)).unwrap_or_default();
    Ok(is_too_old(now.unix, connection.created_time()?, lifetime, shortening).then_some(Reason::MaxLifetime))
}

fn wants_lazy_ping(pool: &Pool, key: Key, options: &Options, now: Moment) -> Outcome<bool> {
    if !options.is_case(&HEARTBEAT, Heartbeat::Lazy)? {
        return Ok(false);
    }
    let returned = pool.books().slot(key, |slot| slot.details.since).unwrap_or_default();
    Ok(is_ping_due(now.monotonic, returned, options.number(&PING_AFTER)?))
}

/// For a connection that the pool holds. `None` if the test goes on in the background.
pub fn examine(
    pool: &Pool,
    connection: &Connection,
    key: Key,
    limit: Nanos,
    test: impl Fn(&Connection) -> Outcome<bool> + 'static,
) -> Outcome<Option<bool>> {
    // An overridden getter may have forked since the pool took it.
    if pool.books().phase(key) != Some(Phase::Checking) {
        return Ok(Some(false));
    }
    let late = move |pool: &Pool, left: &Connection, is_alive: Outcome<bool>, is_overdue: bool| {
        pool.change(|ledger| ledger.at(key).end_overdue());
        match is_alive {
            // It was its borrower who ran out of time, and not the driver.
            Ok(true) if !is_overdue => finally(storing::put_back(pool, left, key), || waking::serve(pool)),
            is_alive => finally(is_alive.map(drop), || closing::evict(pool, left, key, Reason::PingFailed)),
        }
    };
    match driver_call::run(pool, connection, limit, move |_, it| test(it), late) {
        CallEnd::InTime(is_alive) => is_alive.map(Some),
        CallEnd::Left { waited, due } => {
            let reason = (waited.is_ok() && due <= limit).then_some(Reason::PingFailed);
            pool.change(|ledger| ledger.at(key).leave_overdue(reason));
            waited.map(|()| None)
        }
    }
}

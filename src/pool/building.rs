//! Building one connection, and connecting it.

use super::any_pool::call_set_pool;
use super::borrower::{Borrower, Built};
use super::driver_call::CallEnd;
use super::hooks::{steps, store};
use super::members::CONNECTION_POOL_BY_NAME;
use super::object::{BUILDER, Pool};
use super::ownership::Ownership;
use super::ready_made::opening;
use super::{admitting, closing, driver_call, gating, outage, ownership, releasing, settling, waking};
use crate::connection::{CONNECT, Connection, Membership};
use crate::engine::{Key, Nanos, Phase, Reason, Refusal, seconds_between};
use crate::exceptions::refuse;
use crate::options::{AUTO_CONNECT, ON_CONNECT};
use crate::os::{clock, fork};
use crate::zend::clock::Moment;
use crate::zend::{Object, Outcome, Thrown, call_from, check, finally, request};

/// A logger that borrows can use up each new connection in turn, so it hears of only so many.
const BUILDS_LOGGED_PER_BORROW: u8 = 2;

/// The builder's connection, from the moment that it is in the pool.
type Opened = std::rc::Rc<std::cell::OnceCell<Connection>>;

pub fn create_connection(pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection> {
    // What a destructor has thrown before the build must not count as its failure.
    check()?;
    settling::refuse_if_shut_down(pool, borrower)?;
    let (connects, limit) = (connects_by_itself(pool)?, settling::limit_of(pool, borrower)?);
    admitting::admit_again_if_forked(pool, borrower)?;
    let key = pool.change(|ledger| ledger.begin_build(&mut borrower.permit));
    borrower.builds = borrower.builds.saturating_add(1);
    let (opened, began) = (Opened::default(), pool.gates().is_host_wide().then(clock::monotonic));
    let late = move |pool: &Pool, opened: &Opened, outcome, _| {
        finish_left_build(pool, key, outcome, |nobody, outcome| {
            finish_build(pool, nobody, key, opened, outcome).map(drop)
        })
    };
    let end = driver_call::run(pool, &opened, limit, move |pool, opened| open(pool, key, connects, opened), late);
    began.into_iter().for_each(|began| pool.gates().begin_turn(began));
    match end {
        CallEnd::InTime(outcome) => finish_build(pool, borrower, key, &opened, outcome),
        CallEnd::Left { waited, due } => Err(give_up_on_build(pool, borrower, key, waited, due)),
    }
}

/// The part of a build that talks to the server.
fn open(pool: &Pool, key: Key, connects: bool, opened: &Opened) -> Outcome {
    steps().publish_total(pool)?;
    let began = connects.then(clock::monotonic);
    let connection = steps().create(pool)?;
    if let Ownership::Ours(_) | Ownership::Foreign = ownership::of(pool, &connection)? {
        return Err(refuse(Refusal::AlreadyPooled));
    }
    let connection = opened.get_or_init(|| connection);
    if !pool.change(|ledger| ledger.at(key).receive_built()) {
        // The builder forked, and the parent has this connection too.
        request::keep(connection.clone().into());
        return connection.set_membership(Membership::Disowned);
    }
    let is_same_process = fork::Flag::raised();
    let enrolled = ownership::enrol(pool, connection, key).and_then(|()| call_set_pool(connection, Some(pool)));
    enrolled.map_err(|thrown| closing::evict_after(pool, thrown, connection, key, Reason::Error))?;
    // `setPool()` makes a connection usable again, even if an override has forked.
    if !is_same_process.get() {
        pool.books();
        connection.disown();
    }
    match began {
        // The builder has connected it.
        Some(began) if connection.is_connected()? => {
            count_connect(pool, began);
            Ok(())
        }
        Some(_) => connect(pool, connection, key),
        None => Ok(()),
    }
}

fn count_connect(pool: &Pool, began: Nanos) {
    pool.change(|ledger| ledger.counters_mut().end_connect(seconds_between(began, clock::monotonic())));
}

pub fn run_builder(pool: &Pool) -> Outcome<Connection> {
    let builder = pool.get_or_null(&BUILDER)?;
    if builder.is_null() {
        return Err(refuse(Refusal::NoBuilder));
    }
    let built = call_from(&CONNECTION_POOL_BY_NAME, &builder, &[])?;
    Connection::returned_by("Windwalker\\Pool\\ConnectionPool::create", built)
}

pub fn connects_by_itself(pool: &Pool) -> Outcome<bool> {
    pool.options()?.flag(&AUTO_CONNECT)
}

pub fn connect(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    // The slot is gone if userland has forked meanwhile.
    if pool.books().phase(key).is_none() {
        return Ok(());
    }
    let began = clock::monotonic();
    connect_and_set_up(pool, connection, key).map(|()| count_connect(pool, began))
}

fn connect_and_set_up(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    if let Some(this) = connection.ready_made() {
        return opening::connect_and_set_up(this).map(drop);
    }
    connection.run(&CONNECT, &[])?;
    match pool.options()?.optional_object(&ON_CONNECT)? {
        Some(on_connect) if pool.books().phase(key).is_some() => {
            on_connect.call_closure(&[connection.into()]).map(drop)
        }
        _ => Ok(()),
    }
}

fn finish_build(
    pool: &Pool,
    borrower: &mut Borrower,
    key: Key,
    opened: &Opened,
    outcome: Outcome,
) -> Outcome<Connection> {
    let connection = match (outcome, opened.get()) {
        (Ok(()), Some(connection)) => connection,
        (Ok(()), None) => unreachable!("a build that works has a connection"),
        (Err(thrown), _) if pool.books().phase(key) != Some(Phase::Opening) => return Err(thrown),
        (Err(thrown), Some(connection)) => return Err(fail_connect(pool, borrower, thrown, connection, key)),
        (Err(thrown), None) => {
            return Err(outage::fail_build(pool, borrower, thrown, false, |_| {
                pool.change(|ledger| ledger.at(key).fail_build());
                waking::slot_freed(pool)
            }));
        }
    };
    let is_for_caller = borrower.permit.claim() == Some(key);
    borrower.has_built |= is_for_caller;
    if connection.membership() == Membership::Disowned {
        return Ok(connection.clone());
    }
    let introduced = introduce(pool, connection, key);
    let is_stillborn = is_for_caller && pool.books().phase(key).is_none();
    let serial =
        finally(introduced, || if is_for_caller { keep_for(pool, borrower, connection, key) } else { Ok(()) })?;
    judge_build(pool, borrower, is_for_caller)?;
    if let Some(logger) = pool.logger()?.filter(|_| !is_for_caller || borrower.builds <= BUILDS_LOGGED_PER_BORROW) {
        pool.with_paused(borrower, || logger.info(format!("Connection created: {serial}")))?;
    }
    if is_stillborn && connection.membership() != Membership::Disowned {
        settling::refuse_if_shut_down(pool, borrower)?;
        return Err(refuse(Refusal::DroppedAtBirth));
    }
    Ok(connection.clone())
}

/// A builder that only makes an object says nothing of the server, if a connect is still to come.
fn judge_build(pool: &Pool, borrower: &mut Borrower, is_for_caller: bool) -> Outcome {
    if !gating::rules(pool)?.has_breaker() {
        return Ok(());
    }
    let is_connect_to_come = match is_for_caller {
        true => borrower.will_connect,
        false => gating::ask_breaker(pool, |breaker, _| breaker.blames_connect())?,
    };
    borrower.is_build_unproven = is_connect_to_come && !connects_by_itself(pool)?;
    if borrower.is_build_unproven { Ok(()) } else { outage::prove_build(pool, borrower) }
}

/// A new connection comes in by its own `release()`, so that every override of that sees it.
fn introduce(pool: &Pool, connection: &Connection, key: Key) -> Outcome<i64> {
    let introduced = ownership::note_serial(pool, connection, key).and_then(|serial| {
        connection.update_last_time(Moment::now())?;
        releasing::release_by_force(connection).map(|()| serial)
    });
    match introduced {
        Err(thrown) if pool.books().phase(key) == Some(Phase::Opening) => {
            Err(closing::evict_after(pool, thrown, connection, key, Reason::Error))
        }
        introduced => finally(introduced, || steps().finish_unreported_build(pool, key)),
    }
}

fn keep_for(pool: &Pool, borrower: &mut Borrower, connection: &Connection, key: Key) -> Outcome {
    if pool.books().phase(key) != Some(Phase::Ready) {
        return Ok(());
    }
    // An override can build twice for one borrow.
    settling::put_back_unused(pool, borrower.built.replace(Built { key, connection: Some(connection.clone()) }))?;
    store().show_built(pool, borrower, connection, key)
}

/// Connects one that the borrower has in hand, which counts as a build. False if the breaker
/// allows none: the connection, which is of no use, is then evicted.
pub fn connect_in_hand(pool: &Pool, borrower: &mut Borrower, connection: &Connection, key: Key) -> Outcome<bool> {
    let evict = |thrown| closing::evict_after(pool, thrown, connection, key, Reason::Error);
    let (rules, limit) = (gating::rules(pool).map_err(evict)?, settling::limit_of(pool, borrower).map_err(evict)?);
    if borrower.probe.is_none() {
        let Ok(probe) = pool.gates().ask(&rules, None, |gates| gates.pass_breaker()) else {
            return settling::pass_over(pool, borrower, connection, key, Reason::ConnectFailed).map(|()| false);
        };
        borrower.probe = probe;
    }
    let late = move |pool: &Pool, left: &Connection, outcome, _| end_left_connect(pool, left, key, outcome);
    match driver_call::run(pool, connection, limit, move |pool, it| connect(pool, it, key), late) {
        CallEnd::InTime(Ok(())) => outage::prove_build(pool, borrower).map_err(evict).map(|()| true),
        CallEnd::InTime(Err(thrown)) => Err(fail_connect(pool, borrower, thrown, connection, key)),
        CallEnd::Left { waited, due } => {
            pool.change(|ledger| ledger.at(key).leave_overdue(Some(Reason::ConnectFailed)));
            Err(give_up_on_build(pool, borrower, key, waited, due))
        }
    }
}

fn fail_connect(pool: &Pool, borrower: &mut Borrower, thrown: Thrown, connection: &Connection, key: Key) -> Thrown {
    outage::fail_build(pool, borrower, thrown, true, |borrower| {
        pool.with_paused(borrower, || closing::evict(pool, connection, key, Reason::ConnectFailed))
    })
}

/// The build goes on in the background. Returns what its caller gets instead.
fn give_up_on_build(pool: &Pool, borrower: &mut Borrower, key: Key, waited: Outcome, due: Nanos) -> Thrown {
    pool.change(|ledger| ledger.drop_claim(&mut borrower.permit));
    // A scheduler with a clock of its own may say that time is up before the real clock does.
    let is_overdue =
        waited.is_ok() && borrower.patience.is_none_or(|patience| due <= patience.deadline.max(clock::monotonic()));
    if !is_overdue {
        pool.failures().leave_build(key, due, borrower.probe.take());
        return waited.err().unwrap_or_else(|| settling::time_out(pool, borrower, refuse(Refusal::TimedOut)));
    }
    outage::fail_build(pool, borrower, refuse(Refusal::DriverTimedOut), false, |_| waking::serve(pool))
}

/// Ends, for nobody in particular, a build that its caller has left.
fn finish_left_build(
    pool: &Pool,
    key: Key,
    outcome: Outcome,
    finish: impl FnOnce(&mut Borrower, Outcome) -> Outcome,
) -> Outcome {
    let has_worked = outcome.is_ok();
    let counted = finally(outcome, || outage::count_overdue_builds(pool));
    let left = pool.failures().find_left_build(key);
    let nobody = Borrower { probe: left.unwrap_or_default(), is_failure_counted: left.is_err(), ..Borrower::default() };
    settling::serve_borrower(pool, nobody, |nobody| match counted {
        Err(thrown) if has_worked => finally(Err(thrown), || finish(nobody, Ok(()))),
        outcome => finish(nobody, outcome),
    })
}

fn end_left_connect(pool: &Pool, connection: &Connection, key: Key, outcome: Outcome) -> Outcome {
    pool.change(|ledger| ledger.at(key).end_overdue());
    finish_left_build(pool, key, outcome, |nobody, outcome| match outcome {
        Ok(()) => {
            finally(outage::prove_build(pool, nobody), || closing::evict(pool, connection, key, Reason::ConnectFailed))
        }
        Err(thrown) => Err(fail_connect(pool, nobody, thrown, connection, key)),
    })
}

pub fn log_failed_build(pool: &Pool, error: &Object) -> Outcome {
    pool.log_error("Error while creating a connection", error)
}

//! Building one connection.

#![expect(clippy::disallowed_methods, reason = "it changes the ledger")]

use super::Borrow;
use super::state::Built;
use crate::connection::{Connection, Membership};
use crate::engine::{Key, Phase, Reason, Refusal, Slots};
use crate::exceptions::refuse;
use crate::options::AUTO_CONNECT;
use crate::os::{clock, fork};
use crate::pool::any_pool::call_set_pool;
use crate::pool::driver_call::{self, CallEnd};
use crate::pool::hand::{self, InHand};
use crate::pool::members::{CONNECTION_POOL_BY_NAME, CREATE};
use crate::pool::ownership::{self, Ownership};
use crate::pool::{BUILDER, Pool, queue, total};
use crate::zend::clock::Moment;
use crate::zend::{Outcome, call_from, check, finally, request};

/// A logger that borrows can use up each new connection in turn, so it hears of only so many.
const BUILDS_LOGGED_PER_BORROW: u8 = 2;

/// The builder's connection, from the moment that it is in the pool.
type Opened = std::rc::Rc<std::cell::OnceCell<Connection>>;

impl Borrow<'_> {
    pub fn create_connection(&mut self) -> Outcome<Connection> {
        // What a destructor has thrown before the build must not count as its failure.
        check()?;
        self.refuse_if_shut_down()?;
        let (pool, connects, limit) = (self.pool, connects_by_itself(self.pool)?, self.limit()?);
        self.admit_again_if_forked()?;
        let key = pool.books().change(|ledger| ledger.begin_build(&mut self.state.permit));
        self.state.builds = self.state.builds.saturating_add(1);
        let (opened, began) = (Opened::default(), pool.gates().is_host_wide().then(clock::monotonic));
        let late = move |pool: &Pool, opened: &Opened, outcome, _| {
            Borrow::finish_left_build(pool, key, outcome, |it, outcome| it.finish_build(key, opened, outcome).map(drop))
        };
        let end = driver_call::run(pool, &opened, limit, move |pool, opened| open(pool, key, connects, opened), late);
        began.into_iter().for_each(|began| pool.gates().begin_turn(began));
        match end {
            CallEnd::InTime(outcome) => self.finish_build(key, &opened, outcome),
            CallEnd::Left { waited, due } => Err(self.give_up_on_build(key, waited, due)),
        }
    }

    fn finish_build(&mut self, key: Key, opened: &Opened, outcome: Outcome) -> Outcome<Connection> {
        let pool = self.pool;
        let connection = match (outcome, opened.get()) {
            (Ok(()), Some(connection)) => connection,
            (Ok(()), None) => unreachable!("a build that works has a connection"),
            (Err(thrown), _) if pool.books().phase(key) != Some(Phase::Opening) => return Err(thrown),
            (Err(thrown), Some(connection)) => return Err(self.fail_connect(thrown, pool.in_hand(connection, key))),
            (Err(thrown), None) => {
                return Err(self.fail_build(thrown, false, |_| {
                    pool.books().change(|ledger| ledger.at(key).fail_build());
                    queue::slot_freed(pool)
                }));
            }
        };
        let is_for_caller = self.state.permit.claim() == Some(key);
        self.state.has_built |= is_for_caller;
        if connection.membership() == Membership::Disowned {
            return Ok(connection.clone());
        }
        let hand = pool.in_hand(connection, key);
        let introduced = introduce(&hand);
        let is_stillborn = is_for_caller && hand.phase().is_none();
        let serial = finally(introduced, || if is_for_caller { self.keep(hand) } else { Ok(()) })?;
        self.judge_build(is_for_caller)?;
        if let Some(logger) = pool.logger()?.filter(|_| !is_for_caller || self.state.builds <= BUILDS_LOGGED_PER_BORROW)
        {
            self.paused_for(|| logger.info(format!("Connection created: {serial}")))?;
        }
        if is_stillborn && connection.membership() != Membership::Disowned {
            self.refuse_if_shut_down()?;
            return Err(refuse(Refusal::DroppedAtBirth));
        }
        Ok(connection.clone())
    }

    fn keep(&mut self, hand: InHand) -> Outcome {
        if hand.phase() != Some(Phase::Ready) {
            return Ok(());
        }
        // An override can build twice for one borrow.
        self.replace_built(Some(Built { key: hand.key(), connection: Some(hand.connection().clone()) }))?;
        self.show_built(hand)
    }
}

/// The part of a build that talks to the server.
fn open(pool: &Pool, key: Key, connects: bool, opened: &Opened) -> Outcome {
    total::publish(pool)?;
    let began = connects.then(clock::monotonic);
    let connection = match pool.is_stock(&CREATE) && pool.is_a(&CONNECTION_POOL_BY_NAME) {
        true => run_builder(pool)?,
        false => Connection::new(pool.call_for_object(&CREATE, &[])?),
    };
    if let Ownership::Ours(_) | Ownership::Foreign = ownership::of(pool, &connection)? {
        return Err(refuse(Refusal::AlreadyPooled));
    }
    let connection = opened.get_or_init(|| connection);
    if !pool.books().change(|ledger| ledger.at(key).receive_built()) {
        // The builder forked, and the parent has this connection too.
        request::keep(connection.clone().into());
        return connection.set_membership(Membership::Disowned);
    }
    let (hand, is_same_process) = (pool.in_hand(connection, key), fork::Flag::raised());
    hand.or_evict(hand.enrol().and_then(|()| call_set_pool(connection, Some(pool))))?;
    // `setPool()` makes a connection usable again, even if an override has forked.
    if !is_same_process.get() {
        pool.books();
        connection.disown();
    }
    match began {
        // The builder has connected it.
        Some(began) if connection.is_connected()? => {
            hand.count_connect(began);
            Ok(())
        }
        Some(_) => hand.connect(),
        None => Ok(()),
    }
}

/// `ConnectionPool::create()`.
pub fn run_builder(pool: &Pool) -> Outcome<Connection> {
    let builder = pool.get_or_null(&BUILDER)?;
    if builder.is_null() {
        return Err(refuse(Refusal::NoBuilder));
    }
    let built = call_from(&CONNECTION_POOL_BY_NAME, &builder, &[])?;
    Connection::returned_by("Windwalker\\Pool\\ConnectionPool::create", built)
}

pub(super) fn connects_by_itself(pool: &Pool) -> Outcome<bool> {
    pool.options()?.flag(&AUTO_CONNECT)
}

/// A new connection comes in by its own `release()`, so that every override of that sees it.
fn introduce(hand: &InHand) -> Outcome<i64> {
    let introduced = hand.note_serial().and_then(|serial| {
        hand.connection().update_last_time(Moment::now())?;
        hand::release_by_force(hand.connection()).map(|()| serial)
    });
    match introduced {
        Err(thrown) if hand.phase() == Some(Phase::Opening) => Err(hand.evict_after(thrown, Reason::Error)),
        introduced => finally(introduced, || finish_unreported_build(hand)),
    }
}

/// For a new connection that an override of `release()` has kept from the pool.
fn finish_unreported_build(hand: &InHand) -> Outcome {
    let pool = hand.pool();
    if pool.books().change(|ledger| ledger.at(hand.key()).finish_build())
        && hand.phase() == Some(Phase::Ready)
        && pool.store().len(&pool.stack()?)? > pool.slots(Slots::stacked)
    {
        hand.set_stacked_while_ready(true);
    }
    Ok(())
}

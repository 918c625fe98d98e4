//! When a ready-made connection opens and closes its session, whatever the driver.

use std::any::Any;
use std::cell::{Cell, RefCell};

use super::coroutines::{is_in_coroutine, needs_coroutine};
use super::errors::{forgive, without_arguments};
use super::session::{Driver, Session};
use crate::classes::connection::{CONNECT, CREATED_TIME, DriverData, Membership, Stock};
use crate::classes::exceptions::POOL_EXCEPTION;
use crate::classes::pool::Pool;
use crate::engine::Phase;
use crate::zend::clock::Moment;
use crate::zend::declare::ERROR;
use crate::zend::{Object, Outcome, PerProcess, check, finally, traces, without_notices};

#[derive(Default)]
struct Link {
    /// Not a property, because a dump of a closure shows the password that it captures.
    open: RefCell<Option<Object>>,
    held: RefCell<Option<Held>>,
    /// Rises whenever the session is reset or let go.
    era: Cell<u64>,
    is_closing: Cell<bool>,
}

struct Held {
    handle: PerProcess,
    driver: Driver,
    needs_coroutine: bool,
    /// It was reset while nothing else held it, and has not been handed out since.
    is_at_rest: bool,
}

impl DriverData for Link {}

traces!(Link { open, held });
traces!(Held { handle });

impl Held {
    fn session(&self) -> Option<Session> {
        let handle = self.handle.get()?;
        let is_shared = !handle.is_unshared();
        Some(Session { handle: handle.clone(), driver: self.driver, is_shared, needs_coroutine: self.needs_coroutine })
    }
}

fn link_of(this: &Stock) -> &Link {
    let link: &dyn Any = &**this.data().link.get_or_init(|| Box::<Link>::default());
    link.downcast_ref().expect("only this file sets it")
}

fn replace_held(this: &Stock, held: Option<Held>) -> Option<Held> {
    this.data().is_open.set(held.is_some());
    link_of(this).era.update(|era| era + 1);
    link_of(this).held.replace(held)
}

/// The open session. One that came through a fork is forgotten here.
fn session(this: &Stock) -> Option<Session> {
    let session = link_of(this).held.borrow().as_ref()?.session();
    if session.is_none() {
        replace_held(this, None);
    }
    session
}

fn set_at_rest(this: &Stock, is_at_rest: bool) {
    if let Some(held) = link_of(this).held.borrow_mut().as_mut() {
        held.is_at_rest = is_at_rest;
    }
}

/// Stays the same for as long as one borrower, in one process, has one session.
pub fn era(this: &Stock) -> Option<u64> {
    is_connected(this).then(|| link_of(this).era.get())
}

pub fn construct(this: &Stock, open: &Object) -> Outcome {
    let earlier = link_of(this).open.replace(Some(open.clone()));
    drop(earlier);
    check()?;
    this.set(&CREATED_TIME, Moment::now().unix)
}

pub fn is_connected(this: &Stock) -> bool {
    let is_ours = link_of(this).held.borrow().as_ref().map(|held| held.handle.get().is_some());
    if is_ours == Some(false) {
        replace_held(this, None);
    }
    this.data().is_open.get()
}

/// The session for `get()` and `transaction()`. An override of `connect()` sees it being opened.
pub fn borrow(this: &Stock) -> Outcome<Session> {
    refuse_if_dropped(this)?;
    if !is_connected(this) {
        if this.is_stock(&CONNECT) { connect(this).map(drop) } else { this.run(&CONNECT, &[]) }?;
        refuse_if_dropped(this)?;
    }
    set_at_rest(this, false);
    session(this).ok_or_else(|| {
        ERROR.throw(format_args!("{}::connect() opened nothing. It must call parent::connect().", this.class()))
    })
}

pub fn connect(this: &Stock) -> Outcome<Object> {
    refuse_if_dropped(this)?;
    if let Some(session) = session(this) {
        set_at_rest(this, false);
        return Ok(session.handle);
    }
    let open = link_of(this).open.borrow().clone().ok_or_else(|| {
        ERROR.throw(format_args!(
            "This {} has no $open. Its constructor must call parent::__construct($open), and a clone or an \
             unserialized copy does not get one.",
            this.class()
        ))
    })?;
    let (handle, driver) = Driver::adopt(this, open.call_closure(&[]).map_err(without_arguments)?)?;
    let needs_coroutine = driver.has_socket() && needs_coroutine()?;
    // While `$open` ran, the pool may have dropped the connection, or another task opened it.
    refuse_if_dropped(this)?;
    if let Some(session) = session(this) {
        return Ok(session.handle);
    }
    let held = Held { handle: PerProcess::new(handle.clone())?, driver, needs_coroutine, is_at_rest: false };
    replace_held(this, Some(held));
    Ok(handle)
}

fn refuse_if_dropped(this: &Stock) -> Outcome {
    let membership = &this.data().membership;
    let home = Pool::home_of(membership.get(), this.id());
    home.iter().try_for_each(|(pool, _)| pool.notice_fork())?;
    let cause = match membership.get() {
        Membership::Dropped => "was dropped from its pool",
        Membership::Disowned => "is a clone, or was inherited through a fork",
        _ if link_of(this).is_closing.get() => "is being closed",
        _ if home.is_some_and(|(pool, key)| pool.phase(key) == Some(Phase::Closing)) => "is being closed",
        _ => return Ok(()),
    };
    Err(POOL_EXCEPTION.throw(format_args!("This connection {cause}. Borrow another one.")))
}

pub fn disconnect(this: &Stock) -> Outcome {
    let Some(held) = replace_held(this, None) else { return Ok(()) };
    let Some(session) = held.session() else { return Ok(()) };
    let is_at_rest = held.is_at_rest && !session.is_shared;
    let is_closing = &link_of(this).is_closing;
    is_closing.set(true);
    let closed = session.is_in_reach().and_then(|is_in_reach| match is_in_reach {
        true => session.close(is_at_rest),
        false => Ok(()),
    });
    let outcome = finally(closed, || {
        drop((session, held));
        check()
    });
    is_closing.set(false);
    outcome
}

pub fn ping(this: &Stock) -> Outcome<bool> {
    let Some(session) = session(this) else { return Ok(true) };
    let ping = || forgive(session.refuse_if_out_of_reach().and_then(|()| session.ping()));
    // A failed write raises a notice. Hiding it in a coroutine would hide those of the others too.
    if is_in_coroutine()? { ping() } else { without_notices(ping) }
}

pub fn reset(this: &Stock) -> Outcome {
    let Some(session) = session(this) else { return Ok(()) };
    link_of(this).era.update(|era| era + 1);
    session.refuse_if_out_of_reach()?;
    session.reset()?;
    set_at_rest(this, !session.is_shared);
    Ok(())
}

//! Opening a ready-made connection's session, setting it up, and handing it out.

use super::closing::disconnect;
use super::{cleaning, rules_of};
use crate::connection::link::{Cleanliness, Link, Open, SessionState, SetupStage};
use crate::connection::{CONNECT, DISCONNECT, Membership, NativeConnection};
use crate::drivers::errors::{forgive, unmasked, without_arguments};
use crate::drivers::{self, Check, Driver, Kind, Stage};
use crate::engine::{Loan, Phase};
use crate::exceptions::POOL_EXCEPTION;
use crate::os::clock;
use crate::pool::Pool;
use crate::runtime::coroutine::{Hook, is_in_coroutine, needs_coroutine};
use crate::zend::declare::{Class, ERROR, TYPE_ERROR};
use crate::zend::frames::current_task;
use crate::zend::{Object, Outcome, Value, finally, request, without_notices};

/// The session for `get()` and `transaction()`. An override of `connect()` sees it being opened.
pub fn borrow(this: &NativeConnection) -> Outcome<Open> {
    let link = Link::of(this);
    refuse_unless_usable(this)?;
    if let Some(open) = hand_out(this)? {
        return Ok(open);
    }
    connect_and_set_up(this)?;
    refuse_unless_usable(this)?;
    link.current(this).inspect(|open| open.state.cleanliness.set(Cleanliness::Dirty)).ok_or_else(|| {
        ERROR.throw(format_args!("{}::connect() opened nothing. It must call parent::connect().", this.class()))
    })
}

/// The pool finishes cleaning before it lends, but a subclass can take a connection past its checks.
fn hand_out(this: &NativeConnection) -> Outcome<Option<Open>> {
    let link = Link::of(this);
    if let Some(state) = link.state()
        && (state.is_useless_to_new_borrower(|| loan_of(this))?
            || (state.needs_second_look.get() && !cleaning::finish(this)?))
    {
        drop(state);
        disconnect(this)?;
    }
    Ok(link.current(this).inspect(|open| open.state.cleanliness.set(Cleanliness::Dirty)))
}

fn loan_of(this: &NativeConnection) -> Option<Loan> {
    Pool::home_of(this).and_then(|(pool, key)| pool.books().loan_at(key))
}

/// What an override of `connect()` does is part of the set-up.
pub fn connect_and_set_up(this: &NativeConnection) -> Outcome<Value> {
    let link = Link::of(this);
    let was_opening = link.is_opening.replace(true);
    let connected = if this.is_stock(&CONNECT) { connect(this).map(Value::from) } else { this.call(&CONNECT, &[]) };
    link.is_opening.set(was_opening);
    if was_opening {
        return connected;
    }
    match connected {
        Ok(result) => set_up(this).map(|()| result),
        failed if link.state().is_some_and(|it| it.setup.get() == SetupStage::NotRun) => {
            finally(failed, || disconnect(this))
        }
        failed => failed,
    }
}

/// `connect()`.
pub fn connect(this: &NativeConnection) -> Outcome<Object> {
    let link = Link::of(this);
    refuse_unless_usable(this)?;
    if let Some(open) = hand_out(this)? {
        return Ok(open.handle);
    }
    let (open, class) = link.open.borrow().clone().zip(link.handle_class.get()).ok_or_else(|| {
        ERROR.throw(format_args!(
            "This {} has no $open. Its constructor must call parent::__construct($open), and a clone or an \
             unserialized copy does not get one.",
            this.class()
        ))
    })?;
    drivers::prepare_to_open();
    let (handle, driver) = adopt(this, class, open.call_closure(&[]).map_err(without_arguments)?)?;
    let needs_coroutine = driver.kind != Kind::File && needs_coroutine()?;
    if let Some((cure, (pool, _))) = driver.hook.map(Hook::find_missing).transpose()?.flatten().zip(Pool::home_of(this))
    {
        pool.chores().note_missing_hook(cure);
    }
    // While `$open` ran, the pool may have dropped the connection, or another task opened it.
    refuse_unless_usable(this)?;
    if let Some(open) = link.current(this) {
        return Ok(open.handle);
    }
    link.install(this, handle.clone(), SessionState::new(driver, needs_coroutine, loan_of(this)));
    if !link.is_opening.get() {
        set_up(this)?;
        if let Some(state) = link.state() {
            state.cleanliness.set(Cleanliness::Dirty);
            if !this.is_stock(&CONNECT) && !state.driver.condition().is_in_memory {
                state.setup.set(SetupStage::Unknown);
            }
        }
    }
    Ok(handle)
}

pub fn reconnect(this: &NativeConnection) -> Outcome<Value> {
    refuse_unless_usable(this)?;
    this.call(&DISCONNECT, &[])?;
    let result = connect_and_set_up(this)?;
    Link::of(this).state().into_iter().for_each(|state| state.cleanliness.set(Cleanliness::Dirty));
    Ok(result)
}

/// Checks what `$open` returned.
fn adopt(this: &NativeConnection, class: &Class, opened: Value) -> Outcome<(Object, Driver)> {
    let Some(handle) = opened.as_object().filter(|handle| handle.is_a(class)) else {
        let (owner, wanted, found) = (this.class(), class.name(), opened.type_name());
        return Err(TYPE_ERROR.throw(format_args!("The $open of {owner} must return a {wanted}, {found} returned")));
    };
    if request::attachment(handle).is_some() {
        return Err(POOL_EXCEPTION.throw(
            "$open returned a handle that it has returned before, so two connections would share one session. It must \
             open a new one each time.",
        ));
    }
    let driver = drivers::adopt(handle).map_err(unmasked)?;
    if driver.kind != Kind::Mock {
        request::attach(handle, true.into())?;
    }
    Ok((handle.clone(), driver))
}

/// A session whose set-up fails is closed, because it may have more rights than it should.
fn set_up(this: &NativeConnection) -> Outcome {
    let Some(open) = Link::of(this).current(this).filter(|open| open.state.setup.get() == SetupStage::NotRun) else {
        return Ok(());
    };
    let run = |open: Open| {
        let rules = rules_of(this)?;
        let must_clean = rules.as_ref().is_some_and(|rules| rules.resets_session);
        let on_connect = rules.and_then(|rules| rules.on_connect);
        open.state.setup.set(SetupStage::Known { has_on_connect: on_connect.is_some() });
        open.driver().set_up(&open.handle, Stage::Opened, must_clean).map_err(unmasked)?;
        // `onConnect` may fork or reconnect, and then the session is no longer this call's.
        let is_current = || Link::of(this).current(this).is_some_and(|current| current.handle == open.handle);
        on_connect.filter(|_| is_current()).map(|on_connect| on_connect.call_closure(&[this.into()])).transpose()?;
        if is_current() {
            open.driver().set_up(&open.handle, Stage::Complete, must_clean).map_err(unmasked)?;
            open.note_own_properties();
            open.mark_clean();
        }
        Ok(())
    };
    run(open).or_else(|thrown| finally(Err(thrown), || disconnect(this)))
}

fn refuse_unless_usable(this: &NativeConnection) -> Outcome {
    let (link, phase) = (Link::of(this), Pool::home_of(this).and_then(|(pool, key)| pool.books().phase(key)));
    let cause = match (this.data().membership.get(), phase) {
        (Membership::Dropped, _) => "was dropped from its pool",
        (Membership::Disowned, _) => "is a clone, or was inherited through a fork",
        (_, Some(Phase::Closing)) => "is being closed",
        _ if link.is_closing.get() => "is being closed",
        (_, Some(Phase::Idle | Phase::Held)) => "has been released",
        _ if link.cleaner.get().is_some_and(|cleaner| cleaner != current_task()) => "has been released",
        _ => return Ok(()),
    };
    Err(POOL_EXCEPTION.throw(format_args!("This connection {cause}. Borrow another one.")))
}

/// True while unopened, and false if the question throws.
pub fn check(this: &NativeConnection, check: Check) -> Outcome<bool> {
    let Some(open) = Link::of(this).current(this) else { return Ok(true) };
    let mut answer = false;
    let mut ask = || {
        let was_used = open.driver().was_used(&open.handle);
        let asked = open.refuse_if_out_of_reach().and(was_used).and_then(|was_used| {
            let was_pending = open.state.cleanliness.get() == Cleanliness::Pending;
            answer = cleaning::finish_pending(&open)? && open.driver().check(&open.handle, check)?;
            // The question itself leaves nothing to clean.
            if was_pending || !was_used {
                open.driver().forget_use();
            }
            Ok(())
        });
        forgive(asked)
    };
    // A failed write raises a notice. Hiding it in a coroutine would hide those of the others too.
    let began = clock::monotonic();
    let is_so = if is_in_coroutine()? { ask() } else { without_notices(ask) }? && answer;
    Link::of(this).note_answer(is_so, began);
    Ok(is_so)
}

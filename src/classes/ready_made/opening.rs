//! Opening a ready-made connection's session, setting it up, and handing it out.

use std::rc::Rc;

use super::cleaning;
use super::closing::disconnect;
use super::link::{Cleanliness, Link, Open, SetupStage, rules_of};
use super::{MYSQLI_CONNECTION, PDO_CONNECTION};
use crate::connection::{CONNECT, CREATED_TIME, DISCONNECT, Membership, NativeConnection, ReadyMade};
use crate::drivers::errors::{forgive, unmasked, without_arguments};
use crate::drivers::{self, Report, Session, Trouble};
use crate::engine::Phase;
use crate::exceptions::POOL_EXCEPTION;
use crate::host::Ending;
use crate::peers::{MYSQLI, PDO, REDIS};
use crate::pool::object::Pool;
use crate::reuse;
use crate::runtime::coroutine::{is_in_coroutine, needs_coroutine};
use crate::zend::clock::Moment;
use crate::zend::declare::{Class, ERROR, TYPE_ERROR};
use crate::zend::frames::current_task;
use crate::zend::{Object, Outcome, Value, check, finally, request, without_notices};

pub fn construct(this: &NativeConnection, open: &Object) -> Outcome {
    let earlier = Link::of(this).open.replace(Some(open.clone()));
    drop(earlier);
    check()?;
    this.set(&CREATED_TIME, Moment::now().unix)
}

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
        && (state.is_useless_to_new_borrower(this)? || (state.needs_second_look.get() && !cleaning::finish(this)?))
    {
        drop(state);
        disconnect(this)?;
    }
    Ok(link.current(this).inspect(|open| open.state.cleanliness.set(Cleanliness::Dirty)))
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
    let open = link.open.borrow().clone().ok_or_else(|| {
        ERROR.throw(format_args!(
            "This {} has no $open. Its constructor must call parent::__construct($open), and a clone or an \
             unserialized copy does not get one.",
            this.class()
        ))
    })?;
    let (handle, session) = adopt(this, open.call_closure(&[]).map_err(without_arguments)?)?;
    let needs_coroutine = session.has_socket() && needs_coroutine()?;
    // While `$open` ran, the pool may have dropped the connection, or another task opened it.
    refuse_unless_usable(this)?;
    if let Some(open) = link.current(this) {
        return Ok(open.handle);
    }
    link.install(this, handle.clone(), session, needs_coroutine);
    if !link.is_opening.get() {
        set_up(this)?;
        if let Some(state) = link.state() {
            state.cleanliness.set(Cleanliness::Dirty);
            if !this.is_stock(&CONNECT) && !state.session.is_in_memory() {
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
fn adopt(this: &NativeConnection, opened: Value) -> Outcome<(Object, Rc<dyn Session>)> {
    let (class, adopt): (&Class, fn(&Object) -> _) = if this.is_a(&PDO_CONNECTION) {
        (&PDO, drivers::adopt_pdo)
    } else if this.is_a(&MYSQLI_CONNECTION) {
        (&MYSQLI, drivers::adopt_mysqli)
    } else {
        (&REDIS, drivers::adopt_redis)
    };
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
    let session = adopt(handle).map_err(unmasked)?;
    if session.is_real() {
        request::attach(handle, true.into())?;
    }
    Ok((handle.clone(), session))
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
        open.session().learn_setup(&open.handle, must_clean).map_err(unmasked)?;
        // `onConnect` may fork or reconnect, and then the session is no longer this call's.
        let is_current = || Link::of(this).current(this).is_some_and(|current| current.handle == open.handle);
        on_connect.filter(|_| is_current()).map(|on_connect| on_connect.call_closure(&[this.into()])).transpose()?;
        if is_current() {
            open.session().seal_setup(&open.handle, must_clean).map_err(unmasked)?;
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

pub fn ping(this: &NativeConnection) -> Outcome<bool> {
    ask_server(this, |open| open.session().ping(&open.handle).map(|()| true))
}

/// True while unopened, and false if the question throws.
pub fn ask_server(this: &NativeConnection, question: impl Fn(&Open) -> Outcome<bool>) -> Outcome<bool> {
    let Some(open) = Link::of(this).current(this) else { return Ok(true) };
    let mut answer = false;
    let mut ask = || {
        let was_used = open.session().was_used(&open.handle);
        let asked = open.refuse_if_out_of_reach().and(was_used).and_then(|was_used| {
            let was_pending = open.state.cleanliness.get() == Cleanliness::Pending;
            answer = cleaning::finish_pending(&open)? && question(&open)?;
            // The question itself leaves nothing to clean.
            if was_pending || !was_used {
                open.session().forget_use();
            }
            Ok(())
        });
        forgive(asked)
    };
    // A failed write raises a notice. Hiding it in a coroutine would hide those of the others too.
    Ok(if is_in_coroutine()? { ask() } else { without_notices(ask) }? && answer)
}

impl ReadyMade for Link {
    fn connect(&self, this: &NativeConnection) -> Outcome<Value> {
        connect_and_set_up(this)
    }

    fn reconnect(&self, this: &NativeConnection) -> Outcome<Value> {
        reconnect(this)
    }

    fn clean(&self, this: &NativeConnection, may_return_early: bool) -> Outcome<Report> {
        cleaning::clean(this, may_return_early)
    }

    fn finish_cleaning(&self, this: &NativeConnection) -> Outcome<bool> {
        cleaning::finish(this)
    }

    fn is_held(&self, this: &NativeConnection) -> bool {
        self.has_holder(this)
    }

    fn session(&self) -> Option<Rc<dyn Session>> {
        self.state().map(|state| Rc::clone(&state.session))
    }

    fn ending(&self) -> Option<Ending> {
        let Some(state) = self.state() else { return Some(Ending::default()) };
        let when_ended = state.session.client().map(|client| Box::new(move || reuse::write_off(client)) as _);
        Some(Ending { when_ended, ..state.session.ending()? })
    }

    fn trouble(&self, this: &NativeConnection) -> Outcome<Option<Trouble>> {
        self.current(this).map_or(Ok(None), |open| open.session().trouble(&open.handle))
    }

    fn is_writable(&self, this: &NativeConnection) -> Outcome<bool> {
        ask_server(this, |open| open.session().is_writable(&open.handle))
    }
}

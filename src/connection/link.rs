//! What a ready-made connection keeps: `$open`, and the session that it has opened.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Connection, NativeConnection};
use crate::drivers::{Driver, Kind, LONGEST_SILENCE, Report, Trouble};
use crate::engine::{Loan, Nanos};
use crate::exceptions::POOL_EXCEPTION;
use crate::host::Ending;
use crate::os::clock;
use crate::os::socket::has_input;
use crate::reuse;
use crate::runtime::coroutine::is_in_coroutine;
use crate::zend::declare::Class;
use crate::zend::frames::TaskId;
use crate::zend::{Field, Object, Outcome, PerProcess, Text, traces};

#[derive(Default)]
pub struct Link {
    /// Not a property, because a dump of a closure shows the password that it captures.
    pub open: RefCell<Option<Object>>,
    /// What `$open` must return.
    pub handle_class: Cell<Option<&'static Class>>,
    current: RefCell<Option<Current>>,
    /// Rises whenever the session is reset or closed.
    pub generation: Cell<u64>,
    /// Whoever has called `connect()` will run the set-up when that returns.
    pub is_opening: Cell<bool>,
    pub is_closing: Cell<bool>,
    /// The last question to the server got no answer in time.
    has_met_silence: Cell<bool>,
    /// The task in which the pool is cleaning the session.
    pub cleaner: Cell<Option<TaskId>>,
    /// What `reset()` did during that.
    pub early_report: Cell<Report>,
}

struct Current {
    handle: PerProcess,
    state: Rc<SessionState>,
}

traces!(Link { open, current });
traces!(Current { handle });

/// What is known of one session.
pub struct SessionState {
    pub driver: Driver,
    /// The undeclared properties that the set-up has put on the handle.
    own_properties: RefCell<Vec<Text>>,
    needs_coroutine: bool,
    /// If it needs a coroutine: the loan in which it was last asked for.
    last_loan: Cell<Option<Loan>>,
    pub setup: Cell<SetupStage>,
    pub cleanliness: Cell<Cleanliness>,
    /// It was held, or not wholly clean, when the pool last cleaned it.
    pub needs_second_look: Cell<bool>,
}

impl SessionState {
    pub fn new(driver: Driver, needs_coroutine: bool, loan: Option<Loan>) -> Self {
        let (setup, cleanliness) = (Cell::new(SetupStage::NotRun), Cell::new(Cleanliness::Dirty));
        let (own_properties, needs_second_look) = Default::default();
        Self { driver, own_properties, needs_coroutine, last_loan: loan.into(), setup, cleanliness, needs_second_look }
    }

    pub fn is_in_reach(&self) -> Outcome<bool> {
        Ok(!self.needs_coroutine || is_in_coroutine()?)
    }

    /// A warm borrow does not ask whether its caller is a coroutine. Later in a loan, a new session would lose its work.
    pub fn is_useless_to_new_borrower(&self, loan: impl FnOnce() -> Option<Loan>) -> Outcome<bool> {
        let is_new = |loan| self.last_loan.replace(Some(loan)) != Some(loan);
        Ok(self.needs_coroutine && loan().is_some_and(is_new) && !is_in_coroutine()?)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SetupStage {
    NotRun,
    Known {
        has_on_connect: bool,
    },
    /// An override of `connect()` went on after it was learnt, and may have lowered the session's rights.
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cleanliness {
    Clean,
    Dirty,
    /// The server's answer to a reset is unread.
    Pending,
}

/// An open session, for the length of one call.
pub struct Open {
    pub handle: Object,
    pub state: Rc<SessionState>,
    /// Whether anything but the connection held the handle, or a statement of it, when the call began.
    pub is_held: bool,
}

impl Open {
    pub fn driver(&self) -> &Driver {
        &self.state.driver
    }

    pub fn note_own_properties(&self) {
        self.state.own_properties.replace(self.handle.undeclared_names());
    }

    /// Those that a borrower has put on the handle. A mock keeps what its test records there.
    pub fn remove_other_properties(&self) -> Outcome {
        let mut names = if self.driver().kind == Kind::Mock { Vec::new() } else { self.handle.undeclared_names() };
        names.retain(|name| self.state.own_properties.borrow().iter().all(|own| own.as_bytes() != name.as_bytes()));
        names.into_iter().try_for_each(|name| Field::seen_from(self.handle.class(), &self.handle, name).unset())
    }

    pub fn refuse_if_out_of_reach(&self) -> Outcome {
        match self.state.is_in_reach()? {
            true => Ok(()),
            false => Err(POOL_EXCEPTION.throw("This connection was opened in a coroutine, and works only in one.")),
        }
    }

    /// A handle that was kept from an earlier loan can be used without `get()`.
    pub fn is_dirty(&self) -> Outcome<bool> {
        Ok(self.state.cleanliness.get() == Cleanliness::Dirty || self.driver().was_used(&self.handle)?)
    }

    pub fn overrides_rollback(&self) -> bool {
        self.driver().kind != Kind::Mock
            && !self.driver().condition().is_in_memory
            && self.handle.class().has_userland_method(c"rollback")
    }

    pub fn mark_clean(&self) {
        self.state.cleanliness.set(Cleanliness::Clean);
        self.driver().forget_use();
    }
}

impl Link {
    pub fn of(this: &NativeConnection) -> &Self {
        this.data().link.get_or_init(Box::default)
    }

    pub fn install(&self, this: &NativeConnection, handle: Object, state: SessionState) {
        self.replace(this, Some(Current { handle: PerProcess::new(handle), state: Rc::new(state) }));
    }

    /// Takes the session from the connection. The flag says whether anything at all still refers to its handle.
    pub fn take(&self, this: &NativeConnection) -> Option<(Open, bool)> {
        let is_referenced = self.current.borrow().as_ref()?.handle.get().is_some_and(|it| it.other_references() > 0);
        let open = self.current(this);
        self.replace(this, None);
        open.map(|open| (open, is_referenced))
    }

    fn replace(&self, this: &NativeConnection, current: Option<Current>) {
        this.data().is_open.set(current.is_some());
        self.generation.update(|generation| generation + 1);
        let _earlier = self.current.replace(current);
    }

    /// A session that came through a fork is forgotten here.
    pub fn is_connected(&self, this: &NativeConnection) -> bool {
        let is_ours = self.current.borrow().as_ref().map(|current| current.handle.get().is_some());
        if is_ours == Some(false) {
            self.replace(this, None);
        }
        this.data().is_open.get()
    }

    pub fn current(&self, this: &NativeConnection) -> Option<Open> {
        let is_held = self.is_connected(this) && self.has_holder(this);
        let current = self.current.borrow();
        let current = current.as_ref()?;
        Some(Open { handle: current.handle.get()?.clone(), state: Rc::clone(&current.state), is_held })
    }

    /// For after a question that was put to the server at that time.
    pub fn note_answer(&self, is_good: bool, asked: Nanos) {
        self.has_met_silence.set(!is_good && clock::monotonic() - asked > LONGEST_SILENCE * 9 / 10);
    }

    pub fn state(&self) -> Option<Rc<SessionState>> {
        self.current.borrow().as_ref().map(|current| Rc::clone(&current.state))
    }

    /// A subclass may keep the handle in a property of its own. Runs no PHP code.
    pub fn has_holder(&self, this: &NativeConnection) -> bool {
        let current = self.current.borrow();
        let Some((handle, state)) = current.as_ref().and_then(|it| Some((it.handle.get()?, &it.state))) else {
            return false;
        };
        let references = handle.other_references();
        state.driver.is_held(if references == 0 { 0 } else { references - this.properties_holding(handle) })
    }
}

impl Connection {
    pub fn ready_made(&self) -> Option<&NativeConnection> {
        self.native().filter(|this| this.data().link.get().is_some())
    }

    fn state(&self) -> Option<Rc<SessionState>> {
        Link::of(self.ready_made()?).state()
    }

    pub fn expire_statements(&self) {
        if let Some(state) = self.state() {
            state.driver.expire_statements();
        }
    }

    /// Whether the server may have ended its idle session. Runs no PHP code.
    pub fn may_have_ended(&self) -> bool {
        let is_quiet = |state: &Rc<SessionState>| {
            state.cleanliness.get() != Cleanliness::Pending && !state.needs_second_look.get()
        };
        self.state().filter(is_quiet).is_some_and(|state| state.driver.may_have_ended())
    }

    /// Whether the answer to its reset is still on its way. Runs no PHP code.
    pub fn awaits_answer(&self) -> bool {
        let pending = self.state().filter(|state| state.cleanliness.get() == Cleanliness::Pending);
        pending.is_some_and(|state| state.driver.condition().socket.is_some_and(|socket| !has_input(socket)))
    }

    /// Whether anything else holds the handle or a statement of it. Runs no PHP code.
    pub fn is_held(&self) -> bool {
        self.ready_made().is_some_and(|this| Link::of(this).has_holder(this))
    }

    pub fn locks_others_out(&self) -> bool {
        self.state().is_some_and(|state| state.driver.condition().locks_others_out)
    }

    /// Whether closing it would destroy its database.
    pub fn is_in_memory(&self) -> bool {
        self.state().is_some_and(|state| state.driver.condition().is_in_memory)
    }

    pub fn trouble(&self) -> Outcome<Option<Trouble>> {
        if self.ready_made().is_some_and(|this| Link::of(this).has_met_silence.take()) {
            return Ok(Some(Trouble::Silent));
        }
        let open = self.ready_made().and_then(|this| Link::of(this).current(this));
        open.map_or(Ok(None), |open| open.driver().trouble(&open.handle))
    }

    /// How the background thread can end its session. `None` if it cannot.
    pub fn ending(&self) -> Option<Ending> {
        let Some(state) = self.state() else { return self.ready_made().map(|_| Ending::default()) };
        let when_ended = state.driver.client().map(|client| Box::new(move || reuse::write_off(client)) as _);
        Some(Ending { when_ended, ..state.driver.ending()? })
    }
}

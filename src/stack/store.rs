//! Where a native stack keeps idle connections, and `StackInterface` on top of that.

use super::{COUNT, Flavour, NativeStack, PHP_SPL_STACK, SINGLE_CONNECTION, SWOOLE_CHANNEL, channel};
use crate::connection::Connection;
use crate::engine::Refusal;
use crate::exceptions::refuse;
use crate::line::Position;
use crate::zend::declare::SPL_STACK;
use crate::zend::frames::current_task;
use crate::zend::{Object, Outcome, Value, finally};

pub(super) enum Backing {
    /// The line, or a `SingleStack`'s property.
    Own,
    Spl(Object),
    Channel(Object),
}

impl NativeStack {
    pub(super) fn backing(&self) -> Outcome<Backing> {
        let backing = match self.flavour() {
            _ if self.is_wholly_stock() => None,
            Flavour::Php => self.optional_object(&PHP_SPL_STACK)?.map(Backing::Spl),
            Flavour::Swoole => self.optional_object(&SWOOLE_CHANNEL)?.map(Backing::Channel),
            Flavour::Single | Flavour::Fiber => None,
        };
        Ok(backing.unwrap_or(Backing::Own))
    }

    pub(super) fn push(&self, connection: Connection) -> Outcome {
        self.forget_inherited_waiters();
        let pushed = match self.backing()? {
            Backing::Own if self.flavour() == Flavour::Single && connection.is_placeholder() && self.len()? > 0 => {
                Ok(())
            }
            Backing::Own => self.put(connection).map(drop),
            Backing::Spl(stack) => stack.call_named(c"push", &[connection.into()]).map(drop),
            Backing::Channel(channel) => self.put(connection).and_then(|_| self.feed(&channel)),
        };
        finally(pushed, || self.serve())
    }

    pub(super) fn pop_for_userland(&self, timeout: Option<f64>) -> Outcome<Connection> {
        self.forget_inherited_waiters();
        let popped = self.pop(timeout)?;
        let _earlier =
            self.data().in_hand.borrow_mut().get_mut(&current_task()).map(|held| held.replace(popped.clone()));
        Ok(popped)
    }

    pub(super) fn pop(&self, timeout: Option<f64>) -> Outcome<Connection> {
        if matches!(self.backing()?, Backing::Spl(_)) && !self.is_stock(&COUNT) && self.call_for_int(&COUNT)? == 0 {
            return Err(refuse(Refusal::EmptyStack));
        }
        match (self.try_pop()?, self.flavour()) {
            (Some(connection), _) => Ok(connection),
            (None, Flavour::Single) => Err(refuse(Refusal::EmptySingleStack)),
            (None, Flavour::Php) => Err(refuse(Refusal::EmptyStack)),
            (None, _) => match self.backing()? {
                Backing::Channel(channel) if self.waits_in_channel() => self.wait_in(&channel, timeout),
                _ => self.wait_for_push(timeout),
            },
        }
    }

    /// The next connection that is not promised to a waiter. It never waits.
    pub fn try_pop(&self) -> Outcome<Option<Connection>> {
        let granted = self.granted();
        if granted > 0 && self.len()? <= granted {
            return Ok(None);
        }
        match self.backing()? {
            Backing::Own => self.take(),
            Backing::Spl(_) if self.len()? == 0 => Ok(None),
            Backing::Spl(stack) => Connection::returned_by("PhpStack::pop", stack.call_named(c"pop", &[])?).map(Some),
            Backing::Channel(channel) => self.take_from_channel(&channel),
        }
    }

    /// Those that are not promised to a waiter.
    pub fn count(&self) -> Outcome<i64> {
        self.forget_inherited_waiters();
        self.tend_channel()?;
        Ok((self.len()? - self.granted()).max(0))
    }

    pub(super) fn waiting_count(&self) -> Outcome<i64> {
        self.forget_inherited_waiters();
        let consumers = match self.backing()? {
            Backing::Channel(channel) => channel::consumers(&channel)?,
            _ => 0,
        };
        Ok(consumers + self.waiting())
    }

    /// How many connections the stack holds.
    pub fn len(&self) -> Outcome<i64> {
        match self.backing()? {
            Backing::Own if self.flavour() == Flavour::Single => Ok((!self.is_null(&SINGLE_CONNECTION)?).into()),
            Backing::Own => Ok(self.line_len()),
            Backing::Spl(stack) => Ok(stack.call_named(c"count", &[])?.as_int().unwrap_or_default()),
            Backing::Channel(channel) => self.len_with_channel(&channel),
        }
    }

    /// For a stock stack: whether it has neither connections nor a timer. Runs no PHP code.
    pub fn is_bare(&self) -> bool {
        match self.flavour() {
            Flavour::Single => self.stored(&SINGLE_CONNECTION).is_some_and(|held| held.is_null()),
            flavour => flavour == Flavour::Php && self.line_len() == 0,
        }
    }

    pub fn set_lifo(&self, is_lifo: bool) {
        self.data().is_lifo.set(is_lifo);
    }

    pub fn line_len(&self) -> i64 {
        self.data().line.borrow().len().into()
    }

    pub(super) fn put(&self, connection: Connection) -> Outcome<Position> {
        match self.flavour() {
            Flavour::Single => self.set(&SINGLE_CONNECTION, connection).map(|()| Position::NOWHERE),
            _ => Ok(self.data().line.borrow_mut().push_back(connection)),
        }
    }

    pub(super) fn take(&self) -> Outcome<Option<Connection>> {
        match self.flavour() {
            Flavour::Single => match self.empty(&SINGLE_CONNECTION)? {
                held if held.is_null() => Ok(None),
                held => Connection::returned_by("SingleStack::pop", held).map(Some),
            },
            Flavour::Swoole | Flavour::Fiber if !self.data().is_lifo.get() => {
                Ok(self.data().line.borrow_mut().pop_front())
            }
            _ => Ok(self.data().line.borrow_mut().pop_back()),
        }
    }

    /// For a stock stack. `place` is where the connection was last put, which saves the search.
    pub fn contains(&self, connection: &Connection, place: Position) -> Outcome<bool> {
        match self.flavour() {
            Flavour::Single => Ok(self.get(&SINGLE_CONNECTION)?.as_object() == Some(connection)),
            _ => Ok(self.locate(connection, place).is_some()),
        }
    }

    /// For a stock stack.
    pub fn remove(&self, connection: &Connection, place: Position) -> Outcome {
        if self.flavour() == Flavour::Single && self.contains(connection, place)? {
            return self.set(&SINGLE_CONNECTION, Value::NULL);
        }
        let place = self.locate(connection, place);
        let _removed = place.and_then(|place| self.data().line.borrow_mut().remove(place));
        Ok(())
    }

    fn locate(&self, connection: &Connection, place: Position) -> Option<Position> {
        let line = self.data().line.borrow();
        let is_it = |other: &Connection| **other == **connection;
        if line.get(place).is_some_and(is_it) { Some(place) } else { line.find(is_it) }
    }

    pub(super) fn move_into_spl_stack(&self) -> Outcome {
        if !self.is_null(&PHP_SPL_STACK)? {
            return Ok(());
        }
        let stack = SPL_STACK.construct(&[])?;
        self.set(&PHP_SPL_STACK, &stack)?;
        self.set_wholly_stock(false);
        let mut line = self.data().line.take();
        while let Some(connection) = line.pop_front() {
            stack.call_named(c"push", &[connection.into()])?;
        }
        Ok(())
    }
}

//! Where a stock stack keeps idle connections, and `StackInterface` on top of that.

use super::{COUNT, Flavour, NativeStack, PHP_SPL_STACK, SINGLE_CONNECTION, SWOOLE_CHANNEL};
use crate::classes::connection::Connection;
use crate::classes::exceptions::refuse;
use crate::engine::{Place, Refusal};
use crate::zend::declare::SPL_STACK;
use crate::zend::hint::unlikely;
use crate::zend::{Object, Outcome, Value};

enum Backing {
    /// The line, or a `SingleStack`'s property.
    Own,
    Spl(Object),
    Channel(Object),
}

impl NativeStack {
    fn backing(&self) -> Outcome<Backing> {
        let backing = match self.flavour() {
            _ if self.data().is_transparent.get() => None,
            Flavour::Php => self.optional_object(&PHP_SPL_STACK)?.map(Backing::Spl),
            Flavour::Swoole => self.optional_object(&SWOOLE_CHANNEL)?.map(Backing::Channel),
            Flavour::Single | Flavour::Fiber => None,
        };
        Ok(backing.unwrap_or(Backing::Own))
    }

    pub(super) fn push(&self, connection: Connection) -> Outcome {
        match self.backing()? {
            Backing::Own => self.put(connection).and_then(|_| self.serve_from_line()),
            Backing::Spl(stack) => stack.call_named(c"push", &[connection.into()]).map(drop),
            Backing::Channel(channel) => self.push_to_channel(&channel, connection),
        }
    }

    pub(super) fn pop(&self, timeout: Option<f64>) -> Outcome<Connection> {
        match self.backing()? {
            Backing::Own if self.can_wait() && self.available()? == 0 => self.wait_for_push(timeout),
            Backing::Own => self.take(),
            Backing::Spl(_) if self.call_for_int(&COUNT)? == 0 => Err(refuse(Refusal::EmptyStack)),
            Backing::Spl(stack) => Connection::returned_by("PhpStack::pop", stack.call_named(c"pop", &[])?),
            Backing::Channel(channel) => self.pop_from_channel(&channel, timeout),
        }
    }

    pub(super) fn count(&self) -> Outcome<i64> {
        match self.backing()? {
            Backing::Own => self.available(),
            Backing::Spl(stack) => Ok(stack.call_named(c"count", &[])?.as_int().unwrap_or_default()),
            Backing::Channel(channel) => self.count_with_channel(&channel),
        }
    }

    pub(super) fn waiting_count(&self) -> Outcome<i64> {
        match self.backing()? {
            Backing::Channel(channel) => super::channel::consumers(&channel),
            _ => Ok(self.data().queue.borrow().waiting()),
        }
    }

    /// How many connections the stack itself holds.
    #[inline(always)]
    pub fn len(&self) -> Outcome<i64> {
        match self.flavour() {
            Flavour::Single => Ok((!self.is_null(&SINGLE_CONNECTION)?).into()),
            _ => Ok(self.data().line.borrow_mut().len().into()),
        }
    }

    /// Those that are not promised to a waiter.
    #[inline(always)]
    pub(super) fn available(&self) -> Outcome<i64> {
        Ok((self.len()? - self.granted()).max(0))
    }

    #[inline(always)]
    pub(super) fn put(&self, connection: Connection) -> Outcome<Place> {
        match self.flavour() {
            Flavour::Single => self.fill(&SINGLE_CONNECTION, connection).map(|()| Place::NOWHERE),
            _ => Ok(self.data().line.borrow_mut().push_back(connection)),
        }
    }

    #[inline(always)]
    pub(super) fn take_unpromised(&self) -> Outcome<Option<Connection>> {
        if unlikely(self.granted() > 0) && self.available()? == 0 { Ok(None) } else { self.take_next() }
    }

    #[inline(always)]
    fn take_next(&self) -> Outcome<Option<Connection>> {
        match self.flavour() {
            Flavour::Single => match self.empty(&SINGLE_CONNECTION)? {
                held if held.is_null() => Ok(None),
                held => Connection::returned_by("SingleStack::pop", held).map(Some),
            },
            Flavour::Php => Ok(self.data().line.borrow_mut().pop_back()),
            Flavour::Swoole | Flavour::Fiber => Ok(self.data().line.borrow_mut().pop_front()),
        }
    }

    pub(super) fn take(&self) -> Outcome<Connection> {
        let is_single = self.flavour() == Flavour::Single;
        self.take_next()?.ok_or_else(|| refuse(if is_single { Refusal::EmptySingleStack } else { Refusal::EmptyStack }))
    }

    /// `place` is where it was last put, which saves the search.
    pub fn contains(&self, connection: &Connection, place: Place) -> Outcome<bool> {
        match self.flavour() {
            Flavour::Single => Ok(self.get(&SINGLE_CONNECTION)?.as_object() == Some(connection)),
            _ => Ok(self.locate(connection, place).is_some()),
        }
    }

    pub fn remove(&self, connection: &Connection, place: Place) -> Outcome {
        if self.flavour() == Flavour::Single && self.contains(connection, place)? {
            return self.set(&SINGLE_CONNECTION, Value::NULL);
        }
        let place = self.locate(connection, place);
        let _removed = place.and_then(|place| self.data().line.borrow_mut().remove(place));
        Ok(())
    }

    fn locate(&self, connection: &Connection, place: Place) -> Option<Place> {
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
        self.data().is_transparent.set(false);
        let mut line = self.data().line.take();
        while let Some(connection) = line.pop_front() {
            stack.call_named(c"push", &[connection.into()])?;
        }
        Ok(())
    }
}

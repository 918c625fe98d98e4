//! A stock stack as the warm path sees it. Nothing here runs PHP code.

use std::cell::RefMut;

use super::{Flavour, SINGLE_CONNECTION, StackData};
use crate::classes::connection::Connection;
use crate::line::{Line, Place};
use crate::zend::hint::need;
use crate::zend::{Object, Pinned, Plain};

pub struct Shelf<'a> {
    stack: &'a Plain<StackData>,
    line: RefMut<'a, Line<Connection>>,
    /// `Fiber` stands for both stacks that have a queue.
    flavour: Flavour,
}

impl Shelf<'_> {
    /// `work` is compiled once for each kind of stack, and so never asks which it has.
    #[inline(always)]
    pub fn with<R>(stack: &Object, mut work: impl FnMut(Shelf) -> Option<R>) -> Option<R> {
        let stack = stack.plain::<StackData, 0>([])?;
        need!(stack.is_wholly_stock());
        need!(let Ok(line) = stack.data().line.try_borrow_mut());
        match stack.flavour() {
            Flavour::Single => work(Shelf { stack, line, flavour: Flavour::Single }),
            Flavour::Php => work(Shelf { stack, line, flavour: Flavour::Php }),
            Flavour::Swoole | Flavour::Fiber => work(Shelf { stack, line, flavour: Flavour::Fiber }),
        }
    }

    /// How many wait, and how many have been woken to go on.
    #[inline(always)]
    pub fn queue(&self) -> Option<(i64, i64)> {
        if self.flavour != Flavour::Fiber {
            return Some((0, 0));
        }
        need!(let Ok(queue) = self.stack.data().queue.try_borrow_mut());
        Some((queue.waiting(), queue.granted()))
    }

    pub fn is_single(&self) -> bool {
        self.flavour == Flavour::Single
    }

    #[inline(always)]
    pub fn len(&self) -> i64 {
        if self.is_single() { (!self.stack.holds_null(&SINGLE_CONNECTION)).into() } else { self.line.len().into() }
    }

    /// Which end of the line is lent. `lifo` is the pool's option.
    #[inline(always)]
    pub fn takes_last(&self, lifo: impl FnOnce() -> Option<bool>) -> Option<bool> {
        if matches!(self.flavour, Flavour::Single | Flavour::Php) {
            return Some(true);
        }
        lifo().inspect(|is_lifo| self.stack.set_lifo(*is_lifo))
    }

    /// The connection that [`Self::take`] would give.
    #[inline(always)]
    pub fn next(&self, takes_last: bool) -> Option<Pinned> {
        match takes_last {
            _ if self.is_single() => self.stack.pin(&SINGLE_CONNECTION),
            true => self.line.back().map(|connection| Pinned::of(connection)),
            false => self.line.front().map(|connection| Pinned::of(connection)),
        }
    }

    #[inline(always)]
    pub fn take(&mut self, takes_last: bool) -> Option<Connection> {
        match takes_last {
            _ if self.is_single() => self.stack.take_object(&SINGLE_CONNECTION).map(Connection::new),
            true => self.line.pop_back(),
            false => self.line.pop_front(),
        }
    }

    #[inline(always)]
    pub fn put(&mut self, connection: &Connection) -> Place {
        if self.is_single() {
            self.stack.put_object(&SINGLE_CONNECTION, connection);
            return Place::NOWHERE;
        }
        self.line.push_back(connection.clone())
    }
}

//! A stock stack as the warm path sees it. Nothing here runs PHP code.

use std::cell::RefMut;

use super::{Flavour, SINGLE_CONNECTION, StackData};
use crate::classes::connection::Connection;
use crate::line::{Line, Place};
use crate::zend::hint::{likely, usually};
use crate::zend::{Object, Pinned, Plain};

pub struct Shelf<'a> {
    stack: &'a Plain<StackData>,
    line: RefMut<'a, Line<Connection>>,
    flavour: Flavour,
}

impl<'a> Shelf<'a> {
    #[inline(always)]
    pub fn of(stack: &'a Object) -> Option<Self> {
        let stack = stack.plain::<StackData, 0>([]).filter(|stack| likely(stack.is_wholly_stock()))?;
        Some(Self { stack, line: usually(stack.data().line.try_borrow_mut().ok())?, flavour: stack.flavour() })
    }

    /// How many wait, and how many have been woken to go on.
    #[inline(always)]
    pub fn queue(&self) -> Option<(i64, i64)> {
        usually(self.stack.data().queue.try_borrow_mut().ok()).map(|queue| (queue.waiting(), queue.granted()))
    }

    pub fn is_single(&self) -> bool {
        self.flavour == Flavour::Single
    }

    #[inline(always)]
    pub fn len(&self) -> i64 {
        if self.is_single() { (!self.stack.holds_null(&SINGLE_CONNECTION)).into() } else { self.line.len().into() }
    }

    /// The connection that [`Self::take`] would give.
    #[inline(always)]
    pub fn next(&self) -> Option<Pinned> {
        match self.flavour {
            Flavour::Single => self.stack.pin(&SINGLE_CONNECTION),
            Flavour::Php => self.line.back().map(|connection| Pinned::of(connection)),
            Flavour::Swoole | Flavour::Fiber => self.line.front().map(|connection| Pinned::of(connection)),
        }
    }

    #[inline(always)]
    pub fn take(&mut self) -> Option<Connection> {
        match self.flavour {
            Flavour::Single => self.stack.take_object(&SINGLE_CONNECTION).map(Connection::new),
            Flavour::Php => self.line.pop_back(),
            Flavour::Swoole | Flavour::Fiber => self.line.pop_front(),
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

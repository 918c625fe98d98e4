//! A stock stack as the warm path sees it. Nothing here runs PHP code.

use std::cell::RefMut;

use super::list::List;
use super::object::{Flavour, NativeStack, SINGLE_CONNECTION, StackData};
use crate::connection::Connection;
use crate::zend::hint::{need, usually};
use crate::zend::{Object, Plain};

pub enum IdleList<'a> {
    Single(&'a Plain<StackData>),
    Php(RefMut<'a, List>),
    Queued(RefMut<'a, List>, &'a NativeStack),
}

impl IdleList<'_> {
    /// `work` is compiled once for each kind of stack, and so never asks which it has.
    #[inline(always)]
    pub fn with<R>(stack: &Object, mut work: impl FnMut(IdleList) -> Option<R>) -> Option<R> {
        need!(let Some(native) = NativeStack::cast(stack));
        let StackData { stock_flavour, list, .. } = native.data();
        if stock_flavour.get() == Some(Flavour::Php) {
            need!(let Ok(list) = list.try_borrow_mut());
            work(IdleList::Php(list))
        } else if matches!(stock_flavour.get(), Some(Flavour::Swoole | Flavour::Fiber)) {
            need!(let Ok(list) = list.try_borrow_mut());
            work(IdleList::Queued(list, native))
        } else {
            need!(native.is_wholly_stock());
            work(IdleList::Single(Plain::of(stack, [])?))
        }
    }

    /// How many wait, and how many have been woken to go on.
    #[inline(always)]
    pub fn queue(&self) -> Option<(i64, i64)> {
        let Self::Queued(_, stack) = self else { return Some((0, 0)) };
        need!(let Ok(queue) = stack.data().queue.try_borrow_mut());
        Some((queue.waiting(), queue.granted()))
    }

    pub fn is_single(&self) -> bool {
        matches!(self, Self::Single(_))
    }

    #[inline(always)]
    pub fn len(&self) -> i64 {
        match self {
            Self::Single(stack) => (!stack.holds_null(&SINGLE_CONNECTION)).into(),
            Self::Php(list) | Self::Queued(list, _) => list.len(),
        }
    }

    /// Takes the next connection, if `judge` says anything of it. `lifo` reads the pool's option.
    #[inline(always)]
    pub fn take_if<R>(
        &mut self,
        lifo: impl Fn() -> Option<bool>,
        judge: impl FnOnce(&Object) -> Option<R>,
    ) -> Option<(Connection, R)> {
        let (list, is_lifo) = match self {
            Self::Single(stack) => {
                let found = judge(&*stack.pin(&SINGLE_CONNECTION)?)?;
                return Some((Connection::new(stack.take_object(&SINGLE_CONNECTION)?), found));
            }
            Self::Php(list) => (list, true),
            Self::Queued(list, _) => (list, lifo()?),
        };
        let next = usually(list.pop(is_lifo))?;
        let Some(found) = usually(judge(&next)) else {
            list.push(next, is_lifo);
            return None;
        };
        Some((next, found))
    }

    #[inline(always)]
    pub fn put(&mut self, connection: &Connection) {
        match self {
            Self::Single(stack) => stack.put_object(&SINGLE_CONNECTION, connection),
            Self::Php(list) | Self::Queued(list, _) => list.push(connection.clone(), true),
        }
    }
}

//! Counting and taking idle connections, wherever the stack keeps them.

use super::channel;
use super::object::{Backing, Flavour, NativeStack, PHP_SPL_STACK, SINGLE_CONNECTION};
use crate::connection::Connection;
use crate::zend::Outcome;
use crate::zend::declare::SPL_STACK;

/// The next connection that is not promised to a waiter. It never waits.
pub fn try_pop(stack: &NativeStack) -> Outcome<Option<Connection>> {
    let granted = stack.granted();
    if granted > 0 && len(stack)? <= granted {
        return Ok(None);
    }
    match stack.backing()? {
        Backing::Own => stack.take(),
        Backing::Spl(_) if len(stack)? == 0 => Ok(None),
        Backing::Spl(stack) => Connection::returned_by("PhpStack::pop", stack.call_named(c"pop", &[])?).map(Some),
        Backing::Channel(channel) => channel::take_from_channel(stack, &channel),
    }
}

/// Those that are not promised to a waiter.
pub fn count(stack: &NativeStack) -> Outcome<i64> {
    channel::tend_channel(stack)?;
    Ok((len(stack)? - stack.granted()).max(0))
}

/// How many connections the stack holds.
pub fn len(stack: &NativeStack) -> Outcome<i64> {
    match stack.backing()? {
        Backing::Own if stack.flavour() == Flavour::Single => Ok((!stack.is_null(&SINGLE_CONNECTION)?).into()),
        Backing::Own => Ok(stack.list_len()),
        Backing::Spl(stack) => Ok(stack.call_named(c"count", &[])?.as_int().unwrap_or_default()),
        Backing::Channel(channel) => channel::len_with_channel(stack, &channel),
    }
}

pub fn move_into_spl_stack(stack: &NativeStack) -> Outcome {
    if !stack.is_null(&PHP_SPL_STACK)? {
        return Ok(());
    }
    let backing = SPL_STACK.construct(&[])?;
    stack.set(&PHP_SPL_STACK, &backing)?;
    stack.set_wholly_stock(false);
    let mut list = stack.data().list.take();
    while let Some(connection) = list.pop(false) {
        backing.call_named(c"push", &[connection.into()])?;
    }
    Ok(())
}

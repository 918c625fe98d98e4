//! A new connection's way to its borrower, where userland expects to see it in the stack.

use crate::classes::connection::Connection;
use crate::classes::pool::Pool;
use crate::classes::pool::borrower::{Borrower, Built};
use crate::classes::pool::class::{CREATE_AND_POP, POP};
use crate::engine::{Key, Ledger, Slot};
use crate::zend::{Outcome, finally};

impl Pool {
    /// A new connection passes through the stack where userland would expect to see it there.
    pub(in crate::classes::pool) fn show_in_stack(
        &self,
        borrower: &mut Borrower,
        connection: &Connection,
        key: Key,
    ) -> Outcome {
        let stack = self.stack()?;
        let is_expected = if borrower.compat.is_inside_stack || self.slot(key, Slot::is_stacked) == Some(true) {
            false
        } else if !self.is_stock(&POP) || !self.is_stock(&CREATE_AND_POP) {
            !(stack.is_single() && self.is_full(&stack, 1)?) && self.poppers() == 0
        } else {
            stack.as_stock().is_none()
                && stack.count()? == 0
                && stack.waiting_count()? == 0
                && self.poppers() + self.ledger(Ledger::stacked) == 0
        };
        if !is_expected || !self.change(|ledger| ledger.stack_ready(key, true)) {
            return Ok(());
        }
        borrower.built.iter_mut().for_each(|built| built.held = None);
        self.push(connection, key)
    }

    /// False unless the connection is still kept for its borrower.
    pub(in crate::classes::pool) fn unstack_ready(&self, key: Key) -> bool {
        self.change(|ledger| ledger.stack_ready(key, false))
    }

    /// Takes the borrower's new connection out of the stack again. An older one that comes out of a
    /// custom stack first, and is healthy, is lent instead.
    pub(in crate::classes::pool) fn fetch_built_from_stack(
        &self,
        borrower: &mut Borrower,
    ) -> Outcome<Option<Connection>> {
        while let Some((connection, key)) = self.still_ready(borrower.built.as_ref())
            && let Some(place) = self.place_in_stack(key)
        {
            let stack = self.stack()?;
            if let Some(stock) = stack.as_stock() {
                self.unstack_ready(key);
                borrower.built = Some(Built { key, held: Some(connection.clone()) });
                return stock.remove(&connection, place).map(|()| None);
            }
            drop(connection);
            let popped = match stack.with_stock_pop() {
                Some(native) => native.try_pop()?,
                None if self.poppers() == 0 => self.pop_unless_beaten(borrower, &stack, None)?,
                None => None,
            };
            let Some(popped) = popped else {
                // Somebody else is about to get it.
                return finally(self.put_back_unused(borrower.built.take()), || self.serve_waiters()).map(|()| None);
            };
            if let Some(lent) = self.lend_if_healthy(borrower, popped)? {
                return Ok(Some(lent));
            }
        }
        Ok(None)
    }
}

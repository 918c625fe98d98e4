//! The pool's side of waiting: whatever frees a connection or a slot ends here.

use super::Pool;
use super::state::Parts;
use super::visit::Visit;
use crate::classes::options::MAX_SIZE;
use crate::classes::stack::Stack;
use crate::zend::frames::current_task;
use crate::zend::hint::unlikely;
use crate::zend::{Outcome, catch, finally, request};

enum Attempt {
    /// A waiter got a connection, or the error.
    Answered,
    /// The build failed, and the stack has no way to tell a waiter.
    Failed,
    NoRoom,
}

impl Pool {
    /// After a slot was freed.
    #[inline(never)]
    pub(super) fn serve_waiters(&self) -> Outcome {
        if self.optional_stack()?.is_none() {
            return Ok(());
        }
        let parts = self.parts()?;
        finally(self.serve_queue(&parts), || self.restock(&parts.stack))
    }

    /// After a connection was stored. A custom stack has woken its own waiter by then.
    #[inline(always)]
    pub(super) fn serve_queue(&self, parts: &Parts) -> Outcome {
        if unlikely(parts.stack.has_queue()) { self.grant_turns(parts) } else { Ok(()) }
    }

    #[cold]
    #[inline(never)]
    fn grant_turns(&self, parts: &Parts) -> Outcome {
        let stack = &parts.stack;
        if let Some(native) = stack.transparent() {
            while native.grant_first(self.spare_turns(parts)?, self.ledger(|ledger| ledger.idle()))? {}
        }
        match stack.native() {
            Some(native) if self.ledger(|ledger| ledger.is_shut_down() && ledger.is_drained()) => {
                native.wake_drain_watchers()
            }
            _ => Ok(()),
        }
    }

    /// Builds connections for waiters that cannot build their own.
    fn restock(&self, stack: &Stack) -> Outcome {
        let restocking = &self.data().restocking;
        // A build that fails frees its slot, which leads back here.
        if restocking.borrow().contains(&current_task()) {
            return Ok(());
        }
        let mut tries_left = self.unserved_waiters(stack)?;
        while tries_left > 0 && self.unserved_waiters(stack)? > 0 {
            restocking.borrow_mut().push(current_task());
            let attempt = self.build_for_waiter(stack);
            restocking.borrow_mut().retain(|task| *task != current_task());
            match attempt? {
                Attempt::Answered => {}
                Attempt::Failed => tries_left -= 1,
                Attempt::NoRoom => break,
            }
        }
        Ok(())
    }

    fn build_for_waiter(&self, stack: &Stack) -> Outcome<Attempt> {
        let error = match self.build_spare(self.options()?.int(&MAX_SIZE)?, Visit::restocking()) {
            Ok(true) => return Ok(Attempt::Answered),
            Ok(false) => return Ok(Attempt::NoRoom),
            Err(thrown) => catch(thrown)?,
        };
        if stack.fail_first_waiter(&error)? {
            return Ok(Attempt::Answered);
        }
        self.log_error("Error while creating a connection for a waiter", &error).map(|()| Attempt::Failed)
    }

    fn unserved_waiters(&self, stack: &Stack) -> Outcome<i64> {
        let waiting = match stack.transparent() {
            _ if self.is_shut_down() || request::is_tearing_down() => 0,
            Some(native) => native.wanting_connections(),
            None if stack.is_out_of_reach()? => 0,
            None => stack.waiting_count()?,
        };
        if waiting <= 0 {
            return Ok(0);
        }
        // Some stacks count a waiter until it has run, so what they hold is set against them.
        let held = stack.count()?.saturating_sub(self.data().stale.get()).max(0);
        Ok((waiting - self.data().restocking.borrow().len() as i64).saturating_sub(held))
    }
}

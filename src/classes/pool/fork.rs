//! A forked child starts empty. What it inherited is the parent's to use and to close.

use std::cell::{Cell, RefCell};

use super::Pool;
use super::borrower::Borrower;
use super::class::{IS_INITIALIZED, LEAK_MAP};
use crate::classes::connection::Connection;
use crate::classes::stack::Stack;
use crate::engine::{Refusal, Step};
use crate::exceptions::refuse;
use crate::line::Place;
use crate::os::fork;
use crate::zend::{Outcome, WeakMap, finally, for_all, request};

#[derive(Default)]
pub struct State {
    /// The fork that the ledger belongs to.
    ledger: Cell<u32>,
    /// The fork that the stack and the properties belong to.
    properties: Cell<u32>,
    /// Inherited connections that are still in the stack.
    stacked: RefCell<Vec<(Connection, Place)>>,
}

impl State {
    pub fn start(&self) {
        self.ledger.set(fork::count());
        self.properties.set(fork::count());
    }

    #[inline(always)]
    pub fn is_current(&self) -> bool {
        self.properties.get() == fork::count()
    }
}

impl Pool {
    /// The half of [`Self::notice_fork`] that calls no method, and so can happen at any step.
    pub(super) fn forget_if_forked(&self) {
        if self.data().fork.ledger.get() != fork::count() {
            self.forget_inherited();
        }
    }

    #[cold]
    #[inline(never)]
    fn forget_inherited(&self) {
        self.data().fork.ledger.set(fork::count());
        let inherited = |key| Some((self.connection_at(key)?, self.place_in_stack(key)));
        let inherited: Vec<_> = self.keys().into_iter().filter_map(inherited).collect();
        self.change(|ledger| ledger.forget_all());
        let data = self.data();
        data.is_filling.set(false);
        data.has_timer_from_failed_init.set(false);
        data.sleepers.take();
        data.held.forget_all();
        self.forget_left_builds();
        data.compat.forget_poppers();
        for (connection, place) in inherited {
            connection.disown();
            // A driver's destructor would say goodbye on the parent's socket.
            if !connection.is_destructed() {
                request::keep(connection.clone().into());
            }
            data.fork.stacked.borrow_mut().extend(place.map(|place| (connection, place)));
        }
        if let Some(queue) = self.stored_stack().as_ref().and_then(Stack::with_queue) {
            queue.forget_inherited_waiters();
        }
    }

    /// A borrower that was about to build has lost its slot in the child, and others may have the room.
    pub(super) fn admit_again_if_forked(&self, borrower: &mut Borrower) -> Outcome {
        self.forget_if_forked();
        if !self.ledger(|ledger| ledger.is_void(&borrower.permit))
            || matches!(self.admit(borrower, true)?, Step::Build(_))
        {
            return Ok(());
        }
        Err(refuse(Refusal::Cancelled))
    }

    pub fn notice_fork(&self) -> Outcome {
        if self.data().fork.is_current() { Ok(()) } else { self.start_afresh() }
    }

    #[cold]
    #[inline(never)]
    fn start_afresh(&self) -> Outcome {
        self.forget_if_forked();
        self.data().fork.start();
        let stacked = self.data().fork.stacked.take();
        let emptied = self.with_one_sweep(|| for_all(&stacked, |(connection, place)| self.unstack(connection, *place)));
        finally(emptied, || {
            self.keep_up()?;
            self.publish_total()?;
            self.set(&IS_INITIALIZED, false)?;
            self.set(&LEAK_MAP, WeakMap::new()?)
        })
    }
}

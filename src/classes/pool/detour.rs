//! A warm borrow or release that needs one step of the general path: a health check, or a reset.
//! If anything is not as expected after that step, the general path goes on from there.

use super::borrower::Borrower;
use super::class::{OPTIONS, STACK};
use super::warm::{Next, mark_if_connected};
use super::{Pool, PoolData};
use crate::classes::connection::{Connection, ConnectionData, INCREMENT_USES, SET_STATE, UPDATE_LAST_TIME};
use crate::classes::options::{DRIVER_TIMEOUT, LIFO, OptionsData};
use crate::classes::stack::Shelf;
use crate::engine::{Key, Phase, Returned};
use crate::zend::clock::Moment;
use crate::zend::hint::need;
use crate::zend::{Outcome, Plain};

impl Pool {
    /// For a caller that the warm path has just admitted, and found an idle connection for.
    #[inline(never)]
    pub(super) fn check_and_borrow(&self) -> Outcome<Connection> {
        let Some((connection, key)) = self.take_to_check() else {
            return self.begin_borrow();
        };
        let mut borrower = Borrower::default();
        let fault = self.find_fault(&mut borrower, &connection, key);
        if matches!(fault, Ok(None)) && self.lend_checked(&connection, key).is_some() {
            return Ok(connection);
        }
        self.serve_borrower(borrower, |borrower| {
            let fault = fault?;
            // The permit comes before any eviction, so that nobody else gets the room.
            self.change(|ledger| {
                ledger.issue(&mut borrower.permit);
                ledger.claim(&mut borrower.permit, key);
            });
            self.lend_unless(fault, borrower, connection, key)?
                .map_or_else(|| self.go_on_from_second_step(borrower), Ok)
        })
    }

    fn take_to_check(&self) -> Option<(Connection, Key)> {
        let pool = self.plain::<PoolData, 0>([])?;
        let (options, stack) = (pool.pin(&OPTIONS)?, pool.pin(&STACK)?);
        let (options, mut ledger) = (options.plain::<OptionsData, 0>([])?, pool.data().ledger.try_borrow_mut().ok()?);
        // Only a borrower with a permit has its wait for a ping bounded.
        need!(options.number(&DRIVER_TIMEOUT)? <= 0.0, !self.is_ready_made());
        let taken = Shelf::with(&stack, |mut shelf| {
            shelf.take_if(
                || options.flag(&LIFO),
                |next| {
                    let key = next.as_native::<ConnectionData>()?.data().membership.get().key()?;
                    ledger.shortcut(key, Phase::Idle)?.check();
                    Some(key)
                },
            )
        });
        pool.data().sharing.publish_warm(&ledger, false);
        taken
    }

    fn lend_checked(&self, connection: &Connection, key: Key) -> Option<()> {
        let pool = self.plain::<PoolData, 0>([]).filter(|pool| pool.data().fork.is_current())?;
        let (options, mut ledger) = (pool.pin(&OPTIONS)?, pool.data().ledger.try_borrow_mut().ok()?);
        let connection = connection.plain([&SET_STATE, &UPDATE_LAST_TIME, &INCREMENT_USES])?;
        let mut slot = ledger.shortcut(key, Phase::Checking)?;
        let depth = mark_if_connected(connection, slot.details(), options.plain([])?, Moment::now())?;
        slot.lend().1.site.record(self, depth);
        pool.data().sharing.publish_warm(&ledger, true);
        Some(())
    }

    /// For a connection that the warm path has just found to be lent.
    #[inline(never)]
    pub(super) fn reset_and_store(&self, returned: &Plain<ConnectionData>) -> Outcome {
        let connection = Connection::of(returned);
        let key = connection.membership().key().expect("it has a slot");
        self.change(|ledger| ledger.take_back(key));
        let mut complaint = None;
        let (fault, now) = (self.reset(connection, key, &mut complaint), Moment::now().monotonic);
        let is_done = matches!(fault, Ok(None)) && complaint.is_none() && !connection.is_held();
        match is_done.then(|| self.release_warm(returned, Some(now))).flatten() {
            Some(Next::Nothing) => Ok(()),
            Some(_) => self.serve_waiters(),
            None => self.store_unless((fault, complaint), connection, key, Returned::FromBorrower),
        }
    }
}

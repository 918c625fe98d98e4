//! The pool's own `connect()`: for `autoConnect`, and for `withConnection()`.

use super::Pool;
use super::background::Ending;
use super::borrower::Borrower;
use crate::classes::connection::Connection;
use crate::classes::options::{AUTO_CONNECT, MAX_SIZE, ON_CONNECT};
use crate::engine::{Key, Reason};
use crate::zend::{Outcome, Thrown, finally};

impl Pool {
    pub(super) fn connects_by_itself(&self) -> Outcome<bool> {
        self.options()?.flag(&AUTO_CONNECT)
    }

    /// For an idle connection that the pool is about to lend. If the question throws, it is evicted.
    pub(super) fn lacks_connect(&self, connection: &Connection, key: Key) -> Outcome<bool> {
        let lacks = self.connects_by_itself().and_then(|connects| Ok(connects && !connection.is_connected()?));
        lacks.map_err(|thrown| self.evict_after(thrown, connection, key, Reason::Error))
    }

    pub(super) fn connect(&self, connection: &Connection, key: Key) -> Outcome {
        // The slot is gone if userland has forked meanwhile.
        if self.phase(key).is_none() {
            return Ok(());
        }
        if let Some((link, this)) = connection.ready_made() {
            return link.connect(this).map(drop);
        }
        connection.connect()?;
        match self.options()?.optional_object(&ON_CONNECT)? {
            Some(on_connect) if self.phase(key).is_some() => on_connect.call_closure(&[connection.into()]).map(drop),
            _ => Ok(()),
        }
    }

    /// Connects one that the borrower has in hand, which counts as a build. False if the breaker
    /// allows none: the connection, which is of no use, is then evicted.
    pub(super) fn connect_in_hand(&self, borrower: &mut Borrower, connection: &Connection, key: Key) -> Outcome<bool> {
        let prepared = self.rules().and_then(|rules| Ok((rules, self.limit_of(borrower)?)));
        let (rules, limit) = prepared.map_err(|thrown| self.evict_after(thrown, connection, key, Reason::Error))?;
        if borrower.probe.is_none() {
            let Ok(probe) = self.with_gates(&rules, None, |gates| gates.pass_breaker()) else {
                return self.pass_over(borrower, connection, key, Reason::ConnectFailed).map(|()| false);
            };
            borrower.probe = probe;
        }
        let (ours, left) = (connection.clone(), connection.clone());
        let late = move |pool: &Self, outcome, _| pool.end_left_connect(&left, key, outcome);
        match self.call_driver(limit, move |pool| pool.connect(&ours, key), late) {
            Ending::InTime(Ok(())) => match self.prove_build(borrower) {
                Ok(()) => Ok(true),
                Err(thrown) => Err(self.evict_after(thrown, connection, key, Reason::Error)),
            },
            Ending::InTime(Err(thrown)) => Err(self.fail_connect(borrower, thrown, connection, key)),
            Ending::Left { waited, due } => {
                self.change(|ledger| ledger.leave_overdue(key, Some(Reason::ConnectFailed)));
                Err(self.give_up_on_build(borrower, key, waited, due))
            }
        }
    }

    /// The borrower's build has worked, its connect included.
    pub(super) fn prove_build(&self, borrower: &mut Borrower) -> Outcome {
        (borrower.probe, borrower.is_build_unproven) = (None, false);
        if !self.rules()?.has_breaker() {
            return Ok(());
        }
        let max_size = self.options()?.int(&MAX_SIZE)?;
        let is_full = self.is_host_wide() || self.ledger(|ledger| ledger.occupied() >= max_size);
        let has_last_slot = borrower.will_connect && is_full;
        self.aside(borrower, || self.close_breaker(has_last_slot))
    }

    pub(super) fn fail_connect(
        &self,
        borrower: &mut Borrower,
        thrown: Thrown,
        connection: &Connection,
        key: Key,
    ) -> Thrown {
        self.fail_build(borrower, thrown, true, |borrower| {
            self.aside(borrower, || self.evict(connection, key, Reason::ConnectFailed))
        })
    }

    fn end_left_connect(&self, connection: &Connection, key: Key, outcome: Outcome) -> Outcome {
        self.change(|ledger| ledger.end_overdue(key));
        self.finish_left_build(key, outcome, |nobody, outcome| match outcome {
            Ok(()) => finally(self.prove_build(nobody), || self.evict(connection, key, Reason::ConnectFailed)),
            Err(thrown) => Err(self.fail_connect(nobody, thrown, connection, key)),
        })
    }
}

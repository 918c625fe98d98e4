//! Tying a connection to its slot, and connecting it.

use super::InHand;
use crate::connection::{CONNECT, Membership, RESETTABLE_INTERFACE};
use crate::engine::{Nanos, seconds_between};
use crate::options::ON_CONNECT;
use crate::os::{clock, random};
use crate::pool::ready_made::opening;
use crate::zend::Outcome;

impl InHand<'_> {
    /// Has the connection and its slot name each other.
    pub fn enrol(&self) -> Outcome {
        let connection = self.connection;
        connection.set_membership(Membership::Member(self.pool.id(), self.key))?;
        let is_resettable = connection.is_a(&RESETTABLE_INTERFACE);
        self.details(|details| {
            details.connection = connection.id();
            details.is_resettable = is_resettable;
            details.is_from_scratch = connection.native().is_none();
            details.jitter = random().u16(1..);
        });
        self.pool.leak_map()?.map_or(Ok(()), |map| map.insert(connection, 1.into()))
    }

    pub fn note_serial(&self) -> Outcome<i64> {
        let serial = self.connection.serial()?;
        self.details(|details| details.serial = serial);
        Ok(serial)
    }

    pub fn connect(&self) -> Outcome {
        // The slot is gone if userland has forked meanwhile.
        if self.phase().is_none() {
            return Ok(());
        }
        let began = clock::monotonic();
        self.connect_and_set_up().map(|()| self.count_connect(began))
    }

    pub fn count_connect(&self, began: Nanos) {
        self.pool.books().count(|counters| counters.end_connect(seconds_between(began, clock::monotonic())));
    }

    fn connect_and_set_up(&self) -> Outcome {
        if let Some(this) = self.connection.ready_made() {
            return opening::connect_and_set_up(this).map(drop);
        }
        self.connection.run(&CONNECT, &[])?;
        match self.pool.options()?.optional_object(&ON_CONNECT)? {
            Some(on_connect) if self.phase().is_some() => on_connect.call_closure(&[self.connection.into()]).map(drop),
            _ => Ok(()),
        }
    }
}

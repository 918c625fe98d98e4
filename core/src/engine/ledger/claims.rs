//! The steps that change a permit and a slot together.

use super::{Ledger, Permit};
use crate::engine::Phase::*;
use crate::engine::{Key, Loan, Reason};

impl<D: Default> Ledger<D> {
    pub(in crate::engine) fn reserve(&mut self, permit: &mut Permit) -> Key {
        let key = self.slots.insert(Reserved, D::default());
        self.claim(permit, key);
        key
    }

    /// Begins a build on the permit's reservation. Without one the build is explicit: no limit holds.
    pub fn begin_build(&mut self, permit: &mut Permit) -> Key {
        let is_served = permit.claim().and_then(|key| self.slots.phase(key)) == Some(Ready);
        let key = match self.reservation(permit) {
            Some(key) => key,
            None if is_served => self.reserve(&mut Permit::default()),
            None => self.reserve(permit),
        };
        self.slots.entry(key).expect("it is reserved").shift(Opening);
        // Only a borrower has a claim on what it builds.
        if !self.permits.has(permit) {
            permit.take_claim();
        }
        key
    }
}

impl<D> Ledger<D> {
    /// For a caller that was admitted, or was woken to go on.
    pub fn issue(&mut self, permit: &mut Permit) {
        if !self.permits.has(permit) {
            self.drop_claim(permit);
            self.permits.issue(permit);
        }
    }

    /// Ends a permit, and cancels its unused reservation.
    pub fn give_up(&mut self, permit: &mut Permit) {
        self.drop_claim(permit);
        self.permits.end(permit);
    }

    pub fn reservation(&self, permit: &Permit) -> Option<Key> {
        permit.claim().filter(|key| self.slots.phase(*key) == Some(Reserved))
    }

    pub fn claim(&mut self, permit: &mut Permit, key: Key) {
        if permit.claim() != Some(key) {
            self.drop_claim(permit);
        }
        if let Some(mut entry) = self.slots.entry(key) {
            entry.set_claim(self.permits.note_claim(permit, key));
        }
    }

    pub fn drop_claim(&mut self, permit: &mut Permit) {
        let Some((key, id)) = permit.take_claim() else { return };
        match self.slots.entry(key) {
            Some(entry) if entry.slot().phase == Reserved => _ = self.slots.remove(key),
            Some(mut entry) if entry.slot().claimed_by == id => _ = entry.set_claim(0),
            _ => {}
        }
    }

    /// Records that a connection came out of the stack, and gives it to `permit` to check and lend.
    /// False if somebody else is at work on it, or it should not have been there.
    pub fn take(&mut self, key: Key, permit: &mut Permit) -> bool {
        let Some(mut entry) = self.slots.entry(key) else { return false };
        let is_free = entry.slot().is_stacked && matches!(entry.slot().phase, Idle | Ready);
        entry.set_stacked(false);
        if is_free {
            entry.shift(Checking).note_change();
            self.claim(permit, key);
        }
        is_free
    }

    /// Lends a connection, which ends the permit, or else says why it must be dropped. A retired one
    /// is lent once more if its borrower can get no other: it is new, or a subclass has popped it.
    pub fn lend(&mut self, key: Key, permit: &mut Permit) -> Result<(Loan, &mut D), Reason> {
        match self.slots.get(key).map(|slot| (slot.phase, slot.drop_reason)) {
            Some((Checking, None) | (Ready | Idle, None | Some(Reason::Retired | Reason::Closed))) => {}
            other => return Err(other.and_then(|(_, reason)| reason).unwrap_or(Reason::Error)),
        }
        self.give_up(permit);
        let mut entry = self.slots.entry(key).ok_or(Reason::Error)?;
        self.counters.borrows += 1;
        self.general_borrows += 1;
        Ok((entry.set_claim(0).set_stacked(false).shift(Lent).stamp().begin_loan(key), entry.into_details()))
    }
}

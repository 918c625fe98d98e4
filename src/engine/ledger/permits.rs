//! A borrower's right to one connection.

use super::Ledger;
use crate::engine::{Key, Phase};

/// The right to one connection, be it an idle one or room to build one.
///
/// The borrower keeps it while it evicts bad connections, so that nobody can pass.
#[derive(Debug, Default)]
pub struct Permit {
    /// Zero until it is issued. A build for nobody in particular has a claim and no id.
    pub(super) id: u32,
    epoch: u32,
    /// The slot that the borrower is at work on.
    pub(super) claim: Option<Key>,
}

impl Permit {
    /// Whether it holds nothing that must be given back.
    pub fn is_empty(&self) -> bool {
        self.id == 0 && self.claim.is_none()
    }

    pub fn claim(&self) -> Option<Key> {
        self.claim
    }
}

impl<D> Ledger<D> {
    pub fn holds(&self, permit: &Permit) -> bool {
        permit.id != 0 && permit.epoch == self.epoch
    }

    /// Whether it dates from before a fork.
    pub fn is_void(&self, permit: &Permit) -> bool {
        !permit.is_empty() && permit.epoch != self.epoch
    }

    pub fn permits(&self) -> i64 {
        self.tally.permits.into()
    }

    /// Permits that rest on no slot yet.
    pub(in crate::engine) fn unserved_permits(&self) -> i64 {
        self.permits() - i64::from(self.tally.claimed)
    }

    /// For a caller that was admitted, or was woken to go on.
    pub fn issue(&mut self, permit: &mut Permit) {
        if !self.holds(permit) {
            self.drop_claim(permit);
            self.tally.permits += 1;
            self.last_permit = self.last_permit.checked_add(1).unwrap_or(1);
            (permit.id, permit.epoch) = (self.last_permit, self.epoch);
        }
    }

    /// Ends a permit, and cancels its unused reservation.
    pub fn give_up(&mut self, permit: &mut Permit) {
        self.drop_claim(permit);
        self.tally.permits -= u32::from(self.holds(permit));
        permit.id = 0;
    }

    pub fn drop_claim(&mut self, permit: &mut Permit) {
        let Some(key) = permit.claim.take() else { return };
        match self.slots.get_mut(key) {
            Some(slot) if slot.phase == Phase::Reserved => drop(self.remove(key)),
            Some(slot) if slot.claimed_by == permit.id => self.tally.set_claim(slot, 0),
            _ => {}
        }
    }

    pub fn reservation(&self, permit: &Permit) -> Option<Key> {
        permit.claim.filter(|key| self.phase(*key) == Some(Phase::Reserved))
    }

    pub fn claim(&mut self, permit: &mut Permit, key: Key) {
        if permit.claim != Some(key) {
            self.drop_claim(permit);
        }
        let id = if self.holds(permit) { permit.id } else { 0 };
        if let Some(slot) = self.slots.get_mut(key) {
            self.tally.set_claim(slot, id);
            (permit.id, permit.epoch, permit.claim) = (id, self.epoch, Some(key));
        }
    }
}

//! A borrower's right to one connection.

use crate::engine::Key;

/// The right to one connection, be it an idle one or room to build one.
///
/// The borrower keeps it while it evicts bad connections, so that nobody can pass.
#[derive(Debug, Default)]
pub struct Permit {
    /// Zero until it is issued. A build for nobody in particular has a claim and no id.
    id: u32,
    epoch: u32,
    /// The slot that the borrower is at work on.
    claim: Option<Key>,
}

impl Permit {
    /// Whether it holds nothing that must be given back.
    pub fn is_empty(&self) -> bool {
        self.id == 0 && self.claim.is_none()
    }

    pub fn claim(&self) -> Option<Key> {
        self.claim
    }

    /// Takes the claim off the permit, with the id under which the slot knows it.
    pub(super) fn take_claim(&mut self) -> Option<(Key, u32)> {
        Some((self.claim.take()?, self.id))
    }
}

/// The permits that are out.
#[derive(Default)]
pub struct Permits {
    count: u32,
    last_id: u32,
    /// Rises at a fork, which voids every permit.
    epoch: u32,
}

impl Permits {
    pub fn count(&self) -> i64 {
        self.count.into()
    }

    pub fn has(&self, permit: &Permit) -> bool {
        permit.id != 0 && permit.epoch == self.epoch
    }

    /// Whether it dates from before a fork.
    pub fn is_void(&self, permit: &Permit) -> bool {
        !permit.is_empty() && permit.epoch != self.epoch
    }

    pub(super) fn issue(&mut self, permit: &mut Permit) {
        self.count += 1;
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        (permit.id, permit.epoch) = (self.last_id, self.epoch);
    }

    /// Returns the id under which the slot is to know the claim.
    pub(super) fn note_claim(&self, permit: &mut Permit, key: Key) -> u32 {
        let id = if self.has(permit) { permit.id } else { 0 };
        *permit = Permit { id, epoch: self.epoch, claim: Some(key) };
        id
    }

    pub(super) fn end(&mut self, permit: &mut Permit) {
        self.count -= u32::from(self.has(permit));
        permit.id = 0;
    }

    pub(super) fn void_all(&mut self) {
        (self.count, self.epoch) = (0, self.epoch.wrapping_add(1));
    }
}

//! The table of slots, with counts that always agree with it.

use strum::EnumCount;
use thunderdome::Arena;

use crate::engine::{Key, Loan, Phase, Reason, Slot};

#[derive(Default)]
struct Tally {
    by_phase: [u32; Phase::COUNT],
    claimed: u32,
    stacked: u32,
    last_stamp: u64,
}

#[derive(Default)]
pub struct Slots<D> {
    table: Arena<Slot<D>>,
    tally: Tally,
}

impl<D> Slots<D> {
    pub fn get(&self, key: Key) -> Option<&Slot<D>> {
        self.table.get(key)
    }

    pub fn phase(&self, key: Key) -> Option<Phase> {
        self.get(key).map(|slot| slot.phase)
    }

    /// The slot's present loan.
    pub fn loan(&self, key: Key) -> Option<Loan> {
        self.get(key).filter(|slot| slot.phase == Phase::Lent).map(|slot| Loan { stamp: slot.stamp, key })
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &Slot<D>)> {
        self.table.iter()
    }

    pub fn count_all(&self) -> i64 {
        self.table.len() as i64
    }

    pub fn count(&self, phase: Phase) -> i64 {
        self.tally.by_phase[phase as usize].into()
    }

    /// Leaked connections count.
    pub fn borrowed(&self) -> i64 {
        self.count(Phase::Lent) + self.count(Phase::Leaked)
    }

    pub fn stacked(&self) -> i64 {
        self.tally.stacked.into()
    }

    /// Slots that a permit rests on.
    pub fn claimed(&self) -> i64 {
        self.tally.claimed.into()
    }

    /// What a stack's `supply` comes to, less the connections in it that are being checked or are spoken for.
    pub fn usable(&self, supply: i64) -> i64 {
        supply.saturating_sub(self.stacked() - self.count(Phase::Idle))
    }

    pub fn has_leaks(&self) -> bool {
        self.count(Phase::Leaked) > 0
    }

    /// Whether no connection is left that could still come back.
    pub fn is_drained(&self) -> bool {
        self.count_all() == self.count(Phase::Leaked) + self.count(Phase::Lost)
    }

    /// Rises whenever a connection is taken, lent, stored or pushed, or a slot is reserved or freed.
    pub fn version(&self) -> u64 {
        self.tally.last_stamp
    }

    #[inline(always)]
    pub(super) fn entry(&mut self, key: Key) -> Option<Entry<'_, D>> {
        Some(Entry { slot: self.table.get_mut(key)?, tally: &mut self.tally })
    }

    pub(super) fn mark_where(&mut self, reason: Reason, is_wanted: impl Fn(Phase) -> bool) {
        for (_, slot) in self.table.iter_mut().filter(|(_, slot)| is_wanted(slot.phase)) {
            slot.drop_reason.get_or_insert(reason);
        }
    }

    pub(super) fn insert(&mut self, phase: Phase, details: D) -> Key {
        self.tally.by_phase[phase as usize] += 1;
        self.tally.last_stamp += 1;
        self.table.insert(Slot { stamp: self.tally.last_stamp, ..Slot::new(phase, details) })
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<D> {
        self.entry(key)?.set_claim(0).set_stacked(false).note_change();
        let slot = self.table.remove(key)?;
        self.tally.by_phase[slot.phase as usize] -= 1;
        Some(slot.details)
    }

    pub(super) fn clear(&mut self) {
        self.table.clear();
        self.tally = Tally { last_stamp: self.tally.last_stamp + 1, ..Tally::default() };
    }
}

/// One slot, to be changed together with the counts.
pub(super) struct Entry<'a, D> {
    slot: &'a mut Slot<D>,
    tally: &'a mut Tally,
}

impl<'a, D> Entry<'a, D> {
    pub fn slot(&self) -> &Slot<D> {
        self.slot
    }

    pub fn details(&mut self) -> &mut D {
        &mut self.slot.details
    }

    pub fn into_details(self) -> &'a mut D {
        &mut self.slot.details
    }

    pub fn shift(&mut self, phase: Phase) -> &mut Self {
        self.tally.by_phase[self.slot.phase as usize] -= 1;
        self.tally.by_phase[phase as usize] += 1;
        self.slot.phase = phase;
        self
    }

    /// `shift`, `set_stacked` and `stamp` in one, between `Idle` and `Lent`. With `from` as a constant it reads less.
    #[inline(always)]
    pub fn swap(&mut self, from: Phase, to: Phase) -> &mut Self {
        self.tally.by_phase[from as usize] -= 1;
        self.tally.by_phase[to as usize] += 1;
        self.tally.stacked = self.tally.stacked + u32::from(to == Phase::Idle) - u32::from(from == Phase::Idle);
        (self.slot.phase, self.slot.is_stacked) = (to, to == Phase::Idle);
        self.stamp()
    }

    pub fn set_claim(&mut self, permit: u32) -> &mut Self {
        self.tally.claimed = self.tally.claimed + u32::from(permit != 0) - u32::from(self.slot.claimed_by != 0);
        self.slot.claimed_by = permit;
        self
    }

    pub fn set_stacked(&mut self, is_stacked: bool) -> &mut Self {
        self.tally.stacked = self.tally.stacked + u32::from(is_stacked) - u32::from(self.slot.is_stacked);
        self.slot.is_stacked = is_stacked;
        self
    }

    pub fn set_drop_reason(&mut self, reason: Option<Reason>) -> &mut Self {
        self.slot.drop_reason = reason;
        self
    }

    /// The first reason stays.
    pub fn mark(&mut self, reason: Reason) -> &mut Self {
        self.set_drop_reason(self.slot.drop_reason.or(Some(reason)))
    }

    /// True unless the present loan has been counted as a leak before.
    pub fn count_leak(&mut self) -> bool {
        !std::mem::replace(&mut self.slot.is_leak_counted, true)
    }

    /// For a slot that has just been shifted to `Lent`, and stamped.
    #[inline(always)]
    pub fn begin_loan(&mut self, key: Key) -> Loan {
        self.slot.is_leak_counted = false;
        Loan { stamp: self.slot.stamp, key }
    }

    #[inline(always)]
    pub fn note_change(&mut self) -> &mut Self {
        self.tally.last_stamp += 1;
        self
    }

    #[inline(always)]
    pub fn stamp(&mut self) -> &mut Self {
        self.note_change();
        self.slot.stamp = self.tally.last_stamp;
        self
    }
}

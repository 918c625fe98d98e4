//! Every slot of one pool, and the counts that decisions rest on.
//!
//! A caller moves a slot into a working phase, runs userland code, then settles the slot. That code
//! may do anything in between, so every transition checks the phase, and a stale key changes nothing.

mod permits;
mod shortcuts;
mod total;
mod transitions;

pub use permits::Permit;
pub use shortcuts::Shortcut;
pub use transitions::Returned;

use super::keyed::Keyed;
use super::{Counters, Key, Loan, Phase, Reason, Slot};

#[derive(Default)]
struct Tally {
    slots: u32,
    by_phase: [u32; Phase::COUNT],
    permits: u32,
    /// Slots that a permit rests on.
    claimed: u32,
    stacked: u32,
}

#[derive(Default)]
pub struct Ledger<D> {
    slots: Keyed<Slot<D>>,
    tally: Tally,
    counters: Counters,
    /// The leaked and the lost.
    vanished: Vec<Key>,
    /// Loans, youngest first, as of some earlier time. Any loan that is not here is younger still.
    known_loans: Vec<Loan>,
    last_stamp: u64,
    /// Borrows on the general path. The rest were warm, and so need no counter of their own.
    general_borrows: i64,
    last_permit: u32,
    /// Rises at a fork, which voids every permit.
    epoch: u32,
    total: total::Corrections,
    is_shut_down: bool,
}

impl<D> Ledger<D> {
    pub fn slot(&self, key: Key) -> Option<&Slot<D>> {
        self.slots.get(key)
    }

    pub fn details_mut(&mut self, key: Key) -> Option<&mut D> {
        self.slots.get_mut(key).map(|slot| &mut slot.details)
    }

    pub fn phase(&self, key: Key) -> Option<Phase> {
        self.slot(key).map(Slot::phase)
    }

    pub fn slots(&self) -> impl Iterator<Item = (Key, &Slot<D>)> + Clone {
        self.slots.iter()
    }

    pub fn slot_count(&self) -> i64 {
        self.tally.slots.into()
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

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// For what goes with no transition of a slot, such as a wait or a refusal.
    #[inline(always)]
    pub fn counters_mut(&mut self) -> &mut Counters {
        &mut self.counters
    }

    /// Rises whenever a connection is taken, lent or stored, or a slot is reserved or freed.
    pub fn version(&self) -> u64 {
        self.last_stamp
    }

    /// Whether no connection is left that could still come back.
    pub fn is_drained(&self) -> bool {
        self.tally.slots as usize == self.vanished.len()
    }

    pub fn is_shut_down(&self) -> bool {
        self.is_shut_down
    }

    /// The slot's present loan.
    pub fn loan(&self, key: Key) -> Option<Loan> {
        self.slot(key).filter(|slot| slot.phase == Phase::Lent).map(|slot| Loan { stamp: slot.stamp, key })
    }

    /// Oldest first. Time-outs come in bursts, and one scan serves until these loans have ended.
    pub fn oldest_loans(&mut self, most: usize) -> Vec<Key> {
        let wanted = most.min(self.borrowed() as usize);
        let mut oldest = Vec::new();
        while oldest.len() < wanted {
            let Some(loan) = self.known_loans.pop() else {
                let borrowed = self.slots.iter().filter(|(_, slot)| slot.is_borrowed());
                self.known_loans = borrowed.map(|(key, slot)| Loan { stamp: slot.stamp, key }).collect();
                self.known_loans.sort_unstable_by(|a, b| b.cmp(a));
                oldest.clear();
                continue;
            };
            if self.slot(loan.key).is_some_and(|slot| slot.is_borrowed() && slot.stamp == loan.stamp) {
                oldest.push(loan);
            }
        }
        self.known_loans.extend(oldest.iter().rev());
        oldest.into_iter().map(|loan| loan.key).collect()
    }

    pub fn has_leaks(&self) -> bool {
        self.count(Phase::Leaked) > 0
    }

    /// Frees the slots of leaked connections, and returns their details.
    pub fn reclaim_leaked(&mut self) -> Vec<D> {
        self.reclaim(Reason::Leaked, |slot| slot.phase == Phase::Leaked)
    }

    pub fn shortcut_borrows(&self) -> i64 {
        (self.counters.borrows - self.general_borrows).max(0)
    }

    /// Frees the slots of connections that were lost after that [`Self::version`].
    pub fn reclaim_lost_since(&mut self, version: u64) {
        self.reclaim(Reason::Error, |slot| slot.phase == Phase::Lost && slot.stamp > version);
    }

    fn reclaim(&mut self, reason: Reason, is_wanted: impl Fn(&Slot<D>) -> bool) -> Vec<D> {
        let vanished = std::mem::take(&mut self.vanished).into_iter();
        let (wanted, rest): (Vec<_>, _) = vanished.partition(|key| self.slot(*key).is_some_and(&is_wanted));
        self.vanished = rest;
        self.counters.dropped[reason as usize] += wanted.len() as i64;
        wanted.into_iter().filter_map(|key| self.remove(key)).collect()
    }

    /// Marks every connection to be dropped at the next chance.
    pub fn mark_all(&mut self, reason: Reason) {
        self.is_shut_down |= reason == Reason::Shutdown;
        for slot in self.slots.values_mut() {
            slot.drop_reason.get_or_insert(reason);
        }
    }

    pub fn mark_idle(&mut self, reason: Reason) {
        for slot in self.slots.values_mut().filter(|slot| slot.phase == Phase::Idle) {
            slot.drop_reason.get_or_insert(reason);
        }
    }

    /// Starts again with no connection and no permit, as a forked child must.
    pub fn forget_all(&mut self) {
        self.slots.drain();
        self.vanished.clear();
        self.total.forget();
        (self.tally, self.counters, self.general_borrows) = Default::default();
        self.epoch = self.epoch.wrapping_add(1);
        self.last_stamp += 1;
    }

    fn insert(&mut self, phase: Phase, details: D) -> Key {
        self.tally.slots += 1;
        self.tally.by_phase[phase as usize] += 1;
        self.last_stamp += 1;
        self.slots.insert(Slot { stamp: self.last_stamp, ..Slot::new(phase, details) })
    }

    fn remove(&mut self, key: Key) -> Option<D> {
        let mut slot = self.slots.remove(key)?;
        self.last_stamp += 1;
        self.tally.slots -= 1;
        self.tally.by_phase[slot.phase as usize] -= 1;
        self.tally.set_claim(&mut slot, 0);
        self.tally.set_stacked(&mut slot, false);
        Some(slot.details)
    }
}

impl Tally {
    fn shift<D>(&mut self, slot: &mut Slot<D>, phase: Phase) {
        self.by_phase[slot.phase as usize] -= 1;
        self.by_phase[phase as usize] += 1;
        slot.phase = phase;
    }

    fn set_claim<D>(&mut self, slot: &mut Slot<D>, permit: u32) {
        self.claimed = self.claimed + u32::from(permit != 0) - u32::from(slot.claimed_by != 0);
        slot.claimed_by = permit;
    }

    fn set_stacked<D>(&mut self, slot: &mut Slot<D>, is_stacked: bool) {
        self.stacked = self.stacked + u32::from(is_stacked) - u32::from(slot.is_stacked);
        slot.is_stacked = is_stacked;
    }
}

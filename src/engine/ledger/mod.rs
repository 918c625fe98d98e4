//! Every slot of one pool, and the counts that decisions rest on.
//!
//! A caller moves a slot into a working phase, runs userland code, then settles the slot. That code
//! may do anything in between, so every step checks the phase, and a stale key changes nothing.

mod transitions;

pub use transitions::Returned;

use std::hint::cold_path;

use super::slab::Slab;
use super::{Counters, Key, Phase, Reason, Slot};

/// Far enough from the ends of `i64` that no count added to it overflows.
const MAX_ADJUSTMENT: i64 = 1 << 62;

/// A borrower's right to one connection, be it an idle one or room to build one.
///
/// The borrower keeps it while it discards bad connections, so that nobody can pass.
#[derive(Clone, Copy, Debug, Default)]
pub struct Turn {
    admitted: bool,
    claim: Option<Key>,
}

impl Turn {
    #[inline(always)]
    pub fn is_admitted(&self) -> bool {
        self.admitted
    }

    /// Whether it holds nothing that must be given back.
    #[inline(always)]
    pub fn is_over(&self) -> bool {
        !self.admitted && self.claim.is_none()
    }

    #[inline(always)]
    pub fn claim(&self) -> Option<Key> {
        self.claim
    }
}

#[derive(Default)]
struct Tally {
    /// Admitted borrowers that have not been lent a connection yet.
    turns: u32,
    claimed: u32,
    stacked: u32,
    reserved: u32,
    idle: u32,
}

#[derive(Default)]
pub struct Ledger<N> {
    slots: Slab<Slot<N>>,
    tally: Tally,
    /// The leaked and the lost.
    vanished: Vec<Key>,
    last_stamp: u64,
    /// What a subclass has added to the total on its own account.
    adjustment: i64,
    /// The total as userland last saw it.
    published: i64,
    shut_down: bool,
    pub counters: Counters,
}

impl<N> Ledger<N> {
    #[inline(always)]
    pub fn slot(&self, key: Key) -> Option<&Slot<N>> {
        self.slots.get(key)
    }

    #[inline(always)]
    pub fn note_mut(&mut self, key: Key) -> Option<&mut N> {
        self.slots.get_mut(key).map(|slot| &mut slot.note)
    }

    #[inline(always)]
    pub fn phase(&self, key: Key) -> Option<Phase> {
        self.slot(key).map(Slot::phase)
    }

    pub fn slots(&self) -> impl Iterator<Item = &Slot<N>> {
        self.slots.values()
    }

    pub fn next_key(&self, after: Option<Key>) -> Option<Key> {
        self.slots.next_key(after)
    }

    /// Connections that are open, opening or closing.
    #[inline(always)]
    pub fn total(&self) -> i64 {
        self.occupied() - i64::from(self.tally.reserved)
    }

    #[inline(always)]
    pub fn occupied(&self) -> i64 {
        self.adjustment + i64::from(self.slots.len())
    }

    pub fn stacked(&self) -> i64 {
        self.tally.stacked.into()
    }

    pub fn idle(&self) -> i64 {
        self.tally.idle.into()
    }

    /// Rises whenever a connection is lent or stored, or a slot is reserved or freed.
    pub fn version(&self) -> u64 {
        self.last_stamp
    }

    /// Whether no connection is left that could still come back.
    pub fn is_drained(&self) -> bool {
        self.slots.len() as usize == self.vanished.len()
    }

    #[inline(always)]
    pub fn is_shut_down(&self) -> bool {
        self.shut_down
    }

    /// How many more borrowers could be served now. `supply` is what the stack has to give.
    pub fn spare(&self, supply: i64, max_size: i64) -> i64 {
        let Tally { turns, claimed, .. } = self.tally;
        let busy_in_stack = self.tally.stacked - self.tally.idle;
        let owed = i64::from(turns) + i64::from(busy_in_stack) - i64::from(claimed);
        let room = max_size.saturating_sub(self.occupied()).max(0);
        room.saturating_add(supply).saturating_sub(owed)
    }

    /// Starts a turn. The caller has seen that there is one to spare, or was granted one.
    #[inline(always)]
    pub fn admit(&mut self, turn: &mut Turn) {
        if !turn.admitted {
            self.tally.turns += 1;
            turn.admitted = true;
        }
    }

    /// Starts a turn if no other is under way, and the pool is not shut down.
    #[inline(always)]
    pub fn admit_if_alone(&mut self, turn: &mut Turn) -> bool {
        if self.tally.turns > 0 || self.shut_down {
            cold_path();
            return false;
        }
        (self.tally.turns, turn.admitted) = (1, true);
        true
    }

    /// Ends a turn that got no connection, and cancels its unused reservation.
    pub fn give_up(&mut self, turn: &mut Turn) {
        self.drop_claim(turn);
        self.tally.turns -= u32::from(turn.admitted);
        turn.admitted = false;
    }

    #[inline(never)]
    pub fn drop_claim(&mut self, turn: &mut Turn) {
        let Some(key) = turn.claim.take() else { return };
        match self.slots.get_mut(key) {
            Some(slot) if slot.phase == Phase::Reserved => self.erase(key),
            Some(slot) => self.tally.unclaim(slot),
            None => {}
        }
    }

    /// Takes in what userland did to the published total.
    #[inline(always)]
    pub fn reconcile(&mut self, seen: i64) {
        if seen != self.published {
            cold_path();
            self.adjust(seen);
        }
    }

    #[cold]
    fn adjust(&mut self, seen: i64) {
        let change = seen.saturating_sub(self.published);
        self.adjustment = self.adjustment.saturating_add(change).clamp(-MAX_ADJUSTMENT, MAX_ADJUSTMENT);
        self.published = seen;
        while self.adjustment < 0
            && let Some(key) = self.vanished.pop()
        {
            self.write_off(key);
        }
    }

    /// Returns the total that was published before.
    pub fn mark_published(&mut self, total: i64) -> i64 {
        std::mem::replace(&mut self.published, total)
    }

    /// Forgets a slot that a subclass has already taken off the total. False if none has.
    pub fn write_off(&mut self, key: Key) -> bool {
        let owed = self.adjustment < 0 && self.slot(key).is_some();
        if owed {
            self.adjustment += 1;
            self.erase(key);
        }
        owed
    }

    /// Frees the slots of leaked connections, and returns their notes.
    pub fn reclaim_leaked(&mut self) -> Vec<N> {
        let vanished = std::mem::take(&mut self.vanished).into_iter();
        let (leaked, lost): (Vec<_>, _) = vanished.partition(|key| self.phase(*key) == Some(Phase::Leaked));
        self.vanished = lost;
        self.counters.dropped[Reason::Leaked as usize] += leaked.len() as i64;
        leaked.into_iter().filter_map(|key| self.remove(key)).collect()
    }

    pub fn has_vanished(&self) -> bool {
        !self.vanished.is_empty()
    }

    /// Marks every connection to be dropped at the next chance.
    pub fn doom_all(&mut self, reason: Reason) {
        self.shut_down |= reason == Reason::Shutdown;
        for slot in self.slots.values_mut() {
            slot.fate.get_or_insert(reason);
        }
    }

    pub fn doom_idle(&mut self, reason: Reason) {
        for slot in self.slots.values_mut().filter(|slot| slot.phase == Phase::Idle) {
            slot.fate.get_or_insert(reason);
        }
    }

    /// Starts again with no connection, as a forked child must. Turns under way go on.
    pub fn forget_all(&mut self) {
        let mut cursor = None;
        while let Some(key) = self.next_key(cursor) {
            self.erase(key);
            cursor = Some(key);
        }
        self.vanished.clear();
        self.adjustment = 0;
        self.counters = Counters::default();
    }

    fn erase(&mut self, key: Key) {
        self.remove(key);
    }

    fn remove(&mut self, key: Key) -> Option<N> {
        let mut slot = self.slots.remove(key)?;
        self.last_stamp += 1;
        self.tally.unclaim(&mut slot);
        self.tally.unstack(&mut slot);
        self.tally.shift(&mut slot, Phase::Closing);
        Some(slot.note)
    }
}

impl Tally {
    #[inline(always)]
    fn shift<N>(&mut self, slot: &mut Slot<N>, phase: Phase) {
        self.reserved -= u32::from(slot.phase == Phase::Reserved);
        self.idle -= u32::from(slot.phase == Phase::Idle);
        self.idle += u32::from(phase == Phase::Idle);
        slot.phase = phase;
    }

    #[inline(always)]
    fn claim<N>(&mut self, slot: &mut Slot<N>) {
        self.claimed += u32::from(!slot.claimed);
        slot.claimed = true;
    }

    #[inline(always)]
    fn unclaim<N>(&mut self, slot: &mut Slot<N>) {
        self.claimed -= u32::from(slot.claimed);
        slot.claimed = false;
    }

    #[inline(always)]
    fn stack<N>(&mut self, slot: &mut Slot<N>) {
        self.stacked += u32::from(!slot.stacked);
        slot.stacked = true;
    }

    #[inline(always)]
    fn unstack<N>(&mut self, slot: &mut Slot<N>) {
        self.stacked -= u32::from(slot.stacked);
        slot.stacked = false;
    }
}

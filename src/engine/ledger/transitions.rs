//! The steps of a slot's life, in order.

use std::hint::cold_path;

use super::{Ledger, Turn};
use crate::engine::{Key, Phase, Reason, Slot};

/// Where a released connection comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returned {
    FromBorrower,
    New,
    NewForBorrower,
}

impl<N: Default> Ledger<N> {
    /// Reserves a slot for `turn` if fewer than `limit` are taken. `total` is the one to believe.
    #[inline(always)]
    pub fn reserve_below(&mut self, limit: i64, total: i64, turn: &mut Turn) -> bool {
        if self.reservation(turn).is_some() {
            return true;
        }
        let has_room = total.saturating_add(self.tally.reserved.into()) < limit;
        if has_room {
            self.reserve(turn);
        }
        has_room
    }

    /// Reserves a slot below `limit` that no turn, under way or `granted`, is counting on.
    pub fn reserve_spare(&mut self, limit: i64, granted: i64, turn: &mut Turn) -> bool {
        let has_room = self.occupied() < limit && self.spare(self.stacked(), limit) > granted;
        if has_room {
            self.reserve(turn);
        }
        has_room
    }

    #[inline(always)]
    fn reservation(&self, turn: &Turn) -> Option<Key> {
        let reserved = |key: &Key| self.phase(*key) == Some(Phase::Reserved);
        turn.claim.filter(reserved)
    }

    fn reserve(&mut self, turn: &mut Turn) -> Key {
        self.drop_claim(turn);
        let mut slot = Slot::new(Phase::Reserved, N::default());
        self.tally.reserved += 1;
        self.last_stamp += 1;
        if turn.admitted {
            self.tally.claim(&mut slot);
        }
        *turn.claim.insert(self.slots.insert(slot))
    }

    /// Begins a build on the turn's reservation. Without one the build is explicit: no limit holds.
    /// A `fresh` connection is for a waiter, which lends it without a check.
    pub fn open(&mut self, turn: &mut Turn, fresh: bool) -> Key {
        let is_served = turn.claim.and_then(|key| self.phase(key)) == Some(Phase::Ready);
        let key = match self.reservation(turn) {
            Some(key) => key,
            None if is_served => self.reserve(&mut Turn::default()),
            None => self.reserve(turn),
        };
        if let Some(slot) = self.slots.get_mut(key) {
            self.tally.shift(slot, Phase::Opening);
            slot.fresh = fresh;
        }
        // Only a borrower has a claim on what it builds.
        turn.claim = turn.claim.filter(|_| turn.admitted);
        key
    }

    /// Counts a connection that was made elsewhere, as lent, unless a subclass has counted it.
    pub fn adopt(&mut self) -> Key {
        self.adjustment -= i64::from(self.adjustment > 0);
        self.slots.insert(Slot::new(Phase::Lent, N::default()))
    }
}

impl<N> Ledger<N> {
    /// Frees the slot of a build that made no connection.
    pub fn fail_build(&mut self, key: Key) {
        self.counters.create_failures += 1;
        self.erase(key);
    }

    /// Ends a build. A connection that never reported back stays with whoever asked for it.
    pub fn finish_build(&mut self, key: Key) {
        if let Some(slot) = self.slots.get_mut(key)
            && slot.phase == Phase::Opening
        {
            slot.phase = [Phase::Lent, Phase::Ready][usize::from(slot.claimed)];
        }
    }

    /// Takes a connection back for judging. `None` when it is not out: the release is a repeat.
    #[inline(always)]
    pub fn take_back(&mut self, key: Key, is_its: impl FnOnce(&N) -> bool) -> Option<Returned> {
        let slot = self.slots.get_mut(key).filter(|slot| is_its(&slot.note))?;
        let mut returned = Returned::FromBorrower;
        if slot.phase != Phase::Lent {
            cold_path();
            let new = if slot.claimed { Returned::NewForBorrower } else { Returned::New };
            returned = (slot.phase == Phase::Opening).then_some(new)?;
        }
        slot.phase = Phase::Checking;
        Some(returned)
    }

    /// Makes idle a lent connection that userland pushed into the stack by itself.
    pub fn take_back_from_stack(&mut self, key: Key) -> bool {
        match self.slots.get_mut(key) {
            Some(slot) if slot.phase == Phase::Lent => {
                self.tally.stack(slot);
                self.tally.shift(slot, Phase::Idle);
                true
            }
            _ => false,
        }
    }

    /// Keeps a new connection for its borrower. `stacked` if it goes by way of the stack.
    pub fn keep_ready(&mut self, key: Key, stacked: bool) {
        if let Some(slot) = self.slots.get_mut(key) {
            self.tally.shift(slot, Phase::Ready);
            if stacked {
                self.tally.stack(slot);
            }
        }
    }

    /// Makes a connection idle, or else says why it must be dropped.
    #[inline(always)]
    pub fn store(&mut self, key: Key) -> Result<&mut N, Reason> {
        let slot = self.slots.get_mut(key).ok_or(Reason::Error)?;
        if let Some(reason) = slot.fate {
            cold_path();
            return Err(reason);
        }
        if slot.claimed {
            cold_path();
            self.tally.unclaim(slot);
        }
        if !slot.stacked {
            self.last_stamp += 1;
            slot.stamp = self.last_stamp;
            self.tally.stack(slot);
        }
        self.tally.idle += u32::from(slot.phase != Phase::Idle);
        slot.phase = Phase::Idle;
        Ok(&mut slot.note)
    }

    /// Records that a connection came out of the stack, and gives it to `turn` to check and lend.
    /// False if somebody else is at work on it, or it should not have been there.
    #[inline(always)]
    pub fn take(&mut self, key: Key, turn: &mut Turn, is_its: impl FnOnce(&N) -> bool) -> bool {
        if turn.claim.is_some() && self.phase(key) == Some(Phase::Idle) {
            cold_path();
            self.drop_claim(turn);
        }
        let Some(slot) = self.slots.get_mut(key).filter(|slot| is_its(&slot.note)) else {
            return false;
        };
        if slot.phase != Phase::Idle {
            cold_path();
            self.tally.unstack(slot);
            return false;
        }
        // An idle slot is stacked and unclaimed.
        (slot.phase, slot.stacked, slot.claimed) = (Phase::Checking, false, turn.admitted);
        self.tally.idle -= 1;
        self.tally.stacked -= 1;
        if turn.admitted {
            self.tally.claimed += 1;
            turn.claim = Some(key);
        }
        true
    }

    /// Holds an idle connection for a check, and leaves it where it stands in the stack.
    pub fn inspect(&mut self, key: Key) -> bool {
        match self.slots.get_mut(key) {
            Some(slot) if slot.phase == Phase::Idle => {
                self.tally.shift(slot, Phase::Checking);
                true
            }
            _ => false,
        }
    }

    /// Lends a connection, which ends the turn, or else says why it must be dropped. A retired one is
    /// lent once more if its borrower can get no other: it is new, or a subclass has popped it.
    #[inline(always)]
    pub fn lend(&mut self, key: Key, turn: &mut Turn) -> Result<&mut N, Reason> {
        if turn.claim != Some(key) {
            cold_path();
            self.drop_claim(turn);
        }
        let slot = self.slots.get_mut(key).ok_or(Reason::Error)?;
        if slot.phase != Phase::Checking || slot.stacked || slot.fate.is_some() {
            cold_path();
            match (slot.fate, slot.phase) {
                (None, _) | (Some(Reason::Retired | Reason::Closed), Phase::Ready | Phase::Idle) => {}
                (Some(reason), _) => return Err(reason),
            }
            self.tally.unstack(slot);
            self.tally.shift(slot, Phase::Checking);
        }
        self.tally.turns -= u32::from(turn.admitted);
        *turn = Turn::default();
        self.tally.unclaim(slot);
        self.last_stamp += 1;
        self.counters.borrows += 1;
        (slot.phase, slot.stamp, slot.fresh, slot.leak_counted) = (Phase::Lent, self.last_stamp, false, false);
        Ok(&mut slot.note)
    }

    /// Counts the present loan as a leak, once.
    pub fn count_leak(&mut self, key: Key) {
        if let Some(slot) = self.slots.get_mut(key) {
            self.counters.leaks += i64::from(!slot.leak_counted);
            slot.leak_counted = true;
        }
    }

    /// Marks a connection to be dropped once whoever is at work on it has finished.
    pub fn doom(&mut self, key: Key, reason: Reason) {
        if let Some(slot) = self.slots.get_mut(key) {
            slot.fate.get_or_insert(reason);
        }
    }

    /// The pool decides to drop a connection that it holds. False if it is gone or going.
    pub fn condemn(&mut self, key: Key, reason: Reason) -> bool {
        match self.slots.get_mut(key) {
            Some(slot) if slot.phase != Phase::Closing => {
                slot.fate = Some(reason);
                self.tally.shift(slot, Phase::Retiring);
                true
            }
            _ => false,
        }
    }

    /// A subclass was asked to drop the connection and kept it: it is theirs now.
    pub fn hand_over(&mut self, key: Key) {
        if let Some(slot) = self.slots.get_mut(key) {
            self.tally.unclaim(slot);
            self.tally.unstack(slot);
            self.tally.shift(slot, Phase::Lent);
        }
    }

    /// Whether to disconnect now. A connection that is being checked is dropped after the check.
    pub fn begin_close(&mut self, key: Key) -> bool {
        self.doom(key, Reason::Requested);
        match self.slots.get_mut(key) {
            Some(slot) if !matches!(slot.phase, Phase::Checking | Phase::Closing) => {
                self.tally.unstack(slot);
                self.tally.shift(slot, Phase::Closing);
                true
            }
            _ => false,
        }
    }

    pub fn finish_close(&mut self, key: Key) {
        if let Some(reason) = self.slot(key).and_then(Slot::fate) {
            self.counters.dropped[reason as usize] += 1;
        }
        self.erase(key);
    }

    /// The connection was destroyed. Its slot stays counted.
    pub fn vanish(&mut self, key: Key) {
        if self.write_off(key) {
            return;
        }
        let was_lent = self.phase(key) == Some(Phase::Lent);
        if was_lent {
            self.count_leak(key);
        }
        if let Some(slot) = self.slots.get_mut(key) {
            self.tally.unclaim(slot);
            self.tally.unstack(slot);
            let phase = [Phase::Lost, Phase::Leaked][usize::from(was_lent)];
            self.tally.shift(slot, phase);
            self.vanished.push(key);
        }
    }
}

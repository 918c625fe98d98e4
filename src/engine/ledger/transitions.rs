//! The steps of a slot's life, in order. Each names the phases that it starts from.

use super::{Ledger, Permit, Tally};
use crate::engine::Phase::{self, *};
use crate::engine::{Key, Loan, Reason, Slot};

/// Where a released connection comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returned {
    FromBorrower,
    New,
    NewForBorrower,
}

impl<D: Default> Ledger<D> {
    pub(in crate::engine) fn reserve(&mut self, permit: &mut Permit) -> Key {
        let key = self.insert(Reserved, D::default());
        self.claim(permit, key);
        key
    }

    /// Begins a build on the permit's reservation. Without one the build is explicit: no limit holds.
    pub fn begin_build(&mut self, permit: &mut Permit) -> Key {
        let is_served = permit.claim.and_then(|key| self.phase(key)) == Some(Ready);
        let key = match self.reservation(permit) {
            Some(key) => key,
            None if is_served => self.reserve(&mut Permit::default()),
            None => self.reserve(permit),
        };
        self.shift(key, &[Reserved], Opening);
        // Only a borrower has a claim on what it builds.
        if !self.holds(permit) {
            permit.claim = None;
        }
        key
    }

    /// Counts a connection that was made elsewhere, as lent, unless a subclass has counted it.
    pub fn adopt(&mut self) -> Key {
        self.total.adjustment -= i64::from(self.total.adjustment > 0);
        self.insert(Lent, D::default())
    }
}

impl<D> Ledger<D> {
    /// The slot, if it is in one of these phases.
    #[inline]
    fn slot_in(&mut self, key: Key, phases: &[Phase]) -> Option<(&mut Slot<D>, &mut Tally)> {
        Some((self.slots.get_mut(key).filter(|slot| phases.contains(&slot.phase))?, &mut self.tally))
    }

    #[inline]
    fn shift(&mut self, key: Key, from: &[Phase], to: Phase) -> bool {
        self.slot_in(key, from).map(|(slot, tally)| tally.shift(slot, to)).is_some()
    }

    /// The builder has returned a connection. False if the slot is gone, as after a fork.
    pub fn receive_built(&mut self, key: Key) -> bool {
        let is_wanted = self.phase(key) == Some(Opening);
        self.counters.created += i64::from(is_wanted);
        is_wanted
    }

    /// Frees the slot of a build that made no connection.
    pub fn fail_build(&mut self, key: Key) {
        if self.phase(key) == Some(Opening) {
            self.remove(key);
        }
    }

    /// Ends a build whose connection never reported back: it stays with whoever asked for it.
    pub fn finish_build(&mut self, key: Key) -> bool {
        let is_claimed = self.slot(key).is_some_and(|slot| slot.claimed_by != 0);
        self.shift(key, &[Opening], if is_claimed { Ready } else { Lent })
    }

    /// Takes a connection back for judging. `None` when it is not out: the release is a repeat.
    pub fn take_back(&mut self, key: Key) -> Option<Returned> {
        let (slot, tally) = self.slot_in(key, &[Lent, Opening])?;
        let returned = match slot.phase {
            Lent => Returned::FromBorrower,
            _ if slot.claimed_by != 0 => Returned::NewForBorrower,
            _ => Returned::New,
        };
        tally.shift(slot, Checking);
        Some(returned)
    }

    /// Makes idle a lent connection that userland pushed into the stack by itself.
    pub fn take_back_from_stack(&mut self, key: Key) -> bool {
        self.shift(key, &[Lent], Idle) && self.set_stacked(key, &[Idle], true)
    }

    /// Keeps a new connection for its borrower, or else says why it must be dropped. One that was
    /// retired while it was being built is lent once, or its borrower would fail.
    pub fn keep_ready(&mut self, key: Key) -> Result<(), Reason> {
        let (slot, tally) = self.slot_in(key, &[Checking]).ok_or(Reason::Error)?;
        slot.drop_reason.filter(|reason| *reason != Reason::Retired).map_or(Ok(()), Err)?;
        tally.shift(slot, Ready);
        Ok(())
    }

    /// A new connection goes to its borrower by way of the stack, or leaves the stack again.
    pub fn stack_ready(&mut self, key: Key, is_stacked: bool) -> bool {
        self.set_stacked(key, &[Ready], is_stacked)
    }

    /// A push has thrown. False if the connection has come out of the stack again, and so was in it.
    pub fn doubt_push(&mut self, key: Key) -> bool {
        let Some(slot) = self.slots.get_mut(key).filter(|slot| slot.is_stacked) else {
            return false;
        };
        slot.drop_reason.get_or_insert(Reason::Error);
        self.tally.set_stacked(slot, false);
        true
    }

    fn set_stacked(&mut self, key: Key, phases: &[Phase], is_stacked: bool) -> bool {
        self.slot_in(key, phases).map(|(slot, tally)| tally.set_stacked(slot, is_stacked)).is_some()
    }

    /// Makes a connection idle, or else says why it must be dropped. True if it has to be pushed.
    pub fn store(&mut self, key: Key) -> Result<bool, Reason> {
        let stamp = self.next_stamp();
        let (slot, tally) = self.slot_in(key, &[Checking, Ready]).ok_or(Reason::Error)?;
        slot.drop_reason.map_or(Ok(()), Err)?;
        let needs_push = !slot.is_stacked;
        if needs_push {
            slot.stamp = stamp;
        }
        tally.set_claim(slot, 0);
        tally.set_stacked(slot, true);
        tally.shift(slot, Idle);
        Ok(needs_push)
    }

    /// Records that a connection came out of the stack, and gives it to `permit` to check and lend.
    /// False if somebody else is at work on it, or it should not have been there.
    pub fn take(&mut self, key: Key, permit: &mut Permit) -> bool {
        let Some(slot) = self.slots.get_mut(key) else { return false };
        let is_free = slot.is_stacked && matches!(slot.phase, Idle | Ready);
        self.tally.set_stacked(slot, false);
        if is_free {
            self.tally.shift(slot, Checking);
            self.last_stamp += 1;
            self.claim(permit, key);
        }
        is_free
    }

    pub fn hold_back(&mut self, key: Key) -> bool {
        self.slot_in(key, &[Checking]).map(|(slot, tally)| tally.set_claim(slot, 0)).is_some()
            && self.shift(key, &[Checking], Held)
    }

    pub fn end_hold(&mut self, key: Key) -> bool {
        self.shift(key, &[Held], Checking)
    }

    /// Holds an idle connection for a check, and leaves it where it stands in the stack.
    pub fn inspect(&mut self, key: Key) -> bool {
        self.shift(key, &[Idle], Checking)
    }

    /// Lends a connection, which ends the permit, or else says why it must be dropped. A retired one
    /// is lent once more if its borrower can get no other: it is new, or a subclass has popped it.
    pub fn lend(&mut self, key: Key, permit: &mut Permit) -> Result<(Loan, &mut D), Reason> {
        match self.slot(key).map(|slot| (slot.phase, slot.drop_reason)) {
            Some((Checking, None) | (Ready | Idle, None | Some(Reason::Retired | Reason::Closed))) => {}
            other => return Err(other.and_then(|(_, reason)| reason).unwrap_or(Reason::Error)),
        }
        self.give_up(permit);
        let slot = self.slots.get_mut(key).ok_or(Reason::Error)?;
        self.last_stamp += 1;
        self.counters.borrows += 1;
        self.general_borrows += 1;
        self.tally.set_claim(slot, 0);
        self.tally.set_stacked(slot, false);
        self.tally.shift(slot, Lent);
        (slot.stamp, slot.is_leak_counted) = (self.last_stamp, false);
        Ok((Loan { stamp: self.last_stamp, key }, &mut slot.details))
    }

    /// Counts the present loan as a leak, once.
    pub fn count_leak(&mut self, key: Key) {
        if let Some(slot) = self.slots.get_mut(key).filter(|slot| slot.phase == Lent) {
            self.counters.leaks += i64::from(!slot.is_leak_counted);
            slot.is_leak_counted = true;
        }
    }

    /// Marks a connection to be dropped once whoever is at work on it has finished.
    pub fn mark(&mut self, key: Key, reason: Reason) {
        if let Some(slot) = self.slots.get_mut(key) {
            slot.drop_reason.get_or_insert(reason);
        }
    }

    /// The caller leaves a driver call running. `reason` is for the eviction that may follow.
    pub fn leave_overdue(&mut self, key: Key, reason: Option<Reason>) {
        if let Some((slot, tally)) = self.slot_in(key, &[Checking, Lent]) {
            slot.drop_reason = slot.drop_reason.or(reason);
            tally.set_claim(slot, 0);
            tally.shift(slot, Overdue);
        }
    }

    pub fn end_overdue(&mut self, key: Key) {
        self.shift(key, &[Overdue], Checking);
    }

    /// The pool decides to drop a connection that it holds. False if it is gone or going.
    pub fn evict(&mut self, key: Key, reason: Reason) -> bool {
        let Some((slot, tally)) = self.slot_in(key, &[Opening, Ready, Idle, Checking, Lent, Held]) else {
            return false;
        };
        slot.drop_reason = Some(reason);
        tally.shift(slot, Evicting);
        true
    }

    /// A subclass was asked to drop the connection and kept it: it is theirs now.
    pub fn hand_over(&mut self, key: Key) {
        if let Some((slot, tally)) = self.slot_in(key, &[Evicting]) {
            tally.set_claim(slot, 0);
            tally.set_stacked(slot, false);
            tally.shift(slot, Lent);
        }
    }

    /// Whether to disconnect now. A connection that is being checked is dropped after the check.
    pub fn begin_close(&mut self, key: Key) -> bool {
        self.mark(key, Reason::Requested);
        self.shift(key, &[Opening, Ready, Idle, Lent, Held, Evicting], Closing)
            && self.set_stacked(key, &[Closing], false)
    }

    pub fn finish_close(&mut self, key: Key) {
        if let Some(reason) = self.slot_in(key, &[Closing]).and_then(|(slot, _)| slot.drop_reason) {
            self.counters.dropped[reason as usize] += 1;
            self.remove(key);
        }
    }

    /// The connection was destroyed. Its slot stays counted.
    pub fn vanish(&mut self, key: Key) {
        if matches!(self.phase(key), None | Some(Reserved | Leaked | Lost)) || self.write_off(key) {
            return;
        }
        self.count_leak(key);
        let stamp = self.next_stamp();
        let Some(slot) = self.slots.get_mut(key) else { return };
        let phase = if slot.phase == Lent { Leaked } else { Lost };
        if phase == Lost {
            slot.stamp = stamp;
        }
        self.tally.set_claim(slot, 0);
        self.tally.set_stacked(slot, false);
        self.tally.shift(slot, phase);
        self.vanished.push(key);
    }

    fn next_stamp(&mut self) -> u64 {
        self.last_stamp += 1;
        self.last_stamp
    }
}

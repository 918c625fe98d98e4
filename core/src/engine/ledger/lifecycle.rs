//! The steps of a slot's life that need no permit, in order. Each names the phases that it starts from.

use super::slots::{Entry, Slots};
use crate::engine::Phase::{self, *};
use crate::engine::{Counters, Key, Reason};

/// Where a released connection comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returned {
    FromBorrower,
    New,
    NewForBorrower,
}

/// The slot of one key, which may be gone.
pub struct Lifecycle<'a, D> {
    slots: &'a mut Slots<D>,
    counters: &'a mut Counters,
    key: Key,
}

impl<'a, D> Lifecycle<'a, D> {
    pub(super) fn new(slots: &'a mut Slots<D>, counters: &'a mut Counters, key: Key) -> Self {
        Self { slots, counters, key }
    }

    #[inline]
    fn entry_in(&mut self, phases: &[Phase]) -> Option<Entry<'_, D>> {
        self.slots.entry(self.key).filter(|entry| phases.contains(&entry.slot().phase))
    }

    /// For a step that no userland code can have come before, except by ending the slot.
    fn expect(&self, phases: &[Phase]) {
        let phase = self.slots.phase(self.key);
        debug_assert!(phase.is_none_or(|phase| phases.contains(&phase)), "a slot is {phase:?}, and not {phases:?}");
    }

    /// False, having changed nothing, unless the slot is in one of these phases.
    #[inline]
    fn when(
        &mut self,
        phases: &[Phase],
        change: impl for<'e, 's> FnOnce(&'e mut Entry<'s, D>) -> &'e mut Entry<'s, D>,
    ) -> bool {
        self.entry_in(phases).map(|mut entry| _ = change(&mut entry)).is_some()
    }

    /// The builder has returned a connection. False if the slot is gone, as after a fork.
    pub fn receive_built(mut self) -> bool {
        self.expect(&[Opening]);
        let is_wanted = self.entry_in(&[Opening]).is_some();
        self.counters.created += i64::from(is_wanted);
        is_wanted
    }

    /// Frees the slot of a build that made no connection.
    pub fn fail_build(mut self) {
        self.expect(&[Opening]);
        if self.entry_in(&[Opening]).is_some() {
            self.slots.remove(self.key);
        }
    }

    /// Ends a build whose connection never reported back: it stays with whoever asked for it.
    pub fn finish_build(mut self) -> bool {
        self.when(&[Opening], |it| it.shift(if it.slot().claimed_by != 0 { Ready } else { Lent }))
    }

    /// Takes a connection back for judging. `None` when it is not out: the release is a repeat.
    pub fn take_back(mut self) -> Option<Returned> {
        let mut entry = self.entry_in(&[Lent, Opening])?;
        let returned = match entry.slot() {
            slot if slot.phase == Lent => Returned::FromBorrower,
            slot if slot.claimed_by != 0 => Returned::NewForBorrower,
            _ => Returned::New,
        };
        entry.shift(Checking);
        Some(returned)
    }

    /// Makes idle a lent connection that userland pushed into the stack by itself.
    pub fn take_back_from_stack(mut self) -> bool {
        self.when(&[Lent], |it| it.shift(Idle).set_stacked(true))
    }

    /// Keeps a new connection for its borrower, or else says why it must be dropped. One that was
    /// retired while it was being built is lent once, or its borrower would fail.
    pub fn keep_ready(mut self) -> Result<(), Reason> {
        self.expect(&[Checking]);
        let mut entry = self.entry_in(&[Checking]).ok_or(Reason::Error)?;
        entry.slot().drop_reason.filter(|reason| *reason != Reason::Retired).map_or(Ok(()), Err)?;
        entry.shift(Ready);
        Ok(())
    }

    /// A new connection goes to its borrower by way of the stack, or leaves the stack again.
    pub fn stack_ready(mut self, is_stacked: bool) -> bool {
        self.when(&[Ready], |it| it.set_stacked(is_stacked))
    }

    /// A push has returned. Whoever looked into the stack during it has reason to look again.
    pub fn finish_push(self) {
        self.slots.entry(self.key).into_iter().for_each(|mut entry| _ = entry.note_change());
    }

    /// A push has thrown. False if the connection has come out of the stack again, and so was in it.
    pub fn doubt_push(self) -> bool {
        let stacked = self.slots.entry(self.key).filter(|entry| entry.slot().is_stacked);
        stacked.map(|mut entry| _ = entry.mark(Reason::Error).set_stacked(false)).is_some()
    }

    /// Makes a connection idle, or else says why it must be dropped. True if it has to be pushed.
    pub fn store(mut self) -> Result<bool, Reason> {
        self.expect(&[Checking, Ready]);
        let mut entry = self.entry_in(&[Checking, Ready]).ok_or(Reason::Error)?;
        entry.note_change().slot().drop_reason.map_or(Ok(()), Err)?;
        let needs_push = !entry.slot().is_stacked;
        if needs_push {
            entry.stamp();
        }
        entry.set_claim(0).set_stacked(true).shift(Idle);
        Ok(needs_push)
    }

    pub fn hold_back(mut self) -> bool {
        self.expect(&[Checking]);
        self.when(&[Checking], |it| it.set_claim(0).shift(Held))
    }

    pub fn end_hold(mut self) -> bool {
        self.when(&[Held], |it| it.shift(Checking))
    }

    /// Holds an idle connection for a check, and leaves it where it stands in the stack.
    pub fn inspect(mut self) -> bool {
        self.when(&[Idle], |it| it.shift(Checking))
    }

    /// A connection that was idle has gone to another process, and was not dropped.
    pub fn hand_over(mut self) {
        self.expect(&[Idle]);
        if self.entry_in(&[Idle]).is_some() {
            self.slots.remove(self.key);
        }
    }

    /// Counts the present loan as a leak, once.
    pub fn count_leak(mut self) {
        self.counters.leaks += i64::from(self.entry_in(&[Lent]).is_some_and(|mut entry| entry.count_leak()));
    }

    /// Marks a connection to be dropped once whoever is at work on it has finished.
    pub fn mark(self, reason: Reason) {
        if let Some(mut entry) = self.slots.entry(self.key) {
            entry.mark(reason);
        }
    }

    /// The caller leaves a driver call running. `reason` is for the eviction that may follow.
    pub fn leave_overdue(mut self, reason: Option<Reason>) {
        self.when(&[Checking, Lent], |it| {
            it.set_drop_reason(it.slot().drop_reason.or(reason)).set_claim(0).shift(Overdue)
        });
    }

    pub fn end_overdue(mut self) {
        self.when(&[Overdue], |it| it.shift(Checking));
    }

    /// The pool decides to drop a connection that it holds. False if it is gone or going.
    pub fn evict(mut self, reason: Reason) -> bool {
        self.when(&[Opening, Ready, Idle, Checking, Lent, Held], |it| it.set_drop_reason(Some(reason)).shift(Evicting))
    }

    /// A subclass was asked to drop the connection and kept it: it is theirs now.
    pub fn leave_to_subclass(mut self) {
        self.expect(&[Evicting]);
        self.when(&[Evicting], |it| it.set_claim(0).set_stacked(false).shift(Lent));
    }

    /// Whether to disconnect now. A connection that is being checked is dropped after the check.
    pub fn begin_close(mut self) -> bool {
        if let Some(mut entry) = self.slots.entry(self.key) {
            entry.mark(Reason::Requested);
        }
        self.when(&[Opening, Ready, Idle, Lent, Held, Evicting], |it| it.set_stacked(false).shift(Closing))
    }

    pub fn finish_close(mut self) {
        self.expect(&[Closing]);
        if let Some(reason) = self.entry_in(&[Closing]).and_then(|entry| entry.slot().drop_reason) {
            self.counters.dropped[reason as usize] += 1;
            self.slots.remove(self.key);
        }
    }
}

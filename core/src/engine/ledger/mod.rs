//! The slots, permits and counters of one pool, and the steps that change more than one of them.
//!
//! A caller moves a slot into a working phase, runs userland code, then settles the slot. That code
//! may do anything in between, so every transition checks the phase, and a dead key changes nothing.

mod claims;
mod corrections;
mod lifecycle;
mod oldest;
mod permits;
mod shortcuts;
mod slots;

use corrections::Corrections;
pub use lifecycle::{Lifecycle, Returned};
use oldest::KnownLoans;
pub use permits::Permit;
use permits::Permits;
pub use shortcuts::Shortcut;
pub use slots::Slots;

use super::{Counters, Key, Phase, Reason, Slot};

#[derive(Default)]
pub struct Ledger<D> {
    slots: Slots<D>,
    permits: Permits,
    counters: Counters,
    corrections: Corrections,
    /// The leaked and the lost.
    vanished: Vec<Key>,
    known_loans: KnownLoans,
    /// Borrows on the general path. The rest were warm, and so need no counter of their own.
    general_borrows: i64,
    is_shut_down: bool,
}

impl<D> Ledger<D> {
    pub fn slots(&self) -> &Slots<D> {
        &self.slots
    }

    pub fn permits(&self) -> &Permits {
        &self.permits
    }

    pub fn corrections(&self) -> &Corrections {
        &self.corrections
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// For what goes with no transition of a slot, such as a wait or a refusal.
    #[inline(always)]
    pub fn counters_mut(&mut self) -> &mut Counters {
        &mut self.counters
    }

    pub fn details_mut(&mut self, key: Key) -> Option<&mut D> {
        Some(self.slots.entry(key)?.into_details())
    }

    pub fn at(&mut self, key: Key) -> Lifecycle<'_, D> {
        Lifecycle::new(&mut self.slots, &mut self.counters, key)
    }

    /// `phase` is `Idle` or `Lent`.
    #[inline(always)]
    pub fn shortcut(&mut self, key: Key, phase: Phase) -> Option<Shortcut<'_, D>> {
        Shortcut::new(key, self.slots.entry(key)?, phase, &mut self.counters.borrows)
    }

    pub fn shortcut_borrows(&self) -> i64 {
        (self.counters.borrows - self.general_borrows).max(0)
    }

    pub fn oldest_loans(&mut self, most: usize) -> Vec<Key> {
        self.known_loans.oldest(&self.slots, most)
    }

    pub fn is_shut_down(&self) -> bool {
        self.is_shut_down
    }

    /// Marks every connection to be dropped at the next chance.
    pub fn mark_all(&mut self, reason: Reason) {
        self.is_shut_down |= reason == Reason::Shutdown;
        self.slots.mark_where(reason, |_| true);
    }

    pub fn mark_idle(&mut self, reason: Reason) {
        self.slots.mark_where(reason, |phase| phase == Phase::Idle);
    }

    /// The connection was destroyed. Its slot stays counted.
    pub fn vanish(&mut self, key: Key) {
        if matches!(self.slots.phase(key), None | Some(Phase::Reserved | Phase::Leaked | Phase::Lost))
            || self.write_off(key)
        {
            return;
        }
        self.at(key).count_leak();
        let Some(mut entry) = self.slots.entry(key) else { return };
        // A leaked slot keeps the stamp of its loan.
        match entry.set_claim(0).set_stacked(false).slot().phase {
            Phase::Lent => entry.note_change().shift(Phase::Leaked),
            _ => entry.stamp().shift(Phase::Lost),
        };
        self.vanished.push(key);
    }

    /// Frees the slots of leaked connections, and returns their details.
    pub fn reclaim_leaked(&mut self) -> Vec<D> {
        self.reclaim(Reason::Leaked, |slot| slot.phase == Phase::Leaked)
    }

    /// Frees the slots of connections that were lost after that [`Slots::version`].
    pub fn reclaim_lost_since(&mut self, version: u64) {
        self.reclaim(Reason::Error, |slot| slot.phase == Phase::Lost && slot.stamp > version);
    }

    fn reclaim(&mut self, reason: Reason, is_wanted: impl Fn(&Slot<D>) -> bool) -> Vec<D> {
        let wanted: Vec<_> = self.vanished.extract_if(.., |key| self.slots.get(*key).is_some_and(&is_wanted)).collect();
        self.counters.dropped[reason as usize] += wanted.len() as i64;
        wanted.into_iter().filter_map(|key| self.slots.remove(key)).collect()
    }

    /// The slots, and whatever a subclass counts beside them.
    pub fn occupied(&self) -> i64 {
        self.corrections.adjustment() + self.slots.count_all()
    }

    /// Connections that are open, opening or closing.
    pub fn total(&self) -> i64 {
        self.occupied() - self.slots.count(Phase::Reserved)
    }

    /// Takes the word of an overridden `totalCount()`.
    pub fn believe_total(&mut self, total: i64) {
        self.corrections.set_overcount(total.saturating_sub(self.total()));
    }

    /// Returns the total that was published before.
    pub fn mark_published(&mut self, total: i64) -> i64 {
        self.corrections.mark_published(total)
    }

    /// Takes in what userland did to the published total.
    pub fn reconcile(&mut self, seen: i64) {
        let change = seen.saturating_sub(self.mark_published(seen));
        self.corrections.adjust(change);
        while self.corrections.adjustment() < 0
            && let Some(key) = self.vanished.pop()
        {
            self.write_off(key);
        }
    }

    /// Forgets a slot that a subclass has already taken off the total. False if none has.
    pub fn write_off(&mut self, key: Key) -> bool {
        let is_owed = self.corrections.adjustment() < 0 && self.slots.remove(key).is_some();
        self.corrections.adjust(is_owed.into());
        is_owed
    }

    /// Starts again with no connection and no permit, as a forked child must.
    pub fn forget_all(&mut self) {
        self.slots.clear();
        self.permits.void_all();
        self.corrections.forget();
        (self.vanished, self.counters, self.general_borrows) = Default::default();
    }
}

impl<D: Default> Ledger<D> {
    /// Counts a connection that was made elsewhere, as lent, unless a subclass has counted it.
    pub fn adopt(&mut self) -> Key {
        self.corrections.adjust(-i64::from(self.corrections.adjustment() > 0));
        self.slots.insert(Phase::Lent, D::default())
    }
}

//! The loans that a time-out's warning names. Time-outs come in bursts, and one scan serves until these loans have ended.

use super::slots::Slots;
use crate::engine::{Key, Loan};

/// Loans, youngest first, as of some earlier time. Any loan that is not here is younger still.
#[derive(Default)]
pub struct KnownLoans(Vec<Loan>);

impl KnownLoans {
    /// Oldest first.
    pub fn oldest<D>(&mut self, slots: &Slots<D>, most: usize) -> Vec<Key> {
        let wanted = most.min(slots.borrowed() as usize);
        let mut oldest = Vec::new();
        while oldest.len() < wanted {
            let Some(loan) = self.0.pop() else {
                let borrowed = slots.iter().filter(|(_, slot)| slot.is_borrowed());
                self.0 = borrowed.map(|(key, slot)| Loan { stamp: slot.stamp, key }).collect();
                self.0.sort_unstable_by(|a, b| b.cmp(a));
                oldest.clear();
                continue;
            };
            if slots.get(loan.key).is_some_and(|slot| slot.is_borrowed() && slot.stamp == loan.stamp) {
                oldest.push(loan);
            }
        }
        self.0.extend(oldest.iter().rev());
        oldest.into_iter().map(|loan| loan.key).collect()
    }
}

//! Waiters' deadlines. With one time-out for all they come in order, and that costs least.

use std::collections::BTreeSet;

use super::{Key, Nanos};
use crate::line::{Line, Position};

#[derive(Default)]
pub struct Deadlines {
    in_order: Line<(Nanos, Key)>,
    others: BTreeSet<(Nanos, Key)>,
}

impl Deadlines {
    /// Returns what [`Self::remove`] needs besides.
    pub fn insert(&mut self, deadline: Nanos, waiter: Key) -> Position {
        if self.in_order.back().is_none_or(|(last, _)| *last <= deadline) {
            return self.in_order.push_back((deadline, waiter));
        }
        self.others.insert((deadline, waiter));
        Position::NOWHERE
    }

    pub fn remove(&mut self, deadline: Nanos, waiter: Key, place: Position) {
        if self.in_order.remove(place).is_none() {
            self.others.remove(&(deadline, waiter));
        }
    }

    pub fn earliest(&self) -> Option<(Nanos, Key)> {
        self.in_order.front().into_iter().chain(self.others.first()).min().copied()
    }
}

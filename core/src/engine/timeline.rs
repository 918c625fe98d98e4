//! Keys in order of their times. They nearly always come in that order, and leave from the front.

use std::collections::VecDeque;

use super::{Key, Nanos};

#[derive(Default)]
pub struct Timeline(VecDeque<(Nanos, Key)>);

impl Timeline {
    pub fn len(&self) -> i64 {
        self.0.len() as i64
    }

    pub fn first(&self) -> Option<(Nanos, Key)> {
        self.0.front().copied()
    }

    /// It goes behind any others of the same time.
    #[inline(always)]
    pub fn insert(&mut self, time: Nanos, key: Key) {
        match self.0.back().is_some_and(|(last, _)| *last > time) {
            true => self.0.insert(self.0.partition_point(|(other, _)| *other <= time), (time, key)),
            false => self.0.push_back((time, key)),
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, time: Nanos, key: Key) {
        if self.0.pop_front_if(|(_, first)| *first == key).is_none() {
            let start = self.0.partition_point(|(other, _)| *other < time);
            self.0
                .range(start..)
                .position(|(_, other)| *other == key)
                .and_then(|skipped| self.0.remove(start + skipped));
        }
    }
}

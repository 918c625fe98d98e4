//! A stack's idle connections, oldest first.

use std::collections::VecDeque;

use crate::connection::Connection;
use crate::zend::hint::usually;
use crate::zend::traces;

/// A connection that is removed leaves a hole, because closing up after each of many would take quadratic time.
#[derive(Default)]
pub struct List {
    entries: VecDeque<Option<Connection>>,
    holes: usize,
    /// Where the next search begins. Many are removed in order of age.
    last_removed: usize,
}

traces!(List { entries });

impl List {
    pub fn len(&self) -> i64 {
        (self.entries.len() - self.holes) as i64
    }

    #[inline(always)]
    pub fn push(&mut self, connection: Connection, as_newest: bool) {
        if as_newest { self.entries.push_back(Some(connection)) } else { self.entries.push_front(Some(connection)) }
    }

    #[inline(always)]
    pub fn pop(&mut self, wants_newest: bool) -> Option<Connection> {
        usually(self.pop_entry(wants_newest)?).or_else(|| self.pop_past_hole(wants_newest))
    }

    #[inline(always)]
    fn pop_entry(&mut self, wants_newest: bool) -> Option<Option<Connection>> {
        if wants_newest { self.entries.pop_back() } else { self.entries.pop_front() }
    }

    #[inline(never)]
    fn pop_past_hole(&mut self, wants_newest: bool) -> Option<Connection> {
        loop {
            self.holes -= 1;
            if let Some(connection) = self.pop_entry(wants_newest)? {
                return Some(connection);
            }
        }
    }

    /// If the newest `is_late`, one of the next few that is not takes its place, or else the oldest does.
    pub fn pass_over_late(&mut self, is_late: impl Fn(&Connection) -> bool) {
        const MOST_ASKED: usize = 4;
        let is_ready = |index: &usize| self.entries[*index].as_ref().is_some_and(|it| !is_late(it));
        let chosen = (0..self.entries.len()).rev().take(MOST_ASKED).find(is_ready).unwrap_or(0);
        if let Some(entry) = self.entries.remove(chosen) {
            self.entries.push_back(entry);
        }
    }

    pub fn position(&self, connection: &Connection) -> Option<usize> {
        let (start, end) = (self.last_removed.min(self.entries.len()), self.entries.len());
        (start..end).chain(0..start).find(|index| self.entries[*index].as_deref() == Some(connection))
    }

    pub fn remove(&mut self, connection: &Connection) -> Option<Connection> {
        (self.last_removed, self.holes) = (self.position(connection)?, self.holes + 1);
        let removed = self.entries[self.last_removed].take();
        if self.holes as i64 > self.len() {
            self.entries.retain(Option::is_some);
            (self.holes, self.last_removed) = (0, 0);
        }
        removed
    }
}

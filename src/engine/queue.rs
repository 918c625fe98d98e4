//! Waiters, first in and first out. Each step takes constant time.

use super::slab::Slab;
use super::{Key, Line, Place};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// An idle connection or a free slot: the waiter can build for itself.
    Turn,
    /// Only an idle connection will do.
    Connection,
    /// The return of the last borrowed connection. Such a waiter stands outside the line.
    Drained,
}

/// Order of arrival. A waiter that was woken for nothing joins again with the one it had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict<T> {
    /// The queue has decided nothing: whatever woke the waiter came from outside.
    Pending,
    Granted,
    TimedOut,
    Failed(T),
}

struct Waiter<T> {
    task: T,
    want: Want,
    /// Meaningful while the verdict is pending.
    place: Place,
    verdict: Verdict<T>,
}

/// `T` is both what wakes a waiter and what it can fail with. No method drops a `T`.
pub struct WaitQueue<T> {
    waiters: Slab<Waiter<T>>,
    line: Line<(Ticket, Key)>,
    watchers: Line<(Ticket, Key)>,
    /// Waiters that hold a grant and have not run yet.
    granted: u32,
    wanting_connections: u32,
    last_ticket: u64,
}

impl<T> Default for WaitQueue<T> {
    fn default() -> Self {
        Self {
            waiters: Slab::default(),
            line: Line::default(),
            watchers: Line::default(),
            granted: 0,
            wanting_connections: 0,
            last_ticket: 0,
        }
    }
}

impl<T: Clone> WaitQueue<T> {
    #[inline(always)]
    pub fn is_unused(&self) -> bool {
        self.waiters.len() == 0
    }

    pub fn waiting(&self) -> i64 {
        self.line.len().into()
    }

    #[inline(always)]
    pub fn granted(&self) -> i64 {
        self.granted.into()
    }

    pub fn wanting_connections(&self) -> i64 {
        self.wanting_connections.into()
    }

    pub fn join(&mut self, task: T, want: Want, ticket: &mut Option<Ticket>) -> Key {
        let key = self.waiters.insert(Waiter { task, want, place: Place::NOWHERE, verdict: Verdict::Pending });
        self.wanting_connections += u32::from(want == Want::Connection);
        self.last_ticket += 1;
        let next = Ticket(self.last_ticket);
        let line = self.line_for(want);
        let place = match *ticket {
            Some(old) => line.insert_before((old, key), |(other, _)| *other > old),
            None => line.push_back((*ticket.insert(next), key)),
        };
        if let Some(waiter) = self.waiters.get_mut(key) {
            waiter.place = place;
        }
        key
    }

    pub fn first(&self) -> Option<Key> {
        self.line.front().map(|(_, key)| *key)
    }

    pub fn first_watcher(&self) -> Option<Key> {
        self.watchers.front().map(|(_, key)| *key)
    }

    /// The first waiter, if it can be served from `turns` spare turns or `connections` idle ones.
    pub fn first_servable(&self, turns: i64, connections: i64) -> Option<Key> {
        let key = self.first()?;
        let spare = match self.waiters.get(key)?.want {
            Want::Connection => connections,
            _ => turns,
        };
        (spare > 0).then_some(key)
    }

    /// Gives a pending waiter its verdict, and returns the task to wake. The first verdict stands.
    pub fn decide(&mut self, key: Key, verdict: &Verdict<T>) -> Option<T> {
        if !matches!(self.waiters.get(key)?.verdict, Verdict::Pending) {
            return None;
        }
        self.overrule(key, verdict)
    }

    /// Replaces a pending verdict, a grant or a time-out, as when the waiter cannot be woken.
    pub fn overrule(&mut self, key: Key, verdict: &Verdict<T>) -> Option<T> {
        if matches!(self.waiters.get(key)?.verdict, Verdict::Failed(_)) {
            return None;
        }
        self.uncount(key);
        let waiter = self.waiters.get_mut(key)?;
        waiter.verdict = match verdict {
            Verdict::Granted => Verdict::Granted,
            Verdict::Failed(error) => Verdict::Failed(error.clone()),
            Verdict::TimedOut | Verdict::Pending => Verdict::TimedOut,
        };
        self.granted += u32::from(waiter.holds_grant());
        Some(waiter.task.clone())
    }

    /// Removes a waiter that runs again. A grant lapses here: use it at once, or pass it on.
    pub fn leave(&mut self, key: Key) -> Option<(Verdict<T>, T)> {
        self.uncount(key);
        let waiter = self.waiters.remove(key)?;
        Some((waiter.verdict, waiter.task))
    }

    /// Every `T` that the queue holds.
    pub fn contents(&self) -> impl Iterator<Item = &T> {
        self.waiters.values().flat_map(|waiter| {
            let error = match &waiter.verdict {
                Verdict::Failed(error) => Some(error),
                _ => None,
            };
            std::iter::once(&waiter.task).chain(error)
        })
    }

    fn uncount(&mut self, key: Key) {
        let Some(waiter) = self.waiters.get(key) else {
            return;
        };
        self.granted -= u32::from(waiter.holds_grant());
        if let Waiter { verdict: Verdict::Pending, want, place, .. } = *waiter {
            self.wanting_connections -= u32::from(want == Want::Connection);
            self.line_for(want).remove(place);
        }
    }

    fn line_for(&mut self, want: Want) -> &mut Line<(Ticket, Key)> {
        match want {
            Want::Drained => &mut self.watchers,
            _ => &mut self.line,
        }
    }
}

impl<T> Waiter<T> {
    fn holds_grant(&self) -> bool {
        matches!(self.verdict, Verdict::Granted) && self.want != Want::Drained
    }
}

//! Waiters, in order of arrival, and their deadlines.

use thunderdome::Arena;

use super::timeline::Timeline;
use super::{Key, NEVER, Nanos};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// To go on with a borrow that began waiting at this time. One that was woken for nothing gives
    /// the same time again, and so keeps its place.
    Permit { arrival: Nanos },
    /// To be woken by its key, as `shutdown()` is. Such a waiter stands outside the line.
    Signal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Granted,
    TimedOut,
    Cancelled,
}

struct Waiter<T> {
    task: T,
    want: Want,
    deadline: Nanos,
    /// Whether its task is suspended, and so has to be woken.
    is_suspended: bool,
    verdict: Option<Verdict>,
}

/// `T` is what wakes a waiter. No method drops one.
pub struct WaitQueue<T> {
    waiters: Arena<Waiter<T>>,
    line: Timeline,
    deadlines: Timeline,
    /// Waiters from the line that hold a grant and have not run yet.
    granted: u32,
}

impl<T> Default for WaitQueue<T> {
    fn default() -> Self {
        Self { waiters: Arena::new(), line: Timeline::default(), deadlines: Timeline::default(), granted: 0 }
    }
}

impl<T> WaitQueue<T> {
    pub fn waiting(&self) -> i64 {
        self.line.len()
    }

    pub fn granted(&self) -> i64 {
        self.granted.into()
    }

    #[inline(always)]
    pub fn join(&mut self, task: T, want: Want, deadline: Nanos) -> Key {
        let key = self.waiters.insert(Waiter { task, want, deadline, is_suspended: false, verdict: None });
        if let Want::Permit { arrival } = want {
            self.line.insert(arrival, key);
        }
        if deadline != NEVER {
            self.deadlines.insert(deadline, key);
        }
        key
    }

    /// False if the waiter has its verdict already, and must not suspend.
    pub fn note_suspended(&mut self, key: Key) -> bool {
        let undecided = self.waiters.get_mut(key).filter(|waiter| waiter.verdict.is_none());
        undecided.map(|waiter| waiter.is_suspended = true).is_some()
    }

    /// The waiter runs again. If the queue has decided nothing, it was woken from outside.
    #[inline]
    pub fn note_resumed(&mut self, key: Key) {
        if let Some(waiter) = self.waiters.get_mut(key) {
            waiter.is_suspended = false;
            if waiter.verdict.is_none() {
                self.decide(key, Verdict::Cancelled);
            }
        }
    }

    pub fn suspended_task(&self, key: Key) -> Option<&T> {
        self.waiters.get(key).filter(|waiter| waiter.is_suspended).map(|waiter| &waiter.task)
    }

    /// The first in line, and its time of arrival.
    pub fn first(&self) -> Option<(Nanos, Key)> {
        self.line.first()
    }

    pub fn earliest_deadline(&self) -> Option<(Nanos, Key)> {
        self.deadlines.first()
    }

    /// The first verdict stands. True if the waiter has to be woken for this one.
    pub fn decide(&mut self, key: Key, verdict: Verdict) -> bool {
        let Some(waiter) = self.waiters.get_mut(key).filter(|waiter| waiter.verdict.is_none()) else {
            return false;
        };
        waiter.verdict = Some(verdict);
        self.granted += u32::from(waiter.holds_grant());
        if let Want::Permit { arrival } = waiter.want {
            self.line.remove(arrival, key);
        }
        if waiter.deadline != NEVER {
            self.deadlines.remove(waiter.deadline, key);
        }
        waiter.is_suspended
    }

    /// Takes its grant from a waiter that cannot be woken.
    pub fn revoke(&mut self, key: Key) {
        if let Some(waiter) = self.waiters.get_mut(key).filter(|waiter| waiter.verdict.is_some()) {
            self.granted -= u32::from(waiter.holds_grant());
            waiter.verdict = Some(Verdict::Cancelled);
        }
    }

    /// A grant lapses here: use it at once, or pass it on.
    #[inline(always)]
    pub fn leave(&mut self, key: Key) -> Option<(Verdict, T)> {
        if self.waiters.get(key)?.verdict.is_none() {
            self.decide(key, Verdict::Cancelled);
        }
        let waiter = self.waiters.remove(key)?;
        self.granted -= u32::from(waiter.holds_grant());
        Some((waiter.verdict?, waiter.task))
    }

    /// Forgets every waiter, as a forked child must.
    pub fn forget_all(&mut self) -> Vec<T> {
        (self.line, self.deadlines, self.granted) = Default::default();
        self.waiters.drain().map(|(_, waiter)| waiter.task).collect()
    }
}

impl<T> Waiter<T> {
    fn holds_grant(&self) -> bool {
        self.verdict == Some(Verdict::Granted) && self.want != Want::Signal
    }
}

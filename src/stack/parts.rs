//! What a stack keeps for each of its timers, for Swoole, and for a channel.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;

use crate::connection::Connection;
use crate::engine::{Key, Nanos};
use crate::os::fork;
use crate::zend::{Object, Value, traces};

#[derive(Default)]
pub struct Alarm {
    /// When the pool wants to look at its waiters again.
    pub next_look: Cell<Option<Nanos>>,
    pub rings_at: Cell<Option<Nanos>>,
    pub timer: RefCell<Option<Value>>,
    /// Rises when the timer is replaced, so that the old one does nothing.
    pub generation: Cell<u64>,
}

impl Alarm {
    /// Returns the timer, for a caller that may cancel it.
    pub fn forget(&self) -> Option<Value> {
        self.rings_at.set(None);
        self.generation.update(|generation| generation + 1);
        self.timer.take()
    }
}

pub struct StartedTimer {
    /// Taken when the timer is cancelled, because an id may be an object that holds the callback.
    pub id: RefCell<Option<Value>>,
    /// Weak: the event loop frees the callback along with its timer.
    pub callback: OnceCell<Object>,
    pub milliseconds: i64,
    pub is_on_swoole: bool,
    /// False for a timer that a forked child has inherited.
    pub is_own: fork::Flag,
}

#[derive(Default)]
pub struct Watch {
    pub is_running: fork::Flag,
    pub timer: RefCell<Option<Value>>,
}

#[derive(Default)]
pub struct Resumer {
    /// Waiters to resume when the event loop next has its turn.
    pub to_resume: RefCell<Vec<Key>>,
    /// A waiter is running inside the call that resumed it.
    pub is_resuming: Cell<bool>,
    pub is_open_swoole: Cell<bool>,
}

#[derive(Default)]
pub struct ChannelState {
    /// What was pushed and is still in the channel, for when the channel cannot be asked for it.
    pub mirror: RefCell<VecDeque<Connection>>,
    /// Rises at each push and pop, which shows that another task ran during a question.
    pub moves: Cell<u64>,
    pub is_hand_off_due: Cell<bool>,
    /// What a push is giving to a consumer, until that one runs.
    pub in_flight: RefCell<Option<Connection>>,
}

traces!(ChannelState { mirror });

//! A session that can be parked, on any server.

use std::any::Any;

use crate::engine::{Nanos, SECOND};
use crate::os::socket::Socket;

/// A parked session that takes longer to answer is replaced.
pub const LONGEST_SILENCE: Nanos = 3 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    /// Nothing is outstanding, and all was well.
    Good,
    Awaited,
    Bad,
}

/// It lasts as long as the session. While a handle has that, it holds only what was learnt at the login.
///
/// The background thread calls these methods too, so they never call PHP.
pub trait Session: Any + Send {
    /// Reads the answer to the reset or the ping, and waits for it until that time at most.
    fn answer(&mut self, deadline: Nanos) -> Answer;

    /// How long after the reset its answer stands in for a ping.
    fn trusted_for(&self) -> Nanos;

    /// Does not wait. False if it cannot be sent.
    fn ping(&mut self) -> bool;

    /// Returns the socket, on which the server will hang up.
    fn say_goodbye(self: Box<Self>) -> Option<Socket>;
}

//! What each kind of handle implements.

use std::os::fd::RawFd;

use crate::engine::{MILLISECOND, Nanos};
use crate::host::Ending;
use crate::zend::{Object, Outcome};

/// A session that takes longer to answer a ping, or a reset that nobody has waited for, counts as dead.
pub const LONGEST_SILENCE: Nanos = 2500 * MILLISECOND;

/// The methods take the handle because a backend keeps no reference to it. Each throws if it fails, whatever the driver's
/// error mode.
pub trait Backend {
    /// Notes how the handle and the session are, for resets to restore. With `must_clean` it undoes at once what they could
    /// not restore, so that no first borrower comes to count on it. One of the stages makes a round trip, because a proxy
    /// accepts logins while its server is down.
    fn set_up(&self, handle: &Object, stage: Stage, must_clean: bool) -> Outcome;

    /// Asks the server.
    fn check(&self, handle: &Object, check: Check) -> Outcome<bool>;

    fn reset(&self, handle: &Object, reset: Reset) -> Outcome<Report>;

    /// For a reset that is pending.
    fn finish_reset(&self, _handle: &Object) -> Outcome<Cleaned> {
        Ok(Cleaned::Wholly)
    }

    /// Runs no PHP code.
    fn condition(&self) -> Condition;

    /// Whether that has happened, as far as only the handle can tell. Nothing is sent.
    fn has_seen(&self, _handle: &Object, _event: Event) -> Outcome<bool> {
        Ok(false)
    }

    /// How another thread can end it while it is idle. `None` if none can.
    fn ending(&self) -> Option<Ending> {
        None
    }

    fn close(&self, _handle: &Object, _how: Close) -> Outcome {
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// `$open` has returned.
    Opened,
    /// `onConnect` has run too.
    Complete,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Check {
    Alive,
    Writable,
    /// It has the role that the set-up left it with. This is asked only of a session that is not to be cleaned.
    SameRole,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// Anything since the last reset that a reset would undo.
    Use,
    /// The server has refused a write, because it is read-only.
    ReadOnly,
}

/// How much a reset undoes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The unread results that would keep any other reset from finishing.
    Results,
    /// An open transaction. Nothing is sent if the driver knows that there is none.
    Transaction,
    /// That, and whatever else would change the next transaction, such as autocommit or a `WATCH`.
    Transactions,
    /// All that has happened since the set-up.
    Session,
}

#[derive(Clone, Copy)]
pub struct Reset {
    pub scope: Scope,
    /// Something else holds the handle or a statement of it, and may yet read a result.
    pub is_held: bool,
    /// The server's answer may be left for [`Backend::finish_reset`].
    pub may_return_early: bool,
}

impl Reset {
    /// For a session that nothing else holds. It waits for the server.
    pub fn of(scope: Scope) -> Self {
        Self { scope, is_held: false, may_return_early: false }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Cleaned {
    #[default]
    Wholly,
    /// The server's answer has not been read.
    Pending,
    /// The rest would destroy a result that its holder may still read.
    Partly,
    /// Only a new session will do.
    Impossible,
}

#[derive(Clone, Copy, Default)]
pub struct Report {
    pub cleaned: Cleaned,
    /// False if there was nothing to undo.
    pub was_used: bool,
    pub has_rolled_back: bool,
    /// Then a ping would add nothing.
    pub has_asked_server: bool,
    /// What `onConnect` did is gone too, and must be done again.
    pub needs_on_connect: bool,
}

impl Report {
    pub fn of(cleaned: Cleaned) -> Self {
        Self { cleaned, ..Self::default() }
    }
}

/// What the client's side knows of a session now.
#[derive(Clone, Copy, Default)]
pub struct Condition {
    pub socket: Option<RawFd>,
    pub is_dead: bool,
    /// The handle can no longer be followed: it has connected again by itself, or missed a reply.
    pub is_out_of_step: bool,
    /// The server takes no command until a result has been read.
    pub is_blocked_by_result: bool,
    /// The server may be running a query whose answer nobody has read.
    pub may_be_working: bool,
    /// A statement holds the connection below the handle, and not the handle.
    pub has_statements: bool,
    /// A result that is still held would keep other sessions from writing, but not this one.
    pub locks_others_out: bool,
    /// MySQL's autocommit is on.
    pub commits_each_statement: bool,
    /// Closing it would destroy the database.
    pub is_in_memory: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Close {
    /// As the application would.
    Politely,
    /// Ends the session under whoever still holds it, and never waits for the server.
    HangUp,
    /// Makes sure that freeing the handle waits for no answer.
    Abandon,
    /// The session has been ended behind the driver's back, and the driver is to send nothing more.
    WriteOff,
}

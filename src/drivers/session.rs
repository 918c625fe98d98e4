//! One open session, on any server.

use super::transaction::Transactional;
use crate::host::Ending;
use crate::zend::{ClientId, Object, Outcome};

/// How much a reset undoes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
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
    /// The server's answer may be left for [`Session::finish_reset`].
    pub may_return_early: bool,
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
}

impl Report {
    pub fn of(cleaned: Cleaned) -> Self {
        Self { cleaned, ..Self::default() }
    }
}

/// What a session has met that probably goes for the others to its server too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    Dead,
    ReadOnly,
}

/// The methods take the handle because a session keeps no reference to it. Each throws if it fails,
/// whatever the driver's error mode.
pub trait Session {
    /// Notes how the handle and the session were opened, for resets to restore. With `must_clean` it
    /// undoes at once what they could not restore, so that no first borrower comes to count on it.
    ///
    /// This or [`Self::seal_setup`] makes a round trip, because a proxy accepts logins while its server is down. A driver
    /// that can restore all of the set-up needs only that one.
    fn learn_setup(&self, _handle: &Object, _must_clean: bool) -> Outcome {
        Ok(())
    }

    /// The rest of the set-up has run.
    fn seal_setup(&self, _handle: &Object, _must_clean: bool) -> Outcome {
        Ok(())
    }

    /// Whether a reset also undoes what was done between those two, which must then be done again.
    fn forgets_late_setup(&self) -> bool {
        false
    }

    fn ping(&self, handle: &Object) -> Outcome;

    fn is_writable(&self, handle: &Object) -> Outcome<bool> {
        self.ping(handle).map(|()| true)
    }

    fn reset(&self, handle: &Object, reset: Reset) -> Outcome<Report>;

    /// Keeps the statements that exist now from sending anything, as a reset of the session does too.
    fn expire_statements(&self) {}

    /// For a reset that is pending.
    fn finish_reset(&self, _handle: &Object) -> Outcome<Cleaned> {
        Ok(Cleaned::Wholly)
    }

    /// Whether the handle has been used since [`Self::forget_use`]. Nothing is sent.
    fn was_used(&self, handle: &Object) -> Outcome<bool>;

    fn forget_use(&self) {}

    /// Whether the session has another role than the set-up left it with, if it was not to be cleaned.
    fn has_changed_role(&self, _handle: &Object) -> Outcome<bool> {
        Ok(false)
    }

    /// Whether the handle can no longer be followed: it has connected again by itself, or missed a reply.
    fn is_out_of_step(&self) -> bool {
        false
    }

    /// Whether a result that is still held would keep other sessions from writing, but not this one.
    fn locks_others_out(&self) -> bool {
        false
    }

    /// Whether the server takes no command until a result has been read.
    fn is_blocked_by_result(&self) -> bool {
        false
    }

    /// Gives up the results that keep a reset from finishing.
    fn abandon_results(&self, _handle: &Object) -> Outcome {
        Ok(())
    }

    /// Whether anything holds the session, given that many references to its handle. Runs no PHP code.
    fn is_held(&self, references: usize) -> bool {
        references > 0
    }

    /// Nothing is sent.
    fn trouble(&self, _handle: &Object) -> Outcome<Option<Trouble>> {
        Ok(None)
    }

    /// Whether closing it would destroy the database.
    fn is_in_memory(&self) -> bool {
        false
    }

    fn has_socket(&self) -> bool {
        true
    }

    /// False for a mock, which tests hold and hand out again as they please.
    fn is_real(&self) -> bool {
        true
    }

    /// Ends the session under whoever still holds it, and never waits for the server.
    fn hang_up(&self, _handle: &Object) -> Outcome {
        Ok(())
    }

    /// How another thread can end it while it is idle. `None` if none can.
    fn ending(&self) -> Option<Ending> {
        (!self.has_socket() && !self.is_in_memory()).then(Ending::default)
    }

    /// That thread has done so, and the driver is to send nothing more.
    fn write_off(&self) {}

    /// `None` for a driver whose sessions are never reused.
    fn client(&self) -> Option<ClientId> {
        None
    }

    /// Makes sure that freeing the handle waits for no answer.
    fn abandon(&self, _handle: &Object) -> Outcome {
        Ok(())
    }

    /// For a handle that has a way to be closed.
    fn close(&self, _handle: &Object) -> Outcome {
        Ok(())
    }

    /// `None` unless it speaks SQL.
    fn transactions(&self) -> Option<&dyn Transactional> {
        None
    }
}

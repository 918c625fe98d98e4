//! What a session's traffic has shown about it.
//!
//! A sign can be a reason to close a session, and its absence is never proof that one is clean. Text that only looks like
//! such SQL, in a string or a comment, costs no more than a new session or a round trip.

use regex::bytes::RegexSet;

use super::{Answer, Unfit};

/// A client's and a server's buffers keep the size of their largest message.
pub const LARGE_MESSAGE: usize = 4 << 20;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Signs: u16 {
        /// Any command but the freeing of a statement.
        const USED = 1;
        /// Something that no reset undoes.
        const LASTING = 1 << 1;
        /// No reset undoes this either, but a set-up may do it again.
        const LIBRARY = 1 << 2;
        const CUSTOM_SETTING = 1 << 3;
        /// A lock that outlasts its transaction.
        const LOCK = 1 << 4;
        /// Statements whose text cannot be seen, or XA's.
        const HIDDEN_SQL = 1 << 5;
        /// A function or a type may have been defined.
        const DEFINITION = 1 << 6;
        const LARGE_MESSAGE = 1 << 7;
        /// The server has refused a write, because it is read-only.
        const READ_ONLY = 1 << 8;
        /// It has changed users, rights, databases or global settings, or has ended sessions.
        const ADMINISTRATION = 1 << 9;
        /// It has changed its user, or has connected again.
        const RELOGGED = 1 << 10;
        /// A statement that a pooler still knows by its name.
        const NAMED_STATEMENT = 1 << 11;
        /// A cursor that its holder may still read, and that the reset is to leave open.
        const HELD_CURSOR = 1 << 12;
        /// The application frees prepared statements by itself, or names those of PDO.
        const OWN_STATEMENTS = 1 << 13;
    }
}

impl Signs {
    /// The reasons to close a session that hold on any server.
    pub(super) fn allow_reset(self) -> Answer {
        let reasons = [
            (Self::RELOGGED, Unfit::Relogged),
            (Self::READ_ONLY, Unfit::ReadOnly),
            (Self::LASTING | Self::LIBRARY, Unfit::Lasting),
            (Self::LARGE_MESSAGE, Unfit::LargeMessage),
        ];
        match reasons.into_iter().find(|(signs, _)| self.intersects(*signs)) {
            Some((_, unfit)) => Err(unfit.into()),
            None => Ok(()),
        }
    }
}

/// Finds signs in SQL, in one pass.
pub(super) struct Patterns {
    set: RegexSet,
    signs: Vec<Signs>,
}

impl Patterns {
    /// In a pattern, a space stands for any blanks and comments, and letter case does not matter.
    pub fn new(patterns: &[(Signs, &str)]) -> Self {
        let expand =
            |(_, pattern): &(_, &str)| format!("(?is-u){}", pattern.replace(' ', r"(?:\s|/\*.*?\*/|--[^\n]*\n)+"));
        let set = RegexSet::new(patterns.iter().map(expand)).expect("the patterns are constants");
        Self { set, signs: patterns.iter().map(|(signs, _)| *signs).collect() }
    }

    pub fn find(&self, sql: &[u8]) -> Signs {
        let size = if sql.len() >= LARGE_MESSAGE { Signs::LARGE_MESSAGE } else { Signs::empty() };
        // Most SQL has no sign, and asking only that is several times as fast.
        let matches = self.set.is_match(sql).then(|| self.set.matches(sql));
        matches.into_iter().flatten().fold(Signs::USED | size, |found, index| found | self.signs[index])
    }
}

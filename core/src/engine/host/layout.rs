//! Where things stand in the file, in 64-bit words: a header, and then the records.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::Memory;
use crate::engine::{Breaker, MILLISECOND, Nanos};

pub const VERSION: u8 = 1;
pub const MAX_RECORDS: usize = 4096;
pub const MAX_LIMIT: i64 = 65_535;
pub(super) const RECORD_WORDS: usize = 64;
pub const WORDS: usize = (1 + MAX_RECORDS) * RECORD_WORDS;

/// A waiter that has not looked for this long is stopped or dead, and is passed over.
const FRESH_FOR: Nanos = 300 * MILLISECOND;
const MAGIC: [u8; 8] = [b'W', b'W', b'P', b'O', b'O', b'L', 0, VERSION];

#[derive(Clone, Copy)]
pub(super) enum Header {
    Format,
    /// No record from here on has ever been used.
    RecordsUsed,
    /// Zero if nobody waits for a place, which spares a release the scan.
    IsAnybodyWaiting,
    Breaker,
    FirstFailure,
    LastLimit,
    /// How many places are kept for workers that hold one and wait for another, and until when.
    Reserve,
    ReserveEnds,
    /// The probe that a record has claimed last.
    Probe,
    /// Changes whenever a place begins to move from one record to another.
    Moves,
    /// What an operator has last ordered for this server.
    Flushed,
    Paused,
    /// Changes whenever a session that reuse had kept has ended.
    Closed,
    /// The login that the server has last refused a write for being read-only, and when.
    Retired,
    /// When a connect last found a session.
    Reused,
    /// When a session was last parked that cannot move.
    Encrypted,
    /// The first of the words that say which logins are not to be parked.
    Bans,
    /// The first of the counts of sessions that were not parked.
    NotParked = 32,
}

#[derive(Clone, Copy)]
pub(super) enum Field {
    /// A generation above 32 bits of places held.
    Places,
    /// Tells processes apart. Zero while no pool uses the record.
    Process,
    /// How many more places it waits for.
    Wanted,
    /// Its place in line: a time, and the earliest goes first.
    Ticket,
    /// When it last showed that it still waits.
    Refreshed,
    Limit,
    /// Idle connections above 32 bits of borrowed ones.
    Use,
    Total,
    Waiting,
    MaxSize,
    MinSize,
    /// The record's generation, above 32 bits of places that its process holds while it blocks for another.
    Blocked,
    /// The last probe that the pool has begun.
    Probe,
    /// When its newest parked session was parked. Only a hint, which an earlier release leaves as it finds it.
    Parked,
    ConnectNanoseconds,
    WaitNanoseconds,
    /// The first of the counters.
    Borrows,
    /// The record's generation if its process can hand sessions over, above 32 bits of the last flush that it has obeyed.
    Peer = 55,
    /// The tag of the login that it waits for, above 32 bits that change to wake it.
    Wish,
    /// The tags of up to four parked sessions that others may take, 16 bits each.
    Offers,
}

pub(super) fn header(memory: &impl Memory, word: Header) -> &AtomicU64 {
    memory.word(word as usize)
}

pub(super) struct Record<'a, M> {
    pub memory: &'a M,
    pub index: usize,
}

impl<'a, M: Memory> Record<'a, M> {
    pub fn all(memory: &'a M) -> impl Iterator<Item = Self> {
        let used = header(memory, Header::RecordsUsed).load(SeqCst).min(MAX_RECORDS as u64);
        (0..used as usize).map(move |index| Self { memory, index })
    }

    #[inline(always)]
    pub fn word(&self, field: Field) -> &'a AtomicU64 {
        self.memory.word((1 + self.index) * RECORD_WORDS + field as usize)
    }

    pub fn counter(&self, number: usize) -> &'a AtomicU64 {
        self.memory.word((1 + self.index) * RECORD_WORDS + Field::Borrows as usize + number)
    }

    /// Never negative.
    pub fn get(&self, field: Field) -> i64 {
        as_count(self.word(field).load(SeqCst))
    }

    pub fn set(&self, field: Field, value: i64) {
        self.word(field).store(value.max(0) as u64, SeqCst);
    }

    pub fn held(&self) -> i64 {
        (self.word(Field::Places).load(SeqCst) as u32).into()
    }

    pub fn idle(&self) -> i64 {
        (self.word(Field::Use).load(SeqCst) >> 32) as i64
    }

    /// An earlier release leaves this word as it finds it, so it counts only with the record's generation.
    pub fn blocked_with(&self) -> i64 {
        let word = self.word(Field::Blocked).load(SeqCst);
        if word >> 32 == self.word(Field::Places).load(SeqCst) >> 32 { (word as u32).into() } else { 0 }
    }

    /// Whether its process answers calls. An earlier release leaves this word, and the two after it, as it finds them.
    pub fn is_peer(&self) -> bool {
        self.word(Field::Peer).load(SeqCst) >> 32 == self.word(Field::Places).load(SeqCst) >> 32
    }

    /// It may have been refreshed since `now` was read.
    pub fn waits_for_place(&self, now: Nanos) -> bool {
        self.get(Field::Wanted) > 0 && now.abs_diff(self.get(Field::Refreshed)) < FRESH_FOR as u64
    }

    pub fn is_alive(&self) -> bool {
        self.memory.is_locked(locks_of(self.index)[1])
    }

    /// True if it has taken back any places. A new owner has another generation, so the exchange cannot touch its own.
    pub fn reap_if_dead(&self) -> bool {
        let places = self.word(Field::Places).load(SeqCst);
        places as u32 > 0
            && !self.is_alive()
            && self.word(Field::Places).compare_exchange(places, places >> 32 << 32, SeqCst, SeqCst).is_ok()
    }
}

/// Whoever has the first may write the record. The second says that it lives, and is taken only once
/// the last owner's figures are cleared, so that those never pass for a living pool's.
pub fn locks_of(record: usize) -> [usize; 2] {
    [2 * record, 2 * record + 1]
}

pub(super) fn as_count(word: u64) -> i64 {
    word.min(i64::MAX as u64) as i64
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Ours,
    /// New, or wiped: anybody may stamp it.
    Blank,
    OtherVersion(u8),
    Unknown,
}

impl Format {
    pub fn of(first_bytes: [u8; 8]) -> Self {
        match first_bytes {
            MAGIC => Self::Ours,
            [0, 0, 0, 0, 0, 0, 0, 0] => Self::Blank,
            [.., version] if first_bytes[..7] == MAGIC[..7] => Self::OtherVersion(version),
            _ => Self::Unknown,
        }
    }

    /// The error ends a sentence about a file that this release must leave alone.
    pub fn accepted(self) -> Result<Self, String> {
        match self {
            Self::Ours | Self::Blank => Ok(self),
            Self::OtherVersion(other) => {
                Err(format!("has format version {other}, and this release knows only {VERSION}"))
            }
            Self::Unknown => Err("is of an unknown format".into()),
        }
    }
}

/// Makes a blank file ours, and says what the file is then.
pub fn stamp_format(memory: &impl Memory) -> Format {
    let stamped = header(memory, Header::Format).compare_exchange(0, u64::from_ne_bytes(MAGIC), SeqCst, SeqCst);
    stamped.map_or_else(|found| Format::of(found.to_ne_bytes()), |_| Format::Ours)
}

pub fn has_format(memory: &impl Memory) -> bool {
    header(memory, Header::Format).load(SeqCst).to_ne_bytes() == MAGIC
}

pub fn breaker(memory: &impl Memory) -> Breaker<'_> {
    let (state, first_failure) = (header(memory, Header::Breaker), header(memory, Header::FirstFailure));
    Breaker { state, first_failure, probe_notes: None }
}

/// The last word of a record, which is always zero.
pub(super) fn last_word_of(record: usize) -> usize {
    (2 + record) * RECORD_WORDS - 1
}

/// With the header, given what that says of the records.
pub fn words_in_use(records_used: u64) -> usize {
    (1 + records_used.min(MAX_RECORDS as u64) as usize) * RECORD_WORDS
}

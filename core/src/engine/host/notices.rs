//! What the workers that reuse one server's sessions tell each other, in the header of its file.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::Memory;
use super::layout::{Header, as_count, header};
use super::offers::Tag;
use crate::engine::{MILLISECOND, Nanos, SECOND};

/// The words that the command writes, by their index in the file.
pub const FLUSHED: usize = Header::Flushed as usize;
pub const PAUSED: usize = Header::Paused as usize;
pub const BANS: Range<usize> = Header::Bans as usize..Header::NotParked as usize;

pub const LONGEST_BAN: Nanos = 3600 * SECOND;
pub const MOST_REASONS: usize = 32;

/// A word about one login: its tag, a reason, and 40 bits of a time in milliseconds.
struct Notice {
    tag: Tag,
    reason: u8,
    time: Nanos,
}

impl Notice {
    fn read(word: &AtomicU64) -> Self {
        let word = word.load(SeqCst);
        Self { tag: (word >> 48) as Tag, reason: (word >> 40) as u8, time: (word << 24 >> 24) as Nanos * MILLISECOND }
    }

    fn write(&self, word: &AtomicU64) {
        let time = (self.time / MILLISECOND) as u64;
        word.store(u64::from(self.tag) << 48 | u64::from(self.reason) << 40 | time << 24 >> 24, SeqCst);
    }
}

fn bans(memory: &impl Memory) -> impl Iterator<Item = &AtomicU64> {
    BANS.map(|index| memory.word(index))
}

/// Only a damaged file, or one from before the host's start, has a later time.
fn lasts(ban: &Notice, now: Nanos) -> bool {
    (now..=now + LONGEST_BAN).contains(&ban.time)
}

/// Spares every worker finding out again that the sessions of this login cannot be parked.
pub fn ban(memory: &impl Memory, tag: Tag, reason: u8, until: Nanos, now: Nanos) {
    let worth = |word: &&AtomicU64| match Notice::read(word) {
        ban if ban.tag == tag => -1,
        ban if lasts(&ban, now) => ban.time,
        _ => 0,
    };
    Notice { tag, reason, time: until }.write(bans(memory).min_by_key(worth).expect("there are some"));
}

pub fn reason_of_ban(memory: &impl Memory, tag: Tag, now: Nanos) -> Option<u8> {
    bans(memory).map(Notice::read).find(|ban| ban.tag == tag && lasts(ban, now)).map(|ban| ban.reason)
}

/// After a failover, a new session would reach another server than those that this login has now.
pub fn retire(memory: &impl Memory, tag: Tag, now: Nanos) {
    Notice { tag, reason: 0, time: now + MILLISECOND }.write(header(memory, Header::Retired));
}

pub fn is_retired(memory: &impl Memory, tag: Tag, opened: Nanos, now: Nanos) -> bool {
    let retired = Notice::read(header(memory, Header::Retired));
    retired.tag == tag && (opened..=now + MILLISECOND).contains(&retired.time)
}

#[derive(Clone, Copy)]
pub enum Event {
    Reuse = Header::Reused as isize,
    EncryptedSessionParked = Header::Encrypted as isize,
}

impl Event {
    /// It is written seldom, because every worker reads the words beside it.
    pub fn note(self, memory: &impl Memory, now: Nanos) {
        if !self.was_within(memory, SECOND / 2, now) {
            memory.word(self as usize).store(now as u64, SeqCst);
        }
    }

    pub fn was_within(self, memory: &impl Memory, time: Nanos, now: Nanos) -> bool {
        let then = as_count(memory.word(self as usize).load(SeqCst));
        then != 0 && then.abs_diff(now) < time as u64
    }
}

pub fn note_closed(memory: &impl Memory) {
    header(memory, Header::Closed).fetch_add(1, SeqCst);
}

/// Changes with each [`note_closed`].
pub fn closings(memory: &impl Memory) -> u64 {
    header(memory, Header::Closed).load(SeqCst)
}

/// `reason` is below [`MOST_REASONS`].
pub fn count_not_parked(memory: &impl Memory, reason: u8) {
    memory.word(Header::NotParked as usize + usize::from(reason)).fetch_add(1, SeqCst);
}

pub fn not_parked(memory: &impl Memory, reason: u8) -> i64 {
    as_count(memory.word(Header::NotParked as usize + usize::from(reason)).load(SeqCst))
}

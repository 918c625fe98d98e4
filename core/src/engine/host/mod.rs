//! The protocol between the pools of one name on one host. `docs/host-file.md` describes the file.
//!
//! Each pool has a record, and totals are sums. Every step is one atomic operation, and nothing is
//! ever locked against another pool, so a worker may stop or die between any two.

mod blocked;
mod layout;
mod line;
pub mod notices;
pub mod offers;
mod records;
mod seat;
mod totals;

use std::sync::atomic::AtomicU64;

pub use blocked::completes_deadlock;
pub use layout::{Format, MAX_LIMIT, MAX_RECORDS, WORDS, has_format, locks_of, stamp_format, words_in_use};
pub use line::Line;
pub use records::{NoRecord, occupy, uses_places, vacate, wipe};
pub use seat::{Holdings, Seat};
pub use totals::{places_by_record, totals};
#[cfg(test)]
pub use {layout::VERSION, line::Pressure};

/// The shared file. Any word may hold anything.
pub trait Memory {
    /// `index` is below [`WORDS`].
    fn word(&self, index: usize) -> &AtomicU64;

    /// Makes sure that the page of this word, which is zero, can be touched. False if there is no room for it.
    fn make_room_for(&self, _index: usize) -> bool {
        true
    }

    /// Takes a lock that nobody holds, not even this process. It lasts until the process ends.
    fn try_lock(&self, byte: usize) -> bool;

    fn is_locked(&self, byte: usize) -> bool;
}

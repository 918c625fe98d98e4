//! Remembers look-ups in the engine's tables for the length of a request.

use std::cell::Cell;
use std::ptr::NonNull;

const BITS: u32 = 8;

/// Maps a pair of addresses to a pointer. A new entry evicts whichever had its place.
pub(super) struct Memo([Cell<Entry>; 1 << BITS]);

#[derive(Clone, Copy, Default)]
struct Entry {
    key: (usize, usize),
    value: *mut (),
}

impl Default for Memo {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Cell::default()))
    }
}

impl Memo {
    /// `owner` and `subject` last the whole request, and the pair always stands for the same `T`. A
    /// look-up that finds nothing is not remembered.
    #[inline(always)]
    pub fn get<A, B, T>(
        &self,
        owner: *const A,
        subject: *const B,
        look_up: impl FnOnce() -> Option<NonNull<T>>,
    ) -> Option<NonNull<T>> {
        let key = (owner.addr(), subject.addr());
        let hash = (key.0 ^ key.1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BITS);
        let entry = &self.0[hash];
        if entry.get().key != key {
            std::hint::cold_path();
            entry.set(Entry { key, value: look_up()?.as_ptr().cast() });
        }
        NonNull::new(entry.get().value.cast())
    }

    pub fn clear(&self) {
        self.0.iter().for_each(|entry| entry.set(Entry::default()));
    }
}

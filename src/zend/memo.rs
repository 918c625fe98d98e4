//! Remembers look-ups in the engine's tables for the length of a request.

use std::cell::Cell;
use std::ptr::NonNull;

const BITS: u32 = 7;

/// Maps a pair of addresses to a pointer. Two pairs can share a place, and a third evicts the older.
pub(super) struct Memo([[Cell<Entry>; 2]; 1 << BITS]);

#[derive(Clone, Copy, Default)]
struct Entry {
    key: (usize, usize),
    value: *mut (),
}

impl Default for Memo {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Default::default()))
    }
}

impl Memo {
    /// `owner` and `subject` last the whole request, and the pair always stands for the same `T`. A
    /// look-up that finds nothing is not remembered.
    #[inline]
    pub fn get<A, B, T>(
        &self,
        owner: *const A,
        subject: *const B,
        look_up: impl FnOnce() -> Option<NonNull<T>>,
    ) -> Option<NonNull<T>> {
        let key = (owner.addr(), subject.addr());
        let hash = (key.0 ^ key.1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BITS);
        let [newer, older] = &self.0[hash];
        if let Some(entry) = [newer, older].into_iter().find(|entry| entry.get().key == key) {
            return NonNull::new(entry.get().value.cast());
        }
        std::hint::cold_path();
        let value = look_up()?;
        older.set(newer.replace(Entry { key, value: value.as_ptr().cast() }));
        Some(value)
    }

    pub fn clear(&self) {
        self.0.iter().flatten().for_each(|entry| entry.set(Entry::default()));
    }
}

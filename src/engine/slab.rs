//! A vector with stable keys. A key outlives its value harmlessly: it just finds nothing.

use std::num::NonZeroU64;

/// A generation, which is never zero, above an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(NonZeroU64);

impl Key {
    fn new(index: u32, generation: u32) -> Self {
        Self::from_bits(u64::from(generation) << 32 | u64::from(index)).expect("generations start at one")
    }

    pub fn to_bits(self) -> u64 {
        self.0.get()
    }

    pub fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.0.get() as u32 as usize
    }

    #[inline(always)]
    fn generation(self) -> u32 {
        (self.0.get() >> 32) as u32
    }
}

struct Entry<T> {
    /// Its value's. A vacant entry has the next value's generation, and the next vacant index.
    key: Key,
    value: Option<T>,
}

const NO_VACANCY: u32 = u32::MAX;

pub struct Slab<T> {
    entries: Vec<Entry<T>>,
    first_vacant: u32,
    len: u32,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), first_vacant: NO_VACANCY, len: 0 }
    }
}

impl<T> Slab<T> {
    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn insert(&mut self, value: T) -> Key {
        if self.first_vacant == NO_VACANCY {
            self.first_vacant = self.entries.len() as u32;
            self.entries.push(Entry { key: Key::new(NO_VACANCY, 1), value: None });
        }
        let entry = &mut self.entries[self.first_vacant as usize];
        let index = std::mem::replace(&mut self.first_vacant, entry.key.index() as u32);
        *entry = Entry { key: Key::new(index, entry.key.generation()), value: Some(value) };
        self.len += 1;
        entry.key
    }

    pub fn remove(&mut self, key: Key) -> Option<T> {
        self.get(key)?;
        let entry = &mut self.entries[key.index()];
        entry.key = Key::new(self.first_vacant, key.generation().checked_add(1).unwrap_or(1));
        self.first_vacant = key.index() as u32;
        self.len -= 1;
        entry.value.take()
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<&T> {
        match self.entries.get(key.index()) {
            Some(Entry { key: current, value: Some(value) }) if *current == key => Some(value),
            _ => gone(),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        match self.entries.get_mut(key.index()) {
            Some(Entry { key: current, value: Some(value) }) if *current == key => Some(value),
            _ => gone(),
        }
    }

    /// The key that follows `after`, so that a walk can go on while values come and go.
    pub fn next_key(&self, after: Option<Key>) -> Option<Key> {
        let start = after.map_or(0, |key| key.index() + 1);
        self.entries.iter().skip(start).find(|entry| entry.value.is_some()).map(|entry| entry.key)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().filter_map(|entry| entry.value.as_ref())
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.iter_mut().filter_map(|e| e.value.as_mut())
    }
}

#[cold]
fn gone<T>() -> Option<T> {
    None
}

//! Values under keys that are never reused.
//!
//! The slotmap crate allocates while it is new, as the data of a PHP object must not, and working
//! around that costs a warm borrow 2%.

use std::num::NonZeroU32;

/// A key outlives its value harmlessly: it just finds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    index: u32,
    version: NonZeroU32,
}

pub struct Keyed<T> {
    entries: Vec<(NonZeroU32, Option<T>)>,
    vacant: Vec<u32>,
}

impl<T> Default for Keyed<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), vacant: Vec::new() }
    }
}

impl<T> Keyed<T> {
    pub fn insert(&mut self, value: T) -> Key {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.entries.push((NonZeroU32::MIN, None));
            self.entries.len() as u32 - 1
        });
        let entry = &mut self.entries[index as usize];
        entry.1 = Some(value);
        Key { index, version: entry.0 }
    }

    pub fn remove(&mut self, key: Key) -> Option<T> {
        self.get(key)?;
        let (version, value) = &mut self.entries[key.index as usize];
        // An entry that has run out of versions is not used again.
        if let Some(next) = version.checked_add(1) {
            *version = next;
            self.vacant.push(key.index);
        }
        value.take()
    }

    pub fn get(&self, key: Key) -> Option<&T> {
        let (version, value) = self.entries.get(key.index as usize)?;
        if *version == key.version { value.as_ref() } else { None }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        let (version, value) = self.entries.get_mut(key.index as usize)?;
        if *version == key.version { value.as_mut() } else { None }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> + Clone {
        (0..)
            .zip(&self.entries)
            .filter_map(|(index, (version, value))| Some((Key { index, version: *version }, value.as_ref()?)))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.iter_mut().filter_map(|(_, value)| value.as_mut())
    }

    /// Old keys go on finding nothing.
    pub fn drain(&mut self) -> Vec<T> {
        let keys: Vec<_> = self.iter().map(|(key, _)| key).collect();
        keys.into_iter().filter_map(|key| self.remove(key)).collect()
    }
}

//! A `SlotMap` that allocates nothing while it is new, as the data of a PHP object must not.

use slotmap::SlotMap;

slotmap::new_key_type! {
    /// A key outlives its value harmlessly: it just finds nothing.
    pub struct Key;
}

pub struct Keyed<T>(Option<SlotMap<Key, T>>);

impl<T> Default for Keyed<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Keyed<T> {
    pub fn insert(&mut self, value: T) -> Key {
        self.0.get_or_insert_with(|| SlotMap::with_capacity_and_key(1)).insert(value)
    }

    pub fn remove(&mut self, key: Key) -> Option<T> {
        self.0.as_mut()?.remove(key)
    }

    pub fn get(&self, key: Key) -> Option<&T> {
        self.0.as_ref()?.get(key)
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.0.as_mut()?.get_mut(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> + Clone {
        self.0.iter().flatten()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flat_map(SlotMap::values_mut)
    }

    /// Old keys go on finding nothing.
    pub fn drain(&mut self) -> Vec<T> {
        self.0.iter_mut().flat_map(SlotMap::drain).map(|(_, value)| value).collect()
    }
}

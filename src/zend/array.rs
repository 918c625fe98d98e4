//! Building PHP arrays, and walking them.

use std::ptr::NonNull;

use super::sys::{self, HashTable, Raw};
use super::{Text, Value};

/// An array under construction. Nobody else can see it, so it needs no copy on write.
#[derive(derive_more::Into)]
pub struct Array(Value);

impl Default for Array {
    fn default() -> Self {
        // SAFETY: the engine returns a new array with one count.
        Self(unsafe { Value::from_counted(sys::IS_ARRAY_EX, sys::_zend_new_array(0)) })
    }
}

impl Array {
    pub fn of<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let mut array = Self::default();
        for (key, value) in entries {
            array.insert(&Text::new(key), value);
        }
        array
    }

    pub(super) fn as_ptr(&self) -> *mut HashTable {
        self.0.pointer(sys::IS_ARRAY).expect("made as an array")
    }

    pub fn push(&mut self, value: impl Into<Value>) {
        let mut raw = value.into().into_raw();
        // SAFETY: the array is ours alone, and takes over the value's count.
        unsafe { sys::zend_hash_next_index_insert(self.as_ptr(), &raw mut raw) };
    }

    pub fn insert_at(&mut self, index: i64, value: Value) {
        let mut raw = value.into_raw();
        // SAFETY: the array is ours alone, and takes over the value's count.
        unsafe { sys::zend_hash_index_update(self.as_ptr(), index as u64, &raw mut raw) };
    }

    /// The key stays a string even if it looks like a number.
    pub fn insert(&mut self, key: &Text, value: Value) {
        let mut raw = value.into_raw();
        // SAFETY: the array is ours alone, takes over the value's count, and counts the key itself.
        unsafe { sys::zend_hash_update(self.as_ptr(), key.as_ptr(), &raw mut raw) };
    }
}

impl<T: Into<Value>> FromIterator<T> for Array {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut array = Self::default();
        values.into_iter().for_each(|value| array.push(value));
        array
    }
}

/// Where each value of a table is, with the engine's position of it. No count is taken, so the collector cannot start.
///
/// # Safety
/// `table` is null, or stays live and unchanged during the walk.
pub(super) unsafe fn walk(table: *mut HashTable) -> impl Iterator<Item = (*mut Raw, u32)> {
    let mut next = 0;
    // SAFETY: the engine checks the position, and returns null past the end.
    std::iter::from_fn(move || unsafe {
        let (position, place) =
            (next, sys::zend_hash_get_current_data_ex(NonNull::new(table)?.as_ptr(), &raw mut next));
        sys::zend_hash_move_forward_ex(table, &raw mut next);
        (!place.is_null()).then_some((place, position))
    })
}

impl Value {
    /// The keys and values of an array. Anything else has none.
    pub fn entries(&self) -> impl Iterator<Item = (Self, Self)> {
        let table = self.pointer(sys::IS_ARRAY).unwrap_or_default();
        // SAFETY: `self` holds a count, so userland copies the array before it changes it.
        unsafe {
            walk(table).map(move |(place, mut position)| {
                let mut key = Self::UNDEFINED;
                sys::zend_hash_get_current_key_zval_ex(table, key.as_mut_ptr(), &raw mut position);
                (key, Self::copy_of(place))
            })
        }
    }

    /// How many of an array's values are that object.
    pub(super) fn count_of(&self, object: super::ObjectId) -> usize {
        // SAFETY: as in `entries`, and nothing runs while a value is borrowed.
        unsafe {
            let values = walk(self.pointer(sys::IS_ARRAY).unwrap_or_default()).map(|(place, _)| &*place.cast::<Self>());
            values.filter(|value| value.as_object().is_some_and(|other| other.id() == object)).count()
        }
    }

    pub fn entry(&self, key: &str) -> Option<Self> {
        let table = self.pointer::<HashTable>(sys::IS_ARRAY)?;
        // SAFETY: `self` keeps the array alive, and the value is copied at once.
        unsafe {
            let place = sys::zend_hash_str_find(table, key.as_ptr().cast(), key.len());
            Some(Self::copy_of(place.as_ref()?))
        }
    }
}

//! Building PHP arrays, and walking them.

use super::sys::{self, HashTable, Raw};
use super::{Text, Value};

/// An array under construction. Nobody else can see it, so it needs no copy on write.
pub struct Array(Value);

impl Default for Array {
    fn default() -> Self {
        // SAFETY: the engine returns a new array with one count.
        Self(unsafe { Value::from_counted(sys::IS_ARRAY_EX, sys::_zend_new_array(0)) })
    }
}

impl Array {
    pub fn of<const N: usize>(entries: [(&str, Value); N]) -> Self {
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
        unsafe { sys::zend_hash_next_index_insert(self.as_ptr(), (&raw mut raw).cast()) };
    }

    pub fn insert_at(&mut self, index: i64, value: Value) {
        let mut raw = value.into_raw();
        // SAFETY: the array is ours alone, and takes over the value's count.
        unsafe { sys::zend_hash_index_update(self.as_ptr(), index as u64, (&raw mut raw).cast()) };
    }

    /// The key stays a string even if it looks like a number.
    pub fn insert(&mut self, key: &Text, value: Value) {
        let mut raw = value.into_raw();
        // SAFETY: the array is ours alone, takes over the value's count, and counts the key itself.
        unsafe { sys::zend_hash_update(self.as_ptr(), key.as_ptr(), (&raw mut raw).cast()) };
    }
}

impl<T: Into<Value>> FromIterator<T> for Array {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut array = Self::default();
        values.into_iter().for_each(|value| array.push(value));
        array
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        array.0
    }
}

impl Value {
    /// The keys and values of an array. Anything else has none.
    pub fn entries(&self) -> impl Iterator<Item = (Self, Self)> {
        let mut position = 0;
        std::iter::from_fn(move || {
            let table = self.pointer::<HashTable>(sys::IS_ARRAY)?;
            let mut key = Self::UNDEFINED;
            // SAFETY: `self` holds a count, so userland copies the array before it changes it. The
            // engine checks the position, and returns null past the end.
            unsafe {
                let place = sys::zend_hash_get_current_data_ex(table, &raw mut position);
                let value = Self::copy_of(place.cast::<Raw>().as_ref()?);
                let key_place = key.as_mut_ptr().cast();
                sys::zend_hash_get_current_key_zval_ex(table, key_place, &raw mut position);
                sys::zend_hash_move_forward_ex(table, &raw mut position);
                Some((key, value))
            }
        })
    }

    /// How many of an array's values are that object. It takes no count, so it cannot start the collector.
    #[cfg(pdo)]
    pub(super) fn count_of(&self, object: super::ObjectId) -> usize {
        let (Some(table), mut position, mut count) = (self.pointer::<HashTable>(sys::IS_ARRAY), 0, 0) else { return 0 };
        // SAFETY: as in `entries`, and nothing runs while a value is borrowed.
        unsafe {
            while let Some(value) = sys::zend_hash_get_current_data_ex(table, &raw mut position).cast::<Self>().as_ref()
            {
                count += usize::from(value.as_object().is_some_and(|other| other.id() == object));
                sys::zend_hash_move_forward_ex(table, &raw mut position);
            }
        }
        count
    }

    pub fn entry(&self, key: &str) -> Option<Self> {
        let table = self.pointer::<HashTable>(sys::IS_ARRAY)?;
        // SAFETY: `self` keeps the array alive, and the value is copied at once.
        unsafe {
            let place = sys::zend_hash_str_find(table, key.as_ptr().cast(), key.len());
            Some(Self::copy_of(place.cast::<Raw>().as_ref()?))
        }
    }
}

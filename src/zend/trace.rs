//! Shows the cycle collector the objects that native data holds.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, VecDeque};

use super::sys::{self, Raw};
use super::{Object, Value};

pub struct Tracer(pub(super) *mut sys::zend_get_gc_buffer);

/// Write `traces!(Type { fields })` for this.
///
/// # Safety
/// `trace` shows only counts that `self` owns, each at most once, and the same ones at every call
/// while `self` is unchanged. Leaving one out is safe: it is then never taken for garbage.
pub unsafe trait Trace {
    fn trace(&self, tracer: &mut Tracer);
}

/// Implements [`Trace`] over the named fields of a struct.
macro_rules! traces {
    ($owner:ty { $($field:ident),* }) => {
        #[allow(unsafe_code)]
        // SAFETY: a struct owns its fields, and a pattern cannot name one twice.
        unsafe impl $crate::zend::Trace for $owner {
            fn trace(&self, _tracer: &mut $crate::zend::Tracer) {
                let Self { $($field,)* .. } = self;
                $($crate::zend::Trace::trace($field, _tracer);)*
            }
        }
    };
}

pub(crate) use traces;

impl Tracer {
    /// For `work` that asks other objects what they hold, which they write into this same buffer.
    pub(super) fn preserved<T>(&mut self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the buffer is the engine's, and has values from its start to its cursor.
        let so_far: Vec<_> = unsafe {
            (0..((*self.0).cur.addr() - (*self.0).start.addr()) / size_of::<Raw>())
                .map(|at| *(*self.0).start.add(at))
                .collect()
        };
        let result = work();
        // SAFETY: this only empties the buffer.
        self.0 = unsafe { sys::zend_get_gc_buffer_create() };
        so_far.into_iter().for_each(|raw| self.add(raw));
        result
    }

    pub(super) fn add(&mut self, raw: Raw) {
        // SAFETY: the buffer is the engine's, and has room after it has grown.
        unsafe {
            if (*self.0).cur == (*self.0).end {
                sys::zend_get_gc_buffer_grow(self.0);
            }
            (*self.0).cur.write(raw);
            (*self.0).cur = (*self.0).cur.add(1);
        }
    }
}

// SAFETY: an `Object` owns one count.
unsafe impl Trace for Object {
    fn trace(&self, tracer: &mut Tracer) {
        // SAFETY: the buffer only borrows the object, so the count is taken straight back.
        tracer.add(unsafe { Value::from_counted(sys::IS_OBJECT_EX, self.as_ptr()) }.into_raw());
    }
}

macro_rules! containers {
    ($([$($generics:tt)*] $container:ty => $items:expr;)*) => {$(
        // SAFETY: the container owns its items, and yields each once.
        unsafe impl<T: Trace, $($generics)*> Trace for $container {
            fn trace(&self, tracer: &mut Tracer) {
                for item in $items(self) {
                    T::trace(&item, tracer);
                }
            }
        }
    )*};
}

containers! {
    [] Option<T> => Option::iter;
    [] Vec<T> => <[T]>::iter;
    [] VecDeque<T> => VecDeque::iter;
    [K] BTreeMap<K, T> => BTreeMap::values;
}

// SAFETY: the cell owns its value. Its borrows cannot change while the collector marks.
unsafe impl<T: Trace> Trace for RefCell<T> {
    fn trace(&self, tracer: &mut Tracer) {
        if let Ok(value) = self.try_borrow() {
            value.trace(tracer);
        }
    }
}

// SAFETY: the cell owns its value.
unsafe impl<T: Trace> Trace for OnceCell<Box<T>> {
    fn trace(&self, tracer: &mut Tracer) {
        if let Some(value) = self.get() {
            T::trace(value, tracer);
        }
    }
}

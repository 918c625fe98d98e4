//! An object that its holder will hand on, and that must therefore outlive a garbage cycle of the holder's.

use std::cell::Cell;
use std::ffi::c_int;
use std::ops::Deref;
use std::{ptr, slice};

use super::array::walk;
use super::sys::{self, HashTable, Raw, zend_object};
use super::{Object, Trace, Tracer, request};

/// Beyond this many values the search gives up, and the object shares its holder's fate.
const MOST_VALUES: usize = 512;

/// The collector runs the destructor of everything that only garbage holds. So this count is hidden
/// from it, unless the object may lead back to its holder, which would then never be collected.
#[derive(derive_more::Deref)]
pub struct Borrowed<T> {
    #[deref]
    object: T,
    /// Only ever compared.
    holder: *mut zend_object,
    was_shown: Cell<bool>,
}

impl<T> Borrowed<T> {
    pub fn new(object: T, holder: &Object) -> Self {
        Self { object, holder: holder.as_ptr(), was_shown: Cell::new(false) }
    }

    /// If the holder is garbage, whether the collector may destroy the object too.
    pub fn shares_fate(&self) -> bool {
        self.was_shown.get()
    }
}

// SAFETY: `self` owns one count. What leads where does not change while the collector marks.
unsafe impl<T: Trace + Deref<Target = Object>> Trace for Borrowed<T> {
    fn trace(&self, tracer: &mut Tracer) {
        let is_searching = &request::state().is_searching_for_cycle;
        let may_lead_back = is_searching.replace(true) || {
            let found = tracer.preserved(|| may_lead(self.object.as_ptr(), self.holder));
            is_searching.set(false);
            self.was_shown.set(found);
            found
        };
        if may_lead_back {
            T::trace(&self.object, tracer);
        }
    }
}

/// Follows what the collector would. It takes no counts, which the collector is working on.
fn may_lead(from: *mut zend_object, to: *mut zend_object) -> bool {
    let mut search = Search { found: vec![(sys::IS_OBJECT, from.cast())], seen: 0 };
    for next in 0.. {
        let Some(&(kind, counted)) = search.found.get(next) else { return false };
        if counted == to.cast() || search.seen > MOST_VALUES {
            break;
        }
        // SAFETY: each of these is held by one that came before it, and no PHP code runs.
        unsafe { search.look_into(kind, counted) };
    }
    true
}

struct Search {
    found: Vec<(u32, *mut sys::Header)>,
    seen: usize,
}

impl Search {
    /// # Safety
    /// `counted` is a live value of that kind.
    unsafe fn look_into(&mut self, kind: u32, counted: *mut sys::Header) {
        // SAFETY: as the caller promises. The handler fills in a list that lasts until the next such call.
        unsafe {
            match kind {
                sys::IS_REFERENCE => self.note((&raw const (*counted.cast::<sys::zend_reference>()).val).cast()),
                sys::IS_ARRAY => self.look_into_table(counted.cast()),
                _ if (*counted).flags & sys::IS_OBJ_FREE_CALLED != 0 => {}
                _ => {
                    let (object, mut list, mut length) = (counted.cast::<zend_object>(), ptr::null_mut(), 0 as c_int);
                    let Some(get_gc) = (*(*object).handlers).get_gc else { return };
                    let table = get_gc(object, &raw mut list, &raw mut length);
                    let values =
                        if length > 0 { slice::from_raw_parts(list.cast::<Raw>(), length as usize) } else { &[] };
                    values.iter().take(MOST_VALUES + 1).for_each(|value| self.note(value));
                    self.look_into_table(table);
                }
            }
        }
    }

    /// # Safety
    /// `table` is null or live.
    unsafe fn look_into_table(&mut self, table: *mut HashTable) {
        // SAFETY: as the caller promises, and no PHP code runs.
        unsafe { walk(table).take(MOST_VALUES + 1).for_each(|(value, _)| self.note(value)) }
    }

    /// # Safety
    /// `value` is live.
    unsafe fn note(&mut self, value: *const Raw) {
        self.seen += 1;
        // SAFETY: an indirect value points to another, and a counted one to its header.
        unsafe {
            let value =
                if (*value).type_info & 0xff == sys::IS_INDIRECT { (*value).payload.counted.cast() } else { value };
            let found = ((*value).type_info & 0xff, (*value).payload.counted);
            let may_hold_objects = matches!(found.0, sys::IS_ARRAY | sys::IS_OBJECT | sys::IS_REFERENCE);
            if may_hold_objects && (*value).type_info & sys::COUNTED != 0 && !self.found.contains(&found) {
                self.found.push(found);
            }
        }
    }
}

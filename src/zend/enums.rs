//! Rust enums that stand for PHP enums.

use std::cell::Cell;

use super::declare::Class;
use super::{Object, request, sys};

pub(super) const MAX_ENUMS: usize = 2;
pub(super) const MAX_CASES: usize = 3;

pub trait Enum: Copy + PartialEq + 'static {
    /// Its row in the request's table of cases, which no other enum may share.
    const ROW: usize;
    /// In the order of the class's cases.
    const CASES: [Self; MAX_CASES];

    fn class() -> &'static Class;

    #[inline(always)]
    fn is(self, object: &Object) -> bool {
        pointer_to(self) == object.as_ptr()
    }

    #[inline(always)]
    fn object(self) -> Object {
        // SAFETY: the class keeps its cases alive for as long as PHP code can run in this request.
        unsafe { Object::share(pointer_to(self)) }
    }
}

#[inline(always)]
pub(super) fn pointer_to<E: Enum>(case: E) -> *mut sys::zend_object {
    let index = E::CASES.iter().position(|&other| other == case).expect("every case is listed");
    let known = &request::state().cases[E::ROW][index];
    if known.get().is_null() { look_up(E::class(), index, known) } else { known.get() }
}

#[cold]
#[inline(never)]
fn look_up(class: &Class, index: usize, known: &Cell<*mut sys::zend_object>) -> *mut sys::zend_object {
    let entry = class.loaded().expect("the enum is registered").as_ptr();
    // SAFETY: this is a name that the enum was registered with.
    known.set(unsafe { sys::zend_enum_get_case_cstr(entry, class.cases[index].as_ptr()) });
    known.get()
}

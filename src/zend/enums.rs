//! Rust enums that stand for PHP enums.

use std::cell::Cell;

use super::declare::Class;
use super::{Object, Text, request, sys};

pub(super) const MAX_ENUMS: usize = 3;
pub(super) const MAX_CASES: usize = 3;

pub trait Enum: Copy + PartialEq + 'static {
    /// Its row in the request's table of cases, which no other enum may share.
    const ROW: usize;
    /// In the order of the class's cases.
    const CASES: [Self; MAX_CASES];

    fn class() -> &'static Class;

    fn is(self, object: &Object) -> bool {
        pointer_to(self) == object.as_ptr()
    }

    fn object(self) -> Object {
        // SAFETY: the class keeps its cases alive for as long as PHP code can run in this request.
        unsafe { Object::share(pointer_to(self)) }
    }
}

/// Null until some case of the enum has been used in this request.
#[inline(always)]
pub(super) fn known<E: Enum>(case: E) -> &'static Cell<*mut sys::zend_object> {
    let index = E::CASES.iter().position(|&other| other == case).expect("every case is listed");
    &request::state().cases[E::ROW][index]
}

fn pointer_to<E: Enum>(case: E) -> *mut sys::zend_object {
    if known(case).get().is_null() {
        load::<E>();
    }
    known(case).get()
}

#[cold]
#[inline(never)]
fn load<E: Enum>() {
    let entry = E::class().loaded().expect("the enum is registered").as_ptr();
    for (index, case) in E::CASES.into_iter().enumerate() {
        let name = Text::new(E::class().cases[index].to_bytes());
        // SAFETY: this is a name that the enum was registered with.
        known(case).set(unsafe { sys::zend_enum_get_case(entry, name.as_ptr()) });
    }
}

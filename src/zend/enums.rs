//! Rust enums that stand for PHP enums.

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
    fn of(object: &Object) -> Option<Self> {
        let index = cases::<Self>().iter().position(|&case| case == object.as_ptr())?;
        Some(Self::CASES[index])
    }

    #[inline(always)]
    fn object(self) -> Object {
        let index = Self::CASES.iter().position(|&case| case == self);
        // SAFETY: the class keeps its cases alive for as long as PHP code can run in this request.
        unsafe { Object::share(cases::<Self>()[index.expect("every case is listed")]) }
    }
}

#[inline(always)]
fn cases<E: Enum>() -> [*mut sys::zend_object; MAX_CASES] {
    let row = &request::state().cases[E::ROW];
    if row.get()[0].is_null() {
        row.set(look_up(E::class()));
    }
    row.get()
}

#[cold]
fn look_up(class: &Class) -> [*mut sys::zend_object; MAX_CASES] {
    let entry = class.loaded().expect("the enum is registered").as_ptr();
    // SAFETY: these are the names that the enum was registered with.
    std::array::from_fn(|index| unsafe { sys::zend_enum_get_case_cstr(entry, class.cases[index].as_ptr()) })
}

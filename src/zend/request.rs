//! State that lasts one request, in one thread.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use ext_php_rs::zend::{ModuleGlobal, ModuleGlobals};

use super::below::libpq::Trips;
use super::clock::LastReading;
use super::enums::{MAX_CASES, MAX_ENUMS};
use super::memo::Memo;
use super::{ClassRef, Object, Outcome, Value, WeakMap, per_process, sys};
use crate::session::watch::ClientId;

#[derive(Default)]
pub(super) struct State {
    pub cases: [[Cell<*mut sys::zend_object>; MAX_CASES]; MAX_ENUMS],
    /// Calls into PHP that are under way, over all tasks.
    calls: Cell<u32>,
    pub last_reading: LastReading,
    pub memo: Memo,
    serials: RefCell<BTreeMap<ClassRef, i64>>,
    locals: RefCell<BTreeMap<TypeId, Rc<dyn Any>>>,
    pub is_searching_for_cycle: Cell<bool>,
    kept: RefCell<Vec<Object>>,
    attachments: RefCell<Option<WeakMap>>,
    pub coroutine_body: RefCell<Option<Object>>,
    pub per_process: per_process::Register,
    pub hides_notices: Cell<bool>,
    /// The text that a driver gets in place of libpq's own.
    pub libpq_error: RefCell<Option<std::ffi::CString>>,
    pub trips: RefCell<BTreeMap<ClientId, Rc<Trips>>>,
}

impl ModuleGlobal for State {}

pub(super) static GLOBALS: ModuleGlobals<State> = ModuleGlobals::new();

#[inline(always)]
pub(super) fn state() -> &'static State {
    GLOBALS.get()
}

/// Returns how many calls are under way.
pub(super) fn begin_call() -> u32 {
    state().calls.update(|calls| calls.wrapping_add(1));
    state().calls.get()
}

pub(super) fn end_call() {
    state().calls.update(|calls| calls.wrapping_sub(1));
}

/// Counts up from 1 for each class.
pub fn next_serial(class: ClassRef) -> i64 {
    let mut serials = state().serials.borrow_mut();
    let serial = serials.entry(class).or_default();
    *serial += 1;
    *serial
}

/// The request's one value of this type. It is dropped when PHP's memory is gone, and `Send` keeps PHP's values out of it.
pub fn local<T: Default + Send + 'static>() -> Rc<T> {
    let mut locals = state().locals.borrow_mut();
    let local = locals.entry(TypeId::of::<T>()).or_insert_with(|| Rc::<T>::default());
    Rc::clone(local).downcast().expect("it is kept under its type")
}

/// The same, but it makes none.
pub fn existing_local<T: 'static>() -> Option<Rc<T>> {
    Rc::clone(state().locals.borrow().get(&TypeId::of::<T>())?).downcast().ok()
}

/// Keeps an object from being destroyed before the request ends.
pub fn keep(object: Object) {
    state().kept.borrow_mut().push(object);
}

/// Ties a value to an object that has no room for one. It is released when the object is freed.
pub fn attach(object: &Object, value: Value) -> Outcome {
    let known = state().attachments.borrow().clone();
    let map = known.map_or_else(WeakMap::new, Ok)?;
    state().attachments.replace(Some(map.clone()));
    map.insert(object, value)
}

pub fn attachment(object: &Object) -> Option<Value> {
    let map = state().attachments.borrow().clone();
    map?.get(object)
}

fn has_flag(flag: u32) -> bool {
    // SAFETY: the executor globals are this thread's.
    u32::from(unsafe { (*sys::executor()).flags }) & flag != 0
}

/// Whether the script has ended. Shutdown functions run after that.
pub fn is_shutting_down() -> bool {
    has_flag(sys::EG_FLAGS_IN_SHUTDOWN)
}

/// Whether PHP is destroying objects that are still in use, in no useful order.
pub fn is_tearing_down() -> bool {
    // A destructor that ends the script makes PHP skip straight to the second stage.
    has_flag(sys::EG_FLAGS_OBJECT_STORE_NO_REUSE | sys::EG_FLAGS_IN_RESOURCE_SHUTDOWN)
}

/// Lets go of objects while PHP can still free them.
pub(super) fn release_objects() {
    state().per_process.abandon_inherited();
    drop(state().kept.take());
    drop(state().attachments.take());
    drop(state().coroutine_body.take());
}

/// Runs when the request's memory is gone, so objects that came too late are only forgotten.
pub(super) fn reset() {
    let state = state();
    state.kept.take().into_iter().for_each(std::mem::forget);
    std::mem::forget(state.attachments.take());
    std::mem::forget(state.coroutine_body.take());
    state.per_process.clear();
    state.memo.clear();
    state.serials.take();
    state.libpq_error.take();
    state.trips.take();
    state.locals.take();
    state.cases.iter().flatten().for_each(|case| case.set(std::ptr::null_mut()));
    state.calls.set(0);
}

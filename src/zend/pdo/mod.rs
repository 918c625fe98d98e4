//! Watches one PDO handle and its statements from below, where no error mode or subclass hides anything.
//!
//! PDO calls its driver through a table of functions that each handle and each statement points to.
//! A watched one gets a copy of its table, so that no other handle is affected.

#![allow(clippy::useless_conversion, reason = "PHP 8.5 has turned bit fields from numbers into booleans")]

mod libpq;
mod sqlite;
mod statements;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use super::declare::Class;
use super::entry::contain_panic;
use super::sys::{
    PDO_ATTR_STRINGIFY_FETCHES, pdo_dbh_methods, pdo_dbh_object_t, pdo_dbh_t, pdo_stmt_t, zend_long, zend_string, zval,
};
use super::{Object, ObjectId, Text, Value};

#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// SQL is about to be prepared or run. The text is empty if the driver writes it.
    Sql(&'a [u8]),
    Failure,
    /// One of the driver's own attributes has been set.
    Attribute(i64),
}

/// Changes along with any of the attributes that PDO keeps from its driver.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Fingerprint([usize; 6]);

/// Keeps nothing alive. Once the handle is freed, every method does nothing.
pub struct PdoWatch(Rc<Shared>);

struct Shared {
    pdo: ObjectId,
    /// Null once the handle has given it up.
    table: Cell<*const Table>,
    driver: &'static pdo_dbh_methods,
    observer: Box<dyn Fn(Event)>,
    /// What a refused call throws.
    refusal: &'static Class,
    statements: RefCell<BTreeSet<NonNull<pdo_stmt_t>>>,
    /// Calls into the driver that are under way, in any task.
    calls: Cell<u32>,
    is_closed: Cell<bool>,
}

/// What a watched handle's `methods` points to. The handle owns it.
#[repr(C)]
struct Table {
    methods: pdo_dbh_methods,
    shared: Rc<Shared>,
}

/// `None` unless PDO's own constructor has connected the object, as it has not for a mock.
fn handle_of(pdo: &Object) -> Option<*mut pdo_dbh_t> {
    // SAFETY: every object of a class that extends PDO lies in a `pdo_dbh_object_t` with a handle.
    unsafe {
        let shell = pdo.as_ptr().wrapping_byte_sub(std::mem::offset_of!(pdo_dbh_object_t, std));
        let handle = pdo.class().extends_builtin("PDO").then(|| (*shell.cast::<pdo_dbh_object_t>()).inner)?;
        (!(*handle).driver.is_null() && !(*handle).methods.is_null() && !(*handle).driver_data.is_null())
            .then_some(handle)
    }
}

pub fn is_unconnected_pdo(object: &Object) -> bool {
    object.class().extends_builtin("PDO") && handle_of(object).is_none()
}

impl PdoWatch {
    /// `None` for a mock, and for a handle that is persistent or watched already. `observer` must
    /// not call PHP.
    pub fn start(pdo: &Object, refusal: &'static Class, observer: impl Fn(Event) + 'static) -> Option<Self> {
        let handle = handle_of(pdo)?;
        // SAFETY: the handle is live, and the table of an unwatched one is a static of its driver's.
        // It lasts one request, at the end of which `close` frees the copy.
        unsafe {
            let driver = &*(*handle).methods;
            let is_watched =
                driver.closer.is_some_and(|closer| ptr::fn_addr_eq(closer, close as unsafe extern "C" fn(_)));
            if is_watched || u32::from((*handle).is_persistent()) != 0 {
                return None;
            }
            let (table, statements, calls, is_closed) = Default::default();
            let observer = Box::new(observer);
            let shared =
                Rc::new(Shared { pdo: pdo.id(), table, driver, observer, refusal, statements, calls, is_closed });
            let methods = pdo_dbh_methods {
                closer: Some(close),
                preparer: driver.preparer.and(Some(statements::prepare)),
                doer: driver.doer.and(Some(execute)),
                begin: driver.begin.and(Some(begin)),
                set_attribute: driver.set_attribute.and(Some(set_attribute)),
                ..*driver
            };
            shared.table.set(Box::into_raw(Box::new(Table { methods, shared: Rc::clone(&shared) })));
            (*handle).methods = shared.table.get().cast();
            Some(Self(shared))
        }
    }

    /// False once the object has connected again, to a session that is not watched.
    pub fn is_attached(&self) -> bool {
        !self.0.handle().is_null()
    }

    /// How often the handle is among the arguments for its own class of statements.
    pub fn references_to_itself(&self) -> usize {
        // SAFETY: the pointer is null or a live handle, which keeps a valid value there.
        let arguments =
            unsafe { self.0.handle().as_ref().map(|it| &*(&raw const it.def_stmt_ctor_args).cast::<Value>()) };
        arguments.map_or(0, |arguments| arguments.count_of(self.0.pdo))
    }

    /// Whether any task is inside a call of the driver's.
    pub fn is_in_driver(&self) -> bool {
        self.0.calls.get() > 0
    }

    /// From now on the handle throws instead of running SQL.
    pub fn close(&self) {
        self.0.is_closed.set(true);
        self.expire_statements();
    }

    pub fn fingerprint(&self) -> Fingerprint {
        // SAFETY: the pointer is null or a live handle. Every bit pattern is a valid address.
        let Some(handle) = (unsafe { self.0.handle().as_ref() }) else { return Fingerprint::default() };
        #[cfg(php85)]
        let nulls = handle.oracle_nulls;
        #[cfg(not(php85))]
        let nulls = handle.oracle_nulls();
        // SAFETY: the handle keeps a valid value there.
        let arguments = unsafe { &*(&raw const handle.def_stmt_ctor_args).cast::<Value>() };
        Fingerprint([
            handle.error_mode as usize,
            handle.desired_case as usize,
            nulls as usize,
            handle.default_fetch_type as usize,
            handle.def_stmt_ce.addr(),
            arguments.pointer::<()>(super::sys::IS_ARRAY).map_or(0, |array| array.addr()),
        ])
    }

    /// Makes `errorCode()` and `errorInfo()` report no error.
    pub fn forget_error(&self) {
        // SAFETY: the pointer is null or a live handle.
        if let Some(handle) = unsafe { self.0.handle().as_mut() } {
            handle.error_code = b"00000\0".map(|byte| byte as std::ffi::c_char);
        }
    }

    /// Changes PDO's own idea of autocommit, and tells the server nothing.
    pub fn set_autocommit_flag(&self, is_on: bool) {
        // SAFETY: the pointer is null or a live handle.
        if let Some(handle) = unsafe { self.0.handle().as_mut() } {
            handle.set_auto_commit(is_on.into());
        }
    }
}

impl Shared {
    /// Null once the handle is freed, or once PDO's constructor has run again and put another in its place.
    fn handle(&self) -> *mut pdo_dbh_t {
        // SAFETY: the store's object is live, and no count is taken or given back.
        let pdo = self.pdo.address().map(|pdo| ManuallyDrop::new(unsafe { Object::from_owned(pdo) }));
        // SAFETY: the handle of a PDO that is not being freed is live.
        let is_watched = |handle: &*mut pdo_dbh_t| unsafe { (**handle).methods == self.table.get().cast() };
        pdo.and_then(|pdo| handle_of(&pdo)).filter(is_watched).unwrap_or_default()
    }

    fn tell(&self, event: Event) {
        contain_panic(|| (self.observer)(event));
    }

    /// Reports the SQL. False, having thrown, if the handle is closed.
    fn admits(&self, sql: &[u8]) -> bool {
        if self.is_closed.get() {
            contain_panic(|| {
                self.refusal.throw("The pool has closed this connection. Borrow another one.");
            });
            return false;
        }
        self.tell(Event::Sql(sql));
        true
    }

    fn in_driver<T>(&self, call: impl FnOnce() -> T) -> T {
        self.calls.update(|calls| calls + 1);
        let result = call();
        self.calls.update(|calls| calls - 1);
        result
    }

    /// Where the driver of that name keeps its client library's connection, which is the first
    /// thing in its data.
    fn client_slot(&self, driver: &CStr) -> Option<NonNull<*mut std::ffi::c_void>> {
        // SAFETY: the pointer is null or a live handle, whose driver is a static with a name.
        unsafe {
            let handle = self.handle().as_ref()?;
            NonNull::new(handle.driver_data.cast()).filter(|_| CStr::from_ptr((*handle.driver).driver_name) == driver)
        }
    }
}

/// # Safety
/// `handle` is live and watched.
unsafe fn shared_of(handle: *mut pdo_dbh_t) -> Rc<Shared> {
    // SAFETY: as the caller promises.
    unsafe { Rc::clone(&(*(*handle).methods.cast::<Table>()).shared) }
}

unsafe extern "C" fn close(handle: *mut pdo_dbh_t) {
    // SAFETY: PDO calls this once, through the table, which is not used again.
    unsafe {
        let shared = Box::from_raw((*handle).methods.cast::<Table>().cast_mut()).shared;
        (*handle).methods = shared.driver;
        shared.table.set(ptr::null());
        shared.driver.closer.into_iter().for_each(|close| close(handle));
    }
}

unsafe extern "C" fn execute(handle: *mut pdo_dbh_t, sql: *const zend_string) -> zend_long {
    // SAFETY: PDO calls this through the table, with live arguments that the driver gets as they are.
    unsafe {
        let shared = shared_of(handle);
        let Some(execute) = shared.driver.doer.filter(|_| shared.admits(Text::share(sql.cast_mut().cast()).as_bytes()))
        else {
            return -1;
        };
        let rows = shared.in_driver(|| execute(handle, sql));
        if rows == -1 {
            shared.tell(Event::Failure);
        }
        rows
    }
}

unsafe extern "C" fn begin(handle: *mut pdo_dbh_t) -> bool {
    // SAFETY: as in `execute`.
    unsafe {
        let shared = shared_of(handle);
        shared.admits(b"") && shared.driver.begin.is_some_and(|begin| shared.in_driver(|| begin(handle)))
    }
}

unsafe extern "C" fn set_attribute(handle: *mut pdo_dbh_t, attribute: zend_long, value: *mut zval) -> bool {
    // SAFETY: as in `execute`.
    unsafe {
        let shared = shared_of(handle);
        let is_set = shared.driver.set_attribute.is_some_and(|set| set(handle, attribute, value));
        // PDO keeps this one itself, even if the driver has no use for it.
        if is_set || attribute == zend_long::from(PDO_ATTR_STRINGIFY_FETCHES) {
            shared.tell(Event::Attribute(attribute));
        }
        is_set
    }
}

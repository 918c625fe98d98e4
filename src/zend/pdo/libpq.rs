//! libpq, below a watched PostgreSQL handle. It is the copy that the driver itself uses.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use super::{PdoWatch, Shared};
use crate::os::symbols;
use crate::zend::{Object, Outcome};

type Pointer = *mut c_void;

macro_rules! functions {
    ($($name:ident: fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Functions { $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?),* }

        impl Functions {
            fn beside(address: *const c_void) -> Option<Self> {
                Some(Self { $($name: {
                    let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).ok()?;
                    let found = symbols::find_beside(address, name)?;
                    // SAFETY: libpq has always given the function of this name this signature.
                    unsafe { std::mem::transmute::<Pointer, unsafe extern "C" fn($($parameter),*) $(-> $result)?>(found.as_ptr()) }
                }),* })
            }
        }
    };
}

functions! {
    PQtransactionStatus: fn(Pointer) -> c_int;
    PQsocket: fn(Pointer) -> c_int;
    PQuser: fn(Pointer) -> *const c_char;
    PQerrorMessage: fn(Pointer) -> *const c_char;
    PQsendQuery: fn(Pointer, *const c_char) -> c_int;
    PQflush: fn(Pointer) -> c_int;
    PQconsumeInput: fn(Pointer) -> c_int;
    PQisBusy: fn(Pointer) -> c_int;
    PQgetResult: fn(Pointer) -> Pointer;
    PQresultStatus: fn(Pointer) -> c_int;
    PQclear: fn(Pointer);
    PQnotifies: fn(Pointer) -> Pointer;
    PQfreemem: fn(Pointer);
}

const COMMAND_OK: c_int = 1;
const TUPLES_OK: c_int = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Idle,
    /// A query is under way, or has rows left.
    Active,
    InTransaction,
    Dead,
}

/// Once the handle is freed, it behaves as a dead connection: libpq takes null for one.
pub struct Libpq<'a> {
    shared: &'a Shared,
    functions: &'static Functions,
}

impl Shared {
    fn libpq(&self) -> Option<Libpq<'_>> {
        // A process has one libpq, whichever copy of the driver uses it.
        static FUNCTIONS: OnceLock<Option<Functions>> = OnceLock::new();
        self.client_slot(c"pgsql")?;
        let functions = FUNCTIONS.get_or_init(|| Functions::beside(std::ptr::from_ref(self.driver).cast()));
        Some(Libpq { shared: self, functions: functions.as_ref()? })
    }

    pub(super) fn has_unread_postgres_result(&self) -> bool {
        self.libpq().is_some_and(|libpq| libpq.status() == Status::Active)
    }
}

impl PdoWatch {
    /// `None` for another driver, and where libpq is linked in with its symbols hidden.
    pub fn libpq(&self) -> Option<Libpq<'_>> {
        self.0.libpq()
    }
}

impl Libpq<'_> {
    fn connection(&self) -> Pointer {
        // SAFETY: the slot is in the data of a live handle.
        self.shared.client_slot(c"pgsql").map_or(std::ptr::null_mut(), |slot| unsafe { slot.read() })
    }

    fn ask<T>(&self, function: unsafe extern "C" fn(Pointer) -> T) -> T {
        // SAFETY: each function that this file passes takes a live connection or null.
        unsafe { function(self.connection()) }
    }

    fn text(&self, function: unsafe extern "C" fn(Pointer) -> *const c_char) -> Vec<u8> {
        let text = self.ask(function);
        // SAFETY: libpq returns null or a C string, which is copied at once.
        if text.is_null() { Vec::new() } else { unsafe { CStr::from_ptr(text) }.to_bytes().into() }
    }

    pub fn status(&self) -> Status {
        match self.ask(self.functions.PQtransactionStatus) {
            0 => Status::Idle,
            1 => Status::Active,
            2 | 3 => Status::InTransaction,
            _ => Status::Dead,
        }
    }

    pub fn socket(&self) -> i64 {
        self.ask(self.functions.PQsocket).into()
    }

    /// Who logged in.
    pub fn user(&self) -> Vec<u8> {
        self.text(self.functions.PQuser)
    }

    pub fn error(&self) -> String {
        String::from_utf8_lossy(self.text(self.functions.PQerrorMessage).trim_ascii()).into()
    }

    /// Sends a query and does not wait for the answer. False unless all of it has gone out.
    pub fn send(&self, sql: &CStr) -> bool {
        // SAFETY: the connection is live or null, and libpq copies the text.
        let is_queued = unsafe { (self.functions.PQsendQuery)(self.connection(), sql.as_ptr()) } == 1;
        is_queued && self.ask(self.functions.PQflush) == 0
    }

    /// Whether [`Self::next_result`] would block.
    pub fn is_waiting(&self) -> bool {
        let is_busy = || self.ask(self.functions.PQisBusy) == 1;
        is_busy() && self.ask(self.functions.PQconsumeInput) == 1 && is_busy()
    }

    /// Whether the next statement that was sent succeeded. `None` after the last.
    pub fn next_result(&self) -> Option<bool> {
        let result = std::ptr::NonNull::new(self.ask(self.functions.PQgetResult))?.as_ptr();
        // SAFETY: the result is ours, and is not used after it is cleared.
        unsafe {
            let status = (self.functions.PQresultStatus)(result);
            (self.functions.PQclear)(result);
            Some(matches!(status, COMMAND_OK | TUPLES_OK))
        }
    }

    pub fn discard_notifications(&self) {
        while let Some(notification) = std::ptr::NonNull::new(self.ask(self.functions.PQnotifies)) {
            // SAFETY: the notification is ours to free.
            unsafe { (self.functions.PQfreemem)(notification.as_ptr()) };
        }
    }

    /// Ends the session at once, whatever it is doing. The descriptor stays libpq's to close.
    pub fn hang_up(&self) {
        // SAFETY: the descriptor is this connection's own, or -1.
        unsafe { libc::shutdown(self.ask(self.functions.PQsocket), libc::SHUT_RDWR) };
    }
}

impl PdoWatch {
    /// Removes the callback that PHP 8.4 and later can set for the server's notices.
    pub fn forget_notice_callback(&self, pdo: &Object) -> Outcome {
        use crate::zend::{Text, Value, call::invoke, sys};
        // SAFETY: without `__call`, the handler returns null or a method that the handle or its class
        // keeps. An internal one that PHP 8.5 deprecates is the handle's own, so its flag can be lifted.
        unsafe {
            let has_driver_methods = (*pdo.class().as_ptr()).__call.is_null() && self.0.client_slot(c"pgsql").is_some();
            let Some(find) = pdo.handlers().get_method.filter(|_| cfg!(php84) && has_driver_methods) else {
                return Ok(());
            };
            let method = find(&mut pdo.as_ptr(), Text::new("pgsqlSetNoticeCallback").as_ptr(), std::ptr::null());
            if method.is_null() || u32::from((*method).type_) != sys::ZEND_INTERNAL_FUNCTION {
                return crate::zend::check();
            }
            let deprecation = (*method).common.fn_flags & sys::ZEND_ACC_DEPRECATED;
            (*method).common.fn_flags &= !deprecation;
            let removed = invoke(method, Some(pdo), pdo.class(), &[Value::NULL], None);
            (*method).common.fn_flags |= deprecation;
            removed.map(drop)
        }
    }
}

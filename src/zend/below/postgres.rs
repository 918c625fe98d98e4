//! Takes the place of the functions of libpq with which pdo_pgsql opens and closes its connections.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr;
use std::sync::OnceLock;

use nix::poll::PollFlags;

use crate::os::fork::ParentsOnly;
use crate::os::socket::{wait_for, wait_for_input};
use crate::os::symbols;
use crate::zend::entry::contain_panic;
use crate::zend::error::c_string;
use crate::zend::libpq::{Connection, Functions, Libpq};
use crate::zend::text::copy_of;
use crate::zend::{ClientId, module, request};

pub trait Hooks {
    /// For a PDO that is not persistent. `None` leaves it to libpq. The error is the text of the driver's exception.
    fn connect(parameters: &Parameters) -> Option<Result<OwnedConnection, String>>;

    /// For every connection that the driver has done with. Dropping it closes it.
    fn finish(connection: OwnedConnection);

    /// With what is about to be sent.
    fn note_sql(client: ClientId, sql: &[u8]);

    fn note_error(sqlstate: &[u8]);
}

static LIBPQ: OnceLock<&Functions> = OnceLock::new();

fn libpq() -> &'static Functions {
    LIBPQ.get().expect("it is set before the hooks are")
}

/// The error says why that is not safe here.
pub fn install<H: Hooks>() -> Result<(), String> {
    let driver = module::address_in("pdo_pgsql").ok_or("pdo_pgsql is not loaded")?;
    let functions = Functions::of_driver(driver).ok_or("pdo_pgsql has a libpq of its own, which cannot be reached")?;
    // SAFETY: it takes no arguments.
    if unsafe { (LIBPQ.get_or_init(|| functions).PQisthreadsafe)() } != 1 {
        return Err("libpq is not thread-safe".into());
    }
    let redirect = |library, connecting| {
        let replacements = [
            ("PQfinish", finish::<H> as *const c_void),
            ("PQerrorMessage", error_message as *const c_void),
            ("PQresultErrorField", error_field::<H> as *const c_void),
            connecting,
        ];
        // SAFETY: each has its function's signature, and does what that does for a connection that it does not know.
        unsafe {
            symbols::redirect_imports(library, &replacements)?;
            // Each release of the driver uses some of these.
            sending::<H>().into_iter().for_each(|replacement| drop(symbols::redirect_imports(library, &[replacement])));
            Ok::<_, String>(())
        }
    };
    redirect(driver, ("PQconnectdb", connect::<H> as *const c_void))
        .map_err(|cause| format!("pdo_pgsql's calls of libpq cannot be redirected: {cause}"))?;
    // Swoole can be built with a copy of the driver, which then serves every PDO. Otherwise it has no such imports.
    if let Some(swoole) = module::address_in("swoole") {
        let _ = redirect(swoole, ("PQconnectStart", start_connect::<H> as *const c_void));
    }
    Ok(())
}

unsafe extern "C" fn connect<H: Hooks>(parameters: *const c_char) -> *mut c_void {
    // SAFETY: the argument is the caller's own.
    unsafe { connect_or::<H>(parameters, libpq().PQconnectdb) }
}

/// The caller goes on to poll the connection, and finds it done.
unsafe extern "C" fn start_connect<H: Hooks>(parameters: *const c_char) -> *mut c_void {
    // SAFETY: the argument is the caller's own.
    unsafe { connect_or::<H>(parameters, libpq().PQconnectStart) }
}

/// # Safety
/// `parameters` is a C string.
unsafe fn connect_or<H: Hooks>(
    parameters: *const c_char,
    libpqs_own: unsafe extern "C" fn(*const c_char) -> *mut c_void,
) -> *mut c_void {
    let mut connection = None;
    contain_panic(|| {
        // SAFETY: as the caller promises.
        let parameters = Parameters(unsafe { CStr::from_ptr(parameters) });
        let opened = super::is_for_ordinary_pdo().then(|| H::connect(&parameters)).flatten();
        request::state().refusal.replace(opened.as_ref().and_then(|opened| opened.as_ref().err()).map(c_string));
        connection = opened.map(|opened| opened.map_or(ptr::null_mut(), |mut it| std::mem::take(&mut it.connection.0)));
    });
    // SAFETY: as the caller promises.
    connection.unwrap_or_else(|| unsafe { libpqs_own(parameters) })
}

unsafe extern "C" fn finish<H: Hooks>(connection: *mut c_void) {
    contain_panic(|| H::finish(own(connection)));
}

/// libpq takes null for a connect that failed, and the driver then asks why.
unsafe extern "C" fn error_message(connection: *mut c_void) -> *const c_char {
    match request::state().refusal.borrow().as_ref().filter(|_| connection.is_null()) {
        Some(refusal) => refusal.as_ptr(),
        // SAFETY: the argument is the caller's own.
        None => unsafe { (libpq().PQerrorMessage)(connection) },
    }
}

unsafe extern "C" fn error_field<H: Hooks>(result: *mut c_void, field: c_int) -> *const c_char {
    const SQLSTATE: c_int = b'C' as c_int;
    // SAFETY: the arguments are the caller's own, and libpq returns null or a C string.
    unsafe {
        let text = (libpq().PQresultErrorField)(result, field);
        if field == SQLSTATE {
            contain_panic(|| H::note_error(&copy_of(text)));
        }
        text
    }
}

/// The replacements of the functions that send SQL. Each lists its parameters between the connection and the SQL, and after.
fn sending<H: Hooks>() -> [(&'static str, *const c_void); 6] {
    type Pointer = *mut c_void;
    macro_rules! noting {
        ($name:ident($($before:ident: $early:ty),*; $($after:ident: $late:ty),*) -> $result:ty) => {{
            unsafe extern "C" fn note<H: Hooks>(connection: Pointer, $($before: $early,)* sql: *const c_char, $($after: $late),*) -> $result {
                // SAFETY: the arguments are the caller's own, and the SQL is null or a C string.
                unsafe {
                    if !sql.is_null() {
                        contain_panic(|| H::note_sql(ClientId::of(connection), CStr::from_ptr(sql).to_bytes()));
                    }
                    (libpq().$name)(connection, $($before,)* sql, $($after),*)
                }
            }
            (stringify!($name), note::<H> as *const c_void)
        }};
    }
    [
        noting!(PQexec(;) -> Pointer),
        noting!(PQsendQuery(;) -> c_int),
        noting!(PQprepare(name: *const c_char; count: c_int, types: Pointer) -> Pointer),
        noting!(PQsendPrepare(name: *const c_char; count: c_int, types: Pointer) -> c_int),
        noting!(PQexecParams(; a: c_int, b: Pointer, c: Pointer, d: Pointer, e: Pointer, f: c_int) -> Pointer),
        noting!(PQsendQueryParams(; a: c_int, b: Pointer, c: Pointer, d: Pointer, e: Pointer, f: c_int) -> c_int),
    ]
}

/// A connection string, with its credentials.
pub struct Parameters<'a>(&'a CStr);

impl Parameters<'_> {
    pub fn as_bytes(&self) -> &[u8] {
        self.0.to_bytes()
    }

    /// The values by their keywords, with those that the environment fills in. `None` if libpq cannot read it.
    pub fn parse(&self) -> Option<BTreeMap<Vec<u8>, Vec<u8>>> {
        /// `PQconninfoOption`.
        #[repr(C)]
        struct Entry {
            keyword: *const c_char,
            variable: *const c_char,
            default: *const c_char,
            value: *const c_char,
            labels: [*const c_char; 2],
            width: c_int,
        }
        // SAFETY: libpq returns null, or a list that is ours to free and ends with a null keyword. The
        // environment is read just as libpq is about to read it.
        unsafe {
            let list = ptr::NonNull::new((libpq().PQconninfoParse)(self.0.as_ptr(), ptr::null_mut()))?;
            let entries = (0..).map(|index| list.cast::<Entry>().add(index).as_ref());
            let value_of = |entry: &Entry| {
                let is_filled_in = entry.value.is_null() && !entry.variable.is_null();
                let value = if is_filled_in { libc::getenv(entry.variable) } else { entry.value };
                (!value.is_null()).then(|| (copy_of(entry.keyword), copy_of(value)))
            };
            let values = entries.take_while(|entry| !entry.keyword.is_null()).filter_map(value_of).collect();
            (libpq().PQconninfoFree)(list.as_ptr());
            Some(values)
        }
    }

    /// A connect that fails gives a dead connection.
    pub fn connect(&self) -> OwnedConnection {
        // SAFETY: libpq only reads the string.
        own(unsafe { (libpq().PQconnectdb)(self.0.as_ptr()) })
    }

    /// Connects until that time at most, and returns the error with its SQLSTATE, which [`Self::connect`] hides.
    pub fn verbose_error(&self, deadline: i64) -> String {
        const VERBOSE: c_int = 2;
        const READING: c_int = 1;
        const WRITING: c_int = 2;
        // SAFETY: libpq only reads the string, and takes null for a connection.
        let connection = unsafe {
            let connection = (libpq().PQconnectStart)(self.0.as_ptr());
            (libpq().PQsetErrorVerbosity)(connection, VERBOSE);
            own(connection)
        };
        let mut wants = WRITING;
        while let Some(socket) = connection.copy_socket().filter(|_| matches!(wants, READING | WRITING)) {
            let events = if wants == READING { PollFlags::POLLIN } else { PollFlags::POLLOUT };
            if !wait_for(&[socket.as_fd()], events, deadline) {
                break;
            }
            wants = connection.ask(libpq().PQconnectPoll);
        }
        connection.error()
    }
}

pub struct Owned(*mut c_void);

pub type OwnedConnection = Libpq<Owned>;

fn own(connection: *mut c_void) -> OwnedConnection {
    Libpq::new(Owned(connection), libpq())
}

// SAFETY: only `drop` frees it.
unsafe impl Connection for Owned {
    fn pointer(&self) -> *mut c_void {
        self.0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the connection is ours or null, and is not used again.
        unsafe { (libpq().PQfinish)(self.0) }
    }
}

/// A connection that has no tie to PHP, and that no child inherits.
pub struct Detached {
    /// `None` once libpq has closed the socket.
    guard: Option<ParentsOnly>,
    connection: OwnedConnection,
}

// SAFETY: libpq is thread-safe, and the connection calls back into nothing.
unsafe impl Send for Detached {}

impl Detached {
    pub fn new(connection: OwnedConnection) -> Self {
        extern "C" fn ignore(_: *mut c_void, _: *const c_char) {}
        let socket = connection.ask(libpq().PQsocket);
        // SAFETY: the connection is live or null. The driver's processor points into the handle that is being freed.
        unsafe { (libpq().PQsetNoticeProcessor)(connection.connection.0, ignore, ptr::null_mut()) };
        // SAFETY: the socket stays open until libpq finds it dead, and `with` then drops the guard.
        Self { guard: (socket >= 0).then(|| unsafe { ParentsOnly::new(socket) }), connection }
    }

    pub fn with<R>(&mut self, work: impl FnOnce(&OwnedConnection) -> R) -> R {
        let result = work(&self.connection);
        self.guard.take_if(|_| self.connection.socket() < 0);
        result
    }

    /// Whether anything has arrived by that time, or the connection has ended.
    pub fn wait_for_input(&mut self, deadline: i64) -> bool {
        let socket = self.connection.ask(libpq().PQsocket);
        // SAFETY: the descriptor is this connection's own, and is open during the call.
        socket < 0 || wait_for_input(&[unsafe { BorrowedFd::borrow_raw(socket) }], deadline)
    }

    pub fn into_connection(self) -> OwnedConnection {
        self.connection
    }
}

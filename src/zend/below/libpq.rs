//! Takes the place of the functions of libpq that PHP's drivers import.

use std::ffi::{CStr, c_int, c_void};
use std::ptr;
use std::sync::OnceLock;

use super::{note_answer, note_end, tell_of_administration};
use crate::os::libpq::{self, Owned, Parameters, Pointer, Text, longest_row, pq, sqlstate};
use crate::os::{imports, symbols};
use crate::session::Dialect::Postgres;
use crate::session::postgres::signs_of_error;
use crate::session::watch::{self, ClientId};
use crate::session::{LARGE_MESSAGE, Signs};
use crate::zend::entry::contain_panic;
use crate::zend::error::c_string;
use crate::zend::{module, request};

pub struct Reuse {
    /// For a handle that is not persistent. `None` leaves it to libpq. The error is the text of the driver's own.
    pub connect: fn(Parameters) -> Option<Result<Owned, String>>,
    /// For every connection that a driver has done with. Dropping it closes it.
    pub finish: fn(ClientId, Owned, Signs),
}

pub static REUSE: OnceLock<Reuse> = OnceLock::new();

/// Swoole can be built with a copy of pdo_pgsql, which then serves every PDO. Otherwise it has no such imports.
const EXTENSIONS: [&str; 3] = ["pdo_pgsql", "pgsql", "swoole"];

type Replacement = (&'static str, *const c_void);
type ClosePrepared<R> = unsafe extern "C" fn(Pointer, Text) -> R;

/// These came with libpq 17.
static CLOSE_PREPARED: OnceLock<(ClosePrepared<Pointer>, ClosePrepared<c_int>)> = OnceLock::new();

/// The error says why that is not safe here.
pub fn install() -> Result<(), String> {
    static INSTALLED: OnceLock<Result<(), String>> = OnceLock::new();
    let install = || {
        let [of_pdo, of_pgsql, of_swoole] =
            EXTENSIONS.map(|name| module::address_in(name).map(|it| redirect(name, it)));
        match (of_pdo, of_pgsql, of_swoole) {
            (Some(of_pdo), ..) => of_pdo,
            (_, Some(Ok(())), _) | (.., Some(Ok(()))) => Ok(()),
            (_, of_pgsql, _) => of_pgsql.unwrap_or(Err("neither pdo_pgsql nor pgsql is loaded".into())),
        }
    };
    INSTALLED.get_or_init(install).clone()
}

fn redirect(extension: &str, library: *const c_void) -> Result<(), String> {
    libpq::load(library).map_err(|cause| format!("{extension} cannot be followed: {cause}"))?;
    // `pg_connect()` is left alone if it is asynchronous. Swoole goes on to poll the connection, and finds it done.
    let connecting = match extension {
        "swoole" => ("PQconnectStart", start_connect as *const c_void),
        _ => ("PQconnectdb", connect as *const c_void),
    };
    let mut replacements = vec![("PQfinish", finish as *const c_void), ("PQerrorMessage", error_message as _)];
    replacements.extend(noting().into_iter().chain(closing_statements(library)));
    // SAFETY: each has its function's signature, and does what that does besides.
    let redirect = |replacements: &[Replacement]| unsafe { imports::redirect(library, replacements) };
    // No connection may be opened through reuse that would not be closed through it.
    match redirect(&replacements) {
        Ok(replaced) if replaced.first() == Some(&"PQfinish") => redirect(&[connecting]).map(drop),
        replaced => Err(replaced.err().unwrap_or("it imports none".into())),
    }
    .map_err(|cause| format!("{extension}'s calls of libpq cannot be redirected: {cause}"))
}

unsafe extern "C" fn connect(parameters: Text) -> Pointer {
    // SAFETY: the argument is the caller's own.
    unsafe { connect_or(parameters, pq().PQconnectdb) }
}

unsafe extern "C" fn start_connect(parameters: Text) -> Pointer {
    // SAFETY: the argument is the caller's own.
    unsafe { connect_or(parameters, pq().PQconnectStart) }
}

/// # Safety
/// `parameters` is a C string.
unsafe fn connect_or(parameters: Text, libpqs_own: unsafe extern "C" fn(Text) -> Pointer) -> Pointer {
    let mut connection = None;
    contain_panic(|| {
        // SAFETY: as the caller promises.
        let parameters = Parameters(unsafe { CStr::from_ptr(parameters) });
        let opened = REUSE.get().filter(|_| super::is_for_ordinary_handle()).and_then(|it| (it.connect)(parameters));
        request::state().refusal.replace(opened.as_ref().and_then(|opened| opened.as_ref().err()).map(c_string));
        connection = opened.map(|opened| opened.map_or(ptr::null_mut(), Owned::into_raw));
    });
    // SAFETY: as the caller promises.
    connection.unwrap_or_else(|| unsafe { libpqs_own(parameters) })
}

unsafe extern "C" fn finish(connection: Pointer) {
    contain_panic(|| {
        // SAFETY: the driver gives the connection up.
        let (client, connection) = (ClientId::of(connection), unsafe { Owned::from_raw(connection) });
        let signs = note_end(Postgres, client);
        if let Some(reuse) = REUSE.get() {
            (reuse.finish)(client, connection, signs);
        }
    });
}

/// libpq takes null for a connect that failed, and the driver then asks why.
unsafe extern "C" fn error_message(connection: Pointer) -> Text {
    let refusal = connection.is_null().then(|| request::state().refusal.borrow().as_ref().map(|it| it.as_ptr()));
    // SAFETY: the argument is the caller's own.
    refusal.flatten().unwrap_or_else(|| unsafe { (pq().PQerrorMessage)(connection) })
}

/// # Safety
/// `text` is null or a C string, and outlives the result.
unsafe fn bytes_of<'a>(text: Text) -> &'a [u8] {
    // SAFETY: as the caller promises.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

fn note_query(connection: Pointer, sql: &[u8]) {
    if watch::of(ClientId::of(connection)).note_query(Postgres, sql) {
        tell_of_administration(Postgres);
    }
}

fn note_prepared(connection: Pointer, name: &[u8], sql: &[u8]) {
    watch::of(ClientId::of(connection)).note_prepared(Postgres, name, sql);
}

fn note_execution(connection: Pointer, name: &[u8]) {
    if watch::of(ClientId::of(connection)).note_execution(name) {
        tell_of_administration(Postgres);
    }
}

/// libpq does not say whether a query that is under way is inside a transaction.
///
/// # Safety
/// The connection is null or live.
unsafe fn note_sending(connection: Pointer) {
    const IN_TRANSACTION: c_int = 2;
    // SAFETY: as the caller promises.
    let status = unsafe { (pq().PQtransactionStatus)(connection) };
    watch::of(ClientId::of(connection)).was_in_transaction.set(status >= IN_TRANSACTION);
}

fn note_size(connection: Pointer, bytes: usize) {
    if bytes >= LARGE_MESSAGE {
        watch::of(ClientId::of(connection)).note(Signs::LARGE_MESSAGE);
    }
}

/// # Safety
/// The arguments are as libpq takes them for a statement's parameters.
unsafe fn note_parameters(connection: Pointer, count: c_int, values: Pointer, lengths: Pointer, formats: Pointer) {
    let (values, lengths, formats) = (values.cast::<Text>(), lengths.cast::<c_int>(), formats.cast::<c_int>());
    // SAFETY: as the caller promises. Only a binary value has its length given.
    let size_of = |index| unsafe {
        let is_binary = !formats.is_null() && !lengths.is_null() && formats.add(index).read() != 0;
        if is_binary { lengths.add(index).read().max(0) as usize } else { bytes_of(values.add(index).read()).len() }
    };
    note_size(connection, (0..if values.is_null() { 0 } else { count.max(0) as usize }).map(size_of).sum());
}

/// # Safety
/// The connection and the result are null or live.
unsafe fn note_result(connection: Pointer, result: Pointer) {
    const IDLE: c_int = 0;
    // SAFETY: as the caller promises.
    unsafe {
        note_size(connection, longest_row(result, LARGE_MESSAGE));
        let is_finished = || (pq().PQtransactionStatus)(connection) == IDLE;
        note_answer(Postgres, ClientId::of(connection), signs_of_error(&sqlstate(result)), is_finished);
    }
}

/// Makes a replacement that calls libpq's function, and does something before and after.
macro_rules! around {
    ($name:ident($connection:ident $(, $argument:ident: $type:ty)*) -> $result:ty, $before:expr, $after:expr) => {{
        #[allow(unused_unsafe, clippy::redundant_closure_call)]
        unsafe extern "C" fn replacement($connection: Pointer $(, $argument: $type)*) -> $result {
            // SAFETY: the arguments are the caller's own, and are as libpq takes them.
            unsafe {
                contain_panic(|| $before);
                let result = (pq().$name)($connection $(, $argument)*);
                contain_panic(|| ($after)($connection, result));
                result
            }
        }
        (stringify!($name), replacement as *const c_void)
    }};
}

fn noting() -> [Replacement; 12] {
    fn nothing<T>(_: Pointer, _: T) {}
    [
        around!(PQexec(it, sql: Text) -> Pointer, note_query(it, bytes_of(sql)), note_result),
        around!(PQsendQuery(it, sql: Text) -> c_int, { note_sending(it); note_query(it, bytes_of(sql)) }, nothing),
        around!(
            PQprepare(it, name: Text, sql: Text, count: c_int, types: Pointer) -> Pointer,
            note_prepared(it, bytes_of(name), bytes_of(sql)),
            note_result
        ),
        around!(
            PQsendPrepare(it, name: Text, sql: Text, count: c_int, types: Pointer) -> c_int,
            note_prepared(it, bytes_of(name), bytes_of(sql)),
            nothing
        ),
        around!(
            PQexecParams(it, sql: Text, n: c_int, types: Pointer, v: Pointer, l: Pointer, f: Pointer, r: c_int) -> Pointer,
            { note_query(it, bytes_of(sql)); note_parameters(it, n, v, l, f) },
            note_result
        ),
        around!(
            PQsendQueryParams(it, sql: Text, n: c_int, types: Pointer, v: Pointer, l: Pointer, f: Pointer, r: c_int) -> c_int,
            { note_sending(it); note_query(it, bytes_of(sql)); note_parameters(it, n, v, l, f) },
            nothing
        ),
        around!(
            PQexecPrepared(it, name: Text, n: c_int, v: Pointer, l: Pointer, f: Pointer, r: c_int) -> Pointer,
            { note_execution(it, bytes_of(name)); note_parameters(it, n, v, l, f) },
            note_result
        ),
        around!(
            PQsendQueryPrepared(it, name: Text, n: c_int, v: Pointer, l: Pointer, f: Pointer, r: c_int) -> c_int,
            { note_sending(it); note_execution(it, bytes_of(name)); note_parameters(it, n, v, l, f) },
            nothing
        ),
        around!(PQgetResult(it) -> Pointer, (), note_result),
        around!(PQputCopyData(it, data: Text, length: c_int) -> c_int, note_size(it, length.max(0) as usize), nothing),
        around!(PQgetCopyData(it, data: Pointer, wait: c_int) -> c_int, (), |it, n: c_int| note_size(it, n.max(0) as usize)),
        around!(PQreset(it) -> (), watch::of(ClientId::of(it)).note(Signs::RELOGGED), nothing),
    ]
}

fn closing_statements(library: *const c_void) -> Vec<Replacement> {
    unsafe extern "C" fn close(connection: Pointer, name: Text) -> Pointer {
        // SAFETY: the arguments are the caller's own.
        unsafe {
            contain_panic(|| watch::of(ClientId::of(connection)).note_statement_closed(bytes_of(name)));
            CLOSE_PREPARED.get().map_or(ptr::null_mut(), |(close, _)| close(connection, name))
        }
    }
    unsafe extern "C" fn send_close(connection: Pointer, name: Text) -> c_int {
        // SAFETY: the arguments are the caller's own.
        unsafe {
            contain_panic(|| watch::of(ClientId::of(connection)).note_statement_closed(bytes_of(name)));
            CLOSE_PREPARED.get().map_or(0, |(_, send)| send(connection, name))
        }
    }
    let [Some(own), Some(own_send)] =
        [c"PQclosePrepared", c"PQsendClosePrepared"].map(|it| symbols::find_beside(library, it))
    else {
        return Vec::new();
    };
    // SAFETY: they have these signatures.
    CLOSE_PREPARED.get_or_init(|| unsafe {
        use std::mem::transmute;
        (
            transmute::<Pointer, ClosePrepared<_>>(own.as_ptr()),
            transmute::<Pointer, ClosePrepared<_>>(own_send.as_ptr()),
        )
    });
    vec![("PQclosePrepared", close as _), ("PQsendClosePrepared", send_close as _)]
}

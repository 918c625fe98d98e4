//! Takes the place of the functions of libpq that PHP's drivers import.

mod noting;
mod statements;
mod trips;

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::OnceLock;

pub use trips::{Trips, save_trips};

use super::note_end;
use crate::os::imports;
use crate::os::libpq::{self, Owned, Parameters, Pointer, Text, pq};
use crate::session::Dialect::Postgres;
use crate::session::Signs;
use crate::session::watch::ClientId;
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
    replacements.extend(statements::replacements(library));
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
        request::state().libpq_error.replace(opened.as_ref().and_then(|opened| opened.as_ref().err()).map(c_string));
        connection = opened.map(|opened| opened.map_or(ptr::null_mut(), Owned::into_raw));
    });
    // SAFETY: as the caller promises.
    connection.unwrap_or_else(|| unsafe { libpqs_own(parameters) })
}

unsafe extern "C" fn finish(connection: Pointer) {
    contain_panic(|| {
        // SAFETY: the driver gives the connection up.
        let (client, connection) = (ClientId::of(connection), unsafe { Owned::from_raw(connection) });
        trips::forget(client);
        let signs = note_end(Postgres, client);
        if let Some(reuse) = REUSE.get() {
            (reuse.finish)(client, connection, signs);
        }
    });
}

/// libpq takes null for a connect that failed, and the driver then asks why.
unsafe extern "C" fn error_message(connection: Pointer) -> Text {
    let ours = &request::state().libpq_error;
    // SAFETY: the argument is the caller's own.
    let of_pipeline = unsafe { trips::Pipelined::on(connection) }.and_then(|call| call.take_error());
    let is_ours = of_pipeline.map(|text| ours.replace(Some(text))).is_some() || connection.is_null();
    // SAFETY: the argument is the caller's own.
    ours.borrow()
        .as_ref()
        .filter(|_| is_ours)
        .map_or_else(|| unsafe { (pq().PQerrorMessage)(connection) }, |it| it.as_ptr())
}

/// Makes the replacement for a function whose first parameter is a connection. After a panic the call fails.
macro_rules! replacement {
    ($name:ident($connection:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block) => {{
        unsafe extern "C" fn replacement($connection: Pointer $(, $argument: $type)*) -> $result {
            let mut result = None;
            // SAFETY: the arguments are the driver's own, and are as libpq takes them.
            let body = || unsafe { $body };
            $crate::zend::entry::contain_panic(|| result = Some(body()));
            result.unwrap_or_default()
        }
        (stringify!($name), replacement as *const c_void)
    }};
}

use replacement;

//! Takes the place of some of mysqlnd's methods, for PDO and mysqli alike. mysqlnd is found at run time, so this library loads
//! without it.

mod client;
mod closing;
mod handshake;
mod stream;

use std::ffi::{c_char, c_uint, c_void};
use std::sync::OnceLock;

pub use client::{Client, Settings};
pub use closing::Closing;
pub use handshake::Handshake;
pub use stream::free_dropped_streams;

use super::{note_answer, note_end, tell_of_administration};
use crate::os::symbols;
use crate::session::Dialect::Mysql;
use crate::session::mysql::{IN_TRANSACTION, signs_of_error};
use crate::session::watch::{self, ClientId};
use crate::session::{LARGE_MESSAGE, Signs};
use crate::zend::entry::contain_panic;
use crate::zend::sys::*;
use crate::zend::text::copy_of;

/// Calls an entry of one of mysqlnd's tables of methods, all of which are set.
macro_rules! call {
    ($method:expr $(, $argument:expr)*) => { ($method.expect("mysqlnd sets every method"))($($argument),*) };
}

use call;

pub struct Reuse {
    /// Before every connect. mysqlnd does not close a session that it has lost, even if the handle connects again.
    pub forget: fn(ClientId),
    /// For a handle that is not persistent. True if it now has a session.
    pub connect: fn(&mut Handshake) -> bool,
    /// For every connection, and perhaps more than once.
    pub close: fn(Closing, Signs),
}

pub static REUSE: OnceLock<Reuse> = OnceLock::new();

/// What was there before the hooks, which may be another plugin's.
struct Own {
    connection: st_mysqlnd_conn_data_methods,
    transport: st_mysqlnd_vio_methods,
    send_command: func_mysqlnd_protocol_payload_decoder_factory__send_command,
    prepare: func_mysqlnd_stmt__prepare,
    allocator: &'static st_mysqlnd_allocator_methods,
    find_charset: unsafe extern "C" fn(c_uint) -> *const MYSQLND_CHARSET,
}

static OWN: OnceLock<Own> = OnceLock::new();

fn own() -> &'static Own {
    OWN.get().expect("it is set before the hooks are")
}

/// For a request, by when mysqlnd has started. The error says why that is not safe here.
pub fn install() -> Result<(), String> {
    if OWN.get().is_some() {
        return Ok(());
    }
    // Looking beside them keeps their library loaded.
    let find = |name| symbols::find_beside(symbols::find(name)?.as_ptr(), name);
    let [Some(tables), Some(allocator), Some(find_charset)] =
        [c"mysqlnd_plugin_methods_xetters", c"mysqlnd_allocator", c"mysqlnd_find_charset_nr"].map(find)
    else {
        return Err("mysqlnd is not loaded".into());
    };
    symbols::stay_loaded();
    // SAFETY: the symbols have these types, and mysqlnd gives out its tables so that plugins can change them.
    unsafe {
        let tables: &st_mysqlnd_plugin_methods_xetters = tables.cast().as_ref();
        let (connection, protocol) = (call!(tables.connection_data.get), call!(tables.protocol.get));
        let (transport, statement) = (call!(tables.vio.get), call!(tables.statement.get));
        if connection.is_null() || protocol.is_null() || transport.is_null() || statement.is_null() {
            return Err("mysqlnd has not started".into());
        }
        let own = Own {
            connection: *connection,
            transport: *transport,
            send_command: (*protocol).send_command,
            prepare: (*statement).prepare,
            allocator: allocator.cast().as_ref(),
            find_charset: std::mem::transmute::<*mut c_void, unsafe extern "C" fn(_) -> _>(find_charset.as_ptr()),
        };
        if OWN.set(own).is_ok() {
            (*statement).prepare = Some(prepare);
            (*connection).query_read_result_set_header = Some(read_result_header);
            (*connection).change_user = Some(change_user);
            (*connection).send_close = Some(send_close);
            (*connection).connect_handshake = Some(connect_handshake);
        }
    }
    Ok(())
}

/// A connection has its own copies of two tables.
///
/// # Safety
/// `connection` is live.
unsafe fn hook_copies(connection: *mut MYSQLND_CONN_DATA) {
    // SAFETY: as the caller promises. A connection always has these parts.
    unsafe {
        (*(*connection).payload_decoder_factory).m.send_command = Some(send_command);
        (*(*(*connection).vio).data).m.network_read = Some(network_read);
    }
}

/// Its transport stands for a connection, because a read is told of nothing else.
///
/// # Safety
/// `connection` is live.
unsafe fn id_of(connection: *const MYSQLND_CONN_DATA) -> ClientId {
    // SAFETY: as the caller promises.
    ClientId::of(unsafe { (*connection).vio })
}

/// # Safety
/// `text` is null or has that length, and outlives the result.
unsafe fn bytes_at<'a>(text: *const c_char, length: usize) -> &'a [u8] {
    // SAFETY: as the caller promises.
    if text.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(text.cast(), length) } }
}

unsafe extern "C" fn connect_handshake(
    connection: *mut MYSQLND_CONN_DATA,
    address: *const MYSQLND_CSTRING,
    user: *const MYSQLND_CSTRING,
    password: *const MYSQLND_CSTRING,
    database: *const MYSQLND_CSTRING,
    flags: c_uint,
) -> enum_func_status {
    let mut is_connected = false;
    contain_panic(|| {
        // SAFETY: mysqlnd passes a live connection and live strings, which outlive the call.
        let mut handshake = unsafe {
            hook_copies(connection);
            Handshake::new(connection, [address, user, password, database].map(|text| *text), flags)
        };
        watch::end(handshake.id()).note(Signs::RELOGGED);
        if let Some(reuse) = REUSE.get() {
            (reuse.forget)(handshake.id());
        }
        is_connected = match REUSE.get().filter(|_| super::is_for_ordinary_handle()) {
            Some(reuse) => (reuse.connect)(&mut handshake),
            None => handshake.connect(false),
        };
        if is_connected {
            watch::of(handshake.id()).account.replace(Some(handshake.account()));
        }
    });
    if is_connected { PASS } else { FAIL }
}

unsafe extern "C" fn send_close(connection: *mut MYSQLND_CONN_DATA) -> enum_func_status {
    let mut status = PASS;
    contain_panic(|| {
        // SAFETY: mysqlnd passes a live connection.
        let closing = unsafe { Closing::new(connection, &mut status) };
        let (client, signs) = (closing.id(), note_end(Mysql, closing.id()));
        match REUSE.get() {
            Some(reuse) => (reuse.close)(closing, signs),
            None => drop(closing),
        }
        // The goodbye has been noted like any other command.
        watch::end(client);
    });
    status
}

unsafe extern "C" fn change_user(
    connection: *mut MYSQLND_CONN_DATA,
    user: *const c_char,
    password: *const c_char,
    database: *const c_char,
    is_silent: bool,
    length: usize,
) -> enum_func_status {
    // SAFETY: the arguments are the caller's own.
    unsafe {
        contain_panic(|| watch::of(id_of(connection)).note(Signs::RELOGGED));
        own().connection.change_user.map_or(FAIL, |it| it(connection, user, password, database, is_silent, length))
    }
}

unsafe extern "C" fn send_command(
    protocol: *mut MYSQLND_PROTOCOL_PAYLOAD_DECODER_FACTORY,
    command: php_mysqlnd_server_command,
    argument: *const zend_uchar,
    length: usize,
    is_silent: bool,
    state: *mut MYSQLND_CONNECTION_STATE,
    errors: *mut MYSQLND_ERROR_INFO,
    status: *mut MYSQLND_UPSERT_STATUS,
    stats: *mut MYSQLND_STATS,
    close: func_mysqlnd_conn_data__send_close,
    closed: *mut c_void,
) -> enum_func_status {
    // SAFETY: the arguments are the caller's own, and the command's argument has that length.
    unsafe {
        contain_panic(|| note_command(id_of((*protocol).conn), command, bytes_at(argument.cast(), length)));
        own().send_command.map_or(FAIL, |send| {
            send(protocol, command, argument, length, is_silent, state, errors, status, stats, close, closed)
        })
    }
}

fn note_command(client: ClientId, command: php_mysqlnd_server_command, argument: &[u8]) {
    let (watch, statement) = (watch::of(client), argument.get(..4).unwrap_or_default());
    if command == COM_STMT_CLOSE {
        return watch.note_statement_closed(statement);
    }
    watch.note(if argument.len() >= LARGE_MESSAGE { Signs::USED | Signs::LARGE_MESSAGE } else { Signs::USED });
    let is_administrative = match command {
        COM_QUERY => watch.note_query(Mysql, argument),
        COM_STMT_EXECUTE => watch.note_execution(statement),
        COM_PROCESS_KILL | COM_REFRESH => true,
        _ => false,
    };
    if is_administrative {
        tell_of_administration(Mysql);
    }
}

unsafe extern "C" fn prepare(statement: *mut MYSQLND_STMT, sql: *const c_char, length: usize) -> enum_func_status {
    // SAFETY: the arguments are the caller's own. A statement has null or its data, which keep their connection alive.
    unsafe {
        let status = own().prepare.map_or(FAIL, |prepare| prepare(statement, sql, length));
        if let Some(data) = statement.as_ref().and_then(|it| it.data.as_ref()).filter(|data| !data.conn.is_null()) {
            contain_panic(|| match status {
                PASS => {
                    let id = (data.stmt_id as u32).to_le_bytes();
                    watch::of(id_of(data.conn)).note_prepared(Mysql, &id, bytes_at(sql, length));
                }
                _ => note_answer(Mysql, id_of(data.conn), signs_in(data.error_info), || false),
            });
        }
        status
    }
}

unsafe extern "C" fn read_result_header(connection: *mut MYSQLND_CONN_DATA, of: *mut MYSQLND_STMT) -> enum_func_status {
    // SAFETY: the arguments are the caller's own.
    unsafe {
        let status = own().connection.query_read_result_set_header.map_or(FAIL, |read| read(connection, of));
        let goes_on =
            (*connection).upsert_status_impl.server_status & (IN_TRANSACTION | SERVER_MORE_RESULTS_EXISTS) != 0;
        contain_panic(|| note_answer(Mysql, id_of(connection), signs_in((*connection).error_info), || !goes_on));
        status
    }
}

/// # Safety
/// `errors` is null or live.
unsafe fn signs_in(errors: *const MYSQLND_ERROR_INFO) -> Signs {
    // SAFETY: as the caller promises. The message is a C string.
    unsafe {
        let failure = errors.as_ref().filter(|errors| errors.error_no != 0);
        failure.map_or(Signs::empty(), |errors| signs_of_error(errors.error_no, &copy_of(errors.error.as_ptr())))
    }
}

unsafe extern "C" fn network_read(
    transport: *mut MYSQLND_VIO,
    buffer: *mut zend_uchar,
    count: usize,
    stats: *mut MYSQLND_STATS,
    errors: *mut MYSQLND_ERROR_INFO,
) -> enum_func_status {
    if count >= LARGE_MESSAGE {
        contain_panic(|| watch::of(ClientId::of(transport)).note(Signs::LARGE_MESSAGE));
    }
    // SAFETY: the arguments are the caller's own.
    unsafe { own().transport.network_read.map_or(FAIL, |read| read(transport, buffer, count, stats, errors)) }
}

//! The functions that send statements and read their results. Each notes the signs, and lets `trips.rs` save a round trip.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::noting::*;
use super::trips::{Calls, Pipelined, libpqs_calls};
use super::{Replacement, replacement};
use crate::os::libpq::pipeline::Values;
use crate::os::libpq::{Pointer, QueryResult, Text, pq};
use crate::os::symbols::functions;
use crate::session::Signs;
use crate::session::watch::{self, ClientId};

functions!(OfLibpq17 {
    PQclosePrepared: fn(Pointer, Text) -> Pointer;
    PQsendClosePrepared: fn(Pointer, Text) -> c_int;
});

functions!(OfSwoole {
    swoole_pgsql_prepare: fn(Pointer, Text, Text, c_int, Pointer) -> Pointer;
    swoole_pgsql_exec: fn(Pointer, Text) -> Pointer;
    swoole_pgsql_exec_prepared: fn(Pointer, Text, c_int, Pointer, Pointer, Pointer, c_int) -> Pointer;
});

functions!(OfSwooleWithLibpq17 {
    swoole_pgsql_close_prepared: fn(Pointer, Text) -> Pointer;
});

static OF_LIBPQ_17: OnceLock<OfLibpq17> = OnceLock::new();
static OF_SWOOLE: OnceLock<OfSwoole> = OnceLock::new();
static OF_SWOOLE_WITH_LIBPQ_17: OnceLock<OfSwooleWithLibpq17> = OnceLock::new();

fn into_raw(result: Option<QueryResult>) -> Pointer {
    result.map_or(null_mut(), QueryResult::into_raw)
}

/// `library` is an address in the extension whose imports these are to replace.
pub fn replacements(library: *const c_void) -> Vec<Replacement> {
    let mut all = [waiting(), sending()].concat();
    if let Some(found) = OfLibpq17::beside(library) {
        OF_LIBPQ_17.get_or_init(|| found);
        all.extend(closing());
    }
    if let Some(found) = OfSwoole::beside(library) {
        OF_SWOOLE.get_or_init(|| found);
        all.extend(of_swoole(library));
    }
    all
}

fn waiting() -> Vec<Replacement> {
    vec![
        replacement!(PQexec(it, sql: Text) -> Pointer {
            Pipelined::on(it).and_then(|call| call.free_by(libpqs_calls(), CStr::from_ptr(sql))).unwrap_or_else(|| {
                note_query(it, bytes_of(sql));
                noting_result(it, (pq().PQexec)(it, sql))
            })
        }),
        replacement!(PQprepare(it, name: Text, sql: Text, count: c_int, types: Pointer) -> Pointer {
            note_prepared(it, bytes_of(name), bytes_of(sql));
            let put_off = Pipelined::on(it).and_then(|call| call.prepare(libpqs_calls(), CStr::from_ptr(name), CStr::from_ptr(sql), types));
            noting_result(it, put_off.map_or_else(|| (pq().PQprepare)(it, name, sql, count, types), into_raw))
        }),
        replacement!(PQexecPrepared(it, name: Text, count: c_int, values: Pointer, lengths: Pointer, formats: Pointer, result_format: c_int) -> Pointer {
            let bound = Values { count, values, lengths, formats, result_format };
            note_execution(it, bytes_of(name), bound);
            let call = Pipelined::on(it).filter(|call| call.begin_execution(CStr::from_ptr(name), bound, true));
            let send = || (pq().PQexecPrepared)(it, name, count, values, lengths, formats, result_format);
            noting_result(it, call.and_then(|call| call.take_result()).map_or_else(send, into_raw))
        }),
        replacement!(PQexecParams(it, sql: Text, count: c_int, types: Pointer, values: Pointer, lengths: Pointer, formats: Pointer, result_format: c_int) -> Pointer {
            Pipelined::on(it).inspect(Pipelined::note_other_statement);
            note_query(it, bytes_of(sql));
            note_values(it, Values { count, values, lengths, formats, result_format });
            noting_result(it, (pq().PQexecParams)(it, sql, count, types, values, lengths, formats, result_format))
        }),
        replacement!(PQgetResult(it) -> Pointer {
            noting_result(it, Pipelined::on(it).and_then(|call| call.take_result()).map_or_else(|| (pq().PQgetResult)(it), into_raw))
        }),
        replacement!(PQisBusy(it) -> c_int {
            Pipelined::on(it).and_then(|call| call.is_busy()).map_or_else(|| (pq().PQisBusy)(it), c_int::from)
        }),
        replacement!(PQputCopyData(it, data: Text, length: c_int) -> c_int {
            note_size(it, length.max(0) as usize);
            (pq().PQputCopyData)(it, data, length)
        }),
        replacement!(PQgetCopyData(it, data: Pointer, is_async: c_int) -> c_int {
            let length = (pq().PQgetCopyData)(it, data, is_async);
            note_size(it, length.max(0) as usize);
            length
        }),
        replacement!(PQreset(it) -> () {
            watch::of(ClientId::of(it)).note(Signs::RELOGGED);
            (pq().PQreset)(it)
        }),
    ]
}

/// Zero is libpq's failure.
///
/// # Safety
/// The connection is null or live.
unsafe fn send(connection: Pointer, send: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        if Pipelined::on(connection)
            .inspect(Pipelined::note_other_statement)
            .is_some_and(|call| call.refuses_other_statement())
        {
            return 0;
        }
        note_sending(connection);
    }
    send()
}

fn sending() -> Vec<Replacement> {
    vec![
        replacement!(PQsendQuery(it, sql: Text) -> c_int {
            note_query(it, bytes_of(sql));
            send(it, || (pq().PQsendQuery)(it, sql))
        }),
        replacement!(PQsendPrepare(it, name: Text, sql: Text, count: c_int, types: Pointer) -> c_int {
            note_prepared(it, bytes_of(name), bytes_of(sql));
            send(it, || (pq().PQsendPrepare)(it, name, sql, count, types))
        }),
        replacement!(PQsendQueryParams(it, sql: Text, count: c_int, types: Pointer, values: Pointer, lengths: Pointer, formats: Pointer, result_format: c_int) -> c_int {
            note_query(it, bytes_of(sql));
            note_values(it, Values { count, values, lengths, formats, result_format });
            send(it, || (pq().PQsendQueryParams)(it, sql, count, types, values, lengths, formats, result_format))
        }),
        // A statement that fetches lazily comes here too, and its rows cannot be in a pipeline.
        replacement!(PQsendQueryPrepared(it, name: Text, count: c_int, values: Pointer, lengths: Pointer, formats: Pointer, result_format: c_int) -> c_int {
            let bound = Values { count, values, lengths, formats, result_format };
            note_execution(it, bytes_of(name), bound);
            send(it, || match Pipelined::on(it) {
                Some(call) if call.begin_execution(CStr::from_ptr(name), bound, call.expect_execution(false)) => 1,
                _ => (pq().PQsendQueryPrepared)(it, name, count, values, lengths, formats, result_format),
            })
        }),
    ]
}

fn closing() -> [Replacement; 2] {
    [
        replacement!(PQclosePrepared(it, name: Text) -> Pointer {
            watch::of(ClientId::of(it)).note_statement_closed(bytes_of(name));
            let put_off = Pipelined::on(it).and_then(|call| call.free(libpqs_calls(), bytes_of(name)));
            put_off.unwrap_or_else(|| (OF_LIBPQ_17.wait().PQclosePrepared)(it, name))
        }),
        replacement!(PQsendClosePrepared(it, name: Text) -> c_int {
            watch::of(ClientId::of(it)).note_statement_closed(bytes_of(name));
            send(it, || (OF_LIBPQ_17.wait().PQsendClosePrepared)(it, name))
        }),
    ]
}

fn swooles_calls() -> Calls {
    Calls { prepare: OF_SWOOLE.wait().swoole_pgsql_prepare, exec: OF_SWOOLE.wait().swoole_pgsql_exec }
}

/// Swoole's copy of pdo_pgsql calls these in place of libpq's. They call the functions that only send, and wait by themselves.
fn of_swoole(library: *const c_void) -> Vec<Replacement> {
    let mut all = vec![
        replacement!(swoole_pgsql_exec(it, sql: Text) -> Pointer {
            let put_off = Pipelined::on(it).and_then(|call| call.free_by(swooles_calls(), CStr::from_ptr(sql)));
            put_off.unwrap_or_else(|| (swooles_calls().exec)(it, sql))
        }),
        replacement!(swoole_pgsql_prepare(it, name: Text, sql: Text, count: c_int, types: Pointer) -> Pointer {
            let put_off = Pipelined::on(it).and_then(|call| call.prepare(swooles_calls(), CStr::from_ptr(name), CStr::from_ptr(sql), types));
            let put_off = put_off.inspect(|_| note_prepared(it, bytes_of(name), bytes_of(sql)));
            put_off.map_or_else(|| (swooles_calls().prepare)(it, name, sql, count, types), into_raw)
        }),
        replacement!(swoole_pgsql_exec_prepared(it, name: Text, count: c_int, values: Pointer, lengths: Pointer, formats: Pointer, result_format: c_int) -> Pointer {
            let run = || (OF_SWOOLE.wait().swoole_pgsql_exec_prepared)(it, name, count, values, lengths, formats, result_format);
            let Some(call) = Pipelined::on(it).filter(|call| call.is_unprepared(CStr::from_ptr(name))) else { return run() };
            if call.refuses_other_statement() {
                return null_mut();
            } else if !call.may_put_off() {
                let bound = Values { count, values, lengths, formats, result_format };
                let has_failed = call.begin_execution(CStr::from_ptr(name), bound, false);
                return if has_failed { into_raw(call.take_result().flatten()) } else { run() };
            }
            call.expect_execution(true);
            let result = QueryResult::own(run());
            into_raw(call.abandon_exchange().unwrap_or(result))
        }),
    ];
    if let Some(found) = OfSwooleWithLibpq17::beside(library) {
        OF_SWOOLE_WITH_LIBPQ_17.get_or_init(|| found);
        all.push(replacement!(swoole_pgsql_close_prepared(it, name: Text) -> Pointer {
            let put_off = Pipelined::on(it).and_then(|call| call.free(swooles_calls(), bytes_of(name)));
            put_off.unwrap_or_else(|| (OF_SWOOLE_WITH_LIBPQ_17.wait().swoole_pgsql_close_prepared)(it, name))
        }));
    }
    all
}

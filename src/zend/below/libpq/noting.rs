//! Notes the signs in what a driver sends and receives.

use std::ffi::{CStr, c_int};

use crate::os::libpq::pipeline::Values;
use crate::os::libpq::{Pointer, Text, longest_row, pq, sqlstate};
use crate::session::Dialect::Postgres;
use crate::session::postgres::signs_of_error;
use crate::session::watch::{self, ClientId};
use crate::session::{LARGE_MESSAGE, Signs};
use crate::zend::below::{note_answer, tell_of_administration};

/// # Safety
/// `text` is null or a C string, and outlives the result.
pub unsafe fn bytes_of<'a>(text: Text) -> &'a [u8] {
    // SAFETY: as the caller promises.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

pub fn note_query(connection: Pointer, sql: &[u8]) {
    if watch::of(ClientId::of(connection)).note_query(Postgres, sql) {
        tell_of_administration(Postgres);
    }
}

pub fn note_prepared(connection: Pointer, name: &[u8], sql: &[u8]) {
    watch::of(ClientId::of(connection)).note_prepared(Postgres, name, sql);
}

/// # Safety
/// The values are as libpq takes them.
pub unsafe fn note_execution(connection: Pointer, name: &[u8], values: Values) {
    // SAFETY: as the caller promises.
    unsafe { note_values(connection, values) };
    if watch::of(ClientId::of(connection)).note_execution(name) {
        tell_of_administration(Postgres);
    }
}

/// libpq does not say whether a query that is under way is inside a transaction.
///
/// # Safety
/// The connection is null or live.
pub unsafe fn note_sending(connection: Pointer) {
    const IN_TRANSACTION: c_int = 2;
    // SAFETY: as the caller promises.
    let status = unsafe { (pq().PQtransactionStatus)(connection) };
    watch::of(ClientId::of(connection)).was_in_transaction.set(status >= IN_TRANSACTION);
}

pub fn note_size(connection: Pointer, bytes: usize) {
    if bytes >= LARGE_MESSAGE {
        watch::of(ClientId::of(connection)).note(Signs::LARGE_MESSAGE);
    }
}

/// # Safety
/// The values are as libpq takes them.
pub unsafe fn note_values(connection: Pointer, Values { count, values, lengths, formats, .. }: Values) {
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
pub unsafe fn noting_result(connection: Pointer, result: Pointer) -> Pointer {
    const IDLE: c_int = 0;
    // SAFETY: as the caller promises.
    unsafe {
        note_size(connection, longest_row(result, LARGE_MESSAGE));
        let is_finished = || (pq().PQtransactionStatus)(connection) == IDLE;
        note_answer(Postgres, ClientId::of(connection), signs_of_error(&sqlstate(result)), is_finished);
    }
    result
}

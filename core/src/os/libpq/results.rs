//! The result of one statement.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use super::functions::{Pointer, copy_of, pq};

const EMPTY_QUERY: c_int = 0;
const COMMAND_OK: c_int = 1;
const TUPLES_OK: c_int = 2;
const SINGLE_TUPLE: c_int = 9;

pub struct QueryResult(NonNull<c_void>);

impl QueryResult {
    /// # Safety
    /// `result` is null or a live `PGresult`, which the caller gives up.
    pub unsafe fn own(result: Pointer) -> Option<Self> {
        NonNull::new(result).map(Self)
    }

    pub fn is_success(&self) -> bool {
        // SAFETY: the result is live.
        matches!(unsafe { (pq().PQresultStatus)(self.0.as_ptr()) }, EMPTY_QUERY | COMMAND_OK | TUPLES_OK | SINGLE_TUPLE)
    }

    pub fn error(&self) -> String {
        // SAFETY: the result is live, and libpq returns a C string.
        String::from_utf8_lossy(unsafe { copy_of((pq().PQresultErrorMessage)(self.0.as_ptr())) }.trim_ascii()).into()
    }

    /// A null is empty.
    pub fn rows(&self) -> Vec<Vec<Vec<u8>>> {
        let result = self.0.as_ptr();
        // SAFETY: the result is live, and has so many rows and columns. libpq ends each value with a zero.
        unsafe {
            let row =
                |row| (0..(pq().PQnfields)(result)).map(|it| copy_of((pq().PQgetvalue)(result, row, it))).collect();
            (0..(pq().PQntuples)(result)).map(row).collect()
        }
    }
}

impl Drop for QueryResult {
    fn drop(&mut self) {
        // SAFETY: the result is ours, and is not used again.
        unsafe { (pq().PQclear)(self.0.as_ptr()) }
    }
}

/// Empty unless it is an error.
///
/// # Safety
/// `result` is null or a live `PGresult`.
pub unsafe fn sqlstate(result: Pointer) -> Vec<u8> {
    // SAFETY: as the caller promises. libpq returns null or a C string.
    unsafe { copy_of((pq().PQresultErrorField)(result, b'C'.into())) }
}

/// The bytes of its longest row. It gives zero at once if the whole result has fewer than `least`.
///
/// # Safety
/// `result` is null or a live `PGresult`.
pub unsafe fn longest_row(result: Pointer, least: usize) -> usize {
    // SAFETY: as the caller promises. The result has so many rows and columns.
    unsafe {
        if (pq().PQresultMemorySize)(result) < least {
            return 0;
        }
        let length = |row| (0..(pq().PQnfields)(result)).map(|it| (pq().PQgetlength)(result, row, it) as usize).sum();
        (0..(pq().PQntuples)(result)).map(length).max().unwrap_or(0)
    }
}

//! The result of one statement.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use super::functions::{Pointer, copy_of, pq};

const EMPTY_QUERY: c_int = 0;
pub(super) const COMMAND_OK: c_int = 1;
const TUPLES_OK: c_int = 2;
const SINGLE_TUPLE: c_int = 9;
const PIPELINE_SYNC: c_int = 10;
const PIPELINE_ABORTED: c_int = 11;

pub struct QueryResult(NonNull<c_void>);

impl QueryResult {
    /// # Safety
    /// `result` is null or a live `PGresult`, which the caller gives up.
    pub unsafe fn own(result: Pointer) -> Option<Self> {
        NonNull::new(result).map(Self)
    }

    pub fn into_raw(self) -> Pointer {
        std::mem::ManuallyDrop::new(self).0.as_ptr()
    }

    fn status(&self) -> c_int {
        // SAFETY: the result is live.
        unsafe { (pq().PQresultStatus)(self.0.as_ptr()) }
    }

    pub fn is_success(&self) -> bool {
        matches!(self.status(), EMPTY_QUERY | COMMAND_OK | TUPLES_OK | SINGLE_TUPLE)
    }

    pub(super) fn is_end_of_pipeline(&self) -> bool {
        self.status() == PIPELINE_SYNC
    }

    /// An earlier command of its pipeline has failed.
    pub(super) fn is_skipped(&self) -> bool {
        self.status() == PIPELINE_ABORTED
    }

    pub(super) fn error_text(&self) -> Vec<u8> {
        // SAFETY: the result is live, and libpq returns a C string.
        unsafe { copy_of((pq().PQresultErrorMessage)(self.0.as_ptr())) }
    }

    pub fn error(&self) -> String {
        String::from_utf8_lossy(self.error_text().trim_ascii()).into()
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

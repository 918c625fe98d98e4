//! Preparing a statement and running it in one round trip, with the pipeline mode of libpq.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

use super::functions::{Pointer, Text, pq};
use super::{Libpq, QueryResult, Status};
use crate::os::symbols::functions;

functions!(Functions {
    PQenterPipelineMode: fn(Pointer) -> c_int;
    PQexitPipelineMode: fn(Pointer) -> c_int;
    PQpipelineSync: fn(Pointer) -> c_int;
    PQlibVersion: fn() -> c_int;
});

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// Each of the three commands has a result and an end, and a lost connection can add an error.
const MOST_RESULTS: usize = 8;

pub(super) fn load(driver: *const c_void) {
    // SAFETY: it only returns a constant.
    if let Some(found) = Functions::beside(driver).filter(|found| is_reliable(unsafe { (found.PQlibVersion)() })) {
        FUNCTIONS.get_or_init(|| found);
    }
}

/// Earlier versions never leave pipeline mode after an error of the commit, such as that of a deferred constraint.
fn is_reliable(version: c_int) -> bool {
    matches!((version / 10_000, version % 10_000), (14, 11..) | (15, 6..) | (16, 2..) | (17.., _))
}

pub fn has_pipeline_mode() -> bool {
    FUNCTIONS.get().is_some()
}

/// The parameters of one execution, as libpq takes them.
#[derive(Clone, Copy)]
pub struct Values {
    pub count: c_int,
    pub values: Pointer,
    pub lengths: Pointer,
    pub formats: Pointer,
    pub result_format: c_int,
}

/// The two commands are on their way.
pub struct Exchange {
    /// `None` until the first has been answered.
    is_prepared: Option<bool>,
    last: Option<QueryResult>,
    error: Vec<u8>,
}

/// What the two calls would have given, one after the other.
pub struct Ending {
    pub is_prepared: bool,
    pub result: Option<QueryResult>,
    /// libpq forgets its own between the steps of a pipeline.
    pub error: Vec<u8>,
}

impl Exchange {
    /// `None` if nothing has been sent. No Sync may come between the two, or a name that is taken would run another statement.
    ///
    /// # Safety
    /// `types` and `values` are as libpq takes them.
    pub unsafe fn begin(libpq: Libpq, name: &CStr, sql: &CStr, types: Pointer, values: Values) -> Option<Self> {
        let (mode, connection, name) = (FUNCTIONS.get()?, libpq.0.pointer(), name.as_ptr());
        let Values { count, values, lengths, formats, result_format } = values;
        let mut exchange = Self { is_prepared: None, last: None, error: Vec::new() };
        // SAFETY: the connection is live or null, and the rest is as the caller promises.
        unsafe {
            if (mode.PQenterPipelineMode)(connection) != 1 {
                return None;
            } else if (pq().PQsendPrepare)(connection, name, sql.as_ptr() as Text, count, types) != 1 {
                (mode.PQexitPipelineMode)(connection);
                return None;
            }
            if (pq().PQsendQueryPrepared)(connection, name, count, values, lengths, formats, result_format) != 1 {
                exchange.error = libpq.text(pq().PQerrorMessage);
            }
            if (mode.PQpipelineSync)(connection) != 1 {
                libpq.hang_up();
            }
        }
        Some(exchange)
    }

    /// Whether the result that the caller wants has yet to arrive. It reads nothing from the socket.
    pub fn is_busy(&mut self, libpq: Libpq) -> bool {
        let is_busy = || libpq.ask(pq().PQisBusy) == 1;
        if self.is_prepared.is_none() && !is_busy() {
            self.read_answer_to_prepare(libpq);
        }
        self.is_prepared != Some(false) && is_busy()
    }

    fn read_answer_to_prepare(&mut self, libpq: Libpq) {
        let answer = libpq.next_result();
        self.is_prepared = Some(answer.as_ref().is_some_and(QueryResult::is_success));
        match answer {
            Some(error) if !error.is_success() => self.keep(error),
            // The end of its results follows at once.
            _ => drop(libpq.next_result()),
        }
    }

    /// The last result counts, as the error of a deferred constraint comes after the rows.
    fn keep(&mut self, result: QueryResult) {
        self.error.extend(result.error_text());
        self.last = Some(result);
    }

    /// Blocks until the server has answered everything.
    pub fn finish(mut self, libpq: Libpq) -> Ending {
        if self.is_prepared.is_none() {
            self.read_answer_to_prepare(libpq);
        }
        // After a lost connection, libpq would only add errors of its own.
        let mut is_heard = libpq.status() != Status::Dead || self.last.is_none();
        let mode = FUNCTIONS.get().expect("it has begun");
        for _ in 0..MOST_RESULTS {
            let is_dead = libpq.status() == Status::Dead;
            if is_dead && is_heard {
                self.error.extend(libpq.text(pq().PQerrorMessage));
                (self.last, is_heard) = (None, false);
            }
            if is_dead && libpq.ask(mode.PQexitPipelineMode) == 1 {
                break;
            }
            match libpq.next_result() {
                Some(result) if result.is_end_of_pipeline() && libpq.ask(mode.PQexitPipelineMode) == 1 => break,
                Some(result) if is_heard && !result.is_skipped() => {
                    is_heard = libpq.status() != Status::Dead;
                    self.keep(result);
                }
                _ => {}
            }
        }
        // A handle that stayed in pipeline mode would refuse some statements and queue others.
        if libpq.ask(mode.PQexitPipelineMode) != 1 {
            libpq.hang_up();
        }
        Ending { is_prepared: self.is_prepared == Some(true), result: self.last, error: self.error }
    }
}

//! A connection of libpq's, with a way to wait for it.

use std::ffi::CString;
use std::os::fd::RawFd;

use crate::engine::Nanos;
use crate::os::libpq::{Libpq, Status};
use crate::os::socket::{PollFlags, wait_for};
use crate::session::{Answer, Fault};

/// Returns once the socket may be ready, or else says that the deadline has passed.
pub type Wait<'a> = &'a dyn Fn(RawFd, PollFlags, Nanos) -> Answer;

/// A null is empty.
pub type Row = Vec<Vec<u8>>;

#[derive(Clone, Copy)]
pub struct Wire<'a> {
    pub libpq: Libpq<'a>,
    pub wait: Wait<'a>,
}

/// What has come of the answer to one query, which may have many statements.
#[derive(Default)]
pub struct Reply {
    rows: Vec<Row>,
    error: Option<String>,
}

pub fn block(socket: RawFd, events: PollFlags, deadline: Nanos) -> Answer {
    if wait_for(&[socket], events, deadline) { Ok(()) } else { Err(Fault::Silent) }
}

impl Wire<'_> {
    pub(super) fn send(self, sql: &str) -> Answer {
        if CString::new(sql).is_ok_and(|sql| self.libpq.send(&sql)) { Ok(()) } else { Err(Fault::Lost) }
    }

    /// The rows of all the statements. After [`Fault::Silent`], `reply` has what is needed to go on.
    pub(super) fn receive(self, reply: &mut Reply, deadline: Nanos) -> Answer<Vec<Row>> {
        loop {
            while self.libpq.is_waiting() {
                (self.wait)(self.libpq.socket(), PollFlags::POLLIN, deadline)?;
            }
            // After a lost connection, the next result would be waited for.
            if self.libpq.status() == Status::Dead {
                return Err(Fault::Lost);
            }
            match self.libpq.next_result() {
                Some(result) if result.is_success() => reply.rows.extend(result.rows()),
                Some(result) if reply.error.is_none() => reply.error = Some(result.error()),
                // A `COPY` would give its result for ever.
                Some(_) => return Err(Fault::Lost),
                None => break,
            }
        }
        let Reply { rows, error } = std::mem::take(reply);
        error.map_or(Ok(rows), |error| Err(Fault::Refused(error)))
    }

    pub(super) fn exchange(self, sql: &str, deadline: Nanos) -> Answer<Vec<Row>> {
        self.send(sql)?;
        self.receive(&mut Reply::default(), deadline)
    }

    /// Reads and forgets the rest of a result that its driver has left.
    pub fn discard_result(self, deadline: Nanos) -> Answer {
        while self.libpq.status() == Status::Active {
            while self.libpq.is_waiting() {
                (self.wait)(self.libpq.socket(), PollFlags::POLLIN, deadline)?;
            }
            self.libpq.next_result();
            if crate::os::clock::monotonic() >= deadline {
                return Err(Fault::Silent);
            }
        }
        Ok(())
    }
}

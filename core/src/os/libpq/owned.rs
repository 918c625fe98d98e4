//! Connections that are ours to close.

use std::ptr;

use super::functions::{Pointer, Text, pq};
use super::{Connection, Libpq};
use crate::os::parents_only::ParentsOnly;

pub struct Owned(Pointer);

impl Owned {
    /// # Safety
    /// `connection` is null or a live `PGconn`, which the caller gives up.
    pub unsafe fn from_raw(connection: Pointer) -> Self {
        Self(connection)
    }

    pub fn into_raw(mut self) -> Pointer {
        std::mem::take(&mut self.0)
    }
}

// SAFETY: only `drop` frees it.
unsafe impl Connection for Owned {
    fn pointer(&self) -> Pointer {
        self.0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the connection is ours or null, and is not used again.
        unsafe { (pq().PQfinish)(self.0) }
    }
}

/// A connection that has no tie to its driver, and that no child inherits.
pub struct Detached {
    _guard: Option<ParentsOnly>,
    connection: Owned,
}

// SAFETY: libpq is thread-safe, and the connection calls back into nothing.
unsafe impl Send for Detached {}

impl Detached {
    pub fn new(connection: Owned) -> Self {
        extern "C" fn ignore(_: Pointer, _: Text) {}
        const AS_NEW: std::ffi::c_int = 1;
        // SAFETY: the connection is live or null. The driver's processor points into the handle that is being freed.
        unsafe {
            (pq().PQsetNoticeProcessor)(connection.0, ignore, ptr::null_mut());
            (pq().PQsetErrorVerbosity)(connection.0, AS_NEW);
            (pq().PQsetErrorContextVisibility)(connection.0, AS_NEW);
            (pq().PQsetnonblocking)(connection.0, 0);
        }
        Self { _guard: Libpq(&connection).with_socket(ParentsOnly::new), connection }
    }

    pub fn libpq(&self) -> Libpq<'_> {
        Libpq(&self.connection)
    }

    /// For a session that another process now has.
    pub fn close_silently(self) {
        super::tap::with_mode(super::tap::Mode::Mute, || drop(self));
    }

    pub fn into_owned(self) -> Owned {
        self.connection
    }
}

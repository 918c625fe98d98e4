//! What the pool keeps about each connection, beside the engine's slot.

use super::BorrowSite;
use crate::engine::Nanos;
use crate::zend::ObjectId;
use crate::zend::frames::{TaskId, current_task};

/// What the pool keeps about a connection. Dropping it runs no PHP code.
#[derive(Default)]
pub struct Details {
    /// Not a reference, because a borrowed connection that its user forgets must be destroyed.
    pub connection: ObjectId,
    /// Its `getId()`, kept because a leaked connection cannot be asked.
    pub serial: i64,
    /// When it was lent or, if `pingAfter` is in use, returned.
    pub since: Nanos,
    /// Its share of `lifetimeJitter`, in 65,535ths.
    pub jitter: u16,
    pub is_resettable: bool,
    pub is_from_scratch: bool,
    pub is_leased: bool,
    /// It has been dropped, and the server has not been seen to stop its query.
    pub has_query_running: bool,
    pub loan_end: LoanEnd,
    pub doubt: Doubt,
    /// When it was first held back, if its releaser has got it again while others wait.
    pub held_since: Option<Nanos>,
    /// The task that last borrowed it, which may have passed it on.
    pub borrower: Option<TaskId>,
    /// The task whose `withConnection()` callback has it.
    pub callback: Option<TaskId>,
    pub site: BorrowSite,
}

/// Why a ready-made connection must be checked before it is lent. Each check includes the first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    #[default]
    None,
    /// Its reset may not be finished.
    Unfinished,
    Dead,
    ReadOnly,
    /// Another has given no answer, so this one is closed unasked.
    Silent,
}

/// How a loan came to its end.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum LoanEnd {
    #[default]
    Released,
    /// An exception is destroying its lease.
    Unwinding,
    /// Its callback has thrown, so it is pinged too.
    Failed,
}

impl Details {
    #[inline(always)]
    pub fn begin_loan(&mut self, now: Nanos) {
        (self.since, self.borrower, self.callback, self.is_leased) = (now, Some(current_task()), None, false);
    }

    /// The fraction that `lifetimeJitter` takes off this connection's lifetime.
    pub fn shortening(&self, jitter: f64) -> f64 {
        if jitter > 0.0 { f64::from(self.jitter) / f64::from(u16::MAX) * jitter.min(1.0) } else { 0.0 }
    }
}

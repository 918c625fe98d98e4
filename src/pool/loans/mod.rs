//! Borrows that the pool sees to the end of: `withConnection()` here, and `Lease` in `leases.rs`.

mod leases;

use super::any_pool::AnyPool;
use super::books::LoanEnd;
use super::borrow::{Wishes, borrow_connected};
use super::gates::outage;
use super::members::DROP_CONNECTION;
use super::queue::Wake;
use super::{Pool, hand};
use crate::connection::Connection;
use crate::engine::{Loan, Reason};
use crate::exceptions::catch_error;
use crate::options::DROP_ON_ERROR;
use crate::runtime::coroutine::was_cancelled;
use crate::zend::{Object, Outcome, Thrown, Value, finally, is_unfinished_generator, keep_while_generating, rethrow};

/// A connection that a callback or a lease has.
#[derive(Clone, Copy)]
pub struct Lent<'a> {
    pub pool: &'a Pool,
    pub connection: &'a Connection,
    /// `None` for a connection that an override has made up.
    pub loan: Option<Loan>,
}

/// Makes the lease that a generator keeps.
pub type MakeLease = fn(Lent) -> Outcome<Object>;

#[inline]
pub fn with_connection(
    pool: &Pool,
    work: impl FnOnce(&Connection) -> Outcome<Value>,
    make_lease: Option<MakeLease>,
) -> Outcome<Value> {
    let lent = borrow_connected(pool, Wishes::default());
    let outcome =
        lent.and_then(|(connection, loan)| Lent { pool, connection: &connection, loan }.run(work, make_lease));
    finally(outcome, || outage::tell_of_closing(pool))
}

impl Lent<'_> {
    /// Its borrower may have released it, and somebody else may have it by now.
    fn has_ended(self) -> bool {
        self.loan.is_some_and(|loan| !self.pool.books().is_current(loan))
    }

    #[inline]
    fn run(self, work: impl FnOnce(&Connection) -> Outcome<Value>, make_lease: Option<MakeLease>) -> Outcome<Value> {
        let Self { pool, connection, loan } = self;
        let result = match loan {
            Some(loan) => pool.waiters().as_callback(|task| {
                pool.books().details(loan.key, |details| details.callback = Some(task));
                work(connection)
            }),
            None => work(connection),
        };
        match (result, loan) {
            (result, _) if self.has_ended() => result,
            (Ok(value), _) => {
                match value.as_object().filter(|object| is_unfinished_generator(object)).zip(make_lease) {
                    Some((generator, make_lease)) => self.leave_to(generator, make_lease),
                    None => self.end(Wake::AtOnce),
                }
                .map(|()| value)
            }
            (Err(thrown), Some(loan)) => self.end_after(thrown, loan),
            (failed, None) => finally(failed, || pool.run(&DROP_CONNECTION, &[connection.into()])),
        }
    }

    /// A generator's code has yet to run.
    fn leave_to(self, generator: &Object, make_lease: MakeLease) -> Outcome {
        if let Some(loan) = self.loan {
            self.pool.books().details(loan.key, |details| details.callback = None);
        }
        self.or_evict(make_lease(self).map(|lease| keep_while_generating(generator, lease)))
    }

    fn may_outlive_error(self, loan: Loan) -> Outcome<bool> {
        let hand = self.pool.in_hand(self.connection, loan.key);
        Ok(!self.pool.options()?.flag(&DROP_ON_ERROR)? && hand.is_resettable()? && !was_cancelled())
    }

    /// With `dropOnError` off, a connection that can be reset is given the chance.
    fn end_after(self, thrown: Thrown, loan: Loan) -> Outcome<Value> {
        let release = |error| {
            let may_stay = self.may_outlive_error(loan);
            rethrow(error).after(|| {
                if may_stay? && !self.has_ended() {
                    self.pool.books().details(loan.key, |details| details.loan_end = LoanEnd::Failed);
                    self.end(Wake::Later)?;
                }
                Ok(())
            })
        };
        self.or_evict(Err(catch_error(thrown).map_or_else(|thrown| thrown, release)))
    }

    fn end(self, wake: Wake) -> Outcome {
        self.or_evict(hand::release_to(AnyPool::of(self.pool), self.connection, wake))
    }

    /// If an override has thrown before it ended the loan, nobody else would end it.
    fn or_evict<T>(self, ended: Outcome<T>) -> Outcome<T> {
        ended.map_err(|thrown| self.evict_after(thrown))
    }

    #[cold]
    fn evict_after(self, thrown: Thrown) -> Thrown {
        match self.loan.filter(|_| !self.has_ended()) {
            Some(loan) => self.pool.in_hand(self.connection, loan.key).evict_after(thrown, Reason::Error),
            None => thrown,
        }
    }
}

//! `Lease`: one borrow that ends once.

use crate::pool::books::LoanEnd;
use crate::pool::borrow::{Wishes, borrow_connected};
use crate::pool::loans::Lent;
use crate::pool::members::ABSTRACT_POOL_BY_NAME;
use crate::pool::{Pool, forks};
use std::cell::{Cell, RefCell};

use crate::connection::{A_CONNECTION, Connection};
use crate::engine::{Loan, Refusal};
use crate::exceptions::{POOL_EXCEPTION, catch_error, is_cancellation, refuse, wraps_end_of_task};
use crate::zend::declare::*;
use crate::zend::{
    Args, Borrowed, ClassRef, Instance, Native, Object, Outcome, own_handlers, pending_exception, rethrow, traces,
};

const POOL: Param = param(c"pool", instance_of(&ABSTRACT_POOL_BY_NAME));

members!(SIGNATURES: Signature {
    CONSTRUCT = private(c"__construct", &[], UNTYPED);
    FROM = public(c"from", &[POOL, optional(c"timeout", NUMBER.or(NULL), c"null")], instance_of(&LEASE)).on_class();
    TRY_FROM = public(c"tryFrom", &[POOL], instance_of(&LEASE).or(NULL)).on_class();
    CONNECTION = public(c"connection", &[], A_CONNECTION);
    RELEASE = public(c"release", &[], VOID);
    DROP = public(c"drop", &[], VOID);
    DESTRUCT = public(c"__destruct", &[], UNTYPED);
});

pub static LEASE: Class = Class {
    methods: &[
        method!(CONSTRUCT, |_: &Lease, _| Ok(())),
        method!(FROM, |_: &ClassRef, args| Lease::take(args, args.number(1), None)),
        method!(TRY_FROM, |_: &ClassRef, args| Lease::try_take(args)),
        method!(CONNECTION, |lease: &Lease, _| lease.connection()),
        method!(RELEASE, |lease: &Lease, _| lease.end(LoanEnd::Released, false)),
        method!(DROP, |lease: &Lease, _| lease.end(LoanEnd::Released, true)),
        method!(DESTRUCT, |lease: &Lease, _| lease.destruct()),
    ],
    storage: storage::<LeaseData>(),
    ..class(Kind::Sealed, c"Windwalker\\Pool\\Lease")
};

#[derive(Default)]
pub struct LeaseData {
    pool: RefCell<Option<Pool>>,
    connection: RefCell<Option<Borrowed<Connection>>>,
    /// `None` for a connection that an override has made up.
    loan: Cell<Option<Loan>>,
    /// It stands for a call of `withConnection()`, so an exception counts as its callback's.
    is_for_generator: Cell<bool>,
    /// If an exception is destroying it: whether that is a cancellation.
    unwinding: Cell<Option<bool>>,
    /// The collector is destroying it, and its connection too.
    is_connection_garbage: Cell<bool>,
}

traces!(LeaseData { pool, connection });

impl Native for LeaseData {
    const CLONEABLE: bool = false;
    const WATCHES_DESTRUCTION: bool = true;

    own_handlers!(LeaseData);

    /// PHP hides the exception from the destructor itself.
    fn needs_destructor(this: &Lease) -> bool {
        this.data().unwinding.set(pending_exception().map(|exception| is_cancellation(&exception)));
        let shares_fate = this.data().connection.borrow().as_ref().is_some_and(Borrowed::shares_fate);
        this.data().is_connection_garbage.set(shares_fate && !this.is_unshared());
        true
    }
}

pub type Lease = Instance<LeaseData>;

impl Lease {
    fn take(args: &Args, timeout: Option<f64>, is_refused: Option<&Cell<bool>>) -> Outcome<Self> {
        if timeout.is_some_and(f64::is_nan) {
            return Err(VALUE_ERROR.throw("The timeout of Lease::from() must be a number, NaN given"));
        }
        let pool = Pool::cast(args.object(0)).expect("every AbstractPool has this storage");
        let lease = Self::allocate(&LEASE)?;
        let (connection, loan) = borrow_connected(forks::enter(pool)?, Wishes { timeout, is_refused })?;
        Ok(lease.begin(pool, connection, loan))
    }

    pub fn for_generator(Lent { pool, connection, loan }: Lent) -> Outcome<Object> {
        let lease = Self::allocate(&LEASE)?;
        lease.data().is_for_generator.set(true);
        Ok(lease.begin(pool, connection.clone(), loan).into())
    }

    fn begin(self, pool: &Pool, connection: Connection, loan: Option<Loan>) -> Self {
        Lent { pool, connection: &connection, loan }.begin_lease();
        self.data().loan.set(loan);
        self.data().pool.replace(Some(pool.clone()));
        self.data().connection.replace(Some(Borrowed::new(connection, &self)));
        self
    }

    /// What a builder or an override throws is no refusal. Nor is one that a cancellation came before.
    fn try_take(args: &Args) -> Outcome<Option<Self>> {
        let is_refused = Cell::default();
        Self::take(args, Some(0.0), Some(&is_refused)).map(Some).or_else(|thrown| match catch_error(thrown)? {
            error if is_refused.get() && error.is_a(&POOL_EXCEPTION) && !wraps_end_of_task(&error) => Ok(None),
            error => Err(rethrow(error)),
        })
    }

    fn connection(&self) -> Outcome<Connection> {
        let data = self.data();
        let (pool, connection) = (data.pool.borrow().clone(), data.connection.borrow().as_deref().cloned());
        let is_current = pool.is_some_and(|pool| data.loan.get().is_none_or(|loan| pool.books().is_current(loan)));
        connection.filter(|_| is_current).ok_or_else(|| refuse(Refusal::LeaseEnded))
    }

    fn destruct(&self) -> Outcome {
        let data = self.data();
        let (end, must_drop) = match data.unwinding.get() {
            Some(is_cancelled) if data.is_for_generator.get() => (LoanEnd::Failed, is_cancelled),
            Some(_) => (LoanEnd::Unwinding, false),
            None => (LoanEnd::Released, false),
        };
        let must_drop = must_drop || data.is_connection_garbage.get();
        let (pool, connection) = (data.pool.borrow().clone(), data.connection.borrow().as_deref().cloned());
        let end = move |lease: &Self| lease.end(end, must_drop);
        let Some((pool, connection)) = &pool.zip(connection) else { return Ok(()) };
        Lent { pool, connection, loan: data.loan.get() }.end_destroyed_lease(self, end)
    }

    fn end(&self, end: LoanEnd, must_drop: bool) -> Outcome {
        let Some((pool, connection)) = &self.data().pool.take().zip(self.data().connection.take()) else {
            return Ok(());
        };
        Lent { pool, connection, loan: self.data().loan.get() }.end_lease(end, must_drop)
    }
}

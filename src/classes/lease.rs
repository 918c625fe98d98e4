//! `Lease`: one borrow that ends once.

use std::cell::{Cell, RefCell};

use super::connection::{A_CONNECTION, Connection};
use super::exceptions::{POOL_EXCEPTION, catch_error, refuse};
use super::pool::{ABSTRACT_POOL, Pool, Terms};
use crate::engine::{Loan, Refusal};
use crate::zend::declare::*;
use crate::zend::{Args, ClassRef, Instance, Native, Outcome, own_handlers, rethrow, traces};

const POOL: Param = param(c"pool", instance_of(&ABSTRACT_POOL));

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
        method!(FROM, |_: &ClassRef, args| Lease::take(args, args.number(1), &Cell::default())),
        method!(TRY_FROM, |_: &ClassRef, args| Lease::try_take(args)),
        method!(CONNECTION, |lease: &Lease, _| lease.connection()),
        method!(RELEASE, |lease: &Lease, _| lease.end(false)),
        method!(DROP, |lease: &Lease, _| lease.end(true)),
        method!(DESTRUCT, |lease: &Lease, _| lease.end(false)),
    ],
    storage: storage::<LeaseData>(),
    ..class(Kind::Sealed, c"Windwalker\\Pool\\Lease")
};

#[derive(Default)]
pub struct LeaseData {
    pool: RefCell<Option<Pool>>,
    connection: RefCell<Option<Connection>>,
    /// `None` for a connection that an override has made up.
    loan: Cell<Option<Loan>>,
}

traces!(LeaseData { pool, connection });

impl Native for LeaseData {
    const CLONEABLE: bool = false;

    own_handlers!(LeaseData);
}

type Lease = Instance<LeaseData>;

impl Lease {
    fn take(args: &Args, timeout: Option<f64>, is_refused: &Cell<bool>) -> Outcome<Self> {
        if timeout.is_some_and(f64::is_nan) {
            return Err(VALUE_ERROR.throw("The timeout of Lease::from() must be a number, NaN given"));
        }
        let pool: &Pool = args.object(0).as_native().expect("every AbstractPool has this storage");
        let lease: Self = LEASE.require()?.allocate()?.into_native().expect("the class has this storage");
        let (connection, loan) = pool.borrow_connected(Terms { timeout, is_refused: Some(is_refused) })?;
        loan.into_iter().for_each(|loan| pool.begin_lease(loan, &connection));
        lease.data().loan.set(loan);
        lease.data().pool.replace(Some(pool.clone()));
        lease.data().connection.replace(Some(connection));
        Ok(lease)
    }

    /// What a builder or an override throws is no refusal.
    fn try_take(args: &Args) -> Outcome<Option<Self>> {
        let is_refused = Cell::default();
        Self::take(args, Some(0.0), &is_refused).map(Some).or_else(|thrown| match catch_error(thrown)? {
            error if is_refused.get() && error.is_a(&POOL_EXCEPTION) => Ok(None),
            error => Err(rethrow(error)),
        })
    }

    fn connection(&self) -> Outcome<Connection> {
        let data = self.data();
        let (pool, connection) = (data.pool.borrow().clone(), data.connection.borrow().clone());
        let is_current = pool.is_some_and(|pool| data.loan.get().is_none_or(|loan| pool.is_current(loan)));
        connection.filter(|_| is_current).ok_or_else(|| refuse(Refusal::LeaseEnded))
    }

    fn end(&self, must_drop: bool) -> Outcome {
        match self.data().pool.take().zip(self.data().connection.take()) {
            Some((pool, connection)) => pool.end_lease(&connection, self.data().loan.get(), must_drop),
            None => Ok(()),
        }
    }
}

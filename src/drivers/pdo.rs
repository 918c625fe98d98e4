//! Calls that every PDO driver takes. Each step runs under an error mode of its own, and puts the borrower's back.

use std::ffi::CStr;

use super::transaction::{Transactional, already_open, ended_early};
use crate::exceptions::POOL_EXCEPTION;
use crate::zend::{Array, Object, Outcome, Text, Value, finally};

pub const ATTR_ERRMODE: i64 = 3;
const ATTR_PERSISTENT: i64 = 12;
const ATTR_DRIVER_NAME: i64 = 16;
pub const ATTR_EMULATE_PREPARES: i64 = 20;
pub const ERRMODE_SILENT: i64 = 0;
const ERRMODE_EXCEPTION: i64 = 2;
const FETCH_NUM: i64 = 3;

/// Transactions by PDO's own methods.
#[derive(Clone, Copy)]
pub struct PlainTransactions {
    pub ping: fn(&Object) -> Outcome,
    /// Throws if a commit would succeed and yet commit nothing.
    pub before_commit: fn(&Object) -> Outcome,
}

impl Transactional for PlainTransactions {
    fn begin(&self, pdo: &Object) -> Outcome {
        throwing(pdo, || {
            refuse_if_in_transaction(pdo, self.ping)?;
            step(pdo, c"begintransaction", &[]).map(drop)
        })
    }

    fn commit(&self, pdo: &Object) -> Outcome {
        if !is_in_transaction(pdo)? {
            return Err(ended_early());
        }
        throwing(pdo, || (self.before_commit)(pdo).and_then(|()| step(pdo, c"commit", &[]).map(drop)))
    }

    fn roll_back(&self, pdo: &Object) -> Outcome<bool> {
        Ok(is_in_transaction(pdo)? && throwing(pdo, || step(pdo, c"rollback", &[])).map(|_| true)?)
    }
}

/// A dead PostgreSQL session also says that it is in one, and so does MySQL straight after a deadlock.
pub fn refuse_if_in_transaction(pdo: &Object, ping: fn(&Object) -> Outcome) -> Outcome {
    let is_open = is_in_transaction(pdo)? && ping(pdo).and_then(|()| is_in_transaction(pdo))?;
    if is_open { Err(already_open()) } else { Ok(()) }
}

pub fn attribute(pdo: &Object, attribute: i64) -> Outcome<Value> {
    pdo.call_named(c"getattribute", &[attribute.into()])
}

pub fn driver_name(pdo: &Object) -> Outcome<String> {
    Ok(Text::cast(&attribute(pdo, ATTR_DRIVER_NAME)?)?.to_string())
}

pub fn is_persistent(pdo: &Object) -> Outcome<bool> {
    Ok(attribute(pdo, ATTR_PERSISTENT)?.as_bool() == Some(true))
}

pub fn is_in_transaction(pdo: &Object) -> Outcome<bool> {
    Ok(pdo.call_named(c"intransaction", &[])?.as_bool() == Some(true))
}

pub fn in_error_mode<T>(pdo: &Object, mode: i64, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let theirs = attribute(pdo, ATTR_ERRMODE)?;
    if theirs.as_int() == Some(mode) {
        return work();
    }
    let set = |mode: Value| pdo.call_named(c"setattribute", &[ATTR_ERRMODE.into(), mode]).map(drop);
    set(mode.into())?;
    finally(work(), || set(theirs))
}

pub fn throwing<T>(pdo: &Object, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    in_error_mode(pdo, ERRMODE_EXCEPTION, work)
}

/// Calls a method that returns false if it fails.
pub fn step(object: &Object, method: &'static CStr, arguments: &[Value]) -> Outcome<Value> {
    let result = object.call_strictly(method, arguments)?;
    if result.as_bool() == Some(false) {
        return Err(POOL_EXCEPTION.throw(format_args!("{}::{}() failed", object.class(), method.to_string_lossy())));
    }
    Ok(result)
}

pub fn exec(pdo: &Object, sql: impl AsRef<[u8]>) -> Outcome {
    step(pdo, c"exec", &[Text::new(sql).into()]).map(drop)
}

/// A statement that has run, in one round trip.
pub fn query(pdo: &Object, sql: impl AsRef<[u8]>) -> Outcome<Object> {
    let mut options = Array::default();
    options.insert_at(ATTR_EMULATE_PREPARES, true.into());
    let statement = step(pdo, c"prepare", &[Text::new(sql).into(), options.into()])?.into_object();
    let statement = statement.ok_or_else(|| POOL_EXCEPTION.throw("PDO::prepare() returned no statement"))?;
    step(&statement, c"execute", &[]).map(|_| statement)
}

/// The first `N` columns of each row. A null is empty.
pub fn rows<const N: usize>(pdo: &Object, sql: impl AsRef<[u8]>) -> Outcome<Vec<[Text; N]>> {
    let read_row = |(_, row): (Value, Value)| {
        let cells = row.entries().map(|(_, cell)| Text::cast(&cell)).collect::<Outcome<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| cells.get(index).cloned().unwrap_or_else(|| Text::new(""))))
    };
    step(&query(pdo, sql)?, c"fetchall", &[FETCH_NUM.into()])?.entries().map(read_row).collect()
}

pub fn first_value(pdo: &Object, sql: impl AsRef<[u8]>) -> Outcome<String> {
    Ok(rows(pdo, sql)?.first().map(|[value]| value.to_string()).unwrap_or_default())
}

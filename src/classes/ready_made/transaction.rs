//! `transaction()`. It returns only if the server has committed the work.

use crate::classes::abstract_connection::ABSTRACT_CONNECTION;
use crate::connection::NativeConnection;
use crate::connection::link::Link;
use crate::drivers::errors::unmasked;
use crate::exceptions::POOL_EXCEPTION;
use crate::pool::ready_made::opening;
use crate::zend::declare::ERROR;
use crate::zend::{Outcome, Value, call_from, finally, is_unfinished_generator};

pub fn run(this: &NativeConnection, work: &Value) -> Outcome<Value> {
    let (open, link) = (opening::borrow(this)?, Link::of(this));
    let (handle, generation) = (&open.handle, link.generation.get());
    let sql = open.driver().transactions.as_deref().ok_or_else(|| ERROR.throw("Redis has no transaction()"))?;
    open.refuse_if_out_of_reach()?;
    sql.begin(handle).map_err(unmasked)?;
    // After a release, what is open on the session is the next borrower's.
    let is_ours = || link.is_connected(this) && link.generation.get() == generation;
    let committed = call_from(&ABSTRACT_CONNECTION, work, &[handle.into()]).and_then(|result| {
        if !is_ours() {
            return Err(POOL_EXCEPTION.throw(
                "transaction() cannot commit: the connection was released, reset, closed or forked meanwhile.",
            ));
        }
        if result.as_object().is_some_and(is_unfinished_generator) {
            return Err(POOL_EXCEPTION.throw(
                "The work of transaction() cannot be a generator, whose code would run only after the commit. Loop \
                 over it inside the work.",
            ));
        }
        sql.commit(handle).map_err(unmasked).map(|()| result)
    });
    match committed {
        Err(_) if is_ours() => finally(committed, || sql.roll_back(handle).map(drop).map_err(unmasked)),
        _ => committed,
    }
}

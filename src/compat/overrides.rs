//! The pool's [`Steps`]. Each runs natively unless a subclass overrides it. Then the override runs, and may or may
//! not call the parent.

use super::state::{Popping, pass_seconds, progress};
use super::{protected, state};
use crate::connection::{Connection, Membership};
use crate::engine::{Key, Ledger, Phase, Slots};
use crate::pool::borrower::Borrower;
use crate::pool::hooks::{Steps, steps, store};
use crate::pool::members::*;
use crate::pool::object::{Pool, TOTAL};
use crate::pool::paused::Reentry;
use crate::pool::{borrowing, building, closing, lending, releasing, settling, waking};
use crate::stack::{self, NativeStack};
use crate::zend::clock::Moment;
use crate::zend::declare::Signature;
use crate::zend::{Outcome, Value, finally};

pub struct Overrides;

impl Steps for Overrides {
    fn get_connection(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection> {
        if pool.is_stock(&GET_CONNECTION) {
            return borrowing::get_connection_as(pool, borrower);
        }
        borrowing::inherit(pool, borrower);
        pool.paused()
            .during(borrower, Reentry::Borrow, || pool.call_for_object(&GET_CONNECTION, &[]))
            .map(Connection::new)
    }

    fn clear_expired_and_pop(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
        let is_stock = pool.is_stock(&CLEAR_EXPIRED_AND_POP);
        // The stock method asks the stack for its count, so asking the stock count() adds nothing.
        if !(is_stock && pool.is_stock(&COUNT)) && steps().count(pool)? == 0 {
            return Ok(None);
        }
        if is_stock {
            return lending::clear_expired_and_pop(pool, borrower);
        }
        let found = pool.paused().during(borrower, Reentry::Step, || pool.call(&CLEAR_EXPIRED_AND_POP, &[]))?;
        found.into_object().map(|found| protected::confirm_loan(pool, borrower, Connection::new(found))).transpose()
    }

    fn create_and_pop(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection> {
        match pool.is_stock(&CREATE_AND_POP) {
            true => borrowing::create_and_pop(pool, borrower),
            false => borrow_through(pool, borrower, &CREATE_AND_POP, &[]),
        }
    }

    fn create_connection(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome {
        match pool.is_stock(&CREATE_CONNECTION) {
            true => building::create_connection(pool, borrower).map(drop),
            false => pool.paused().during(borrower, Reentry::Step, || pool.run(&CREATE_CONNECTION, &[])),
        }
    }

    fn create(&self, pool: &Pool) -> Outcome<Connection> {
        match pool.is_stock(&CREATE) && pool.is_a(&CONNECTION_POOL_BY_NAME) {
            true => building::run_builder(pool),
            false => pool.call_for_object(&CREATE, &[]).map(Connection::new),
        }
    }

    fn finish_unreported_build(&self, pool: &Pool, key: Key) -> Outcome {
        if !pool.change(|ledger| ledger.at(key).finish_build()) || pool.books().phase(key) != Some(Phase::Ready) {
            return Ok(());
        }
        if store().len(pool, &pool.stack()?)? > pool.slots(Slots::stacked) {
            pool.change(|ledger| ledger.at(key).stack_ready(true));
        }
        Ok(())
    }

    fn pop_after_build(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection> {
        if pool.is_stock(&POP) {
            protected::pop(pool, borrower, None)
        } else {
            pop_through_override(pool, borrower, None)
        }
    }

    fn pop_to_wait(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection> {
        let patience = settling::patience_of(pool, borrower)?;
        if pool.is_stock(&POP) || borrower.never_waits {
            return borrowing::wait_for_connection(pool, borrower, patience);
        }
        progress(borrower).is_at_last_step = true;
        let seconds = pass_seconds(borrower, patience);
        let popped = pop_through_override(pool, borrower, seconds);
        popped.or_else(|thrown| {
            lending::fall_back(pool, borrower, thrown)?
                .map_or_else(|| borrowing::wait_for_connection(pool, borrower, patience), Ok)
        })
    }

    fn lend_overlooked(
        &self,
        pool: &Pool,
        borrower: &mut Borrower,
        queue: &NativeStack,
    ) -> Outcome<Option<Connection>> {
        while pool.ledger(|ledger| ledger.permits().has(&borrower.permit))
            && let Some(idle) = stack::try_pop(queue)?
        {
            if let Some(connection) = lending::lend_if_healthy(pool, borrower, idle)? {
                return Ok(Some(connection));
            }
        }
        Ok(None)
    }

    fn pop_preprocess(&self, pool: &Pool, connection: Connection, now: Moment) -> Outcome<Connection> {
        match pool.is_stock(&POP_PREPROCESS) {
            true => connection.mark_borrowed(now).map(|()| connection),
            false => pool.call_for_object(&POP_PREPROCESS, &[connection.into()]).map(Connection::new),
        }
    }

    fn is_worn_out(&self, pool: &Pool, connection: &Connection) -> Outcome<bool> {
        match pool.is_stock(&IS_REACH_MAX_USES) {
            true => releasing::is_worn_out(pool, connection),
            false => pool.call_for_bool(&IS_REACH_MAX_USES, &[connection.into()]),
        }
    }

    fn drop_connection(&self, pool: &Pool, connection: &Connection, key: Key) -> Outcome {
        if pool.is_stock(&DROP_CONNECTION) {
            return closing::disconnect(pool, connection, key);
        }
        let called = pool.run(&DROP_CONNECTION, &[connection.into()]);
        if pool.books().phase(key) != Some(Phase::Evicting) {
            return called;
        }
        // It did not call the parent. It did the work itself, or threw first, or keeps the connection.
        let has_thrown = called.is_err();
        finally(called, || {
            let counted = steps().total(pool).map(drop);
            let was_stacked = pool.books().is_stacked(key);
            if pool.change(|ledger| ledger.write_off(key)) {
                connection.set_membership(Membership::Dropped)?;
            } else if has_thrown || counted.is_err() {
                return finally(counted, || closing::disconnect(pool, connection, key));
            } else {
                pool.change(|ledger| ledger.at(key).leave_to_subclass());
            }
            let removed = if was_stacked { store().remove(pool, connection) } else { Ok(()) };
            finally(removed, || waking::serve(pool))
        })
    }

    fn count(&self, pool: &Pool) -> Outcome<i64> {
        if pool.is_stock(&COUNT) { count_idle(pool) } else { pool.call_for_int(&COUNT) }
    }

    fn total(&self, pool: &Pool) -> Outcome<i64> {
        let seen = pool.int(&TOTAL)?;
        if !pool.ledger(|ledger| ledger.corrections().agrees_with(seen)) {
            pool.change(|ledger| ledger.reconcile(seen));
        }
        Ok(pool.ledger(Ledger::total))
    }

    fn publish_total(&self, pool: &Pool) -> Outcome {
        let total = steps().total(pool)?;
        let before = pool.change(|ledger| ledger.mark_published(total));
        pool.set(&TOTAL, total).inspect_err(|_| {
            pool.change(|ledger| ledger.mark_published(before));
        })
    }

    fn believe_total(&self, pool: &Pool) -> Outcome {
        let before = steps().total(pool)?;
        if pool.is_stock(&TOTAL_COUNT) {
            return Ok(());
        }
        let version = pool.slots(Slots::version);
        let answer = pool.call_for_int(&TOTAL_COUNT)?;
        // If the override was suspended, nobody can say which moment its answer is of.
        if steps().total(pool)? == before && pool.slots(Slots::version) == version {
            pool.change(|ledger| ledger.believe_total(answer));
        }
        Ok(())
    }
}

/// `count()`.
pub fn count_idle(pool: &Pool) -> Outcome<i64> {
    let count = pool.stack()?.count()?;
    Ok(if store().stale(pool) > 0 { count.saturating_sub(store().stale(pool)).max(0) } else { count })
}

fn pop_through_override(pool: &Pool, borrower: &mut Borrower, seconds: Option<i64>) -> Outcome<Connection> {
    state::count_as(pool, borrower, Popping::Possibly);
    let popped = borrow_through(pool, borrower, &POP, seconds.map(Value::from).as_slice());
    state::count_as(pool, borrower, Popping::No);
    popped
}

fn borrow_through(
    pool: &Pool,
    borrower: &mut Borrower,
    method: &Signature,
    arguments: &[Value],
) -> Outcome<Connection> {
    let connection = pool.paused().during(borrower, Reentry::Step, || pool.call_for_object(method, arguments))?;
    protected::confirm_loan(pool, borrower, Connection::new(connection))
}

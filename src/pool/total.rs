//! `$totalCount` and `totalCount()`, which a subclass may change or override.

#![expect(clippy::disallowed_methods, reason = "it changes the ledger")]

use super::members::TOTAL_COUNT;
use super::{Pool, TOTAL};
use crate::engine::{Ledger, Slots};
use crate::zend::Outcome;

/// With whatever a subclass has done to the property.
pub fn read(pool: &Pool) -> Outcome<i64> {
    let seen = pool.int(&TOTAL)?;
    if !pool.ledger(|ledger| ledger.corrections().agrees_with(seen)) {
        pool.books().change(|ledger| ledger.reconcile(seen));
    }
    Ok(pool.ledger(Ledger::total))
}

/// Brings the property up to date.
pub fn publish(pool: &Pool) -> Outcome {
    let total = read(pool)?;
    let before = pool.books().change(|ledger| ledger.mark_published(total));
    pool.set(&TOTAL, total).inspect_err(|_| {
        pool.books().change(|ledger| ledger.mark_published(before));
    })
}

/// Has the ledger go by the answer of an override.
pub fn believe(pool: &Pool) -> Outcome {
    let before = read(pool)?;
    if pool.is_stock(&TOTAL_COUNT) {
        return Ok(());
    }
    let version = pool.slots(Slots::version);
    let answer = pool.call_for_int(&TOTAL_COUNT)?;
    // If the override was suspended, nobody can say which moment its answer is of.
    if read(pool)? == before && pool.slots(Slots::version) == version {
        pool.books().change(|ledger| ledger.believe_total(answer));
    }
    Ok(())
}

/// The override may have another answer by now, which the next waiter will ask for.
pub fn forget_belief(pool: &Pool) {
    pool.books().change(|ledger| ledger.believe_total(ledger.total()));
}

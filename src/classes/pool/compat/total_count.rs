//! A subclass can change `$totalCount` and override `totalCount()`, and the pool believes both.

use crate::classes::pool::Pool;
use crate::classes::pool::class::{TOTAL, TOTAL_COUNT};
use crate::engine::Ledger;
use crate::zend::Outcome;

impl Pool {
    /// The total, with whatever a subclass has done to `$totalCount`.
    pub(in crate::classes::pool) fn total(&self) -> Outcome<i64> {
        let seen = self.int(&TOTAL)?;
        if !self.ledger(|ledger| ledger.agrees_with(seen)) {
            self.change(|ledger| ledger.reconcile(seen));
        }
        Ok(self.ledger(Ledger::total))
    }

    /// Brings `$totalCount` up to date.
    pub(in crate::classes::pool) fn publish_total(&self) -> Outcome {
        let total = self.total()?;
        let before = self.data().ledger.borrow_mut().mark_published(total);
        self.set(&TOTAL, total).inspect_err(|_| {
            self.data().ledger.borrow_mut().mark_published(before);
        })
    }

    /// Tells the ledger the total to go by.
    pub(in crate::classes::pool) fn call_total_count(&self) -> Outcome {
        let before = self.total()?;
        if self.is_stock(&TOTAL_COUNT) {
            return Ok(());
        }
        let version = self.ledger(Ledger::version);
        let answer = self.call_for_int(&TOTAL_COUNT)?;
        // If the override was suspended, nobody can say which moment its answer is of.
        if self.total()? == before && self.ledger(Ledger::version) == version {
            self.change(|ledger| ledger.believe_total(answer));
        }
        Ok(())
    }

    /// The override may have another answer by now, which the next waiter to be woken will ask for.
    pub(in crate::classes::pool) fn forget_overridden_total(&self) {
        self.change(|ledger| ledger.believe_total(ledger.total()));
    }
}

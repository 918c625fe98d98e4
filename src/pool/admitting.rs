//! Asking the engine what a borrower does next.

use super::borrower::Borrower;
use super::hooks::steps;
use super::object::Pool;
use super::{gating, outage, settling, waking};
use crate::engine::{self, Admission, Obstacle, Refusal};
use crate::exceptions::{POOL_EXCEPTION, refuse};
use crate::zend::Outcome;

/// Asks the engine what the borrower does next, and throws a refusal.
pub fn admit(pool: &Pool, borrower: &mut Borrower, has_looked: bool) -> Outcome<Admission> {
    pool.gates().notice_change_of_user();
    outage::count_overdue_builds(pool)?;
    steps().believe_total(pool)?;
    let (rules, demand, arrival) = (gating::rules(pool)?, waking::demand(pool, &pool.stack()?)?, borrower.arrival());
    let step = pool.books().decide(&rules, arrival, |ledger, gates| {
        engine::admit(ledger, &mut borrower.permit, &demand, gates, has_looked)
    });
    match step {
        Admission::Take => {}
        Admission::Build(probe) => {
            borrower.probe = probe.or(borrower.probe);
            settling::stop_sleeping(pool, borrower);
        }
        Admission::Wait(obstacle) => {
            borrower.obstacle = obstacle;
            if let Some(error) = pool.gates().host_error().filter(|_| obstacle == Obstacle::NoPlace) {
                return Err(POOL_EXCEPTION.throw(error));
            }
        }
        Admission::Refuse(refusal) => return Err(settling::refuse_borrower(pool, borrower, refusal)),
    }
    Ok(step)
}

/// A borrower that was about to build has lost its slot in the child, and others may have the room.
pub fn admit_again_if_forked(pool: &Pool, borrower: &mut Borrower) -> Outcome {
    if !pool.ledger(|ledger| ledger.permits().is_void(&borrower.permit))
        || matches!(admit(pool, borrower, true)?, Admission::Build(_))
    {
        return Ok(());
    }
    Err(refuse(Refusal::Cancelled))
}

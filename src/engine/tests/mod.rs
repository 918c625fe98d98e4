//! Tests of the engine through its outward methods. Most are seeded, and a failure names its seed.

mod accounts;
mod admission;
mod breaker;
mod containers;
mod exposition;
mod host;
mod phases;
mod rules;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use super::{Demand, Gates, Key, Permit, Phase, Reason, Step};

type Ledger = super::Ledger<()>;

fn for_seeds(count: u64, test: impl Fn(Rng)) {
    for seed in 0..count {
        assert!(catch_unwind(AssertUnwindSafe(|| test(Rng::with_seed(seed)))).is_ok(), "seed {seed}");
    }
}

/// Of a pool with a queue that nobody is in.
fn demand(ledger: &Ledger, max_size: i64) -> Demand {
    Demand { max_size, supply: ledger.stacked(), waiting: Some(0), ..Demand::default() }
}

/// Leads a new slot to a phase by the way that a pool would.
fn slot_in(ledger: &mut Ledger, phase: Phase) -> Key {
    let mut permit = Permit::default();
    let key = match phase {
        Phase::Reserved => {
            assert_eq!(ledger.admit(&mut permit, &demand(ledger, 100), &Gates::default(), true), Step::Build(None));
            permit.claim().expect("a reservation")
        }
        Phase::Opening => ledger.begin_build(&mut permit),
        _ => ledger.adopt(),
    };
    if matches!(phase, Phase::Checking | Phase::Ready | Phase::Idle | Phase::Lost) {
        ledger.take_back(key);
    }
    match phase {
        Phase::Ready => assert_eq!(ledger.keep_ready(key), Ok(())),
        Phase::Idle => assert_eq!(ledger.store(key), Ok(true)),
        Phase::Overdue => ledger.leave_overdue(key, None),
        Phase::Evicting => assert!(ledger.evict(key, Reason::Error)),
        Phase::Closing => assert!(ledger.begin_close(key)),
        Phase::Leaked | Phase::Lost => ledger.vanish(key),
        _ => {}
    }
    assert_eq!(ledger.phase(key), Some(phase));
    key
}

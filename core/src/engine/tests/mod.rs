//! Tests of the engine through its outward methods. Most are seeded, and a failure names its seed.

mod accounts;
mod admission;
mod breaker;
mod exposition;
mod host;
mod phases;
mod queue;
mod rules;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use super::{Admission, Demand, Gates, Key, Permit, Phase, Reason, admit};

type Ledger = super::Ledger<()>;

fn for_seeds(count: u64, test: impl Fn(Rng)) {
    for seed in 0..count {
        assert!(catch_unwind(AssertUnwindSafe(|| test(Rng::with_seed(seed)))).is_ok(), "seed {seed}");
    }
}

/// Of a pool with a queue that nobody is in.
fn demand(ledger: &Ledger, max_size: i64) -> Demand {
    Demand { max_size, supply: ledger.slots().stacked(), waiting: Some(0), ..Demand::default() }
}

/// For a caller that has found no idle connection.
fn ask_to_build(ledger: &mut Ledger, permit: &mut Permit, max_size: i64) -> Admission {
    admit(ledger, permit, &demand(ledger, max_size), &Gates::default(), true)
}

/// Leads a new slot to a phase by the way that a pool would.
fn slot_in(ledger: &mut Ledger, phase: Phase) -> Key {
    let mut permit = Permit::default();
    let key = match phase {
        Phase::Reserved => {
            assert_eq!(ask_to_build(ledger, &mut permit, 100), Admission::Build(None));
            permit.claim().expect("a reservation")
        }
        Phase::Opening => ledger.begin_build(&mut permit),
        _ => ledger.adopt(),
    };
    if matches!(phase, Phase::Checking | Phase::Ready | Phase::Idle | Phase::Held | Phase::Lost) {
        ledger.at(key).take_back();
    }
    match phase {
        Phase::Ready => assert_eq!(ledger.at(key).keep_ready(), Ok(())),
        Phase::Idle => assert_eq!(ledger.at(key).store(), Ok(true)),
        Phase::Held => assert!(ledger.at(key).hold_back()),
        Phase::Overdue => ledger.at(key).leave_overdue(None),
        Phase::Evicting => assert!(ledger.at(key).evict(Reason::Error)),
        Phase::Closing => assert!(ledger.at(key).begin_close()),
        Phase::Leaked | Phase::Lost => ledger.vanish(key),
        _ => {}
    }
    assert_eq!(ledger.slots().phase(key), Some(phase));
    key
}

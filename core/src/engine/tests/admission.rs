//! The answers to a borrower when minSize, a shutdown, the breaker or the host has a say.

use super::breaker::{FAILURE, Words};
use super::{Ledger, demand, slot_in};
use crate::engine::{
    Admission, Capacity, Demand, Gates, MILLISECOND, NoPlaces, Obstacle, Permit, Phase, Reason, Refusal, SECOND, admit,
    admit_filler,
};

fn ask(ledger: &mut Ledger, gates: &Gates) -> Admission {
    let mut permit = Permit::default();
    let step = admit(ledger, &mut permit, &demand(ledger, 4), gates, true);
    ledger.give_up(&mut permit);
    step
}

#[test]
fn a_pool_below_min_size_builds_before_it_looks_unless_it_is_full() {
    for (min_size, max_size, step) in [(1, 4, Admission::Take), (2, 4, Admission::Build(None)), (2, 1, Admission::Take)]
    {
        let mut ledger = Ledger::default();
        slot_in(&mut ledger, Phase::Idle);
        let demand = Demand { min_size, ..demand(&ledger, max_size) };

        assert_eq!(Capacity(&ledger).takes_at_once(min_size), min_size == 1);
        assert_eq!(admit(&mut ledger, &mut Permit::default(), &demand, &Gates::default(), false), step);
    }
}

#[test]
fn a_build_for_nobody_leaves_the_room_that_a_borrower_counts_on() {
    let mut ledger = Ledger::default();
    ledger.issue(&mut Permit::default());
    let demand = demand(&ledger, 2);
    let mut build = || admit_filler(&mut ledger, &mut Permit::default(), &demand, &Gates::default(), 2);

    assert_eq!([build(), build()], [Ok(None), Err(Obstacle::Full)]);
}

#[test]
fn a_shutdown_wakes_and_refuses_everybody() {
    let mut ledger = Ledger::default();
    ledger.mark_all(Reason::Shutdown);

    assert_eq!(ask(&mut ledger, &Gates::default()), Admission::Refuse(Refusal::ShutDown));
    assert_eq!(Capacity(&ledger).waiters_to_wake(&demand(&ledger, 4), &Gates::default()), i64::MAX);
    assert!(!Capacity(&ledger).takes_at_once(0));
}

#[test]
fn an_open_breaker_refuses_unless_the_grace_lasts_or_a_connection_may_come_back() {
    let (words, mut ledger) = (Words::default(), Ledger::default());
    words.breaker().fail(SECOND, 1, 0, FAILURE);
    let gates = Gates { now: SECOND, breaker: Some(words.breaker()), ..Gates::default() };
    let in_grace = Gates { grace: SECOND, ..gates };

    assert_eq!(ask(&mut ledger, &gates), Admission::Refuse(Refusal::Unavailable { retry_after: 50 * MILLISECOND }));
    assert_eq!(Capacity(&ledger).waiters_to_wake(&demand(&ledger, 4), &gates), i64::MAX);
    assert_eq!(ask(&mut ledger, &in_grace), Admission::Wait(Obstacle::Outage));
    assert_eq!(Capacity(&ledger).waiters_to_wake(&demand(&ledger, 4), &in_grace), 0);

    slot_in(&mut ledger, Phase::Lent);
    assert_eq!(ask(&mut ledger, &gates), Admission::Wait(Obstacle::Outage));
}

#[test]
fn one_waiter_is_woken_to_probe() {
    let (words, mut ledger) = (Words::default(), Ledger::default());
    words.breaker().fail(SECOND, 1, 0, FAILURE);
    let breaker = Some(words.breaker());
    let gates = Gates { now: 2 * SECOND, breaker, grace: 9 * SECOND, probe_patience: SECOND, ..Gates::default() };

    assert_eq!(Capacity(&ledger).waiters_to_wake(&demand(&ledger, 4), &gates), 1);
    assert!(matches!(ask(&mut ledger, &gates), Admission::Build(Some(_))));
    assert_eq!(ask(&mut ledger, &gates), Admission::Wait(Obstacle::Outage));
}

#[test]
fn nothing_is_built_without_a_place_on_the_host() {
    let mut ledger = Ledger::default();

    assert_eq!(
        ask(&mut ledger, &Gates { places: Some(&NoPlaces), ..Gates::default() }),
        Admission::Wait(Obstacle::NoPlace)
    );
}

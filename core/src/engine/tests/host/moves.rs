//! A session moves from one record to another, while either side is killed or stopped and a third claims places.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::worker::kill_if;
use super::{Host, Process, claim_all, for_each_step};
use crate::engine::SECOND;
use crate::engine::host::offers::{self, Seeker, Source};
use crate::engine::host::{Holdings, Seat};

const TAG: offers::Tag = 7;
const SEEKER: Seeker = Seeker { tag: TAG, arrival: None, tried: Vec::new() };

fn join(process: Process) -> Seat<Process> {
    let seat = process.join(1);
    offers::enlist(&seat, 0);
    seat
}

fn hold(seat: &Seat<Process>, slots: i64, idle: i64) {
    seat.publish_holdings(Holdings { slots, total: slots, idle, borrowed: 0 });
}

fn park(seat: &Seat<Process>) {
    hold(seat, 1, 1);
    offers::publish(seat, [TAG].into_iter(), SECOND);
}

/// The steps of both sides, in their order. `owner` is the process that has the socket.
fn hand_over(giver: &Seat<Process>, taker: &Seat<Process>, owner: &Cell<i64>) {
    assert!(
        matches!(offers::choose(taker, &SEEKER, &[], SECOND), Some(Source::Peer(peer)) if peer.record == giver.index())
    );
    hold(taker, 1, 0);
    assert!(offers::begin_move(taker));
    owner.set(taker.memory().id);
    hold(giver, 0, 0);
    offers::publish(giver, [].into_iter(), SECOND);
}

#[test]
fn the_place_is_never_free_while_both_sides_are_stopped_at_any_step() {
    for_each_step(|is_chosen| {
        let (host, is_ready) = (Host::new(), Cell::new(false));
        let rival = join(host.process());
        let claim =
            || assert!(!(is_ready.get() && is_chosen()) || claim_all(&rival, SECOND) == 0, "the limit was passed");
        let (giver, taker) = (join(host.process_with(&claim)), join(host.process_with(&claim)));
        park(&giver);
        is_ready.set(true);
        hand_over(&giver, &taker, &Cell::new(0));
    });
}

#[test]
fn a_sum_does_not_miss_a_place_that_moves_to_a_record_which_it_has_passed() {
    for_each_step(|is_chosen| {
        let (host, is_ready) = (Host::new(), Cell::new(false));
        let (taker, giver) = (join(host.process()), join(host.process()));
        park(&giver);
        let overtake = || _ = (is_ready.get() && is_chosen()).then(|| hand_over(&giver, &taker, &Cell::new(0)));
        let rival = join(host.process_with(&overtake));
        is_ready.set(true);
        assert_eq!(claim_all(&rival, SECOND), 0);
    });
}

#[test]
fn a_death_at_any_step_frees_the_place_only_with_the_session() {
    for does_giver_die in [true, false] {
        for_each_step(|is_chosen| {
            let (host, is_ready) = (Host::new(), Cell::new(false));
            let die = || kill_if(is_ready.get() && is_chosen());
            let (giver, taker, rival) =
                (join(host.process_with(&die)), join(host.process_with(&die)), join(host.process()));
            let owner = Cell::new(giver.memory().id);
            park(&giver);
            is_ready.set(true);
            let _ = catch_unwind(AssertUnwindSafe(|| hand_over(&giver, &taker, &owner)));
            is_ready.set(false);
            let (dead, survivor) = if does_giver_die { (&giver, &taker) } else { (&taker, &giver) };
            dead.memory().end();
            let has_session = owner.get() == survivor.memory().id;
            assert!(!has_session || claim_all(&rival, SECOND) == 0, "the limit was passed");
            // The survivor finds the call ended, and counts what it has.
            hold(survivor, has_session.into(), 0);
            assert_eq!(claim_all(&rival, 2 * SECOND), i64::from(!has_session), "a place was lost");
        });
    }
}

#[test]
fn an_offer_goes_to_one_taker_whenever_another_overtakes_it() {
    for_each_step(|is_chosen| {
        let (host, is_ready, takers) = (Host::new(), Cell::new(false), Cell::new(0));
        let (giver, rival) = (join(host.process()), join(host.process()));
        park(&giver);
        let take = |seat: &Seat<Process>| i64::from(offers::choose(seat, &SEEKER, &[], SECOND).is_some());
        let overtake = || _ = (is_ready.get() && is_chosen()).then(|| takers.set(take(&rival)));
        let taker = join(host.process_with(&overtake));
        is_ready.set(true);
        assert_eq!(take(&taker) + takers.get(), 1);
    });
}

#[test]
fn nothing_moves_beside_a_worker_of_an_earlier_release_that_has_a_limit() {
    let host = Host::new();
    let (giver, taker, earlier) = (join(host.process()), join(host.process()), host.process().join(1));
    park(&giver);
    assert_eq!(offers::choose(&taker, &SEEKER, &[], SECOND), None);
    earlier.memory().end();
    assert!(offers::choose(&taker, &SEEKER, &[], SECOND).is_some());
}

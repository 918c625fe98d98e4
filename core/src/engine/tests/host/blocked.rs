//! Workers that hold a place and block for another, and workers that differ on the limit.

use super::{Host, Process, claim_all};
use crate::engine::host::{Holdings, Line, Seat, completes_deadlock};
use crate::engine::{Nanos, Places, SECOND};

const NOW: Nanos = 100 * SECOND;

fn block(seat: &Seat<Process>, arrival: Nanos) {
    seat.block_with(seat.held());
    Line::at(seat, NOW).want(1, arrival);
}

fn end_request(seat: &Seat<Process>) {
    seat.block_with(0);
    Line::at(seat, NOW).want(0, NOW);
    seat.publish_holdings(Holdings::default());
}

#[test]
fn only_the_last_of_a_deadlock_is_refused_and_then_room_is_kept_for_a_while() {
    let host = Host::new();
    let [first, second, newcomer] = [(); 3].map(|()| host.process().join(2));
    assert!(Line::at(&first, NOW).claim(NOW) && Line::at(&second, NOW).claim(NOW));
    Line::at(&newcomer, NOW).want(1, NOW - 9_000_000);
    block(&first, NOW - 5_000_000);
    assert!(!completes_deadlock(&first, NOW));

    block(&second, NOW - 1_000_000);
    assert_eq!([&first, &second, &newcomer].map(|seat| completes_deadlock(seat, NOW)), [false, true, false]);

    end_request(&second);
    assert!(!Line::at(&newcomer, NOW).claim(NOW - 9_000_000));
    assert!(Line::at(&first, NOW).claim(NOW - 5_000_000));
    end_request(&first);
    end_request(&newcomer);
    assert_eq!(claim_all(&newcomer, NOW), 1);
    assert_eq!(claim_all(&newcomer, NOW + 61 * SECOND), 1);
}

#[test]
fn a_waiter_with_a_lower_limit_counts_only_if_a_yield_would_serve_it() {
    let host = Host::new();
    let (holder, waiter) = (host.process().join(4), host.process().join(2));
    assert_eq!(claim_all(&holder, NOW), 4);
    Line::at(&waiter, NOW).want(1, NOW - 1);

    assert_eq!([1, 2, 3].map(|spare| Line::at(&holder, NOW).pressure(spare).shortfall), [0, 0, 3]);
}

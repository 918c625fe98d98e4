//! Who gets a place that comes free, and who is asked for one.

use super::{Host, claim_all};
use crate::engine::host::{Pressure, Seat};
use crate::engine::{MILLISECOND, Places, SECOND};

#[test]
fn the_earliest_waiter_goes_first_unless_it_has_stopped_looking() {
    let host = Host::new();
    let [early, late, newcomer] = [(); 3].map(|()| host.process().join(1));
    let now = SECOND + 2 * MILLISECOND;
    late.want(1, SECOND + MILLISECOND, now);
    early.want(1, SECOND, now);

    assert_eq!(early.at(now).due(SECOND), 1);
    assert!(!late.at(now).claim(SECOND + MILLISECOND) && !newcomer.at(now).claim(now));
    assert!(late.at(now + SECOND).claim(SECOND + MILLISECOND));
}

#[test]
fn a_holder_feels_the_waiters_for_as_long_as_they_wait() {
    let host = Host::new();
    let [holder, waiter] = [(); 2].map(|()| host.process().join(4));
    assert_eq!((claim_all(&holder, SECOND), claim_all(&waiter, SECOND)), (4, 0));

    waiter.publish_waiting(3);
    waiter.want(2, SECOND, SECOND);
    let pressure = Pressure { shortfall: 2, is_above_fair_share: true, is_anybody_starved: true };
    assert_eq!((holder.pressure(1, SECOND), holder.others_waiting(SECOND)), (pressure, 3));

    assert_eq!((holder.pressure(1, 2 * SECOND), holder.others_waiting(2 * SECOND)), (Pressure::default(), 0));
    assert!(!holder.may_anybody_wait());
}

#[test]
fn a_pool_that_ends_gives_back_its_places_and_nobody_elses() {
    let host = Host::new();
    let [holder, other] = [(); 2].map(|()| host.process().join(2));
    claim_all(&holder, SECOND);

    Seat::end(&other.memory, holder.index(), other.memory.id);
    assert_eq!(claim_all(&other, SECOND), 0);
    Seat::end(&holder.memory, holder.index(), holder.memory.id);
    assert_eq!(claim_all(&other, SECOND), 2);
}

//! Who gets a place that comes free, and who is asked for one.

use super::{Host, claim_all};
use crate::engine::host::{Line, Pressure, offers, vacate};
use crate::engine::{MILLISECOND, Places, SECOND};

#[test]
fn the_earliest_waiter_goes_first_unless_it_has_stopped_looking() {
    let host = Host::new();
    let [early, late, newcomer] = [(); 3].map(|()| host.process().join(1));
    let now = SECOND + 2 * MILLISECOND;
    Line::at(&late, now).want(1, SECOND + MILLISECOND);
    Line::at(&early, now).want(1, SECOND);

    assert_eq!(Line::at(&early, now).due(SECOND), 1);
    assert!(!Line::at(&late, now).claim(SECOND + MILLISECOND) && !Line::at(&newcomer, now).claim(now));
    assert!(Line::at(&late, now + SECOND).claim(SECOND + MILLISECOND));
}

#[test]
fn a_pool_with_its_share_lets_a_later_waiter_pass_and_a_worker_that_has_just_parked_does_not() {
    for is_of_reuse in [false, true] {
        let host = Host::new();
        let [early, late] = [(); 2].map(|()| host.process().join(1));
        claim_all(&early, SECOND);
        if is_of_reuse {
            offers::enlist(&early, 0);
        }
        let now = SECOND + MILLISECOND;
        Line::at(&early, now).want(1, SECOND);

        assert_eq!(Line::at(&late, now).waiters_ahead(now), usize::from(is_of_reuse));
    }
}

#[test]
fn a_holder_feels_the_waiters_for_as_long_as_they_wait() {
    let host = Host::new();
    let [holder, waiter] = [(); 2].map(|()| host.process().join(4));
    assert_eq!((claim_all(&holder, SECOND), claim_all(&waiter, SECOND)), (4, 0));

    waiter.publish_waiting(3);
    Line::at(&waiter, SECOND).want(2, SECOND);
    let pressure = Pressure { shortfall: 2, is_above_fair_share: true, is_anybody_starved: true };
    assert_eq!((Line::at(&holder, SECOND).pressure(1), Line::at(&holder, SECOND).others_waiting()), (pressure, 3));

    assert_eq!(
        (Line::at(&holder, 2 * SECOND).pressure(1), Line::at(&holder, 2 * SECOND).others_waiting()),
        (Pressure::default(), 0)
    );
    assert!(!holder.may_anybody_wait());
}

#[test]
fn a_pool_that_ends_gives_back_its_places_and_nobody_elses() {
    let host = Host::new();
    let [holder, other] = [(); 2].map(|()| host.process().join(2));
    claim_all(&holder, SECOND);

    vacate(other.memory(), holder.index(), other.memory().id);
    assert_eq!(claim_all(&other, SECOND), 0);
    vacate(holder.memory(), holder.index(), holder.memory().id);
    assert_eq!(claim_all(&other, SECOND), 2);
}

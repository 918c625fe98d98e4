//! What subclasses, destroyed connections and forks do to the total.

use super::{Ledger, ask_to_build, slot_in};
use crate::engine::Phase::*;
use crate::engine::{Admission, Counters, Obstacle, Permit, Reason};

/// As a subclass's `$this->totalCount += $change`.
fn change_total(ledger: &mut Ledger, change: i64) {
    let total = ledger.total();
    ledger.mark_published(total);
    assert!(ledger.corrections().agrees_with(total) && !ledger.corrections().agrees_with(total + change));
    ledger.reconcile(total + change);
}

fn admit(ledger: &mut Ledger, max_size: i64) -> Admission {
    let mut permit = Permit::default();
    let step = ask_to_build(ledger, &mut permit, max_size);
    ledger.give_up(&mut permit);
    step
}

#[test]
fn what_a_subclass_adds_to_the_total_takes_up_room_once() {
    let mut ledger = Ledger::default();
    slot_in(&mut ledger, Lent);
    change_total(&mut ledger, 2);
    ledger.reconcile(3);

    assert_eq!((ledger.total(), ledger.slots().count_all()), (3, 1));
    assert_eq!(
        (admit(&mut ledger, 3), admit(&mut ledger, 4)),
        (Admission::Wait(Obstacle::Full), Admission::Build(None))
    );
}

#[test]
fn no_total_that_userland_can_give_overflows() {
    let mut ledger = Ledger::default();
    slot_in(&mut ledger, Lent);
    for total in [i64::MAX, i64::MIN, i64::MAX, i64::MAX, i64::MIN] {
        ledger.mark_published(!total);
        ledger.reconcile(total);
        ledger.believe_total(total);

        assert_eq!(ledger.total().signum(), total.signum());
        assert_eq!(admit(&mut ledger, 5) == Admission::Build(None), total < 0);
    }
}

#[test]
fn an_overridden_total_is_believed_until_it_is_asked_again() {
    let mut ledger = Ledger::default();
    ledger.believe_total(2);
    assert_eq!((admit(&mut ledger, 2), ledger.total()), (Admission::Wait(Obstacle::Full), 0));

    ledger.believe_total(1);
    assert_eq!(admit(&mut ledger, 2), Admission::Build(None));
}

#[test]
fn a_connection_that_a_subclass_has_counted_is_not_counted_again_when_adopted() {
    let mut ledger = Ledger::default();
    change_total(&mut ledger, 1);

    ledger.adopt();
    assert_eq!((ledger.total(), ledger.slots().borrowed()), (1, 1));
    ledger.adopt();
    assert_eq!((ledger.total(), ledger.slots().borrowed()), (2, 2));
}

#[test]
fn a_slot_is_written_off_only_against_what_a_subclass_took_off() {
    let mut ledger = Ledger::default();
    let [first, second] = [Lent, Idle].map(|phase| slot_in(&mut ledger, phase));
    assert!(!ledger.write_off(first));

    change_total(&mut ledger, -1);
    assert!(ledger.write_off(second) && !ledger.write_off(first));
    assert_eq!((ledger.total(), ledger.slots().count_all(), ledger.slots().stacked()), (1, 1, 0));

    change_total(&mut ledger, -1);
    assert!(!ledger.write_off(second));
    assert_eq!(ledger.total(), 0);
}

#[test]
fn a_connection_that_a_subclass_destroys_and_takes_off_is_gone_in_either_order() {
    for is_destroyed_first in [true, false] {
        let mut ledger = Ledger::default();
        let key = slot_in(&mut ledger, Lent);
        if is_destroyed_first {
            ledger.vanish(key);
        }
        change_total(&mut ledger, -1);
        ledger.vanish(key);

        assert_eq!((ledger.total(), ledger.slots().count_all(), ledger.slots().is_drained()), (0, 0, true));
        assert_eq!(ledger.counters().leaks, is_destroyed_first.into());
    }
}

#[test]
fn a_vanished_connection_keeps_its_slot_until_it_is_reclaimed() {
    let mut ledger = Ledger::default();
    let earlier = slot_in(&mut ledger, Lost);
    let version = ledger.slots().version();
    let [leaked, later] = [Leaked, Lost].map(|phase| slot_in(&mut ledger, phase));
    assert_eq!((admit(&mut ledger, 3), ledger.slots().borrowed()), (Admission::Wait(Obstacle::Full), 1));

    assert_eq!(ledger.reclaim_leaked().len(), 1);
    assert_eq!([earlier, leaked, later].map(|key| ledger.slots().phase(key)), [Some(Lost), None, Some(Lost)]);
    ledger.reclaim_lost_since(version);
    assert_eq!([earlier, later].map(|key| ledger.slots().phase(key)), [Some(Lost), None]);

    let dropped = ledger.counters().dropped;
    assert_eq!((dropped[Reason::Leaked as usize], dropped[Reason::Error as usize], ledger.total()), (1, 1, 1));
}

#[test]
fn a_forked_child_forgets_slots_counters_and_permits() {
    let (mut ledger, mut inherited, mut own) = (Ledger::default(), Permit::default(), Permit::default());
    let keys = [Idle, Lent, Leaked].map(|phase| slot_in(&mut ledger, phase));
    change_total(&mut ledger, 5);
    ask_to_build(&mut ledger, &mut inherited, 100);

    ledger.forget_all();

    assert_eq!((ledger.occupied(), ledger.slots().stacked(), ledger.permits().count()), (0, 0, 0));
    assert_eq!(*ledger.counters(), Counters::default());
    assert!(ledger.slots().is_drained() && ledger.permits().is_void(&inherited) && !ledger.permits().has(&inherited));

    ask_to_build(&mut ledger, &mut own, 1);
    ledger.give_up(&mut inherited);
    assert_eq!((ledger.occupied(), ledger.permits().count()), (1, 1));
    assert_eq!(keys.map(|key| ledger.slots().phase(key)), [None; 3]);
}

#[test]
fn the_oldest_loans_come_first_as_loans_begin_and_end() {
    super::for_seeds(100, |mut random| {
        let (mut ledger, mut lent) = (Ledger::default(), Vec::new());
        let keys = [(); 6].map(|()| slot_in(&mut ledger, Idle));
        for _ in 0..100 {
            let (key, most) = (keys[random.usize(..keys.len())], random.usize(..4));
            if ledger.shortcut(key, Lent).map(|slot| slot.store()).is_some() {
                lent.retain(|other| *other != key);
            } else {
                lent.extend(ledger.shortcut(key, Idle).map(|slot| slot.lend().0.key));
            }
            assert_eq!(ledger.oldest_loans(most), lent[..most.min(lent.len())]);
        }
    });
}

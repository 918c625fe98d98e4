//! Every transition, tried on a slot in every phase.

use super::{Ledger, slot_in};
use crate::engine::Phase::{self, *};
use crate::engine::{Counters, Key, Permit, Reason};
use strum::EnumCount;

const PHASES: [Phase; Phase::COUNT] =
    [Reserved, Opening, Ready, Idle, Checking, Lent, Held, Overdue, Evicting, Closing, Leaked, Lost];

/// A name, the phases that it starts from, where it ends, and the step. That says if it claims success.
type Transition = (&'static str, &'static [Phase], Option<Phase>, fn(&mut Ledger, Key) -> Option<bool>);

fn silent(step: impl FnOnce()) -> Option<bool> {
    step();
    None
}

/// With debug assertions, some steps refuse the wrong phase by a panic.
fn attempt(step: impl FnOnce() -> Option<bool>) -> Option<bool> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(step)).unwrap_or(Some(false))
}

const TRANSITIONS: &[Transition] = &[
    ("receive_built", &[Opening], Some(Opening), |it, key| Some(it.at(key).receive_built())),
    ("fail_build", &[Opening], None, |it, key| silent(|| it.at(key).fail_build())),
    ("finish_build", &[Opening], Some(Lent), |it, key| Some(it.at(key).finish_build())),
    ("take_back", &[Opening, Lent], Some(Checking), |it, key| Some(it.at(key).take_back().is_some())),
    ("take_back_from_stack", &[Lent], Some(Idle), |it, key| Some(it.at(key).take_back_from_stack())),
    ("keep_ready", &[Checking], Some(Ready), |it, key| Some(it.at(key).keep_ready().is_ok())),
    ("stack_ready", &[Ready], Some(Ready), |it, key| Some(it.at(key).stack_ready(true))),
    ("doubt_push", &[Idle], Some(Idle), |it, key| Some(it.at(key).doubt_push())),
    ("store", &[Checking, Ready], Some(Idle), |it, key| Some(it.at(key).store().is_ok())),
    ("take", &[Idle], Some(Checking), |it, key| Some(it.take(key, &mut Permit::default()))),
    ("hold_back", &[Checking], Some(Held), |it, key| Some(it.at(key).hold_back())),
    ("end_hold", &[Held], Some(Checking), |it, key| Some(it.at(key).end_hold())),
    ("inspect", &[Idle], Some(Checking), |it, key| Some(it.at(key).inspect())),
    ("lend", &[Checking, Ready, Idle], Some(Lent), |it, key| Some(it.lend(key, &mut Permit::default()).is_ok())),
    ("lend_idle", &[Idle], Some(Lent), |it, key| Some(it.shortcut(key, Idle).map(|slot| slot.lend()).is_some())),
    ("store_lent", &[Lent], Some(Idle), |it, key| Some(it.shortcut(key, Lent).map(|slot| slot.store()).is_some())),
    ("count_leak", &[Lent], Some(Lent), |it, key| silent(|| it.at(key).count_leak())),
    ("leave_overdue", &[Checking, Lent], Some(Overdue), |it, key| silent(|| it.at(key).leave_overdue(None))),
    ("end_overdue", &[Overdue], Some(Checking), |it, key| silent(|| it.at(key).end_overdue())),
    ("evict", &[Opening, Ready, Idle, Checking, Lent, Held], Some(Evicting), |it, key| {
        Some(it.at(key).evict(Reason::Error))
    }),
    ("leave_to_subclass", &[Evicting], Some(Lent), |it, key| silent(|| it.at(key).leave_to_subclass())),
    ("begin_close", &[Opening, Ready, Idle, Lent, Held, Evicting], Some(Closing), |it, key| {
        Some(it.at(key).begin_close())
    }),
    ("finish_close", &[Closing], None, |it, key| silent(|| it.at(key).finish_close())),
];

/// Checks the counts against the slots themselves.
fn checked_figures(ledger: &Ledger) -> (Vec<(Phase, bool)>, Counters, i64) {
    let slots: Vec<_> = ledger.slots().iter().map(|(_, slot)| (slot.phase, slot.is_stacked)).collect();
    for phase in PHASES {
        assert_eq!(
            ledger.slots().count(phase),
            slots.iter().filter(|slot| slot.0 == phase).count() as i64,
            "{phase:?}"
        );
    }
    assert_eq!(ledger.slots().stacked(), slots.iter().filter(|slot| slot.1).count() as i64);
    assert_eq!(ledger.slots().count_all(), slots.len() as i64);
    (slots, *ledger.counters(), ledger.total())
}

#[test]
fn a_transition_starts_only_from_its_own_phases() {
    for (name, from, to, step) in TRANSITIONS {
        for phase in PHASES {
            let mut ledger = Ledger::default();
            let key = slot_in(&mut ledger, phase);
            let (before, is_allowed) = (checked_figures(&ledger), from.contains(&phase));

            assert_ne!(attempt(|| step(&mut ledger, key)), Some(!is_allowed), "{name} from {phase:?}");

            assert_eq!(ledger.slots().phase(key), if is_allowed { *to } else { Some(phase) }, "{name} from {phase:?}");
            assert!(checked_figures(&ledger) == before || is_allowed, "{name} from {phase:?} changed a count");
        }
    }
}

#[test]
fn a_dead_key_does_not_reach_the_slot_that_took_its_place() {
    for (name, from, _, step) in TRANSITIONS {
        let mut ledger = Ledger::default();
        let dead = slot_in(&mut ledger, Closing);
        ledger.at(dead).finish_close();
        slot_in(&mut ledger, from[0]);
        let before = checked_figures(&ledger);

        assert_ne!(step(&mut ledger, dead), Some(true), "{name}");
        assert_eq!(checked_figures(&ledger), before, "{name}");
    }
}

#[test]
fn a_destroyed_connection_is_leaked_if_it_was_lent_and_otherwise_lost() {
    for phase in PHASES {
        let mut ledger = Ledger::default();
        let key = slot_in(&mut ledger, phase);
        ledger.vanish(key);
        ledger.vanish(key);

        let end = match phase {
            Reserved => Reserved,
            Lent | Leaked => Leaked,
            _ => Lost,
        };
        let (slots, counters, _) = checked_figures(&ledger);
        assert_eq!((slots, counters.leaks), (vec![(end, false)], (end == Leaked).into()), "{phase:?}");
        assert_eq!(ledger.slots().is_drained(), phase != Reserved, "{phase:?}");
    }
}

#[test]
fn a_new_connection_can_be_taken_only_while_it_is_in_the_stack() {
    let mut ledger = Ledger::default();
    let key = slot_in(&mut ledger, Ready);

    assert!(ledger.at(key).stack_ready(true) && ledger.take(key, &mut Permit::default()));
    assert_eq!(checked_figures(&ledger).0, [(Checking, false)]);
}

#[test]
fn a_marked_connection_is_neither_stored_nor_lent_at_a_glance() {
    let mut ledger = Ledger::default();
    let [idle, lent, checking] = [Idle, Lent, Checking].map(|phase| slot_in(&mut ledger, phase));
    ledger.mark_all(Reason::Retired);
    ledger.at(checking).mark(Reason::Error);

    assert!(ledger.shortcut(idle, Idle).is_none() && ledger.shortcut(lent, Lent).is_none());
    assert_eq!(ledger.at(checking).store(), Err(Reason::Retired));
    assert_eq!(ledger.lend(checking, &mut Permit::default()).err(), Some(Reason::Retired));
}

#[test]
fn the_counts_match_the_slots_after_any_sequence_of_transitions() {
    super::for_seeds(300, |mut random| {
        let mut ledger = Ledger::default();
        let keys = PHASES.map(|phase| slot_in(&mut ledger, phase));
        for _ in 0..150 {
            let (.., step) = TRANSITIONS[random.usize(..TRANSITIONS.len())];
            attempt(|| step(&mut ledger, keys[random.usize(..keys.len())]));
            checked_figures(&ledger);
        }
    });
}

//! The line and the wait queue, against plain models.

use std::collections::VecDeque;

use crate::engine::{Line, Verdict, WaitQueue, Want};

#[test]
fn a_line_behaves_as_a_deque() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut line, mut model) = (Line::default(), VecDeque::new());
        for value in 0..300 {
            match random.u8(..7) {
                0..=2 => model.push_back((value, line.push_back(value))),
                3 => model.push_front((value, line.insert_before(value, |_| true))),
                4 => assert_eq!(line.pop_front(), model.pop_front().map(|(value, _)| value), "seed {seed}"),
                5 => assert_eq!(line.pop_back(), model.pop_back().map(|(value, _)| value), "seed {seed}"),
                _ => {
                    if let Some((value, place)) = model.remove(random.usize(..=model.len())) {
                        assert_eq!((line.remove(place), line.remove(place)), (Some(value), None), "seed {seed}");
                    }
                }
            }
            assert!(line.iter().eq(model.iter().map(|(value, _)| value)), "seed {seed}");
            assert_eq!(line.len() as usize, model.len(), "seed {seed}");
        }
    }
}

#[test]
fn the_first_verdict_stands_and_a_key_dies_with_its_waiter() {
    let mut queue = WaitQueue::default();
    let key = queue.join("task", Want::Turn, &mut None);

    assert_eq!(queue.decide(key, &Verdict::Granted), Some("task"));
    assert_eq!(queue.decide(key, &Verdict::TimedOut), None);
    assert_eq!((queue.waiting(), queue.granted()), (0, 1));
    assert_eq!(queue.leave(key), Some((Verdict::Granted, "task")));

    queue.join("next", Want::Turn, &mut None);
    assert_eq!(queue.decide(key, &Verdict::TimedOut), None);
    assert_eq!((queue.waiting(), queue.granted()), (1, 0));
}

#[test]
fn a_waiter_that_was_woken_for_nothing_gets_its_place_back() {
    let mut queue = WaitQueue::default();
    let mut ticket = None;
    let first = queue.join("first", Want::Turn, &mut ticket);
    queue.join("second", Want::Turn, &mut None);

    queue.leave(first);
    let again = queue.join("first", Want::Turn, &mut ticket);

    assert_eq!(queue.first(), Some(again));
}

//! The line and the wait queue, against plain models.

use std::collections::VecDeque;

use super::for_seeds;
use crate::engine::{NEVER, Verdict, WaitQueue, Want};
use crate::line::Line;

#[test]
fn a_line_behaves_as_a_deque() {
    for_seeds(200, |mut random| {
        let (mut line, mut model) = (Line::default(), VecDeque::new());
        for value in 0..300 {
            match random.u8(..7) {
                0..=2 => model.push_back((value, line.push_back(value))),
                3 => {
                    let position = random.usize(..=model.len());
                    let follower = model.get(position).map(|(value, _)| *value);
                    model.insert(position, (value, line.insert_before(value, |other| Some(*other) == follower)));
                }
                4 => assert_eq!(line.pop_front(), model.pop_front().map(|(value, _)| value)),
                5 => assert_eq!(line.pop_back(), model.pop_back().map(|(value, _)| value)),
                _ => {
                    if let Some((value, place)) = model.remove(random.usize(..=model.len())) {
                        assert_eq!((line.remove(place), line.remove(place)), (Some(value), None));
                    }
                }
            }
            assert!(line.iter().eq(model.iter().map(|(value, _)| value)));
            assert_eq!(line.len() as usize, model.len());
        }
    });
}

#[test]
fn the_first_verdict_stands_and_a_key_dies_with_its_waiter() {
    let mut queue = WaitQueue::default();
    let key = queue.join("task", Want::Permit { arrival: 1 }, 10);

    assert!(queue.park(key) && queue.decide(key, Verdict::Granted) && !queue.decide(key, Verdict::TimedOut));
    assert_eq!((queue.waiting(), queue.granted(), queue.earliest_deadline()), (0, 1, None));
    assert_eq!(queue.leave(key), Some((Verdict::Granted, "task")));

    queue.join("next", Want::Permit { arrival: 2 }, NEVER);
    queue.decide(key, Verdict::TimedOut);
    assert_eq!((queue.waiting(), queue.granted()), (1, 0));
}

#[test]
fn the_line_is_in_order_of_arrival_and_the_deadlines_in_their_own() {
    let mut queue = WaitQueue::default();
    let later = queue.join((), Want::Permit { arrival: 2 }, 20);
    let earlier = queue.join((), Want::Permit { arrival: 1 }, 30);
    queue.join((), Want::Signal, NEVER);

    assert_eq!((queue.waiting(), queue.first(), queue.earliest_deadline()), (2, Some((1, earlier)), Some((20, later))));
}

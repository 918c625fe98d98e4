//! The wait queue.

use super::for_seeds;
use crate::engine::{NEVER, Verdict, WaitQueue, Want};

#[test]
fn the_first_verdict_stands_and_a_key_dies_with_its_waiter() {
    let mut queue = WaitQueue::default();
    let key = queue.join("task", Want::Permit { arrival: 1 }, 10);

    assert!(queue.note_suspended(key) && queue.decide(key, Verdict::Granted) && !queue.decide(key, Verdict::TimedOut));
    assert_eq!((queue.waiting(), queue.granted(), queue.earliest_deadline()), (0, 1, None));
    assert_eq!(queue.leave(key), Some((Verdict::Granted, "task")));

    queue.join("next", Want::Permit { arrival: 2 }, NEVER);
    queue.decide(key, Verdict::TimedOut);
    assert_eq!((queue.waiting(), queue.granted()), (1, 0));
}

#[test]
fn the_line_is_in_order_of_arrival_and_the_deadlines_in_their_own() {
    for_seeds(200, |mut random| {
        let (mut queue, mut model) = (WaitQueue::default(), Vec::new());
        queue.join((), Want::Signal, NEVER);
        for _ in 0..300 {
            let (arrival, deadline) = (random.i64(0..20), random.i64(0..20));
            model.push((arrival, deadline, queue.join((), Want::Permit { arrival }, deadline)));
            while !model.is_empty() && random.u8(..5) < 2 {
                queue.leave(model.remove(random.usize(..model.len())).2);
            }
            assert_eq!(queue.waiting(), model.len() as i64);
            assert_eq!(queue.first(), model.iter().map(|it| (it.0, it.2)).min_by_key(|it| it.0));
            assert_eq!(queue.earliest_deadline(), model.iter().map(|it| (it.1, it.2)).min_by_key(|it| it.0));
        }
    });
}

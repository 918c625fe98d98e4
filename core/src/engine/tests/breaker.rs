//! The breaker, under a clock that the test moves.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::for_seeds;
use crate::engine::{Breaker, Failure, MILLISECOND, SECOND};

pub const FAILURE: Failure = Failure { probe: None, is_of_connect: true, jitter: 0.0 };

#[derive(Default)]
pub struct Words(AtomicU64, AtomicU64);

impl Words {
    pub fn breaker(&self) -> Breaker<'_> {
        Breaker { state: &self.0, first_failure: &self.1, probe_notes: None }
    }
}

#[test]
fn it_is_open_exactly_when_enough_builds_in_a_row_have_failed() {
    for_seeds(300, |mut random| {
        let (words, threshold) = (Words::default(), random.i64(1..6));
        let (breaker, mut now, mut in_a_row) = (words.breaker(), random.i64(0..1 << 55), 0);
        for _ in 0..200 {
            now += random.i64(0..SECOND);
            if random.u8(..5) == 0 {
                assert_eq!(breaker.close(), in_a_row >= threshold);
                in_a_row = 0;
            } else {
                in_a_row += 1;
                let failure =
                    Failure { probe: breaker.try_probe(now, SECOND), is_of_connect: random.bool(), ..FAILURE };
                assert_eq!(breaker.fail(now, threshold, 0, failure), in_a_row == threshold);
                assert_eq!(breaker.blames_connect(), failure.is_of_connect);
            }
            assert_eq!(breaker.is_open(), in_a_row >= threshold);
            assert_eq!(breaker.retry_after(now) > 0, breaker.is_open());
        }
    });
}

#[test]
fn the_interval_doubles_up_to_a_second_less_jitter() {
    for_seeds(200, |mut random| {
        let (words, mut now) = (Words::default(), random.i64(0..1 << 55));
        let breaker = words.breaker();
        breaker.fail(now, 1, 0, FAILURE);
        for round in 0..20 {
            let (due, full) = (breaker.next_probe(now).expect("it is open"), ((50 * MILLISECOND) << round).min(SECOND));
            assert!((full * 3 / 4 - MILLISECOND..=(full + MILLISECOND).min(SECOND)).contains(&(due - now)));
            assert_eq!((breaker.retry_after(now), breaker.try_probe(due - 1, SECOND)), (due - now, None));

            let probe = breaker.try_probe(due, SECOND);
            now = due + random.i64(0..SECOND);
            breaker.fail(now, 1, 0, Failure { probe, jitter: random.f64(), ..FAILURE });
        }
    });
}

#[test]
fn a_probe_holds_up_the_next_until_it_ends_or_patience_runs_out() {
    for_seeds(300, |mut random| {
        let (words, patience) = (Words::default(), random.i64(2 * SECOND..9 * SECOND));
        let (breaker, mut now) = (words.breaker(), random.i64(0..1 << 55));
        breaker.fail(now, 1, 0, FAILURE);
        now += SECOND;
        let hung = breaker.try_probe(now, patience).expect("one is due");

        // Builds that began before the breaker opened say nothing about the probe.
        breaker.fail(now, 1, 0, FAILURE);
        now += patience.min(5 * SECOND);
        assert_eq!(breaker.try_probe(now - 1, patience), None);

        now += MILLISECOND;
        let next = breaker.try_probe(now, patience).expect("the first has hung");
        breaker.return_probe(hung, now);
        breaker.fail(now, 1, 0, Failure { probe: Some(hung), ..FAILURE });
        now += SECOND;
        assert_eq!(breaker.try_probe(now, patience), None);

        breaker.return_probe(next, now);
        assert!(breaker.try_probe(now, patience).is_some());
    });
}

#[test]
fn the_grace_runs_from_the_first_failure_of_this_outage() {
    for_seeds(200, |mut random| {
        let (words, grace) = (Words::default(), random.i64(1..60 * SECOND));
        let (breaker, mut now) = (words.breaker(), random.i64(0..1 << 55));
        breaker.fail(now, 3, grace, FAILURE);
        now += grace + 11 * SECOND;
        for _ in 0..2 {
            let ends = now + grace;
            for _ in 0..40 {
                breaker.fail(now, 3, grace, FAILURE);
                assert_eq!(breaker.grace_ends(now, grace), (now < ends).then_some(ends));
                now += random.i64(0..4 * SECOND);
            }
            breaker.close();
            assert_eq!(breaker.grace_ends(ends - 1, grace), None);
        }
    });
}

#[test]
fn a_first_failure_in_the_future_is_forgotten() {
    for threshold in [1, 5] {
        let (words, now) = (Words::default(), 10 * SECOND);
        let breaker = words.breaker();
        breaker.fail(now, threshold, SECOND, FAILURE);
        breaker.first_failure.store(1 << 60, SeqCst);
        assert_eq!(breaker.grace_ends(now, SECOND), None);

        breaker.fail(now, threshold, SECOND, FAILURE);
        assert_eq!(breaker.grace_ends(now, SECOND), Some(now + SECOND));
    }
}

#[test]
fn it_stays_open_through_more_failures_than_it_can_count() {
    let words = Words::default();
    let openings = (0..70_000).filter(|_| words.breaker().fail(SECOND, i64::MAX, 0, FAILURE)).count();

    assert_eq!((openings, words.breaker().is_open()), (1, true));
}

#[test]
fn whatever_its_words_hold_a_probe_comes_within_seconds() {
    for_seeds(5000, |mut random| {
        let words = Words((random.u64(..) >> random.u8(..40)).into(), random.u64(..).into());
        let (breaker, now) = (words.breaker(), random.i64(0..1 << 40));
        breaker.fail(now, 1, SECOND, FAILURE);

        assert!((0..=SECOND).contains(&breaker.retry_after(now)));
        assert!(breaker.grace_ends(now, SECOND).is_none_or(|end| end <= now + 2 * SECOND));
        assert!((0..=6).any(|seconds| breaker.try_probe(now + seconds * SECOND, SECOND).is_some()));
        assert!(breaker.close() && !breaker.is_open());
    });
}

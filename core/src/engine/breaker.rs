//! The circuit breaker. Its state is two words, and each change is one atomic step, so that processes
//! can share it and die at any point.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::{MILLISECOND, Nanos, SECOND};

const FIRST_INTERVAL: Nanos = 50 * MILLISECOND;
const LONGEST_INTERVAL: Nanos = SECOND;
/// A probe that hangs holds up the next for no longer.
pub const LONGEST_PROBE: Nanos = 5 * SECOND;
/// A failure or two that are older than the grace by this much were not the start of this outage.
const FORGOTTEN_AFTER: Nanos = 10 * SECOND;

#[derive(Clone, Copy)]
pub struct Breaker<'a> {
    pub state: &'a AtomicU64,
    pub first_failure: &'a AtomicU64,
    /// Where a probe is noted as it begins, so that others can tell if its process dies.
    pub probe_notes: Option<[&'a AtomicU64; 2]>,
}

/// The right to the one build that an open breaker allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe(u64);

#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub probe: Option<Probe>,
    /// Whether it was `connect()` that failed, and not the builder.
    pub is_of_connect: bool,
    /// From 0 to 1. It shortens the interval by up to a quarter.
    pub jitter: f64,
}

#[derive(Clone, Copy, Default)]
struct State {
    /// In milliseconds. Zero while the breaker is closed.
    next_probe: u64,
    failed_probes: u64,
    blames_connect: bool,
    failures: u16,
}

impl State {
    fn of(word: u64) -> Self {
        Self {
            next_probe: word >> 20,
            failed_probes: word >> 17 & 7,
            blames_connect: word >> 16 & 1 != 0,
            failures: word as u16,
        }
    }

    fn word(self) -> u64 {
        self.next_probe << 20
            | self.failed_probes << 17
            | u64::from(self.blames_connect) << 16
            | u64::from(self.failures)
    }

    fn probing_at(self, time: Nanos) -> Self {
        Self { next_probe: (time.max(1) as u64).div_ceil(MILLISECOND as u64), ..self }
    }

    /// A time that is too far ahead comes from a damaged file, so the probe is due now.
    fn next_probe(self, now: Nanos) -> Option<Nanos> {
        let time = (self.next_probe as Nanos).saturating_mul(MILLISECOND);
        (time != 0).then_some(if time > now.saturating_add(LONGEST_PROBE + SECOND) { now } else { time })
    }
}

/// Only a damaged file holds such a time. Another process may have read the clock a moment later.
fn is_in_the_future(time: Nanos, now: Nanos) -> bool {
    time > now.saturating_add(SECOND)
}

impl Breaker<'_> {
    fn read(self) -> State {
        State::of(self.state.load(SeqCst))
    }

    /// The state before and after, if `step` made a change.
    fn update(self, step: impl Fn(State) -> Option<State>) -> Option<(State, State)> {
        let old =
            State::of(self.state.fetch_update(SeqCst, SeqCst, |word| step(State::of(word)).map(State::word)).ok()?);
        Some((old, step(old)?))
    }

    pub fn is_open(self) -> bool {
        self.read().next_probe != 0
    }

    /// Whether the builder's success would prove nothing, because it is connecting that fails.
    pub fn blames_connect(self) -> bool {
        self.read().blames_connect
    }

    /// `None` while the breaker is closed.
    pub fn next_probe(self, now: Nanos) -> Option<Nanos> {
        self.read().next_probe(now)
    }

    pub fn retry_after(self, now: Nanos) -> Nanos {
        self.next_probe(now).map_or(0, |time| (time - now).clamp(0, LONGEST_INTERVAL))
    }

    /// When callers stop waiting for recovery, if that is still to come.
    pub fn grace_ends(self, now: Nanos, grace: Nanos) -> Option<Nanos> {
        let began = self.first_failure.load(SeqCst) as Nanos;
        let is_in_outage = grace > 0 && self.read().failures > 0 && !is_in_the_future(began, now);
        Some(began.saturating_add(grace)).filter(|end| is_in_outage && *end > now)
    }

    /// `patience` is how long it may hold up the next.
    pub fn try_probe(self, now: Nanos, patience: Nanos) -> Option<Probe> {
        let ends = now + patience.clamp(MILLISECOND, LONGEST_PROBE);
        let (_, new) = self.update(|old| (old.next_probe(now)? <= now).then(|| old.probing_at(ends)))?;
        self.probe_notes.into_iter().flatten().for_each(|note| note.store(new.next_probe, SeqCst));
        Some(Probe(new.next_probe))
    }

    /// The probe of that note, if it is still under way.
    pub(super) fn noted_probe(self, note: u64) -> Option<Probe> {
        (note != 0 && self.read().next_probe == note).then_some(Probe(note))
    }

    /// For a probe that came to no verdict.
    pub fn return_probe(self, probe: Probe, now: Nanos) {
        self.update(|old| (old.next_probe == probe.0).then(|| old.probing_at(now - MILLISECOND)));
    }

    /// True if this is the failure that opens the breaker.
    pub fn fail(self, now: Nanos, threshold: i64, grace: Nanos, failure: Failure) -> bool {
        let (seen, began) = (self.read(), self.first_failure.load(SeqCst) as Nanos);
        let is_forgotten = seen.next_probe == 0 && now.saturating_sub(began) > grace.saturating_add(FORGOTTEN_AFTER);
        if seen.failures == 0 || is_forgotten || is_in_the_future(began, now) {
            self.first_failure.store(now as u64, SeqCst);
        }
        let change = self.update(|old| {
            let new = State { failures: old.failures.saturating_add(1), blames_connect: failure.is_of_connect, ..old };
            Some(if old.next_probe == 0 && i64::from(new.failures) >= threshold.min(u16::MAX.into()) {
                new.probing_at(now + FIRST_INTERVAL)
            } else if failure.probe == Some(Probe(old.next_probe)) {
                let failed_probes = (old.failed_probes + 1).min(7);
                let interval = (FIRST_INTERVAL << failed_probes).min(LONGEST_INTERVAL - MILLISECOND);
                State { failed_probes, ..new }
                    .probing_at(now + (interval as f64 * (1.0 - failure.jitter / 4.0)) as Nanos)
            } else {
                new
            })
        });
        change.is_some_and(|(old, new)| old.next_probe == 0 && new.next_probe != 0)
    }

    /// True if the breaker was open.
    pub fn close(self) -> bool {
        self.update(|old| (old.word() != 0).then(State::default)).is_some_and(|(old, _)| old.next_probe != 0)
    }
}

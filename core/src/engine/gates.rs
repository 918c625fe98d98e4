//! What can stop a build for which the pool has room: the breaker, and the host's limit.

use super::{Breaker, MILLISECOND, NEVER, Nanos, Probe};

/// Another process can close a shared breaker, and tells nobody.
const LOOK_AT_BREAKER: Nanos = 50 * MILLISECOND;

/// Why a caller cannot go on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Obstacle {
    /// Only a release or a drop will help. For the others, time may.
    #[default]
    Full,
    /// A connection is held back.
    Held,
    Outage,
    NoPlace,
}

/// The host's limit, as one pool meets it. `arrival` is when the caller began to wait.
pub trait Places {
    /// How many places are free, and not owed to callers who came earlier.
    fn due(&self, arrival: Nanos) -> i64;

    fn claim(&self, arrival: Nanos) -> bool;

    /// How long a waiter may leave it before it looks again.
    fn poll_interval(&self, arrival: Nanos) -> Nanos;
}

/// For a pool that has lost touch with its host.
pub struct NoPlaces;

impl Places for NoPlaces {
    /// A waiter is woken, to be told of the trouble.
    fn due(&self, _: Nanos) -> i64 {
        1
    }

    fn claim(&self, _: Nanos) -> bool {
        false
    }

    fn poll_interval(&self, _: Nanos) -> Nanos {
        LOOK_AT_BREAKER
    }
}

/// The default lets every build through.
#[derive(Clone, Copy, Default)]
pub struct Gates<'a> {
    pub now: Nanos,
    pub arrival: Nanos,
    pub breaker: Option<Breaker<'a>>,
    pub grace: Nanos,
    /// How long a probe may hold up the next.
    pub probe_patience: Nanos,
    pub places: Option<&'a dyn Places>,
}

impl Gates<'_> {
    /// `None` unless the breaker is open.
    fn next_probe(&self) -> Option<Nanos> {
        self.breaker?.next_probe(self.now)
    }

    pub fn is_in_grace(&self) -> bool {
        self.breaker.is_some_and(|breaker| breaker.grace_ends(self.now, self.grace).is_some())
    }

    /// Whether callers that need a build are refused, and not kept waiting.
    pub fn has_given_up(&self) -> bool {
        self.next_probe().is_some() && !self.is_in_grace()
    }

    /// How many builds the breaker would let begin now.
    pub fn breaker_allows(&self) -> i64 {
        self.next_probe().map_or(i64::MAX, |time| (time <= self.now).into())
    }

    /// How many of `wanted` builds could begin now.
    pub(super) fn allow(&self, wanted: i64) -> i64 {
        match (wanted.min(self.breaker_allows()), self.places) {
            (wanted, Some(places)) if wanted > 0 => wanted.min(places.due(self.arrival).max(0)),
            (wanted, _) => wanted,
        }
    }

    /// Lets a connect begin on a slot that has its place already.
    pub fn pass_breaker(&self) -> Result<Option<Probe>, Obstacle> {
        match self.breaker.filter(|breaker| breaker.is_open()) {
            Some(breaker) => breaker.try_probe(self.now, self.probe_patience).map(Some).ok_or(Obstacle::Outage),
            None => Ok(None),
        }
    }

    /// Lets a build begin.
    pub(super) fn pass(&self) -> Result<Option<Probe>, Obstacle> {
        if self.breaker_allows() == 0 {
            return Err(Obstacle::Outage);
        }
        if self.places.is_some_and(|places| !places.claim(self.arrival)) {
            return Err(Obstacle::NoPlace);
        }
        self.pass_breaker()
    }

    /// When time alone may have changed the answer for a waiter.
    pub fn next_look(&self, has_room: bool) -> Nanos {
        let by_breaker = self.next_probe().map_or(NEVER, |next_probe| {
            let grace_ends = self.breaker.and_then(|breaker| breaker.grace_ends(self.now, self.grace));
            let probe = if has_room { next_probe } else { NEVER };
            probe.min(grace_ends.unwrap_or(NEVER)).min(self.now + LOOK_AT_BREAKER).max(self.now + MILLISECOND)
        });
        let places = self.places.filter(|_| has_room && self.breaker_allows() > 0);
        by_breaker.min(places.map_or(NEVER, |places| self.now + places.poll_interval(self.arrival)))
    }
}

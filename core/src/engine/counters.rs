//! What a pool has done since it was made.

use strum::{EnumCount, VariantNames};

/// Why a connection was dropped. Statistics show these names, and the host's file depends on their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Requested,
    Abandoned,
    IdleTimeout,
    MaxLifetime,
    MaxUses,
    PingFailed,
    ResetFailed,
    StackFull,
    Closed,
    Retired,
    Shutdown,
    Leaked,
    Error,
    ConnectFailed,
    /// Closed so that another worker could have its place.
    Yielded,
}

/// The upper bounds of the histogram of waits, in seconds. Stored statistics depend on them.
pub const WAIT_BUCKETS: [f64; 12] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

/// The same for the histogram of connects.
pub const CONNECT_BUCKETS: [f64; 9] = [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 10.0];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    pub borrows: i64,
    pub created: i64,
    pub create_failures: i64,
    pub waits: i64,
    pub wait_seconds: f64,
    pub timeouts: i64,
    pub rejected: i64,
    pub leaks: i64,
    /// Indexed by [`Reason`].
    pub dropped: [i64; Reason::COUNT],
    /// Waits that have ended, each in the first of [`WAIT_BUCKETS`] that it fits.
    pub wait_buckets: [i64; WAIT_BUCKETS.len()],
    /// Connects that succeeded and were timed.
    pub connects: i64,
    pub connect_seconds: f64,
    pub connect_buckets: [i64; CONNECT_BUCKETS.len()],
}

impl Counters {
    pub fn dropped_by_name(&self) -> impl Iterator<Item = (&'static str, i64)> {
        Reason::VARIANTS.iter().copied().zip(self.dropped)
    }

    /// All but the seconds, each with its word among a record's counters in the host's file: see `docs/host-file.md`.
    pub fn counts_mut(&mut self) -> impl Iterator<Item = (usize, &mut i64)> {
        let Self { borrows, created, create_failures, waits, timeouts, rejected, leaks, connects, .. } = self;
        let plain = [borrows, created, create_failures, waits, timeouts, rejected, leaks, connects].into_iter();
        const { assert!(24 + Reason::COUNT <= 39, "the words from 39 on have other uses") };
        let connects = (20..24).chain(42..).zip(&mut self.connect_buckets);
        plain.enumerate().chain((8..).zip(&mut self.wait_buckets)).chain((24..).zip(&mut self.dropped)).chain(connects)
    }

    /// Of all that asked for a connection, the share that got one which was open already.
    pub fn share_reused(&self) -> f64 {
        let asked: f64 =
            [self.borrows, self.create_failures, self.timeouts, self.rejected].map(|it| it as f64).iter().sum();
        (self.borrows - self.created).max(0) as f64 / asked.max(1.0)
    }

    pub fn add(&mut self, mut other: Self) {
        self.wait_seconds += other.wait_seconds;
        self.connect_seconds += other.connect_seconds;
        self.counts_mut().zip(other.counts_mut()).for_each(|((_, own), (_, more))| *own = own.saturating_add(*more));
    }

    pub fn end_wait(&mut self, seconds: f64) {
        self.wait_seconds += seconds;
        count_in(&mut self.wait_buckets, &WAIT_BUCKETS, seconds);
    }

    pub fn end_connect(&mut self, seconds: f64) {
        self.connects += 1;
        self.connect_seconds += seconds;
        count_in(&mut self.connect_buckets, &CONNECT_BUCKETS, seconds);
    }
}

#[inline(always)]
fn count_in(counts: &mut [i64], bounds: &[f64], seconds: f64) {
    counts.iter_mut().zip(bounds).find(|(_, bound)| seconds <= **bound).into_iter().for_each(|(count, _)| *count += 1);
}

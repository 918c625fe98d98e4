//! What a pool has done since it was made.

/// Why a connection was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl Reason {
    /// The public names, in the order of the variants.
    pub const NAMES: [&'static str; 15] = [
        "requested",
        "abandoned",
        "idle_timeout",
        "max_lifetime",
        "max_uses",
        "ping_failed",
        "reset_failed",
        "stack_full",
        "closed",
        "retired",
        "shutdown",
        "leaked",
        "error",
        "connect_failed",
        "yielded",
    ];
}

/// The upper bounds of the histogram of waits, in seconds. Stored statistics depend on them.
pub const WAIT_BUCKETS: [f64; 12] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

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
    pub dropped: [i64; Reason::NAMES.len()],
    /// Waits that have ended, each in the first of [`WAIT_BUCKETS`] that it fits.
    pub wait_buckets: [i64; WAIT_BUCKETS.len()],
}

impl Counters {
    /// All but `wait_seconds`, each with a number that the host's file depends on.
    pub fn counts_mut(&mut self) -> impl Iterator<Item = (usize, &mut i64)> {
        let Self { borrows, created, create_failures, waits, timeouts, rejected, leaks, .. } = self;
        let plain = [borrows, created, create_failures, waits, timeouts, rejected, leaks].into_iter().enumerate();
        plain.chain((8..).zip(&mut self.wait_buckets)).chain((24..).zip(&mut self.dropped))
    }

    pub fn add(&mut self, other: &Self) {
        self.wait_seconds += other.wait_seconds;
        let add = |(mine, theirs): (&mut i64, &i64)| *mine = mine.saturating_add(*theirs);
        add((&mut self.borrows, &other.borrows));
        add((&mut self.created, &other.created));
        add((&mut self.create_failures, &other.create_failures));
        add((&mut self.waits, &other.waits));
        add((&mut self.timeouts, &other.timeouts));
        add((&mut self.rejected, &other.rejected));
        add((&mut self.leaks, &other.leaks));
        self.wait_buckets.iter_mut().zip(&other.wait_buckets).for_each(add);
        self.dropped.iter_mut().zip(&other.dropped).for_each(add);
    }
}

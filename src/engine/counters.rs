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
}

impl Reason {
    /// The public names, in the order of the variants.
    pub const NAMES: [&'static str; 13] = [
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
    ];
}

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
}

impl Counters {
    pub fn add(&mut self, other: &Self) {
        self.borrows += other.borrows;
        self.created += other.created;
        self.create_failures += other.create_failures;
        self.waits += other.waits;
        self.wait_seconds += other.wait_seconds;
        self.timeouts += other.timeouts;
        self.rejected += other.rejected;
        self.leaks += other.leaks;
        for (mine, theirs) in self.dropped.iter_mut().zip(other.dropped) {
            *mine += theirs;
        }
    }
}

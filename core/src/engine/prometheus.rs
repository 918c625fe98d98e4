//! Prometheus text exposition, under OpenTelemetry's names where one fits.

use std::collections::BTreeMap;

use super::{CONNECT_BUCKETS, Counters, WAIT_BUCKETS};

/// An empty label is the same as none to Prometheus, and no query could pick the pool by it.
const UNNAMED: &str = "default";

/// One pool's figures, or the sum of several pools'.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub max_size: i64,
    pub min_size: i64,
    pub total: i64,
    pub idle: i64,
    pub borrowed: i64,
    pub busy: i64,
    pub waiting: i64,
    pub workers: i64,
    pub is_breaker_open: bool,
    pub counters: Counters,
}

impl Reading {
    pub fn add(&mut self, other: &Self) {
        let gauges = [
            (&mut self.max_size, other.max_size),
            (&mut self.min_size, other.min_size),
            (&mut self.total, other.total),
            (&mut self.idle, other.idle),
            (&mut self.borrowed, other.borrowed),
            (&mut self.busy, other.busy),
            (&mut self.waiting, other.waiting),
        ];
        gauges.into_iter().for_each(|(mine, theirs)| *mine = mine.saturating_add(theirs));
        self.workers = self.workers.max(other.workers);
        self.is_breaker_open |= other.is_breaker_open;
        self.counters.add(other.counters);
    }
}

/// What only a server whose sessions are reused has.
pub struct ReuseReading {
    /// The share of connects that found a session.
    pub reused: f64,
    pub is_paused: bool,
    /// By reason, in plain words.
    pub not_parked: Vec<(&'static str, i64)>,
}

/// A name suffix, further labels, and a value.
type Sample = (&'static str, String, f64);

/// A name, a type, a help text, and one pool's samples.
type Family = (&'static str, &'static str, &'static str, Vec<Sample>);

fn labelled(suffix: &'static str, label: &str, text: &str, value: i64) -> Sample {
    (suffix, format!(",{label}=\"{text}\""), value as f64)
}

fn histogram(bounds: &[f64], counts: &[i64], all: i64, seconds: f64) -> Vec<Sample> {
    let mut within = 0_i64;
    let buckets = bounds.iter().zip(counts).map(|(bound, count)| {
        within = within.saturating_add(*count).min(all);
        labelled("_bucket", "le", &bound.to_string(), within)
    });
    let rest = [
        labelled("_bucket", "le", "+Inf", all),
        ("_sum", String::new(), seconds),
        ("_count", String::new(), all as f64),
    ];
    buckets.chain(rest).collect()
}

fn families(pool: &Reading) -> [Family; 16] {
    let gauge = |name, help, value| (name, "gauge", help, vec![("", String::new(), value as f64)]);
    let counter = |name, help, value| (name, "counter", help, vec![("", String::new(), value as f64)]);
    let Counters { borrows, created, create_failures, timeouts, rejected, leaks, .. } = pool.counters;
    let Counters { waits, wait_seconds, wait_buckets, connects, connect_seconds, connect_buckets, .. } = pool.counters;
    let in_state = |state, count| labelled("", "db_client_connection_state", state, count);
    let dropped = pool.counters.dropped_by_name().map(|(name, count)| labelled("", "reason", name, count));
    [
        (
            "db_client_connection_count",
            // Prometheus keeps the suffix `_count` for summaries, and its linter rejects such a gauge.
            "untyped",
            "Connections that are idle or in use. Busy ones are in neither state.",
            vec![in_state("idle", pool.idle), in_state("used", pool.borrowed)],
        ),
        gauge("db_client_connection_limit", "The most connections that may be open.", pool.max_size),
        gauge(
            "db_client_connection_idle_min",
            "The fewest connections that the pool keeps. Unlike in OpenTelemetry, those in use count.",
            pool.min_size,
        ),
        gauge("db_client_connection_pending_requests", "Callers that are waiting for a connection.", pool.waiting),
        counter("db_client_connection_timeouts_total", "Waits that timed out.", timeouts),
        (
            "db_client_connection_wait_time_seconds",
            "histogram",
            "Time spent waiting. Unlike in OpenTelemetry, borrows that did not wait are left out, and so is connecting.",
            histogram(&WAIT_BUCKETS, &wait_buckets, waits, wait_seconds),
        ),
        (
            "db_client_connection_create_time_seconds",
            "histogram",
            "Time taken by the connects that succeeded.",
            histogram(&CONNECT_BUCKETS, &connect_buckets, connects, connect_seconds),
        ),
        gauge("windwalker_pool_busy_connections", "Connections being opened, checked or closed.", pool.busy),
        gauge("windwalker_pool_breaker_open", "1 while the breaker is open.", pool.is_breaker_open.into()),
        gauge("windwalker_pool_workers", "Processes that have the pool.", pool.workers),
        counter("windwalker_pool_borrows_total", "Connections lent.", borrows),
        counter("windwalker_pool_created_total", "Connections built.", created),
        counter("windwalker_pool_create_failures_total", "Builds that failed.", create_failures),
        counter("windwalker_pool_rejected_total", "Borrows refused without a wait.", rejected),
        counter("windwalker_pool_leaks_total", "Borrows that outlasted leakTimeout or were never released.", leaks),
        ("windwalker_pool_dropped_total", "counter", "Connections dropped, by reason.", dropped.collect()),
    ]
}

fn families_of_reuse(server: &ReuseReading) -> [Family; 3] {
    let gauge = |name, help, value| (name, "gauge", help, vec![("", String::new(), value)]);
    let not_parked = server.not_parked.iter().map(|(reason, count)| labelled("", "reason", reason, *count));
    [
        gauge("windwalker_pool_reused_ratio", "The share of all connects that found a session.", server.reused),
        gauge(
            "windwalker_pool_paused",
            "1 while no session is parked, by an operator's order.",
            server.is_paused.into(),
        ),
        ("windwalker_pool_not_parked_total", "counter", "Sessions closed at their release.", not_parked.collect()),
    ]
}

#[derive(Clone, Default)]
pub struct Labels {
    pub pool: String,
    /// Only for a pool of another user's.
    pub user: Option<String>,
}

impl Labels {
    fn text(&self) -> (String, String) {
        let user = self.user.as_deref().map(|user| format!(",user=\"{}\"", escape(user))).unwrap_or_default();
        (escape(if self.pool.is_empty() { UNNAMED } else { &self.pool }), user)
    }
}

/// Pools that share their labels are added up, because a series may appear only once.
pub fn exposition(pools: &[(Labels, Reading)]) -> String {
    let mut by_labels = BTreeMap::<_, Reading>::new();
    for (labels, reading) in pools {
        by_labels.entry(labels.text()).or_default().add(reading);
    }
    write(&by_labels, families)
}

/// Of the servers that share their labels, the last stands.
pub fn exposition_of_reuse<'a>(servers: impl Iterator<Item = (Labels, &'a ReuseReading)>) -> String {
    write(&servers.map(|(labels, reading)| (labels.text(), reading)).collect(), |server| families_of_reuse(server))
}

fn write<R, const N: usize>(pools: &BTreeMap<(String, String), R>, families: impl Fn(&R) -> [Family; N]) -> String {
    let mut texts = [const { String::new() }; N];
    for ((pool, user), reading) in pools {
        for (text, (name, kind, help, samples)) in texts.iter_mut().zip(families(reading)) {
            if text.is_empty() {
                *text = format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
            }
            for (suffix, labels, value) in samples {
                *text +=
                    &format!("{name}{suffix}{{db_client_connection_pool_name=\"{pool}\"{user}{labels}}} {value}\n");
            }
        }
    }
    texts.concat()
}

fn escape(label: &str) -> String {
    label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

//! Prometheus text exposition, under OpenTelemetry's names where one fits.

use std::collections::BTreeMap;

use super::{CONNECT_BUCKETS, Counters, Reason, WAIT_BUCKETS};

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
        self.counters.add(&other.counters);
    }
}

/// A name suffix, further labels, and a value.
type Sample = (&'static str, String, f64);

/// A name, a type, a help text, and the samples.
struct Family(&'static str, &'static str, &'static str, fn(&Reading) -> Vec<Sample>);

fn single(value: i64) -> Vec<Sample> {
    vec![("", String::new(), value as f64)]
}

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

const FAMILIES: [Family; 16] = [
    // Prometheus keeps the suffix `_count` for summaries, and its linter rejects such a gauge.
    Family(
        "db_client_connection_count",
        "untyped",
        "Connections that are idle or in use. Busy ones are in neither state.",
        |pool| {
            let states = [("idle", pool.idle), ("used", pool.borrowed)];
            states.map(|(state, count)| labelled("", "db_client_connection_state", state, count)).into()
        },
    ),
    Family("db_client_connection_limit", "gauge", "The most connections that may be open.", |pool| {
        single(pool.max_size)
    }),
    Family(
        "db_client_connection_idle_min",
        "gauge",
        "The fewest connections that the pool keeps. Unlike in OpenTelemetry, those in use count.",
        |pool| single(pool.min_size),
    ),
    Family("db_client_connection_pending_requests", "gauge", "Callers that are waiting for a connection.", |pool| {
        single(pool.waiting)
    }),
    Family("db_client_connection_timeouts_total", "counter", "Waits that timed out.", |pool| {
        single(pool.counters.timeouts)
    }),
    Family(
        "db_client_connection_wait_time_seconds",
        "histogram",
        "Time spent waiting. Unlike in OpenTelemetry, borrows that did not wait are left out, and so is connecting.",
        |Reading { counters: it, .. }| histogram(&WAIT_BUCKETS, &it.wait_buckets, it.waits, it.wait_seconds),
    ),
    Family(
        "db_client_connection_create_time_seconds",
        "histogram",
        "Time taken by the connects that succeeded.",
        |Reading { counters: it, .. }| {
            histogram(&CONNECT_BUCKETS, &it.connect_buckets, it.connects, it.connect_seconds)
        },
    ),
    Family("windwalker_pool_busy_connections", "gauge", "Connections being opened, checked or closed.", |pool| {
        single(pool.busy)
    }),
    Family("windwalker_pool_breaker_open", "gauge", "1 while the breaker is open.", |pool| {
        single(pool.is_breaker_open.into())
    }),
    Family("windwalker_pool_workers", "gauge", "Processes that have the pool.", |pool| single(pool.workers)),
    Family("windwalker_pool_borrows_total", "counter", "Connections lent.", |pool| single(pool.counters.borrows)),
    Family("windwalker_pool_created_total", "counter", "Connections built.", |pool| single(pool.counters.created)),
    Family("windwalker_pool_create_failures_total", "counter", "Builds that failed.", |pool| {
        single(pool.counters.create_failures)
    }),
    Family("windwalker_pool_rejected_total", "counter", "Borrows refused without a wait.", |pool| {
        single(pool.counters.rejected)
    }),
    Family(
        "windwalker_pool_leaks_total",
        "counter",
        "Borrows that outlasted leakTimeout or were never released.",
        |pool| single(pool.counters.leaks),
    ),
    Family("windwalker_pool_dropped_total", "counter", "Connections dropped, by reason.", |pool| {
        let counts = Reason::NAMES.iter().zip(pool.counters.dropped);
        counts.map(|(name, count)| labelled("", "reason", name, count)).collect()
    }),
];

#[derive(Clone, Default)]
pub struct Labels {
    pub pool: String,
    /// Only for a pool of another user's.
    pub user: Option<String>,
}

/// Pools that share their labels are added up, because a series may appear only once.
pub fn exposition(pools: &[(Labels, Reading)]) -> String {
    let mut by_name = BTreeMap::<_, Reading>::new();
    for (Labels { pool, user }, reading) in pools {
        let user = user.as_deref().map(|user| format!(",user=\"{}\"", escape(user))).unwrap_or_default();
        by_name.entry((escape(if pool.is_empty() { UNNAMED } else { pool }), user)).or_default().add(reading);
    }
    let mut text = String::new();
    for Family(name, kind, help, samples) in FAMILIES.iter().filter(|_| !pools.is_empty()) {
        text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        for ((pool, user), reading) in &by_name {
            for (suffix, labels, value) in samples(reading) {
                text += &format!("{name}{suffix}{{db_client_connection_pool_name=\"{pool}\"{user}{labels}}} {value}\n");
            }
        }
    }
    text
}

fn escape(label: &str) -> String {
    label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

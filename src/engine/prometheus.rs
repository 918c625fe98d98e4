//! Prometheus text exposition, under OpenTelemetry's names where one fits.

use std::collections::BTreeMap;

use super::{Counters, Reason};

/// One pool's figures.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub max_size: f64,
    pub min_size: f64,
    pub idle: f64,
    pub borrowed: f64,
    pub waiting: f64,
    pub counters: Counters,
}

/// A name suffix, further labels, and a value.
type Sample = (&'static str, String, f64);

struct Family {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
    samples: fn(&Reading) -> Vec<Sample>,
}

fn single(value: f64) -> Vec<Sample> {
    vec![("", String::new(), value)]
}

fn labelled(label: &str, text: &str, value: f64) -> Sample {
    ("", format!(",{label}=\"{text}\""), value)
}

const FAMILIES: [Family; 12] = [
    Family {
        name: "db_client_connection_count",
        // Prometheus keeps the suffix `_count` for summaries, and its linter rejects such a gauge.
        kind: "untyped",
        help: "Connections that are idle or in use.",
        samples: |pool| {
            let states = [("idle", pool.idle), ("used", pool.borrowed)];
            let sample = |(state, count)| labelled("db_client_connection_state", state, count);
            states.map(sample).into()
        },
    },
    Family {
        name: "db_client_connection_max",
        kind: "gauge",
        help: "The most connections that may be open.",
        samples: |pool| single(pool.max_size),
    },
    Family {
        name: "db_client_connection_idle_min",
        kind: "gauge",
        help: "The fewest connections that the pool keeps.",
        samples: |pool| single(pool.min_size),
    },
    Family {
        name: "db_client_connection_pending_requests",
        kind: "gauge",
        help: "Callers that are waiting for a connection.",
        samples: |pool| single(pool.waiting),
    },
    Family {
        name: "db_client_connection_timeouts_total",
        kind: "counter",
        help: "Waits that timed out.",
        samples: |pool| single(pool.counters.timeouts as f64),
    },
    Family {
        name: "db_client_connection_wait_time_seconds",
        kind: "summary",
        help: "Time spent waiting for a connection.",
        samples: |pool| {
            vec![
                ("_sum", String::new(), pool.counters.wait_seconds),
                ("_count", String::new(), pool.counters.waits as f64),
            ]
        },
    },
    Family {
        name: "windwalker_pool_borrows_total",
        kind: "counter",
        help: "Connections lent.",
        samples: |pool| single(pool.counters.borrows as f64),
    },
    Family {
        name: "windwalker_pool_created_total",
        kind: "counter",
        help: "Connections built.",
        samples: |pool| single(pool.counters.created as f64),
    },
    Family {
        name: "windwalker_pool_create_failures_total",
        kind: "counter",
        help: "Builds that failed.",
        samples: |pool| single(pool.counters.create_failures as f64),
    },
    Family {
        name: "windwalker_pool_rejected_total",
        kind: "counter",
        help: "Borrows refused without a wait.",
        samples: |pool| single(pool.counters.rejected as f64),
    },
    Family {
        name: "windwalker_pool_leaks_total",
        kind: "counter",
        help: "Borrows that outlasted leakTimeout or were never released.",
        samples: |pool| single(pool.counters.leaks as f64),
    },
    Family {
        name: "windwalker_pool_dropped_total",
        kind: "counter",
        help: "Connections dropped, by reason.",
        samples: |pool| {
            let counts = Reason::NAMES.iter().zip(pool.counters.dropped);
            counts.map(|(name, count)| labelled("reason", name, count as f64)).collect()
        },
    },
];

/// Pools that share a name are added up, because a series may appear only once.
pub fn exposition(pools: &[(String, Reading)]) -> String {
    let mut text = String::new();
    for family in FAMILIES.iter().filter(|_| !pools.is_empty()) {
        let Family { name, kind, help, samples } = family;
        text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");

        let mut series = BTreeMap::<_, f64>::new();
        for (pool, reading) in pools {
            for (suffix, labels, value) in samples(reading) {
                *series.entry((escape(pool), suffix, labels)).or_default() += value;
            }
        }
        for ((pool, suffix, labels), value) in series {
            let labels = format!("db_client_connection_pool_name=\"{pool}\"{labels}");
            text += &format!("{name}{suffix}{{{labels}}} {value}\n");
        }
    }
    text
}

fn escape(label: &str) -> String {
    label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

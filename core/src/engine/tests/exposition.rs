//! The text that Prometheus scrapes.

use std::collections::BTreeSet;

use super::{Ledger, for_seeds};
use crate::engine::{Counters, Labels, Reading, WAIT_BUCKETS, exposition};

const WAITS: &str = "db_client_connection_wait_time_seconds";

fn named(name: &str, idle: i64) -> (Labels, Reading) {
    (Labels { pool: name.into(), user: None }, Reading { idle, ..Reading::default() })
}

/// Each series with its labels, and its value.
fn samples(text: &str) -> Vec<(&str, f64)> {
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.rsplit_once(' ').map(|(series, value)| (series, value.parse().unwrap())).unwrap()).collect()
}

fn values(text: &str, part: &str) -> Vec<f64> {
    samples(text).into_iter().filter(|(series, _)| series.contains(part)).map(|(_, value)| value).collect()
}

#[test]
fn pools_of_one_name_are_one_series() {
    let text = exposition(&[named("a", 1), named("", 5), named("a", 2), named("default", 4)]);

    assert_eq!(values(&text, r#"name="a",db_client_connection_state="idle""#), [3.0]);
    assert_eq!(values(&text, r#"name="default",db_client_connection_state="idle""#), [9.0]);
    assert_eq!(samples(&text).iter().map(|(series, _)| series).collect::<BTreeSet<_>>().len(), samples(&text).len());
}

#[test]
fn a_name_cannot_leave_its_label() {
    let text = exposition(&[named("\\\"} 1\nforged", 0)]);

    assert_eq!(values(&text, r#"name="\\\"} 1\nforged""#).len(), samples(&exposition(&[named("plain", 0)])).len());
}

#[test]
fn each_sample_follows_the_type_of_its_family() {
    let (text, mut family, mut families) = (exposition(&[named("a", 0), named("b", 0)]), ("", ""), BTreeSet::new());
    for line in text.lines().filter(|line| !line.starts_with("# HELP ")) {
        if let Some((name, kind)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            assert!(families.insert(name) && name.ends_with("_total") == (kind == "counter"), "{line}");
            family = (name, kind);
        } else {
            let suffix = line.split('{').next().and_then(|name| name.strip_prefix(family.0));
            assert!(suffix.is_some_and(|suffix| suffix.is_empty() != (family.1 == "histogram")), "{line}");
        }
    }
    assert!(families.contains(WAITS));
    assert_eq!(exposition(&[]), "");
}

#[test]
fn each_bucket_counts_the_waits_up_to_its_bound() {
    for_seeds(100, |mut random| {
        let (mut ledgers, mut waits) = ([Ledger::default(), Ledger::default()], Vec::new());
        for _ in 0..random.usize(..60) {
            let seconds = WAIT_BUCKETS[random.usize(..WAIT_BUCKETS.len())] * [0.9, 1.0, 1.1][random.usize(..3)];
            let ledger = &mut ledgers[random.usize(..2)];
            ledger.counters_mut().waits += 1;
            ledger.counters_mut().end_wait(seconds);
            waits.push(seconds);
        }
        let pools = ledgers.map(|it| (Labels::default(), Reading { counters: *it.counters(), ..Reading::default() }));
        let text = exposition(&pools);

        for bound in WAIT_BUCKETS {
            let within = waits.iter().filter(|seconds| **seconds <= bound).count();
            assert_eq!(values(&text, &format!("le=\"{bound}\""))[0], within as f64);
        }
        assert_eq!(values(&text, "le=\"+Inf\""), [waits.len() as f64, 0.0]);
        assert_eq!(values(&text, &format!("{WAITS}_count")), [waits.len() as f64]);
        assert!((values(&text, &format!("{WAITS}_sum"))[0] - waits.iter().sum::<f64>()).abs() < 1e-9);
    });
}

#[test]
fn buckets_that_were_read_later_than_the_count_never_pass_it() {
    let (name, mut reading) = named("a", 0);
    reading.counters.waits = 3;
    reading.counters.wait_buckets.fill(i64::MAX);

    assert_eq!(values(&exposition(&[(name, reading)]), &format!("{WAITS}_bucket")), [3.0; WAIT_BUCKETS.len() + 1]);
}

#[test]
fn every_counter_has_a_word_of_its_own_in_the_hosts_file() {
    let numbers: Vec<_> = Counters::default().counts_mut().map(|(number, _)| number).collect();

    assert_eq!(numbers.iter().collect::<BTreeSet<_>>().len(), numbers.len());
    // They begin at word 16 of 64, and the last word stays zero.
    assert!(numbers.iter().all(|number| 16 + number < 63));
}

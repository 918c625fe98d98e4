//! PHP's error log, for what has nowhere else to go.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::engine::{Nanos, SECOND};
use crate::os::clock;
use crate::zend::write_to_error_log;

/// Of each kind of message, a process writes this many in a period.
const MOST_LINES: u32 = 10;
const PERIOD: Nanos = 60 * SECOND;

/// For each kind: when its period ends, and how many messages have come in that.
static PERIODS: Mutex<BTreeMap<String, (Nanos, u32)>> = Mutex::new(BTreeMap::new());

/// A message's kind is its words up to the first that is not the pool's own.
pub fn write(message: &str) {
    let kind = message.split(|it: char| !it.is_ascii_alphabetic() && it != ' ').next().unwrap_or_default();
    let (now, mut periods) = (clock::monotonic(), PERIODS.lock());
    let (ends, count) = periods.entry(kind.into()).or_default();
    if now >= *ends {
        (*ends, *count) = (now + PERIOD, 0);
    }
    *count = count.saturating_add(1);
    let ending = match *count {
        ..MOST_LINES => "",
        MOST_LINES => " More of this kind are left out for up to a minute.",
        _ => return,
    };
    drop(periods);
    // A driver's message must not pass for further lines of the log.
    let escaped = |it: char| if it.is_control() { it.escape_default().collect() } else { it.to_string() };
    write_to_error_log(&format!("windwalker_pool: {}{ending}", message.chars().map(escaped).collect::<String>()));
}

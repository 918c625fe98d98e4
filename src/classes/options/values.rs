//! From a value as configuration gives it to the one that an option takes.

use std::ops::RangeInclusive;

use super::{BORROW_TRACE_DEPTH, HEARTBEAT, LIFETIME_JITTER, PING_AFTER, WAIT_TIMEOUT};
use crate::classes::enums::{self, Heartbeat};
use crate::zend::declare::{Property, TYPE_ERROR, VALUE_ERROR};
use crate::zend::{Enum, Outcome, Thrown, Value};

pub const MAX_TRACE_DEPTH: i64 = 64;

pub fn coerce(option: &Property, value: Value) -> Outcome<Value> {
    let accepts = option.holds;
    if accepts.admits(&value) {
        return Ok(value);
    }
    let Some(word) = spelling(&value) else {
        return Err(wrong_type(option, &value));
    };
    let number = word.parse::<f64>().ok();
    let whole = word.parse::<i64>().ok().or_else(|| number.and_then(exact_int));
    let readings = [
        whole.map(Value::from),
        number.map(Value::from),
        switch(&word).map(Value::from),
        heartbeat(&word).map(|case| case.object().into()),
        Some(word.as_str().into()),
    ];
    let fitting = readings.into_iter().flatten().find(|reading| accepts.admits(reading));
    fitting.ok_or_else(|| wrong_type(option, &value))
}

/// Strings and numbers only: `false` is what `getenv()` gives for a missing variable.
fn spelling(value: &Value) -> Option<String> {
    let text = value.as_text().map(|text| text.to_string().trim().to_owned());
    text.or_else(|| value.as_int().map(|int| int.to_string()))
        .or_else(|| value.as_number().map(|float| float.to_string()))
}

fn exact_int(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then_some(number as i64)
}

fn switch(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Some(true),
        "" | "0" | "false" | "off" | "no" => Some(false),
        _ => None,
    }
}

fn heartbeat(word: &str) -> Option<Heartbeat> {
    let mut cases = enums::HEARTBEAT.cases.iter().zip(Heartbeat::CASES);
    let named = cases.find(|(name, _)| name.to_bytes().eq_ignore_ascii_case(word.as_bytes()));
    named.map(|(_, case)| case)
}

fn wrong_type(option: &Property, value: &Value) -> Thrown {
    let name = option.name.to_string_lossy();
    let expected = match option.name == HEARTBEAT.name {
        true => format!("{}, or \"none\", \"lazy\" or \"intervals\"", option.holds),
        false => option.holds.to_string(),
    };
    let given = match spelling(value) {
        Some(word) => format!("{} {word:?}", value.type_name()),
        None => value.type_name(),
    };
    TYPE_ERROR.throw(format_args!("Pool option {name} must be of type {expected}, {given} given"))
}

/// A value that is no number passes: the property's type is what refuses it.
#[inline(always)]
pub fn check_range(option: &Property, value: &Value) -> Outcome {
    let is = |other: &Property| std::ptr::eq(option, other);
    let (range, expected) = if is(&WAIT_TIMEOUT) {
        (f64::NEG_INFINITY..=f64::INFINITY, "a number")
    } else if is(&PING_AFTER) {
        (0.0..=f64::INFINITY, "0 or more")
    } else if is(&LIFETIME_JITTER) {
        (0.0..=1.0, "between 0 and 1")
    } else if is(&BORROW_TRACE_DEPTH) {
        (0.0..=MAX_TRACE_DEPTH as f64, "between 0 and 64")
    } else {
        return Ok(());
    };
    require_within(option, value, range, expected)
}

#[inline(always)]
fn require_within(option: &Property, value: &Value, range: RangeInclusive<f64>, expected: &str) -> Outcome {
    match value.as_number().or_else(|| spelling(value)?.parse().ok()) {
        Some(number) if !range.contains(&number) => Err(out_of_range(option, expected, number)),
        _ => Ok(()),
    }
}

#[cold]
fn out_of_range(option: &Property, expected: &str, number: f64) -> Thrown {
    let name = option.name.to_string_lossy();
    VALUE_ERROR.throw(format_args!("Pool option {name} must be {expected}, {number} given"))
}

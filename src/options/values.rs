//! From a value as configuration gives it to the one that an option takes.

use std::ops::RangeInclusive;

use super::*;
use crate::engine::host::MAX_LIMIT;
use crate::zend::{Plain, Thrown, call_function};

pub const MAX_TRACE_DEPTH: i64 = 64;

/// Options that 0 turns off. People write -1 for these too.
static AMOUNTS: &[(&Setting, RangeInclusive<f64>, &str)] = &[
    (&PING_AFTER, 0.0..=f64::INFINITY, "0 or more"),
    (&LIFETIME_JITTER, 0.0..=1.0, "between 0 and 1"),
    (&BORROW_TRACE_DEPTH, 0.0..=MAX_TRACE_DEPTH as f64, "between 0 and 64"),
    (&BREAKER_THRESHOLD, 0.0..=f64::INFINITY, "0 or more"),
    (&OUTAGE_GRACE, 0.0..=f64::INFINITY, "0 or more"),
];

fn is(option: &Setting, other: &Setting) -> bool {
    std::ptr::eq(option, other)
}

fn is_amount(option: &Setting) -> bool {
    AMOUNTS.iter().any(|(other, ..)| is(option, other))
}

/// Whether -1 turns it off.
fn is_limit(option: &Setting) -> bool {
    matches!(option.initial, Int(-1)) || is(option, &IDLE_TIMEOUT) || is(option, &CLOSE_TIMEOUT)
}

/// `typed` is the key as it was given.
pub fn coerce(option: &Setting, typed: &Text, value: Value) -> Outcome<Value> {
    if option.holds.admits(&Value::NULL) && !option.holds.admits(&value) {
        return as_closure(option, typed, value);
    }
    let coerced = read(option, &value).ok_or_else(|| wrong_type(option, typed, &value))?;
    check_range_of(option, Some(typed), &coerced).map(|()| minus_one_as_zero(option, coerced))
}

/// For the options that take a callback.
fn as_closure(option: &Setting, typed: &Text, value: Value) -> Outcome<Value> {
    if spelling(&value).is_some_and(|word| switch(&word) == Some(false)) {
        return Ok(Value::NULL);
    }
    match call_function(c"is_callable", std::slice::from_ref(&value))?.as_bool() {
        Some(true) => CLOSURE.call_named(c"fromcallable", &[value]),
        _ => Err(wrong_type(option, typed, &value)),
    }
}

pub fn minus_one_as_zero(option: &Setting, value: Value) -> Value {
    match value.as_number() == Some(-1.0) && is_amount(option) {
        true if option.holds.admits(&0.into()) => 0.into(),
        true => 0.0.into(),
        false => value,
    }
}

/// A space that nobody sees would keep a pool from its namesakes on the host. A name need not be UTF-8.
pub fn trimmed(name: &Text) -> Text {
    let bytes = name.as_bytes();
    let first = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let bytes = &bytes[first.len() - first.trim_start_matches(keys::is_padding).len()..];
    let last = bytes.utf8_chunks().last().filter(|chunk| chunk.invalid().is_empty()).map_or("", |chunk| chunk.valid());
    Text::new(&bytes[..bytes.len() - (last.len() - last.trim_end_matches(keys::is_padding).len())])
}

fn read(option: &Setting, value: &Value) -> Option<Value> {
    if let Some(name) = value.as_text().filter(|_| is(option, &NAME)) {
        return Some(trimmed(name).into());
    }
    if option.holds.admits(value) {
        return Some(value.clone());
    }
    // A typed ini file gives `false` for `none`, as `getenv()` does for a missing variable.
    let is_none = is(option, &HEARTBEAT) && value.as_bool() == Some(false);
    let word = spelling(value).or(is_none.then(String::new))?;
    let number = word.parse::<f64>().ok();
    let whole = word.parse::<i64>().ok().or_else(|| number.and_then(exact_int));
    let is_off = switch(&word) == Some(false);
    let can_be_off = is_amount(option) || is_limit(option);
    let readings = [
        whole.map(Value::from),
        number.map(Value::from),
        (is_off && can_be_off).then(|| (-1).into()),
        (is_off && can_be_off).then(|| (-1.0).into()),
        switch(&word).map(Value::from),
        heartbeat(&word).or(is_off.then_some(Heartbeat::None)).map(|case| case.object().into()),
        Some(word.as_str().into()),
    ];
    readings.into_iter().flatten().find(|reading| option.holds.admits(reading))
}

/// Strings and numbers only: `false` is what `getenv()` gives for a missing variable.
fn spelling(value: &Value) -> Option<String> {
    let text = value.as_text().map(|text| text.to_string().trim_matches(keys::is_padding).to_owned());
    text.or_else(|| value.as_int().map(|int| int.to_string()))
        .or_else(|| value.as_number().map(|float| float.to_string()))
}

fn exact_int(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then_some(number as i64)
}

/// An ini file turns `none`, `off`, `no`, `null` and `false` into an empty string.
fn switch(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Some(true),
        "" | "0" | "-1" | "false" | "off" | "no" | "none" | "null" => Some(false),
        _ => None,
    }
}

fn heartbeat(word: &str) -> Option<Heartbeat> {
    let mut cases = enums::HEARTBEAT.cases.iter().zip(Heartbeat::CASES);
    let named = cases.find(|(name, _)| name.to_bytes().eq_ignore_ascii_case(word.as_bytes()));
    named.map(|(_, case)| case)
}

/// Quotes the key, if that is not the option's own name.
fn described(option: &Setting, typed: Option<&Text>) -> String {
    let name = option.name.to_string_lossy();
    match typed.map(Text::to_string).filter(|typed| *typed != name) {
        Some(typed) => format!(" for the key \"{}\"", typed.escape_debug()),
        None => String::new(),
    }
}

fn wrong_type(option: &Setting, typed: &Text, value: &Value) -> Thrown {
    let (name, key) = (option.name.to_string_lossy(), described(option, Some(typed)));
    let expected = match is(option, &HEARTBEAT) {
        true => format!("{}, or \"none\", \"lazy\" or \"intervals\"", option.holds),
        false if option.holds.admits(&Value::NULL) => "?callable".into(),
        false => option.holds.to_string(),
    };
    let given = match spelling(value) {
        Some(word) => format!("{} {word:?}", value.type_name()),
        None => value.type_name(),
    };
    TYPE_ERROR.throw(format_args!("Pool option {name} must be of type {expected}, {given} given{key}"))
}

/// A value that is no number passes: the property's type is what refuses it.
pub fn check_range(option: &Setting, value: &Value) -> Outcome {
    // Most options are ints, and no range leaves out these.
    if matches!(value.as_int(), Some(-1..=1)) { Ok(()) } else { check_range_of(option, None, value) }
}

fn check_range_of(option: &Setting, typed: Option<&Text>, value: &Value) -> Outcome {
    let Some(number) = value.as_number().or_else(|| spelling(value)?.parse().ok()) else {
        return Ok(());
    };
    let expected = match AMOUNTS.iter().find(|(other, ..)| is(option, other)) {
        Some((_, range, expected)) if !range.contains(&number) && number != -1.0 => expected,
        None if is(option, &HOST_MAX_SIZE) && number > MAX_LIMIT as f64 => "at most 65535",
        None if number.is_nan() && option.holds.admits(&0.5.into()) => "a number",
        _ => return Ok(()),
    };
    let (name, key) = (option.name.to_string_lossy(), described(option, typed));
    Err(VALUE_ERROR.throw(format_args!("Pool option {name} must be {expected}, {number} given{key}")))
}

impl Options {
    /// For values that came by way of a reference or `unserialize()`, which no write check sees.
    pub fn check_ranges(&self) -> Outcome {
        let ranged = AMOUNTS.iter().map(|(option, ..)| *option).chain([&WAIT_TIMEOUT, &DRIVER_TIMEOUT, &HOST_MAX_SIZE]);
        ranged.into_iter().try_for_each(|option| {
            // Every option allows these, and they are what nearly all hold.
            let is_default = |it: &Plain<OptionsData>| matches!(it.number(option), Some(-1.0 | 0.0 | 1.0));
            if Plain::of(self, []).is_some_and(is_default) {
                Ok(())
            } else {
                check_range(option, &self.get_or_null(option)?)
            }
        })
    }
}

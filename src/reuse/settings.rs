//! The php.ini settings of reuse.

use std::ffi::CStr;
use std::rc::Rc;

use ext_php_rs::zend::IniEntryDef;
use windwalker_pool_core::reuse::Limits;

use crate::engine::host::MAX_LIMIT;
use crate::engine::{NEVER, Nanos, deadline_after};
use crate::session::{Dialect, Terms};
use crate::zend::module::{configured_keys, original_setting, setting, system_setting};
use crate::zend::request;

const PREFIX: &str = "windwalker_pool.";
pub const FOLDER: &CStr = c"windwalker_pool.host_dir";
pub const REUSE: &CStr = c"windwalker_pool.reuse";
const PIPELINE: &CStr = c"windwalker_pool.pipeline";
const HOST_MAX_SIZE: &CStr = c"windwalker_pool.reuse.host_max_size";
const POOLER: &CStr = c"windwalker_pool.reuse.pooler";
const KEEP_CUSTOM_SETTINGS: &CStr = c"windwalker_pool.reuse.keep_custom_settings";

/// Each with its default.
type Time = (&'static CStr, &'static CStr);
const WAIT_TIMEOUT: Time = (c"windwalker_pool.reuse.wait_timeout", c"30");
const IDLE_TIMEOUT: Time = (c"windwalker_pool.reuse.idle_timeout", c"3");
const MAX_LIFETIME: Time = (c"windwalker_pool.reuse.max_lifetime", c"10");

const WITH_DEFAULTS: [(&CStr, &CStr); 8] = [
    (PIPELINE, c"on"),
    (REUSE, c"off"),
    (HOST_MAX_SIZE, c""),
    WAIT_TIMEOUT,
    IDLE_TIMEOUT,
    MAX_LIFETIME,
    (POOLER, c""),
    (KEEP_CUSTOM_SETTINGS, c"off"),
];

pub const DEFINITIONS: [IniEntryDef; WITH_DEFAULTS.len()] = {
    let (mut definitions, mut index) = ([const { IniEntryDef::end() }; _], 0);
    while index < WITH_DEFAULTS.len() {
        definitions[index] = system_setting(WITH_DEFAULTS[index].0, WITH_DEFAULTS[index].1);
        index += 1;
    }
    definitions
};

#[derive(Clone, Copy)]
pub struct Settings {
    /// By [`Dialect`]. `None` stands for those that this PHP has.
    pub named: Option<[bool; Dialect::ALL.len()]>,
    pub limits: Limits,
    pub terms: Terms,
}

/// A script cannot change them, so they are read once in a request.
struct OfRequest(Option<Settings>);

impl Default for OfRequest {
    fn default() -> Self {
        Self(Settings::read().ok().flatten())
    }
}

/// `None` if reuse is off, or a setting is wrong.
pub fn current() -> Option<Settings> {
    let settings: Rc<OfRequest> = request::local();
    settings.0
}

impl Settings {
    /// `None` if reuse is off. The error names the setting.
    pub fn read() -> Result<Option<Self>, String> {
        let value = text(REUSE);
        let named = match switch(&value) {
            Some(false) => return Ok(None),
            Some(true) => None,
            None => Some(dialects_in(&value).ok_or_else(|| complaint(REUSE, "off, on, pgsql, mysql or pgsql,mysql"))?),
        };
        let limits = read_limits()?;
        let terms = Terms {
            is_reused: true,
            keeps_custom_settings: read_switch(KEEP_CUSTOM_SETTINGS)?,
            needs_headroom: limits.host_max_size == 0,
            trusts_pooler: match text(POOLER).as_str() {
                "transaction" => true,
                other if other == "session" || switch(other) == Some(false) => false,
                _ => return Err(complaint(POOLER, "transaction or off")),
            },
        };
        Ok(Some(Self { named, limits, terms }))
    }

    pub fn has(&self, dialect: Dialect) -> bool {
        self.named.is_none_or(|named| named[dialect as usize])
    }
}

fn dialects_in(list: &str) -> Option<[bool; Dialect::ALL.len()]> {
    let names: Vec<_> = list.split([',', ' ']).filter(|name| !name.is_empty()).collect();
    let is_known = |name: &&str| Dialect::ALL.iter().any(|dialect| dialect.name() == *name);
    names.iter().all(is_known).then(|| Dialect::ALL.map(|dialect| names.contains(&dialect.name())))
}

fn read_limits() -> Result<Limits, String> {
    let host_max_size = match text(HOST_MAX_SIZE).as_str() {
        "" | "none" | "off" | "-1" => Some(0),
        number => number.parse().ok().filter(|number| (0..=MAX_LIMIT).contains(number)),
    };
    let default = |(_, default): Time| duration(&default.to_string_lossy());
    let read = |time: Time| if is_blank(time.0) { default(time) } else { duration(&text(time.0)) };
    let or_complain = |value: Option<_>, time: Time, wanted| value.ok_or_else(|| complaint(time.0, wanted));
    let wait_timeout = read(WAIT_TIMEOUT).and_then(|time| if time == 0 { default(WAIT_TIMEOUT) } else { Some(time) });
    let idle_timeout = read(IDLE_TIMEOUT).map(|time| if time == 0 { NEVER } else { time });
    let max_lifetime = read(MAX_LIFETIME).filter(|time| (1..NEVER).contains(time));
    Ok(Limits {
        host_max_size: host_max_size.ok_or_else(|| complaint(HOST_MAX_SIZE, "a whole number from -1 to 65535"))?,
        wait_timeout: or_complain(wait_timeout, WAIT_TIMEOUT, "a number of seconds, or -1")?,
        idle_timeout: or_complain(idle_timeout, IDLE_TIMEOUT, "a number of seconds, or -1")?,
        max_lifetime: or_complain(max_lifetime, MAX_LIFETIME, "a number of seconds above 0")?,
    })
}

/// php.ini gives a blank for `off` and `none`. A pool of PHP-FPM, or quotes, can pass the words on.
fn is_blank(name: &CStr) -> bool {
    matches!(text(name).as_str(), "" | "off" | "none")
}

pub fn warnings_of_blank_times() -> impl Iterator<Item = String> {
    [WAIT_TIMEOUT, IDLE_TIMEOUT, MAX_LIFETIME].into_iter().filter(|(name, _)| is_blank(name)).map(|(name, default)| {
        format!(
            "{} is blank, off or none, so its default of {} s holds.",
            name.to_string_lossy(),
            default.to_string_lossy()
        )
    })
}

/// PHP says nothing of a key that no extension knows.
pub fn warnings_of_unknown_keys() -> Vec<String> {
    let known: Vec<_> =
        WITH_DEFAULTS.iter().map(|(name, _)| *name).chain([FOLDER]).map(CStr::to_string_lossy).collect();
    let last_word = |key: &str| key.rsplit('.').next().unwrap_or_default().replace(['_', '-'], "");
    let mut warnings = Vec::new();
    for key in configured_keys() {
        let key = String::from_utf8_lossy(&key);
        let lower: String = key.chars().take(100).collect::<String>().to_ascii_lowercase();
        if lower.starts_with(PREFIX) && !known.contains(&key) {
            let distance = |name: &&_| {
                (
                    last_word(name) != last_word(&lower),
                    strsim::osa_distance(&last_word(name), &last_word(&lower)).min(strsim::osa_distance(name, &lower)),
                )
            };
            let nearest = known.iter().map(|name| &**name).min_by_key(distance).expect("there are some");
            warnings.push(format!("The setting {key:?} is unknown, and is ignored. Did you mean {nearest}?"));
        }
    }
    warnings
}

/// Whether the round trips of prepared statements are saved, under reuse and in ready-made pools. The error names the setting.
pub fn pipelines() -> Result<bool, String> {
    read_switch(PIPELINE)
}

/// A script's `ini_set()` must not take its worker out from under the limit.
pub fn folder() -> Vec<u8> {
    original_setting(FOLDER)
}

fn text(name: &CStr) -> String {
    String::from_utf8_lossy(&setting(name)).trim().to_ascii_lowercase()
}

fn switch(text: &str) -> Option<bool> {
    match text {
        "" | "0" | "off" | "no" | "false" | "none" => Some(false),
        "1" | "on" | "yes" | "true" => Some(true),
        _ => None,
    }
}

fn read_switch(name: &CStr) -> Result<bool, String> {
    switch(&text(name)).ok_or_else(|| complaint(name, "on or off"))
}

fn complaint(name: &CStr, wanted: &str) -> String {
    format!("{} must be {wanted}, {:?} given", name.to_string_lossy(), String::from_utf8_lossy(&setting(name)))
}

/// Seconds, or a number with a unit as in PHP-FPM's own settings.
fn duration(text: &str) -> Option<Nanos> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "ms" => 0.001,
        "" | "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => return None,
    };
    match number.trim().parse::<f64>().ok()? {
        -1.0 => Some(NEVER),
        0.0 => Some(0),
        amount => (amount > 0.0).then(|| deadline_after(amount * unit, || 0)),
    }
}

//! The php.ini settings of reuse.

use std::ffi::CStr;

use ext_php_rs::zend::IniEntryDef;

use crate::engine::host::MAX_LIMIT;
use crate::engine::{NEVER, Nanos, SECOND, deadline_after};
use crate::zend::module::{original_setting, setting, system_setting};

pub const FOLDER: &CStr = c"windwalker_pool.host_dir";
pub const REUSE: &CStr = c"windwalker_pool.reuse";
const HOST_MAX_SIZE: &CStr = c"windwalker_pool.reuse.host_max_size";
const WAIT_TIMEOUT: &CStr = c"windwalker_pool.reuse.wait_timeout";
const IDLE_TIMEOUT: &CStr = c"windwalker_pool.reuse.idle_timeout";
const MAX_LIFETIME: &CStr = c"windwalker_pool.reuse.max_lifetime";

pub const DEFINITIONS: [IniEntryDef; 5] = [
    system_setting(REUSE, c"off"),
    system_setting(HOST_MAX_SIZE, c""),
    system_setting(WAIT_TIMEOUT, c"30"),
    system_setting(IDLE_TIMEOUT, c"60"),
    system_setting(MAX_LIFETIME, c"300"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Driver {
    Postgres,
    Mysql,
}

impl Driver {
    pub const ALL: [Self; 2] = [Self::Postgres, Self::Mysql];

    pub fn name(self) -> &'static str {
        ["pgsql", "mysql"][self as usize]
    }
}

/// The drivers that `windwalker_pool.reuse` asks for.
pub enum Choice {
    Named(Vec<Driver>),
    /// Those that this PHP has.
    All,
}

impl Choice {
    /// `None` if reuse is off. The error names the setting.
    pub fn read() -> Result<Option<Self>, String> {
        let value = text(REUSE);
        let find = |name| Driver::ALL.into_iter().find(|driver| driver.name() == name);
        let names = value.split([',', ' ']).filter(|name| !name.is_empty());
        match value.as_str() {
            "" | "0" | "off" | "no" | "false" | "none" => Ok(None),
            "1" | "on" | "yes" | "true" => Ok(Some(Self::All)),
            _ => match names.map(find).collect() {
                Some(drivers) => Ok(Some(Self::Named(drivers))),
                None => Err(complaint(REUSE, "off, on, pgsql, mysql or pgsql,mysql")),
            },
        }
    }

    pub fn has(&self, driver: Driver) -> bool {
        !matches!(self, Self::Named(drivers) if !drivers.contains(&driver))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Limits {
    /// Zero is none.
    pub host_max_size: i64,
    pub wait_timeout: Nanos,
    pub idle_timeout: Nanos,
    pub max_lifetime: Nanos,
}

impl Limits {
    /// The error names the setting.
    pub fn read() -> Result<Self, String> {
        let host_max_size = match text(HOST_MAX_SIZE).as_str() {
            "" | "none" | "off" => Some(0),
            number => number.parse().ok().filter(|number| (0..=MAX_LIMIT).contains(number)),
        };
        let seconds = |name, for_zero| match duration(&text(name)) {
            Some(0) => Ok(for_zero),
            time => time.ok_or_else(|| complaint(name, "a number of seconds")),
        };
        let max_lifetime = duration(&text(MAX_LIFETIME)).filter(|time| (1..NEVER).contains(time));
        Ok(Self {
            host_max_size: host_max_size.ok_or_else(|| complaint(HOST_MAX_SIZE, "a whole number from 0 to 65535"))?,
            // As in a pool, no wait for a place goes on for ever.
            wait_timeout: seconds(WAIT_TIMEOUT, 30 * SECOND)?,
            idle_timeout: seconds(IDLE_TIMEOUT, NEVER)?,
            max_lifetime: max_lifetime.ok_or_else(|| complaint(MAX_LIFETIME, "a number of seconds above 0"))?,
        })
    }
}

/// A script's `ini_set()` must not take its worker out from under the limit.
pub fn folder() -> Vec<u8> {
    original_setting(FOLDER)
}

fn text(name: &CStr) -> String {
    String::from_utf8_lossy(&setting(name)).trim().to_ascii_lowercase()
}

fn complaint(name: &CStr, wanted: &str) -> String {
    format!("{} must be {wanted}, {:?} given", name.to_string_lossy(), String::from_utf8_lossy(&setting(name)))
}

/// Seconds, or a number with a unit as in PHP-FPM's own settings. PHP reads `off` and `none` as nothing.
fn duration(text: &str) -> Option<Nanos> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "ms" => 0.001,
        "" | "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => return None,
    };
    let seconds = if text.is_empty() { 0.0 } else { number.trim().parse::<f64>().ok()? * unit };
    (seconds >= 0.0).then(|| if seconds == 0.0 { 0 } else { deadline_after(seconds, || 0) })
}

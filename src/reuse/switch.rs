//! Turns reuse on for a driver, or says why it cannot.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::settings::{Choice, Driver, Limits, REUSE};
use super::worker;
use crate::error_log;
use crate::zend::module::{address_in, take_change_of_settings, warn_at_start_up};

static HOOKS: [OnceLock<Result<(), String>>; Driver::ALL.len()] = [const { OnceLock::new() }; Driver::ALL.len()];
static LAST_COMPLAINT: Mutex<String> = Mutex::new(String::new());

fn install(driver: Driver) -> Result<(), String> {
    let install = || match driver {
        #[cfg(pdo)]
        Driver::Postgres => super::postgres::install(),
        #[cfg(all(pdo, mysqlnd))]
        Driver::Mysql => super::mysql::install(),
        #[allow(unreachable_patterns)]
        _ => Err("windwalker_pool was built without PHP's headers for its driver".into()),
    };
    HOOKS[driver as usize].get_or_init(install).clone()
}

/// What this PHP lacks.
fn find_driver(driver: Driver) -> Result<(), String> {
    let has = |extension| address_in(extension).is_some();
    match driver {
        Driver::Postgres if !has("pdo_pgsql") => Err("pdo_pgsql is not loaded".into()),
        Driver::Mysql if !has("pdo_mysql") && !has("mysqli") => Err("neither pdo_mysql nor mysqli is loaded".into()),
        Driver::Mysql if !has("mysqlnd") => Err("its driver does not use mysqlnd".into()),
        _ => Ok(()),
    }
}

/// What keeps the settings from being obeyed. `prepare` is called for each driver that they ask for.
fn complaint(prepare: fn(Driver) -> Result<(), String>) -> Option<String> {
    let choice = match Choice::read().and_then(|choice| choice.map(|it| Limits::read().map(|_| it)).transpose()) {
        Ok(choice) => choice?,
        Err(fault) => return Some(format!("{fault}. Reuse is off.")),
    };
    let has_any = Driver::ALL.into_iter().any(|driver| find_driver(driver).is_ok());
    let fault_of = |driver: Driver| match find_driver(driver) {
        Err(_) if has_any && matches!(choice, Choice::All) => None,
        found => found.and_then(|()| prepare(driver)).err().map(|cause| format!("{}, because {cause}", driver.name())),
    };
    let faults: Vec<_> = Driver::ALL.into_iter().filter(|driver| choice.has(*driver)).filter_map(fault_of).collect();
    (!faults.is_empty()).then(|| format!("{} cannot work for {}.", REUSE.to_string_lossy(), faults.join(", nor for ")))
}

/// mysqlnd may not have started yet, so its hooks wait for the first request.
pub fn check_settings() {
    if let Some(complaint) = complaint(|driver| if driver == Driver::Postgres { install(driver) } else { Ok(()) }) {
        warn_at_start_up(&complaint);
        *LAST_COMPLAINT.lock() = complaint;
    }
}

/// A pool of PHP-FPM brings its own settings after the start-up.
pub fn begin_request() {
    if take_change_of_settings()
        && let Some(complaint) = complaint(install)
        && std::mem::replace(&mut *LAST_COMPLAINT.lock(), complaint.clone()) != complaint
    {
        error_log::write(&complaint);
    }
}

fn is_in_use() -> bool {
    HOOKS.iter().any(|hooks| hooks.get().is_some())
}

pub fn end_request() {
    if is_in_use() {
        worker::end_request();
    }
}

pub fn end_process() {
    if is_in_use() {
        worker::end_process();
    }
}

/// The rows for `phpinfo()`.
pub fn status() -> impl Iterator<Item = (String, String)> {
    let status = |driver| match Choice::read()? {
        Some(choice) if choice.has(driver) => {
            Limits::read().and_then(|_| find_driver(driver)).and_then(|()| install(driver)).map(|()| "on")
        }
        _ => Ok("off"),
    };
    let row = move |driver: Driver| {
        let status = status(driver).map_or_else(|cause: String| format!("off, because {cause}"), String::from);
        (format!("Reuse for {}", driver.name()), status)
    };
    Driver::ALL.into_iter().map(row)
}

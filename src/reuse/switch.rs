//! Turns reuse on for a driver, or says why it cannot.

use std::sync::OnceLock;

use parking_lot::Mutex;
use windwalker_pool_core::reuse as parking;

use super::settings::{self, REUSE, Settings};
use crate::error_log;
use crate::host::board::{self, Board};
use crate::session::Dialect;
use crate::zend::below::ON_ADMINISTRATION;
use crate::zend::module::{PhpThread, address_in, is_under_fpm, take_change_of_settings, warn_at_start_up};

static HOOKS: [OnceLock<Result<(), String>>; Dialect::ALL.len()] = [const { OnceLock::new() }; Dialect::ALL.len()];
static LAST_WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn install(dialect: Dialect) -> Result<(), String> {
    let install = || match dialect {
        Dialect::Postgres => super::postgres::install(),
        #[cfg(mysqlnd)]
        Dialect::Mysql => super::mysql::install(),
        #[cfg(not(mysqlnd))]
        Dialect::Mysql => Err("windwalker_pool was built without PHP's headers for mysqlnd".into()),
    };
    ON_ADMINISTRATION.get_or_init(|| outdate_sessions);
    HOOKS[dialect as usize].get_or_init(install).clone()
}

/// The server may be one that other workers know by another name, so this goes for all of its kind.
fn outdate_sessions(dialect: Dialect) {
    if let Some(Ok(board)) = settings::current().map(|_| Board::of(&settings::folder())) {
        board.note_change(dialect);
    }
}

/// What this PHP lacks.
fn find_driver(dialect: Dialect) -> Result<(), String> {
    let has = |extension| address_in(extension).is_some();
    match dialect {
        Dialect::Postgres if !has("pdo_pgsql") && !has("pgsql") => Err("neither pdo_pgsql nor pgsql is loaded".into()),
        Dialect::Mysql if !has("pdo_mysql") && !has("mysqli") => Err("neither pdo_mysql nor mysqli is loaded".into()),
        Dialect::Mysql if !has("mysqlnd") => Err("its driver does not use mysqlnd".into()),
        _ => Ok(()),
    }
}

/// What keeps the settings from being obeyed as they stand. It also turns reuse on for the drivers that they ask for.
fn warnings(is_in_request: bool) -> Vec<String> {
    let settings = match Settings::read() {
        Ok(Some(settings)) => settings,
        Ok(None) => return Vec::new(),
        Err(fault) => return vec![format!("{fault}. Reuse is off.")],
    };
    let has_any = Dialect::ALL.into_iter().any(|dialect| find_driver(dialect).is_ok());
    let fault_of = |dialect: Dialect| {
        let installed = match find_driver(dialect) {
            Err(_) if has_any && settings.named.is_none() => Ok(()),
            // mysqlnd may not have started yet.
            Ok(()) if dialect == Dialect::Mysql && !is_in_request => Ok(()),
            found => found.and_then(|()| install(dialect)),
        };
        installed.err().map(|cause| format!("{}, because {cause}", dialect.name()))
    };
    let faults: Vec<_> =
        Dialect::ALL.into_iter().filter(|dialect| settings.has(*dialect)).filter_map(fault_of).collect();
    let mut warnings: Vec<_> = settings::warnings_of_blank_times().collect();
    if !faults.is_empty() {
        warnings.push(format!("{} cannot work for {}.", REUSE.to_string_lossy(), faults.join(", nor for ")));
    }
    let fault_of_folder = board::fault_of_folder(&settings::folder(), is_in_request);
    warnings.extend(fault_of_folder.map(|fault| format!("Sessions are not reused. {fault}")));
    warnings
}

pub fn check_settings() {
    let warnings = warnings(false);
    let of_pipeline = settings::pipelines().err().map(|fault| format!("{fault}. It is off."));
    for warning in settings::warnings_of_unknown_keys().iter().chain(&of_pipeline).chain(&warnings) {
        warn_at_start_up(warning);
    }
    *LAST_WARNINGS.lock() = warnings;
}

/// A pool of PHP-FPM brings its own settings after the start-up.
pub fn begin_request() {
    parking::begin_request();
    if take_change_of_settings() {
        let warnings = warnings(true);
        let earlier = std::mem::replace(&mut *LAST_WARNINGS.lock(), warnings.clone());
        for warning in warnings.iter().filter(|warning| !earlier.contains(warning)) {
            error_log::write(warning);
        }
    }
}

fn is_in_use() -> bool {
    HOOKS.iter().any(|hooks| hooks.get().is_some())
}

pub fn end_request(thread: PhpThread) {
    if is_in_use() {
        parking::end_request(is_under_fpm());
        free_dropped_streams(thread);
    }
}

pub fn end_process(thread: PhpThread) {
    if is_in_use() {
        parking::end_process();
        free_dropped_streams(thread);
    }
}

/// The background thread cannot free what is PHP's.
fn free_dropped_streams(_thread: PhpThread) {
    #[cfg(mysqlnd)]
    crate::zend::below::mysqlnd::free_dropped_streams(_thread);
}

/// The rows for `phpinfo()`.
pub fn status() -> impl Iterator<Item = (String, String)> {
    let status = |dialect| {
        if !Settings::read()?.is_some_and(|settings| settings.has(dialect)) {
            return Ok("off");
        }
        find_driver(dialect).and_then(|()| install(dialect))?;
        board::fault_of_folder(&settings::folder(), true)
            .map_or(Ok("on"), |fault| Err(format!("of its folder. {fault}")))
    };
    let row = move |dialect: Dialect| {
        let status = status(dialect).map_or_else(|cause: String| format!("off, because {cause}"), String::from);
        (format!("Reuse for {}", dialect.name()), status)
    };
    Dialect::ALL.into_iter().map(row)
}

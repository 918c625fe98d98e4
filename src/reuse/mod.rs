//! PHP's side of reuse: its settings, and each client library's part in a connect. The rest is the core's `reuse`.

#![deny(unsafe_code)]

#[cfg(mysqlnd)]
mod mysql;
mod postgres;
mod settings;
mod switch;

pub use settings::{DEFINITIONS as SETTINGS, FOLDER, pipelines};
pub use switch::{begin_request, check_settings, end_process, end_request, status};
use windwalker_pool_core::reuse::{self as parking, Connect, Connected, LoginParts, Target, server_name};
pub use windwalker_pool_core::reuse::{forbid_parking, write_off};

use crate::error_log;
use crate::runtime::coroutine::is_in_coroutine;
use crate::session::{Dialect, Unfit};
use settings::Settings;

/// `None` if this connect is left alone.
fn settings_for(dialect: Dialect) -> Option<Settings> {
    settings::current().filter(|settings| settings.has(dialect) && matches!(is_in_coroutine(), Ok(false)))
}

/// `None` if the driver is to connect as it always did. The error is the text of the driver's own.
fn connect(
    (dialect, address): (Dialect, &[u8]),
    (parts, unfit): (LoginParts, Option<Unfit>),
    settings: &Settings,
    driver: &mut dyn Connect,
) -> Option<Result<(), String>> {
    let unfit = unfit.or(parts.has_relative_path().then_some(Unfit::RelativePath));
    let (name, folder) = (server_name(dialect, address), settings::folder());
    match parking::connect(
        &Target { name, dialect, folder, limits: settings.limits, login: parts.login(), unfit },
        driver,
    ) {
        Connected::Done => Some(Ok(())),
        Connected::LeftAlone(cause) => {
            if let Some(cause) = cause {
                error_log::write(&format!("Sessions are not reused. {cause}"));
            }
            None
        }
        Connected::NoPlace(message, details) => {
            error_log::write(&format!("{message} {details}"));
            Some(Err(message))
        }
    }
}

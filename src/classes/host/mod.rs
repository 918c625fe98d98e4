//! `Host`, and what the pools of one name share.

mod file;
mod folder;
mod member;
mod registry;

pub use folder::SETTINGS;
pub use member::{Member, orphan_freed};
pub use registry::{HostSeat, end_process, end_request};

use super::stats::Stats;
use crate::engine::Reading;
use crate::exceptions::POOL_EXCEPTION;
use crate::zend::declare::*;
use crate::zend::{Array, ClassRef, Outcome, Text, Thrown, module};

members!(SIGNATURES: Signature {
    STATS = public(c"stats", &[], ARRAY).on_class();
});

pub static HOST: Class =
    Class { methods: &[method!(STATS, |_: &ClassRef, _| stats())], ..class(Kind::Sealed, c"Windwalker\\Pool\\Host") };

/// Why the shared state cannot be used. It names the cure.
pub type Trouble = String;

pub fn throw(trouble: &Trouble) -> Thrown {
    POOL_EXCEPTION.throw(trouble)
}

fn configured_folder() -> Vec<u8> {
    module::setting(folder::SETTING)
}

/// In order of name.
pub fn readings() -> Result<Vec<(Vec<u8>, Reading)>, Trouble> {
    registry::read_all(&configured_folder())
}

fn stats() -> Outcome<Array> {
    let readings = readings().map_err(|trouble| throw(&trouble))?;
    readings.iter().map(|(name, reading)| Stats::of(Text::new(name), reading, Array::default())).collect()
}

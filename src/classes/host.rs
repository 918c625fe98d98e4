//! `Host`, and the settings of php.ini.

use ext_php_rs::zend::{IniEntryDef, IniEntryDefs};

use super::stats::Stats;
use crate::exceptions::POOL_EXCEPTION;
use crate::host::read_all;
use crate::reuse::{self, FOLDER};
use crate::zend::declare::*;
use crate::zend::module::{self, path_setting};
use crate::zend::{Array, ClassRef, Outcome, Text};

pub static SETTINGS: IniEntryDefs<10> = {
    let [pipeline, switch, limit, wait, idle, lifetime, pooler, custom] = reuse::SETTINGS;
    IniEntryDefs::new([
        path_setting(FOLDER),
        pipeline,
        switch,
        limit,
        wait,
        idle,
        lifetime,
        pooler,
        custom,
        IniEntryDef::end(),
    ])
};

members!(SIGNATURES: Signature {
    STATS = public(c"stats", &[], ARRAY).on_class();
});

pub static HOST: Class =
    Class { methods: &[method!(STATS, |_: &ClassRef, _| stats())], ..class(Kind::Sealed, c"Windwalker\\Pool\\Host") };

pub fn folder_setting() -> Vec<u8> {
    module::setting(FOLDER)
}

fn stats() -> Outcome<Array> {
    let readings = read_all(&folder_setting()).map_err(|error| POOL_EXCEPTION.throw(error))?;
    readings.into_iter().map(|(name, reading)| Stats::of(Text::new(name), reading, Array::default())).collect()
}

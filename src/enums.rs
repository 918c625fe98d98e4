use crate::zend::Enum;
use crate::zend::declare::{Class, Kind, class};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Inactive,
    Active,
    Abandoned,
}

pub static CONNECTION_STATE: Class = Class {
    cases: &[c"INACTIVE", c"ACTIVE", c"ABANDONED"],
    ..class(Kind::Enum, c"Windwalker\\Pool\\Enum\\ConnectionState")
};

impl Enum for State {
    const ROW: usize = 0;
    const CASES: [Self; 3] = [Self::Inactive, Self::Active, Self::Abandoned];

    fn class() -> &'static Class {
        &CONNECTION_STATE
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Heartbeat {
    None,
    Lazy,
    Intervals,
}

pub static HEARTBEAT: Class =
    Class { cases: &[c"NONE", c"LAZY", c"INTERVALS"], ..class(Kind::Enum, c"Windwalker\\Pool\\Enum\\Heartbeat") };

impl Enum for Heartbeat {
    const ROW: usize = 1;
    const CASES: [Self; 3] = [Self::None, Self::Lazy, Self::Intervals];

    fn class() -> &'static Class {
        &HEARTBEAT
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

pub static ISOLATION: Class = Class {
    cases: &[c"READ_COMMITTED", c"REPEATABLE_READ", c"SERIALIZABLE"],
    ..class(Kind::Enum, c"Windwalker\\Pool\\Enum\\Isolation")
};

impl Enum for Isolation {
    const ROW: usize = 2;
    const CASES: [Self; 3] = [Self::ReadCommitted, Self::RepeatableRead, Self::Serializable];

    fn class() -> &'static Class {
        &ISOLATION
    }
}

//! `PoolOptions`: its declaration and its constructor.

#![deny(unsafe_code)]

mod keys;
mod merging;
mod values;

use std::cell::RefCell;

pub use merging::{over_defaults, wrap};
pub use values::MAX_TRACE_DEPTH;

use crate::enums::{self, Heartbeat};
use crate::zend::declare::Access::Public;
use crate::zend::declare::Initial::{Bool, EmptyString, Float, Int, Null, Source};
use crate::zend::declare::*;
use crate::zend::{Args, ClassRef, Enum, Instance, Native, Outcome, Text, Value, own_handlers, traces};

pub const DEFAULT_IDLE_TIMEOUT: i64 = 60;
const NO_HEARTBEAT: &std::ffi::CStr = c"\\Windwalker\\Pool\\Enum\\Heartbeat::NONE";

// Serialized options name these. Only ever add to the end, with a default, which old data then gets.
members!(PROPERTIES: PropertyOf<OptionsData> {
    MAX_SIZE = property(Public, c"maxSize", INT, Int(1));
    MIN_SIZE = property(Public, c"minSize", INT, Int(1));
    MAX_WAIT = property(Public, c"maxWait", INT, Int(-1));
    MAX_USES = property(Public, c"maxUses", INT, Int(-1));
    MAX_LIFETIME = property(Public, c"maxLifetime", INT, Int(-1));
    WAIT_TIMEOUT = property(Public, c"waitTimeout", NUMBER, Int(-1));
    IDLE_TIMEOUT = property(Public, c"idleTimeout", INT, Int(DEFAULT_IDLE_TIMEOUT));
    CLOSE_TIMEOUT = property(Public, c"closeTimeout", INT, Int(3));
    LEAK_TIMEOUT = property(Public, c"leakTimeout", INT, Int(-1));
    HEARTBEAT = property(Public, c"heartbeat", instance_of(&enums::HEARTBEAT), Source(NO_HEARTBEAT));
    TIMER_INTERVAL = property(Public, c"timerInterval", INT, Int(-1));
    NAME = property(Public, c"name", STRING, EmptyString);
    RECLAIM_LEAKS = property(Public, c"reclaimLeaks", BOOL, Bool(false));
    PING_AFTER = property(Public, c"pingAfter", NUMBER, Int(0));
    LIFETIME_JITTER = property(Public, c"lifetimeJitter", FLOAT, Float(0.0));
    BORROW_TRACE_DEPTH = property(Public, c"borrowTraceDepth", INT, Int(1));
    AUTO_CONNECT = property(Public, c"autoConnect", BOOL, Bool(false));
    ON_CONNECT = property(Public, c"onConnect", instance_of(&CLOSURE).or(NULL), Null);
    DRIVER_TIMEOUT = property(Public, c"driverTimeout", NUMBER, Int(-1));
    BREAKER_THRESHOLD = property(Public, c"breakerThreshold", INT, Int(0));
    OUTAGE_GRACE = property(Public, c"outageGrace", NUMBER, Int(0));
    HOST_WIDE = property(Public, c"hostWide", BOOL, Bool(false));
    HOST_MAX_SIZE = property(Public, c"hostMaxSize", INT, Int(-1));
    DROP_ON_ERROR = property(Public, c"dropOnError", BOOL, Bool(true));
    ON_RESET = property(Public, c"onReset", instance_of(&CLOSURE).or(NULL), Null);
    LIFO = property(Public, c"lifo", BOOL, Bool(false));
    RESET_SESSION = property(Public, c"resetSession", BOOL, Bool(true));
});

static CONSTRUCTOR_PARAMS: [Param; PROPERTIES.len()] = promoted(PROPERTIES);

const OFFSET: Param = param(c"offset", MIXED);
const VALUES: Param = param(c"values", MIXED);
const CLONE: Param = optional(c"clone", BOOL, c"false");
const RECURSIVE: Param = optional(c"recursive", BOOL, c"false");
const IGNORE_NULLS: Param = optional(c"ignoreNulls", BOOL, c"false");
const KEY: Type = STRING.or(INT);

members!(SIGNATURES: Signature {
    CONSTRUCT = public(c"__construct", &CONSTRUCTOR_PARAMS, UNTYPED);
    OFFSET_EXISTS = public(c"offsetExists", &[OFFSET], BOOL);
    OFFSET_GET = public(c"offsetGet", &[OFFSET], MIXED).by_reference();
    OFFSET_SET = public(c"offsetSet", &[OFFSET, param(c"value", MIXED)], VOID);
    OFFSET_UNSET = public(c"offsetUnset", &[OFFSET], VOID);
    WRAP = public(c"wrap", &[VALUES, CLONE], STATIC).on_class();
    WRAP_WITH = public(c"wrapWith", &[VALUES], STATIC).on_class();
    TRY_WRAP = public(c"tryWrap", &[VALUES, CLONE], STATIC.or(NULL)).on_class();
    MERGE = public(c"merge", &[VALUES, RECURSIVE, IGNORE_NULLS], STATIC);
    WITH_MERGE = public(c"withMerge", &[VALUES, RECURSIVE, IGNORE_NULLS], STATIC);
    DEFAULTS = public(c"defaults", &[VALUES, RECURSIVE], STATIC);
    WITH_DEFAULTS = public(c"withDefaults", &[VALUES, RECURSIVE], STATIC);
    WITH = public(c"with", &[variadic(c"values", UNTYPED)], STATIC);
    NORMALIZE_KEY = protected(c"normalizeKey", &[param(c"key", KEY)], KEY);
});

pub static POOL_OPTIONS: Class = Class {
    interfaces: &[&ARRAY_ACCESS],
    properties: declared(PROPERTIES),
    methods: &[
        method!(CONSTRUCT, Options::construct),
        method!(OFFSET_EXISTS, |this: &Options, args| this.option(args.value(0))?.is_set()),
        method!(OFFSET_GET, |this: &Options, args| this.option(args.value(0))?.reference()),
        method!(OFFSET_SET, |this: &Options, args| {
            this.assign(&this.option(args.value(0))?, &args.value(0), args.value(1))
        }),
        method!(OFFSET_UNSET, |this: &Options, args| this.option(args.value(0))?.unset()),
        method!(WRAP, |class: &ClassRef, args| wrap(*class, args.value(0), args.flag(1))),
        method!(WRAP_WITH, |class: &ClassRef, args| { class.call_named(c"wrap", &[args.value(0), true.into()]) }),
        method!(TRY_WRAP, |class: &ClassRef, args| match args.value(0) {
            values if values.is_null() => Ok(values),
            values => class.call_named(c"wrap", &[values, args.flag(1).into()]),
        }),
        method!(MERGE, |this: &Options, args| {
            this.merge(args.value(0), args.flag(1), args.flag(2)).map(|()| this.clone())
        }),
        method!(WITH_MERGE, |this: &Options, args| {
            let (recursive, ignore_nulls) = (args.flag(1).into(), args.flag(2).into());
            this.duplicate()?.call(&MERGE, &[args.value(0), recursive, ignore_nulls])
        }),
        method!(DEFAULTS, |this: &Options, args| this.put_defaults_under(this, args)),
        method!(WITH_DEFAULTS, |this: &Options, args| { this.put_defaults_under(&this.duplicate()?, args) }),
        method!(WITH, Options::with),
        method!(NORMALIZE_KEY, |this: &Options, args| this.normalize_key(args.value(0))),
    ],
    storage: storage::<OptionsData>(),
    ..class(Kind::Concrete, c"Windwalker\\Pool\\PoolOptions")
};

#[derive(Default)]
pub struct OptionsData {
    /// Of unknown keys, for a pool's logger.
    complaints: RefCell<Vec<String>>,
}

traces!(OptionsData {});

/// One option.
pub type Setting = PropertyOf<OptionsData>;

pub type Options = Instance<OptionsData>;

impl Native for OptionsData {
    const OVERRIDABLE: &'static [&'static Signature] = &[&NORMALIZE_KEY];
    const SLOTS: u32 = PROPERTIES.len() as u32;
    const CHECKS_WRITES: bool = true;

    own_handlers!(OptionsData);

    /// An enum case as a declared default corrupts the heap under opcache.
    fn created(this: &Options) {
        this.initialize(&HEARTBEAT, Heartbeat::None.object());
    }

    fn cloned(&self, original: &Self) {
        self.complaints.replace(original.complaints.borrow().clone());
    }

    fn check_write(name: &Text, value: &Value) -> Outcome {
        keys::known(name).map_or(Ok(()), |option| values::check_range(option, value))
    }
}

impl Options {
    fn construct(&self, args: &Args) -> Outcome {
        for (option, value) in PROPERTIES.iter().zip(args.all()) {
            values::check_range(option, value)?;
            self.set(option, values::minus_one_as_zero(option, value.clone()))?;
        }
        if let Some(name) =
            self.stored(&NAME).as_ref().and_then(Value::as_text).filter(|name| !name.as_bytes().is_empty())
        {
            self.set(&NAME, values::trimmed(name))?;
        }
        self.clamp_sizes()
    }

    /// The name, even if it was assigned with spaces around it.
    pub fn name(&self) -> Outcome<Text> {
        Ok(values::trimmed(&Text::cast(&self.get(&NAME)?)?))
    }

    fn clamp_sizes(&self) -> Outcome {
        let max_size = self.int(&MAX_SIZE)?.max(1);
        self.set(&MAX_SIZE, max_size)?;
        self.set(&MIN_SIZE, self.int(&MIN_SIZE)?.clamp(0, max_size))
    }

    pub fn take_complaints(&self) -> Vec<String> {
        let complaints = self.complaints();
        self.data().complaints.take();
        complaints
    }

    pub fn complaints(&self) -> Vec<String> {
        let is_set = |option| self.stored(option).and_then(|value| value.as_number()) > Some(0.0);
        let mut complaints = self.data().complaints.borrow().clone();
        if is_set(&OUTAGE_GRACE) && !is_set(&BREAKER_THRESHOLD) {
            complaints.push("Pool option outageGrace does nothing without a breakerThreshold.".into());
        }
        complaints
    }
}

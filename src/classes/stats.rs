//! `PoolStats`: a snapshot of a pool.

use crate::engine::{Counters, Reading, Reason, exposition};
use crate::zend::declare::Access::{Private, Readonly};
use crate::zend::declare::Initial::Unset;
use crate::zend::declare::*;
use crate::zend::{Args, Array, ClassRef, Instance, Native, Outcome, Text, Value, own_handlers, traces};

members!(PROPERTIES: Property {
    NAME = property(Readonly, c"name", STRING, Unset);
    MAX_SIZE = property(Readonly, c"maxSize", INT, Unset);
    TOTAL = property(Readonly, c"total", INT, Unset);
    IDLE = property(Readonly, c"idle", INT, Unset);
    BORROWED = property(Readonly, c"borrowed", INT, Unset);
    WAITING = property(Readonly, c"waiting", INT, Unset);
    BORROWS = property(Readonly, c"borrows", INT, Unset);
    CREATED = property(Readonly, c"created", INT, Unset);
    CREATE_FAILURES = property(Readonly, c"createFailures", INT, Unset);
    WAITS = property(Readonly, c"waits", INT, Unset);
    WAIT_SECONDS = property(Readonly, c"waitSeconds", FLOAT, Unset);
    TIMEOUTS = property(Readonly, c"timeouts", INT, Unset);
    REJECTED = property(Readonly, c"rejected", INT, Unset);
    LEAKS = property(Readonly, c"leaks", INT, Unset);
    DROPPED = property(Readonly, c"dropped", ARRAY, Unset);
    HOLDERS = property(Readonly, c"holders", ARRAY, Unset);
    MIN_SIZE = property(Private, c"minSize", INT, Unset);
});

members!(SIGNATURES: Signature {
    JSON_SERIALIZE = public(c"jsonSerialize", &[], ARRAY);
    TO_PROMETHEUS =
        public(c"toPrometheus", &[variadic(c"stats", instance_of(&POOL_STATS))], STRING).on_class();
});

pub static POOL_STATS: Class = Class {
    interfaces: &[&JSON_SERIALIZABLE],
    properties: PROPERTIES,
    methods: &[
        method!(JSON_SERIALIZE, |stats: &Stats, _| stats.to_json()),
        method!(TO_PROMETHEUS, |_: &ClassRef, args| to_prometheus(args)),
    ],
    storage: storage::<StatsData>(),
    ..class(Kind::Record, c"Windwalker\\Pool\\PoolStats")
};

#[derive(Default)]
pub struct StatsData {}

traces!(StatsData {});

impl Native for StatsData {
    own_handlers!(StatsData);
}

pub type Stats = Instance<StatsData>;

pub struct Snapshot {
    pub name: Text,
    pub max_size: i64,
    pub min_size: i64,
    pub total: i64,
    pub idle: i64,
    pub borrowed: i64,
    pub waiting: i64,
    pub counters: Counters,
    pub holders: Array,
}

impl Snapshot {
    pub fn into_stats(self) -> Outcome<Stats> {
        let object = POOL_STATS.require()?.allocate()?;
        let stats: Stats = object.into_native().expect("the class has this storage");
        let counters = self.counters;
        let mut dropped = Array::default();
        for (reason, count) in Reason::NAMES.into_iter().zip(counters.dropped) {
            if count > 0 {
                dropped.insert(&Text::new(reason), count.into());
            }
        }
        let counts = [
            (&MAX_SIZE, self.max_size),
            (&MIN_SIZE, self.min_size),
            (&TOTAL, self.total),
            (&IDLE, self.idle),
            (&BORROWED, self.borrowed),
            (&WAITING, self.waiting),
            (&BORROWS, counters.borrows),
            (&CREATED, counters.created),
            (&CREATE_FAILURES, counters.create_failures),
            (&WAITS, counters.waits),
            (&TIMEOUTS, counters.timeouts),
            (&REJECTED, counters.rejected),
            (&LEAKS, counters.leaks),
        ];
        for (property, count) in counts {
            stats.initialize(property, count);
        }
        stats.initialize(&NAME, self.name);
        stats.initialize(&WAIT_SECONDS, counters.wait_seconds);
        stats.initialize(&DROPPED, dropped);
        stats.initialize(&HOLDERS, self.holders);
        Ok(stats)
    }
}

impl Stats {
    fn to_json(&self) -> Outcome<Array> {
        let mut json = Array::default();
        for property in PROPERTIES.iter().filter(|property| property.name != MIN_SIZE.name) {
            let mut value = self.get(property)?;
            // An empty array would be encoded as a list.
            if property.name == DROPPED.name && value.entries().next().is_none() {
                value = STD_CLASS.construct(&[])?.into();
            }
            json.insert(&Text::new(property.name.to_bytes()), value);
        }
        Ok(json)
    }

    fn reading(&self) -> Outcome<(String, Reading)> {
        let dropped = self.get(&DROPPED)?;
        let count_of = |reason| dropped.entry(reason).and_then(|count| count.as_int());
        let reading = Reading {
            max_size: self.number(&MAX_SIZE)?,
            min_size: self.stored(&MIN_SIZE).and_then(|size| size.as_number()).unwrap_or_default(),
            idle: self.number(&IDLE)?,
            borrowed: self.number(&BORROWED)?,
            waiting: self.number(&WAITING)?,
            counters: Counters {
                borrows: self.int(&BORROWS)?,
                created: self.int(&CREATED)?,
                create_failures: self.int(&CREATE_FAILURES)?,
                waits: self.int(&WAITS)?,
                wait_seconds: self.number(&WAIT_SECONDS)?,
                timeouts: self.int(&TIMEOUTS)?,
                rejected: self.int(&REJECTED)?,
                leaks: self.int(&LEAKS)?,
                dropped: Reason::NAMES.map(|reason| count_of(reason).unwrap_or_default()),
            },
        };
        Ok((Text::cast(&self.get(&NAME)?)?.to_string(), reading))
    }
}

fn to_prometheus(args: &Args) -> Outcome<String> {
    let named = args.extra_named();
    let given = args.all().iter().cloned().chain(named.entries().map(|(_, value)| value));
    let read = |value: Value| match value.as_object().and_then(|object| object.as_native()) {
        Some(stats) => Stats::reading(stats),
        None => Err(TYPE_ERROR.throw(format_args!(
            "{0}::toPrometheus(): Every argument must be of type {0}, {1} given",
            POOL_STATS.name(),
            value.type_name()
        ))),
    };
    Ok(exposition(&given.map(read).collect::<Outcome<Vec<_>>>()?))
}

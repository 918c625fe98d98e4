//! `PoolStats`: a snapshot of a pool.

use strum::VariantNames;

use crate::engine::{Counters, Labels, Reading, Reason, exposition};
use crate::zend::declare::Access::{Private, Readonly};
use crate::zend::declare::Initial::Unset;
use crate::zend::declare::*;
use crate::zend::{Args, Array, ClassRef, Instance, Native, Outcome, Text, Value, own_handlers, traces};

// Serialized statistics name these. Only ever add to the end, with a default in `created`.
members!(PROPERTIES: PropertyOf<StatsData> {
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
    BUSY = property(Readonly, c"busy", INT, Unset);
    BREAKER_OPEN = property(Readonly, c"breakerOpen", BOOL, Unset);
    WORKERS = property(Readonly, c"workers", INT, Unset);
    WAIT_BUCKETS = property(Private, c"waitBuckets", ARRAY, Unset);
    CONNECTS = property(Private, c"connects", INT, Unset);
    CONNECT_SECONDS = property(Private, c"connectSeconds", FLOAT, Unset);
    CONNECT_BUCKETS = property(Private, c"connectBuckets", ARRAY, Unset);
});

members!(SIGNATURES: Signature {
    JSON_SERIALIZE = public(c"jsonSerialize", &[], ARRAY);
    TO_PROMETHEUS =
        public(c"toPrometheus", &[variadic(c"stats", instance_of(&POOL_STATS))], STRING).on_class();
});

pub static POOL_STATS: Class = Class {
    interfaces: &[&JSON_SERIALIZABLE],
    properties: declared(PROPERTIES),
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

    /// What data from an earlier release gets. A readonly property cannot declare a default.
    fn created(this: &Stats) {
        this.initialize(&BUSY, 0);
        this.initialize(&BREAKER_OPEN, false);
        this.initialize(&WORKERS, 1);
        this.initialize(&WAIT_BUCKETS, Array::default());
        this.initialize(&CONNECTS, 0);
        this.initialize(&CONNECT_SECONDS, 0.0);
        this.initialize(&CONNECT_BUCKETS, Array::default());
    }
}

pub type Stats = Instance<StatsData>;

/// The whole numbers of a reading, with the properties that show them.
fn counts(reading: &mut Reading) -> [(&'static PropertyOf<StatsData>, &mut i64); 16] {
    let counters = &mut reading.counters;
    [
        (&MAX_SIZE, &mut reading.max_size),
        (&MIN_SIZE, &mut reading.min_size),
        (&TOTAL, &mut reading.total),
        (&IDLE, &mut reading.idle),
        (&BORROWED, &mut reading.borrowed),
        (&BUSY, &mut reading.busy),
        (&WAITING, &mut reading.waiting),
        (&WORKERS, &mut reading.workers),
        (&BORROWS, &mut counters.borrows),
        (&CREATED, &mut counters.created),
        (&CREATE_FAILURES, &mut counters.create_failures),
        (&WAITS, &mut counters.waits),
        (&TIMEOUTS, &mut counters.timeouts),
        (&REJECTED, &mut counters.rejected),
        (&LEAKS, &mut counters.leaks),
        (&CONNECTS, &mut counters.connects),
    ]
}

impl Stats {
    pub fn of(name: Text, mut reading: Reading, holders: Array) -> Outcome<Self> {
        let (stats, counters) = (Self::allocate(&POOL_STATS)?, reading.counters);
        counts(&mut reading).into_iter().try_for_each(|(property, count)| stats.set(property, *count))?;
        let dropped = counters.dropped_by_name().filter(|(_, count)| *count > 0);
        stats.initialize(&NAME, name);
        stats.initialize(&WAIT_SECONDS, counters.wait_seconds);
        stats.initialize(&DROPPED, Array::of(dropped.map(|(reason, count)| (reason, count.into()))));
        stats.initialize(&HOLDERS, holders);
        stats.set(&BREAKER_OPEN, reading.is_breaker_open)?;
        stats.set(&WAIT_BUCKETS, counters.wait_buckets.into_iter().collect::<Array>())?;
        stats.set(&CONNECT_SECONDS, counters.connect_seconds)?;
        stats.set(&CONNECT_BUCKETS, counters.connect_buckets.into_iter().collect::<Array>())?;
        Ok(stats)
    }

    fn to_json(&self) -> Outcome<Array> {
        let mut json = Array::default();
        for property in PROPERTIES.iter().filter(|property| !matches!(property.access, Private)) {
            let mut value = self.get(property)?;
            // An empty array would be encoded as a list.
            if property.name == DROPPED.name && value.entries().next().is_none() {
                value = STD_CLASS.construct(&[])?.into();
            }
            json.insert(&Text::new(property.name.to_bytes()), value);
        }
        Ok(json)
    }

    fn buckets<const N: usize>(&self, property: &'static PropertyOf<StatsData>) -> [i64; N] {
        let stored = self.stored(property).unwrap_or(Value::NULL);
        let mut counts = stored.entries().map(|(_, count)| count.as_int());
        std::array::from_fn(|_| counts.next().flatten().unwrap_or_default())
    }

    fn reading(&self) -> Outcome<(Labels, Reading)> {
        let dropped = self.get(&DROPPED)?;
        let count_of = |index| dropped.entry(Reason::VARIANTS[index]).and_then(|count| count.as_int());
        let counters = Counters {
            wait_seconds: self.number(&WAIT_SECONDS)?,
            dropped: std::array::from_fn(|index| count_of(index).unwrap_or_default()),
            wait_buckets: self.buckets(&WAIT_BUCKETS),
            connect_seconds: self.stored(&CONNECT_SECONDS).and_then(|time| time.as_number()).unwrap_or_default(),
            connect_buckets: self.buckets(&CONNECT_BUCKETS),
            ..Counters::default()
        };
        let mut reading = Reading { is_breaker_open: self.flag(&BREAKER_OPEN)?, counters, ..Reading::default() };
        for (property, count) in counts(&mut reading) {
            // A subclass or a mock cannot set the private ones, and no metric shows the total.
            *count = match matches!(property.access, Private) || property.name == TOTAL.name {
                true => self.stored(property).and_then(|count| count.as_int()).unwrap_or_default(),
                false => self.int(property)?,
            };
        }
        Ok((Labels { pool: Text::cast(&self.get(&NAME)?)?.to_string(), user: None }, reading))
    }
}

fn to_prometheus(args: &Args) -> Outcome<String> {
    let named = args.extra_named();
    let given = args.all().iter().cloned().chain(named.entries().map(|(_, value)| value));
    let read = |value: Value| match value.as_object().and_then(Stats::cast) {
        Some(stats) => Stats::reading(stats),
        None => Err(TYPE_ERROR.throw(format_args!(
            "{0}::toPrometheus(): Every argument must be of type {0}, {1} given",
            POOL_STATS.name(),
            value.type_name()
        ))),
    };
    Ok(exposition(&given.map(read).collect::<Outcome<Vec<_>>>()?))
}

//! The options of a phpredis object.

use crate::engine::Nanos;
use crate::zend::redis::RedisWatch;
use crate::zend::{Object, Outcome, Value, call_function, default_socket_timeout};

const PREFIX: i64 = 2;
const READ_TIMEOUT: i64 = 3;
const SCAN: i64 = 4;
/// Only a cluster has this one, and asking another object for it crashes phpredis.
const FAILOVER: i64 = 5;
pub const MAX_RETRIES: i64 = 11;
/// This one is a switch, and came with phpredis 6.2.
const PACK_IGNORE_NUMBERS: i64 = 15;

#[derive(Clone, Default)]
pub struct Options {
    values: Vec<(i64, Value)>,
    /// PHP's own time-out, if phpredis has none and so leaves that in force.
    default_read_timeout: Option<Nanos>,
}

fn read(redis: &Object, option: i64) -> Outcome<Value> {
    redis.call_named(c"getoption", &[option.into()])
}

pub fn write(redis: &Object, option: i64, value: Value) -> Outcome {
    redis.call_strictly(c"setoption", &[option.into(), value]).map(drop)
}

/// Has each read during `work` fail after that time at most.
pub fn with_read_timeout<T>(
    redis: &Object,
    watch: &RedisWatch,
    longest: Nanos,
    work: impl FnOnce() -> Outcome<T>,
) -> Outcome<T> {
    let own = match read(redis, READ_TIMEOUT)?.as_number().unwrap_or_default() {
        0.0 => default_socket_timeout(),
        seconds => (seconds * 1e9) as Nanos,
    };
    watch.set_read_timeout(if own < 0 { longest } else { own.min(longest) });
    let result = work();
    watch.set_read_timeout(own);
    result
}

impl Options {
    pub fn of(redis: &Object) -> Outcome<Self> {
        let all = (1..=PACK_IGNORE_NUMBERS)
            .filter(|option| *option != FAILOVER)
            .map(|option| Ok((option, read(redis, option)?)));
        // False stands for an option that this version lacks.
        let mut values = all.collect::<Outcome<Vec<_>>>()?;
        let has_switch = call_function(c"defined", &["Redis::OPT_PACK_IGNORE_NUMBERS".into()])?.as_bool() == Some(true);
        values
            .retain(|(option, value)| value.as_bool() != Some(false) || (has_switch && *option == PACK_IGNORE_NUMBERS));
        let has_no_timeout = read(redis, READ_TIMEOUT)?.as_number() == Some(0.0);
        Ok(Self { values, default_read_timeout: has_no_timeout.then(default_socket_timeout) })
    }

    pub fn have_changed(&self, redis: &Object) -> Outcome<bool> {
        self.values.iter().try_fold(false, |has, (option, value)| Ok(has || !read(redis, *option)?.is_identical(value)))
    }

    /// Nothing is asked if there was none.
    pub fn has_same_prefix(&self, redis: &Object) -> Outcome<bool> {
        let prefix = self.values.iter().find(|(option, value)| *option == PREFIX && !value.is_null());
        prefix.map_or(Ok(true), |(_, prefix)| Ok(read(redis, PREFIX)?.is_identical(prefix)))
    }

    /// Writing zero makes every read time out at once, though it reads as the default.
    pub fn restore_default_timeout(&self, watch: &RedisWatch) {
        if let Some(time) = self.default_read_timeout {
            watch.set_read_timeout(time);
        }
    }

    pub fn restore(&self, redis: &Object, watch: &RedisWatch) -> Outcome {
        for (option, value) in &self.values {
            match value.as_int().filter(|_| *option == SCAN) {
                _ if read(redis, *option)?.is_identical(value) => {}
                // It reads as two flags, and each is written by a pair of values.
                Some(flags) => {
                    [flags & 1, 3 - (flags >> 1 & 1)].into_iter().try_for_each(|it| write(redis, SCAN, it.into()))?
                }
                None => write(redis, *option, value.clone())?,
            }
        }
        self.restore_default_timeout(watch);
        Ok(())
    }
}

//! PSR-3 loggers.

use crate::peers::NULL_LOGGER;
use crate::zend::{Object, Outcome, Text, Value, call_function};

/// A logger that listens. With none, no message is even formatted.
pub struct Logger(Object);

impl Logger {
    pub fn of(value: Value) -> Option<Self> {
        let logger = value.into_object();
        logger.filter(|logger| !logger.class().is(&NULL_LOGGER)).map(Self)
    }

    pub fn info(&self, message: String) -> Outcome {
        self.0.call_named(c"info", &[message.into()]).map(drop)
    }

    pub fn warning(&self, message: String, context: Option<Value>) -> Outcome {
        self.0.call_named(c"warning", &Vec::from_iter([message.into()].into_iter().chain(context))).map(drop)
    }
}

/// A Unix time, in PHP's time zone.
pub fn local_time(time: i64) -> Outcome<Text> {
    Text::cast(&call_function(c"date", &["Y-m-d H:i:s".into(), time.into()])?)
}

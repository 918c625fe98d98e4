//! Tells that a phpredis object is as it was, without asking for each of its options.

use crate::zend::Object;
use crate::zend::redis::RedisWatch;

/// The words of its state. `None` for one that any command changes, such as a count of bytes.
pub struct Snapshot(Vec<Option<usize>>);

impl Snapshot {
    pub fn of(redis: &Object) -> Self {
        Self(RedisWatch::state(redis).into_iter().map(Some).collect())
    }

    /// For when a command that changes no setting has run since the snapshot.
    pub fn ignore_what_has_changed(&mut self, redis: &Object) {
        for (known, word) in self.0.iter_mut().zip(RedisWatch::state(redis)) {
            known.take_if(|known| *known != word);
        }
    }

    pub fn renew(&mut self, redis: &Object) {
        for (known, word) in self.0.iter_mut().zip(RedisWatch::state(redis)) {
            *known = known.and(Some(word));
        }
    }

    /// A string may have been replaced by another at the same address, which this cannot see.
    pub fn matches(&self, redis: &Object) -> bool {
        let words = RedisWatch::state(redis);
        let is_same = |(known, word): (&Option<usize>, &usize)| known.is_none_or(|known| known == *word);
        !words.is_empty() && words.len() == self.0.len() && self.0.iter().zip(&words).all(is_same)
    }
}

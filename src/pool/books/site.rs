//! Where in userland a connection was borrowed.

use crate::options::MAX_TRACE_DEPTH;
use crate::zend::frames::{self, Site};
use crate::zend::hint::likely;
use crate::zend::{Array, Object};

/// Innermost first. The first frame is held inline, so the default depth allocates nothing.
#[derive(Clone, Default)]
pub struct BorrowSite {
    first: Option<Site>,
    #[expect(clippy::box_collection, reason = "every connection has one, and few use it")]
    deeper: Option<Box<Vec<Site>>>,
}

impl BorrowSite {
    #[inline(always)]
    pub fn record(&mut self, pool: &Object, depth: i64) {
        if likely(depth == 1 && self.deeper.is_none()) {
            frames::record_caller(&mut self.first, pool);
        } else {
            self.record_any_depth(pool, depth);
        }
    }

    #[inline(never)]
    fn record_any_depth(&mut self, pool: &Object, depth: i64) {
        let mut callers = frames::callers(pool, depth.clamp(0, MAX_TRACE_DEPTH) as usize).into_iter();
        self.first = callers.next();
        self.deeper = (depth > 1).then(|| Box::new(callers.collect()));
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        let deeper = self.deeper.iter().flat_map(|deeper| deeper.iter());
        self.first.iter().chain(deeper).map(Site::to_string)
    }

    pub fn to_list(&self) -> Array {
        self.lines().collect()
    }

    pub fn describe(&self) -> Option<String> {
        self.lines().reduce(|inner, outer| format!("{inner}, from {outer}"))
    }

    pub fn appended_to(&self, sentence: impl std::fmt::Display) -> String {
        match self.describe() {
            Some(site) => format!("{sentence} Borrowed at {site}"),
            None => sentence.to_string(),
        }
    }
}

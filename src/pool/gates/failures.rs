//! What a pool remembers of failed builds, beside its breaker.

use std::cell::{Cell, RefCell};

use crate::engine::{Key, Nanos, Probe};
use crate::zend::{Object, traces};

#[derive(Default)]
pub struct Failures {
    last: RefCell<Option<Object>>,
    /// Builds that their callers have left, and that count as failed once they are due.
    left_builds: RefCell<Vec<(Key, Nanos, Option<Probe>)>>,
    /// The breaker has closed, and the logger has not heard yet.
    is_recovery_untold: Cell<bool>,
}

traces!(Failures { last });

impl Failures {
    pub fn last(&self) -> Option<Object> {
        self.last.borrow().clone()
    }

    pub(super) fn replace_last(&self, failure: Option<Object>) -> Option<Object> {
        self.last.replace(failure)
    }

    pub(super) fn replace_untold_recovery(&self, is_untold: bool) -> bool {
        self.is_recovery_untold.replace(is_untold)
    }

    pub fn leave_build(&self, key: Key, due: Nanos, probe: Option<Probe>) {
        self.left_builds.borrow_mut().push((key, due, probe));
    }

    pub fn forget_left_builds(&self) {
        self.left_builds.take();
    }

    pub fn has_left_builds(&self) -> bool {
        !self.left_builds.borrow().is_empty()
    }

    /// For a build that ends without its caller. `Err` if it has been counted as failed already.
    pub fn find_left_build(&self, key: Key) -> Result<Option<Probe>, ()> {
        let mut left = self.left_builds.borrow_mut();
        let position = left.iter().position(|(other, ..)| *other == key).ok_or(())?;
        Ok(left.swap_remove(position).2)
    }

    /// Takes out the left builds that are due by then, and returns their probes.
    pub(super) fn take_left_builds(&self, time: Nanos) -> Vec<Option<Probe>> {
        self.left_builds.borrow_mut().extract_if(.., |(_, due, _)| *due <= time).map(|(.., probe)| probe).collect()
    }
}

//! A forked child starts empty. What it inherited is the parent's to use and to close.

use super::{IS_INITIALIZED, LEAK_MAP, Pool};
use crate::classes::connection::Membership;
use crate::zend::{Outcome, WeakMap, clock, finally, request};

impl Pool {
    #[inline(always)]
    pub fn notice_fork(&self) -> Outcome {
        if self.data().fork.get() == clock::forks() { Ok(()) } else { self.start_afresh() }
    }

    #[cold]
    #[inline(never)]
    fn start_afresh(&self) -> Outcome {
        self.data().fork.set(clock::forks());
        let mut stacked = Vec::new();
        for key in self.keys() {
            let Some(connection) = self.connection_at(key) else { continue };
            connection.set_membership(Membership::Disowned)?;
            // A driver's destructor would say goodbye on the parent's socket.
            if !connection.is_destructed() {
                request::keep(connection.clone().into());
            }
            let place = self.place_in_stack(key);
            stacked.extend(place.map(|place| (connection, place)));
        }
        self.ledger(|ledger| ledger.forget_all());
        let emptied =
            self.with_one_sweep(|| stacked.iter().try_for_each(|(connection, place)| self.unstack(connection, *place)));
        finally(emptied, || {
            self.publish_total()?;
            self.set(&IS_INITIALIZED, false)?;
            self.set(&LEAK_MAP, WeakMap::new()?)
        })
    }
}

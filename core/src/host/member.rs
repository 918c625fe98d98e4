//! A pool's membership of its host.

use nix::unistd::{Uid, geteuid};

use super::folder::{self, HostError};
use super::registry::{self, CHECK_EVERY, HostSeat, Stay};
use crate::engine::host::Holdings;
use crate::engine::{Counters, Nanos};
use crate::os::{clock, fork};

pub struct Member {
    pub seat: HostSeat,
    /// Why it could not join again. It then builds nothing.
    pub error: Option<HostError>,
    next_check: Nanos,
    /// False once the seat has been given up, and for a seat that is a parent's.
    is_seated: fork::Flag,
    /// The setting as it was when the pool was made, and the user whose host that means.
    configured_folder: Vec<u8>,
    user: Uid,
    name: Vec<u8>,
    stay: Stay,
}

impl Member {
    pub fn join(name: &[u8], configured_folder: Vec<u8>, stay: Stay) -> Result<Self, HostError> {
        clock::follow_time_namespace();
        let seat = registry::join(&folder::locate(&configured_folder)?, name, &Counters::default(), stay, false)?;
        let (next_check, is_seated, user) = (clock::monotonic() + CHECK_EVERY, fork::Flag::raised(), geteuid());
        Ok(Self { seat, error: None, next_check, is_seated, configured_folder, user, name: name.into(), stay })
    }

    /// Has the next [`Self::rejoin_if_need_be`] move to the new user's host. This makes a system call.
    pub fn notice_change_of_user(&mut self) {
        if self.user != geteuid() {
            self.next_check = 0;
        }
    }

    pub fn own_seat(&self) -> Option<&HostSeat> {
        self.is_seated.get().then_some(&self.seat)
    }

    /// Joins again after a fork or a change of user, or if the file has been deleted or damaged. Returns until when nobody
    /// need ask again.
    pub fn rejoin_if_need_be(&mut self, counters: &Counters) -> Nanos {
        clock::follow_time_namespace();
        let now = clock::monotonic();
        let is_check_due = now >= self.next_check;
        if is_check_due {
            self.next_check = now + CHECK_EVERY;
        }
        let is_sound = |seat: &HostSeat| {
            seat.is_intact() && (!is_check_due || (self.user == geteuid() && registry::is_still_shared(seat)))
        };
        if !self.own_seat().is_some_and(is_sound) {
            // The new seat comes first, so that in the same file the places are never unaccounted for.
            self.user = geteuid();
            let folder = folder::locate(&self.configured_folder);
            let joined = folder
                .and_then(|folder| registry::join(&folder, &self.name, counters, self.stay, self.own_seat().is_some()));
            joined
                .iter()
                .zip(self.own_seat())
                .for_each(|(new, old)| new.publish_holdings(Holdings { slots: old.held(), ..Holdings::default() }));
            self.leave();
            self.error = joined.map(|seat| (self.seat, self.is_seated) = (seat, fork::Flag::raised())).err();
        }
        if self.error.is_none() { self.next_check } else { 0 }
    }

    fn leave(&mut self) {
        self.own_seat().into_iter().for_each(registry::leave);
        self.is_seated.set(false);
    }

    /// Leaves it to [`registry::end_request`] to give the places back.
    pub fn stay_until_end_of_request(self) {
        self.is_seated.set(false);
    }

    /// The pool is gone, and this many of its connections are not.
    pub fn publish_orphans(&self, count: usize) {
        let count = count as i64;
        let holdings = Holdings { slots: count, total: count, idle: 0, borrowed: count };
        self.own_seat().into_iter().for_each(|seat| seat.publish_holdings(holdings));
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.leave();
    }
}

//! Which sessions a worker parks when it has more logins than room.
//!
//! A session's first reset costs about as much as a dear login, and several cheap ones. Logins that take turns would push
//! each other out for ever, and pay that for sessions which nobody uses. So a worker has a budget for such losses.

use super::recent::Frequency;
use crate::engine::{Nanos, SECOND};

pub const MOST_PARKED: usize = 8;
/// Of those, how many may have a login that has been asked for only once, such as one with a new token.
const MOST_UNPROVEN: usize = 4;
/// A worker can afford to lose one session in this time.
const LOSS: Nanos = SECOND;
const BURST_OF_LOSSES: i64 = 32;
/// And one more for so many dear logins that it has saved.
const REUSES_A_LOSS: i64 = 4;

/// A parked session. The least is the first to go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occupant<Id> {
    pub has_recurred: bool,
    pub since: Nanos,
    pub id: Id,
}

#[derive(Default)]
pub struct Room {
    /// Each session that has made way for another moves this on.
    losses_paid: Nanos,
}

impl Room {
    pub fn can_afford_loss(&self, now: Nanos) -> bool {
        self.losses_paid - now < BURST_OF_LOSSES * LOSS
    }

    /// For a session that has not had its first reset. Of the worker's other sessions, parked or lent, `proven` have logins
    /// that have recurred, and `twins` have this one's.
    pub fn admits(&self, frequency: Frequency, proven: usize, twins: usize, now: Nanos) -> bool {
        let has_safe_place = frequency != Frequency::Once && proven < MOST_PARKED - MOST_UNPROVEN;
        self.can_afford_loss(now) || has_safe_place || (frequency == Frequency::Often && twins == 0)
    }

    pub fn note_loss(&mut self, now: Nanos) {
        self.losses_paid = (self.losses_paid.max(now) + LOSS).min(now + (BURST_OF_LOSSES + 1) * LOSS);
    }

    pub fn note_dear_login_saved(&mut self) {
        self.losses_paid = (self.losses_paid - LOSS / REUSES_A_LOSS).max(0);
    }

    /// The session that has to go if there is to be one more.
    pub fn displace<Id: Copy + Ord>(&mut self, parked: &[Occupant<Id>], has_recurred: bool, now: Nanos) -> Option<Id> {
        let unproven = parked.iter().filter(|occupant| !occupant.has_recurred).count();
        let is_full = parked.len() >= MOST_PARKED || (!has_recurred && unproven >= MOST_UNPROVEN);
        let displaced = parked.iter().min().filter(|_| is_full)?;
        self.note_loss(now);
        Some(displaced.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn occupants(proven: usize, unproven: usize) -> Vec<Occupant<usize>> {
        (0..proven + unproven).map(|id| Occupant { has_recurred: id < proven, since: id as Nanos, id }).collect()
    }

    #[test]
    fn the_oldest_goes_and_first_one_whose_login_has_not_recurred() {
        let displaced = |parked: Vec<_>, has_recurred| Room::default().displace(&parked, has_recurred, SECOND);

        assert_eq!([displaced(occupants(8, 0), true), displaced(occupants(6, 2), true)], [Some(0), Some(6)]);
        assert_eq!([displaced(occupants(1, 4), false), displaced(occupants(1, 4), true)], [Some(1), None]);
        assert_eq!(displaced(occupants(4, 3), false), None);
    }

    #[test]
    fn a_burst_of_losses_is_free_and_any_number_is_soon_paid_for() {
        let (mut room, full) = (Room::default(), occupants(8, 0));
        let lose = |_: &_| room.displace(&full, true, SECOND).is_some() && room.can_afford_loss(SECOND);
        let afforded = (0..1000).filter(lose).count() as i64;

        assert_eq!(afforded, BURST_OF_LOSSES - 1);
        assert!(room.can_afford_loss(SECOND + 2 * LOSS));
    }

    #[test]
    fn without_a_budget_only_a_session_that_is_likely_to_be_used_is_admitted() {
        let mut room = Room::default();
        let admitted = |room: &Room, proven, twins| {
            [Frequency::Once, Frequency::Seldom, Frequency::Often].map(|it| room.admits(it, proven, twins, SECOND))
        };
        assert_eq!(admitted(&room, 8, 8), [true; 3]);
        (0..BURST_OF_LOSSES).for_each(|_| room.note_loss(SECOND));

        assert_eq!(admitted(&room, 3, 3), [false, true, true]);
        assert_eq!(admitted(&room, 8, 0), [false, false, true]);
        assert_eq!(admitted(&room, 8, 1), [false; 3]);
    }

    #[test]
    fn dear_logins_that_are_saved_pay_for_losses() {
        let (mut room, full) = (Room::default(), occupants(8, 0));
        for _ in 0..1000 {
            room.displace(&full, true, SECOND);
            (0..REUSES_A_LOSS).for_each(|_| room.note_dear_login_saved());
            assert!(room.can_afford_loss(SECOND));
        }
    }
}

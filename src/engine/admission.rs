//! The one answer to "take an idle connection, build one, wait or be refused?". Capacity is worked
//! out here and nowhere else.

use super::{Ledger, Permit, Phase, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Look for an idle connection, and ask again if there is none.
    Take,
    /// A slot is reserved.
    Build,
    Wait,
    Refuse(Refusal),
}

/// What the ledger cannot know by itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    pub min_size: i64,
    pub max_size: i64,
    /// The connections in the stack, whether or not they are promised.
    pub supply: i64,
    /// Callers that have no permit yet, but come first.
    pub ahead: i64,
    /// Whether anybody waits in the queue, whom a newcomer may not pass.
    pub is_queue_waiting: bool,
}

impl<D: Default> Ledger<D> {
    /// What a borrower does next. `has_looked` once it has found no idle connection.
    pub fn admit(&mut self, permit: &mut Permit, demand: &Demand, has_looked: bool) -> Step {
        if self.is_shut_down() {
            return Step::Refuse(Refusal::ShutDown);
        }
        if !self.try_issue(permit, demand) {
            return Step::Wait;
        }
        // Options can be changed one at a time, and maxSize always rules.
        let limit = if has_looked { demand.max_size } else { demand.min_size.min(demand.max_size) };
        if self.reservation(permit).is_some() {
            Step::Build
        } else if self.room(limit) > 0 {
            self.reserve(permit);
            Step::Build
        } else if has_looked {
            Step::Wait
        } else {
            Step::Take
        }
    }

    /// Reserves a slot below `limit` for nobody in particular, if no borrower is counting on it.
    pub fn admit_spare(&mut self, permit: &mut Permit, demand: &Demand, limit: i64) -> bool {
        let has_room = !self.is_shut_down() && self.room(limit) > 0 && self.spare(demand) > 0;
        if has_room {
            self.reserve(permit);
        }
        has_room
    }
}

impl<D> Ledger<D> {
    /// Whether [`Self::admit`] would say `Take` to a caller with nobody ahead of it.
    #[inline(always)]
    pub fn takes_at_once(&self, min_size: i64) -> bool {
        self.permits() == 0 && !self.is_shut_down() && self.occupied() >= min_size
    }

    /// Gives a permit, unless all that is free is owed to callers who came earlier.
    pub fn try_issue(&mut self, permit: &mut Permit, demand: &Demand) -> bool {
        // With nobody else about, a caller may look even if the counts say that it will find nothing.
        let is_alone = self.permits() == 0 && demand.ahead == 0;
        let may_go = self.holds(permit) || (!demand.is_queue_waiting && (is_alone || self.spare(demand) > 0));
        if may_go {
            self.issue(permit);
        }
        may_go
    }

    /// How many more connections may be built before there are `limit`.
    pub fn room(&self, limit: i64) -> i64 {
        limit.saturating_sub(self.occupied().saturating_add(self.phantoms())).max(0)
    }

    /// How many connections there are above `limit`, apart from those on their way out.
    pub fn surplus(&self, limit: i64) -> i64 {
        let leaving = self.count(Phase::Evicting) + self.count(Phase::Closing);
        (self.occupied() - leaving).saturating_sub(limit).max(0)
    }

    /// How many more callers could be served now.
    fn spare(&self, demand: &Demand) -> i64 {
        self.unclaimed_room(demand).saturating_add(self.usable(demand.supply)).saturating_sub(demand.ahead)
    }

    /// What a stack's `supply` comes to, less the connections in it that are being checked or are spoken for.
    pub fn usable(&self, supply: i64) -> i64 {
        supply.saturating_sub(self.stacked() - self.count(Phase::Idle))
    }

    /// The room that no holder of a permit may need.
    pub fn unclaimed_room(&self, demand: &Demand) -> i64 {
        self.room(demand.max_size).saturating_sub(self.unserved_permits())
    }

    /// How many waiters to wake. After a shutdown that is all of them, each to be refused.
    pub fn waiters_to_wake(&self, demand: &Demand) -> i64 {
        if self.is_shut_down() { i64::MAX } else { self.spare(demand) }
    }

    /// How many of the callers that wait inside a custom stack must be woken to build for themselves.
    /// `placeholders` are there already, and will each wake one.
    pub fn poppers_to_wake(&self, demand: &Demand, poppers: i64, placeholders: i64) -> i64 {
        let could_go_on = if self.is_shut_down() { i64::MAX } else { self.unclaimed_room(demand) };
        (poppers - self.stacked()).min(could_go_on).saturating_sub(placeholders)
    }
}

/// `idle` is asked only for the message.
pub fn refuse_waiter<E>(
    max_wait: i64,
    waiting: impl FnOnce() -> Result<i64, E>,
    idle: impl FnOnce() -> Result<i64, E>,
) -> Result<Option<Refusal>, E> {
    Ok(if max_wait > 0 && waiting()? >= max_wait { Some(Refusal::QueueFull { max_wait, idle: idle()? }) } else { None })
}

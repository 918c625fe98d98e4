//! The one answer to "take an idle connection, build one, wait or be refused?". Capacity is worked
//! out here and nowhere else.

use super::{Gates, Ledger, Obstacle, Permit, Phase, Probe, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Look for an idle connection, and ask again if there is none.
    Take,
    /// A slot is reserved.
    Build(Option<Probe>),
    Wait(Obstacle),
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
    /// Callers in the queue, whom a newcomer may not pass. `None` if the stack has no queue.
    pub waiting: Option<i64>,
}

impl<D: Default> Ledger<D> {
    /// What a borrower does next. `has_looked` once it has found no idle connection.
    pub fn admit(&mut self, permit: &mut Permit, demand: &Demand, gates: &Gates, has_looked: bool) -> Step {
        if self.is_shut_down() {
            return Step::Refuse(Refusal::ShutDown);
        }
        if !self.try_issue(permit, demand) {
            return self.wait_or_refuse(Obstacle::Full, demand, gates);
        }
        if self.reservation(permit).is_some() {
            return Step::Build(None);
        }
        // Options can be changed one at a time, and maxSize always rules.
        let limit = if has_looked { demand.max_size } else { demand.min_size.min(demand.max_size) };
        match self.try_reserve(permit, limit, gates) {
            Ok(probe) => Step::Build(probe),
            Err(obstacle) if has_looked => self.wait_or_refuse(obstacle, demand, gates),
            Err(_) => Step::Take,
        }
    }

    /// Reserves a slot below `limit` for nobody in particular, if no borrower is counting on it.
    pub fn admit_spare(
        &mut self,
        permit: &mut Permit,
        demand: &Demand,
        gates: &Gates,
        limit: i64,
    ) -> Result<Option<Probe>, Obstacle> {
        if self.is_shut_down() || self.spare(demand, self.room(demand.max_size)) <= 0 {
            return Err(Obstacle::Full);
        }
        self.try_reserve(permit, limit, gates)
    }

    fn try_reserve(&mut self, permit: &mut Permit, limit: i64, gates: &Gates) -> Result<Option<Probe>, Obstacle> {
        let probe = if self.room(limit) > 0 { gates.pass() } else { Err(Obstacle::Full) }?;
        self.reserve(permit);
        Ok(probe)
    }
}

impl<D> Ledger<D> {
    /// Whether [`Self::admit`] would say `Take` to a caller with nobody ahead of it.
    #[inline(always)]
    pub fn takes_at_once(&self, min_size: i64) -> bool {
        self.permits() == 0 && !self.is_shut_down() && self.occupied() >= min_size
    }

    /// Whether only the stack can serve anybody: there is no room, and nothing is half done.
    #[inline(always)]
    pub fn is_saturated(&self, max_size: i64) -> bool {
        self.takes_at_once(max_size)
            && self.overcount() == 0
            && !self.has_leaks()
            && self.stacked() == self.count(Phase::Idle)
    }

    /// Gives a permit, unless all that is free is owed to callers who came earlier.
    pub fn try_issue(&mut self, permit: &mut Permit, demand: &Demand) -> bool {
        // With nobody else about, a caller may look even if the counts say that it will find nothing.
        let is_alone = self.permits() == 0 && demand.ahead == 0;
        let is_next = || is_alone || self.spare(demand, self.room(demand.max_size)) > 0;
        let may_go = self.holds(permit) || (demand.waiting.unwrap_or(0) == 0 && is_next());
        if may_go {
            self.issue(permit);
        }
        may_go
    }

    fn wait_or_refuse(&self, obstacle: Obstacle, demand: &Demand, gates: &Gates) -> Step {
        // Only the queue lets a caller wait for a borrowed connection while there is room.
        let has_no_way_to_wait = obstacle == Obstacle::Outage && demand.waiting.is_none() && gates.has_given_up();
        match gates.breaker {
            Some(breaker) if has_no_way_to_wait || (obstacle != Obstacle::NoPlace && self.is_hopeless(gates)) => {
                Step::Refuse(Refusal::Unavailable { retry_after: breaker.retry_after(gates.now) })
            }
            _ => Step::Wait(obstacle),
        }
    }

    /// Whether only a build could serve a caller, and the breaker has given up on builds.
    fn is_hopeless(&self, gates: &Gates) -> bool {
        let may_come_free = [Phase::Ready, Phase::Idle, Phase::Checking, Phase::Lent, Phase::Held];
        gates.has_given_up() && may_come_free.into_iter().all(|phase| self.count(phase) == 0)
    }

    /// How many more connections may be built before there are `limit`.
    fn room(&self, limit: i64) -> i64 {
        limit.saturating_sub(self.occupied().saturating_add(self.overcount())).max(0)
    }

    /// How many connections there are above `limit`, apart from those on their way out.
    pub fn surplus(&self, limit: i64) -> i64 {
        let leaving = self.count(Phase::Overdue) + self.count(Phase::Evicting) + self.count(Phase::Closing);
        (self.occupied() - leaving).saturating_sub(limit).max(0)
    }

    /// How many more callers could be served now, given that many builds.
    fn spare(&self, demand: &Demand, builds: i64) -> i64 {
        builds.saturating_add(self.usable(demand.supply)).saturating_sub(self.unserved_permits() + demand.ahead)
    }

    /// What a stack's `supply` comes to, less the connections in it that are being checked or are spoken for.
    pub fn usable(&self, supply: i64) -> i64 {
        supply.saturating_sub(self.stacked() - self.count(Phase::Idle))
    }

    /// The room that no holder of a permit may need.
    pub fn unclaimed_room(&self, demand: &Demand) -> i64 {
        self.room(demand.max_size).saturating_sub(self.unserved_permits())
    }

    /// Whether the next waiter would build now, but for the host's limit.
    pub fn lacks_only_a_place(&self, demand: &Demand, gates: &Gates) -> bool {
        let builds = self.room(demand.max_size).min(gates.breaker_allows());
        self.spare(demand, builds) > 0 && self.spare(demand, gates.allow(builds)) <= 0
    }

    /// How many builds this many waiters would begin if the host had places for them.
    pub fn places_wanted(&self, demand: &Demand, gates: &Gates, waiters: i64) -> i64 {
        let unserved = waiters - self.usable(demand.supply).max(0);
        unserved.min(self.room(demand.max_size)).min(gates.breaker_allows()).max(0)
    }

    /// How many waiters to wake. If they are all to be refused, that is all of them.
    #[inline(always)]
    pub fn waiters_to_wake(&self, demand: &Demand, gates: &Gates) -> i64 {
        if self.is_shut_down()
            || (self.is_hopeless(gates) && gates.breaker_allows().min(self.room(demand.max_size)) == 0)
        {
            return i64::MAX;
        }
        self.spare(demand, gates.allow(self.room(demand.max_size)))
    }

    /// How many of the callers that wait inside a custom stack must be woken to go on by themselves.
    /// `placeholders` are there already, and will each wake one.
    pub fn poppers_to_wake(&self, demand: &Demand, gates: &Gates, poppers: i64, placeholders: i64) -> i64 {
        // Nothing inside the stack would notice that a held connection has been let go.
        let must_leave = self.is_shut_down() || self.is_hopeless(gates) || self.count(Phase::Held) > 0;
        let could_go_on = if must_leave { i64::MAX } else { self.unclaimed_room(demand) };
        (poppers - self.stacked()).min(could_go_on).saturating_sub(placeholders)
    }

    /// When to ask [`Self::waiters_to_wake`] again, though nothing has happened in this pool.
    pub fn next_look(&self, demand: &Demand, gates: &Gates) -> super::Nanos {
        gates.next_look(self.room(demand.max_size) > 0)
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

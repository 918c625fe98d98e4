//! How many callers a pool can serve. Capacity is worked out here and nowhere else.

use super::{Gates, Ledger, Nanos, Obstacle, Phase, Refusal};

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

/// A look at a ledger, which changes nothing.
pub struct Capacity<'a, D>(pub &'a Ledger<D>);

impl<D> Capacity<'_, D> {
    /// How many more connections may be built before there are `limit`.
    pub(super) fn room(&self, limit: i64) -> i64 {
        limit.saturating_sub(self.0.occupied().saturating_add(self.0.corrections().overcount())).max(0)
    }

    /// How many connections there are above `limit`, apart from those on their way out.
    pub fn surplus(&self, limit: i64) -> i64 {
        let leaving = [Phase::Overdue, Phase::Evicting, Phase::Closing].map(|phase| self.0.slots().count(phase));
        (self.0.occupied() - leaving.iter().sum::<i64>()).saturating_sub(limit).max(0)
    }

    /// Permits that rest on no slot yet.
    pub(super) fn unserved_permits(&self) -> i64 {
        self.0.permits().count() - self.0.slots().claimed()
    }

    /// The room that no holder of a permit may need.
    pub fn unclaimed_room(&self, demand: &Demand) -> i64 {
        self.room(demand.max_size).saturating_sub(self.unserved_permits())
    }

    /// How many more callers could be served now, given that many builds.
    fn servable(&self, demand: &Demand, builds: i64) -> i64 {
        let usable = self.0.slots().usable(demand.supply);
        builds.saturating_add(usable).saturating_sub(self.unserved_permits() + demand.ahead)
    }

    /// Whether anything is free that is not owed to callers who came earlier.
    pub(super) fn can_serve_another(&self, demand: &Demand) -> bool {
        self.servable(demand, self.room(demand.max_size)) > 0
    }

    /// Whether [`super::admit`] would say `Take` to a caller with nobody ahead of it.
    #[inline(always)]
    pub fn takes_at_once(&self, min_size: i64) -> bool {
        self.0.permits().count() == 0 && !self.0.is_shut_down() && self.0.occupied() >= min_size
    }

    /// Whether only the stack can serve anybody: there is no room, and nothing is half done.
    #[inline(always)]
    pub fn is_saturated(&self, max_size: i64) -> bool {
        let slots = self.0.slots();
        self.takes_at_once(max_size)
            && self.0.corrections().overcount() == 0
            && !slots.has_leaks()
            && slots.stacked() == slots.count(Phase::Idle)
    }

    /// Whether only a build could serve a caller, and the breaker has given up on builds.
    fn is_hopeless(&self, gates: &Gates) -> bool {
        let may_come_free = [Phase::Ready, Phase::Idle, Phase::Checking, Phase::Lent, Phase::Held];
        gates.has_given_up() && may_come_free.into_iter().all(|phase| self.0.slots().count(phase) == 0)
    }

    /// `None` if a caller that has met this obstacle may wait.
    pub(super) fn refusal(&self, obstacle: Obstacle, demand: &Demand, gates: &Gates) -> Option<Refusal> {
        // Only the queue lets a caller wait for a borrowed connection while there is room.
        let has_no_way_to_wait = obstacle == Obstacle::Outage && demand.waiting.is_none() && gates.has_given_up();
        let is_refused = has_no_way_to_wait || (obstacle != Obstacle::NoPlace && self.is_hopeless(gates));
        gates.breaker.filter(|_| is_refused).map(|it| Refusal::Unavailable { retry_after: it.retry_after(gates.now) })
    }

    /// Whether the next waiter would build now, but for the host's limit.
    pub fn lacks_only_a_place(&self, demand: &Demand, gates: &Gates) -> bool {
        let builds = self.room(demand.max_size).min(gates.breaker_allows());
        self.servable(demand, builds) > 0 && self.servable(demand, gates.allow(builds)) <= 0
    }

    /// How many builds this many waiters would begin if the host had places for them.
    pub fn places_wanted(&self, demand: &Demand, gates: &Gates, waiters: i64) -> i64 {
        let unserved = waiters - self.0.slots().usable(demand.supply).max(0);
        unserved.min(self.room(demand.max_size)).min(gates.breaker_allows()).max(0)
    }

    /// How many waiters to wake. If they are all to be refused, that is all of them.
    #[inline(always)]
    pub fn waiters_to_wake(&self, demand: &Demand, gates: &Gates) -> i64 {
        if self.0.is_shut_down()
            || (self.is_hopeless(gates) && gates.breaker_allows().min(self.room(demand.max_size)) == 0)
        {
            return i64::MAX;
        }
        self.servable(demand, gates.allow(self.room(demand.max_size)))
    }

    /// How many of the callers that wait inside a custom stack must be woken to go on by themselves.
    /// `placeholders` are there already, and will each wake one.
    pub fn poppers_to_wake(&self, demand: &Demand, gates: &Gates, poppers: i64, placeholders: i64) -> i64 {
        // Nothing inside the stack would notice that a held connection has been let go.
        let must_leave = self.0.is_shut_down() || self.is_hopeless(gates) || self.0.slots().count(Phase::Held) > 0;
        let could_go_on = if must_leave { i64::MAX } else { self.unclaimed_room(demand) };
        (poppers - self.0.slots().stacked()).min(could_go_on).saturating_sub(placeholders)
    }

    /// When to ask [`Self::waiters_to_wake`] again, though nothing has happened in this pool.
    pub fn next_look(&self, demand: &Demand, gates: &Gates) -> Nanos {
        gates.next_look(self.room(demand.max_size) > 0)
    }
}

//! Stacks that userland has a hand in.
//!
//! A caller may wait inside a custom `pop()`, where only a push can wake it. When a slot frees, the
//! pool pushes a placeholder. The caller that pops it builds for itself, as one from the queue does.

use super::reentry::Errand;
use crate::classes::connection::{self, Connection, Stock};
use crate::classes::enums::State;
use crate::classes::exceptions::{POOL_EXCEPTION, WAIT_TIMEOUT_EXCEPTION, catch_error, is_timeout, refuse};
use crate::classes::pool::borrower::{Borrower, Built, Patience};
use crate::classes::pool::class::{CREATE_AND_POP, POP};
use crate::classes::pool::{Pool, PoolData};
use crate::classes::stack::{NativeStack, PoolHooks, Stack, whole_seconds};
use crate::engine::{Key, Ledger, Phase, Refusal, Slot, Step, seconds_between, stack_capacity};
use crate::os::clock;
use crate::zend::declare::{Class, Kind, class, method};
use crate::zend::{Object, Outcome, Thrown, catch, finally, request, rethrow};

const PUSH_ATTEMPTS: u32 = 8;

pub static PLACEHOLDER: Class = Class {
    parent: Some(&connection::ABSTRACT_CONNECTION_BY_NAME),
    methods: &[
        method!(connection::CONNECT, |_: &Stock, _| Ok(())),
        method!(connection::DISCONNECT, |_: &Stock, _| Ok(())),
        method!(connection::IS_CONNECTED, |_: &Stock, _| Ok(false)),
        method!(connection::PING, |_: &Stock, _| Ok(false)),
    ],
    ..class(Kind::Sealed, c"Windwalker\\Pool\\Internal\\Placeholder")
};

pub static HOOKS: PoolHooks = PoolHooks {
    owns: |pool, stack| {
        pool.as_native::<PoolData>().is_some_and(|pool| pool.stored_stack().is_none_or(|own| *own == **stack))
    },
    serve: |pool| pool.as_native().map_or(Ok(()), Pool::serve_waiters),
    pop: |pool, timeout| {
        let pool: &Pool = pool.as_native().expect("`owns` has checked");
        pool.as_step(|borrower| pool.stand_in_for_pop(borrower, timeout))
    },
    holds_places: |pool| pool.as_native().is_some_and(Pool::holds_places),
    yield_idle: |pool| pool.as_native().map_or(Ok(()), Pool::yield_idle),
};

/// Whether a borrower is inside userland code that may wait for a push.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Popping {
    #[default]
    No,
    Possibly,
    Yes,
}

impl Borrower {
    pub fn housekeeper() -> Self {
        Self { compat: super::Progress { is_housekeeper: true, ..Default::default() }, ..Self::default() }
    }
}

fn is_refusal(error: &Object) -> bool {
    error.is_a(&POOL_EXCEPTION) && !error.is_a(&WAIT_TIMEOUT_EXCEPTION)
}

impl Pool {
    pub(in crate::classes::pool) fn poppers(&self) -> i64 {
        self.data().compat.poppers.get()
    }

    /// The poppers that still need an idle connection, or room.
    pub(in crate::classes::pool) fn unserved_poppers(&self) -> i64 {
        (self.poppers() - self.data().compat.fetchers.get()).max(0)
    }

    pub(in crate::classes::pool) fn may_have_poppers(&self) -> bool {
        self.poppers() + self.data().compat.possible_poppers.get() > 0
    }

    pub(in crate::classes::pool) fn stale(&self) -> i64 {
        self.data().compat.stale.get()
    }

    pub(super) fn count_as(&self, borrower: &mut Borrower, popping: Popping) {
        let was = std::mem::replace(&mut borrower.compat.popping, popping);
        let compat = &self.data().compat;
        for (kind, count) in [(Popping::Yes, &compat.poppers), (Popping::Possibly, &compat.possible_poppers)] {
            count.update(|count| (count + i64::from(popping == kind) - i64::from(was == kind)).max(0));
        }
    }

    /// Changes whenever the pool puts anything into the stack, or takes it out.
    pub(super) fn stack_version(&self) -> (u64, i64) {
        (self.ledger(Ledger::version), self.stale())
    }

    /// `count()`.
    pub(in crate::classes::pool) fn count(&self) -> Outcome<i64> {
        let count = self.stack()?.count()?;
        Ok(if self.stale() > 0 { count.saturating_sub(self.stale()).max(0) } else { count })
    }

    /// The connections in the stack, by its own word.
    pub(in crate::classes::pool) fn held_by(&self, stack: &Stack) -> Outcome<i64> {
        Ok(stack.as_stock().map_or_else(|| stack.count(), NativeStack::len)?.saturating_sub(self.stale()))
    }

    /// A second push would overwrite what a `SingleStack` holds, or is about to.
    pub(in crate::classes::pool) fn is_full(&self, stack: &Stack, max_size: i64) -> Outcome<bool> {
        let held = self.held_by(stack)?;
        let is_push_under_way = stack.is_single() && stack.as_stock().is_none() && self.ledger(Ledger::stacked) > 0;
        Ok(is_push_under_way || held >= stack_capacity(max_size, stack.is_single()))
    }

    /// The connections in the stack, without asking userland: its answer could be late, or an exception.
    pub(in crate::classes::pool) fn supply(&self, stack: &Stack) -> Outcome<i64> {
        let stacked = || self.ledger(Ledger::stacked);
        Ok(match stack.as_stock().or(stack.with_queue()) {
            Some(native) if stack.with_stock_pop().is_some() => native.len()? - self.stale(),
            Some(native) => (native.len()? - self.stale()).max(stacked()),
            None => stacked(),
        })
    }

    /// The next connection in the stack, if there is one. `timeout` is for a custom `pop()`.
    pub(in crate::classes::pool) fn pop_idle(
        &self,
        borrower: &mut Borrower,
        timeout: Option<f64>,
    ) -> Outcome<Option<Connection>> {
        let stack = self.stack()?;
        if let Some(stock) = stack.as_stock() {
            return stock.try_pop();
        }
        let contents = self.stack_version();
        let count = stack.count()?;
        if let Some(native) = stack.with_stock_pop() {
            return if count == 0 { Ok(None) } else { native.try_pop() };
        }
        // If count() was suspended, others may have popped what it counted.
        let is_late = contents != self.stack_version();
        let count = if is_late { count.min(self.ledger(Ledger::stacked) + self.stale()) } else { count };
        if count == 0 || (self.poppers() > 0 && count <= self.poppers()) {
            return Ok(None);
        }
        self.pop_unless_beaten(borrower, &stack, timeout)
    }

    /// `None` if the stack refuses because another task took the connection first.
    fn pop_unless_beaten(
        &self,
        borrower: &mut Borrower,
        stack: &Stack,
        timeout: Option<f64>,
    ) -> Outcome<Option<Connection>> {
        let contents = self.stack_version();
        let popped = self.pop_custom(borrower, stack, timeout);
        let would_have_waited = borrower.compat.is_housekeeper && stack.with_queue().is_some();
        let is_beaten = would_have_waited || (!borrower.is_refused && self.stack_version() != contents);
        popped.map(Some).or_else(|thrown| match catch(thrown)? {
            error if is_beaten && is_refusal(&error) => Ok(None),
            error => Err(rethrow(error)),
        })
    }

    /// Any custom `pop()` may turn into a wait, so the borrower's permit is set aside meanwhile.
    pub(super) fn pop_custom(
        &self,
        borrower: &mut Borrower,
        stack: &Stack,
        timeout: Option<f64>,
    ) -> Outcome<Connection> {
        let (had_permit, version) = self.change(|ledger| {
            let had_permit = ledger.holds(&borrower.permit);
            ledger.give_up(&mut borrower.permit);
            (had_permit, ledger.version())
        });
        let was = borrower.compat.popping;
        self.count_as(borrower, Popping::Yes);
        let mut dropped = None;
        let is_fetcher = borrower.built.as_ref().is_some_and(|built| self.phase(built.key) == Some(Phase::Ready));
        let fetchers = &self.data().compat.fetchers;
        fetchers.update(|count| count + i64::from(is_fetcher));
        let mut pop = || stack.pop(timeout, &mut dropped);
        // No stock step follows in a stack from scratch, and a borrow inside it would inherit nothing.
        let needs_no_parking = stack.native().is_none() && borrower.built.is_none() && self.data().compat.is_unused();
        let popped = if needs_no_parking { pop() } else { self.on_errand(borrower, Errand::Step, pop) };
        fetchers.update(|count| (count - i64::from(is_fetcher)).max(0));
        self.count_as(borrower, was);
        if had_permit {
            self.change(|ledger| ledger.issue(&mut borrower.permit));
        }
        popped.or_else(|thrown| {
            // It may have thrown with a connection in hand.
            self.change(|ledger| ledger.reclaim_lost_since(version));
            let recovered = finally(Err(thrown), || dropped.map_or(Ok(()), |connection| self.push_again(&connection)));
            finally(recovered, || self.slot_freed())
        })
    }

    fn push_again(&self, connection: &Connection) -> Outcome {
        let key = self.claim(&mut Borrower::default(), connection)?;
        key.map_or(Ok(()), |key| self.put_back(connection, key))
    }

    /// Leaves the waiting to a stack that has no queue of ours, or a `pop()` of its own. One that
    /// cannot wait throws here.
    pub(in crate::classes::pool) fn wait_in_stack(
        &self,
        borrower: &mut Borrower,
        stack: &Stack,
        patience: Patience,
    ) -> Outcome<Option<Connection>> {
        self.step_aside(borrower)?;
        self.refuse_if_shut_down(borrower)?;
        // A slot may have come free while userland ran, and no placeholder would tell of that.
        let demand = self.demand(stack)?;
        let has_room =
            self.ledger(|ledger| ledger.unclaimed_room(&demand)) > demand.ahead && demand.waiting.unwrap_or(0) == 0;
        if has_room && !std::mem::take(&mut borrower.compat.wants_idle_only) {
            return Ok(None);
        }
        self.time_out_if_due(borrower, patience)?;
        let (started, seconds) = (clock::monotonic(), borrower.pass(patience));
        let waited_before = borrower.wait.as_ref().and_then(|wait| wait.seconds);
        let version = self.ledger(Ledger::version);
        borrower.is_refused = false;
        let timeout =
            if stack.with_stock_pop().is_some() { patience.timeout() } else { seconds.map(|whole| whole as f64) };
        let pop = |borrower: &mut Borrower| Ok(self.pop_custom(borrower, stack, timeout).map_err(catch));
        let popped = self.unless_nested_in_stack(borrower, (stack, &demand), patience, pop)?;
        let is_refused = matches!(&popped, Err(Ok(error)) if is_refusal(error) && !borrower.has_failed_build);
        // It may have refused for a state that was over by then.
        let has_changed = is_refused && !borrower.is_refused && version != self.ledger(Ledger::version);
        if has_changed
            && self.ledger(|ledger| ledger.unclaimed_room(&demand) + ledger.count(Phase::Idle)) > self.poppers()
        {
            return Ok(None);
        }
        // A stack that refuses at once has not made anybody wait.
        if !is_refused {
            self.count_wait(borrower);
            borrower.begin_wait().seconds = waited_before;
            self.add_wait(borrower, seconds_between(started, clock::monotonic()));
        }
        match popped {
            Ok(popped) => {
                self.change(|ledger| ledger.issue(&mut borrower.permit));
                self.lend_if_healthy(borrower, popped)
            }
            Err(error) => {
                let thrown = self.count_failed_pop(borrower, error?, is_refused);
                self.fall_back(borrower, thrown)
            }
        }
    }

    fn count_failed_pop(&self, borrower: &mut Borrower, error: Object, is_refusal: bool) -> Thrown {
        if borrower.is_refused || borrower.has_failed_build {
            return rethrow(error);
        }
        if is_timeout(&error) {
            return self.time_out(borrower, rethrow(error));
        }
        if is_refusal {
            borrower.is_refused = true;
            self.change(Ledger::turn_away);
        }
        rethrow(error)
    }

    /// Userland has called a native `pop()`, which found nothing. The caller waits in the queue, and
    /// builds for itself if it is woken for a free slot.
    fn stand_in_for_pop(&self, borrower: &mut Borrower, timeout: Option<f64>) -> Outcome<Connection> {
        let is_for_pool = borrower.compat.popping == Popping::Yes;
        self.count_as(borrower, Popping::No);
        let (stack, patience) = (self.stack()?, borrower.patience_behind(whole_seconds(timeout)));
        let queue = stack.with_queue().filter(|_| !borrower.compat.is_housekeeper);
        let queue = queue.ok_or_else(|| refuse(Refusal::EmptyStack))?;
        loop {
            let found = match self
                .still_ready(borrower.built.as_ref())
                .filter(|(_, key)| self.place_in_stack(*key).is_none())
            {
                Some((built, _)) => Some(built),
                None if self.ledger(|ledger| ledger.holds(&borrower.permit)) => queue.try_pop()?,
                None => None,
            };
            if let Some(connection) = found {
                return if is_for_pool { Ok(connection) } else { self.confirm_loan(borrower, connection) };
            }
            let may_build = self.ledger(|ledger| ledger.holds(&borrower.permit)) && !self.reclaim_leaked(borrower)?;
            if may_build && matches!(self.admit(borrower, true)?, Step::Build(_)) {
                borrower.compat.is_inside_stack = true;
                let built = self.call_create_connection(borrower);
                (borrower.compat.is_inside_stack, borrower.compat.has_built) = (false, false);
                built?;
            } else {
                let bounded = self.bounded_for_host(borrower, patience)?;
                if self.wait_in_queue(borrower, queue, bounded)? {
                    self.change(|ledger| ledger.issue(&mut borrower.permit));
                }
            }
        }
    }

    pub(in crate::classes::pool) fn wake_poppers(&self, stack: &Stack) -> Outcome {
        if !self.may_have_poppers() || stack.with_stock_pop().is_some() || request::is_tearing_down() {
            return Ok(());
        }
        let possible = self.data().compat.possible_poppers.get();
        // Only the stack knows whether an override of the pool's pop() has gone straight to it.
        let is_worth_asking = possible > 0 && self.poppers_to_wake(stack, possible)? > 0;
        let in_queue = || stack.with_queue().map_or(0, NativeStack::waiting);
        let others =
            if is_worth_asking { stack.waiting_count()?.saturating_sub(self.poppers() + in_queue()) } else { 0 };
        for _ in 0..self.poppers_to_wake(stack, others.clamp(0, possible))? {
            // Each push may run a waiter.
            if self.poppers_to_wake(stack, others.clamp(0, possible))? <= 0 || stack.is_unsafe_to_push()? {
                break;
            }
            self.push_placeholder(stack)?;
        }
        Ok(())
    }

    fn poppers_to_wake(&self, stack: &Stack, others: i64) -> Outcome<i64> {
        let (rules, demand) = (self.rules()?, self.demand(stack)?);
        Ok(self.decide(&rules, None, |ledger, gates| {
            ledger.poppers_to_wake(&demand, gates, self.poppers() + others, self.stale())
        }))
    }

    fn push_placeholder(&self, stack: &Stack) -> Outcome {
        let placeholder = Connection::new(PLACEHOLDER.construct(&[])?);
        placeholder.disown();
        placeholder.set_state(State::Abandoned)?;
        let stale = &self.data().compat.stale;
        let push = || {
            stale.update(|count| count + 1);
            stack.push(&placeholder).map(drop).inspect_err(|_| stale.update(|count| (count - 1).max(0)))
        };
        // Nothing else will wake the waiter, so a push that fails is tried again.
        let (mut outcome, mut is_pushed) = (Ok(()), false);
        for _ in 0..PUSH_ATTEMPTS {
            outcome = finally(outcome, || if is_pushed { Ok(()) } else { push().map(|()| is_pushed = true) });
        }
        outcome.or_else(|thrown| self.log_error("Error while waking a waiter", &catch_error(thrown)?))
    }

    /// A new connection passes through the stack where userland would expect to see it there.
    pub(in crate::classes::pool) fn show_in_stack(
        &self,
        borrower: &mut Borrower,
        connection: &Connection,
        key: Key,
    ) -> Outcome {
        let stack = self.stack()?;
        let is_expected = if borrower.compat.is_inside_stack || self.slot(key, Slot::is_stacked) == Some(true) {
            false
        } else if !self.is_stock(&POP) || !self.is_stock(&CREATE_AND_POP) {
            !(stack.is_single() && self.is_full(&stack, 1)?) && self.poppers() == 0
        } else {
            stack.as_stock().is_none()
                && stack.count()? == 0
                && stack.waiting_count()? == 0
                && self.poppers() + self.ledger(Ledger::stacked) == 0
        };
        if !is_expected || !self.change(|ledger| ledger.stack_ready(key, true)) {
            return Ok(());
        }
        borrower.built.iter_mut().for_each(|built| built.held = None);
        self.push(connection, key)
    }

    /// False unless the connection is still kept for its borrower.
    pub(in crate::classes::pool) fn unstack_ready(&self, key: Key) -> bool {
        self.change(|ledger| ledger.stack_ready(key, false))
    }

    /// Takes the borrower's new connection out of the stack again. An older one that comes out of a
    /// custom stack first, and is healthy, is lent instead.
    pub(in crate::classes::pool) fn fetch_built_from_stack(
        &self,
        borrower: &mut Borrower,
    ) -> Outcome<Option<Connection>> {
        while let Some((connection, key)) = self.still_ready(borrower.built.as_ref())
            && let Some(place) = self.place_in_stack(key)
        {
            let stack = self.stack()?;
            if let Some(stock) = stack.as_stock() {
                self.unstack_ready(key);
                borrower.built = Some(Built { key, held: Some(connection.clone()) });
                return stock.remove(&connection, place).map(|()| None);
            }
            drop(connection);
            let popped = match stack.with_stock_pop() {
                Some(native) => native.try_pop()?,
                None if self.poppers() == 0 => self.pop_unless_beaten(borrower, &stack, None)?,
                None => None,
            };
            let Some(popped) = popped else {
                // Somebody else is about to get it.
                return finally(self.put_back_unused(borrower.built.take()), || self.serve_waiters()).map(|()| None);
            };
            if let Some(lent) = self.lend_if_healthy(borrower, popped)? {
                return Ok(Some(lent));
            }
        }
        Ok(None)
    }
}

//! The pool's [`Store`], for a stack of any kind. It reaches inside a stock one, and drives any other through
//! `StackInterface`.

use super::state::{Counts, counts, progress};
use super::{custom_wait, placeholder, popping, pushing, state, sweep};
use crate::connection::Connection;
use crate::engine::{Key, Permit, Phase, Refusal, Slots, stack_capacity};
use crate::enums::State;
use crate::exceptions::refuse;
use crate::pool::borrower::{Borrower, Built, Patience};
use crate::pool::hooks::{Store, WaitersInStack, store};
use crate::pool::members::{CREATE_AND_POP, POP};
use crate::pool::object::Pool;
use crate::pool::ownership::Ownership;
use crate::pool::{forks, lending, ownership, settling, waking};
use crate::stack::{self, Stack};
use crate::zend::{Outcome, finally};

/// How many connections that are not idle one caller pops before it gives up on the stack.
const MAX_SKIPS: u16 = 10_000;

pub struct AnyStack;

impl Store for AnyStack {
    fn len(&self, pool: &Pool, stack: &Stack) -> Outcome<i64> {
        Ok(stack.as_stock().map_or_else(|| stack.count(), stack::len)?.saturating_sub(store().stale(pool)))
    }

    fn supply(&self, pool: &Pool, stack: &Stack) -> Outcome<i64> {
        let stacked = || pool.slots(Slots::stacked);
        Ok(match stack.as_stock().or(stack.with_queue()) {
            Some(native) if stack.with_stock_pop().is_some() => stack::len(native)? - store().stale(pool),
            Some(native) => (stack::len(native)? - store().stale(pool)).max(stacked()),
            None => stacked(),
        })
    }

    fn is_full(&self, pool: &Pool, stack: &Stack, max_size: i64) -> Outcome<bool> {
        let held = store().len(pool, stack)?;
        let is_push_under_way = stack.as_stock().is_none() && self.would_overwrite(pool, stack);
        Ok(is_push_under_way || held >= stack_capacity(max_size, stack.is_single()))
    }

    fn stale(&self, pool: &Pool) -> i64 {
        counts(pool).stale.get()
    }

    fn push(&self, pool: &Pool, connection: &Connection, key: Key) -> Outcome {
        let pushed = pool.stack().and_then(|stack| pushing::push(pool, &stack, connection));
        pushed.map_err(|thrown| pushing::give_up(pool, thrown, connection, key))?;
        pool.books().finish_push(key);
        Ok(())
    }

    /// What is being pushed may be a placeholder, or may have been dropped meanwhile, and so not be in the ledger.
    fn would_overwrite(&self, pool: &Pool, stack: &Stack) -> bool {
        stack.is_single() && pool.slots(Slots::stacked) + counts(pool).pushing.get() > 0
    }

    fn pop(&self, pool: &Pool, borrower: &mut Borrower, timeout: Option<f64>) -> Outcome<Option<Connection>> {
        let stack = pool.stack()?;
        if let Some(stock) = stack.as_stock() {
            return stack::try_pop(stock);
        }
        let contents = state::stack_version(pool);
        let count = stack.count()?;
        if let Some(native) = stack.with_stock_pop() {
            return if count == 0 { Ok(None) } else { stack::try_pop(native) };
        }
        // If count() was suspended, others may have popped what it counted.
        let is_late = contents != state::stack_version(pool);
        let count = if is_late { count.min(pool.slots(Slots::stacked) + store().stale(pool)) } else { count };
        if count == 0 || (state::poppers(pool) > 0 && count <= state::poppers(pool)) {
            return Ok(None);
        }
        popping::pop_unless_beaten(pool, borrower, &stack, timeout)
    }

    fn claim(&self, pool: &Pool, borrower: &mut Borrower, connection: &Connection) -> Outcome<Option<Key>> {
        // A custom `pop()` may have forked, and a child counts what it inherited as left in the stack.
        forks::enter(pool)?;
        let key = match ownership::of(pool, connection)? {
            Ownership::Ours(key) if pool.change(|ledger| ledger.take(key, &mut borrower.permit)) => {
                return Ok(Some(key));
            }
            Ownership::Ours(key) if pool.books().phase(key) != Some(Phase::Closing) => {
                let is_pushed_by_hand = pool.books().loan_at(key).is_some() && !connection.is_in(State::Active)?;
                is_pushed_by_hand.then_some(key)
            }
            Ownership::Stray => Some(ownership::adopt(pool, connection)?),
            Ownership::Ours(_) | Ownership::Dropped if store().stale(pool) > 0 => {
                state::forget_stale(pool);
                return Ok(None);
            }
            Ownership::Ours(_) | Ownership::Dropped => None,
            Ownership::Foreign => {
                let refused = Err(refuse(Refusal::ForeignConnection));
                return finally(refused, || pool.stack()?.push(connection));
            }
        };
        let take = |key: &Key| {
            pool.change(|ledger| ledger.at(*key).take_back_from_stack() && ledger.take(*key, &mut borrower.permit))
        };
        if let Some(key) = key.filter(take) {
            return Ok(Some(key));
        }
        // A mock, say, can return the same connection for ever.
        progress(borrower).skipped = progress(borrower).skipped.saturating_add(1);
        if progress(borrower).skipped > MAX_SKIPS { Err(refuse(Refusal::BrokenStack)) } else { Ok(None) }
    }

    fn recover_popped(&self, pool: &Pool, connection: &Connection, key: Key) -> Outcome<bool> {
        if pool.books().phase(key) != Some(Phase::Idle) {
            return Ok(false);
        }
        let stack = pool.stack()?;
        let is_out = match stack.as_stock() {
            Some(stock) => !stock.contains(connection)?,
            None => connection.is_in(State::Active)? && store().len(pool, &stack)? < pool.slots(Slots::stacked),
        };
        Ok(is_out && pool.change(|ledger| ledger.take(key, &mut Permit::default())))
    }

    fn remove(&self, pool: &Pool, connection: &Connection) -> Outcome {
        if let Some(stock) = pool.stack()?.as_stock() {
            return stock.remove(connection);
        }
        sweep::sweep_one_more(pool)
    }

    fn in_one_batch(&self, pool: &Pool, drops: &dyn Fn() -> Outcome) -> Outcome {
        let sweepers = &counts(pool).sweepers;
        let sweep = || if self.stale(pool) > 0 { sweep::sweep(pool) } else { Ok(()) };
        if sweepers.has_current() { drops() } else { sweepers.during(|_| finally(drops(), sweep)) }
    }

    fn show_built(&self, pool: &Pool, borrower: &mut Borrower, connection: &Connection, key: Key) -> Outcome {
        let stack = pool.stack()?;
        let is_expected = if progress(borrower).is_inside_stack || pool.books().is_stacked(key) {
            false
        } else if !pool.is_stock(&POP) || !pool.is_stock(&CREATE_AND_POP) {
            !(stack.is_single() && store().is_full(pool, &stack, 1)?) && state::poppers(pool) == 0
        } else {
            stack.as_stock().is_none()
                && stack.count()? == 0
                && stack.waiting_count()? == 0
                && state::poppers(pool) + pool.slots(Slots::stacked) == 0
                && !self.would_overwrite(pool, &stack)
        };
        if !is_expected || !pool.change(|ledger| ledger.at(key).stack_ready(true)) {
            return Ok(());
        }
        borrower.built.iter_mut().for_each(|built| built.connection = None);
        self.push(pool, connection, key)
    }

    fn collect_built(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
        while let Some((connection, key)) = settling::still_ready(pool, borrower.built.as_ref())
            && pool.books().is_stacked(key)
        {
            let stack = pool.stack()?;
            if let Some(stock) = stack.as_stock() {
                pool.change(|ledger| ledger.at(key).stack_ready(false));
                borrower.built = Some(Built { key, connection: Some(connection.clone()) });
                return stock.remove(&connection).map(|()| None);
            }
            drop(connection);
            let popped = match stack.with_stock_pop() {
                Some(native) => stack::try_pop(native)?,
                None if state::poppers(pool) == 0 => popping::pop_unless_beaten(pool, borrower, &stack, None)?,
                None => None,
            };
            let Some(popped) = popped else {
                // Somebody else is about to get it.
                return finally(settling::put_back_unused(pool, borrower.built.take()), || waking::serve(pool))
                    .map(|()| None);
            };
            if let Some(lent) = lending::lend_if_healthy(pool, borrower, popped)? {
                return Ok(Some(lent));
            }
        }
        Ok(None)
    }

    fn wait(&self, pool: &Pool, borrower: &mut Borrower, patience: Patience) -> Outcome<Option<Connection>> {
        custom_wait::wait_in_stack(pool, borrower, patience)
    }

    fn waiters(&self, pool: &Pool) -> WaitersInStack {
        let Counts { poppers, collecting, possible_poppers, .. } = counts(pool);
        let (certain, possible) = (poppers.get(), possible_poppers.get());
        WaitersInStack { certain, unserved: (certain - collecting.get()).max(0), possible }
    }

    fn wake_waiters(&self, pool: &Pool, stack: &Stack) -> Outcome {
        placeholder::wake_poppers(pool, stack)
    }
}

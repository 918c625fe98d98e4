//! Callers step through the ledger and the queue in random order, and any step may fail.

use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;

use fastrand::Rng;

use super::{Ledger, for_seeds};
use crate::engine::{
    Admission, Capacity, Demand, FirstSteps, Gates, Key, NEVER, Nanos, Permit, Phase, Reason, Returned, Verdict,
    WaitQueue, Want, admit, take_first_steps,
};

#[derive(Clone, Copy, Default, PartialEq)]
enum Doing {
    #[default]
    Nothing,
    Waiting(Key),
    Choosing,
    Building(Key),
    Checking(Key),
    Holding(Key),
    Releasing(Key),
    Pinging(Key),
    Closing(Key),
}

#[derive(Default)]
struct Caller {
    doing: Doing,
    permit: Permit,
    arrival: Nanos,
}

#[derive(Default)]
struct World {
    random: Rng,
    now: Nanos,
    min_size: i64,
    max_size: i64,
    ledger: Ledger,
    queue: WaitQueue<()>,
    stack: VecDeque<Key>,
    callers: Vec<Caller>,
    /// The arrivals of those who wait.
    waiting: BTreeSet<Nanos>,
    /// Counted apart from the ledger, from the start of a build to the end of a close.
    open: i64,
    borrows: i64,
}

impl FirstSteps for (&mut World, &mut Permit) {
    type Served = Doing;
    type Error = Infallible;

    fn admit(&mut self, has_looked: bool) -> Result<Admission, Infallible> {
        let demand = self.0.demand();
        let step = admit(&mut self.0.ledger, self.1, &demand, &Gates::default(), has_looked);
        assert!(!matches!((step, has_looked), (Admission::Refuse(_), _) | (Admission::Take, true)), "{step:?}");
        Ok(step)
    }

    fn take_idle(&mut self) -> Result<Option<Doing>, Infallible> {
        let (World { stack, ledger, .. }, permit) = self;
        Ok(std::iter::from_fn(|| stack.pop_front()).find(|key| ledger.take(*key, permit)).map(Doing::Checking))
    }

    fn build(&mut self) -> Result<Option<Doing>, Infallible> {
        self.0.open += 1;
        Ok(Some(Doing::Building(self.0.ledger.begin_build(self.1))))
    }

    fn find_other_way(&mut self) -> Result<Option<Doing>, Infallible> {
        Ok(None)
    }
}

impl World {
    fn demand(&self) -> Demand {
        let (supply, ahead, waiting) = (self.stack.len() as i64, self.queue.granted(), Some(self.queue.waiting()));
        Demand { min_size: self.min_size, max_size: self.max_size, supply, ahead, waiting }
    }

    fn serve(&mut self) {
        while let Some((arrival, key)) = self.queue.first()
            && Capacity(&self.ledger).waiters_to_wake(&self.demand(), &Gates::default()) > 0
        {
            assert!(self.unpromised() > 0, "woken for nothing");
            assert_eq!(Some(arrival), self.waiting.pop_first(), "served out of order");
            self.queue.decide(key, Verdict::Granted);
        }
    }

    fn fails(&mut self) -> bool {
        self.random.u8(..5) == 0
    }

    fn step(&mut self, id: usize, may_begin: bool) {
        let mut caller = std::mem::take(&mut self.callers[id]);
        let permit = &mut caller.permit;
        caller.doing = match caller.doing {
            Doing::Nothing if may_begin => self.begin(&mut caller),
            Doing::Nothing => Doing::Nothing,
            Doing::Waiting(key) => self.wake(key, &mut caller, may_begin),
            Doing::Choosing => self.choose(&mut caller),
            Doing::Building(key) if self.fails() => {
                self.open -= 1;
                self.ledger.at(key).fail_build();
                self.ledger.give_up(permit);
                Doing::Nothing
            }
            Doing::Building(key) => {
                assert_eq!(self.ledger.at(key).take_back(), Some(Returned::NewForBorrower));
                assert_eq!(self.ledger.at(key).keep_ready(), Ok(()));
                self.lend(key, permit)
            }
            Doing::Checking(key) | Doing::Holding(key) | Doing::Pinging(key) if self.fails() => self.evict(key),
            Doing::Checking(key) => self.lend(key, permit),
            Doing::Holding(key) => self.release(key),
            Doing::Releasing(key) | Doing::Pinging(key) => self.store(key),
            Doing::Closing(key) => {
                self.open -= 1;
                self.ledger.at(key).finish_close();
                if self.ledger.permits().has(permit) { Doing::Choosing } else { Doing::Nothing }
            }
        };
        self.callers[id] = caller;
        self.serve();
    }

    fn begin(&mut self, caller: &mut Caller) -> Doing {
        self.now += 1;
        caller.arrival = self.now;
        let is_warm =
            self.queue.waiting() + self.queue.granted() == 0 && Capacity(&self.ledger).takes_at_once(self.min_size);
        match (self.random.u8(..20), self.stack.front().copied()) {
            (0, _) => {
                self.ledger.mark_all(Reason::Retired);
                Doing::Nothing
            }
            (1..=3, Some(key)) if self.ledger.at(key).inspect() => Doing::Pinging(key),
            (4..=10, Some(key))
                if is_warm && self.ledger.shortcut(key, Phase::Idle).map(|slot| slot.lend()).is_some() =>
            {
                self.stack.pop_front();
                self.borrows += 1;
                Doing::Holding(key)
            }
            _ => {
                let must_wait = !self.waiting.is_empty() || self.unpromised() <= 0;
                let doing = self.choose(caller);
                assert_eq!(matches!(doing, Doing::Waiting(_)), must_wait, "a newcomer's turn");
                doing
            }
        }
    }

    /// A waiter can give up at any time, even with a grant in hand.
    fn wake(&mut self, key: Key, caller: &mut Caller, may_give_up: bool) -> Doing {
        let gives_up = may_give_up && self.fails();
        if !gives_up && self.waiting.contains(&caller.arrival) {
            return Doing::Waiting(key);
        }
        self.waiting.remove(&caller.arrival);
        self.queue.leave(key);
        if gives_up {
            return Doing::Nothing;
        }
        self.ledger.issue(&mut caller.permit);
        Doing::Choosing
    }

    fn choose(&mut self, caller: &mut Caller) -> Doing {
        let Ok(served) = take_first_steps(&mut (&mut *self, &mut caller.permit));
        served.unwrap_or_else(|| {
            self.ledger.give_up(&mut caller.permit);
            self.waiting.insert(caller.arrival);
            Doing::Waiting(self.queue.join((), Want::Permit { arrival: caller.arrival }, NEVER))
        })
    }

    fn lend(&mut self, key: Key, permit: &mut Permit) -> Doing {
        if self.ledger.lend(key, permit).is_err() {
            return self.evict(key);
        }
        self.borrows += 1;
        Doing::Holding(key)
    }

    fn release(&mut self, key: Key) -> Doing {
        if self.random.bool() && self.ledger.shortcut(key, Phase::Lent).map(|slot| slot.store()).is_some() {
            self.stack.push_back(key);
            return Doing::Nothing;
        }
        assert_eq!(self.ledger.at(key).take_back(), Some(Returned::FromBorrower));
        Doing::Releasing(key)
    }

    fn store(&mut self, key: Key) -> Doing {
        let Ok(needs_push) = self.ledger.at(key).store() else { return self.evict(key) };
        assert_ne!(needs_push, self.stack.contains(&key));
        self.stack.extend(needs_push.then_some(key));
        Doing::Nothing
    }

    fn evict(&mut self, key: Key) -> Doing {
        assert!(self.ledger.at(key).evict(Reason::Error) && self.ledger.at(key).begin_close());
        self.stack.retain(|other| *other != key);
        Doing::Closing(key)
    }

    fn in_use(&self) -> Vec<Key> {
        use Doing::*;
        let key = |caller: &Caller| match caller.doing {
            Building(key) | Checking(key) | Holding(key) | Releasing(key) | Pinging(key) | Closing(key) => Some(key),
            Nothing | Waiting(_) | Choosing => None,
        };
        self.callers.iter().filter_map(key).collect()
    }

    /// How many more callers could be served, worked out without the ledger.
    fn unpromised(&self) -> i64 {
        let on_their_way = self.callers.iter().filter(|caller| caller.doing == Doing::Choosing).count();
        self.max_size - (self.in_use().len() + on_their_way) as i64 - self.queue.granted()
    }

    fn check_rules(&self) {
        assert!(self.open <= self.max_size, "rule 1: too many connections");

        let in_use = self.in_use();
        assert_eq!(in_use.iter().collect::<BTreeSet<_>>().len(), in_use.len(), "rule 2: a connection has two users");

        let idle = self.stack.iter().filter(|key| !in_use.contains(key)).count() as i64;
        let counts = (self.ledger.total(), self.ledger.slots().count(Phase::Idle), self.ledger.counters().borrows);
        assert_eq!(counts, (self.open, idle, self.borrows), "rule 3: a wrong count");
        assert_eq!(self.open, idle + in_use.len() as i64, "rule 3: a lost slot");

        assert!(self.waiting.is_empty() || self.unpromised() <= 0, "rule 4: a waiter could be served");
    }
}

#[test]
fn the_four_rules_hold_at_every_step() {
    for_seeds(1000, |mut random| {
        let (count, min_size, max_size) = (random.usize(2..9), random.i64(0..4), random.i64(1..5));
        let callers = (0..count).map(|_| Caller::default()).collect();
        let mut world = World { random: random.fork(), min_size, max_size, callers, ..World::default() };
        for step in 0..1500 {
            world.step(random.usize(..count), step < 400);
            world.check_rules();
        }
        assert!(world.callers.iter().all(|caller| caller.doing == Doing::Nothing), "somebody never finished");
        assert_eq!((world.ledger.permits().count(), world.queue.granted()), (0, 0));
    });
}

//! Callers step through the ledger and the queue in random order, and any step may fail.

use std::collections::{HashSet, VecDeque};

use crate::engine::{Key, Ledger, Phase, Reason, Returned, Turn, Verdict, WaitQueue, Want};

#[derive(Clone, Copy)]
enum Caller {
    Away,
    Waiting(Key),
    Choosing,
    Building(Key),
    Checking(Key),
    Holding(Key),
    Releasing(Key),
    Pinging(Key),
    Closing(Key),
}

struct World {
    random: fastrand::Rng,
    max_size: i64,
    ledger: Ledger<()>,
    queue: WaitQueue<usize>,
    stack: VecDeque<Key>,
    callers: Vec<(Caller, Turn)>,
    /// Who waits, in order of arrival.
    arrivals: VecDeque<usize>,
    /// Counted apart from the ledger, from the start of a build to the end of a close.
    open: i64,
}

impl World {
    fn spare(&self) -> i64 {
        self.ledger.spare(self.stack.len() as i64, self.max_size) - self.queue.granted()
    }

    fn serve(&mut self) {
        while let Some(key) = self.queue.first_servable(self.spare(), 0) {
            assert_eq!(self.queue.decide(key, &Verdict::Granted), self.arrivals.pop_front(), "served out of order");
        }
    }

    fn fails(&mut self) -> bool {
        self.random.u8(..5) == 0
    }

    fn step(&mut self, id: usize, may_begin: bool) {
        let (caller, mut turn) = self.callers[id];
        let next = match caller {
            Caller::Away if may_begin => self.begin(id, &mut turn),
            Caller::Away => Caller::Away,
            Caller::Waiting(key) => self.wake(id, key, &mut turn, may_begin),
            Caller::Choosing => self.choose(&mut turn),
            Caller::Building(key) if self.fails() => {
                self.open -= 1;
                self.ledger.fail_build(key);
                self.ledger.give_up(&mut turn);
                Caller::Away
            }
            Caller::Building(key) => {
                assert_eq!(self.ledger.take_back(key, |()| true), Some(Returned::NewForBorrower));
                self.ledger.keep_ready(key, false);
                self.lend(key, &mut turn)
            }
            Caller::Checking(key) | Caller::Holding(key) | Caller::Pinging(key) if self.fails() => self.condemn(key),
            Caller::Checking(key) => self.lend(key, &mut turn),
            Caller::Holding(key) => {
                assert_eq!(self.ledger.take_back(key, |()| true), Some(Returned::FromBorrower));
                assert_eq!(self.ledger.take_back(key, |()| true), None, "released twice");
                Caller::Releasing(key)
            }
            Caller::Releasing(key) | Caller::Pinging(key) => self.store(key),
            Caller::Closing(key) => {
                self.open -= 1;
                self.ledger.finish_close(key);
                assert!(!self.ledger.begin_close(key), "dropped twice");
                if turn.is_admitted() { Caller::Choosing } else { Caller::Away }
            }
        };
        self.callers[id] = (next, turn);
        self.serve();
    }

    fn begin(&mut self, id: usize, turn: &mut Turn) -> Caller {
        match (self.random.u8(..20), self.stack.front().copied()) {
            (0, _) => {
                self.ledger.doom_all(Reason::Retired);
                Caller::Away
            }
            (1..=3, Some(key)) if self.ledger.inspect(key) => Caller::Pinging(key),
            _ if self.queue.waiting() == 0 && self.spare() > 0 => {
                self.ledger.admit(turn);
                Caller::Choosing
            }
            _ => {
                self.arrivals.push_back(id);
                Caller::Waiting(self.queue.join(id, Want::Turn, &mut None))
            }
        }
    }

    /// A waiter can give up at any time, even when it has been granted a turn.
    fn wake(&mut self, id: usize, key: Key, turn: &mut Turn, may_give_up: bool) -> Caller {
        let gives_up = may_give_up && self.fails();
        if !gives_up && self.arrivals.contains(&id) {
            return Caller::Waiting(key);
        }
        self.arrivals.retain(|other| *other != id);
        self.queue.leave(key);
        if gives_up {
            return Caller::Away;
        }
        self.ledger.admit(turn);
        Caller::Choosing
    }

    fn choose(&mut self, turn: &mut Turn) -> Caller {
        while let Some(key) = self.stack.pop_front() {
            if self.ledger.take(key, turn, |()| true) {
                return Caller::Checking(key);
            }
        }
        if self.ledger.reserve_below(self.max_size, self.ledger.total(), turn) {
            self.open += 1;
            return Caller::Building(self.ledger.open(turn, false));
        }
        // Only a ping that began after the grant can take away what a turn was owed.
        assert!(self.callers.iter().any(|(caller, _)| matches!(caller, Caller::Pinging(_) | Caller::Closing(_))));
        Caller::Choosing
    }

    fn lend(&mut self, key: Key, turn: &mut Turn) -> Caller {
        if self.ledger.lend(key, turn).is_ok() { Caller::Holding(key) } else { self.condemn(key) }
    }

    fn store(&mut self, key: Key) -> Caller {
        if self.ledger.store(key).is_err() {
            return self.condemn(key);
        }
        if !self.stack.contains(&key) {
            self.stack.push_back(key);
        }
        Caller::Away
    }

    fn condemn(&mut self, key: Key) -> Caller {
        assert!(self.ledger.condemn(key, Reason::Error) && self.ledger.begin_close(key));
        self.stack.retain(|other| *other != key);
        Caller::Closing(key)
    }

    fn check_rules(&self) {
        assert!(self.open <= self.max_size, "rule 1: too many connections");

        let mut used = HashSet::new();
        for (caller, _) in &self.callers {
            use Caller::*;
            if let Building(key) | Checking(key) | Holding(key) | Releasing(key) | Pinging(key) | Closing(key) = caller
            {
                assert!(used.insert(key.to_bits()), "rule 2: a connection has two users");
            }
        }

        let idle = self.stack.iter().filter(|key| self.ledger.phase(**key) == Some(Phase::Idle)).count() as i64;
        assert_eq!((self.ledger.total(), self.ledger.idle()), (self.open, idle), "rule 3: a wrong count");
        assert_eq!(self.open, idle + used.len() as i64, "rule 3: a lost slot");

        let on_their_way = self.callers.iter().filter(|(caller, _)| matches!(caller, Caller::Choosing)).count();
        let owed = on_their_way as i64 + self.queue.granted();
        let free = idle + self.max_size - self.open;
        assert!(self.arrivals.is_empty() || free <= owed, "rule 4: a waiter could be served");
    }
}

#[test]
fn the_four_rules_hold_at_every_step() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.usize(2..9);
        let mut world = World {
            max_size: random.i64(1..5),
            random: random.fork(),
            ledger: Ledger::default(),
            queue: WaitQueue::default(),
            stack: VecDeque::new(),
            callers: vec![(Caller::Away, Turn::default()); count],
            arrivals: VecDeque::new(),
            open: 0,
        };
        // Captured output is shown only on failure, where its last line is the seed.
        println!("seed {seed}");
        for step in 0..2000 {
            world.step(random.usize(..count), step < 400);
            world.check_rules();
        }
        assert!(world.callers.iter().all(|(caller, _)| matches!(caller, Caller::Away)), "somebody never finished");
        assert!(world.ledger.admit_if_alone(&mut Turn::default()) && world.queue.is_unused());
    }
}

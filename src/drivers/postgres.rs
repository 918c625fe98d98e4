//! PostgreSQL, through PDO. Our own queries go straight to libpq, so that the driver keeps no trace of them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::attributes::WatchedPdo;
use super::backend::{Backend, Check, Cleaned, Close, Condition, Event, LONGEST_SILENCE, Report, Reset, Scope, Stage};
use super::driver::{Driver, Kind};
use super::outcome_of_reset;
use super::pdo::{self, ATTR_EMULATE_PREPARES, PlainTransactions, throwing};
use super::transaction::Transactional;
use crate::engine::{NEVER, Nanos};
use crate::host::Ending;
use crate::os::clock;
use crate::os::libpq::{Libpq, Status};
use crate::reuse;
use crate::runtime::coroutine::{Hook, wait_for_socket};
use crate::session::postgres::{Postgres, Route, TERMINATE, Wire};
use crate::session::watch::{self, Watch};
use crate::session::{Answer, Fault, Signs, Terms};
use crate::zend::below::libpq::save_trips;
use crate::zend::{Object, Outcome, check};

const ATTR_DISABLE_PREPARES: i64 = 1000;

/// A `COMMIT` of an aborted transaction rolls back and succeeds. Any other statement fails.
const TRANSACTIONS: PlainTransactions = PlainTransactions { ping: select_one, before_commit: select_one };

struct PostgresPdo {
    pdo: Rc<WatchedPdo>,
    watch: Rc<Watch>,
    session: RefCell<Postgres>,
    /// False if the set-up is not known, or the server lacks the commands.
    can_reset: Cell<bool>,
    /// For a session that is not to be cleaned.
    role: RefCell<Option<Vec<u8>>>,
}

pub fn adopt(handle: &Object) -> Option<Driver> {
    let pdo = Rc::new(WatchedPdo::start(handle, |_| {})?);
    let client = pdo.watch.libpq_client()?;
    let (watch, session) = (watch::of(client), Postgres::new(pdo.watch.libpq(), Terms::default()).into());
    watch.forget_recent(Signs::all());
    let backend = PostgresPdo { pdo: Rc::clone(&pdo), watch, session, can_reset: false.into(), role: None.into() };
    Some(
        Driver::new(backend, Kind::Server)
            .with_transactions(TRANSACTIONS)
            .with_pdo(Some(pdo))
            .with_client(client)
            .with_hook(Hook::Postgres),
    )
}

fn select_one(pdo: &Object) -> Outcome {
    pdo::exec(pdo, "SELECT 1")
}

fn within_silence() -> Nanos {
    clock::monotonic() + LONGEST_SILENCE
}

impl PostgresPdo {
    fn libpq(&self) -> Libpq<'_> {
        self.pdo.watch.libpq()
    }

    /// Other coroutines run while `talk` waits. If it gives up on an answer, nothing else can follow on that connection.
    fn talk<T>(&self, talk: impl FnOnce(&mut Postgres, Wire) -> Answer<T>) -> Answer<T> {
        let mut session = self.session.try_borrow_mut().map_err(|_| Fault::Lost)?;
        let answer = talk(&mut session, Wire { libpq: self.libpq(), wait: &wait_for_socket });
        if matches!(answer, Err(Fault::Silent)) {
            self.libpq().hang_up();
        }
        answer
    }

    fn outcome(&self, answer: Answer) -> Outcome<Cleaned> {
        outcome_of_reset("PostgreSQL", answer, || self.libpq().error())
    }

    fn learn_setup(&self, handle: &Object, must_clean: bool) -> Outcome {
        self.pdo.save_attributes(handle, &[ATTR_EMULATE_PREPARES, ATTR_DISABLE_PREPARES], Vec::new())?;
        // This round trip goes through the handle, so that a failure is the driver's own exception.
        throwing(handle, || select_one(handle))?;
        let must_roll_back = must_clean && self.libpq().status() == Status::InTransaction;
        let learnt = self.talk(|session, wire| {
            session.learn_setup(wire)?;
            if must_clean && (session.route() != Route::Shared || must_roll_back) {
                session.begin_reset(wire, Signs::empty())?;
            }
            session.finish(wire, NEVER)
        });
        if let Some(client) = self.pdo.watch.libpq_client().filter(|_| reuse::pipelines() == Ok(true)) {
            self.watch.prepared.borrow_mut().forget_all();
            save_trips(client, self.session.borrow().route());
        }
        // Some servers speak the protocol and lack these statements. A query that has failed has changed nothing.
        self.can_reset.set(learnt.is_ok());
        if matches!(learnt, Err(Fault::Lost)) { self.outcome(learnt).map(drop) } else { check() }
    }

    fn read_role(&self) -> Outcome<Vec<u8>> {
        let role =
            self.talk(|session, wire| session.value_of(wire, "SELECT concat(session_user, ' ', current_user)", NEVER));
        self.outcome(role.clone().map(drop)).map(|_| role.unwrap_or_default())
    }

    /// Reading on would then throw, so that nobody takes the rows so far for all of them.
    fn abandon_results(&self) -> Outcome {
        let is_unfinished = self.libpq().status() == Status::Active && !self.pdo.watch.is_in_driver();
        if is_unfinished || self.pdo.watch.has_scrollable_statement() {
            self.pdo.watch.abandon_statements();
        }
        if is_unfinished {
            // If that takes too long, the session is replaced.
            let _ = Wire { libpq: self.libpq(), wait: &wait_for_socket }.discard_result(within_silence());
        }
        check()
    }

    fn clean(&self, handle: &Object, reset: Reset) -> Outcome<Report> {
        let has_rolled_back = self.libpq().status() == Status::InTransaction;
        self.pdo.watch.forget_notice_callback(handle)?;
        let is_restored = self.pdo.restore_attributes(handle, &[])?;
        let has_cursor = reset.is_held && self.pdo.watch.has_scrollable_statement();
        let signs = self.watch.recent() | if has_cursor { Signs::HELD_CURSOR } else { Signs::empty() };
        let is_shared = self.session.try_borrow().is_ok_and(|session| session.route() == Route::Shared);
        // Whoever releases a transaction may count on its locks being free.
        let is_early = reset.may_return_early && !has_rolled_back && !is_shared;
        let reset_session = |session: &mut Postgres, wire: Wire| {
            session.begin_reset(wire, signs)?;
            self.watch.prepared.borrow_mut().forget_all();
            if is_early { Ok(()) } else { session.finish(wire, NEVER) }
        };
        let cleaned =
            match (is_restored && self.can_reset.get()).then(|| self.outcome(self.talk(reset_session))).transpose()? {
                None | Some(Cleaned::Impossible) => {
                    TRANSACTIONS.roll_back(handle)?;
                    return Ok(Report { has_rolled_back, ..Report::of(Cleaned::Impossible) });
                }
                Some(_) if is_early => Cleaned::Pending,
                Some(_) if has_cursor => Cleaned::Partly,
                Some(cleaned) => cleaned,
            };
        let has_asked_server = has_rolled_back || !is_shared;
        Ok(Report { cleaned, has_rolled_back, has_asked_server, was_used: true, needs_on_connect: !is_shared })
    }
}

impl Backend for PostgresPdo {
    fn set_up(&self, handle: &Object, stage: Stage, must_clean: bool) -> Outcome {
        if stage == Stage::Opened {
            return self.learn_setup(handle, must_clean);
        }
        self.session.borrow_mut().seal_setup(self.libpq());
        if !must_clean && self.can_reset.get() {
            self.role.replace(Some(self.read_role()?));
        }
        Ok(())
    }

    fn check(&self, _handle: &Object, question: Check) -> Outcome<bool> {
        let ask = |sql| self.talk(|session, wire| session.value_of(wire, sql, within_silence()));
        let is_so = match question {
            // Its holder is still reading a result, which a query of ours would destroy.
            Check::Alive if self.libpq().status() == Status::Active => true,
            Check::Alive => ask("SELECT 1").is_ok(),
            Check::Writable => ask("SHOW transaction_read_only").is_ok_and(|value| value == b"off"),
            Check::SameRole => {
                let role = self.role.borrow().clone();
                role.map_or(Ok(true), |role| Ok(self.read_role()? == role))?
            }
        };
        check().map(|()| is_so)
    }

    fn reset(&self, handle: &Object, reset: Reset) -> Outcome<Report> {
        if reset.scope == Scope::Session {
            self.pdo.expire_statements();
        }
        // A statement that fetches lazily must not keep a transaction open.
        let is_in_the_way = self.libpq().status() == Status::Active && self.watch.was_in_transaction.get();
        if reset.scope == Scope::Results || is_in_the_way {
            self.abandon_results()?;
        }
        match (self.libpq().status(), reset.scope) {
            (_, Scope::Results) => Ok(Report::default()),
            (Status::Active, _) if reset.is_held && (!is_in_the_way || self.pdo.watch.is_in_driver()) => {
                Ok(Report::of(Cleaned::Partly))
            }
            (Status::Active, _) => Ok(Report::of(Cleaned::Impossible)),
            (_, Scope::Session) => self.clean(handle, reset),
            (_, Scope::Transaction | Scope::Transactions) => {
                let has_rolled_back = TRANSACTIONS.roll_back(handle)?;
                Ok(Report { has_rolled_back, has_asked_server: has_rolled_back, was_used: true, ..Report::default() })
            }
        }
    }

    fn finish_reset(&self, _handle: &Object) -> Outcome<Cleaned> {
        self.outcome(self.talk(|session, wire| session.finish(wire, within_silence())))
    }

    fn condition(&self) -> Condition {
        let (status, socket) = (self.libpq().status(), self.libpq().socket());
        let is_pending = self.session.try_borrow().is_ok_and(|session| session.is_pending());
        Condition {
            socket: (socket >= 0).then_some(socket),
            is_dead: status == Status::Dead,
            is_blocked_by_result: status == Status::Active,
            may_be_working: status == Status::Active && !is_pending,
            ..Condition::default()
        }
    }

    fn has_seen(&self, _handle: &Object, event: Event) -> Outcome<bool> {
        Ok(event == Event::Use && self.libpq().status() != Status::Idle)
    }

    fn ending(&self) -> Option<Ending> {
        let last_words = if self.libpq().is_encrypted() { &[] } else { TERMINATE };
        Some(Ending { socket: Some(self.libpq().copy_socket()?), last_words, when_ended: None })
    }

    fn close(&self, _handle: &Object, how: Close) -> Outcome {
        if matches!(how, Close::HangUp | Close::WriteOff) {
            self.pdo.watch.close();
        }
        if how == Close::HangUp {
            self.libpq().hang_up();
        }
        Ok(())
    }
}

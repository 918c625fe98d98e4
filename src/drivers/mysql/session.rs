//! A session on mysqlnd. Resets go below PDO and mysqli, which can neither send `COM_RESET_CONNECTION`
//! nor put several commands in one write.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{PdoTransactions, mysqli, sql};
use crate::drivers::attributes::WatchedPdo;
use crate::drivers::backend::{
    Backend, Check, Cleaned, Close, Condition, Event, LONGEST_SILENCE, Report, Reset, Scope, Stage,
};
use crate::drivers::driver::{Driver, Kind};
use crate::drivers::pdo::{self, ATTR_EMULATE_PREPARES};
use crate::drivers::transaction::{Mode, Transactional};
use crate::drivers::{outcome_of_reset, refuse_persistent};
use crate::engine::NEVER;
use crate::exceptions::POOL_EXCEPTION;
use crate::host::Ending;
use crate::os::clock;
use crate::runtime::coroutine::Hook;
use crate::session::mysql::{AUTOCOMMIT, IN_TRANSACTION, Mysql, QUIT, Wire};
use crate::session::watch::{self, Watch};
use crate::session::{Answer, Fault, Signs, Terms};
use crate::zend::below::mysqlnd::{Client, Settings};
use crate::zend::{Object, Outcome, Text, check};

const ATTR_AUTOCOMMIT: i64 = 0;
const ATTR_FETCH_TABLE_NAMES: i64 = 14;
const ATTR_DEFAULT_STR_PARAM: i64 = 21;
const ATTR_USE_BUFFERED_QUERY: i64 = 1000;
/// PHP 8.5 has made it another name of `ATTR_EMULATE_PREPARES`, and has given its number to another.
const ATTR_DIRECT_QUERY: i64 = if cfg!(php85) { ATTR_EMULATE_PREPARES } else { 1004 };
const FETCH_ASSOC: i64 = 2;

struct MysqlHandle {
    client: Rc<Client>,
    watch: Rc<Watch>,
    /// `None` for mysqli.
    pdo: Option<Rc<WatchedPdo>>,
    session: RefCell<Mysql>,
    /// `None` until the set-up has been learnt.
    opened: RefCell<Option<Opened>>,
    /// False if the set-up is not known, or the server lacks the commands.
    can_reset: Cell<bool>,
}

/// The client's side of the set-up.
struct Opened {
    thread_id: u64,
    settings: Settings,
    autocommit: bool,
    /// PDO's own idea of it, which plain SQL does not change.
    autocommit_attribute: bool,
}

fn adopt(client: Rc<Client>, pdo: Option<Rc<WatchedPdo>>) -> Driver {
    let (id, watch) = (client.id(), watch::of(client.id()));
    let account = watch.account.borrow().clone().filter(|_| !watch.recent().contains(Signs::RELOGGED));
    // Without the login, what `$open` has sent is not known either.
    watch.note(if account.is_none() { Signs::USED } else { Signs::empty() });
    watch.forget_recent(!(Signs::USED | Signs::LASTING));
    let session = Mysql::new(account, client.is_compressed(), Terms::default()).into();
    let backend =
        MysqlHandle { client, watch, pdo: pdo.clone(), session, opened: None.into(), can_reset: false.into() };
    Driver::new(backend, Kind::Server).with_pdo(pdo).with_client(id).with_hook(Hook::Sockets)
}

pub fn adopt_pdo(handle: &Object) -> Outcome<Option<Driver>> {
    let Some(client) = Client::of(handle)? else { return Ok(None) };
    let pdo = WatchedPdo::start(handle, |_| {});
    Ok(pdo.map(|pdo| adopt(client.into(), Some(pdo.into())).with_transactions(PdoTransactions)))
}

pub fn adopt_mysqli(handle: &Object) -> Outcome<Driver> {
    mysqli::refuse_if_unconnected(handle)?;
    match Client::of(handle)?.map(Rc::new) {
        Some(client) if client.is_persistent_mysqli(handle) => Err(refuse_persistent()),
        Some(client) => Ok(adopt(Rc::clone(&client), None).with_transactions(MysqliTransactions(client))),
        None => {
            Err(POOL_EXCEPTION.throw("$open returned a mysqli whose connection cannot be reached through mysqlnd."))
        }
    }
}

fn is_in_transaction(client: &Client) -> bool {
    client.server_status() & IN_TRANSACTION != 0
}

impl MysqlHandle {
    /// Other coroutines may run while `talk` waits. The handle can be used again once nothing is outstanding.
    fn talk<T>(&self, talk: impl FnOnce(&mut Mysql, &mut dyn Wire) -> Answer<T>) -> Answer<T> {
        let mut session = self.session.try_borrow_mut().map_err(|_| Fault::Lost)?;
        session.status = self.client.server_status();
        let answer = talk(&mut session, &mut &*self.client);
        match answer {
            Err(Fault::Lost | Fault::Silent) => self.client.hang_up(),
            _ if session.is_pending() => {}
            _ => self.client.end_exchange(session.status),
        }
        answer
    }

    fn outcome(answer: Answer) -> Outcome<Cleaned> {
        outcome_of_reset("MySQL", answer, || "MySQL server has gone away".into())
    }

    fn run(&self, statements: &[&str]) -> Outcome<Cleaned> {
        Self::outcome(self.talk(|session, wire| session.run(wire, statements)))
    }

    fn is_same_session(&self, opened: &Opened) -> bool {
        opened.thread_id == self.client.thread_id() && !self.watch.recent().contains(Signs::RELOGGED)
    }

    /// False if the handle has connected again, or changed its user.
    fn restore_client(&self) -> bool {
        let opened = self.opened.borrow();
        let Some(opened) = opened.as_ref().filter(|opened| self.is_same_session(opened)) else { return false };
        self.client.restore(&opened.settings);
        // Setting the attribute would commit.
        if let Some(pdo) = &self.pdo {
            pdo.watch.set_autocommit_flag(opened.autocommit_attribute);
        }
        true
    }

    fn clean(&self, handle: &Object, may_return_early: bool) -> Outcome<Cleaned> {
        let is_restored =
            self.pdo.as_ref().map_or(Ok(true), |pdo| pdo.restore_attributes(handle, &[ATTR_AUTOCOMMIT]))?;
        let mut is_early = may_return_early;
        let reset = |session: &mut Mysql, wire: &mut dyn Wire| {
            session.begin_reset(wire, self.watch.recent())?;
            is_early &= !session.has_steps_left();
            if is_early { Ok(()) } else { session.finish(wire, NEVER) }
        };
        let can_reset = is_restored && self.can_reset.get() && self.restore_client();
        match can_reset.then(|| Self::outcome(self.talk(reset))).transpose()? {
            None | Some(Cleaned::Impossible) => {
                // The locks go at the release, and not only when the server notices that the session has ended.
                let _ = self.talk(|session, wire| session.run(wire, &[sql::ROLL_BACK, "UNLOCK TABLES"]));
                check().map(|()| Cleaned::Impossible)
            }
            Some(_) if is_early => Ok(Cleaned::Pending),
            Some(cleaned) => Ok(cleaned),
        }
    }

    /// The rollback comes first, because either of the others can commit. In an XA transaction it fails.
    fn end_transactions(&self) -> Outcome<Cleaned> {
        let opened = self.opened.borrow().as_ref().map(|opened| (opened.autocommit, opened.autocommit_attribute));
        let (autocommit, attribute) = opened.unwrap_or((true, true));
        if let Some(pdo) = &self.pdo {
            pdo.watch.set_autocommit_flag(attribute);
        }
        self.run(&[
            sql::ROLL_BACK,
            "UNLOCK TABLES",
            if autocommit { "SET autocommit = 1" } else { "SET autocommit = 0" },
        ])
    }

    fn ping(&self, handle: &Object) -> Outcome {
        if self.pdo.is_some() { super::pdo::ping(handle) } else { mysqli::run(handle, sql::PING) }
    }

    /// Returns PDO's idea of autocommit.
    fn save_attributes(watched: &WatchedPdo, handle: &Object) -> Outcome<bool> {
        // PDO does not report whether it puts the table's name before a column's.
        let row = pdo::throwing(handle, || {
            pdo::step(&pdo::query(handle, "SELECT 1 AS `1` LIMIT 1")?, c"fetch", &[FETCH_ASSOC.into()])
        })?;
        let has_table_names = row.entries().any(|(name, _)| name.as_text().is_some());
        let readable = [ATTR_EMULATE_PREPARES, ATTR_DEFAULT_STR_PARAM, ATTR_USE_BUFFERED_QUERY, ATTR_DIRECT_QUERY];
        watched.save_attributes(handle, &readable, vec![(ATTR_FETCH_TABLE_NAMES, has_table_names.into())])?;
        Ok(Text::cast(&pdo::attribute(handle, ATTR_AUTOCOMMIT)?)?.as_bytes() == b"1")
    }
}

impl Backend for MysqlHandle {
    fn set_up(&self, handle: &Object, stage: Stage, must_clean: bool) -> Outcome {
        if stage == Stage::Complete {
            return Ok(());
        }
        let may_have_sent_sql = self.watch.recent().contains(Signs::USED);
        // This round trip goes through the handle, so that a failure is the driver's own exception.
        let autocommit_attribute = match &self.pdo {
            Some(pdo) => Self::save_attributes(pdo, handle)?,
            None => self.ping(handle).map(|()| true)?,
        };
        self.opened.replace(Some(Opened {
            thread_id: self.client.thread_id(),
            settings: self.client.settings(),
            autocommit: self.client.server_status() & AUTOCOMMIT != 0,
            autocommit_attribute,
        }));
        // A server that cannot be cleaned keeps its set-up, but every used session is replaced.
        let learnt = self.talk(|session, wire| session.learn_setup(wire, may_have_sent_sql));
        if learnt == Err(Fault::Lost) {
            return Self::outcome(learnt).map(drop);
        }
        self.can_reset.set(learnt.is_ok() && !self.watch.recent().contains(Signs::LASTING));
        if must_clean && self.can_reset.get() {
            let reset = |session: &mut Mysql, wire: &mut dyn Wire| {
                session.begin_reset(wire, Signs::empty()).and_then(|()| session.finish(wire, NEVER))
            };
            self.can_reset.set(Self::outcome(self.talk(reset))? == Cleaned::Wholly);
        }
        Ok(())
    }

    fn check(&self, handle: &Object, question: Check) -> Outcome<bool> {
        let deadline = clock::monotonic() + LONGEST_SILENCE;
        match question {
            Check::Alive => {
                let answer = self.client.with_deadline(deadline, || self.ping(handle));
                if answer.is_err() && !self.client.is_open() {
                    self.client.hang_up();
                }
                answer.map(|()| true)
            }
            Check::Writable => {
                let answer = self.talk(|session, wire| session.is_writable(wire, deadline));
                check().map(|()| answer == Ok(true))
            }
            Check::SameRole => Ok(true),
        }
    }

    fn reset(&self, handle: &Object, reset: Reset) -> Outcome<Report> {
        let (has_rolled_back, is_blocked) = (is_in_transaction(&self.client), self.condition().is_blocked_by_result);
        match (&self.pdo, reset.scope) {
            (Some(pdo), Scope::Results) if is_blocked => pdo.watch.abandon_statements(),
            (Some(pdo), Scope::Session) => pdo.expire_statements(),
            _ => {}
        }
        let cleaned = match reset.scope {
            Scope::Results => return check().map(|()| Report::default()),
            // Not even a rollback can be sent, and a transaction must not wait for its reader.
            scope if is_blocked && reset.is_held && !has_rolled_back && scope != Scope::Transactions => {
                return Ok(Report::of(Cleaned::Partly));
            }
            _ if is_blocked => Self::outcome(Err(Fault::Refused("a result is unread".into()))),
            // A query that its coroutine has left may still be running, and the socket is needed to see it end.
            _ if !self.client.is_open() => Self::outcome(Err(Fault::Lost)),
            Scope::Transaction if !has_rolled_back => return Ok(Report::default()),
            Scope::Transaction => Self::outcome(self.talk(|session, wire| session.roll_back(wire))),
            Scope::Transactions => self.end_transactions(),
            // Whoever releases a transaction may count on its locks being free.
            Scope::Session => self.clean(handle, reset.may_return_early && !has_rolled_back),
        }?;
        // A prepared XA transaction is still there.
        let has_rolled_back = has_rolled_back && (cleaned != Cleaned::Impossible || !is_in_transaction(&self.client));
        let needs_on_connect = reset.scope == Scope::Session;
        Ok(Report { cleaned, has_rolled_back, has_asked_server: true, was_used: true, needs_on_connect })
    }

    fn finish_reset(&self, _handle: &Object) -> Outcome<Cleaned> {
        Self::outcome(self.talk(|session, wire| session.finish(wire, clock::monotonic() + LONGEST_SILENCE)))
    }

    fn condition(&self) -> Condition {
        let (is_open, is_ready) = (self.client.is_open(), self.client.is_ready());
        let is_pending = self.session.try_borrow().is_ok_and(|session| session.is_pending());
        Condition {
            socket: self.client.socket(),
            is_dead: !is_open,
            is_blocked_by_result: is_open && !is_ready,
            may_be_working: !is_ready && !is_pending,
            commits_each_statement: self.client.server_status() & AUTOCOMMIT != 0,
            has_statements: self.client.has_statements(),
            ..Condition::default()
        }
    }

    fn has_seen(&self, _handle: &Object, event: Event) -> Outcome<bool> {
        let opened = self.opened.borrow();
        let is_as_opened = |opened: &Opened| opened.settings == self.client.settings() && self.is_same_session(opened);
        let has_changed = || self.pdo.is_none() && !opened.as_ref().is_some_and(is_as_opened);
        Ok(event == Event::Use && (!self.client.is_ready() || has_changed()))
    }

    fn ending(&self) -> Option<Ending> {
        let last_words = if self.client.is_encrypted() || self.client.is_compressed() { &[][..] } else { QUIT };
        Some(Ending { socket: Some(self.client.copy_socket()?), last_words, when_ended: None })
    }

    fn close(&self, handle: &Object, how: Close) -> Outcome {
        match (how, &self.pdo) {
            (Close::Politely, None) => return mysqli::close(handle),
            (Close::Politely, Some(_)) => return Ok(()),
            (Close::WriteOff, _) => self.client.write_off(),
            (Close::HangUp | Close::Abandon, _) => self.client.hang_up(),
        }
        if let Some(pdo) = &self.pdo {
            pdo.watch.close();
        }
        check()
    }
}

struct MysqliTransactions(Rc<Client>);

impl Transactional for MysqliTransactions {
    fn begin(&self, link: &Object) -> Outcome {
        mysqli::begin(link, || is_in_transaction(&self.0))
    }

    fn commit(&self, link: &Object) -> Outcome {
        mysqli::commit(link)
    }

    fn roll_back(&self, link: &Object) -> Outcome<bool> {
        let was_open = is_in_transaction(&self.0);
        mysqli::run(link, sql::ROLL_BACK).map(|()| was_open)
    }

    fn exec(&self, link: &Object, sql: &str) -> Outcome {
        mysqli::run(link, sql)
    }

    fn begin_as(&self, handle: &Object, mode: Mode, autocommits: bool) -> Outcome<Option<&'static str>> {
        sql::begin_as(self, handle, mode, autocommits)
    }

    fn roll_back_to(&self, handle: &Object, savepoint: &str) -> Outcome {
        sql::roll_back_to(self, handle, savepoint)
    }
}

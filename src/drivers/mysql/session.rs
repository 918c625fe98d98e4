//! A session on mysqlnd. Resets go below PDO and mysqli, which can neither send `COM_RESET_CONNECTION`
//! nor put several commands in one write.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::seen::{Seen, is_safe_to_reset};
use super::setup::{ResetResult, Setup};
use super::wire::{self, Command, Reply, query};
use super::{PdoTransactions, mysqli, sql};
use crate::drivers::attributes::WatchedPdo;
use crate::drivers::pdo::{self, ATTR_EMULATE_PREPARES};
use crate::drivers::transaction::Transactional;
use crate::drivers::{Cleaned, Report, Reset, Scope, Session, Trouble, refuse_persistent};
use crate::exceptions::POOL_EXCEPTION;
use crate::host::Ending;
use crate::zend::mysqlnd::{Mysqlnd, Observer, Settings};
use crate::zend::{ClientId, Object, Outcome, Text, Thrown, check};

const ATTR_AUTOCOMMIT: i64 = 0;
const ATTR_FETCH_TABLE_NAMES: i64 = 14;
const ATTR_DEFAULT_STR_PARAM: i64 = 21;
const ATTR_USE_BUFFERED_QUERY: i64 = 1000;
const ATTR_DIRECT_QUERY: i64 = 1004;
const FETCH_ASSOC: i64 = 2;
/// `COM_QUIT`, with its header.
const QUIT: &[u8] = &[1, 0, 0, 0, 1];

pub(super) struct Mysql {
    link: Mysqlnd,
    seen: Rc<Seen>,
    /// `None` for mysqli.
    pdo: Option<WatchedPdo>,
    /// `None` until the set-up has been learnt.
    opened: RefCell<Option<Opened>>,
    /// `None` if the server cannot be cleaned.
    setup: RefCell<Option<Setup>>,
    unread_replies: Cell<usize>,
    /// Compression allows only one command at a time, and ProxySQL hangs up on more.
    takes_one_at_a_time: Cell<bool>,
}

/// The client's side of the set-up.
struct Opened {
    identity: (u64, Vec<u8>),
    settings: Settings,
    autocommit: bool,
    /// PDO's own idea of it, which plain SQL does not change.
    autocommit_attribute: bool,
}

fn adopt(link: Mysqlnd, seen: Rc<Seen>, pdo: Option<WatchedPdo>) -> Rc<dyn Session> {
    let (opened, setup, unread_replies) = Default::default();
    Rc::new(Mysql { takes_one_at_a_time: link.is_compressed().into(), link, seen, pdo, opened, setup, unread_replies })
}

pub fn adopt_pdo(handle: &Object) -> Outcome<Option<Rc<dyn Session>>> {
    let seen = Rc::new(Seen::default());
    let link = Mysqlnd::watch(handle, seen.clone())?;
    Ok(link.and_then(|link| Some(adopt(link, seen, Some(WatchedPdo::start(handle, |_| {})?)))))
}

pub fn adopt_mysqli(handle: &Object) -> Outcome<Rc<dyn Session>> {
    mysqli::refuse_if_unconnected(handle)?;
    let seen = Rc::new(Seen::default());
    match Mysqlnd::watch(handle, seen.clone())? {
        Some(link) if link.is_persistent_mysqli(handle) => Err(refuse_persistent()),
        Some(link) => Ok(adopt(link, seen, None)),
        None => {
            Err(POOL_EXCEPTION.throw("$open returned a mysqli whose connection cannot be reached through mysqlnd."))
        }
    }
}

impl Mysql {
    pub(super) fn is_in_transaction(&self) -> bool {
        self.link.server_status() & wire::IN_TRANSACTION != 0
    }

    fn lost(&self) -> Thrown {
        self.link.hang_up();
        check().err().unwrap_or_else(|| POOL_EXCEPTION.throw("MySQL server has gone away"))
    }

    fn send(&self, commands: &[Command]) -> Outcome {
        self.unread_replies.set(commands.len());
        if self.link.send(commands) { Ok(()) } else { Err(self.lost()) }
    }

    fn receive(&self) -> Outcome<Vec<Reply>> {
        let replies = (0..self.unread_replies.take()).map(|_| wire::read_reply(|| self.link.receive()));
        let replies = replies.collect::<Option<Vec<_>>>().ok_or_else(|| self.lost())?;
        let status = replies.iter().rev().find_map(|reply| Some(reply.as_ref().ok()?.status));
        self.link.end_exchange(status.unwrap_or(self.link.server_status()));
        Ok(replies)
    }

    /// One round trip, if the server takes several commands at a time.
    fn exchange(&self, commands: &[Command]) -> Outcome<Vec<Reply>> {
        let mut replies = Vec::new();
        for batch in commands.chunks(if self.takes_one_at_a_time.get() { 1 } else { commands.len() }) {
            self.send(batch)?;
            replies.extend(self.receive()?);
        }
        Ok(replies)
    }

    fn run(&self, statements: &[&str]) -> Outcome {
        let replies = self.exchange(&statements.iter().map(query).collect::<Vec<_>>())?;
        replies.into_iter().find_map(Result::err).map_or(Ok(()), |error| Err(refused(&error)))
    }

    fn commands(&self) -> Option<Vec<Command>> {
        self.setup.borrow().as_ref().map(Setup::commands)
    }

    fn conclude(&self, replies: &[Reply], may_log_in: bool) -> Outcome<Cleaned> {
        let result = self.setup.borrow_mut().as_mut().map(|setup| setup.judge(replies));
        match (result, self.commands()) {
            (Some(ResetResult::Clean), _) => Ok(Cleaned::Wholly),
            (Some(ResetResult::Failed(error)), _) => Err(refused(&error)),
            (_, Some(commands)) if may_log_in && self.link.log_in_again() => {
                self.restore_client();
                self.conclude(&self.exchange(&commands)?, false)
            }
            _ => check().map(|()| Cleaned::Impossible),
        }
    }

    /// False if the handle has connected again, or changed its user.
    fn restore_client(&self) -> bool {
        let opened = self.opened.borrow();
        opened.as_ref().filter(|opened| opened.identity == self.link.identity()).is_some_and(|opened| {
            self.link.restore(&opened.settings);
            // Setting the attribute would commit.
            self.pdo.iter().for_each(|pdo| pdo.watch.set_autocommit_flag(opened.autocommit_attribute));
            true
        })
    }

    fn clean(&self, handle: &Object, may_return_early: bool) -> Outcome<Cleaned> {
        let is_restored =
            self.pdo.as_ref().map_or(Ok(true), |pdo| pdo.restore_attributes(handle, &[ATTR_AUTOCOMMIT]))?;
        match self.commands().filter(|_| is_restored && !self.seen.lasting_sql.get() && self.restore_client()) {
            Some(commands) if may_return_early && !self.takes_one_at_a_time.get() => {
                self.send(&commands).map(|()| Cleaned::Pending)
            }
            Some(commands) => self.conclude(&self.exchange(&commands)?, true),
            None => self.run(&[sql::ROLL_BACK, "UNLOCK TABLES"]).map(|()| Cleaned::Impossible),
        }
    }

    fn is_in_prepared_xa(&self) -> Outcome<bool> {
        Ok(self.seen.possible_xa.get() && !is_safe_to_reset(&self.exchange(&[query(sql::ROLL_BACK)])?[0]))
    }

    /// The rollback comes first, because either of the others can commit. In an XA transaction it fails.
    fn end_transactions(&self) -> Outcome {
        let opened = self.opened.borrow().as_ref().map(|opened| (opened.autocommit, opened.autocommit_attribute));
        let (autocommit, attribute) = opened.unwrap_or((true, true));
        self.pdo.iter().for_each(|pdo| pdo.watch.set_autocommit_flag(attribute));
        self.run(&[
            sql::ROLL_BACK,
            "UNLOCK TABLES",
            if autocommit { "SET autocommit = 1" } else { "SET autocommit = 0" },
        ])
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

fn is_proxysql(replies: &[Reply]) -> bool {
    replies.iter().flatten().any(|reply| reply.rows == [[Some(b"(ProxySQL)".into())]])
}

fn refused(error: &str) -> Thrown {
    POOL_EXCEPTION.throw(format_args!("MySQL could not reset the session: {error}"))
}

impl Session for Mysql {
    fn learn_setup(&self, handle: &Object, must_clean: bool) -> Outcome {
        let may_have_sent_sql = self.link.may_have_sent_sql();
        // This round trip goes through the handle, so that a failure is the driver's own exception.
        let autocommit_attribute = match &self.pdo {
            Some(pdo) => Self::save_attributes(pdo, handle)?,
            None => self.ping(handle).map(|()| true)?,
        };
        self.opened.replace(Some(Opened {
            identity: self.link.identity(),
            settings: self.link.settings(),
            autocommit: self.link.server_status() & wire::AUTOCOMMIT != 0,
            autocommit_attribute,
        }));
        if is_proxysql(&self.exchange(&[query(sql::ASK_WHO_ANSWERS)])?) {
            self.takes_one_at_a_time.set(true);
        }
        let mut setup = Setup::learn(may_have_sent_sql, |commands| self.exchange(commands))?;
        if let Some(learnt) = setup.as_mut().filter(|_| must_clean) {
            // A server without the reset command keeps its set-up, but every used session is replaced.
            let replies = self.exchange(&learnt.commands())?;
            match learnt.judge(&replies) {
                ResetResult::Failed(error) if replies[0].is_ok() => return Err(refused(&error)),
                ResetResult::Failed(_) => setup = None,
                _ => {}
            }
        }
        setup.iter().flat_map(Setup::commands).for_each(|command| self.seen.note_sql(&command));
        self.setup.replace(setup);
        Ok(())
    }

    fn forgets_late_setup(&self) -> bool {
        true
    }

    fn ping(&self, handle: &Object) -> Outcome {
        if self.pdo.is_some() { super::pdo::ping(handle) } else { mysqli::run(handle, sql::PING) }
    }

    fn is_writable(&self, _handle: &Object) -> Outcome<bool> {
        // The last two are one variable, which the servers name differently.
        let names = ["global.read_only", "global.innodb_read_only", "transaction_read_only", "tx_read_only"];
        let replies = self.exchange(&names.map(|name| query(format!("SELECT @@{name} + 0 LIMIT 1"))))?;
        Ok(replies.iter().flatten().all(|reply| reply.rows == [[Some(b"0".into())]]))
    }

    fn expire_statements(&self) {
        self.pdo.iter().for_each(|pdo| pdo.watch.expire_statements());
    }

    fn reset(&self, handle: &Object, reset: Reset) -> Outcome<Report> {
        if reset.scope == Scope::Session {
            self.expire_statements();
        }
        let has_rolled_back = self.is_in_transaction();
        if self.is_blocked_by_result() {
            // Not even a rollback can be sent, and a transaction must not wait for its reader.
            return match reset.is_held && !has_rolled_back && reset.scope != Scope::Transactions {
                true => Ok(Report::of(Cleaned::Partly)),
                false => Err(refused("a result is unread")),
            };
        }
        let cleaned = match reset.scope {
            Scope::Transaction if !has_rolled_back => return Ok(Report::default()),
            Scope::Transaction | Scope::Session if has_rolled_back && self.is_in_prepared_xa()? => {
                return Ok(Report::of(Cleaned::Impossible));
            }
            Scope::Transaction => self.run(&[sql::ROLL_BACK]).map(|()| Cleaned::Wholly),
            Scope::Transactions => self.end_transactions().map(|()| Cleaned::Wholly),
            // Whoever releases a transaction may count on its locks being free.
            Scope::Session => self.clean(handle, reset.may_return_early && !has_rolled_back),
        }?;
        Ok(Report { cleaned, has_rolled_back, has_asked_server: true, was_used: true })
    }

    fn finish_reset(&self, _handle: &Object) -> Outcome<Cleaned> {
        self.conclude(&self.receive()?, true)
    }

    fn was_used(&self, _handle: &Object) -> Outcome<bool> {
        let opened = self.opened.borrow();
        let is_as_opened =
            |opened: &Opened| opened.settings == self.link.settings() && opened.identity == self.link.identity();
        Ok(self.link.was_used()
            || !self.link.is_ready()
            || self.pdo.as_ref().map_or_else(|| !opened.as_ref().is_some_and(is_as_opened), WatchedPdo::was_used))
    }

    fn forget_use(&self) {
        self.link.forget_use();
        self.seen.possible_xa.update(|is| is && self.is_in_transaction());
        self.pdo.iter().for_each(WatchedPdo::forget_use);
    }

    fn is_out_of_step(&self) -> bool {
        self.pdo.as_ref().is_some_and(|pdo| !pdo.watch.is_attached())
    }

    fn is_blocked_by_result(&self) -> bool {
        self.link.is_open() && !self.link.is_ready()
    }

    fn abandon_results(&self, _handle: &Object) -> Outcome {
        if let Some(pdo) = self.pdo.as_ref().filter(|_| self.is_blocked_by_result()) {
            pdo.watch.abandon_statements();
        }
        check()
    }

    /// A statement of mysqli's holds the connection below the handle, and not the handle.
    fn is_held(&self, references: usize) -> bool {
        self.pdo.as_ref().map_or_else(|| references > 0 || self.link.has_statements(), |pdo| pdo.is_held(references))
    }

    fn trouble(&self, _handle: &Object) -> Outcome<Option<Trouble>> {
        Ok(match self.seen.read_only.get() {
            true => Some(Trouble::ReadOnly),
            false => (!self.link.is_open()).then_some(Trouble::Dead),
        })
    }

    fn hang_up(&self, _handle: &Object) -> Outcome {
        self.pdo.iter().for_each(|pdo| pdo.watch.close());
        self.link.hang_up();
        check()
    }

    fn ending(&self) -> Option<Ending> {
        let last_words = if self.link.is_encrypted() || self.link.is_compressed() { &[][..] } else { QUIT };
        Some(Ending { socket: Some(self.link.copy_socket()?), last_words, when_ended: None })
    }

    fn write_off(&self) {
        self.link.write_off();
    }

    fn client(&self) -> Option<ClientId> {
        Some(self.link.id())
    }

    fn abandon(&self, handle: &Object) -> Outcome {
        self.hang_up(handle)
    }

    fn close(&self, handle: &Object) -> Outcome {
        if self.pdo.is_some() { Ok(()) } else { mysqli::close(handle) }
    }

    fn transactions(&self) -> Option<&dyn Transactional> {
        Some(if self.pdo.is_some() { &PdoTransactions } else { self })
    }
}

/// For mysqli.
impl Transactional for Mysql {
    fn begin(&self, link: &Object) -> Outcome {
        mysqli::begin(link, || self.is_in_transaction())
    }

    fn commit(&self, link: &Object) -> Outcome {
        mysqli::commit(link)
    }

    fn roll_back(&self, link: &Object) -> Outcome<bool> {
        let was_open = self.is_in_transaction();
        mysqli::run(link, sql::ROLL_BACK).map(|()| was_open)
    }
}

//! Reuse below mysqlnd.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::connecting::{self, Connect, Connected};
use super::login::{Login, server_name};
use super::mysql_pipeline::Pipeline;
use super::parking;
use super::session::{Answer, LONGEST_SILENCE, Session};
use super::settings::Driver;
use crate::drivers::mysql::seen::{is_safe_to_reset, may_prepare_xa, outlasts_reset, says_read_only};
use crate::drivers::mysql::setup::{ResetResult, Setup};
use crate::drivers::mysql::sql;
use crate::drivers::mysql::wire::{self, Reply};
use crate::engine::{MILLISECOND, Nanos, SECOND};
use crate::error_log;
use crate::os::clock;
use crate::os::socket::Socket;
use crate::zend::ClientId;
use crate::zend::below::mysql::{self as below, Closing, Greeting, Handshake, Hooks};

const CANNOT_CONNECT: u32 = 2002;
/// For the server, and twice for one user.
const TOO_MANY_CONNECTIONS: [u32; 3] = [1040, 1203, 1226];

/// It has a row if the server is read-only, as it may be after a failover.
const PING: &str = "SELECT 1 FROM DUAL WHERE @@read_only OR @@innodb_read_only LIMIT 1";

/// Some proxies hang up on commands that are sent together. Sessions to such a server are not parked for this long.
const UNFIT_FOR: Nanos = 300 * SECOND;

/// By name, with the time until which each counts as unfit.
static UNFIT_SERVERS: Mutex<BTreeMap<String, Nanos>> = Mutex::new(BTreeMap::new());

fn is_unfit(server: &str) -> bool {
    let mut servers = UNFIT_SERVERS.lock();
    servers.retain(|_, until| clock::monotonic() < *until);
    servers.contains_key(server)
}

fn note_unfit(server: &str) {
    UNFIT_SERVERS.lock().insert(server.into(), clock::monotonic() + UNFIT_FOR);
    error_log::write(&format!("Sessions are not reused for {server}, which did not answer commands sent together."));
}

pub fn install() -> Result<(), String> {
    below::install::<Mysql>()
}

struct Mysql {
    /// `None` while a handle has it.
    pipeline: Option<Pipeline>,
    greeting: Greeting,
    setup: Setup,
    allows_several_statements: bool,
    /// As it was when the session was new. `None` if the server cannot say.
    is_read_only: Option<bool>,
    question: Option<Question>,
    /// It began in no database and is in one, which only a new login leaves.
    needs_login: bool,
    may_be_in_xa: bool,
}

#[derive(Clone, Copy)]
enum Question {
    Reset,
    Ping,
}

fn says_it_is_read_only(replies: &[Reply]) -> Option<bool> {
    Some(!replies.last()?.as_ref().ok()?.rows.is_empty())
}

/// The response waits for this, so a server that is slow to answer loses the session.
fn is_outside_prepared_xa(pipeline: &mut Pipeline) -> bool {
    let replies = pipeline.exchange(&[wire::query(sql::ROLL_BACK)], clock::monotonic() + 100 * MILLISECOND);
    replies.is_ok_and(|replies| is_safe_to_reset(&replies[0]))
}

impl Hooks for Mysql {
    fn forget(client: ClientId) {
        parking::take_back(client).into_iter().for_each(|released| released.note_closed(None));
    }

    fn connect(handshake: &mut Handshake) -> bool {
        let Some(limits) = connecting::limits_for(Driver::Mysql) else { return handshake.connect(false) };
        let address = handshake.address();
        let address = address.strip_prefix(b"tcp://").or(address.strip_prefix(b"unix://")).unwrap_or(&address);
        let name = server_name(Driver::Mysql.name(), address);
        let is_relative_socket = handshake.address().starts_with(b"unix://") && !address.starts_with(b"/");
        let login = Login::new(handshake.parameters(), handshake.files()).filter(|_| !is_relative_socket);
        let mut call = Call { handshake, name: &name, is_connected: false };
        match connecting::connect(&name, login, limits, &mut call) {
            Connected::Done => call.is_connected,
            Connected::LeftAlone => call.handshake.connect(false),
            Connected::Refused(message) => (call.handshake.set_error(CANNOT_CONNECT, &message), false).1,
        }
    }

    fn close(mut closing: Closing) {
        let Some(mut released) = parking::take_back(closing.id()) else { return };
        if let Some(session) = released.session::<Self>()
            && session.greeting.thread_id == closing.thread_id()
            && let Some(stream) = closing.take_stream()
        {
            let pipeline = session.pipeline.insert(Pipeline::new(stream));
            let is_in_transaction = closing.server_status() & wire::IN_TRANSACTION != 0;
            let must_ask = std::mem::take(&mut session.may_be_in_xa) && is_in_transaction;
            if (!must_ask || is_outside_prepared_xa(pipeline)) && session.ask(Question::Reset) {
                return released.park();
            }
        }
        let socket = closing.copy_socket();
        drop(closing);
        released.note_closed(socket);
    }

    fn note_change_of_user(client: ClientId) {
        parking::forbid_parking(client);
    }

    fn note_sql(client: ClientId, sql: &[u8]) {
        if outlasts_reset(sql) {
            parking::forbid_parking(client);
        } else if may_prepare_xa(sql) {
            parking::change_lent(client, |session: &mut Self| session.may_be_in_xa = true);
        }
    }

    fn note_error(number: u32, message: &[u8]) {
        if says_read_only(number, message) {
            parking::retire_all(Driver::Mysql);
        }
    }
}

struct Call<'a> {
    handshake: &'a mut Handshake,
    name: &'a str,
    is_connected: bool,
}

impl Call<'_> {
    /// Learns how the session began, before the application can change that.
    fn learn(&mut self) -> Result<Option<Mysql>, Answer> {
        let greeting = self.handshake.greeting();
        let Some(stream) = self.handshake.take_stream() else { return Ok(None) };
        stream.close_on_exec();
        let pipeline = RefCell::new(Pipeline::new(stream));
        let deadline = clock::monotonic() + LONGEST_SILENCE;
        let is_read_only = RefCell::new(None);
        let setup = Setup::learn(false, |commands| {
            let mut replies = pipeline.borrow_mut().exchange(&[commands, &[wire::query(PING)]].concat(), deadline)?;
            is_read_only.replace(says_it_is_read_only(&replies.split_off(commands.len())));
            Ok(replies)
        })?;
        self.handshake.adopt(pipeline.into_inner().stream, &greeting);
        let (allows_several_statements, is_read_only) =
            (self.handshake.allows_several_statements(), is_read_only.take());
        let (pipeline, question, needs_login, may_be_in_xa) = Default::default();
        let session = |setup| Mysql {
            pipeline,
            greeting,
            setup,
            allows_several_statements,
            is_read_only,
            question,
            needs_login,
            may_be_in_xa,
        };
        Ok(setup.filter(Setup::is_whole).map(session))
    }
}

impl Connect for Call<'_> {
    fn open(&mut self) -> Option<(ClientId, Option<Box<dyn Session>>)> {
        self.handshake.start_over();
        let may_park = !self.handshake.is_compressed() && !is_unfit(self.name);
        self.handshake.connect(may_park).then_some(())?;
        let Ok(session) = (if may_park { self.learn() } else { Ok(None) }) else {
            note_unfit(self.name);
            self.handshake.start_over();
            self.is_connected = self.handshake.connect(false);
            return self.is_connected.then(|| (self.handshake.id(), None));
        };
        self.is_connected = true;
        Some((self.handshake.id(), session.map(|session| Box::new(session) as _)))
    }

    fn is_server_full(&mut self) -> bool {
        TOO_MANY_CONNECTIONS.contains(&self.handshake.error_number())
    }

    fn adopt(&mut self, session: &mut dyn Session) -> Option<ClientId> {
        let session: &mut Mysql = (session as &mut dyn Any).downcast_mut()?;
        if session.needs_login {
            self.handshake.adopt(session.pipeline.take()?.stream, &session.greeting);
            let is_logged_in = self.handshake.log_in_again(LONGEST_SILENCE / SECOND);
            session.pipeline = self.handshake.take_stream().map(Pipeline::new);
            let is_reset = is_logged_in
                && session.ask(Question::Reset)
                && session.answer(clock::monotonic() + LONGEST_SILENCE) == Answer::Good;
            if !is_reset || session.needs_login {
                self.handshake.start_over();
                return None;
            }
        }
        self.handshake.adopt(session.pipeline.take()?.stream, &session.greeting);
        self.is_connected = true;
        Some(self.handshake.id())
    }
}

impl Mysql {
    fn ask(&mut self, question: Question) -> bool {
        let commands = match question {
            Question::Ping => vec![wire::query(PING)],
            // The last reply is of a kind of its own, which shows that no earlier one was left unread.
            Question::Reset => {
                [self.setup.commands(), vec![wire::allow_several_statements(self.allows_several_statements)]].concat()
            }
        };
        self.question = Some(question);
        self.pipeline.as_mut().is_some_and(|pipeline| pipeline.send(&commands))
    }

    fn is_good(&mut self, question: Question, replies: &[Reply]) -> bool {
        match (question, replies) {
            (Question::Ping, _) => says_it_is_read_only(replies) == self.is_read_only,
            (Question::Reset, [reset @ .., Ok(last)]) if last.is_end_mark => {
                let result = self.setup.judge(reset);
                self.greeting.server_status = last.status;
                self.needs_login = matches!(result, ResetResult::InDatabase);
                !matches!(result, ResetResult::Failed(_))
            }
            (Question::Reset, _) => false,
        }
    }
}

impl Session for Mysql {
    fn answer(&mut self, deadline: Nanos) -> Answer {
        match self.pipeline.as_mut().map_or(Err(Answer::Bad), |pipeline| pipeline.replies(deadline)) {
            Ok(replies) if self.question.take().is_none_or(|question| self.is_good(question, &replies)) => Answer::Good,
            replies => replies.err().unwrap_or(Answer::Bad),
        }
    }

    /// MariaDB closes the socket of a session before it confirms a `KILL`. MySQL may not have yet.
    fn trusted_for(&self) -> Nanos {
        if String::from_utf8_lossy(&self.greeting.server_version).contains("MariaDB") { 2 * MILLISECOND } else { 0 }
    }

    fn ping(&mut self) -> bool {
        self.ask(Question::Ping)
    }

    fn say_goodbye(self: Box<Self>) -> Option<Socket> {
        let mut pipeline = self.pipeline?;
        pipeline.send(&[wire::quit()]);
        pipeline.stream.copy_socket()
    }
}

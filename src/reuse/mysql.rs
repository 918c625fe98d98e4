//! Reuse below mysqlnd.

use std::any::Any;
use std::cell::RefCell;

use super::connecting::{self, Connect, Connected};
use super::login::{Login, server_name};
use super::parking;
use super::session::{Answer, LONGEST_SILENCE, Session};
use super::settings::Driver;
use crate::drivers::mysql::says_read_only;
use crate::drivers::mysql::setup::{Setup, Verdict};
use crate::drivers::mysql::wire::{self, Command, Reply};
use crate::engine::{MILLISECOND, Nanos, SECOND, deadline_after};
use crate::os::clock;
use crate::os::socket::Socket;
use crate::zend::ClientId;
use crate::zend::below::mysql::{self as below, Closing, Greeting, Handshake, Hooks, Stream};
use crate::zend::mysqlnd::{packets_of, read_packet};

const CANNOT_CONNECT: u32 = 2002;
const GONE_AWAY: u32 = 2006;
/// For the server, and twice for one user.
const TOO_MANY_CONNECTIONS: [u32; 3] = [1040, 1203, 1226];

/// It has a row if the server is read-only, as it may be after a failover.
const PING: &str = "SELECT 1 FROM DUAL WHERE @@read_only OR @@innodb_read_only LIMIT 1";

pub fn install() -> Result<(), String> {
    below::install::<Mysql>()
}

struct Mysql {
    /// `None` while a handle has it.
    line: Option<Line>,
    greeting: Greeting,
    setup: Setup,
    allows_several_statements: bool,
    /// As it was when the session was new. `None` if the server cannot say.
    is_read_only: Option<bool>,
    question: Option<Question>,
    /// It began in no database and is in one, which only a new login leaves.
    needs_login: bool,
}

#[derive(Clone, Copy)]
enum Question {
    Reset,
    Ping,
}

/// Commands and their replies, on a stream that is below PHP.
struct Line {
    stream: Stream,
    received: Vec<u8>,
    unread_replies: usize,
}

impl Line {
    fn new(stream: Stream) -> Self {
        Self { stream, received: Vec::new(), unread_replies: 0 }
    }

    fn send(&mut self, commands: &[Command]) -> bool {
        self.unread_replies = commands.len();
        self.stream.send(&packets_of(commands))
    }

    /// The error is never [`Answer::Good`]. Anything that comes besides the replies is a bad sign.
    fn replies(&mut self, deadline: Nanos) -> Result<Vec<Reply>, Answer> {
        loop {
            if !self.stream.receive(&mut self.received) {
                return Err(Answer::Bad);
            }
            let mut rest = self.received.as_slice();
            let mut next_reply = || wire::read_reply(|| read_packet(|length| rest.split_off(..length).map(Vec::from)));
            if let Some(replies) = (0..self.unread_replies).map(|_| next_reply()).collect() {
                let is_all = rest.is_empty();
                (self.received, self.unread_replies) = Default::default();
                return if is_all { Ok(replies) } else { Err(Answer::Bad) };
            }
            if !self.stream.wait_for_input(deadline) {
                return Err(Answer::Awaited);
            }
        }
    }

    fn exchange(&mut self, commands: &[Command], deadline: Nanos) -> Result<Vec<Reply>, Answer> {
        if self.send(commands) { self.replies(deadline) } else { Err(Answer::Bad) }
    }
}

fn says_it_is_read_only(replies: &[Reply]) -> Option<bool> {
    Some(!replies.last()?.as_ref().ok()?.rows.is_empty())
}

impl Hooks for Mysql {
    fn connect(handshake: &mut Handshake) -> bool {
        let Some(limits) = connecting::limits_for(Driver::Mysql) else { return handshake.connect(false) };
        let address = handshake.address();
        let address = address.strip_prefix(b"tcp://").or(address.strip_prefix(b"unix://")).unwrap_or(&address);
        let login = Login::new(handshake.parameters(), handshake.files());
        let mut call = Call { handshake, is_connected: false };
        match connecting::connect(&server_name(Driver::Mysql.name(), address), login, limits, &mut call) {
            Connected::Done => call.is_connected,
            Connected::LeftAlone => call.handshake.connect(false),
            Connected::Refused(message) => (call.handshake.set_error(CANNOT_CONNECT, &message), false).1,
        }
    }

    fn close(mut closing: Closing) {
        let Some(mut returned) = parking::take_back(closing.id()) else { return };
        if let Some(session) = returned.session::<Self>()
            && let Some(stream) = closing.take_stream()
        {
            session.line = Some(Line::new(stream));
            if session.ask(Question::Reset) {
                return returned.park();
            }
        }
        let socket = closing.copy_socket();
        drop(closing);
        returned.note_closed(socket);
    }

    fn note_change_of_user(client: ClientId) {
        parking::forbid_parking(client);
    }

    fn note_error(number: u32, message: &[u8]) {
        if says_read_only(number, message) {
            parking::retire_all(Driver::Mysql);
        }
    }
}

struct Call<'a> {
    handshake: &'a mut Handshake,
    is_connected: bool,
}

impl Call<'_> {
    /// Learns how the session began, before the application can change that.
    fn learn(&mut self) -> Result<Option<Mysql>, Answer> {
        let greeting = self.handshake.greeting();
        let Some(stream) = self.handshake.take_stream() else { return Ok(None) };
        stream.close_on_exec();
        let line = RefCell::new(Line::new(stream));
        let deadline = deadline_after(self.handshake.read_timeout().into(), clock::monotonic);
        let is_read_only = RefCell::new(None);
        let setup = Setup::learn(false, |commands| {
            let mut replies = line.borrow_mut().exchange(&[commands, &[wire::query(PING)]].concat(), deadline)?;
            is_read_only.replace(says_it_is_read_only(&replies.split_off(commands.len())));
            Ok(replies)
        })?;
        self.handshake.adopt(line.into_inner().stream, &greeting);
        let (allows_several_statements, is_read_only) =
            (self.handshake.allows_several_statements(), is_read_only.take());
        let (line, question, needs_login) = Default::default();
        let session =
            |setup| Mysql { line, greeting, setup, allows_several_statements, is_read_only, question, needs_login };
        Ok(setup.filter(Setup::is_whole).map(session))
    }
}

impl Connect for Call<'_> {
    fn open(&mut self) -> Option<(ClientId, Option<Box<dyn Session>>)> {
        self.handshake.start_over();
        let may_park = !self.handshake.is_compressed();
        self.handshake.connect(may_park).then_some(())?;
        let session = if may_park { self.learn() } else { Ok(None) };
        let session =
            session.inspect_err(|_| self.handshake.set_error(GONE_AWAY, "MySQL server has gone away")).ok()?;
        self.is_connected = true;
        Some((self.handshake.id(), session.map(|session| Box::new(session) as _)))
    }

    fn is_server_full(&mut self) -> bool {
        TOO_MANY_CONNECTIONS.contains(&self.handshake.error_number())
    }

    fn adopt(&mut self, session: &mut dyn Session) -> Option<ClientId> {
        let session: &mut Mysql = (session as &mut dyn Any).downcast_mut()?;
        if session.needs_login {
            self.handshake.adopt(session.line.take()?.stream, &session.greeting);
            let is_logged_in = self.handshake.log_in_again(LONGEST_SILENCE / SECOND);
            session.line = self.handshake.take_stream().map(Line::new);
            let is_reset = is_logged_in
                && session.ask(Question::Reset)
                && session.answer(clock::monotonic() + LONGEST_SILENCE) == Answer::Good;
            if !is_reset || session.needs_login {
                self.handshake.start_over();
                return None;
            }
        }
        self.handshake.adopt(session.line.take()?.stream, &session.greeting);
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
        self.line.as_mut().is_some_and(|line| line.send(&commands))
    }

    fn is_good(&mut self, question: Question, replies: &[Reply]) -> bool {
        match (question, replies) {
            (Question::Ping, _) => says_it_is_read_only(replies) == self.is_read_only,
            (Question::Reset, [reset @ .., Ok(last)]) if last.is_end_mark => {
                let verdict = self.setup.judge(reset);
                self.needs_login = matches!(verdict, Verdict::InDatabase);
                !matches!(verdict, Verdict::Failed(_))
            }
            (Question::Reset, _) => false,
        }
    }
}

impl Session for Mysql {
    fn answer(&mut self, deadline: Nanos) -> Answer {
        match self.line.as_mut().map_or(Err(Answer::Bad), |line| line.replies(deadline)) {
            Ok(replies) if self.question.take().is_none_or(|question| self.is_good(question, &replies)) => Answer::Good,
            replies => replies.err().unwrap_or(Answer::Bad),
        }
    }

    /// The server closes the socket of a session before it confirms a `KILL`.
    fn trusted_for(&self) -> Nanos {
        2 * MILLISECOND
    }

    fn ping(&mut self) -> bool {
        self.ask(Question::Ping)
    }

    fn say_goodbye(self: Box<Self>) -> Option<Socket> {
        let mut line = self.line?;
        line.send(&[wire::quit()]);
        line.stream.copy_socket()
    }
}

//! A session that no handle has, on any server.

use std::os::fd::{AsFd, AsRawFd, RawFd};

use serde::{Deserialize, Serialize};

use crate::engine::{MILLISECOND, Nanos};
use crate::host::background::Round;
use crate::host::idle::IdleSession;
use crate::os::libpq::{self, Detached};
use crate::os::socket::{Socket, has_input, send_now};
use crate::session::mysql::{self, Mysql, Stream, Wire as _};
use crate::session::postgres::{self, Postgres, block};
use crate::session::{Answer, Fault, Signs};

/// All that is known of a session, apart from its connection. PostgreSQL's has no greeting if it cannot move.
#[derive(Serialize, Deserialize)]
pub enum Session {
    Postgres(Box<Postgres>, Option<libpq::Greeting>),
    Mysql(Box<Mysql>, mysql::Greeting),
}

pub enum Parked {
    Postgres(Box<Postgres>, Option<libpq::Greeting>, Detached),
    Mysql(Box<Mysql>, mysql::Greeting, Stream),
    /// It has come from another worker, with nothing outstanding, and no driver has had it here yet.
    Bare(Session, Socket),
}

/// [`Session`] as it is written.
#[derive(Serialize)]
enum SessionOf<'a> {
    Postgres(&'a Postgres, Option<libpq::Greeting>),
    Mysql(&'a Mysql, &'a mysql::Greeting),
}

impl Session {
    pub(super) fn can_move(&self) -> bool {
        match self {
            Self::Postgres(_, greeting) => greeting.is_some(),
            Self::Mysql(session, _) => is_plain(session),
        }
    }
}

fn is_plain(session: &Mysql) -> bool {
    session.account.as_ref().is_some_and(|account| !account.is_encrypted)
}

fn wire(connection: &Detached) -> postgres::Wire<'_> {
    postgres::Wire { libpq: connection.libpq(), wait: &block }
}

impl Parked {
    /// Returns whether others may be waiting for something that the reset frees.
    pub(super) fn begin_reset(&mut self, signs: Signs) -> (bool, Answer) {
        match self {
            Self::Postgres(session, _, connection) => {
                (session.may_hold_locks(connection.libpq(), signs), session.begin_reset(wire(connection), signs))
            }
            Self::Mysql(session, _, stream) => (session.may_hold_locks(signs), session.begin_reset(stream, signs)),
            Self::Bare(..) => (false, Err(Fault::Lost)),
        }
    }

    /// Reads what is outstanding. A server that speaks unasked is ending the session.
    pub(super) fn finish(&mut self, deadline: Nanos) -> Answer {
        let has_spoken = match self {
            Self::Postgres(session, _, connection) if session.is_pending() => {
                return session.finish(wire(connection), deadline);
            }
            Self::Mysql(session, _, stream) if session.is_pending() => return session.finish(stream, deadline),
            Self::Mysql(_, _, stream) => stream.has_input(),
            _ => has_input(self.socket()),
        };
        if has_spoken { Err(Fault::Lost) } else { Ok(()) }
    }

    /// For a connect that began at `arrival`. An answer that the server gave before that says nothing of the session now: it may have
    /// been told to end, and not have noticed yet.
    pub(super) fn prove_alive(&mut self, arrival: Nanos, deadline: Nanos) -> Answer {
        if self.is_pending() {
            self.finish(deadline)?;
        }
        match self {
            Self::Postgres(session, _, connection) if session.reached_at() < arrival => {
                session.begin_ping(wire(connection))?
            }
            Self::Mysql(session, greeting, stream) if session.asked_at() < arrival - trust_in(greeting) => {
                session.begin_ping(stream)?;
            }
            _ => {}
        }
        self.finish(deadline)
    }

    pub(super) fn is_pending(&self) -> bool {
        self.pending_since().is_some()
    }

    /// When the question was sent whose answer is outstanding.
    pub(super) fn pending_since(&self) -> Option<Nanos> {
        match self {
            Self::Postgres(session, ..) => session.is_pending().then(|| session.asked_at()),
            Self::Mysql(session, ..) => session.is_pending().then(|| session.asked_at()),
            Self::Bare(..) => None,
        }
    }

    /// Whether somebody has to read the answer soon, in order to send more.
    pub(super) fn has_steps_left(&self) -> bool {
        match self {
            Self::Postgres(session, ..) => session.has_steps_left(),
            Self::Mysql(session, ..) => session.has_steps_left(),
            Self::Bare(..) => false,
        }
    }

    pub(super) fn socket(&self) -> RawFd {
        match self {
            Self::Postgres(_, _, connection) => connection.libpq().socket(),
            Self::Mysql(_, _, stream) => stream.transport.socket().as_raw_fd(),
            Self::Bare(_, socket) => socket.as_fd().as_raw_fd(),
        }
    }

    pub(super) fn copy_socket(&self) -> Option<Socket> {
        match self {
            Self::Postgres(_, _, connection) => connection.libpq().copy_socket(),
            Self::Mysql(_, _, stream) => Socket::copy_of(stream.transport.socket()),
            Self::Bare(_, socket) => Socket::copy_of(socket.as_fd()),
        }
    }

    /// The keys of an encrypted session are its library's, in this process.
    pub(super) fn can_move(&self) -> bool {
        match self {
            Self::Postgres(_, greeting, _) => greeting.is_some(),
            Self::Mysql(session, ..) => is_plain(session),
            Self::Bare(..) => true,
        }
    }

    /// Its [`Session`], for another worker.
    pub(super) fn pack(&self) -> Option<Vec<u8>> {
        let packed = match self {
            _ if self.is_pending() || !self.can_move() => return None,
            Self::Postgres(session, greeting, connection) => {
                let mut greeting = greeting.clone()?;
                greeting.refresh(connection.libpq());
                postcard::to_stdvec(&SessionOf::Postgres(session, Some(greeting)))
            }
            Self::Mysql(session, greeting, _) => postcard::to_stdvec(&SessionOf::Mysql(session, greeting)),
            Self::Bare(state, _) => postcard::to_stdvec(state),
        };
        packed.ok()
    }

    /// For a session that another worker now has. The server hears nothing.
    pub(super) fn let_go(self) {
        if let Self::Postgres(_, _, connection) = self {
            connection.close_silently();
        }
    }
}

/// How long an answer stands in for a ping. MariaDB closes the socket of a session before it confirms a `KILL`.
fn trust_in(greeting: &mysql::Greeting) -> Nanos {
    if String::from_utf8_lossy(&greeting.server_version).contains("MariaDB") { 2 * MILLISECOND } else { 0 }
}

impl IdleSession for Parked {
    /// MySQL would log a goodbye in the middle of a login as an aborted connection.
    fn can_leave(&mut self, round: &mut Round) -> bool {
        let must_wait = matches!(self, Self::Mysql(..)) && self.is_pending() && self.finish(0) == Err(Fault::Silent);
        if must_wait {
            round.watch(self.socket());
        }
        !must_wait
    }

    fn say_goodbye(self) -> Option<Socket> {
        let socket = self.copy_socket();
        match self {
            // libpq says it as it is dropped.
            Self::Postgres(..) => {}
            Self::Mysql(_, _, mut stream) => drop(stream.send(mysql::QUIT)),
            Self::Bare(Session::Postgres(..), socket) => drop(send_now(socket.as_fd(), postgres::TERMINATE)),
            Self::Bare(Session::Mysql(..), socket) => drop(send_now(socket.as_fd(), mysql::QUIT)),
        }
        socket
    }
}

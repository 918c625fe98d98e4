//! Reuse below pdo_pgsql.

use std::any::Any;
use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;

use super::connecting::{self, Connect, Connected};
use super::login::{Login, server_name};
use super::parking;
use super::session::{Answer, Session};
use super::settings::Driver;
use crate::drivers::postgres::{READ_ONLY_TRANSACTION, outlasts_reset, reset_sql};
use crate::engine::{Nanos, SECOND};
use crate::os::clock;
use crate::os::socket::Socket;
use crate::zend::ClientId;
use crate::zend::below::postgres::{self as below, Detached, Hooks, OwnedConnection, Parameters};
use crate::zend::libpq::Status;

/// The keywords, and the one variable, that name a file with credentials.
const FILES: [&str; 5] = ["passfile", "sslcert", "sslkey", "sslrootcert", "PGSERVICEFILE"];

/// What libpq and Kerberos read from the environment without having a keyword for it. Each is asked for by name:
/// PHP may load this library with `RTLD_DEEPBIND`, and `environ` is then a copy that `putenv()` never changes.
const VARIABLES: [&str; 11] = [
    "HOME",
    "PGDATESTYLE",
    "PGGEQO",
    "PGREQUIRESSL",
    "PGSERVICEFILE",
    "PGSYSCONFDIR",
    "PGTZ",
    "KRB5CCNAME",
    "KRB5_CLIENT_KTNAME",
    "KRB5_CONFIG",
    "KRB5_KTNAME",
];

/// What PostgreSQL and PgBouncer say in English when they are full.
const FULL: [&str; 4] =
    ["too many clients", "too many connections", "connection slots are reserved", "no more connections allowed"];
const TOO_MANY_CONNECTIONS: &str = "53300:";

pub fn install() -> Result<(), String> {
    below::install::<Postgres>()
}

struct Postgres {
    /// `None` while a handle has it.
    connection: Option<Detached>,
    /// Whether it could write when it was new. A login can ask for a server that can, or one that cannot.
    role: [Vec<u8>; 2],
    is_asked: bool,
}

fn role_of(connection: &OwnedConnection) -> [Vec<u8>; 2] {
    [c"in_hot_standby", c"default_transaction_read_only"].map(|name| connection.parameter(name))
}

impl Hooks for Postgres {
    fn connect(parameters: &Parameters) -> Option<Result<OwnedConnection, String>> {
        let limits = connecting::limits_for(Driver::Postgres)?;
        let ((name, login), mut call) = (identify(parameters)?, Call { parameters, connection: None, seconds: 0 });
        match connecting::connect(&name, login, limits, &mut call) {
            Connected::Done => call.connection.map(Ok),
            Connected::LeftAlone => None,
            Connected::Refused(message) => Some(Err(message)),
        }
    }

    fn finish(connection: OwnedConnection) {
        let Some(mut released) = parking::take_back(connection.id()) else { return };
        let mut connection = Detached::new(connection);
        if let Some(session) = released.session::<Self>().filter(|_| connection.with(send_reset)) {
            (session.connection, session.is_asked) = (Some(connection), true);
            return released.park();
        }
        released.note_closed(close(connection));
    }

    fn note_sql(client: ClientId, sql: &[u8]) {
        if outlasts_reset(sql) {
            parking::forbid_parking(client);
        }
        // The server gives the other sessions of a database five seconds to end, before it refuses to drop or copy that.
        let mut words = sql.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let mut next_is = |wanted: &[&str]| {
            words.next().is_some_and(|word| wanted.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes())))
        };
        if next_is(&["drop", "create", "alter"]) && next_is(&["database"]) {
            parking::close_parked_on_host(Driver::Postgres);
        }
    }

    fn note_error(sqlstate: &[u8]) {
        if sqlstate == READ_ONLY_TRANSACTION {
            parking::retire_all(Driver::Postgres);
        }
    }
}

/// A login's own settings come back by themselves. An old server does not do that for its role.
fn send_reset(connection: &OwnedConnection) -> bool {
    let sql = |must_roll_back| CString::new(reset_sql(must_roll_back, true, "RESET ROLE")).expect("it has no NUL");
    match connection.status() {
        Status::Idle => connection.send(&sql(false)),
        Status::InTransaction => connection.send(&sql(true)),
        Status::Active | Status::Dead => false,
    }
}

fn close(mut connection: Detached) -> Option<Socket> {
    connection.with(OwnedConnection::copy_socket)
}

/// libpq fills in from the environment what the string leaves out, and a script can change that.
fn identify(parameters: &Parameters) -> Option<(String, Option<Login>)> {
    let mut values = parameters.parse()?;
    values.extend(VARIABLES.iter().filter_map(|&name| Some((name.into(), std::env::var_os(name)?.into_vec()))));
    let value = |name: &str| values.get(name.as_bytes()).filter(|value| !value.is_empty()).cloned();
    let host = value("host").or(value("hostaddr")).or(value("service"));
    let address = [host.unwrap_or("localhost".into()), value("port").unwrap_or("5432".into())].join(&b':');
    let files = FILES.map(|name| value(name).filter(|it| it != b"system").unwrap_or_default());
    let parts = values.into_iter().flat_map(|(name, value)| [name, value]);
    let login = Login::new(parts.chain([parameters.as_bytes().into()]).collect(), files);
    Some((server_name(Driver::Postgres.name(), &address), login))
}

struct Call<'a> {
    parameters: &'a Parameters<'a>,
    connection: Option<OwnedConnection>,
    /// How long the last attempt took.
    seconds: i64,
}

impl Connect for Call<'_> {
    fn open(&mut self) -> Option<(ClientId, Option<Box<dyn Session>>)> {
        let began = clock::monotonic();
        let connection = self.connection.insert(self.parameters.connect());
        self.seconds = (clock::monotonic() - began) / SECOND;
        let session = Postgres { connection: None, role: role_of(connection), is_asked: false };
        (connection.status() == Status::Idle).then(|| (connection.id(), Some(Box::new(session) as _)))
    }

    /// In another language, only a second attempt can tell. A wrong password must not count twice.
    fn is_server_full(&mut self) -> bool {
        let error = self.connection.as_ref().map(OwnedConnection::error).unwrap_or_default();
        let may_ask = self.seconds == 0 && !error.contains("password");
        FULL.iter().any(|text| error.contains(text))
            || (may_ask && self.parameters.verbose_error(clock::monotonic() + SECOND).contains(TOO_MANY_CONNECTIONS))
    }

    fn adopt(&mut self, session: &mut dyn Session) -> Option<ClientId> {
        let session: &mut Postgres = (session as &mut dyn Any).downcast_mut()?;
        Some(self.connection.insert(session.connection.take()?.into_connection()).id())
    }
}

impl Session for Postgres {
    fn answer(&mut self, deadline: Nanos) -> Answer {
        let Some(connection) = &mut self.connection else { return Answer::Bad };
        // A server that speaks unasked is ending the session.
        if !self.is_asked {
            return if connection.wait_for_input(0) { Answer::Bad } else { Answer::Good };
        }
        loop {
            while connection.with(OwnedConnection::is_waiting) {
                if !connection.wait_for_input(deadline) {
                    return Answer::Awaited;
                }
            }
            // After a lost connection, the next result would be waited for.
            match connection.with(|it| if it.status() == Status::Dead { Some(false) } else { it.next_result() }) {
                Some(true) => {}
                Some(false) => return Answer::Bad,
                None => break,
            }
        }
        self.is_asked = false;
        connection.with(|connection| {
            connection.discard_notifications();
            if connection.status() == Status::Idle && role_of(connection) == self.role {
                Answer::Good
            } else {
                Answer::Bad
            }
        })
    }

    /// A session that has been told to end may not have noticed yet.
    fn trusted_for(&self) -> Nanos {
        0
    }

    fn ping(&mut self) -> bool {
        self.is_asked = true;
        self.connection.as_mut().is_some_and(|connection| connection.with(|it| it.send(c"")))
    }

    fn say_goodbye(self: Box<Self>) -> Option<Socket> {
        close(self.connection?)
    }
}

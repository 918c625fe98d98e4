//! Reuse below pdo_pgsql and the extension pgsql.

use std::os::unix::ffi::OsStringExt;

use windwalker_pool_core::reuse::{self as parking, Connect, Limit, LoginError, LoginParts, Parked, Session};

use crate::os::libpq::{self, Connection, Detached, Heard, Libpq, Owned, Parameters, Status};
use crate::os::socket::Socket;
use crate::session::postgres::{Postgres, Route};
use crate::session::watch::ClientId;
use crate::session::{Dialect, Signs, Terms};
use crate::zend::below::is_for_pdo;
use crate::zend::below::libpq::{self as hooks, REUSE, Reuse};

/// The keywords, and the one variable, that name a file with credentials.
const FILES: [&str; 5] = ["passfile", "sslcert", "sslkey", "sslrootcert", "PGSERVICEFILE"];
const SECRETS: [&str; 5] = ["password", "sslpassword", "scram_client_key", "scram_server_key", "oauth_client_secret"];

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

pub fn install() -> Result<(), String> {
    hooks::install()?;
    libpq::tap_sockets();
    REUSE.get_or_init(|| Reuse { connect, finish });
    Ok(())
}

/// libpq fills in from the environment what the string leaves out, and a script can change that.
fn connect(parameters: Parameters) -> Option<Result<Owned, String>> {
    let settings = super::settings_for(Dialect::Postgres)?;
    let mut values = parameters.parse()?;
    values.extend(VARIABLES.iter().filter_map(|&name| Some((name.into(), std::env::var_os(name)?.into_vec()))));
    let mut secrets: Vec<_> = SECRETS.map(|name| values.remove(name.as_bytes()).unwrap_or_default()).into();
    // These decide where libpq finds a user or a password that the string leaves out.
    secrets
        .extend(VARIABLES.iter().chain(&["service"]).map(|it| values.get(it.as_bytes()).cloned().unwrap_or_default()));
    let value = |name: &str| values.get(name.as_bytes()).map(Vec::as_slice).filter(|value| !value.is_empty());
    let host = value("host").or(value("hostaddr")).or(value("service"));
    let address = [host.unwrap_or(b"localhost"), value("port").unwrap_or(b"5432")].join(&b':');
    let user = value("user").unwrap_or_default();
    let parts = LoginParts {
        user,
        database: value("dbname").unwrap_or(user),
        parameters: values.iter().flat_map(|(name, value)| [name.clone(), value.clone()]).collect(),
        text: parameters.0.to_bytes(),
        secrets,
        paths: FILES.map(|name| value(name).filter(|it| it != b"system").unwrap_or_default().into()),
        terms: settings.terms,
    };
    let mut call = PostgresConnect { parameters, terms: settings.terms, connection: None, route: Route::Unknown };
    let connected = super::connect((Dialect::Postgres, &address), (parts, None), &settings, &mut call)?;
    if let Some(connection) = call.connection.as_ref().filter(|_| super::pipelines() == Ok(true) && is_for_pdo()) {
        hooks::save_trips(ClientId::of(connection.pointer()), call.route);
    }
    connected.map(|()| call.connection).transpose()
}

fn finish(client: ClientId, connection: Owned, signs: Signs) {
    match parking::take_back(client) {
        Some((released, Ok(Session::Postgres(session, greeting)))) => {
            released.park(Parked::Postgres(session, greeting, Detached::new(connection)), signs);
        }
        Some((released, state)) => {
            let libpq = Libpq(&connection);
            let may_hold_locks = signs.contains(Signs::LOCK) || libpq.status() == Status::InTransaction;
            let socket = released.minds_hang_up(may_hold_locks).then(|| libpq.copy_socket()).flatten();
            drop(connection);
            released.note_closed(state.err(), socket, may_hold_locks);
        }
        None => {}
    }
}

struct PostgresConnect<'a> {
    parameters: Parameters<'a>,
    terms: Terms,
    /// For the driver. It is a dead one if the login has failed.
    connection: Option<Owned>,
    route: Route,
}

/// The error's code and the server's function that raised it are the same in every language.
fn refusal_in(heard: &Heard) -> LoginError {
    let is_full_pooler = heard.error_field(b'M').is_some_and(|text| text.starts_with(b"no more connections allowed"));
    match (heard.error_field(b'C'), heard.error_field(b'R')) {
        (Some(b"53300"), Some(b"InitializeSessionUserId")) => LoginError::Full(Limit::OfUser),
        (Some(b"53300"), Some(b"CheckMyDatabase")) => LoginError::Full(Limit::OfDatabase),
        (code, _) if code == Some(b"53300") || is_full_pooler => LoginError::Full(Limit::OfServer),
        _ => LoginError::Other,
    }
}

impl Connect for PostgresConnect<'_> {
    fn open(&mut self) -> Result<(ClientId, Session), LoginError> {
        let (connection, heard) = self.parameters.connect();
        let connection = self.connection.insert(connection);
        let libpq = Libpq(connection);
        if libpq.status() != Status::Idle {
            return Err(refusal_in(&heard));
        }
        let session = Box::new(Postgres::new(libpq, self.terms));
        Ok((ClientId::of(connection.pointer()), Session::Postgres(session, heard.greeting(libpq))))
    }

    fn unpack(&mut self, state: Session, socket: Socket) -> Option<Parked> {
        let Session::Postgres(session, Some(greeting)) = state else { return None };
        let connection = Detached::new(self.parameters.replay(&greeting, socket)?);
        Some(Parked::Postgres(session, Some(greeting), connection))
    }

    fn adopt(&mut self, session: Parked) -> Option<(ClientId, Session)> {
        let Parked::Postgres(session, greeting, connection) = session else { return None };
        self.route = session.route();
        let client = ClientId::of(self.connection.insert(connection.into_owned()).pointer());
        Some((client, Session::Postgres(session, greeting)))
    }
}

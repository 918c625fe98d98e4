//! Reuse below mysqlnd.

use windwalker_pool_core::reuse::{self as parking, Connect, Limit, LoginError, LoginParts, Parked, Session};

use crate::os::socket::Socket;
use crate::session::mysql::{IN_TRANSACTION, Mysql, Stream};
use crate::session::watch::ClientId;
use crate::session::{Dialect, Signs, Terms, Unfit};
use crate::zend::below::mysqlnd::{self as hooks, Closing, Handshake, REUSE, Reuse, free_dropped_streams};

const CANNOT_CONNECT: u32 = 2002;

pub fn install() -> Result<(), String> {
    hooks::install()?;
    REUSE.get_or_init(|| Reuse { forget, connect, close });
    Ok(())
}

fn forget(client: ClientId) {
    if let Some((released, _)) = parking::take_back(client) {
        released.note_closed(None, None, false);
    }
}

fn connect(handshake: &mut Handshake) -> bool {
    let Some(settings) = super::settings_for(Dialect::Mysql) else { return handshake.connect(false) };
    free_dropped_streams(handshake.thread());
    let (address, credentials) = (handshake.address(), handshake.credentials());
    let socket = address.strip_prefix(b"unix://");
    let unfit = match socket {
        _ if handshake.is_compressed() => Some(Unfit::Compressed),
        Some(path) if !path.starts_with(b"/") => Some(Unfit::RelativePath),
        _ => None,
    };
    let parts = LoginParts {
        user: &credentials.user,
        database: &credentials.database,
        parameters: handshake.parameters(),
        text: b"",
        secrets: vec![credentials.password.clone(), credentials.passphrase.clone()],
        paths: handshake.files(),
        terms: settings.terms,
    };
    let address = socket.or(address.strip_prefix(b"tcp://")).unwrap_or(&address);
    let mut call = MysqlConnect { handshake, terms: settings.terms, may_park: unfit.is_none(), is_connected: false };
    match super::connect((Dialect::Mysql, address), (parts, unfit), &settings, &mut call) {
        Some(Ok(())) => call.is_connected,
        Some(Err(message)) => {
            handshake.set_error(CANNOT_CONNECT, &message);
            false
        }
        None => handshake.connect(false),
    }
}

fn close(mut closing: Closing, signs: Signs) {
    let Some((released, state)) = parking::take_back(closing.id()) else { return };
    let unfit = match state {
        Ok(Session::Mysql(mut session, greeting)) => match closing.take_stream() {
            Some(stream) => {
                session.status = closing.server_status();
                return released.park(Parked::Mysql(session, greeting, stream), signs);
            }
            None => Some(Unfit::Busy),
        },
        state => state.err(),
    };
    let may_hold_locks = signs.contains(Signs::LOCK) || closing.server_status() & IN_TRANSACTION != 0;
    let socket = released.minds_hang_up(may_hold_locks).then(|| closing.copy_socket()).flatten();
    drop(closing);
    released.note_closed(unfit, socket, may_hold_locks);
}

struct MysqlConnect<'a> {
    handshake: &'a mut Handshake,
    terms: Terms,
    may_park: bool,
    is_connected: bool,
}

impl Connect for MysqlConnect<'_> {
    fn open(&mut self) -> Result<(ClientId, Session), LoginError> {
        self.handshake.start_over();
        self.is_connected = self.handshake.connect(self.may_park);
        if self.is_connected {
            let session = Box::new(Mysql::new(Some(self.handshake.account()), false, self.terms));
            return Ok((self.handshake.id(), Session::Mysql(session, self.handshake.greeting())));
        }
        // The last number is also that of an hourly quota, which no session's end would help with.
        Err(match self.handshake.error() {
            (1040, _) => LoginError::Full(Limit::OfServer),
            (1203, _) => LoginError::Full(Limit::OfUser),
            (1226, text) if String::from_utf8_lossy(&text).contains("max_user_connections") => {
                LoginError::Full(Limit::OfUser)
            }
            _ => LoginError::Other,
        })
    }

    fn unpack(&mut self, state: Session, socket: Socket) -> Option<Parked> {
        let Session::Mysql(mut session, greeting) = state else { return None };
        session.account.as_mut()?.password = self.handshake.credentials().password;
        Some(Parked::Mysql(session, greeting, Stream::new(Box::new(socket))))
    }

    fn adopt(&mut self, session: Parked) -> Option<(ClientId, Session)> {
        let Parked::Mysql(session, greeting, stream) = session else { return None };
        self.is_connected = self.handshake.adopt(stream, session.account.as_ref()?, &greeting, session.status);
        self.is_connected.then(|| (self.handshake.id(), Session::Mysql(session, greeting)))
    }
}

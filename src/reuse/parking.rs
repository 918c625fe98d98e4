//! A handle is freed: its session is reset and parked, or else closed.

use std::any::Any;

use super::server::Server;
use super::session::Session;
use super::settings::Driver;
use super::worker::{self, with_server, with_servers};
use crate::engine::host::parked;
use crate::engine::{Key, Phase, Reason};
use crate::host::{background, is_limited_pool_at_work};
use crate::os::socket::Socket;
use crate::os::{clock, fork};
use crate::zend::ClientId;

const MOST_PARKED: usize = 8;

/// A session whose handle has let go of it.
pub struct Released {
    server: String,
    key: Key,
    /// Or else why it is not to be parked.
    session: Result<Box<dyn Session>, Reason>,
    /// A child may still be using its copy of the handle.
    is_shared: bool,
}

fn find<'a>(mut servers: impl Iterator<Item = &'a mut Server>, client: ClientId) -> Option<(&'a mut Server, Key)> {
    servers.find_map(|server| {
        let (key, _) = server.in_phase(Phase::Lent).find(|(_, details)| details.client == Some(client))?;
        Some((server, key))
    })
}

/// `None` for a connection that was left alone.
pub fn take_back(client: ClientId) -> Option<Released> {
    let (server, key, session, is_shared) = with_servers(|servers| {
        let (server, key) = find(worker::own(servers), client)?;
        server.change(|ledger| ledger.at(key).take_back());
        let (must_yield, marked) = (server.gates.must_yield(false), server.ledger().slots().get(key)?.drop_reason);
        let details = server.details(key)?;
        let is_shared = details.children != fork::children();
        let fault = marked
            .or((clock::monotonic() >= details.retires).then_some(Reason::MaxLifetime))
            .or(must_yield.then_some(Reason::Yielded));
        let session =
            details.session.take().filter(|_| !is_shared && !is_limited_pool_at_work()).ok_or(Reason::Requested);
        Some((server.name.clone(), key, fault.map_or(session, Err), is_shared))
    })?;
    Some(Released {
        server,
        key,
        is_shared,
        session: if worker::employ_background() { session } else { Err(Reason::Error) },
    })
}

impl Released {
    /// `None` if it is not to be parked.
    pub fn session<S: Session>(&mut self) -> Option<&mut S> {
        (&mut **self.session.as_mut().ok()? as &mut dyn Any).downcast_mut()
    }

    /// For a session that has got its connection back, and has sent the reset.
    pub fn park(self) {
        let now = clock::monotonic();
        let look = with_servers(|servers| {
            let server = worker::own(servers).find(|server| server.name == self.server)?;
            let details = server.details(self.key)?;
            (details.session, details.client, details.parked) = (self.session.ok(), None, now);
            server.change(|ledger| ledger.at(self.key).store()).ok()?;
            server.gates.with_seat(|seat| parked::note(seat, now));
            let look = server.first_look(self.key, now);
            Some(if close_surplus(servers) { now } else { look })
        });
        look.into_iter().for_each(background::look_by);
    }

    /// For a session that the driver has closed. `socket` is a copy, on which the server will hang up.
    pub fn note_closed(self, socket: Option<Socket>) {
        let socket = socket.filter(|_| !self.is_shared && worker::employ_background());
        let reason = self.session.err().unwrap_or(Reason::ResetFailed);
        with_server(&self.server, |server| server.await_hang_up(self.key, reason, socket));
        background::look_by(0);
    }
}

/// True if the worker had one too many parked. The oldest goes.
fn close_surplus(servers: &mut [Server]) -> bool {
    let mut own: Vec<_> = worker::own(servers).collect();
    let parked_at = |(index, server): (usize, &&mut Server)| {
        server.in_phase(Phase::Idle).map(|(key, details)| (details.parked, index, key)).collect::<Vec<_>>()
    };
    let parked: Vec<_> = own.iter().enumerate().flat_map(parked_at).collect();
    let oldest = parked.iter().min().filter(|_| parked.len() > MOST_PARKED);
    oldest.map(|(_, index, key)| own[*index].close(*key, Reason::StackFull)).is_some()
}

/// Does nothing for a session that is not lent, or cannot be parked.
pub fn change_lent<S: Session>(client: ClientId, change: impl FnOnce(&mut S)) {
    with_servers(|servers| {
        let (server, key) = find(worker::own(servers), client)?;
        (&mut **server.details(key)?.session.as_mut()? as &mut dyn Any).downcast_mut().map(change)
    });
}

/// Has the session really closed when its handle is freed.
pub fn forbid_parking(client: ClientId) {
    with_servers(|servers| {
        find(worker::own(servers), client).map(|(it, key)| it.change(|it| it.at(key).mark(Reason::Requested)))
    });
}

/// A server has refused a write. After a failover, a new session would reach another.
pub fn retire_all(driver: Driver) {
    retire_parked(driver, |server| {
        server.keys_in(Phase::Lent).into_iter().for_each(|key| server.change(|it| it.at(key).mark(Reason::Retired)));
    });
}

/// Has every worker of the host close the sessions that it has parked.
pub fn close_parked_on_host(driver: Driver) {
    retire_parked(driver, |server| {
        server.gates.with_seat(parked::processes).into_iter().for_each(background::ask_to_close_all);
    });
}

fn retire_parked(driver: Driver, and_then: impl Fn(&mut Server)) {
    with_servers(|servers| {
        for server in worker::own(servers).filter(|it| it.name.starts_with(driver.name())) {
            server.close_parked(Reason::Retired);
            and_then(server);
        }
    });
    background::look_by(0);
}

/// For the background thread, which has ended a session that a pool's idle connection has.
pub fn write_off(client: ClientId) {
    with_servers(|servers| {
        find(servers.iter_mut(), client).map(|(it, key)| it.await_hang_up(key, Reason::Yielded, None))
    });
}

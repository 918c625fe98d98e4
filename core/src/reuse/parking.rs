//! A handle is freed: its session is reset and parked, or else closed.

use std::os::fd::{AsFd, AsRawFd};

use super::parked::{Parked, Session};
use super::server::{PATIENCE, Server, SessionDetails};
use super::worker::{with_process, with_server};
use crate::engine::host::{notices, offers};
use crate::engine::{Key, Nanos, Reason};
use crate::host::background::{self, Round};
use crate::host::idle::{IdleSession, LOOK_EVERY, has_hung_up};
use crate::host::is_limited_pool_at_work;
use crate::os::socket::{PollFlags, Socket, wait_for};
use crate::os::{clock, fork};
use crate::session::watch::ClientId;
use crate::session::{Fault, Signs, Unfit};

/// A session whose handle has let go of it.
#[must_use]
pub struct Released {
    server: String,
    key: Key,
    has_recurred: bool,
    /// A child may still be using its copy of the handle.
    is_shared: bool,
    has_limit: bool,
}

fn find<'a>(mut servers: impl Iterator<Item = &'a mut Server>, client: ClientId) -> Option<(&'a mut Server, Key)> {
    servers.find_map(|server| {
        let is_lent = |details: &SessionDetails| details.loan.as_ref().is_some_and(|loan| loan.client == client);
        let (key, _) = server.ledger().slots().iter().find(|(_, slot)| is_lent(&slot.details))?;
        Some((server, key))
    })
}

/// `None` for a connection that was left alone. This decides whether the host wants the session parked, or else why not.
pub fn take_back(client: ClientId) -> Option<(Released, Result<Session, Unfit>)> {
    with_process(|process| {
        let (server, key) = find(process.own_servers(), client)?;
        let (has_recurred, now) = (server.origin(key).is_some_and(|origin| origin.has_recurred), clock::monotonic());
        server.change(|ledger| ledger.at(key).take_back());
        let (name, loan) = (server.name.clone(), server.details(key)?.loan.take()?);
        let newcomer = loan.first_use.zip(server.origin(key)).map(|(frequency, it)| (frequency, it.login.clone()));
        let has_room = newcomer.is_none_or(|(frequency, login)| process.admits(&login, frequency, now));
        let has_thread = process.employ_background();
        let server = process.own_servers().find(|server| server.name == name)?;
        let is_shared = loan.children != fork::children();
        let state =
            loan.state.and_then(|state| match server.objection_to(server.origin(key).ok_or(Unfit::Broken)?, now) {
                Some(objection) => Err(objection),
                None if is_shared => Err(Unfit::Forked),
                // A pool's own limit is one on open sessions, which a parked one would escape.
                None if is_limited_pool_at_work() => Err(Unfit::LimitedPool),
                None if must_yield(server, &state, now) => Err(Unfit::Yielded),
                None if !has_room => Err(Unfit::Surplus),
                None if !has_thread => Err(Unfit::NoThread),
                None => Ok(state),
            });
        let (is_shared, has_limit) = (is_shared || !has_thread, server.limits.host_max_size > 0);
        Some((Released { server: name, key, has_recurred, is_shared, has_limit }, state))
    })
}

/// Other waiters take the session, or ask for it to be closed.
fn must_yield(server: &Server, state: &Session, now: Nanos) -> bool {
    let is_of_no_use = |seat: &_| !state.can_move() || offers::has_foreign_waiter(seat, now) || !offers::may_move(seat);
    server.gates.with_seat(|seat| seat.may_anybody_wait() && is_of_no_use(seat)) && server.gates.must_yield(false)
}

impl Released {
    /// Sends the reset. Only a handle that may have left a lock waits for the answer.
    pub fn park(self, mut session: Parked, signs: Signs) {
        let deadline = clock::monotonic() + PATIENCE;
        let (may_hold_locks, mut answer) = session.begin_reset(signs);
        if may_hold_locks && answer.is_ok() && session.is_pending() {
            answer = session.finish(deadline).or_else(|fault| if fault == Fault::Silent { Ok(()) } else { Err(fault) });
        }
        let now = clock::monotonic();
        if let Err(fault) = answer {
            let reason = with_server(&self.server, |server| server.count_failed_reset(self.key, &fault, now));
            return self.await_hang_up(session.say_goodbye(), reason, may_hold_locks.then_some(deadline));
        }
        let look_by = if session.has_steps_left() { now } else { now + LOOK_EVERY };
        with_process(|process| {
            process.make_room_to_park(self.has_recurred, now);
            if let Some(server) = process.own_servers().find(|server| server.name == self.server) {
                server.park(self.key, session, now);
                server.settle(&mut Round::beginning_now());
            }
        });
        background::look_by(look_by);
    }

    /// Whether anybody gains from knowing when the server has ended a session that the driver closes.
    pub fn minds_hang_up(&self, may_hold_locks: bool) -> bool {
        self.has_limit || may_hold_locks
    }

    /// For a session that the driver has closed, or without a reason has lost. `socket` is a copy, on which the server will hang up.
    pub fn note_closed(self, unfit: Option<Unfit>, socket: Option<Socket>, may_hold_locks: bool) {
        let reason = with_server(&self.server, |server| server.count_not_parked(unfit.unwrap_or(Unfit::Broken)));
        self.await_hang_up(socket, reason, may_hold_locks.then(|| clock::monotonic() + PATIENCE));
    }

    fn await_hang_up(self, socket: Option<Socket>, reason: Option<Reason>, waits_until: Option<Nanos>) {
        let socket = socket.filter(|_| !self.is_shared);
        if let Some((socket, deadline)) = socket.as_ref().zip(waits_until) {
            socket.stop_sending();
            while !has_hung_up(socket) && wait_for(&[socket.as_fd().as_raw_fd()], PollFlags::POLLIN, deadline) {}
        }
        with_server(&self.server, |server| {
            server.await_hang_up(self.key, socket, reason.unwrap_or(Reason::Error));
            server.settle_now();
        });
    }
}

/// Has the session really closed when its handle is freed.
pub fn forbid_parking(client: ClientId) {
    with_process(|process| {
        let (server, key) = find(process.own_servers(), client)?;
        server.details(key)?.loan.as_mut().map(|loan| loan.state = Err(Unfit::Dropped))
    });
}

/// The server has refused a write. Every worker gives up its sessions of that login, since a new one may reach another server.
pub fn note_read_only(client: ClientId) {
    with_process(|process| {
        let (server, key) = find(process.own_servers(), client)?;
        let tag = server.origin(key)?.login.tag;
        server.gates.with_seat(|seat| notices::retire(seat.memory(), tag, clock::monotonic()));
        Some(())
    });
}

/// For the background thread, which has ended a session that a pool's idle connection has.
pub fn write_off(client: ClientId) {
    with_process(|process| {
        if let Some((server, key)) = find(process.servers.iter_mut(), client) {
            server.await_hang_up(key, None, Reason::Yielded);
            server.settle(&mut Round::beginning_now());
        }
    });
}

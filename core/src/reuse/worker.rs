//! The servers of this process's workers. Under a thread-safe PHP, each thread is one.

use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;

use super::login::Login;
use super::moving::{self, Switchboard};
use super::recent::{Frequency, RecentLogins};
use super::room::{Occupant, Room};
use super::server::{PATIENCE, Server};
use crate::engine::{Nanos, Phase, Reason};
use crate::host::background::{self, Round};
use crate::os::{clock, fork};

/// A worker that has no session to a server stays in its file, so that it can inherit one.
const MOST_EMPTY_SERVERS: usize = 16;

#[derive(Default)]
pub struct Process {
    pub servers: Vec<Server>,
    switchboard: Switchboard,
    pub logins: RecentLogins,
    pub room: Room,
}

/// In a child, the sockets of parked sessions are dead ones, and the places are still the parent's.
static PROCESS: LazyLock<Mutex<fork::Local<Process>>> = LazyLock::new(Mutex::default);

/// `work` must neither block nor call a driver.
pub fn with_process<R>(work: impl FnOnce(&mut Process) -> R) -> R {
    work(PROCESS.lock().get_mut())
}

/// `None` if the process has forked since it joined that server.
pub fn with_server<R>(name: &str, work: impl FnOnce(&mut Server) -> R) -> Option<R> {
    with_process(|process| process.own_servers().find(|server| server.name == name).map(work))
}

impl Process {
    /// Those of the calling worker.
    pub fn own_servers(&mut self) -> impl Iterator<Item = &mut Server> {
        let worker = thread::current().id();
        self.servers.iter_mut().filter(move |server| server.worker == worker)
    }

    /// False if there can be no background thread, and so no parking.
    pub fn employ_background(&mut self) -> bool {
        self.switchboard.open();
        background::employ(look_after)
    }

    /// For a session in hand that has never been parked.
    pub fn admits(&mut self, login: &Login, frequency: Frequency, now: Nanos) -> bool {
        let (mut proven, mut twins) = (0, 0);
        for origin in self.own_servers().flat_map(|server| server.parked_or_lent()) {
            proven += usize::from(origin.has_recurred);
            twins += usize::from(origin.login.is_same(login));
        }
        self.room.admits(frequency, proven, twins, now)
    }

    /// For before a worker parks a session.
    pub fn make_room_to_park(&mut self, has_recurred: bool, now: Nanos) {
        let mut parked = Vec::new();
        for (index, server) in self.own_servers().enumerate() {
            for (idle, origin) in server.parked() {
                parked.push(Occupant { has_recurred: origin.has_recurred, since: idle.since, id: (index, idle.key) });
            }
        }
        let Some((index, key)) = self.room.displace(&parked, has_recurred, now) else { return };
        if let Some(server) = self.own_servers().nth(index) {
            server.close_parked(key, Reason::StackFull);
            server.settle_now();
        }
    }

    /// Names of servers can come from a login form, so those that have never given a session are forgotten at once.
    pub fn forget_unneeded_servers(&mut self) {
        let is_empty = |server: &Server| server.callers == 0 && server.ledger().slots().count_all() == 0;
        self.servers.retain(|server| !is_empty(server) || server.ledger().counters().borrows > 0);
        let empty = || self.servers.iter().enumerate().filter(|(_, server)| is_empty(server));
        if let Some((index, _)) =
            empty().min_by_key(|(_, it)| it.last_connect).filter(|_| empty().count() > MOST_EMPTY_SERVERS)
        {
            self.servers.remove(index);
        }
    }
}

fn look_after(round: &mut Round) {
    #[cfg(target_os = "linux")]
    super::stopping::obey_signal(round, close_and_await_all);
    tend(round);
}

fn tend(round: &mut Round) {
    with_process(|Process { servers, switchboard, logins, .. }| {
        switchboard.answer_calls(servers, logins, round);
        for server in servers.iter_mut() {
            server.tend(round);
        }
        switchboard.report_room(servers);
    });
}

pub fn begin_request() {
    #[cfg(target_os = "linux")]
    super::stopping::end_idle_time();
}

/// A fatal error can skip the end of a connect, or the freeing of a handle.
pub fn end_request(#[cfg_attr(not(target_os = "linux"), expect(unused))] is_of_fpm: bool) {
    with_process(|process| {
        #[cfg(target_os = "linux")]
        if is_of_fpm && !process.servers.is_empty() && process.employ_background() {
            super::stopping::guard_idle_time();
        }
        for server in process.own_servers() {
            if std::mem::take(&mut server.callers) > 0 {
                super::waiting::leave_line(server);
            }
            let is_left = |phase| matches!(phase, Phase::Opening | Phase::Checking | Phase::Lent);
            let left: Vec<_> =
                server.ledger().slots().iter().filter(|(_, it)| is_left(it.phase)).map(|(key, _)| key).collect();
            for key in &left {
                server.await_hang_up(*key, None, Reason::Leaked);
            }
            if !left.is_empty() {
                server.settle_now();
            }
        }
    });
}

/// Other workers get what they can use. The servers then get a moment to hang up, before the places are free.
pub fn end_process() {
    let deadline = clock::monotonic() + PATIENCE;
    with_process(|process| process.switchboard.is_closing = true);
    let has_pending = |server: &Server| server.parked().any(|(idle, _)| idle.session.is_pending());
    tend_while(has_pending, deadline);
    moving::bequeath(deadline);
    close_and_await_all();
    with_process(|process| (process.servers, process.switchboard) = Default::default());
}

fn close_and_await_all() {
    let is_busy = |server: &Server| server.ledger().slots().count_all() > server.ledger().slots().borrowed();
    with_process(|process| {
        process.switchboard.is_closing = true;
        process.servers.iter_mut().for_each(close_all);
    });
    tend_while(is_busy, clock::monotonic() + PATIENCE);
}

fn close_all(server: &mut Server) {
    for key in server.parked().map(|(idle, _)| idle.key).collect::<Vec<_>>() {
        server.close_parked(key, Reason::Closed);
    }
}

fn tend_while(is_unfinished: impl Fn(&Server) -> bool, deadline: i64) {
    loop {
        let mut round = Round::beginning_now();
        tend(&mut round);
        if round.now >= deadline || !with_process(|process| process.servers.iter().any(&is_unfinished)) {
            return;
        }
        // The background thread may read an answer first.
        round.look_again_by(round.now + 1);
        round.wait();
    }
}

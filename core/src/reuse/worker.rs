//! The servers of this process's workers. Under a thread-safe PHP, each thread is one.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;

use super::login::Login;
use super::moving::{self, Switchboard};
use super::server::{PATIENCE, Server};
use crate::engine::{Key, MILLISECOND, Nanos, Phase, Reason};
use crate::host::background::{self, Round};
use crate::os::{clock, fork};

const MOST_PARKED: usize = 8;
/// Of those, how many may have a login that has been asked for only once, such as one with a new token.
const MOST_UNPROVEN: usize = 4;
/// Logins that take turns would push each other out for ever, and pay for resets that nobody uses. So after a burst, only
/// one session in this time makes way for another.
const DISPLACEMENT: Nanos = 250 * MILLISECOND;
const BURST_OF_DISPLACEMENTS: i64 = 32;
const MOST_REMEMBERED_LOGINS: usize = 64;
/// A worker that has no session to a server stays in its file, so that it can inherit one.
const MOST_EMPTY_SERVERS: usize = 16;

#[derive(Default)]
pub struct Process {
    pub servers: Vec<Server>,
    switchboard: Switchboard,
    /// The newest last.
    logins: VecDeque<Login>,
    /// Each session that has made way for another moves this on.
    displacements_paid: Nanos,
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

    /// Whether the process has been asked for this login lately.
    pub fn note_login(&mut self, login: &Login) -> bool {
        let known = self.logins.iter().rposition(|other| other.is_same(login));
        self.logins.remove(known.unwrap_or(if self.logins.len() < MOST_REMEMBERED_LOGINS { usize::MAX } else { 0 }));
        self.logins.push_back(login.clone());
        known.is_some()
    }

    /// The session that has to go if there is to be one more: its server among the worker's, its key, and whether its login has recurred.
    fn next_displaced(&mut self, has_recurred: bool) -> Option<(usize, Key, bool)> {
        let mut parked = Vec::new();
        for (index, server) in self.own_servers().enumerate() {
            parked.extend(server.parked().map(|(idle, origin)| (origin.has_recurred, idle.since, index, idle.key)));
        }
        let unproven = parked.iter().filter(|(has_recurred, ..)| !has_recurred).count();
        let is_full = parked.len() >= MOST_PARKED || (!has_recurred && unproven >= MOST_UNPROVEN);
        parked.into_iter().min().filter(|_| is_full).map(|(has_recurred, _, index, key)| (index, key, has_recurred))
    }

    pub fn has_room_to_park(&mut self, has_recurred: bool, now: Nanos) -> bool {
        self.displacements_paid - now < BURST_OF_DISPLACEMENTS * DISPLACEMENT
            || self.next_displaced(has_recurred).is_none_or(|(.., is_proven)| has_recurred && !is_proven)
    }

    /// For before a worker parks a session. The oldest goes, and first those whose logins have not recurred.
    pub fn make_room_to_park(&mut self, has_recurred: bool, now: Nanos) {
        let Some((index, key, _)) = self.next_displaced(has_recurred) else { return };
        self.displacements_paid =
            (self.displacements_paid.max(now) + DISPLACEMENT).min(now + (BURST_OF_DISPLACEMENTS + 1) * DISPLACEMENT);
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
        switchboard.answer_calls(servers, logins, round, MOST_PARKED);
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

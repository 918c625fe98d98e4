//! The servers of this process's workers. Under a thread-safe PHP, each thread is one.

use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;

use super::server::Server;
use crate::engine::{MILLISECOND, Nanos, Phase, Reason};
use crate::host::background::{self, Round};
use crate::os::{clock, fork};

/// A process that ends gives its servers this long to hang up, before its places are free.
const LAST_WAIT: Nanos = 100 * MILLISECOND;

/// In a child, the sockets of parked sessions are dead ones, and the places are still the parent's.
static SERVERS: LazyLock<Mutex<fork::Local<Vec<Server>>>> = LazyLock::new(Mutex::default);

/// `work` must neither block nor call PHP. Servers that it leaves with nothing are forgotten.
pub fn with_servers<R>(work: impl FnOnce(&mut Vec<Server>) -> R) -> R {
    let mut servers = SERVERS.lock();
    let result = work(servers.get_mut());
    servers.get_mut().retain(Server::is_needed);
    result
}

/// Those of the calling worker.
pub fn own(servers: &mut [Server]) -> impl Iterator<Item = &mut Server> {
    let worker = thread::current().id();
    servers.iter_mut().filter(move |server| server.worker == worker)
}

/// `None` if the process has forked since it joined that server.
pub fn with_server<R>(name: &str, work: impl FnOnce(&mut Server) -> R) -> Option<R> {
    with_servers(|servers| own(servers).find(|server| server.name == name).map(work))
}

/// False if there can be no background thread, and so no parking.
pub fn employ_background() -> bool {
    background::employ(tend)
}

fn tend(round: &mut Round) {
    with_servers(|servers| servers.iter_mut().for_each(|server| server.tend(round)));
}

/// A fatal error can skip the end of a connect, or the freeing of a handle.
pub fn end_request() {
    with_servers(|servers| {
        for server in own(servers) {
            if std::mem::take(&mut server.callers) > 0 {
                server.gates.publish_waiters(0, 0, None, false, 0);
            }
            for key in [Phase::Opening, Phase::Checking, Phase::Lent].map(|phase| server.keys_in(phase)).concat() {
                server.await_hang_up(key, Reason::Leaked, None);
            }
        }
    });
    free_dropped_streams();
}

pub fn end_process() {
    with_servers(|servers| servers.iter_mut().for_each(|server| server.close_parked(Reason::Closed)));
    let deadline = clock::monotonic() + LAST_WAIT;
    let is_awaited =
        |server: &Server| server.limits.host_max_size > 0 && server.ledger().slots().count(Phase::Closing) > 0;
    loop {
        let mut round = Round::beginning_now();
        tend(&mut round);
        if round.now >= deadline || !with_servers(|servers| servers.iter().any(is_awaited)) {
            break;
        }
        round.look_again_by(deadline);
        round.wait(None);
    }
    with_servers(Vec::clear);
    free_dropped_streams();
}

/// The background thread cannot free what is PHP's.
pub fn free_dropped_streams() {
    #[cfg(all(pdo, mysqlnd))]
    crate::zend::below::mysql::free_dropped_streams();
}

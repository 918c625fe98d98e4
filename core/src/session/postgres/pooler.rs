//! Finds out whether a pooler gives a connection a server session of its own.
//!
//! In transaction mode, two open connections come to see one process id, or one sees two.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::wire::{Reply, Wire};
use crate::engine::{MILLISECOND, Nanos, SECOND};
use crate::os::clock;
use crate::os::libpq::{Libpq, Progress};
use crate::os::socket::PollFlags;
use crate::session::{Answer, Fault, Unfit};

const ASK: &str = "SELECT pg_catalog.pg_backend_pid()";
/// Under load, other clients can hide the sharing in any one round.
const ROUNDS: usize = 4;
const LONGEST_LOGIN: Nanos = 2 * SECOND;
/// In session mode the second connection may have to queue for a server session.
const LONGEST_ANSWER: Nanos = 200 * MILLISECOND;
const REMEMBERED_FOR: Nanos = 10 * SECOND;

/// By place and user: the answer, and until when it holds.
static KNOWN: Mutex<BTreeMap<Vec<u8>, (bool, Nanos)>> = Mutex::new(BTreeMap::new());

/// `own` is the process id that the connection has seen. If a second connection is refused, there is no telling.
pub fn shares_sessions(wire: Wire, own: &[u8], deadline: Nanos) -> Answer<bool> {
    let key = [wire.libpq.place().join(&0), wire.libpq.user()].join(&0);
    KNOWN.lock().retain(|_, (_, until)| clock::monotonic() < *until);
    let known = KNOWN.lock().get(&key).copied();
    if let Some((is_shared, _)) = known {
        return Ok(is_shared);
    }
    let is_shared = compare_with_twin(wire, own, deadline)?;
    KNOWN.lock().insert(key, (is_shared, clock::monotonic() + REMEMBERED_FOR));
    Ok(is_shared)
}

fn compare_with_twin(wire: Wire, own: &[u8], deadline: Nanos) -> Answer<bool> {
    let connection = wire.libpq.begin_twin().ok_or(Unfit::Pooler)?;
    let twin = Wire { libpq: Libpq(&connection), ..wire };
    connect(twin).map_err(|_| Unfit::Pooler)?;
    let (mut reply, mut is_queueing) = (Reply::default(), false);
    for _ in 0..ROUNDS {
        if !is_queueing {
            twin.send(ASK).map_err(|_| Unfit::Pooler)?;
        }
        match twin.receive(&mut reply, clock::monotonic() + if is_queueing { 0 } else { LONGEST_ANSWER }) {
            Ok(rows) if rows == [[own]] => return Ok(true),
            Ok(_) => is_queueing = false,
            Err(Fault::Silent) => is_queueing = true,
            Err(_) => return Err(Unfit::Pooler.into()),
        }
        if wire.exchange(ASK, deadline)? != [[own]] {
            return Ok(true);
        }
    }
    Ok(false)
}

fn connect(twin: Wire) -> Answer {
    let (deadline, mut progress) = (clock::monotonic() + LONGEST_LOGIN, Progress::WaitsFor(PollFlags::POLLOUT));
    while let Progress::WaitsFor(events) = progress {
        (twin.wait)(twin.libpq.socket(), events, deadline)?;
        progress = twin.libpq.go_on_connecting();
    }
    if matches!(progress, Progress::Connected) { Ok(()) } else { Err(Fault::Lost) }
}

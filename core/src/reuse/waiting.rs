//! A connect's look at the host: it finds a parked session, a place for a new one, or a reason to wait.

use std::time::Duration;

use super::login::{Login, Share};
use super::parked::Parked;
use super::server::{PATIENCE, Server};
use crate::engine::host::offers::{self, Peer, Seeker, Source, Tag};
use crate::engine::{Key, MILLISECOND, Nanos, Permit, seconds_between};
use crate::host::idle::Idle;
use crate::host::{HostSeat, Nap};
use crate::os::{clock, futex};

/// Whoever frees a session or a place wakes a waiter. The first in line also looks for the dead, and for an earlier release's.
const NAP_OF_FIRST: Nanos = 4 * MILLISECOND;
const NAP_OF_OTHERS: Nanos = 80 * MILLISECOND;

#[allow(clippy::large_enum_variant, reason = "it is matched at once")]
pub enum Next {
    UseOwn(Idle<Parked>),
    /// The permit has a place for it.
    Take(Peer, Permit),
    Open(Key),
    /// With the tags of the sessions to spare.
    AskForRoom(Peer, Vec<Tag>),
    LookAgain,
    Sleep(Sleeper),
    GiveUp(NoPlace),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NoPlace {
    TimedOut,
    Deadlock,
    HostLost,
}

pub struct Sleeper {
    seat: HostSeat,
    seen: u64,
    longest: Nanos,
}

impl Sleeper {
    /// It sleeps without PHP, whose signal handlers must not run in the middle of a driver's connect.
    pub fn sleep(self) {
        let longest = Duration::from_nanos(self.longest.max(0) as u64);
        futex::sleep(offers::alarm(self.seat.memory(), self.seat.index()), self.seen, longest);
    }
}

pub struct Search<'a> {
    /// `None` if it may have no parked session.
    login: Option<&'a Login>,
    pub seeker: Seeker,
    pub arrival: Nanos,
    /// Until then it may wait for a parked session to answer.
    pub patience_ends: Nanos,
    deadline: Nanos,
    is_in_line: bool,
    /// A session with its tag has had other credentials, so others of that tag are probably of no use to it.
    pub doubts_tag: bool,
}

pub fn leave_line(server: &mut Server) {
    server.gates.publish_waiters(0, 0, None, false, 0);
    server.gates.stop_blocking();
}

impl<'a> Search<'a> {
    pub fn new(login: Option<&'a Login>, wait_timeout: Nanos) -> Self {
        let arrival = clock::monotonic();
        let seeker = Seeker { tag: login.map_or(0, |login| login.tag), arrival: None, tried: Vec::new() };
        let (patience_ends, deadline) = (arrival + PATIENCE, arrival.saturating_add(wait_timeout));
        Self { login, seeker, arrival, patience_ends, deadline, is_in_line: false, doubts_tag: false }
    }

    /// No other worker offers a session without a tag.
    pub fn keep_to_own_sessions(&mut self) {
        self.seeker.tag = 0;
    }

    pub fn look(&mut self, server: &mut Server) -> Next {
        let now = clock::monotonic();
        server.refresh();
        let can_take = !self.doubts_tag && self.is_in_line && server.gates.with_seat(offers::may_move);
        let seen = server.gates.with_seat(|seat| offers::wish_for(seat, if can_take { self.seeker.tag } else { 0 }));
        let next = self.find(server, now).unwrap_or_else(|| self.wait(server, seen, now));
        if !matches!(next, Next::AskForRoom(..) | Next::LookAgain | Next::Sleep(_))
            && std::mem::take(&mut self.is_in_line)
        {
            leave_line(server);
        }
        // What it leaves may be of use to the next in line.
        if !self.is_in_line {
            server.settle_now();
        }
        next
    }

    /// Once its patience has run out, a new session comes first.
    fn find(&mut self, server: &mut Server, now: Nanos) -> Option<Next> {
        if now < self.patience_ends && self.seeker.arrival.is_none() {
            return self.find_session(server, now).or_else(|| server.begin_opening(None).map(Next::Open));
        }
        if !self.is_in_line
            && let Some(key) = server.begin_opening(self.seeker.arrival)
        {
            return Some(Next::Open(key));
        }
        self.patience_ends = now + PATIENCE;
        self.find_session(server, now).or_else(|| server.begin_opening(self.seeker.arrival).map(Next::Open))
    }

    fn find_session(&mut self, server: &mut Server, now: Nanos) -> Option<Next> {
        let login = self.login?;
        let fitting = server.parked().rev().filter(|(_, origin)| origin.login.is_same(login));
        let own: Vec<_> =
            fitting.filter(|(it, origin)| server.is_on_offer(it, origin, now)).map(|(it, _)| it).collect();
        let (times, newest): (Vec<_>, _) =
            (own.iter().map(|idle| idle.since).collect(), own.first().map(|idle| idle.key));
        match server.gates.with_seat(|seat| offers::choose(seat, &self.seeker, &times, now))? {
            Source::Own => server.unpark(newest?).map(Next::UseOwn),
            Source::Peer(peer) => server.expect_session().map(|permit| Next::Take(peer, permit)),
        }
    }

    fn wait(&mut self, server: &mut Server, seen: u64, now: Nanos) -> Next {
        let Some(seat) =
            server.gates.with_seat(|seat| Some(seat.clone())).filter(|_| server.gates.host_error().is_none())
        else {
            return Next::GiveUp(NoPlace::HostLost);
        };
        if self.seeker.arrival.replace(self.arrival).is_none() {
            server.change(|ledger| ledger.counters_mut().waits += 1);
        }
        if now >= self.deadline {
            return Next::GiveUp(NoPlace::TimedOut);
        }
        server.gates.publish_waiters(1, 1, Some(self.arrival), false, now);
        // What came free before it was in line has not woken it.
        if !std::mem::replace(&mut self.is_in_line, true) {
            return Next::LookAgain;
        }
        match offers::choose_to_close(&seat, &self.seeker, now) {
            Some(source @ Source::Peer(peer)) => {
                return Next::AskForRoom(peer, offers::spared_tags(&seat, &self.seeker, source, now));
            }
            Some(Source::Own) => {
                server.make_room(Share::ALL, &[], now);
                server.settle_now();
            }
            None => {}
        }
        match server.gates.plan_nap(
            &server.rules(),
            self.arrival,
            self.deadline,
            Some(server.ledger().slots().borrowed()),
        ) {
            Nap::Seconds(_) => {
                let nap = if offers::is_first_in_line(&seat, &self.seeker, now) { NAP_OF_FIRST } else { NAP_OF_OTHERS };
                Next::Sleep(Sleeper { seat, seen, longest: nap.min(self.deadline - now) })
            }
            Nap::None => Next::LookAgain,
            Nap::Deadlock => Next::GiveUp(NoPlace::Deadlock),
        }
    }

    /// Counts the time since its arrival as a wait, if it has had to wait.
    pub fn end(&self, server: &mut Server, now: Nanos) {
        if let Some(arrival) = self.seeker.arrival {
            server.change(|ledger| ledger.counters_mut().end_wait(seconds_between(arrival, now)));
        }
    }
}

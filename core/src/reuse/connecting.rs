//! An application's connect: it gets a parked session, or a place for a new one.

use std::time::Duration;

use super::login::{Limit, Login, Share};
use super::moving::{self, Taken};
use super::parked::{Parked, Session};
use super::recent::Frequency;
use super::server::{InUse, Limits, Origin, PATIENCE, Server};
use super::waiting::{Next, NoPlace, Search};
use super::worker::{with_process, with_server};
use crate::engine::host::notices::{self, Event};
use crate::engine::host::offers::{self, Peer, Tag};
use crate::engine::{Key, Nanos, Permit, Reason, SECOND, seconds_between};
use crate::host::{background, delete_if_worthless, describe_processes, is_limited_pool_at_work};
use crate::os::socket::Socket;
use crate::os::{self, clock, fork};
use crate::session::watch::ClientId;
use crate::session::{Answer, Dialect, Fault, Unfit};

/// The most that jitter takes off a session's lifetime.
const JITTER: f64 = 0.2;
/// How long a connect goes on making room on a server that is full.
const LONGEST_RETRYING: Nanos = SECOND;
/// Sessions with a connect's tag may have had a new token each.
const MOST_OTHER_LOGINS: usize = 3;

/// What a connect asks for.
pub struct Target {
    pub name: String,
    pub dialect: Dialect,
    /// The setting that names the host's folder.
    pub folder: Vec<u8>,
    pub limits: Limits,
    pub login: Login,
    /// Why its session counts towards the limit, and is never parked.
    pub unfit: Option<Unfit>,
}

pub enum LoginError {
    Full(Limit),
    Other,
}

/// A driver's side of one connect.
pub trait Connect {
    /// Logs in. If that fails, the driver has its own error.
    fn open(&mut self) -> Result<(ClientId, Session), LoginError>;

    /// Gives a connection to a session that has come from another worker.
    fn unpack(&mut self, state: Session, socket: Socket) -> Option<Parked>;

    /// Takes a session that has just answered. If this fails, the session is lost.
    fn adopt(&mut self, session: Parked) -> Option<(ClientId, Session)>;
}

pub enum Connected {
    /// The driver has the session, or its own error.
    Done,
    /// The driver is to connect as it always did. The log may have to hear why.
    LeftAlone(Option<String>),
    /// With the text of the driver's error, and more for the log.
    NoPlace(String, String),
}

pub fn connect(target: &Target, driver: &mut dyn Connect) -> Connected {
    let (frequency, shuns_moves) = match enter(target) {
        Ok(prospects) => prospects,
        Err(error) => return Connected::LeftAlone(Some(error)),
    };
    let mut search = Search::new(Some(&target.login).filter(|_| target.unfit.is_none()), target.limits.wait_timeout);
    if shuns_moves {
        search.keep_to_own_sessions();
    }
    let mut attempt =
        Attempt { target, driver, search, frequency, has_met_silence: false, first_refusal: None, found: 0 };
    let connected = attempt.run();
    with_server(&target.name, |server| {
        server.callers = server.callers.saturating_sub(1);
        attempt.search.end(server, attempt.found);
        if server.ledger().counters().borrows == 0 {
            server.gates.with_seat(delete_if_worthless);
        }
    });
    with_process(|process| {
        // Under a limit, the last token's session is closed for this one's place.
        if frequency == Frequency::Once && attempt.search.seeker.arrival.is_some() {
            process.room.note_loss(attempt.found);
        }
        process.forget_unneeded_servers();
    });
    connected
}

/// With true, a session from another worker would save nothing, and would probably push out one of this worker's.
fn enter(target: &Target) -> Result<(Frequency, bool), String> {
    with_process(|process| {
        if !process.own_servers().any(|server| server.name == target.name) {
            process.servers.push(Server::join(target.name.clone(), target.dialect, target.folder.clone())?);
        }
        let server = process.own_servers().find(|server| server.name == target.name).expect("it has been added");
        (server.limits, server.last_connect) = (target.limits, clock::monotonic());
        server.gates.notice_change_of_user();
        server.refresh();
        server.gates.host_error().map_or(Ok(()), Err)?;
        server.callers += 1;
        let saves_little = target.limits.host_max_size == 0 && !server.has_dear_logins();
        let (now, frequency) = (server.last_connect, process.logins.note(&target.login));
        Ok((frequency, saves_little && frequency != Frequency::Often && !process.room.can_afford_loss(now)))
    })
}

struct Attempt<'a> {
    target: &'a Target,
    driver: &'a mut dyn Connect,
    search: Search<'a>,
    frequency: Frequency,
    /// A parked session has not answered in time.
    has_met_silence: bool,
    /// When the server first said that it was full.
    first_refusal: Option<Nanos>,
    /// When it last looked at the host.
    found: Nanos,
}

impl Attempt<'_> {
    fn with_server<R>(&self, work: impl FnOnce(&mut Server) -> R) -> Option<R> {
        with_server(&self.target.name, work)
    }

    fn run(&mut self) -> Connected {
        loop {
            let next = with_server(&self.target.name, |server| self.search.look(server));
            self.found = clock::monotonic();
            let is_done = match next.unwrap_or(Next::GiveUp(NoPlace::HostLost)) {
                Next::UseOwn(idle) => self.use_parked(idle.session, idle.since, |_| idle.key),
                Next::Take(peer, permit) => self.take(peer, permit),
                Next::Open(key) => self.open(key),
                Next::GiveUp(cause) => return self.refuse(cause),
                Next::AskForRoom(peer, spared) => self.ask_for_room(peer, spared),
                Next::LookAgain => false,
                Next::Sleep(sleeper) => {
                    sleeper.sleep();
                    false
                }
            };
            if is_done {
                return Connected::Done;
            }
        }
    }

    fn take(&mut self, peer: Peer, mut permit: Permit) -> bool {
        let file = self.with_server(|server| moving::file_of(server)).unwrap_or_default();
        match moving::take(file, peer, &self.target.login, self.search.patience_ends) {
            Taken::Session { origin, since, session } => {
                return self.use_parked(session, since, |server| server.receive_session(permit, origin));
            }
            Taken::Gone => {}
            Taken::OtherLogin => {
                self.search.seeker.tried.push(peer);
                self.search.doubts_tag = true;
                if self.search.seeker.tried.len() >= MOST_OTHER_LOGINS {
                    self.search.keep_to_own_sessions();
                }
            }
            Taken::NoAnswer => {
                self.search.seeker.tried.push(peer);
                self.has_met_silence = true;
            }
        }
        self.with_server(|server| server.change(|ledger| ledger.give_up(&mut permit)));
        false
    }

    /// `settle_in` gives the slot. A session that has moved counts as this worker's only once it has answered, by when its
    /// giver no longer counts it.
    fn use_parked(&mut self, session: Parked, since: Nanos, settle_in: impl FnOnce(&mut Server) -> Key) -> bool {
        let mut session = match session {
            Parked::Bare(state, socket) => self.driver.unpack(state, socket),
            session => Some(session),
        };
        let was_pending = session.as_ref().is_some_and(Parked::is_pending);
        let (arrival, deadline) = (self.search.arrival, self.search.patience_ends);
        let answer: Answer =
            session.as_mut().map_or(Err(Fault::Lost), |session| session.prove_alive(arrival, deadline));
        let adopted = session.take_if(|_| answer.is_ok()).and_then(|session| self.driver.adopt(session));
        let (is_adopted, now) = (adopted.is_some(), clock::monotonic());
        self.has_met_silence |= answer == Err(Fault::Silent);
        with_process(|process| {
            process.employ_background();
            if is_adopted && process.own_servers().any(|it| it.name == self.target.name && it.has_dear_logins()) {
                process.room.note_dear_login_saved();
            }
        });
        self.with_server(|server| {
            let key = settle_in(server);
            match (adopted, session, answer) {
                (Some((client, state)), ..) => {
                    server.gates.with_seat(|seat| Event::Reuse.note(seat.memory(), now));
                    server.details(key).and_then(|it| it.origin.as_mut()).expect("it was parked").has_recurred = true;
                    return lend(server, key, client, Ok(state), None);
                }
                // It may only be slow. Closing it would add a login to the load of a server that is struggling.
                (_, Some(session), Err(Fault::Silent)) => server.park(key, session, since),
                (_, Some(session), Err(fault)) if was_pending => {
                    let reason = server.count_failed_reset(key, &fault, now);
                    server.close(key, session, reason);
                }
                (_, Some(session), _) => server.close(key, session, Reason::PingFailed),
                (_, None, _) => server.await_hang_up(key, None, Reason::PingFailed),
            }
            server.settle_now();
            background::look_by(now);
        });
        is_adopted
    }

    /// False if the server was full, and may have room now.
    fn open(&mut self, key: Key) -> bool {
        let before =
            self.with_server(|server| (server.era(), server.gates.with_seat(|it| notices::closings(it.memory()))));
        let ((era, closings), opened) = (before.unwrap_or_default(), clock::monotonic());
        match self.driver.open() {
            Ok((client, state)) => {
                let lifetime = self.target.limits.max_lifetime as f64 * (1.0 - JITTER * os::random().f64());
                let (login, retires) = (self.target.login.clone(), opened.saturating_add(lifetime as Nanos));
                let origin = Origin { login, opened, retires, era, has_recurred: self.frequency != Frequency::Once };
                self.with_server(|server| self.record_login(server, key, origin, client, state));
                true
            }
            Err(refusal) => {
                self.with_server(|server| {
                    server.change(|ledger| {
                        ledger.at(key).fail_build();
                        ledger.counters_mut().create_failures += 1;
                    });
                    server.settle_now();
                });
                !matches!(refusal, LoginError::Full(limit) if self.make_room(self.target.login.share(limit), closings))
            }
        }
    }

    fn record_login(&self, server: &mut Server, key: Key, origin: Origin, client: ClientId, state: Session) {
        let now = clock::monotonic();
        let has_reused = server.gates.with_seat(|seat| Event::Reuse.was_within(seat.memory(), 2 * SECOND, now));
        // A login takes two round trips at least. Under a mere overload, some connects still get their sessions.
        if self.has_met_silence && now - origin.opened > 2 * PATIENCE && !has_reused {
            server.ban(&origin.login, Unfit::Distant, now);
        }
        server.change(|ledger| {
            ledger.at(key).receive_built();
            ledger.at(key).take_back();
            ledger.counters_mut().end_connect(seconds_between(origin.opened, now));
            if let Some(details) = ledger.details_mut(key) {
                details.origin = Some(origin);
            }
        });
        lend(server, key, client, self.target.unfit.map_or(Ok(state), Err), Some(self.frequency));
    }

    /// Whether a session of the host's that counted towards the server's limit has ended since the login began.
    fn make_room(&mut self, share: Share, closings_before: u64) -> bool {
        let (now, is_first) = (clock::monotonic(), self.first_refusal.is_none());
        let deadline = *self.first_refusal.get_or_insert(now) + LONGEST_RETRYING.min(self.target.limits.wait_timeout);
        let found = self.with_server(|server| (moving::file_of(server), server.gates.with_seat(offers::keepers)));
        let (file, keepers) = found.unwrap_or_default();
        let closings = || self.with_server(|server| server.gates.with_seat(|seat| notices::closings(seat.memory())));
        let ask = |peer| moving::ask_for_room(file, peer, share, Vec::new(), deadline) == Some(true);
        now < deadline && (keepers.into_iter().any(ask) || (is_first && closings() != Some(closings_before)))
    }

    /// Always false, as the connect has only made room.
    fn ask_for_room(&mut self, peer: Peer, spared: Vec<Tag>) -> bool {
        let file = self.with_server(|server| moving::file_of(server)).unwrap_or_default();
        match moving::ask_for_room(file, peer, Share::ALL, spared, clock::monotonic() + PATIENCE / 2) {
            Some(true) => {}
            // The session is about to move.
            Some(false) => std::thread::sleep(Duration::from_micros(200)),
            // A worker of an earlier release takes no calls.
            None => {
                background::ask_for_place(peer.process);
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        false
    }

    fn refuse(&self, cause: NoPlace) -> Connected {
        let Target { name, limits: Limits { host_max_size, wait_timeout, .. }, .. } = self.target;
        let what = match cause {
            NoPlace::HostLost => return Connected::LeftAlone(None),
            NoPlace::TimedOut => format!("none came free in {} s", seconds_between(0, *wait_timeout)),
            NoPlace::Deadlock => {
                "this nested connect would wait for ever, as all that hold one wait for another".into()
            }
        };
        let processes = self.with_server(|server| {
            server.change(|ledger| match cause {
                NoPlace::TimedOut => ledger.counters_mut().timeouts += 1,
                _ => ledger.counters_mut().rejected += 1,
            });
            server.gates.processes()
        });
        let message = format!(
            "No place for a session to {name}: windwalker_pool.reuse.host_max_size is {host_max_size}, and {what}."
        );
        Connected::NoPlace(message, describe_processes(&processes.unwrap_or_default()))
    }
}

fn lend(server: &mut Server, key: Key, client: ClientId, state: Result<Session, Unfit>, first_use: Option<Frequency>) {
    let state = if is_limited_pool_at_work() { Err(Unfit::LimitedPool) } else { state };
    server.change(|ledger| {
        if let Ok((_, details)) = ledger.lend(key, &mut Permit::default()) {
            details.loan = Some(InUse { client, state, children: fork::children(), first_use });
        }
    });
}

//! An application's connect: it gets a parked session, or a place for a new one.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use super::login::Login;
use super::server::Server;
use super::session::{Answer, LONGEST_SILENCE, Session};
use super::settings::{self, Choice, Driver, Limits};
use super::worker::{self, with_server, with_servers};
use crate::engine::host::parked;
use crate::engine::{Counters, Key, MILLISECOND, Nanos, Permit, Phase, Reason, SECOND, seconds_between};
use crate::error_log;
use crate::host::background::{self, Round};
use crate::host::{Nap, delete_if_worthless, describe_processes, is_limited_pool_at_work};
use crate::os::{self, clock, fork};
use crate::runtime::coroutine::is_in_coroutine;
use crate::zend::ClientId;

/// The most that jitter takes off a session's lifetime.
const JITTER: f64 = 0.2;
const ASK_EVERY: Nanos = 10 * MILLISECOND;
/// How long a full server's other workers get to close a parked session.
const WAIT_FOR_ROOM: Nanos = SECOND;

/// A driver's side of one connect.
pub trait Connect {
    /// Opens a new session. With it comes what is needed to park it, unless it never can be.
    fn open(&mut self) -> Option<(ClientId, Option<Box<dyn Session>>)>;

    /// Whether that failed because the server had no room.
    fn is_server_full(&mut self) -> bool;

    /// Takes a session that has just answered. If this fails, the session is lost.
    fn adopt(&mut self, session: &mut dyn Session) -> Option<ClientId>;
}

pub enum Connected {
    /// The driver has the session, or its own error.
    Done,
    /// The driver is to connect as it always did.
    LeftAlone,
    /// With the text of the error.
    Refused(String),
}

/// `None` if this connect is left alone.
pub fn limits_for(driver: Driver) -> Option<Limits> {
    Choice::read().ok()?.filter(|choice| choice.has(driver) && matches!(is_in_coroutine(), Ok(false)))?;
    Limits::read().ok()
}

/// Without a `login`, the session counts towards the limit and is never parked.
pub fn connect(name: &str, login: Option<Login>, limits: Limits, driver: &mut impl Connect) -> Connected {
    worker::free_dropped_streams();
    if let Err(error) = enter(name, limits) {
        error_log::write(&format!("Sessions are not reused. {error}"));
        return Connected::LeftAlone;
    }
    let mut call = Call { name, login, limits, arrival: clock::monotonic(), waited: None };
    let connected = if call.take_parked(driver) { Connected::Done } else { call.open(driver) };
    with_server(name, |server| {
        server.callers = server.callers.saturating_sub(1);
        call.waited.into_iter().for_each(|seconds| server.change(|ledger| ledger.counters_mut().end_wait(seconds)));
        if server.ledger().slots().count(Phase::Closing) > 0 {
            background::look_by(0);
        } else if !server.is_needed() {
            server.gates.with_seat(delete_if_worthless);
        }
    });
    connected
}

fn enter(name: &str, limits: Limits) -> Result<(), String> {
    with_servers(|servers| {
        if !worker::own(servers).any(|server| server.name == name) {
            servers.push(Server::join(name.into(), settings::folder())?);
        }
        let server = worker::own(servers).find(|server| server.name == name).expect("it has been added");
        server.limits = limits;
        server.refresh();
        server.gates.host_error().map_or(Ok(()), Err).inspect(|()| server.callers += 1)
    })
}

struct Call<'a> {
    name: &'a str,
    login: Option<Login>,
    limits: Limits,
    arrival: Nanos,
    /// The seconds that it has waited for a place, if it has.
    waited: Option<f64>,
}

enum NoPlace {
    TimedOut,
    Deadlock,
    HostLost,
}

impl Call<'_> {
    fn take_parked(&self, driver: &mut impl Connect) -> bool {
        while let Some((key, mut session, parked)) =
            with_server(self.name, |it| it.unpark(self.login.as_ref()?, self.arrival)).flatten()
        {
            let answer = sign_of_life(&mut *session, parked);
            if let Some(client) = (answer == Answer::Good).then(|| driver.adopt(&mut *session)).flatten() {
                with_server(self.name, |server| lend(server, key, client, Some(session)));
                return true;
            }
            with_server(self.name, |server| {
                // A silent server will not hang up, and the other sessions to it would each take as long.
                let socket = session.say_goodbye().filter(|_| answer != Answer::Awaited);
                server.await_hang_up(key, Reason::PingFailed, socket);
                if answer == Answer::Awaited {
                    server.close_parked(Reason::PingFailed);
                }
            });
        }
        false
    }

    fn open(&mut self, driver: &mut impl Connect) -> Connected {
        let deadline = clock::monotonic().saturating_add(self.limits.wait_timeout);
        let mut place = self.wait_for_place(self.limits.host_max_size, deadline);
        loop {
            let key = match place {
                Ok(key) => key,
                Err(cause) => return self.refuse(cause),
            };
            let (began, opened) = (clock::monotonic(), driver.open());
            if self.record(key, began, opened) || clock::monotonic() >= deadline {
                return Connected::Done;
            }
            // For now the host's limit is what it holds, so somebody has to close a parked session.
            let held = with_server(self.name, |it| it.gates.with_seat(parked::held_if_any_is_idle)).flatten();
            let Some(held) = held.filter(|_| driver.is_server_full()) else { return Connected::Done };
            place = self.wait_for_place(held, deadline.min(clock::monotonic() + WAIT_FOR_ROOM));
            if place.is_err() {
                return Connected::Done;
            }
        }
    }

    /// False if no session was opened.
    fn record(&self, key: Key, began: Nanos, opened: Option<(ClientId, Option<Box<dyn Session>>)>) -> bool {
        let is_open = opened.is_some();
        with_server(self.name, |server| {
            let Some((client, session)) = opened else {
                return server.change(|ledger| {
                    ledger.at(key).fail_build();
                    ledger.counters_mut().create_failures += 1;
                });
            };
            server.change(|ledger| {
                ledger.at(key).receive_built();
                ledger.at(key).take_back();
                ledger.counters_mut().end_connect(seconds_between(began, clock::monotonic()));
            });
            let lifetime = self.limits.max_lifetime as f64 * (1.0 - JITTER * os::random().f64());
            if let Some(details) = server.details(key) {
                (details.login, details.retires) =
                    (self.login.clone().unwrap_or_default(), clock::monotonic() + lifetime as Nanos);
            }
            lend(server, key, client, session.filter(|_| self.login.is_some()));
        });
        is_open
    }

    /// It sleeps without PHP, whose signal handlers must not run in the middle of a driver's connect.
    fn wait_for_place(&mut self, limit: i64, deadline: Nanos) -> Result<Key, NoPlace> {
        let set_limit = |server: &mut Server, limit| {
            server.limits.host_max_size = limit;
            server.refresh();
        };
        let first_try = |server: &mut Server| {
            set_limit(server, limit);
            server.begin_opening(None)
        };
        let mut place = with_server(self.name, first_try).ok_or(NoPlace::HostLost).transpose();
        let (began, mut asked) = (clock::monotonic(), 0);
        if place.is_none() && self.waited.is_none() {
            with_server(self.name, |server| server.change(|ledger| ledger.counters_mut().waits += 1));
            self.waited = Some(0.0);
        }
        while place.is_none() {
            let look = |server: &mut Server| look_for_place(server, self.arrival, deadline, &mut asked, began);
            match with_server(self.name, look).unwrap_or(Break(Err(NoPlace::HostLost))) {
                Continue(seconds) => std::thread::sleep(Duration::from_secs_f64(seconds)),
                Break(ending) => place = Some(ending),
            }
        }
        self.waited.iter_mut().for_each(|seconds| *seconds += seconds_between(began, clock::monotonic()));
        with_server(self.name, |server| {
            server.gates.publish_waiters(0, 0, None, false, began);
            server.gates.stop_blocking();
            set_limit(server, self.limits.host_max_size);
        });
        place.expect("the loop has ended")
    }

    fn refuse(&self, cause: NoPlace) -> Connected {
        let Self { name, limits: Limits { host_max_size, wait_timeout, .. }, .. } = self;
        let what = match cause {
            NoPlace::HostLost => return Connected::LeftAlone,
            NoPlace::TimedOut => format!("none came free in {} s", seconds_between(0, *wait_timeout)),
            NoPlace::Deadlock => {
                "this nested connect would wait for ever, as all that hold one wait for another".into()
            }
        };
        let count =
            |it: &mut Counters| if matches!(cause, NoPlace::TimedOut) { it.timeouts += 1 } else { it.rejected += 1 };
        with_server(name, |server| server.change(|ledger| count(ledger.counters_mut())));
        let processes = with_server(name, |server| server.gates.processes()).unwrap_or_default();
        let message = format!(
            "No place for a session to {name}: windwalker_pool.reuse.host_max_size is {host_max_size}, and {what}."
        );
        error_log::write(&format!("{message} {}", describe_processes(&processes)));
        Connected::Refused(message)
    }
}

/// One look of a waiter's. It gives the seconds to sleep, or else how the wait ends.
fn look_for_place(
    server: &mut Server,
    arrival: Nanos,
    deadline: Nanos,
    asked: &mut usize,
    began: Nanos,
) -> ControlFlow<Result<Key, NoPlace>, f64> {
    let mut round = Round::beginning_now();
    server.refresh();
    server.finish_closing(&mut round);
    if let Some(key) = server.begin_opening(Some(arrival)) {
        return Break(Ok(key));
    } else if server.gates.host_error().is_some() {
        return Break(Err(NoPlace::HostLost));
    } else if round.now >= deadline {
        return Break(Err(NoPlace::TimedOut));
    }
    server.gates.publish_waiters(1, 1, Some(arrival), false, round.now);
    let own = server.in_phase(Phase::Idle).min_by_key(|(_, details)| details.parked).map(|(key, _)| key);
    match own {
        _ if server.ledger().slots().count(Phase::Closing) > 0 && round.now < began + ASK_EVERY => {}
        Some(key) => server.close(key, Reason::Yielded),
        None if round.now >= began + *asked as Nanos * ASK_EVERY => {
            // A worker with a parked session then need not notice the wait by itself.
            let process = server.gates.with_seat(|seat| parked::process_to_ask(seat, arrival, *asked, round.now));
            process.into_iter().for_each(background::ask_for_place);
            *asked += 1;
        }
        None => {}
    }
    match server.gates.plan_nap(&server.rules(), arrival, deadline, Some(server.ledger().slots().borrowed())) {
        Nap::Seconds(seconds) => Continue(seconds),
        Nap::None => Continue(0.0),
        Nap::Deadlock => Break(Err(NoPlace::Deadlock)),
    }
}

/// An answer that has been lying there says nothing of the session now, so then it is asked again.
fn sign_of_life(session: &mut dyn Session, parked: Nanos) -> Answer {
    let now = clock::monotonic();
    let deadline = now + LONGEST_SILENCE;
    match session.answer(deadline) {
        // The end of the stream may lie behind the answer.
        Answer::Good if now - parked < session.trusted_for() => session.answer(now),
        Answer::Good if session.ping() => session.answer(deadline),
        Answer::Good => Answer::Bad,
        answer => answer,
    }
}

fn lend(server: &mut Server, key: Key, client: ClientId, session: Option<Box<dyn Session>>) {
    // A pool's own limit is one on open sessions, which a parked one would escape.
    let session = session.filter(|_| !is_limited_pool_at_work());
    server.change(|ledger| {
        if let Ok((_, details)) = ledger.lend(key, &mut Permit::default()) {
            (details.client, details.session, details.children) = (Some(client), session, fork::children());
        }
    });
}

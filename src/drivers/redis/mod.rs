//! Redis, through phpredis. A reset undoes only what the borrower did, so it usually sends nothing, and
//! needs no right that the borrower has not used.

mod commands;
mod options;
mod snapshot;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use commands::Leftovers;
use options::Options;
use snapshot::Snapshot;

use super::backend::{Backend, Check, Cleaned, Close, Condition, Event, LONGEST_SILENCE, Report, Reset, Scope, Stage};
use super::driver::{Driver, Kind};
use super::errors::catch_failure;
use super::refuse_persistent;
use crate::exceptions::{POOL_EXCEPTION, message_of};
use crate::host::Ending;
use crate::runtime::coroutine::Hook;
use crate::zend::redis::RedisWatch;
use crate::zend::{Object, Outcome, Text, Value, rethrow};

/// `Redis::ATOMIC`: neither `multi()` nor `pipeline()` is open.
const ATOMIC: i64 = 0;

/// phpredis takes `QUEUED` for success. Only an echo shows that a command ran, and that the reply is its own.
const ECHO: &str = "windwalker_pool";

struct Redis {
    /// Empty until the set-up has ended.
    setup: RefCell<Option<Rc<Setup>>>,
    leftovers: Rc<Cell<Leftovers>>,
    is_mock: bool,
}

struct Setup {
    watch: RedisWatch,
    options: Options,
    snapshot: RefCell<Snapshot>,
    database: i64,
    /// As `getAuth()` gives them.
    credentials: Value,
    /// Whether logging in with those gives the same user again.
    can_log_in: bool,
    /// `None` if the server would not say.
    name: Option<String>,
}

pub fn adopt(handle: &Object) -> Outcome<Driver> {
    if handle.call_strictly(c"getdbnum", &[])?.as_int().is_none() {
        return Err(POOL_EXCEPTION.throw("$open returned a Redis that is not connected."));
    }
    match RedisWatch::is_persistent(handle) {
        Some(true) => Err(refuse_persistent()),
        found => {
            let backend = Redis { setup: RefCell::default(), leftovers: Rc::default(), is_mock: found.is_none() };
            Ok(if found.is_none() {
                Driver::new(backend, Kind::Mock)
            } else {
                Driver::new(backend, Kind::Server).with_hook(Hook::Sockets)
            })
        }
    }
}

fn is_atomic(redis: &Object) -> Outcome<bool> {
    Ok(redis.call_named(c"getmode", &[])?.as_int() == Some(ATOMIC))
}

fn ping(redis: &Object) -> Outcome {
    // A ping would only be queued, and add to the borrower's replies.
    let reply = is_atomic(redis)?.then(|| redis.call_strictly(c"ping", &[ECHO.into()]));
    match reply.transpose() {
        Ok(Some(reply)) if reply.as_text().is_some_and(|text| text.as_bytes() == ECHO.as_bytes()) => Ok(()),
        Ok(_) => Err(POOL_EXCEPTION.throw("Redis did not answer a PING.")),
        Err(thrown) => match catch_failure(thrown)? {
            // To a user who may not ping, the refusal is an answer too.
            error if message_of(&error)?.as_bytes().starts_with(b"NOPERM") => forget_error(redis),
            error => Err(rethrow(error)),
        },
    }
}

fn forget_error(redis: &Object) -> Outcome {
    redis.call_named(c"clearlasterror", &[]).map(drop)
}

/// Null if the server, a proxy or the user's rights refuse the command.
fn ask(redis: &Object, words: &[&str]) -> Outcome<Value> {
    let words: Vec<_> = words.iter().copied().map(Value::from).collect();
    let reply =
        redis.call_strictly(c"rawcommand", &words).or_else(|thrown| catch_failure(thrown).map(|_| Value::NULL))?;
    forget_error(redis).map(|()| reply)
}

impl Redis {
    /// `None` once phpredis has lost its socket. It opens another by itself, with only part of the set-up.
    fn setup(&self) -> Option<Rc<Setup>> {
        self.setup.borrow().clone().filter(|setup| setup.watch.is_attached())
    }

    /// A discarded pipeline sends nothing, but phpredis would use its database and password to reconnect.
    fn leftovers(&self, redis: &Object, setup: &Setup) -> Outcome<Leftovers> {
        let mut leftovers = self.leftovers.get();
        leftovers.database |= redis.call_named(c"getdbnum", &[])?.as_int() != Some(setup.database);
        leftovers.user |= !redis.call_named(c"getauth", &[])?.is_identical(&setup.credentials);
        Ok(leftovers)
    }

    /// False if in doubt.
    fn is_as_set_up(&self, redis: &Object, setup: &Setup) -> Outcome<bool> {
        let has_credentials = || Ok(redis.call_named(c"getauth", &[])?.is_identical(&setup.credentials));
        let is_same = self.leftovers.get() == Leftovers::default() && setup.snapshot.borrow().matches(redis);
        Ok(is_same && setup.options.has_same_prefix(redis)? && (setup.credentials.is_null() || has_credentials()?))
    }

    /// Sends what undoes these leftovers, in one round trip.
    fn undo(&self, redis: &Object, setup: &Setup, leftovers: Leftovers) -> Outcome {
        let name = Value::from(setup.name.clone());
        let steps: [(bool, &'static std::ffi::CStr, &[Value]); 5] = [
            (leftovers.multi, c"rawcommand", &["DISCARD".into()]),
            (leftovers.user, c"auth", std::slice::from_ref(&setup.credentials)),
            (leftovers.watch, c"unwatch", &[]),
            (leftovers.database, c"select", &[setup.database.into()]),
            (leftovers.name, c"rawcommand", &["CLIENT".into(), "SETNAME".into(), name]),
        ];
        let steps: Vec<_> = steps.into_iter().filter(|(is_needed, ..)| *is_needed).collect();
        redis.call_strictly(c"pipeline", &[])?;
        steps.iter().try_for_each(|(_, method, arguments)| redis.call_strictly(method, arguments).map(drop))?;
        let is_ok = |(_, reply): &(Value, Value)| reply.as_bool() == Some(true) || reply.is_identical(&"OK".into());
        match redis.call_strictly(c"exec", &[])?.entries().filter(is_ok).count() == steps.len() {
            true => Ok(()),
            false => Err(POOL_EXCEPTION.throw("Redis refused to undo what the borrower did to the connection.")),
        }
    }
}

impl Backend for Redis {
    fn set_up(&self, handle: &Object, stage: Stage, _must_clean: bool) -> Outcome {
        if self.is_mock || stage == Stage::Opened {
            return Ok(());
        }
        forget_error(handle)?;
        let mut snapshot = Snapshot::of(handle);
        // phpredis does not know what a raw command has chosen.
        let info = ask(handle, &["CLIENT", "INFO"])?.as_text().map(Text::to_string);
        let field = |name: &str| {
            let mut fields = info.as_deref()?.split_whitespace().filter_map(|field| field.split_once('='));
            fields.find(|(other, _)| *other == name).map(|(_, value)| value.to_owned())
        };
        if info.is_none() {
            ping(handle)?;
        }
        snapshot.ignore_what_has_changed(handle);
        let known = handle.call_named(c"getdbnum", &[])?.as_int().unwrap_or_default();
        let database = field("db").and_then(|database| database.parse().ok()).unwrap_or(known);
        if database != known {
            handle.call_strictly(c"select", &[database.into()])?;
        }
        let credentials = handle.call_named(c"getauth", &[])?;
        let user = credentials.entries().next().map_or(Ok(Text::new("default")), |(_, user)| Text::cast(&user))?;
        let can_log_in = !credentials.is_null() && field("user").is_none_or(|actual| actual == user.to_string());
        let (options, noted) = (Options::of(handle)?, Rc::clone(&self.leftovers));
        let watch = RedisWatch::start(handle, move |bytes| {
            let mut leftovers = noted.get();
            leftovers.note(bytes);
            noted.set(leftovers);
        });
        snapshot.renew(handle);
        let snapshot = RefCell::new(snapshot);
        let setup = watch.map(|watch| Setup {
            watch,
            options,
            snapshot,
            database,
            credentials,
            can_log_in,
            name: field("name"),
        });
        let _none = self.setup.replace(setup.map(Rc::new));
        Ok(())
    }

    fn check(&self, handle: &Object, check: Check) -> Outcome<bool> {
        let ask_server = || match check {
            Check::Alive => ping(handle).map(|()| true),
            Check::Writable => {
                let role = ask(handle, &["ROLE"])?.entries().next();
                Ok(role.is_some_and(|(_, role)| role.is_identical(&"master".into())))
            }
            Check::SameRole => Ok(true),
        };
        let Some(setup) = self.setup().filter(|_| check != Check::SameRole) else {
            return if self.condition().is_dead && check != Check::SameRole { Ok(false) } else { ask_server() };
        };
        Ok(options::with_read_timeout(handle, &setup.watch, LONGEST_SILENCE, ask_server)? && self.setup().is_some())
    }

    fn reset(&self, handle: &Object, reset: Reset) -> Outcome<Report> {
        if reset.scope == Scope::Results {
            return Ok(Report::default());
        }
        let Some(setup) = self.setup().filter(|_| !self.leftovers.get().protocol) else {
            return Ok(Report::of(if self.is_mock { Cleaned::Wholly } else { Cleaned::Impossible }));
        };
        if self.is_as_set_up(handle, &setup)? {
            setup.options.restore_default_timeout(&setup.watch);
            return Ok(Report::default());
        }
        let was_in_multi = self.leftovers.get().multi;
        // `pipeline()` inside a `MULTI` is a fatal error, so this cannot go along with the rest.
        let has_discarded = !is_atomic(handle)? && handle.call_strictly(c"discard", &[]).map(|_| true)?;
        if has_discarded && !is_atomic(handle)? {
            return Err(POOL_EXCEPTION.throw("Redis did not discard an open MULTI."));
        }
        let all = self.leftovers(handle, &setup)?;
        let due = match reset.scope {
            Scope::Results | Scope::Transaction => Leftovers { multi: all.multi, ..Leftovers::default() },
            Scope::Transactions => Leftovers { user: false, name: false, mode: false, ..all },
            Scope::Session => all,
        };
        let mut report = Report { has_rolled_back: has_discarded || was_in_multi, ..Report::default() };
        if due.mode || (due.user && !setup.can_log_in) || (due.name && setup.name.is_none()) {
            return Ok(Report { cleaned: Cleaned::Impossible, ..report });
        }
        if due != Leftovers::default() {
            self.undo(handle, &setup, due)?;
            report.has_asked_server = true;
        }
        match reset.scope {
            Scope::Results | Scope::Transaction => {}
            Scope::Transactions => self.leftovers.set(Leftovers { multi: false, watch: false, database: false, ..all }),
            Scope::Session => {
                self.leftovers.take();
                setup.options.restore(handle, &setup.watch)?;
                forget_error(handle)?;
                setup.snapshot.borrow_mut().renew(handle);
            }
        }
        Ok(if setup.watch.is_attached() { report } else { Report { cleaned: Cleaned::Impossible, ..report } })
    }

    fn condition(&self) -> Condition {
        let Some(setup) = self.setup() else {
            return Condition { is_dead: self.setup.borrow().is_some(), ..Condition::default() };
        };
        let is_out_of_step = setup.watch.has_failed_read() || setup.watch.has_unread_bytes();
        Condition { socket: setup.watch.socket(), is_out_of_step, ..Condition::default() }
    }

    fn has_seen(&self, handle: &Object, event: Event) -> Outcome<bool> {
        let Some(setup) = self.setup() else { return Ok(event == Event::Use && !self.is_mock) };
        if event == Event::ReadOnly {
            let error = handle.call_named(c"getlasterror", &[])?;
            return Ok(error.as_text().is_some_and(|error| error.to_string().contains("READONLY")));
        }
        Ok(!self.is_as_set_up(handle, &setup)?
            && (!is_atomic(handle)?
                || self.leftovers(handle, &setup)? != Leftovers::default()
                || setup.options.have_changed(handle)?))
    }

    fn ending(&self) -> Option<Ending> {
        Some(Ending { socket: Some(self.setup()?.watch.copy_socket()?), ..Ending::default() })
    }

    /// The server forgets a `MULTI` and a `WATCH` along with the socket.
    fn close(&self, handle: &Object, how: Close) -> Outcome {
        match (how, self.setup()) {
            (Close::Abandon | Close::WriteOff, _) => Ok(()),
            // After `close()`, phpredis would connect again at its holder's next command.
            (Close::HangUp, Some(setup)) => {
                setup.watch.hang_up();
                options::write(handle, options::MAX_RETRIES, 0.into())
            }
            // phpredis 5 would first connect again.
            (Close::Politely, None) if self.condition().is_dead => Ok(()),
            _ => handle.call_strictly(c"close", &[]).map(drop),
        }
    }
}

//! A session of PostgreSQL's. `reset.rs` has the SQL that cleans it.

mod pooler;
pub mod prepared;
mod reset;
mod routines;
mod setup;
mod signs;
mod wire;

use std::ffi::CStr;

use reset::labelled;
use routines::Routines;
use serde::{Deserialize, Serialize};
pub use signs::{signs_in, signs_of_error};
use wire::{Reply, Row};
pub use wire::{Wait, Wire, block};

use super::{Answer, Fault, Signs, Terms, Unfit};
use crate::engine::{MILLISECOND, NEVER, Nanos};
use crate::os::clock;
use crate::os::libpq::{Libpq, Status};

/// Tells the server that the client means to leave.
pub const TERMINATE: &[u8] = b"X\0\0\0\x04";

/// It changes nothing, because the server session may be shared. Nothing can run a login trigger again.
const IDENTIFY: &str = "SELECT 'identity',pg_catalog.pg_backend_pid(),\
    EXISTS(SELECT FROM pg_catalog.pg_event_trigger WHERE evtevent='login' AND evtenabled<>'D') \
        OR pg_catalog.to_regnamespace('login_hook') IS NOT NULL,\
    pg_catalog.has_table_privilege(session_user,'pg_catalog.pg_proc','SELECT')";

/// The settings that the server reports by itself, and that can change.
const REPORTED: [&CStr; 11] = [
    c"application_name",
    c"client_encoding",
    c"DateStyle",
    c"default_transaction_read_only",
    c"in_hot_standby",
    c"IntervalStyle",
    c"is_superuser",
    c"search_path",
    c"session_authorization",
    c"standard_conforming_strings",
    c"TimeZone",
];

/// Whose the server session is that the connection reaches.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    Unknown,
    Direct,
    /// A pooler in session mode.
    Relayed,
    /// A pooler in transaction mode. Only transactions are ended there.
    Shared,
}

enum Step {
    /// The reset follows, with these signs.
    Identify(Signs),
    /// With the traces of routines that it looks for.
    Reset(Signs, Vec<(String, Unfit)>),
    Ping,
}

#[derive(Serialize, Deserialize)]
pub struct Postgres {
    terms: Terms,
    route: Route,
    /// The SQL that restores the settings and the role.
    setup: String,
    /// The values of [`REPORTED`] that the next user expects.
    reported: Vec<Vec<u8>>,
    routines: Routines,
    is_headroom_known: bool,
    /// The step whose answer is awaited.
    #[serde(skip)]
    pending: Option<(Step, Reply)>,
    asked_at: Nanos,
    /// The time of its quickest answer, once it has had a ping. A busy machine can delay any one of them.
    round_trip: Option<Nanos>,
}

fn reported_by(libpq: Libpq) -> Vec<Vec<u8>> {
    REPORTED.iter().map(|name| libpq.parameter(name)).collect()
}

impl Postgres {
    /// For a connection that has just logged in. Nothing is sent.
    pub fn new(libpq: Libpq, terms: Terms) -> Self {
        let (setup, reported, routines) = (setup::OF_LOGIN.into(), reported_by(libpq), Routines::default());
        let is_headroom_known = !terms.needs_headroom;
        Self {
            terms,
            route: Route::Unknown,
            setup,
            reported,
            routines,
            is_headroom_known,
            pending: None,
            asked_at: 0,
            round_trip: None,
        }
    }

    /// Takes the session as it is now for the one that resets are to restore. It changes nothing.
    pub fn learn_setup(&mut self, wire: Wire) -> Answer {
        let rows = wire.exchange(IDENTIFY, NEVER)?;
        self.route = match self.read_identity(wire, &rows)? {
            None => Route::Direct,
            Some(process) if pooler::shares_sessions(wire, process, NEVER)? => Route::Shared,
            Some(_) => Route::Relayed,
        };
        if self.route != Route::Shared {
            self.setup = setup::restoring(&wire.exchange(setup::READ, NEVER)?, &wire.libpq.user());
        }
        Ok(())
    }

    /// The first value that a query of ours gives.
    pub fn value_of(&mut self, wire: Wire, sql: &str, deadline: Nanos) -> Answer<Vec<u8>> {
        Ok(wire.exchange(sql, deadline)?.into_iter().flatten().next().unwrap_or_default())
    }

    /// A pooler restores the reported settings for each transaction, so what the set-up has done to them stays.
    pub fn seal_setup(&mut self, libpq: Libpq) {
        self.reported = reported_by(libpq);
    }

    pub fn route(&self) -> Route {
        self.route
    }

    /// When the server was last sent something.
    pub fn asked_at(&self) -> Nanos {
        self.asked_at
    }

    /// The earliest time at which that can have reached the server. The two ways need not be equally long, hence the bound.
    pub fn reached_at(&self) -> Nanos {
        self.asked_at + self.round_trip.map_or(0, |it| (it / 2).min(MILLISECOND))
    }

    pub fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    /// Whether more has to be sent once the answer has come.
    pub fn has_steps_left(&self) -> bool {
        matches!(self.pending, Some((Step::Identify(_), _)))
    }

    /// Whether others may be waiting for something that only the reset frees.
    pub fn may_hold_locks(&self, libpq: Libpq, signs: Signs) -> bool {
        signs.contains(Signs::LOCK) || self.routines.take_locks || libpq.status() == Status::InTransaction
    }

    pub fn begin_reset(&mut self, wire: Wire, signs: Signs) -> Answer {
        let must_roll_back = match wire.libpq.status() {
            Status::Idle => false,
            Status::InTransaction => true,
            Status::Active => return Err(Unfit::Busy.into()),
            Status::Dead => return Err(Fault::Lost),
        };
        signs.allow_reset()?;
        match self.route {
            Route::Unknown => self.ask(wire, Step::Identify(signs), &(reset::opening(must_roll_back) + IDENTIFY)),
            Route::Shared if signs.contains(Signs::NAMED_STATEMENT) => Err(Unfit::NamedStatement.into()),
            Route::Shared if must_roll_back => self.ask(wire, Step::Ping, "ROLLBACK"),
            Route::Shared => self.check_reported(wire),
            _ if self.minds_custom_settings() && signs.contains(Signs::CUSTOM_SETTING) => {
                Err(Unfit::CustomSetting.into())
            }
            Route::Direct | Route::Relayed => self.send_reset(wire, signs, must_roll_back),
        }
    }

    /// An empty query. A pooler would need a server session for it, so there the socket alone has to tell.
    pub fn begin_ping(&mut self, wire: Wire) -> Answer {
        if self.route == Route::Shared { Ok(()) } else { self.ask(wire, Step::Ping, "") }
    }

    /// Reads what is outstanding, and sends whatever has to follow.
    pub fn finish(&mut self, wire: Wire, deadline: Nanos) -> Answer {
        while let Some((step, mut reply)) = self.pending.take() {
            match wire.receive(&mut reply, deadline) {
                Err(Fault::Silent) => {
                    self.pending = Some((step, reply));
                    return Err(Fault::Silent);
                }
                rows => self.conclude(wire, step, &rows?)?,
            }
        }
        Ok(())
    }

    fn ask(&mut self, wire: Wire, step: Step, sql: &str) -> Answer {
        debug_assert!(self.pending.is_none(), "the last answer has been read");
        self.asked_at = clock::monotonic();
        wire.send(sql)?;
        self.pending = Some((step, Reply::default()));
        Ok(())
    }

    fn minds_custom_settings(&self) -> bool {
        self.terms.is_reused && !self.terms.keeps_custom_settings
    }

    fn send_reset(&mut self, wire: Wire, signs: Signs, must_roll_back: bool) -> Answer {
        let has_new_routines = signs.contains(Signs::DEFINITION) && self.routines.expires != NEVER;
        if self.routines.expires <= clock::monotonic() {
            self.routines = Routines::shared(&wire.libpq.place()).unwrap_or_else(|| self.routines.clone());
        }
        let survey =
            if has_new_routines || self.routines.expires <= clock::monotonic() { routines::SURVEY } else { "" };
        let traces = self.routines.traces(self.minds_custom_settings());
        let mut conditions: Vec<_> = traces.iter().map(|(sql, unfit)| (sql.as_str(), *unfit)).collect();
        if self.terms.is_reused {
            conditions.push((reset::HAD_TEMPORARY_TABLE, Unfit::TemporaryTable));
        }
        if !std::mem::replace(&mut self.is_headroom_known, true) {
            conditions.push((reset::IS_CROWDED, Unfit::Crowded));
        }
        let statements = reset::statements(!signs.contains(Signs::HELD_CURSOR), &reset::verdict(conditions));
        let sql = format!("{}{statements}{survey}{}", reset::opening(must_roll_back), self.setup);
        self.ask(wire, Step::Reset(signs, traces), &sql)
    }

    fn conclude(&mut self, wire: Wire, step: Step, rows: &[Row]) -> Answer {
        let took = clock::monotonic() - self.asked_at;
        self.round_trip = self.round_trip.map(|quickest| quickest.min(took));
        match step {
            Step::Identify(signs) => {
                self.route = match self.read_identity(wire, rows)? {
                    None => Route::Direct,
                    Some(_) if self.terms.trusts_pooler => Route::Shared,
                    Some(_) => return Err(Unfit::Pooler.into()),
                };
                self.begin_reset(wire, signs)
            }
            Step::Reset(signs, traces) => {
                wire.libpq.discard_notifications();
                let verdict = labelled(rows, "verdict").and_then(<[_]>::first).ok_or(Unfit::Unsupported)?;
                reset::read_verdict(verdict).map_or(Ok(()), Err)?;
                if let Some(row) = labelled(rows, "routines") {
                    self.routines = Routines::read(row, wire.libpq.place()).ok_or(Unfit::Unsupported)?;
                }
                if self.routines.traces(self.minds_custom_settings()) != traces {
                    return self.send_reset(wire, signs - Signs::DEFINITION, false);
                }
                if self.terms.is_reused { self.check_reported(wire) } else { Ok(()) }
            }
            Step::Ping => {
                self.round_trip.get_or_insert(took);
                self.check_reported(wire)
            }
        }
    }

    /// The server's process id, if a pooler has made up another.
    fn read_identity<'a>(&mut self, wire: Wire, rows: &'a [Row]) -> Answer<Option<&'a [u8]>> {
        let Some([process, has_login_hook, may_see_routines]) = labelled(rows, "identity") else {
            return Err(Unfit::Unsupported.into());
        };
        let is_direct = *process == wire.libpq.process_id().to_string().as_bytes();
        if has_login_hook == b"t" && (is_direct || !self.terms.is_reused) {
            return Err(Unfit::LoginHook.into());
        }
        if may_see_routines != b"t" {
            self.routines.expires = NEVER;
        }
        Ok((!is_direct).then_some(process))
    }

    /// After a failover the server may have become read-only, and a pooler keeps what a client has set.
    fn check_reported(&self, wire: Wire) -> Answer {
        if reported_by(wire.libpq) == self.reported { Ok(()) } else { Err(Unfit::ChangedParameter.into()) }
    }
}

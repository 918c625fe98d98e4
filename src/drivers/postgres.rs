//! PostgreSQL, through PDO.

use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::rc::Rc;

use regex::bytes::regex;

use super::attributes::WatchedPdo;
use super::errors::catch_failure;
use super::pdo::{self, ATTR_EMULATE_PREPARES, PlainTransactions, throwing};
use super::transaction::Transactional;
use super::{Cleaned, Report, Reset, Scope, Session, Trouble};
use crate::exceptions::POOL_EXCEPTION;
use crate::host::Ending;
use crate::runtime::coroutine::wait_for_input;
use crate::zend::libpq::{Libpq, Status};
use crate::zend::pdo::{Event, OfHandle};
use crate::zend::{ClientId, Object, Outcome, Thrown};

const ATTR_DISABLE_PREPARES: i64 = 1000;
pub const READ_ONLY_TRANSACTION: &[u8] = b"25006";
const TERMINATE: &[u8] = b"X\0\0\0\x04";

/// A `COMMIT` of an aborted transaction rolls back and succeeds. Any other statement fails.
static TRANSACTIONS: PlainTransactions = PlainTransactions { ping, before_commit: ping };

/// Names and values come in hexadecimal, which reads the same under any borrower's encoding and quoting.
/// The last two rows must be restored last, because they may take away the right to set the others.
const READ_SETTINGS: &str = "SELECT name, \
        pg_catalog.encode(pg_catalog.convert_to(setting, pg_catalog.getdatabaseencoding()), 'hex'), setting FROM (\
    SELECT name, setting FROM pg_catalog.pg_show_all_settings() \
        WHERE source = 'session' AND name NOT IN ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable') \
    UNION ALL SELECT 'session_authorization', pg_catalog.current_setting('session_authorization') \
    UNION ALL SELECT 'role', pg_catalog.current_setting('role')) AS settings";

const READ_ROLE: &str = "SELECT pg_catalog.concat(session_user, ' ', current_user)";

struct Postgres {
    pdo: WatchedPdo,
    /// The SQL that restores the settings and the role. `None` if the server cannot be cleaned.
    setup: RefCell<Option<String>>,
    role: RefCell<Option<String>>,
    seen: Rc<Seen>,
}

#[derive(Default)]
struct Seen {
    read_only: Cell<bool>,
    lasting_sql: Cell<bool>,
}

pub fn adopt(handle: &Object) -> Option<Rc<dyn Session>> {
    let seen = Rc::new(Seen::default());
    let noted = Rc::clone(&seen);
    let pdo = WatchedPdo::start(handle, move |event| match event {
        Event::Failure(READ_ONLY_TRANSACTION) => noted.read_only.set(true),
        Event::Sql(sql) if outlasts_reset(sql) => noted.lasting_sql.set(true),
        _ => {}
    })?;
    pdo.watch.libpq()?;
    Some(Rc::new(Postgres { pdo, setup: RefCell::default(), role: RefCell::default(), seen }))
}

/// No reset ends dblink's connections, replication origins, temporary slots or backups. Text that only looks like one, in a
/// string or a comment, costs no more than a new session.
pub fn outlasts_reset(sql: &[u8]) -> bool {
    regex!(
        "(?i-u)dblink_connect|_origin_session_setup|(logical|physical)_replication_slot|pg_backup_start|pg_start_backup"
    )
    .is_match(sql)
}

fn ping(pdo: &Object) -> Outcome {
    pdo::exec(pdo, "SELECT 1")
}

/// What `DISCARD ALL` does, spelt out, because that cannot share a query with a rollback or the set-up.
/// Cached plans stay, since nobody can see them. A new seed undoes `setseed()`.
pub fn reset_sql(must_roll_back: bool, closes_cursors: bool, setup: &str) -> String {
    let rollback = if must_roll_back { "ROLLBACK;" } else { "" };
    let cursors = if closes_cursors { "CLOSE ALL;" } else { "" };
    let seed = crate::os::random().f64();
    format!(
        "{rollback}RESET ALL;SET SESSION AUTHORIZATION DEFAULT;\
         SELECT pg_catalog.pg_advisory_unlock_all(),pg_catalog.setseed({seed});\
         {cursors}UNLISTEN *;DEALLOCATE ALL;DISCARD TEMP;DISCARD SEQUENCES;{setup}"
    )
}

impl Postgres {
    fn libpq(&self) -> Outcome<Libpq<OfHandle<'_>>> {
        self.pdo.watch.libpq().ok_or_else(|| POOL_EXCEPTION.throw("This PDO has been freed."))
    }

    fn status(&self) -> Status {
        self.pdo.watch.libpq().map_or(Status::Dead, |libpq| libpq.status())
    }

    fn read_setup(&self, handle: &Object) -> Outcome<String> {
        let (login, mut setup) = (self.libpq()?.user(), String::new());
        for [name, hex, value] in pdo::rows(handle, READ_SETTINGS)? {
            match (name.as_bytes(), value.as_bytes()) {
                (b"session_authorization", user) if user == login => {}
                (b"role", b"none") => setup += "SET ROLE NONE;",
                (name, _) if name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte)) => {
                    let name = name.escape_ascii();
                    setup += &format!(
                        "SELECT pg_catalog.set_config('{name}',\
                         pg_catalog.convert_from(pg_catalog.decode('{hex}','hex'),pg_catalog.getdatabaseencoding()),false);"
                    );
                }
                _ => {}
            }
        }
        Ok(setup)
    }

    fn clean(&self, handle: &Object, reset: Reset) -> Outcome<Report> {
        let has_rolled_back = self.status() == Status::InTransaction;
        self.pdo.watch.forget_notice_callback(handle)?;
        let is_restored = self.pdo.restore_attributes(handle, &[])?;
        let closes_cursors = !(reset.is_held && self.pdo.watch.has_scrollable_statement());
        let sql = self.setup.borrow().as_ref().map(|setup| reset_sql(has_rolled_back, closes_cursors, setup));
        let Some(sql) = sql.filter(|_| is_restored && !self.seen.lasting_sql.get()) else {
            return Ok(Report { has_rolled_back: TRANSACTIONS.roll_back(handle)?, ..Report::of(Cleaned::Impossible) });
        };
        // Whoever releases a transaction may count on its locks being free.
        let cleaned = if reset.may_return_early && !has_rolled_back {
            let libpq = self.libpq()?;
            if !libpq.send(&CString::new(sql).expect("it has no NUL")) {
                return Err(failure(&libpq));
            }
            Cleaned::Pending
        } else {
            throwing(handle, || pdo::exec(handle, sql))?;
            self.libpq()?.discard_notifications();
            if closes_cursors { Cleaned::Wholly } else { Cleaned::Partly }
        };
        Ok(Report { cleaned, has_rolled_back, has_asked_server: true, was_used: true })
    }
}

fn failure(libpq: &Libpq<OfHandle>) -> Thrown {
    POOL_EXCEPTION.throw(format_args!("PostgreSQL could not reset the session: {}", libpq.error()))
}

impl Session for Postgres {
    fn learn_setup(&self, handle: &Object, must_clean: bool) -> Outcome {
        self.pdo.save_attributes(handle, &[ATTR_EMULATE_PREPARES, ATTR_DISABLE_PREPARES], Vec::new())?;
        let learnt = throwing(handle, || self.read_setup(handle)).and_then(|setup| {
            self.setup.replace(Some(setup));
            let reset = Reset { scope: Scope::Session, is_held: false, may_return_early: false };
            if must_clean { self.reset(handle, reset).map(drop) } else { Ok(()) }
        });
        let Err(thrown) = learnt else { return Ok(()) };
        if self.status() == Status::Dead {
            return Err(thrown);
        }
        // Some servers speak the protocol and lack these statements. The failed query has changed nothing.
        catch_failure(thrown)?;
        self.setup.take();
        self.ping(handle)
    }

    fn seal_setup(&self, handle: &Object, must_clean: bool) -> Outcome {
        if !must_clean && self.setup.borrow().is_some() {
            self.role.replace(Some(throwing(handle, || pdo::first_value(handle, READ_ROLE))?));
        }
        Ok(())
    }

    fn forgets_late_setup(&self) -> bool {
        true
    }

    fn ping(&self, handle: &Object) -> Outcome {
        throwing(handle, || ping(handle))
    }

    fn is_writable(&self, handle: &Object) -> Outcome<bool> {
        Ok(throwing(handle, || pdo::first_value(handle, "SHOW transaction_read_only"))? == "off")
    }

    fn reset(&self, handle: &Object, reset: Reset) -> Outcome<Report> {
        if reset.scope == Scope::Session {
            self.pdo.watch.expire_statements();
        }
        match self.status() {
            Status::Active => Ok(Report::of(if reset.is_held { Cleaned::Partly } else { Cleaned::Impossible })),
            _ if reset.scope == Scope::Session => self.clean(handle, reset),
            _ => {
                let has_rolled_back = TRANSACTIONS.roll_back(handle)?;
                Ok(Report { has_rolled_back, has_asked_server: has_rolled_back, was_used: true, ..Report::default() })
            }
        }
    }

    fn expire_statements(&self) {
        self.pdo.watch.expire_statements();
    }

    fn finish_reset(&self, _handle: &Object) -> Outcome<Cleaned> {
        let (libpq, mut has_worked) = (self.libpq()?, true);
        loop {
            wait_for_input(|| libpq.socket(), || libpq.is_waiting())?;
            match libpq.next_result() {
                Some(is_success) => has_worked &= is_success,
                None => break,
            }
        }
        libpq.discard_notifications();
        if has_worked && libpq.status() == Status::Idle { Ok(Cleaned::Wholly) } else { Err(failure(&libpq)) }
    }

    fn was_used(&self, _handle: &Object) -> Outcome<bool> {
        Ok(self.pdo.was_used() || self.status() != Status::Idle)
    }

    fn forget_use(&self) {
        self.pdo.forget_use();
    }

    fn has_changed_role(&self, handle: &Object) -> Outcome<bool> {
        let Some(role) = self.role.borrow().clone() else { return Ok(false) };
        Ok(throwing(handle, || pdo::first_value(handle, READ_ROLE))? != role)
    }

    fn is_out_of_step(&self) -> bool {
        !self.pdo.watch.is_attached()
    }

    fn is_blocked_by_result(&self) -> bool {
        self.status() == Status::Active
    }

    fn abandon_results(&self, _handle: &Object) -> Outcome {
        if self.pdo.watch.has_scrollable_statement() {
            self.pdo.watch.abandon_statements();
        }
        Ok(())
    }

    fn is_held(&self, references: usize) -> bool {
        self.pdo.is_held(references)
    }

    fn trouble(&self, _handle: &Object) -> Outcome<Option<Trouble>> {
        Ok(match self.seen.read_only.get() {
            true => Some(Trouble::ReadOnly),
            false => (self.status() == Status::Dead).then_some(Trouble::Dead),
        })
    }

    fn hang_up(&self, _handle: &Object) -> Outcome {
        self.pdo.watch.close();
        self.libpq().map(|libpq| libpq.hang_up())
    }

    fn ending(&self) -> Option<Ending> {
        let libpq = self.pdo.watch.libpq()?;
        Some(Ending {
            socket: Some(libpq.copy_socket()?),
            last_words: if libpq.is_encrypted() { &[] } else { TERMINATE },
            when_ended: None,
        })
    }

    fn client(&self) -> Option<ClientId> {
        Some(self.pdo.watch.libpq()?.id())
    }

    fn transactions(&self) -> Option<&dyn Transactional> {
        Some(&TRANSACTIONS)
    }
}

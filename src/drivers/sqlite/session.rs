//! A SQLite connection. It is never replaced if that can be helped, because it may be the database.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use regex::bytes::regex;

use super::setup::Setup;
use super::transactions::Transactions;
use crate::drivers::attributes::WatchedPdo;
use crate::drivers::backend::{Backend, Check, Cleaned, Close, Condition, Report, Reset, Scope, Stage};
use crate::drivers::driver::{Driver, Kind};
use crate::drivers::errors::catch_failure;
use crate::drivers::pdo::{exec, first_value, throwing};
use crate::drivers::transaction::Transactional;
use crate::exceptions::{POOL_EXCEPTION, message_of};
use crate::host::Ending;
use crate::zend::pdo::Event;
use crate::zend::{Object, Outcome, rethrow};

const ATTR_TIMEOUT: i64 = 2;
const ATTR_EXTENDED_RESULT_CODES: i64 = 1002;
const ATTR_TRANSACTION_MODE: i64 = 1005;

/// SQLite has no stored code that could change a connection, so SQL that does contains one of these.
const LASTING_WORDS: [&[u8]; 5] = [b"pragma", b"attach", b"detach", b"temp", b"temporary"];

struct Sqlite {
    pdo: Rc<WatchedPdo>,
    setup: RefCell<Rc<Setup>>,
    callbacks: Cell<[usize; 2]>,
    locks_others_out: Cell<bool>,
    seen: Rc<Seen>,
}

#[derive(Default)]
struct Seen {
    may_have_changed: Cell<bool>,
    /// Only a write with `RETURNING` can be left half done.
    may_be_writing: Cell<bool>,
    /// These pragmas cannot be read back, or take effect only later.
    has_lasting_pragma: Cell<bool>,
}

impl Seen {
    fn note_sql(&self, sql: &[u8]) {
        for word in sql.split(|byte| !byte.is_ascii_alphabetic()) {
            self.may_have_changed
                .update(|has| has || LASTING_WORDS.iter().any(|lasting| word.eq_ignore_ascii_case(lasting)));
            self.may_be_writing.update(|is| is || word.eq_ignore_ascii_case(b"returning"));
        }
        let lasting = regex!(r"(?i-u)\bpragma\b[^;]*\b(temp\W*\.\s*\w+\s*=|(page_size|auto_vacuum)\s*[=(])");
        self.has_lasting_pragma.update(|has| has || (self.may_have_changed.get() && lasting.is_match(sql)));
    }
}

pub fn adopt(handle: &Object) -> Option<Driver> {
    let seen = Rc::new(Seen::default());
    let noted = Rc::clone(&seen);
    let pdo = Rc::new(WatchedPdo::start(handle, move |event| match event {
        Event::Sql(sql) => noted.note_sql(sql),
        Event::Attribute(ATTR_TIMEOUT) => noted.may_have_changed.set(true),
        _ => {}
    })?);
    let (setup, callbacks, locks_others_out) = Default::default();
    let backend = Sqlite { pdo: Rc::clone(&pdo), setup, callbacks, locks_others_out, seen };
    Some(Driver::new(backend, Kind::File).with_transactions(Transactions).with_pdo(Some(pdo)))
}

/// A statement with rows left holds its lock and its snapshot, even after a rollback.
fn is_stepping(pdo: &Object) -> Outcome<bool> {
    throwing(pdo, || match first_value(pdo, "SELECT count(*) FROM sqlite_stmt WHERE busy") {
        // The query counts itself.
        Ok(count) => Ok(count != "1"),
        // Not every build has that table. A checkpoint fails under a reader, in any journal mode.
        Err(thrown) => catch_failure(thrown).and_then(|_| match exec(pdo, "PRAGMA wal_checkpoint(NOOP)") {
            Ok(()) => Ok(false),
            Err(thrown) => {
                let error = catch_failure(thrown)?;
                if message_of(&error)?.to_string().contains("is locked") { Ok(true) } else { Err(rethrow(error)) }
            }
        }),
    })
}

impl Sqlite {
    fn setup(&self) -> Rc<Setup> {
        self.setup.borrow().clone()
    }

    fn is_in_memory(&self) -> bool {
        self.setup.borrow().is_in_memory()
    }

    fn needs_restoring(&self) -> bool {
        self.seen.may_have_changed.get() || (self.pdo.has_run_sql() && self.setup.borrow().has_temporary_objects())
    }

    /// A statement with rows left keeps its write uncommitted, and tables from being dropped. With
    /// write-ahead logging it keeps an old snapshot too. Any other reader may go on beside the next borrower.
    fn has_harmful_statement(&self, handle: &Object) -> Outcome<bool> {
        let (is_writing, needs_restoring) = (self.seen.may_be_writing.get(), self.needs_restoring());
        // The questions here contain a lasting word.
        let had_changed = self.seen.may_have_changed.get();
        let journal = is_stepping(handle)?.then(|| throwing(handle, || first_value(handle, "PRAGMA journal_mode")));
        self.seen.may_have_changed.set(had_changed);
        let Some(is_wal) = journal.transpose()?.map(|journal| journal == "wal") else { return Ok(false) };
        self.locks_others_out.set(!self.is_in_memory() && (is_writing || !is_wal));
        Ok(is_writing || is_wal || needs_restoring)
    }

    fn clean(&self, handle: &Object, is_held: bool) -> Outcome<Cleaned> {
        self.pdo.expire_statements();
        self.locks_others_out.set(false);
        // An SQL function or a collation cannot be taken out again.
        let mut is_whole = self.pdo.watch.callbacks() == self.callbacks.get() && !self.seen.has_lasting_pragma.get();
        is_whole &= self.pdo.restore_attributes(handle, &[ATTR_TIMEOUT])?;
        if is_held && self.has_harmful_statement(handle)? {
            return Ok(Cleaned::Partly);
        }
        self.seen.may_be_writing.set(false);
        if self.needs_restoring() {
            is_whole &= throwing(handle, || self.setup().restore(handle))?;
            self.seen.may_have_changed.set(false);
        }
        self.pdo.watch.forget_last_row_id();
        Ok(if is_whole || self.is_in_memory() { Cleaned::Wholly } else { Cleaned::Impossible })
    }
}

impl Backend for Sqlite {
    fn set_up(&self, handle: &Object, stage: Stage, _must_clean: bool) -> Outcome {
        if stage == Stage::Opened {
            return Ok(());
        }
        self.setup.replace(Rc::new(throwing(handle, || Setup::learn(handle))?));
        let is_extended = self.setup().has_extended_codes;
        let probed = Vec::from_iter(is_extended.map(|is| (ATTR_EXTENDED_RESULT_CODES, i64::from(is).into())));
        self.pdo.save_attributes(handle, if cfg!(php85) { &[ATTR_TRANSACTION_MODE] } else { &[] }, probed)?;
        self.pdo.watch.forget_error();
        self.callbacks.set(self.pdo.watch.callbacks());
        self.seen.may_have_changed.set(false);
        self.seen.has_lasting_pragma.set(false);
        Ok(())
    }

    fn check(&self, handle: &Object, check: Check) -> Outcome<bool> {
        if check == Check::SameRole { Ok(true) } else { throwing(handle, || exec(handle, "SELECT 1")).map(|()| true) }
    }

    fn reset(&self, handle: &Object, reset: Reset) -> Outcome<Report> {
        if reset.scope == Scope::Results {
            if self.has_harmful_statement(handle)? {
                self.pdo.watch.abandon_statements();
            }
            return Ok(Report::default());
        }
        let has_rolled_back = self.pdo.has_run_sql() && Transactions.roll_back(handle)?;
        let cleaned = match reset.scope {
            Scope::Transactions if reset.is_held && is_stepping(handle)? => {
                return Err(POOL_EXCEPTION.throw(
                    "A SQLite statement has unread rows, and so holds a lock. Read them all, call closeCursor(), or unset it.",
                ));
            }
            Scope::Session => self.clean(handle, reset.is_held)?,
            _ => Cleaned::Wholly,
        };
        Ok(Report { cleaned, has_rolled_back, was_used: true, ..Report::default() })
    }

    fn condition(&self) -> Condition {
        Condition {
            locks_others_out: self.locks_others_out.get(),
            is_in_memory: self.is_in_memory(),
            ..Condition::default()
        }
    }

    fn ending(&self) -> Option<Ending> {
        (!self.is_in_memory()).then(Ending::default)
    }

    /// The file stays open until the handle is freed, but without a lock.
    fn close(&self, handle: &Object, how: Close) -> Outcome {
        if how != Close::HangUp {
            return Ok(());
        }
        if !self.is_in_memory() && is_stepping(handle)? {
            self.pdo.watch.abandon_statements();
        }
        let unlocked = self.reset(handle, Reset::of(Scope::Session));
        self.pdo.watch.close();
        unlocked.map(drop)
    }
}

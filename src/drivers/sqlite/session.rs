//! A SQLite connection. It is never replaced if that can be helped, because it may be the database.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::setup::Setup;
use super::transactions::Transactions;
use crate::drivers::attributes::WatchedPdo;
use crate::drivers::errors::catch_failure;
use crate::drivers::pdo::{exec, first_value, throwing};
use crate::drivers::transaction::Transactional;
use crate::drivers::{Cleaned, Report, Reset, Scope, Session};
use crate::exceptions::{POOL_EXCEPTION, message_of};
use crate::zend::pdo::Event;
use crate::zend::{Object, Outcome, rethrow};

const ATTR_TIMEOUT: i64 = 2;
const ATTR_EXTENDED_RESULT_CODES: i64 = 1002;
const ATTR_TRANSACTION_MODE: i64 = 1005;

/// SQLite has no stored code that could change a connection, so SQL that does contains one of these.
const LASTING_WORDS: [&[u8]; 5] = [b"pragma", b"attach", b"detach", b"temp", b"temporary"];

struct Sqlite {
    pdo: WatchedPdo,
    setup: RefCell<Rc<Setup>>,
    callbacks: Cell<[usize; 2]>,
    locks_others_out: Cell<bool>,
    may_have_changed: Rc<Cell<bool>>,
    /// Only a write with `RETURNING` can be left half done.
    may_be_writing: Rc<Cell<bool>>,
}

pub fn adopt(handle: &Object) -> Option<Rc<dyn Session>> {
    let (may_have_changed, may_be_writing) = (Rc::new(Cell::new(false)), Rc::new(Cell::new(false)));
    let (changed, writing) = (Rc::clone(&may_have_changed), Rc::clone(&may_be_writing));
    let pdo = WatchedPdo::start(handle, move |event| match event {
        Event::Sql(sql) => sql.split(|byte| !byte.is_ascii_alphabetic()).for_each(|word| {
            changed.update(|has| has || LASTING_WORDS.iter().any(|lasting| word.eq_ignore_ascii_case(lasting)));
            writing.update(|is| is || word.eq_ignore_ascii_case(b"returning"));
        }),
        Event::Attribute(ATTR_TIMEOUT) => changed.set(true),
        _ => {}
    })?;
    let (setup, callbacks, locks_others_out) = Default::default();
    Some(Rc::new(Sqlite { pdo, setup, callbacks, locks_others_out, may_have_changed, may_be_writing }))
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

    fn needs_restoring(&self) -> bool {
        self.may_have_changed.get() || (self.pdo.has_run_sql() && self.setup.borrow().has_temporary_objects())
    }

    /// A statement with rows left keeps its write uncommitted, and tables from being dropped. With
    /// write-ahead logging it keeps an old snapshot too. Any other reader may go on beside the next borrower.
    fn has_harmful_statement(&self, handle: &Object) -> Outcome<bool> {
        let (is_writing, needs_restoring) = (self.may_be_writing.get(), self.needs_restoring());
        // The questions here contain a lasting word.
        let had_changed = self.may_have_changed.get();
        let journal = is_stepping(handle)?.then(|| throwing(handle, || first_value(handle, "PRAGMA journal_mode")));
        self.may_have_changed.set(had_changed);
        let Some(is_wal) = journal.transpose()?.map(|journal| journal == "wal") else { return Ok(false) };
        self.locks_others_out.set(!self.is_in_memory() && (is_writing || !is_wal));
        Ok(is_writing || is_wal || needs_restoring)
    }

    fn clean(&self, handle: &Object, is_held: bool) -> Outcome<Cleaned> {
        self.pdo.watch.expire_statements();
        self.locks_others_out.set(false);
        // An SQL function or a collation cannot be taken out again.
        let mut is_whole = self.pdo.watch.callbacks() == self.callbacks.get();
        is_whole &= self.pdo.restore_attributes(handle, &[ATTR_TIMEOUT])?;
        if is_held && self.has_harmful_statement(handle)? {
            return Ok(Cleaned::Partly);
        }
        self.may_be_writing.set(false);
        if self.needs_restoring() {
            is_whole &= throwing(handle, || self.setup().restore(handle))?;
            self.may_have_changed.set(false);
        }
        self.pdo.watch.forget_last_row_id();
        Ok(if is_whole || self.is_in_memory() { Cleaned::Wholly } else { Cleaned::Impossible })
    }
}

impl Session for Sqlite {
    fn seal_setup(&self, handle: &Object, _must_clean: bool) -> Outcome {
        self.setup.replace(Rc::new(throwing(handle, || Setup::learn(handle))?));
        let is_extended = self.setup().has_extended_codes;
        let probed = Vec::from_iter(is_extended.map(|is| (ATTR_EXTENDED_RESULT_CODES, i64::from(is).into())));
        self.pdo.save_attributes(handle, if cfg!(php85) { &[ATTR_TRANSACTION_MODE] } else { &[] }, probed)?;
        self.pdo.watch.forget_error();
        self.callbacks.set(self.pdo.watch.callbacks());
        self.may_have_changed.set(false);
        Ok(())
    }

    fn ping(&self, handle: &Object) -> Outcome {
        throwing(handle, || exec(handle, "SELECT 1"))
    }

    fn expire_statements(&self) {
        self.pdo.watch.expire_statements();
    }

    fn reset(&self, handle: &Object, reset: Reset) -> Outcome<Report> {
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
        Ok(Report { cleaned, has_rolled_back, has_asked_server: false, was_used: true })
    }

    fn was_used(&self, _handle: &Object) -> Outcome<bool> {
        Ok(self.pdo.was_used())
    }

    fn forget_use(&self) {
        self.pdo.forget_use();
    }

    fn abandon_results(&self, handle: &Object) -> Outcome {
        if self.has_harmful_statement(handle)? {
            self.pdo.watch.abandon_statements();
        }
        Ok(())
    }

    fn is_held(&self, references: usize) -> bool {
        self.pdo.is_held(references)
    }

    fn is_out_of_step(&self) -> bool {
        !self.pdo.watch.is_attached()
    }

    fn locks_others_out(&self) -> bool {
        self.locks_others_out.get()
    }

    fn is_in_memory(&self) -> bool {
        self.setup.borrow().is_in_memory()
    }

    fn has_socket(&self) -> bool {
        false
    }

    /// The file stays open until the handle is freed, but without a lock.
    fn hang_up(&self, handle: &Object) -> Outcome {
        let reset = Reset { scope: Scope::Session, is_held: false, may_return_early: false };
        if !self.is_in_memory() && is_stepping(handle)? {
            self.pdo.watch.abandon_statements();
        }
        let unlocked = self.reset(handle, reset);
        self.pdo.watch.close();
        unlocked.map(drop)
    }

    fn transactions(&self) -> Option<&dyn Transactional> {
        Some(&Transactions)
    }
}

//! The signs of each connection that this thread's drivers have open. The hooks below the drivers write them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::mysql::Account;
use super::{Dialect, Signs, mysql, postgres};

/// Tells apart the open connections of the client libraries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(usize);

impl ClientId {
    pub fn of<T>(connection: *const T) -> Self {
        Self(connection.addr())
    }
}

#[derive(Default)]
pub struct Watch {
    since_connect: Cell<Signs>,
    /// The same, less what a pool has dealt with.
    recent: Cell<Signs>,
    /// An administrative statement has been sent, and its transaction has not been seen to end.
    is_administering: Cell<bool>,
    /// The prepared statements that are administrative, by name or id.
    administrative: RefCell<BTreeSet<Vec<u8>>>,
    /// Named statements that have not been closed through the protocol.
    named_statements: Cell<u32>,
    /// Of the last query that its driver has sent without waiting for the answer.
    pub was_in_transaction: Cell<bool>,
    /// The transaction is read-only on purpose, so a write that it refuses is no sign of a failover.
    pub expects_read_only: Cell<bool>,
    pub prepared: RefCell<postgres::prepared::Prepared>,
    /// `None` unless its login to MySQL was seen.
    pub account: RefCell<Option<Account>>,
}

static IS_USED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static WATCHES: RefCell<BTreeMap<ClientId, Rc<Watch>>> = const { RefCell::new(BTreeMap::new()) };
}

/// A persistent connection can be closed while the thread's variables are being destroyed.
fn with_watches<R: Default>(work: impl FnOnce(&mut BTreeMap<ClientId, Rc<Watch>>) -> R) -> R {
    WATCHES.try_with(|watches| work(&mut watches.borrow_mut())).unwrap_or_default()
}

pub fn of(client: ClientId) -> Rc<Watch> {
    IS_USED.store(true, Relaxed);
    with_watches(|watches| Rc::clone(watches.entry(client).or_default()))
}

/// For a connection that is closed, or is about to be opened.
pub fn end(client: ClientId) -> Rc<Watch> {
    with_watches(|watches| watches.remove(&client).unwrap_or_default())
}

pub fn end_all() {
    if IS_USED.load(Relaxed) {
        with_watches(BTreeMap::clear);
    }
}

impl Watch {
    pub fn note(&self, signs: Signs) {
        self.since_connect.update(|known| known | signs);
        self.recent.update(|known| known | signs);
    }

    /// For SQL that runs at once. True if it is administrative.
    pub fn note_query(&self, dialect: Dialect, sql: &[u8]) -> bool {
        let is_administrative = self.note_sql(dialect, sql);
        self.is_administering.update(|is| is || is_administrative);
        is_administrative
    }

    pub fn note_prepared(&self, dialect: Dialect, statement: &[u8], sql: &[u8]) {
        self.named_statements.update(|count| count.saturating_add((!statement.is_empty()).into()));
        if self.note_sql(dialect, sql) {
            self.administrative.borrow_mut().insert(statement.into());
        } else {
            self.administrative.borrow_mut().remove(statement);
        }
    }

    /// True if the statement is administrative.
    pub fn note_execution(&self, statement: &[u8]) -> bool {
        let is_administrative = self.administrative.borrow().contains(statement);
        self.is_administering.update(|is| is || is_administrative);
        is_administrative
    }

    pub fn note_statement_closed(&self, statement: &[u8]) {
        self.named_statements.update(|count| count.saturating_sub(1));
        self.administrative.borrow_mut().remove(statement);
    }

    /// True if an administrative statement has just taken effect. It has not while its transaction or its batch goes on.
    pub fn note_answer(&self, is_finished: impl FnOnce() -> bool) -> bool {
        self.is_administering.get() && is_finished() && self.is_administering.take()
    }

    fn note_sql(&self, dialect: Dialect, sql: &[u8]) -> bool {
        let signs = match dialect {
            Dialect::Postgres => postgres::signs_in(sql),
            Dialect::Mysql => mysql::signs_in(sql),
        };
        self.note(signs);
        signs.contains(Signs::ADMINISTRATION)
    }

    pub fn since_connect(&self) -> Signs {
        let named = if self.named_statements.get() > 0 { Signs::NAMED_STATEMENT } else { Signs::empty() };
        self.since_connect.get() | named
    }

    pub fn recent(&self) -> Signs {
        self.recent.get()
    }

    pub fn forget_recent(&self, signs: Signs) {
        self.recent.update(|known| known - signs);
    }
}

//! The statements of a watched handle. PDO may free them after the handle, so they never look at it.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use super::{Event, PdoWatch, Shared, shared_of};
use crate::zend::entry::contain_panic;
use crate::zend::sys::{PDO_ATTR_CURSOR, PDO_CURSOR_FWDONLY, pdo_dbh_t, pdo_fetch_orientation, pdo_stmt_methods};
use crate::zend::sys::{pdo_stmt_t, zend_long, zend_string, zval};
use crate::zend::{Text, Value};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Current,
    /// It cannot run again, and its rows can still be read.
    Expired,
    /// Its rows are gone too.
    Abandoned,
}

/// What a watched statement's `methods` points to. The statement owns it.
#[repr(C)]
struct Table {
    methods: pdo_stmt_methods,
    driver: &'static pdo_stmt_methods,
    shared: Rc<Shared>,
    state: Cell<State>,
    is_scrollable: bool,
}

/// # Safety
/// `statement` is watched, and outlives the result.
unsafe fn table_of<'a>(statement: *mut pdo_stmt_t) -> &'a Table {
    // SAFETY: as the caller promises.
    unsafe { &*(*statement).methods.cast() }
}

impl PdoWatch {
    /// `look` must not run PHP code.
    fn any_statement(&self, look: impl Fn(&Table) -> bool) -> bool {
        // SAFETY: a statement leaves the set before it is freed.
        self.0.statements.borrow().iter().any(|statement| look(unsafe { table_of(statement.as_ptr()) }))
    }

    /// Makes every statement that exists now throw instead of running again.
    pub fn expire_statements(&self) {
        self.any_statement(|table| {
            table.state.update(|state| state.max(State::Expired));
            false
        });
    }

    /// Whether a statement reads its rows from a cursor on the server.
    pub fn has_scrollable_statement(&self) -> bool {
        self.any_statement(|table| table.is_scrollable && table.state.get() != State::Abandoned)
    }

    /// Discards the unread rows of every statement. Reading on then throws, so that nobody takes the
    /// rows so far for all of them.
    pub fn abandon_statements(&self) {
        let statements = self.0.statements.borrow().clone();
        for statement in statements {
            let is_in_driver = self.0.calls.get() > 0;
            if !self.0.statements.borrow().contains(&statement) || self.0.handle().is_null() || is_in_driver {
                continue;
            }
            // SAFETY: the statement is still in the set, so it is live, and so is its handle. The
            // count keeps both alive if the driver lets other tasks run.
            unsafe {
                let statement = statement.as_ptr();
                let Some(_alive) = crate::zend::weak::revive((&raw mut (*statement).std).cast()) else { continue };
                let table = table_of(statement);
                let has_run = u32::from((*statement).executed()) != 0;
                if table.state.replace(State::Abandoned) != State::Abandoned && has_run && !table.is_scrollable {
                    self.0.in_driver(|| table.driver.cursor_closer.map(|close| close(statement)));
                }
            }
        }
    }
}

pub(super) unsafe extern "C" fn prepare(
    handle: *mut pdo_dbh_t,
    sql: *mut zend_string,
    statement: *mut pdo_stmt_t,
    options: *mut zval,
) -> bool {
    // SAFETY: PDO calls this through the handle's table, with live arguments that the driver gets as
    // they are. The driver gives the statement a static table, of which `free` frees the copy.
    unsafe {
        let shared = shared_of(handle);
        let Some(prepare) = shared.driver.preparer.filter(|_| shared.admits(Text::share(sql.cast()).as_bytes())) else {
            return false;
        };
        if !shared.in_driver(|| prepare(handle, sql, statement, options)) {
            shared.tell(Event::Failure);
            return false;
        }
        let Some(driver) = (*statement).methods.as_ref() else { return true };
        let is_scrolling = |(key, value): (Value, Value)| {
            key.as_int() == Some(PDO_ATTR_CURSOR.into()) && value.as_int() != Some(PDO_CURSOR_FWDONLY.into())
        };
        let is_scrollable = options.cast::<Value>().as_ref().is_some_and(|options| options.entries().any(is_scrolling));
        let methods = pdo_stmt_methods {
            dtor: Some(free),
            executer: driver.executer.and(Some(execute)),
            fetcher: driver.fetcher.and(Some(fetch)),
            ..*driver
        };
        shared.statements.borrow_mut().extend(NonNull::new(statement));
        let table = Table { methods, driver, shared, state: Cell::new(State::Current), is_scrollable };
        (*statement).methods = Box::into_raw(Box::new(table)).cast();
        true
    }
}

fn refuse(table: &Table, what: &str) -> c_int {
    contain_panic(|| {
        table.shared.refusal.throw(format_args!(
            "This statement cannot {what}, because its connection has been released or reset since it was prepared."
        ));
    });
    0
}

unsafe extern "C" fn execute(statement: *mut pdo_stmt_t) -> c_int {
    // SAFETY: PDO calls this through the statement's table, and keeps the statement alive meanwhile.
    unsafe {
        let table = table_of(statement);
        if table.state.get() != State::Current {
            return refuse(table, "run");
        }
        table.shared.tell(Event::Sql(b""));
        let result = table.shared.in_driver(|| table.driver.executer.map_or(0, |execute| execute(statement)));
        if result == 0 {
            table.shared.tell(Event::Failure);
        }
        result
    }
}

unsafe extern "C" fn fetch(statement: *mut pdo_stmt_t, direction: pdo_fetch_orientation, offset: zend_long) -> c_int {
    // SAFETY: as in `execute`.
    unsafe {
        let table = table_of(statement);
        if table.state.get() == State::Abandoned {
            return refuse(table, "be read");
        }
        table.shared.in_driver(|| table.driver.fetcher.map_or(0, |fetch| fetch(statement, direction, offset)))
    }
}

/// PostgreSQL's driver deallocates a statement as it frees it. After a reset that would fail, and abort
/// the next borrower's transaction. So the driver sees no connection meanwhile, which libpq takes calmly.
unsafe extern "C" fn free(statement: *mut pdo_stmt_t) -> c_int {
    // SAFETY: PDO calls this once, through the table, which is not used again. Without a connection
    // the driver cannot wait, so nothing else runs before the connection is back.
    unsafe {
        let Table { driver, shared, state, .. } = *Box::from_raw((*statement).methods.cast::<Table>().cast_mut());
        (*statement).methods = driver;
        shared.statements.borrow_mut().remove(&NonNull::new_unchecked(statement));
        let is_forgotten = match state.get() {
            State::Current => false,
            // Only its driver can end the query whose rows it has left.
            State::Expired => !shared.has_unread_postgres_result(),
            State::Abandoned => true,
        };
        let hidden =
            shared.client_slot(c"pgsql").filter(|_| is_forgotten).map(|slot| (slot, slot.replace(ptr::null_mut())));
        let result = shared.in_driver(|| driver.dtor.map_or(1, |free| free(statement)));
        hidden.into_iter().for_each(|(slot, connection)| slot.write(connection));
        result
    }
}

//! Saves two of a `PDOStatement`'s three round trips.
//!
//! pdo_pgsql prepares a statement only inside `execute()`. So the prepare is put off until the execution, which follows at
//! once, and both leave together: no error moves to another call. Freeing is put off until the reset, up to a bound.
//!
//! No borrow of the state lasts over a call of libpq, which can run a notice callback or let other coroutines run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int};
use std::ptr::null_mut;
use std::rc::Rc;

use crate::os::libpq::pipeline::{Ending, Exchange, Values, has_pipeline_mode};
use crate::os::libpq::{Connection, Libpq, Pointer, QueryResult, Status, Text, pq};
use crate::session::Signs;
use crate::session::postgres::Route;
use crate::session::postgres::prepared::{is_copy, name_freed_by, takes_snapshot};
use crate::session::watch::{self, ClientId, Watch};
use crate::zend::frames::running_builtin;
use crate::zend::request;

/// The driver's calls that wait for the server. Swoole has its own, which let other coroutines run.
#[derive(Clone, Copy)]
pub struct Calls {
    pub prepare: unsafe extern "C" fn(Pointer, Text, Text, c_int, Pointer) -> Pointer,
    pub exec: unsafe extern "C" fn(Pointer, Text) -> Pointer,
}

/// One that the driver takes to be prepared, and the server does not have.
struct Unprepared {
    sql: CString,
    /// The driver's array, or null. It lives as long as the statement, and follows what is bound to that.
    types: usize,
    calls: Calls,
}

/// The state of one connection.
#[derive(Default)]
pub struct Trips {
    unprepared: RefCell<BTreeMap<CString, Unprepared>>,
    /// For Swoole, which sends and waits by itself: its next execution may go with its prepare.
    is_expected: Cell<bool>,
    /// With the statement's name and what was put off.
    exchange: RefCell<Option<(Exchange, CString, Unprepared)>>,
    is_exchanging: Cell<bool>,
    /// What the next call for a result gets, in place of libpq's.
    result: RefCell<Option<Option<QueryResult>>>,
    /// The same for the next call for the error's text.
    error: RefCell<Option<CString>>,
}

/// A connection for the length of one call of the driver's.
pub struct Pipelined {
    connection: Pointer,
    watch: Rc<Watch>,
    trips: Rc<Trips>,
}

// SAFETY: whoever has made it has promised that.
unsafe impl Connection for Pipelined {
    fn pointer(&self) -> Pointer {
        self.connection
    }
}

fn all() -> &'static RefCell<BTreeMap<ClientId, Rc<Trips>>> {
    &request::state().trips
}

/// Has the trips of a PDO's connection saved from now on, unless it is behind a pooler.
pub fn save_trips(client: ClientId, route: Route) {
    if has_pipeline_mode() {
        watch::of(client).prepared.borrow_mut().set_route(route);
        all().borrow_mut().entry(client).or_default();
    }
}

/// For a connection that its driver has done with. A persistent one has no route, and can outlive the request's state.
pub fn forget(client: ClientId) {
    if watch::of(client).prepared.borrow().route().is_some() {
        let _trips = all().borrow_mut().remove(&client);
    }
}

impl Pipelined {
    /// `None` for a connection that is left alone.
    ///
    /// # Safety
    /// The connection is null or live, for as long as the result.
    pub unsafe fn on(connection: Pointer) -> Option<Self> {
        let client = ClientId::of(connection);
        let trips = Rc::clone(all().borrow().get(&client)?);
        Some(Self { connection, watch: watch::of(client), trips })
    }

    fn libpq(&self) -> Libpq<'_> {
        Libpq(self)
    }

    fn exec(&self, calls: Calls, sql: &str) -> Option<QueryResult> {
        let sql = CString::new(sql).ok()?;
        // SAFETY: the connection is live, and the result is ours.
        self.unnoticed(|| unsafe { QueryResult::own((calls.exec)(self.connection, sql.as_ptr())) })
    }

    /// For SQL that is not the application's, and so is no sign that the application manages statements.
    fn unnoticed<T>(&self, send: impl FnOnce() -> T) -> T {
        let was_noticed = self.watch.recent().contains(Signs::OWN_STATEMENTS);
        let sent = send();
        self.watch.forget_recent(if was_noticed { Signs::empty() } else { Signs::OWN_STATEMENTS });
        sent
    }

    pub fn may_put_off(&self) -> bool {
        matches!(self.libpq().status(), Status::Idle | Status::InTransaction)
            && !self.watch.recent().contains(Signs::OWN_STATEMENTS)
    }

    /// For any other statement that the driver sends.
    pub fn note_other_statement(&self) {
        self.watch.prepared.borrow_mut().has_snapshot = false;
    }

    /// The answer for the driver, or `None` if the statement is to be prepared now.
    pub fn prepare(&self, calls: Calls, name: &CStr, sql: &CStr, types: Pointer) -> Option<Option<QueryResult>> {
        self.note_other_statement();
        // PHP 8.5 can prepare a statement again after it has freed it.
        if self.watch.prepared.borrow().is_freed(name.to_bytes()) {
            if let Err(failure) = self.free_now(calls, &name.to_string_lossy()) {
                return Some(failure);
            }
            self.watch.prepared.borrow_mut().forget_freed(name.to_bytes());
        }
        // Without the array, the types of a second attempt would not be known.
        let lacks_types = types.is_null() && sql.to_bytes().windows(2).any(|pair| pair == b"$1");
        if !self.may_put_off() || lacks_types || is_copy(sql.to_bytes()) {
            return None;
        }
        if let Err(failure) = self.learn_route(calls, sql) {
            return Some(failure);
        }
        (self.watch.prepared.borrow().route() == Some(Route::Direct)).then(|| {
            let statement = Unprepared { sql: sql.into(), types: types.expose_provenance(), calls };
            self.trips.unprepared.borrow_mut().insert(name.into(), statement);
            self.libpq().success()
        })
    }

    /// The application may have freed the statement meanwhile, and a `DEALLOCATE` that fails would abort its transaction.
    fn free_now(&self, calls: Calls, name: &str) -> Result<(), Option<QueryResult>> {
        let run = |sql: &str| match self.exec(calls, sql) {
            Some(answer) if answer.is_success() => Ok(answer),
            failure => Err(failure),
        };
        let is_gone = self.watch.recent().contains(Signs::OWN_STATEMENTS)
            && run(&format!("SELECT 1 FROM pg_catalog.pg_prepared_statements WHERE name = '{name}'"))?
                .rows()
                .is_empty();
        if is_gone { Ok(()) } else { run(&format!("DEALLOCATE {name}")).map(drop) }
    }

    /// A pooler makes up the process id that comes with a login. The error is one that the prepare would have met too.
    fn learn_route(&self, calls: Calls, next: &CStr) -> Result<(), Option<QueryResult>> {
        let may_ask =
            || self.libpq().status() == Status::Idle || (!self.libpq().is_aborted() && takes_snapshot(next.to_bytes()));
        if self.watch.prepared.borrow().route() != Some(Route::Unknown) || !may_ask() {
            return Ok(());
        }
        let answer = self.exec(calls, "SELECT pg_catalog.pg_backend_pid()");
        if !answer.as_ref().is_some_and(QueryResult::is_success) && self.libpq().status() != Status::Idle {
            return Err(answer);
        }
        let is_direct = answer.is_some_and(|it| it.rows() == [[self.libpq().process_id().to_string().into_bytes()]]);
        self.watch.prepared.borrow_mut().set_route(if is_direct { Route::Direct } else { Route::Relayed });
        Ok(())
    }

    pub fn is_unprepared(&self, name: &CStr) -> bool {
        self.trips.unprepared.borrow().contains_key(name)
    }

    /// Sends the prepare that was put off, with the execution if `may_join`. If this is false, the statement is
    /// prepared, and the execution is the caller's to send. Otherwise [`Self::take_result`] has the answer.
    ///
    /// # Safety
    /// `values` are as libpq takes them, for the living statement of that name.
    pub unsafe fn begin_execution(&self, name: &CStr, values: Values, may_join: bool) -> bool {
        self.note_other_statement();
        let Some((name, statement)) = self.trips.unprepared.borrow_mut().remove_entry(name) else { return false };
        let types = std::ptr::with_exposed_provenance_mut(statement.types);
        // SAFETY: the types are those of the same statement, and the rest is as the caller promises.
        let begin = || unsafe { Exchange::begin(self.libpq(), &name, &statement.sql, types, values) };
        if let Some(exchange) = (may_join && self.may_put_off()).then(begin).flatten() {
            self.trips.is_exchanging.set(true);
            self.trips.exchange.replace(Some((exchange, name, statement)));
            return true;
        }
        // SAFETY: as above. The result is ours.
        let answer = unsafe {
            QueryResult::own((statement.calls.prepare)(
                self.connection,
                name.as_ptr(),
                statement.sql.as_ptr(),
                values.count,
                types,
            ))
        };
        let has_failed = !answer.as_ref().is_some_and(QueryResult::is_success);
        if has_failed {
            self.trips.unprepared.borrow_mut().insert(name, statement);
            self.trips.result.replace(Some(answer));
        }
        has_failed
    }

    /// For Swoole's next call that sends an execution.
    pub fn expect_execution(&self, is_expected: bool) -> bool {
        self.trips.is_expected.replace(is_expected)
    }

    /// `None` unless an exchange is under way.
    pub fn is_busy(&self) -> Option<bool> {
        let mut under_way = self.trips.exchange.take()?;
        let is_busy = under_way.0.is_busy(self.libpq());
        self.trips.exchange.replace(Some(under_way));
        Some(is_busy)
    }

    /// The answer to [`Self::begin_execution`], once. It may block.
    pub fn take_result(&self) -> Option<Option<QueryResult>> {
        let Some((exchange, name, statement)) = self.trips.exchange.take() else { return self.trips.result.take() };
        let Ending { is_prepared, result, error } = exchange.finish(self.libpq());
        self.trips.is_exchanging.set(false);
        self.trips
            .error
            .replace(CString::new(error).ok().filter(|_| !result.as_ref().is_some_and(QueryResult::is_success)));
        if is_prepared {
            let mut prepared = self.watch.prepared.borrow_mut();
            prepared.add(name.to_bytes(), statement.sql.count_bytes());
            prepared.has_snapshot = takes_snapshot(statement.sql.to_bytes());
        } else {
            self.trips.unprepared.borrow_mut().insert(name, statement);
        }
        Some(result)
    }

    /// For an exchange that Swoole has given up on. Its answer must not pass for that of a later statement.
    pub fn abandon_exchange(&self) -> Option<Option<QueryResult>> {
        if self.trips.exchange.borrow().is_some() {
            self.libpq().hang_up();
        }
        self.take_result()
    }

    /// In pipeline mode libpq would queue a statement that a second coroutine sends, where it otherwise refuses that.
    pub fn refuses_other_statement(&self) -> bool {
        let is_exchanging = self.trips.is_exchanging.get();
        if is_exchanging {
            self.trips.error.replace(Some(c"another command is already in progress\n".into()));
        }
        is_exchanging
    }

    pub fn take_error(&self) -> Option<CString> {
        self.trips.error.take()
    }

    /// The answer for the driver, or `None` if the server is to be told now.
    pub fn free(&self, calls: Calls, name: &[u8]) -> Option<Pointer> {
        let success = || self.libpq().success().map_or(null_mut(), QueryResult::into_raw);
        if CString::new(name).is_ok_and(|name| self.trips.unprepared.borrow_mut().remove(&name).is_some()) {
            return Some(success());
        }
        // The application can send the same text itself, and then means it.
        let is_sent_by_hand = running_builtin()
            .is_some_and(|it| it.extension == b"PDO" && [&b"exec"[..], b"query", b"execute"].contains(&&*it.name));
        let may_wait = self.may_put_off() && !is_sent_by_hand;
        if may_wait && self.watch.prepared.borrow().is_full() {
            self.tell_of_freed(calls);
        }
        let is_put_off = self.watch.prepared.borrow_mut().free(name, may_wait);
        is_put_off.then(success)
    }

    /// As [`Self::free`], for any SQL.
    pub fn free_by(&self, calls: Calls, sql: &CStr) -> Option<Pointer> {
        let Some(name) = name_freed_by(sql.to_bytes()) else {
            self.note_other_statement();
            return None;
        };
        // SAFETY: the connection is live, and the result is the driver's.
        self.free(calls, name)
            .or_else(|| Some(self.unnoticed(|| unsafe { (calls.exec)(self.connection, sql.as_ptr()) })))
    }

    fn tell_of_freed(&self, calls: Calls) {
        let is_in_transaction = self.libpq().status() == Status::InTransaction;
        if is_in_transaction && (self.libpq().is_aborted() || !self.watch.prepared.borrow().has_snapshot) {
            return;
        }
        let (sql, undo) = self.watch.prepared.borrow_mut().take_freed(is_in_transaction);
        if !self.exec(calls, &sql).as_ref().is_some_and(QueryResult::is_success) {
            undo.and_then(|undo| self.exec(calls, &undo));
        }
    }
}

pub fn libpqs_calls() -> Calls {
    Calls { prepare: pq().PQprepare, exec: pq().PQexec }
}

//! PDO. Each step runs under an error mode of its own, and puts the borrower's back.

use std::ffi::CStr;

use super::errors::{catch_failure, forgive};
use super::transaction::{Transactional, already_open, ended_early};
use super::{mysql, sqlite};
use crate::classes::exceptions::POOL_EXCEPTION;
use crate::zend::{Object, Outcome, Text, Value, finally, rethrow};

const ATTR_AUTOCOMMIT: i64 = 0;
const ATTR_ERRMODE: i64 = 3;
const ATTR_DRIVER_NAME: i64 = 16;
pub const ERRMODE_SILENT: i64 = 0;
const ERRMODE_EXCEPTION: i64 = 2;

#[derive(Clone, Copy)]
pub enum Dialect {
    Sqlite,
    Postgres,
    Mysql(MysqlSetup),
    /// With the query that pings it.
    Other(&'static str),
}

#[derive(Clone, Copy)]
pub struct MysqlSetup {
    autocommit: bool,
    /// PDO's own idea of it, which plain SQL does not change.
    autocommit_attribute: bool,
    takes_many_statements: bool,
}

impl Dialect {
    pub fn of(pdo: &Object) -> Outcome<Self> {
        Ok(match Text::cast(&attribute(pdo, ATTR_DRIVER_NAME)?)?.as_bytes() {
            b"sqlite" => Self::Sqlite,
            b"pgsql" => Self::Postgres,
            b"mysql" => Self::Mysql(throwing(pdo, || MysqlSetup::of(pdo))?),
            b"oci" => Self::Other("SELECT 1 FROM DUAL"),
            b"firebird" => Self::Other("SELECT 1 FROM RDB$DATABASE"),
            _ => Self::Other("SELECT 1"),
        })
    }

    pub fn ping(self, pdo: &Object) -> Outcome {
        throwing(pdo, || self.round_trip(pdo))
    }

    fn round_trip(self, pdo: &Object) -> Outcome {
        match self {
            Self::Sqlite | Self::Postgres => exec(pdo, "SELECT 1"),
            Self::Mysql(_) => exec(pdo, mysql::PING),
            Self::Other(sql) => first_value(pdo, sql).map(drop),
        }
    }

    pub fn reset(self, pdo: &Object, is_shared: bool) -> Outcome {
        match self {
            Self::Mysql(setup) => throwing(pdo, || setup.reset(pdo)),
            Self::Sqlite if is_shared => self.roll_back(pdo).and_then(|()| sqlite::refuse_if_stepping(pdo)),
            _ => self.roll_back(pdo),
        }
    }

    /// PDO has no `close()`, so the session lasts as long as anything holds the handle.
    pub fn let_go(self, pdo: &Object, is_shared: bool) -> Outcome {
        let Self::Mysql(_) = self else { return self.roll_back(pdo) };
        throwing(pdo, || {
            let is_unlocked = forgive(exec(pdo, mysql::ROLL_BACK).and_then(|()| exec(pdo, mysql::UNLOCK)))?;
            // Nothing else ends an XA transaction whose id is not known.
            if !is_unlocked && is_shared { exec(pdo, "KILL CONNECTION_ID()") } else { Ok(()) }
        })
    }
}

impl Transactional for Dialect {
    fn begin(&self, pdo: &Object) -> Outcome {
        throwing(pdo, || {
            // A dead PostgreSQL session also says yes, and so does MySQL straight after a deadlock.
            if is_in_transaction(pdo)? && self.round_trip(pdo).and_then(|()| is_in_transaction(pdo))? {
                return Err(already_open());
            }
            let begun = step(pdo, c"begintransaction", &[]);
            match self {
                Self::Sqlite => begun.map(drop).map_err(sqlite::explain),
                Self::Mysql(_) => begun.and_then(|_| {
                    exec(pdo, mysql::SET_MARK).or_else(|thrown| finally(Err(thrown), || self.roll_back(pdo)))
                }),
                _ => begun.map(drop),
            }
        })
    }

    fn commit(&self, pdo: &Object) -> Outcome {
        throwing(pdo, || {
            if !is_in_transaction(pdo)? {
                return Err(ended_early());
            }
            match self {
                // A `COMMIT` of an aborted transaction rolls back and succeeds. Any other statement fails.
                Self::Postgres => self.round_trip(pdo)?,
                Self::Mysql(_) => release_mark(pdo)?,
                _ => {}
            }
            let committed = step(pdo, c"commit", &[]).map(drop);
            if let Self::Sqlite = self { committed.map_err(sqlite::explain) } else { committed }
        })
    }

    fn roll_back(&self, pdo: &Object) -> Outcome {
        match self {
            Self::Sqlite if sqlite::HIDES_TRANSACTIONS => sqlite::roll_back(pdo),
            _ if is_in_transaction(pdo)? => throwing(pdo, || step(pdo, c"rollback", &[]).map(drop)),
            _ => Ok(()),
        }
    }
}

impl MysqlSetup {
    fn of(pdo: &Object) -> Outcome<Self> {
        Ok(Self {
            autocommit: first_value(pdo, mysql::READ_AUTOCOMMIT)?.as_bytes() == b"1",
            autocommit_attribute: Text::cast(&attribute(pdo, ATTR_AUTOCOMMIT)?)?.as_bytes() == b"1",
            takes_many_statements: forgive(exec(pdo, "DO 1; DO 1"))?,
        })
    }

    /// `inTransaction()` sees neither `LOCK TABLES` nor autocommit, so the server is always asked.
    fn reset(self, pdo: &Object) -> Outcome {
        let statements = mysql::reset(self.autocommit);
        let send = || match self.takes_many_statements {
            true => exec(pdo, &statements.join("; ")),
            false => statements.iter().try_for_each(|sql| exec(pdo, sql)),
        };
        send()?;
        // This reaches the server only if the borrower changed the attribute.
        step(pdo, c"setattribute", &[ATTR_AUTOCOMMIT.into(), self.autocommit_attribute.into()])?;
        if self.autocommit == self.autocommit_attribute { Ok(()) } else { exec(pdo, statements[2]) }
    }
}

fn release_mark(pdo: &Object) -> Outcome {
    exec(pdo, mysql::RELEASE_MARK).or_else(|thrown| {
        let error = catch_failure(thrown)?;
        let number = error.field_named("errorInfo").read_or_null()?.entries().nth(1).and_then(|(_, it)| it.as_int());
        Err(if number == Some(mysql::NO_SUCH_SAVEPOINT) { ended_early() } else { rethrow(error) })
    })
}

fn attribute(pdo: &Object, attribute: i64) -> Outcome<Value> {
    pdo.call_named(c"getattribute", &[attribute.into()])
}

pub fn is_in_transaction(pdo: &Object) -> Outcome<bool> {
    Ok(pdo.call_named(c"intransaction", &[])?.as_bool() == Some(true))
}

pub fn in_error_mode<T>(pdo: &Object, mode: i64, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let theirs = attribute(pdo, ATTR_ERRMODE)?;
    if theirs.as_int() == Some(mode) {
        return work();
    }
    let set = |mode: Value| pdo.call_named(c"setattribute", &[ATTR_ERRMODE.into(), mode]).map(drop);
    set(mode.into())?;
    finally(work(), || set(theirs))
}

pub fn throwing<T>(pdo: &Object, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    in_error_mode(pdo, ERRMODE_EXCEPTION, work)
}

/// Calls a method that returns false if it fails.
pub fn step(pdo: &Object, method: &'static CStr, arguments: &[Value]) -> Outcome<Value> {
    let result = pdo.call_strictly(method, arguments)?;
    if result.as_bool() == Some(false) {
        return Err(POOL_EXCEPTION.throw(format_args!("{}::{}() failed", pdo.class(), method.to_string_lossy())));
    }
    Ok(result)
}

pub fn exec(pdo: &Object, sql: &str) -> Outcome {
    step(pdo, c"exec", &[sql.into()]).map(drop)
}

pub fn first_value(pdo: &Object, sql: &str) -> Outcome<Text> {
    let statement = step(pdo, c"query", &[sql.into()])?.into_object();
    Text::cast(&statement.map_or(Ok(Value::NULL), |statement| statement.call_strictly(c"fetchcolumn", &[]))?)
}

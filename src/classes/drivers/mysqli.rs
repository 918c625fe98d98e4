//! mysqli. Its report mode is shared by every coroutine, so it is never changed.

use super::errors::catch_failure;
use super::mysql;
use super::transaction::{Transactional, already_open, ended_early};
use crate::classes::exceptions::POOL_EXCEPTION;
use crate::classes::peers::MYSQLI_EXCEPTION;
use crate::zend::{Object, Outcome, Text, Value, call_function, call_function_strictly, finally, rethrow};

#[derive(Clone, Copy)]
pub struct Setup {
    autocommit: bool,
    is_mariadb: bool,
}

impl Setup {
    pub fn of(link: &Object) -> Outcome<Self> {
        // Unless the report mode is strict, a mysqli that failed to connect is still returned.
        let version = call_function(c"mysqli_get_server_info", &[link.into()]).or_else(|thrown| {
            catch_failure(thrown)?;
            let cause = call_function(c"mysqli_connect_error", &[])?;
            let cause = cause.as_text().map_or(String::new(), |cause| format!(": {cause}"));
            Err(POOL_EXCEPTION.throw(format_args!("$open returned a mysqli that is not connected{cause}.")))
        })?;
        let version = Text::cast(&version)?;
        Ok(Self {
            autocommit: is_on(link, mysql::READ_AUTOCOMMIT)?,
            is_mariadb: version.to_string().contains("MariaDB"),
        })
    }

    /// `multi_query()` would save nothing: turning it on and off takes two round trips.
    pub fn reset(self, link: &Object) -> Outcome {
        mysql::reset(self.autocommit).into_iter().try_for_each(|sql| run(link, sql))
    }

    /// mysqli does not show the server's flag, and MySQL has no variable for it.
    fn is_in_transaction(self, link: &Object) -> Outcome<bool> {
        if self.is_mariadb {
            return is_on(link, "SELECT @@in_transaction");
        }
        if is_on(link, mysql::READ_AUTOCOMMIT)? {
            // Outside a transaction, a savepoint does not outlast its statement.
            run(link, "SAVEPOINT windwalker_pool_probe")?;
            return succeeds(link, "RELEASE SAVEPOINT windwalker_pool_probe", mysql::NO_SUCH_SAVEPOINT);
        }
        // Only inside one is this refused. It asks for what the next one would get anyway.
        let level = first_value(link, "SELECT @@transaction_isolation")?.to_string().replace('-', " ");
        Ok(!succeeds(link, &format!("SET TRANSACTION ISOLATION LEVEL {level}"), TRANSACTION_IN_PROGRESS)?)
    }
}

const TRANSACTION_IN_PROGRESS: i64 = 1568;

impl Transactional for Setup {
    fn begin(&self, link: &Object) -> Outcome {
        // `START TRANSACTION` would commit the open one.
        if self.is_in_transaction(link)? {
            return Err(already_open());
        }
        run(link, "START TRANSACTION")?;
        run(link, mysql::SET_MARK).or_else(|thrown| finally(Err(thrown), || self.roll_back(link)))
    }

    fn commit(&self, link: &Object) -> Outcome {
        match succeeds(link, mysql::RELEASE_MARK, mysql::NO_SUCH_SAVEPOINT)? {
            true => run(link, mysql::COMMIT),
            false => Err(ended_early()),
        }
    }

    fn roll_back(&self, link: &Object) -> Outcome {
        run(link, mysql::ROLL_BACK)
    }
}

pub fn ping(link: &Object) -> Outcome {
    run(link, mysql::PING)
}

pub fn unlock(link: &Object) -> Outcome {
    run(link, mysql::ROLL_BACK).and_then(|()| run(link, mysql::UNLOCK))
}

pub fn close(link: &Object) -> Outcome {
    call_function_strictly(c"mysqli_close", &[link.into()]).map(drop)
}

fn run(link: &Object, sql: &str) -> Outcome {
    query(link, sql).map(drop)
}

/// False if it fails with this error number. Any other is thrown.
fn succeeds(link: &Object, sql: &str, expected: i64) -> Outcome<bool> {
    run(link, sql).map(|()| true).or_else(|thrown| {
        let error = catch_failure(thrown)?;
        if error.call_named(c"getcode", &[])?.as_int() == Some(expected) { Ok(false) } else { Err(rethrow(error)) }
    })
}

fn first_value(link: &Object, sql: &str) -> Outcome<Text> {
    Text::cast(&call_function_strictly(c"mysqli_fetch_column", &[query(link, sql)?])?)
}

fn is_on(link: &Object, sql: &str) -> Outcome<bool> {
    Ok(first_value(link, sql)?.as_bytes() == b"1")
}

/// Fails as it would under `MYSQLI_REPORT_STRICT`, whatever the report mode is.
fn query(link: &Object, sql: &str) -> Outcome<Value> {
    let caught = match call_function_strictly(c"mysqli_query", &[link.into(), sql.into()]) {
        Ok(result) if result.as_bool() != Some(false) => return Ok(result),
        Ok(_) => None,
        Err(thrown) => Some(catch_failure(thrown)?),
    };
    let ask = |function| call_function(function, &[link.into()]);
    let number = ask(c"mysqli_errno")?;
    if let Some(error) = caught.filter(|error| error.is_a(&MYSQLI_EXCEPTION) || number.as_int() == Some(0)) {
        return Err(rethrow(error));
    }
    let error = MYSQLI_EXCEPTION.construct(&[ask(c"mysqli_error")?, number])?;
    error.field_named("sqlstate").write(ask(c"mysqli_sqlstate")?)?;
    Err(rethrow(error))
}

//! mysqli. Its report mode is shared by every coroutine, so it is never changed.

use super::sql;
use crate::drivers::errors::catch_failure;
use crate::drivers::transaction::{already_open, ended_early};
use crate::exceptions::POOL_EXCEPTION;
use crate::peers::MYSQLI_EXCEPTION;
use crate::zend::{Field, Object, Outcome, call_function, call_function_strictly, finally, rethrow};

/// Unless the report mode is strict, a mysqli that failed to connect is still returned.
pub fn refuse_if_unconnected(link: &Object) -> Outcome {
    call_function(c"mysqli_get_server_info", &[link.into()]).map(drop).or_else(|thrown| {
        catch_failure(thrown)?;
        let cause = call_function(c"mysqli_connect_error", &[])?;
        let cause = cause.as_text().map_or(String::new(), |cause| format!(": {cause}"));
        Err(POOL_EXCEPTION.throw(format_args!("$open returned a mysqli that is not connected{cause}.")))
    })
}

pub fn begin(link: &Object, is_in_transaction: impl FnOnce() -> bool) -> Outcome {
    // Beginning would commit an open one. An error carries no status, so the flag needs a success first.
    run(link, sql::PING)?;
    if is_in_transaction() {
        return Err(already_open());
    }
    run(link, sql::BEGIN)?;
    run(link, sql::SET_MARK).or_else(|thrown| finally(Err(thrown), || run(link, sql::ROLL_BACK)))
}

pub fn commit(link: &Object) -> Outcome {
    match succeeds(link, sql::RELEASE_MARK, sql::NO_SUCH_SAVEPOINT)? {
        true => run(link, sql::COMMIT),
        false => Err(ended_early()),
    }
}

pub fn close(link: &Object) -> Outcome {
    call_function_strictly(c"mysqli_close", &[link.into()]).map(drop)
}

/// False if it fails with this error number. Any other is thrown.
fn succeeds(link: &Object, sql: &str, expected: i64) -> Outcome<bool> {
    run(link, sql).map(|()| true).or_else(|thrown| {
        let error = catch_failure(thrown)?;
        if error.call_named(c"getcode", &[])?.as_int() == Some(expected) { Ok(false) } else { Err(rethrow(error)) }
    })
}

/// Fails as it would under `MYSQLI_REPORT_STRICT`, whatever the report mode is.
pub fn run(link: &Object, sql: &str) -> Outcome {
    let caught = match call_function_strictly(c"mysqli_query", &[link.into(), sql.into()]) {
        Ok(result) if result.as_bool() != Some(false) => return Ok(()),
        Ok(_) => None,
        Err(thrown) => Some(catch_failure(thrown)?),
    };
    let ask = |function| call_function(function, &[link.into()]);
    let number = ask(c"mysqli_errno")?;
    if let Some(error) = caught.filter(|error| error.is_a(&MYSQLI_EXCEPTION) || number.as_int() == Some(0)) {
        return Err(rethrow(error));
    }
    let error = MYSQLI_EXCEPTION.construct(&[ask(c"mysqli_error")?, number])?;
    Field::of(&error, "sqlstate").write(ask(c"mysqli_sqlstate")?)?;
    Err(rethrow(error))
}

//! What PDO does not tell about a SQLite connection.

use super::errors::catch_failure;
use super::pdo::{ERRMODE_SILENT, exec, first_value, in_error_mode, is_in_transaction, step, throwing};
use super::transaction::{already_open, ended_early};
use crate::classes::exceptions::{POOL_EXCEPTION, message_of};
use crate::zend::{Object, Outcome, Text, Thrown, Value, rethrow};

/// An older PDO keeps a flag of its own, which plain SQL neither sets nor clears.
pub const HIDES_TRANSACTIONS: bool = !cfg!(php85);

// SQLite has one error code for these, and never translates them.
const NONE_OPEN: &str = "no transaction is active";
const ONE_OPEN: &str = "within a transaction";

/// Asking with `BEGIN` would take in a write that is still stepping, and the rollback would undo it.
pub fn roll_back(pdo: &Object) -> Outcome {
    in_error_mode(pdo, ERRMODE_SILENT, || {
        let is_flagged = is_in_transaction(pdo)?;
        let result = match is_flagged {
            true => pdo.call_strictly(c"rollback", &[])?,
            false => pdo.call_strictly(c"exec", &["ROLLBACK".into()])?,
        };
        if result.as_bool() != Some(false) {
            return Ok(());
        }
        let message = pdo.call_named(c"errorinfo", &[])?.entries().nth(2).map(|(_, message)| message);
        let message = Text::cast(&Value::from(message))?.to_string();
        if !message.contains(NONE_OPEN) {
            return Err(POOL_EXCEPTION.throw(format_args!("SQLite could not roll back: {message}")));
        }
        // Only a rollback that succeeds clears the flag.
        if is_flagged { exec(pdo, "BEGIN").and_then(|()| step(pdo, c"rollback", &[]).map(drop)) } else { Ok(()) }
    })
}

/// A statement with rows left holds its lock and its snapshot, even after a rollback.
pub fn refuse_if_stepping(pdo: &Object) -> Outcome {
    let is_stepping = throwing(pdo, || match first_value(pdo, "SELECT count(*) FROM sqlite_stmt WHERE busy") {
        // The query counts itself.
        Ok(count) => Ok(count.as_bytes() != b"1"),
        // Not every build has that table. A checkpoint fails under a reader, in any journal mode.
        Err(thrown) => catch_failure(thrown).and_then(|_| match exec(pdo, "PRAGMA wal_checkpoint(NOOP)") {
            Ok(()) => Ok(false),
            Err(thrown) => {
                let error = catch_failure(thrown)?;
                if message_of(&error)?.to_string().contains("is locked") { Ok(true) } else { Err(rethrow(error)) }
            }
        }),
    })?;
    if is_stepping {
        return Err(POOL_EXCEPTION.throw(
            "A SQLite statement has unread rows, and so holds a lock. Read them all, call closeCursor(), or unset it.",
        ));
    }
    Ok(())
}

/// Gives the errors that the flag hid the words that they have on every other database.
pub fn explain(thrown: Thrown) -> Thrown {
    let explained = catch_failure(thrown).and_then(|error| {
        let message = message_of(&error)?.to_string();
        Ok(match () {
            () if message.contains(ONE_OPEN) => already_open(),
            () if message.contains(NONE_OPEN) => ended_early(),
            () => rethrow(error),
        })
    });
    explained.unwrap_or_else(|thrown| thrown)
}

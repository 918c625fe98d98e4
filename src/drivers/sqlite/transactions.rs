//! Transactions on SQLite, of which PDO does not know all.

use crate::drivers::errors::catch_failure;
use crate::drivers::pdo::{
    ERRMODE_SILENT, PlainTransactions, exec, first_value, in_error_mode, is_in_transaction, step, throwing,
};
use crate::drivers::transaction::{Mode, Transactional, already_open, ended_early};
use crate::exceptions::{POOL_EXCEPTION, message_of};
use crate::zend::{Object, Outcome, Text, Thrown, Value, rethrow};

/// An older PDO keeps a flag of its own, which plain SQL neither sets nor clears.
const HIDES_TRANSACTIONS: bool = !cfg!(php85);

// SQLite has one error code for these, and never translates them.
const NONE_OPEN: &str = "no transaction is active";
const ONE_OPEN: &str = "within a transaction";

static PLAIN: PlainTransactions = PlainTransactions { ping: |_| Ok(()), before_commit: |_| Ok(()) };

pub struct Transactions;

impl Transactional for Transactions {
    fn begin(&self, pdo: &Object) -> Outcome {
        PLAIN.begin(pdo).map_err(explain)
    }

    fn begin_as(&self, pdo: &Object, mode: Mode, _: bool) -> Outcome<Option<&'static str>> {
        let must_forbid = mode.is_read_only && throwing(pdo, || first_value(pdo, "PRAGMA query_only"))? == "0";
        self.begin_with(pdo, must_forbid.then_some("PRAGMA query_only = 1"))?;
        Ok(must_forbid.then_some("PRAGMA query_only = 0"))
    }

    fn commit(&self, pdo: &Object) -> Outcome {
        PLAIN.commit(pdo).map_err(explain)
    }

    fn roll_back(&self, pdo: &Object) -> Outcome<bool> {
        if HIDES_TRANSACTIONS { roll_back_hidden(pdo) } else { PLAIN.roll_back(pdo) }
    }
}

/// Asking with `BEGIN` would take in a write that is still stepping, and the rollback would undo it.
fn roll_back_hidden(pdo: &Object) -> Outcome<bool> {
    in_error_mode(pdo, ERRMODE_SILENT, || {
        let is_flagged = is_in_transaction(pdo)?;
        let result = match is_flagged {
            true => pdo.call_strictly(c"rollback", &[])?,
            false => pdo.call_strictly(c"exec", &["ROLLBACK".into()])?,
        };
        if result.as_bool() != Some(false) {
            return Ok(true);
        }
        let message = pdo.call_named(c"errorinfo", &[])?.entries().nth(2).map(|(_, message)| message);
        let message = Text::cast(&Value::from(message))?.to_string();
        if !message.contains(NONE_OPEN) {
            return Err(POOL_EXCEPTION.throw(format_args!("SQLite could not roll back: {message}")));
        }
        // Only a rollback that succeeds clears the flag.
        if is_flagged {
            exec(pdo, "BEGIN").and_then(|()| step(pdo, c"rollback", &[]).map(|_| false))
        } else {
            Ok(false)
        }
    })
}

/// Gives the errors that the flag hid the words that they have on every other database.
fn explain(thrown: Thrown) -> Thrown {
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

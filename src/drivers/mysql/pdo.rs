//! Transactions through PDO. Its own `commit()` and `rollBack()` would obey `completion_type`.

use super::sql;
use crate::drivers::errors::catch_failure;
use crate::drivers::pdo::{exec, is_in_transaction, refuse_if_in_transaction, throwing};
use crate::drivers::transaction::{Mode, Transactional, ended_early};
use crate::zend::{Field, Object, Outcome, finally, rethrow};

pub struct PdoTransactions;

pub fn ping(pdo: &Object) -> Outcome {
    throwing(pdo, || exec(pdo, sql::PING))
}

impl Transactional for PdoTransactions {
    fn begin(&self, pdo: &Object) -> Outcome {
        throwing(pdo, || {
            refuse_if_in_transaction(pdo, ping)?;
            exec(pdo, sql::BEGIN)?;
            exec(pdo, sql::SET_MARK).or_else(|thrown| finally(Err(thrown), || self.roll_back(pdo).map(drop)))
        })
    }

    fn commit(&self, pdo: &Object) -> Outcome {
        throwing(pdo, || {
            exec(pdo, sql::RELEASE_MARK).or_else(|thrown| {
                let error = catch_failure(thrown)?;
                let number =
                    Field::of(&error, "errorInfo").read_or_null()?.entries().nth(1).and_then(|(_, it)| it.as_int());
                Err(if number == Some(sql::NO_SUCH_SAVEPOINT) { ended_early() } else { rethrow(error) })
            })?;
            exec(pdo, sql::COMMIT)
        })
    }

    fn roll_back(&self, pdo: &Object) -> Outcome<bool> {
        Ok(is_in_transaction(pdo)? && throwing(pdo, || exec(pdo, sql::ROLL_BACK)).map(|()| true)?)
    }

    fn begin_as(&self, handle: &Object, mode: Mode, autocommits: bool) -> Outcome<Option<&'static str>> {
        sql::begin_as(self, handle, mode, autocommits)
    }

    fn roll_back_to(&self, handle: &Object, savepoint: &str) -> Outcome {
        sql::roll_back_to(self, handle, savepoint)
    }
}

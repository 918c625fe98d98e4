//! A PDO driver that has no file here. Nobody knows how to clean its sessions, so a used one is replaced.

use std::rc::Rc;

use super::pdo::{self, PlainTransactions};
use super::transaction::Transactional;
use super::{Cleaned, Report, Reset, Scope, Session, mysql};
use crate::zend::{Object, Outcome};

struct Other {
    transactions: Box<dyn Transactional>,
    ping: fn(&Object) -> Outcome,
    /// Without mysqlnd below it, even its transactions cannot be seen.
    is_mysql: bool,
    is_mock: bool,
}

pub fn adopt(driver: &str) -> Rc<dyn Session> {
    let ping: fn(&Object) -> Outcome = match driver {
        "oci" => |pdo| pdo::query(pdo, "SELECT 1 FROM DUAL").map(drop),
        "firebird" => |pdo| pdo::query(pdo, "SELECT 1 FROM RDB$DATABASE").map(drop),
        _ => |pdo| pdo::step(pdo, c"query", &["SELECT 1".into()]).map(drop),
    };
    let transactions: Box<dyn Transactional> = match driver {
        "mysql" => Box::new(mysql::PdoTransactions),
        _ => Box::new(PlainTransactions { ping, before_commit: |_| Ok(()) }),
    };
    Rc::new(Other { transactions, ping, is_mysql: driver == "mysql", is_mock: driver.is_empty() })
}

impl Session for Other {
    fn learn_setup(&self, handle: &Object, _must_clean: bool) -> Outcome {
        if self.is_mock { Ok(()) } else { self.ping(handle) }
    }

    fn ping(&self, handle: &Object) -> Outcome {
        pdo::throwing(handle, || (self.ping)(handle))
    }

    fn reset(&self, handle: &Object, reset: Reset) -> Outcome<Report> {
        let is_enough = match reset.scope {
            Scope::Transaction => true,
            Scope::Transactions => !self.is_mysql,
            Scope::Session => self.is_mock,
        };
        let cleaned = if is_enough { Cleaned::Wholly } else { Cleaned::Impossible };
        Ok(Report { has_rolled_back: self.transactions.roll_back(handle)?, ..Report::of(cleaned) })
    }

    /// Only a transaction shows.
    fn was_used(&self, handle: &Object) -> Outcome<bool> {
        pdo::is_in_transaction(handle)
    }

    fn is_held(&self, references: usize) -> bool {
        references > 0 && !self.is_mock
    }

    fn is_real(&self) -> bool {
        !self.is_mock
    }

    fn transactions(&self) -> Option<&dyn Transactional> {
        Some(&*self.transactions)
    }
}

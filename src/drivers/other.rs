//! A PDO driver that has no file here. Nobody knows how to clean its sessions, so a used one is replaced.

use super::backend::{Backend, Check, Cleaned, Condition, Event, Report, Reset, Scope, Stage};
use super::driver::{Driver, Kind};
use super::mysql::PdoTransactions;
use super::pdo::{self, PlainTransactions};
use super::transaction::Transactional;
use crate::zend::{Object, Outcome};

struct Other {
    plain: PlainTransactions,
    /// Without mysqlnd below it, even its transactions cannot be seen.
    is_mysql: bool,
    is_mock: bool,
}

pub fn adopt(name: &str) -> Driver {
    let ping: fn(&Object) -> Outcome = match name {
        "oci" => |pdo| pdo::query(pdo, "SELECT 1 FROM DUAL").map(drop),
        "firebird" => |pdo| pdo::query(pdo, "SELECT 1 FROM RDB$DATABASE").map(drop),
        _ => |pdo| pdo::step(pdo, c"query", &["SELECT 1".into()]).map(drop),
    };
    let (plain, is_mysql, is_mock) =
        (PlainTransactions { ping, before_commit: |_| Ok(()) }, name == "mysql", name.is_empty());
    let driver = Driver::new(Other { plain, is_mysql, is_mock }, if is_mock { Kind::Mock } else { Kind::Server });
    if is_mysql { driver.with_transactions(PdoTransactions) } else { driver.with_transactions(plain) }
}

impl Backend for Other {
    fn set_up(&self, handle: &Object, stage: Stage, _must_clean: bool) -> Outcome {
        if self.is_mock || stage == Stage::Complete { Ok(()) } else { self.check(handle, Check::Alive).map(drop) }
    }

    fn check(&self, handle: &Object, check: Check) -> Outcome<bool> {
        if check == Check::SameRole {
            Ok(true)
        } else {
            pdo::throwing(handle, || (self.plain.ping)(handle)).map(|()| true)
        }
    }

    fn reset(&self, handle: &Object, reset: Reset) -> Outcome<Report> {
        let is_enough = match reset.scope {
            Scope::Results => return Ok(Report::default()),
            Scope::Transaction => true,
            Scope::Transactions => !self.is_mysql,
            Scope::Session => self.is_mock,
        };
        let has_rolled_back =
            if self.is_mysql { PdoTransactions.roll_back(handle) } else { self.plain.roll_back(handle) }?;
        Ok(Report { has_rolled_back, ..Report::of(if is_enough { Cleaned::Wholly } else { Cleaned::Impossible }) })
    }

    fn condition(&self) -> Condition {
        Condition::default()
    }

    /// Only a transaction shows.
    fn has_seen(&self, handle: &Object, event: Event) -> Outcome<bool> {
        Ok(event == Event::Use && pdo::is_in_transaction(handle)?)
    }
}

//! A watched PDO handle: its attributes as the set-up left them, and what has been done with it since.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::errors::catch_failure;
use super::pdo::{ATTR_ERRMODE, attribute, step, throwing};
use crate::exceptions::POOL_EXCEPTION;
use crate::zend::pdo::{Event, Fingerprint, PdoWatch};
use crate::zend::{Object, Outcome, Value};

const ATTR_CASE: i64 = 8;
const ATTR_ORACLE_NULLS: i64 = 11;
const ATTR_STATEMENT_CLASS: i64 = 13;
const ATTR_STRINGIFY_FETCHES: i64 = 17;
const ATTR_DEFAULT_FETCH_MODE: i64 = 19;

/// PDO keeps these itself, and tells no driver.
const GENERAL: [i64; 5] = [ATTR_CASE, ATTR_ORACLE_NULLS, ATTR_STATEMENT_CLASS, ATTR_DEFAULT_FETCH_MODE, ATTR_ERRMODE];

pub struct WatchedPdo {
    pub watch: PdoWatch,
    seen: Rc<Seen>,
    saved: RefCell<Vec<(i64, Value)>>,
    fingerprint: Cell<Fingerprint>,
}

#[derive(Default)]
struct Seen {
    has_run_sql: Cell<bool>,
    has_failed: Cell<bool>,
    /// The driver's own attributes that have been set.
    changed: RefCell<Vec<i64>>,
}

impl WatchedPdo {
    /// `None` for a mock. `observer` must not call PHP.
    pub fn start(pdo: &Object, observer: impl Fn(Event) + 'static) -> Option<Self> {
        let seen = Rc::new(Seen::default());
        let noted = Rc::clone(&seen);
        let watch = PdoWatch::start(pdo, &POOL_EXCEPTION, move |event| {
            match event {
                Event::Sql(_) => noted.has_run_sql.set(true),
                Event::Failure => noted.has_failed.set(true),
                Event::Attribute(attribute) if !noted.changed.borrow().contains(&attribute) => {
                    noted.changed.borrow_mut().push(attribute);
                }
                _ => {}
            }
            observer(event);
        })?;
        Some(Self { watch, seen, saved: RefCell::default(), fingerprint: Cell::default() })
    }

    /// `readable` are the driver's attributes that some version of it can report. `probed` are the
    /// values of others, which the caller has found out.
    pub fn save_attributes(&self, pdo: &Object, readable: &[i64], probed: Vec<(i64, Value)>) -> Outcome {
        let mut saved = probed;
        for id in GENERAL {
            saved.push((id, attribute(pdo, id)?));
        }
        for id in readable.iter().copied().chain([ATTR_STRINGIFY_FETCHES]) {
            match throwing(pdo, || attribute(pdo, id)) {
                Ok(value) => saved.push((id, value)),
                Err(thrown) => drop(catch_failure(thrown)?),
            }
        }
        self.fingerprint.set(self.watch.fingerprint());
        self.seen.changed.take();
        let _earlier = self.saved.replace(saved);
        Ok(())
    }

    /// False if one was changed whose earlier value is not known. `handled` are left to the caller.
    pub fn restore_attributes(&self, pdo: &Object, handled: &[i64]) -> Outcome<bool> {
        let general = if self.fingerprint.get() == self.watch.fingerprint() { &[][..] } else { &GENERAL };
        let mut is_restored = true;
        for id in self.seen.changed.take().iter().chain(general).filter(|id| !handled.contains(id)) {
            let saved = self.saved.borrow().iter().find(|(other, _)| other == id).map(|(_, value)| value.clone());
            is_restored &= saved.map(|value| step(pdo, c"setattribute", &[(*id).into(), value])).transpose()?.is_some();
        }
        self.seen.changed.take();
        // `errorInfo()` would report a failed query until PDO's next call.
        if self.seen.has_failed.take() {
            attribute(pdo, ATTR_ERRMODE)?;
        }
        self.watch.forget_error();
        Ok(is_restored)
    }

    pub fn expire_statements(&self) {
        self.watch.expire_statements();
    }

    pub fn is_attached(&self) -> bool {
        self.watch.is_attached()
    }

    pub fn has_run_sql(&self) -> bool {
        self.seen.has_run_sql.get()
    }

    pub fn was_used(&self) -> bool {
        self.has_run_sql()
            || !self.seen.changed.borrow().is_empty()
            || self.fingerprint.get() != self.watch.fingerprint()
    }

    pub fn forget_use(&self) {
        self.seen.has_run_sql.set(false);
    }

    /// A statement class often gets the handle as an argument, and so the handle holds itself.
    pub fn is_held(&self, references: usize) -> bool {
        references > 0 && references > self.watch.references_to_itself()
    }
}

//! `Driver\Database`: the calls of one task share one borrow, and one transaction.

mod retrying;
mod savepoints;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::members::ABSTRACT_POOL_BY_NAME;
use super::ready_made::opening;
use super::ready_made::transaction::Begun;
use super::{Pool, loans};
use crate::connection::link::Link;
use crate::connection::{Connection, NativeConnection};
use crate::drivers::transaction::Mode;
use crate::exceptions::{POOL_EXCEPTION, for_all_until_cancelled};
use crate::os::fork;
use crate::peers::REDIS;
use crate::zend::frames::{TaskId, current_task};
use crate::zend::{Object, Outcome, Value, call_from, finally, is_unfinished_generator};

/// The tasks that are inside a call of a `Database`.
#[derive(Default)]
pub struct Joinable(RefCell<BTreeMap<TaskId, Rc<Joined>>>);

/// What the calls of one task share.
struct Joined {
    connection: NativeConnection,
    /// A forked child borrows for itself.
    is_in_own_fork: fork::Flag,
    transaction: RefCell<Option<Rc<Transaction>>>,
}

struct Transaction {
    mode: Mode,
    /// The session's, when the transaction began.
    generation: u64,
    savepoints: Cell<u32>,
    after_commit: RefCell<Vec<Value>>,
    /// Set once the server has rolled back the whole, with the exception that came of that.
    loss: RefCell<Option<Option<Object>>>,
}

pub struct Database<'a>(pub &'a Pool);

impl Database<'_> {
    pub fn run(&self, work: &Value) -> Outcome<Value> {
        self.join(|joined| match call(work, Some(&opening::borrow(&joined.connection)?.handle))? {
            result if result.as_object().is_some_and(is_unfinished_generator) => Err(POOL_EXCEPTION.throw(
                "The work of run() cannot be a generator, whose code would run only after the release. Loop over it \
                 inside the work.",
            )),
            result => Ok(result),
        })
    }

    pub fn transaction(&self, work: &Value, attempts: i64, mode: Mode) -> Outcome<Value> {
        if let Some((joined, transaction)) = self.joined().zip(self.open_transaction()) {
            return transaction.nest(&joined.connection, work, mode);
        }
        let mut after_commit = None;
        let mut outcome = self.join(|joined| joined.transact(work, mode, &mut after_commit));
        for failures in 1..attempts {
            match outcome {
                Err(thrown) if after_commit.is_none() => retrying::pause_or_throw(self.0, thrown, failures)?,
                _ => break,
            }
            outcome = self.join(|joined| joined.transact(work, mode, &mut after_commit));
        }
        let callbacks = after_commit.unwrap_or_default();
        finally(outcome, || for_all_until_cancelled(callbacks, |callback| call(&callback, None).map(drop)))
    }

    pub fn after_commit(&self, callback: Value) -> Outcome {
        match self.open_transaction() {
            Some(transaction) => transaction.after_commit.borrow_mut().push(callback),
            None => drop(call(&callback, None)?),
        }
        Ok(())
    }

    pub fn is_in_transaction(&self) -> bool {
        self.open_transaction().is_some()
    }

    fn joined(&self) -> Option<Rc<Joined>> {
        self.0.joinable().0.borrow().get(&current_task()).filter(|it| it.is_in_own_fork.get()).cloned()
    }

    fn open_transaction(&self) -> Option<Rc<Transaction>> {
        self.joined()?.transaction.borrow().clone()
    }

    /// The outermost call of a task borrows and releases.
    fn join(&self, work: impl FnOnce(&Joined) -> Outcome<Value>) -> Outcome<Value> {
        if let Some(joined) = self.joined() {
            return work(&joined);
        }
        let share = |connection: &Connection| {
            let (connection, is_in_own_fork) = (with_sql(connection)?.clone(), fork::Flag::raised());
            let joined = Rc::new(Joined { connection, is_in_own_fork, transaction: None.into() });
            let (tasks, task) = (&self.0.joinable().0, current_task());
            let _inherited = tasks.borrow_mut().insert(task, Rc::clone(&joined));
            let result = work(&joined);
            tasks.borrow_mut().remove(&task);
            result
        };
        loans::with_connection(self.0, share, None)
    }
}

impl Joined {
    /// `after_commit` gets the callbacks if it commits.
    fn transact(&self, work: &Value, mode: Mode, after_commit: &mut Option<Vec<Value>>) -> Outcome<Value> {
        let begun = Begun::on(&self.connection)?;
        let ((savepoints, callbacks, loss), generation) =
            (Default::default(), Link::of(&self.connection).generation.get());
        let transaction = Rc::new(Transaction { mode, generation, savepoints, after_commit: callbacks, loss });
        let work = || {
            self.transaction.replace(Some(Rc::clone(&transaction)));
            let result = call(work, Some(begun.handle()));
            self.transaction.take();
            result.and_then(|result| transaction.refuse_if_lost().map(|()| result))
        };
        begun.run_as(mode, work, || *after_commit = Some(transaction.after_commit.take()))
    }
}

fn with_sql(connection: &Connection) -> Outcome<&NativeConnection> {
    let is_sql = |it: &&NativeConnection| Link::of(it).handle_class.get().is_some_and(|it| !std::ptr::eq(it, &REDIS));
    connection.ready_made().filter(is_sql).ok_or_else(|| {
        let class = connection.class();
        POOL_EXCEPTION
            .throw(format_args!("Database needs a pool of PdoConnection or MysqliConnection, and not of {class}."))
    })
}

fn call(callback: &Value, handle: Option<&Object>) -> Outcome<Value> {
    call_from(&ABSTRACT_POOL_BY_NAME, callback, handle.map(Value::from).as_slice())
}

//! A transaction inside another.

use super::{Transaction, call};
use crate::connection::NativeConnection;
use crate::connection::link::Link;
use crate::drivers::errors::{forgive, unmasked};
use crate::drivers::transaction::Mode;
use crate::exceptions::POOL_EXCEPTION;
use crate::pool::ready_made::transaction::Begun;
use crate::zend::declare::THROWABLE;
use crate::zend::{Outcome, Value, discard, finally, pending_exception, rethrow};

impl Transaction {
    pub(super) fn nest(&self, connection: &NativeConnection, work: &Value, mode: Mode) -> Outcome<Value> {
        self.refuse_other_mode(mode)?;
        let begun = Begun::on(connection)?;
        if Link::of(connection).generation.get() != self.generation {
            self.loss.borrow_mut().get_or_insert_default();
        }
        self.refuse_if_lost()?;
        let (name, callbacks) =
            (format!("windwalker_pool_{}", self.savepoints.get()), self.after_commit.borrow().len());
        let exec = |verb| begun.sql().exec(begun.handle(), &format!("{verb} {name}")).map_err(unmasked);
        exec("SAVEPOINT")?;
        self.savepoints.update(|count| count + 1);
        let result = call(work, Some(begun.handle())).and_then(|result| begun.accept(result));
        self.savepoints.update(|count| count - 1);
        let released =
            result.and_then(|it| self.refuse_if_lost().and_then(|()| exec("RELEASE SAVEPOINT")).map(|()| it));
        if released.is_ok() {
            return released;
        }
        let forgotten = self.after_commit.borrow_mut().split_off(callbacks);
        let cause = pending_exception().filter(|exception| exception.is_a(&THROWABLE));
        let undo = || {
            if !begun.is_ours() || self.loss.borrow().is_some() {
                return Ok(());
            }
            // Unless this works, the outer work must not commit.
            self.loss.replace(Some(cause));
            if forgive(begun.sql().roll_back_to(begun.handle(), &name))? {
                return discard(self.loss.take());
            }
            // What the outer work goes on to write would otherwise be committed statement by statement.
            forgive(begun.sql().roll_back(begun.handle()).and_then(|_| begun.sql().begin(begun.handle()))).map(drop)
        };
        finally(finally(released, undo), || discard(forgotten))
    }

    fn refuse_other_mode(&self, mode: Mode) -> Outcome {
        let wish = match mode {
            Mode { isolation: Some(_), .. } if mode.isolation != self.mode.isolation => "an isolation",
            Mode { is_read_only: true, .. } if !self.mode.is_read_only => "readOnly",
            _ => return Ok(()),
        };
        Err(POOL_EXCEPTION.throw(format_args!(
            "An inner transaction cannot ask for {wish} that the outermost did not ask for. Pass it to the outermost."
        )))
    }

    pub(super) fn refuse_if_lost(&self) -> Outcome {
        let Some(cause) = self.loss.borrow().clone() else { return Ok(()) };
        let message = "transaction() cannot commit: the whole transaction was rolled back when an inner one failed.";
        Err(rethrow(POOL_EXCEPTION.construct(&[message.into(), 0.into(), cause.into()])?))
    }
}

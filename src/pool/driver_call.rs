//! `driverTimeout`: a driver call runs in a task of its own, and its caller waits for that task.
//!
//! A driver is never cancelled in mid-protocol. When the caller gives up, the call goes on, and keeps
//! its slot until it ends.

use super::Pool;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::engine::{Key, NEVER, Nanos, Refusal, Verdict, Want, deadline_after};
use crate::exceptions::{catch_error, is_cancellation, refuse, report_uncaught};
use crate::options::DRIVER_TIMEOUT;
use crate::os::clock;
use crate::peers::{SWOOLE_EXIT, SWOOLE_TIME_LIMIT};
use crate::runtime::coroutine::was_cancelled;
use crate::stack::{self, NativeStack};
use crate::zend::{Callback, Object, Outcome, Thrown, Value, catch, discard, finally, request, rethrow};

pub enum CallEnd<T> {
    InTime(Outcome<T>),
    /// The call goes on without its caller, who may have been cancelled. It is overdue from `due` on.
    Left {
        waited: Outcome,
        due: Nanos,
    },
}

/// What the caller and the task know of each other.
struct TimedCall<T> {
    result: RefCell<Option<Result<T, Object>>>,
    waiter: Cell<Option<Key>>,
    has_ended: Cell<bool>,
    is_left: Cell<bool>,
}

pub fn has_timeout(pool: &Pool) -> Outcome<bool> {
    Ok(pool.options()?.number(&DRIVER_TIMEOUT)? > 0.0)
}

/// Runs `work` on `subject`, and waits for it until `driverTimeout` or `limit`. If the caller has left by its
/// end, `late` gets the outcome, in the call's own task, and is told whether the call was overdue.
pub fn run<S: Clone + 'static, T: 'static>(
    pool: &Pool,
    subject: &S,
    limit: Nanos,
    work: impl Fn(&Pool, &S) -> Outcome<T> + 'static,
    late: impl Fn(&Pool, &S, Outcome<T>, bool) -> Outcome + 'static,
) -> CallEnd<T> {
    let (queue, task, due) = match background(pool, limit) {
        Ok(Some(found)) => found,
        Ok(None) => return CallEnd::InTime(work(pool, subject)),
        Err(thrown) => return CallEnd::InTime(Err(thrown.after(|| work(pool, subject).map(drop)))),
    };
    let call =
        Rc::new(TimedCall { result: None.into(), waiter: None.into(), has_ended: false.into(), is_left: false.into() });
    let job = Rc::new(Cell::new(Some((subject.clone(), work))));
    let (shared, shared_job, waker) = (Rc::clone(&call), Rc::clone(&job), queue.clone());
    let run = move |pool: &Pool| {
        let Some((subject, work)) = shared_job.take() else { return Ok(()) };
        let outcome = work(pool, &subject);
        if shared.is_left.get() {
            let finished = late(pool, &subject, outcome, due != NEVER && clock::monotonic() >= due);
            // This may be the last to hold the connection, whose destructor may throw too.
            return finally(finished, || discard(subject)).or_else(|thrown| log_late_error(pool, thrown));
        }
        let stored = shared.store(outcome);
        finally(stored, || shared.waiter.get().map_or(Ok(()), |waiter| stack::wake(&waker, waiter, Verdict::Granted)))
    };
    let own_task = Callback::on(pool, move |pool| report_uncaught(run(pool)));
    let waited = match own_task.and_then(|own_task| stack::spawn(&queue, own_task.not_in_child())) {
        Ok(false) => {
            let done = job.take().map(|(subject, work)| work(pool, &subject));
            return CallEnd::InTime(done.unwrap_or_else(|| Err(refuse(Refusal::Cancelled))));
        }
        Ok(true) if call.has_ended.get() => Ok(Verdict::Granted),
        Ok(true) => stack::wait(&queue, &task, Want::Signal, due.min(limit), |waiter| {
            call.waiter.set(Some(waiter));
            Ok(())
        }),
        Err(thrown) => Err(thrown),
    };
    let waited =
        waited.and_then(|verdict| if verdict == Verdict::Cancelled { Err(refuse(Refusal::Cancelled)) } else { Ok(()) });
    if !call.has_ended.get() {
        call.is_left.set(true);
        return CallEnd::Left { waited, due };
    }
    call.take_result(waited)
}

/// The queue, the caller's task, and when the call is overdue. `None` where there is no time-out, or no way to wait.
fn background(pool: &Pool, limit: Nanos) -> Outcome<Option<(NativeStack, Value, Nanos)>> {
    let timeout = pool.options()?.number(&DRIVER_TIMEOUT)?;
    if (timeout <= 0.0 && (limit == NEVER || !pool.chores().is_ready_made())) || request::is_tearing_down() {
        return Ok(None);
    }
    let stack = pool.stack()?;
    let Some(queue) = stack.with_queue().filter(|queue| stack::can_suspend_here(queue)) else {
        return Ok(None);
    };
    // A scheduler may know no task outside its own Fibers.
    let task = stack::current_task(queue).or_else(|thrown| catch_error(thrown).map(|_| None))?;
    Ok(task.map(|task| (queue.clone(), task, deadline_after(timeout, clock::monotonic))))
}

/// Nobody is there to catch it.
fn log_late_error(pool: &Pool, thrown: Thrown) -> Outcome {
    pool.log_error("Error in a driver call that its caller had left", &catch_error(thrown)?)
}

impl<T> TimedCall<T> {
    /// Keeps the outcome for the caller. The cancellation of the call's own task stays in that task.
    fn store(&self, outcome: Outcome<T>) -> Outcome {
        self.has_ended.set(true);
        let result = match outcome.map_err(catch) {
            Ok(value) => Ok(value),
            // The call's own code has exited or set a time limit, which without this task would have hit the caller.
            Err(Ok(error)) if error.is_a(&SWOOLE_EXIT) || error.is_a(&SWOOLE_TIME_LIMIT) => Err(error),
            // A driver reports a plain `Coroutine::cancel()` as an error of its own.
            Err(Ok(error)) if !is_cancellation(&error) && was_cancelled() => return discard(error),
            Err(Ok(error)) if !is_cancellation(&error) => Err(error),
            Err(ending) => return Err(ending.map_or_else(|thrown| thrown, rethrow)),
        };
        let _none = self.result.replace(Some(result));
        Ok(())
    }

    fn take_result(&self, waited: Outcome) -> CallEnd<T> {
        CallEnd::InTime(waited.and_then(|()| match self.result.take() {
            Some(result) => result.map_err(rethrow),
            None => Err(refuse(Refusal::Cancelled)),
        }))
    }
}

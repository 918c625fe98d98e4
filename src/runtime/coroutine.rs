//! Coroutines, on Swoole and OpenSwoole.

use std::cell::RefCell;
use std::os::fd::RawFd;
use std::rc::Rc;

use crate::engine::{Nanos, Refusal, seconds_between};
use crate::exceptions::{refuse, report_uncaught};
use crate::os::clock;
use crate::os::socket::{PollFlags, wait_for};
use crate::peers::{CHANNEL, COROUTINE, RUNTIME, TIMER};
use crate::session::{Answer, Fault};
use crate::zend::swoole::poll_socket;
use crate::zend::{Callback, Instance, Native, Outcome, Value, call_function, catch, check, request, rethrow};

/// Swoole's timers count whole milliseconds, and would otherwise end a wait early.
pub const TIMER_GRAIN: f64 = 0.001;

#[inline(always)]
pub fn current_coroutine() -> Outcome<Option<Value>> {
    Ok(Some(COROUTINE.call_directly(c"getcid", None)?).filter(|id| id.as_int() > Some(0)))
}

pub fn is_in_coroutine() -> Outcome<bool> {
    Ok(COROUTINE.loaded().is_some() && current_coroutine()?.is_some())
}

/// Whether the running coroutine's last suspension ended in `Coroutine::cancel()`. A driver reports
/// that as an error of its own.
pub fn was_cancelled() -> bool {
    let ask = || Ok(is_in_coroutine()? && COROUTINE.call_named(c"iscanceled", &[])?.as_bool() == Some(true));
    ask().or_else(|thrown| catch(thrown).map(|_| false)).unwrap_or(true)
}

/// Lets other coroutines run if this is one, and otherwise blocks. PHP's own `usleep()` lets signal
/// handlers and time limits act. False if the coroutine was cancelled.
pub fn sleep(seconds: f64) -> Outcome<bool> {
    if !is_in_coroutine()? {
        return call_function(c"usleep", &[((seconds * 1e6).ceil() as i64).into()]).map(|_| true);
    }
    let channel = CHANNEL.construct(&[])?;
    channel.call_named(c"pop", &[seconds.max(TIMER_GRAIN).into()]).map(|_| !was_cancelled())
}

/// False if the coroutine was cancelled.
#[inline(always)]
pub fn suspend() -> Outcome<bool> {
    Ok(COROUTINE.call_directly(c"yield", None)?.as_bool() != Some(false))
}

/// Runs that coroutine until it next yields.
#[inline(always)]
pub fn resume(id: i64) -> Outcome {
    COROUTINE.call_directly(c"resume", Some(id)).map(drop)
}

/// Runs `task` at once, in a new coroutine. False if Swoole has none to spare.
pub fn spawn(task: Callback) -> Outcome<bool> {
    Ok(COROUTINE.call_named(c"create", &[task.into_coroutine_body()?])?.as_int().is_some())
}

/// For a callback that userland may give to any event loop.
pub fn for_any_loop(callback: Callback) -> Outcome<Value> {
    if COROUTINE.loaded().is_some() { callback.into_coroutine_body() } else { Ok(callback.into_closure()) }
}

pub fn cancel_delay(timer: Value) -> Outcome {
    match timer.as_object() {
        Some(channel) if channel.is_destructed() => Ok(()),
        Some(channel) => channel.call_named(c"close", &[]).map(drop),
        None if timer.as_int().is_some() => TIMER.call_named(c"clear", &[timer]).map(drop),
        None => Ok(()),
    }
}

/// For a destructor. Swoole crashes if one suspends while it frees a coroutine's context, so `work` gets a
/// coroutine of its own. What it throws before it first suspends still comes out of this call.
pub fn without_suspending<T: Native>(
    subject: &Instance<T>,
    work: impl Fn(&Instance<T>) -> Outcome + Clone + 'static,
) -> Outcome {
    if request::is_tearing_down() || !is_in_coroutine()? {
        return work(subject);
    }
    let early_error = Rc::new(RefCell::new(None));
    let (for_caller, in_task) = (Rc::downgrade(&early_error), work.clone());
    let task = Callback::on(subject, move |subject| {
        in_task(subject).and_then(|()| check()).or_else(|thrown| match for_caller.upgrade() {
            Some(early_error) => catch(thrown).map(|error| *early_error.borrow_mut() = Some(error)),
            None => report_uncaught(Err(thrown)),
        })
    })?;
    match spawn(task)? {
        true => early_error.take().map_or(Ok(()), |error| Err(rethrow(error))),
        false => work(subject),
    }
}

/// Whether a socket that is opened now may be a hooked one, which ends the process if it is read outside a coroutine.
pub fn needs_coroutine() -> Outcome<bool> {
    Ok(is_in_coroutine()? && RUNTIME.call_named(c"gethookflags", &[])?.as_int() != Some(0))
}

/// Returns once the socket may be ready. In a coroutine others run meanwhile, and a cancellation is thrown.
///
/// `System::waitEvent()` crashes if it is cancelled in the turn in which the data comes, and `Event::add()` loses its
/// socket when Swoole is out of coroutines. Swoole's `poll()` cannot be cancelled, so a slow answer is slept for.
pub fn wait_for_socket(socket: RawFd, events: PollFlags, deadline: Nanos) -> Answer {
    const PROMPT_ANSWER: u16 = 5;
    const LONGEST_NAP: f64 = 0.1;
    let wait = || -> Outcome<bool> {
        // OpenSwoole has no such function, and its PDO blocks anyway.
        if !is_in_coroutine()? || !poll_socket(socket, events, PROMPT_ANSWER)? {
            return Ok(wait_for(&[socket], events, deadline));
        }
        let began = clock::monotonic();
        while !wait_for(&[socket], events, 0) {
            let now = clock::monotonic();
            if now >= deadline {
                return Ok(false);
            } else if !sleep((seconds_between(began, now) / 8.0).min(LONGEST_NAP))? {
                return Err(refuse(Refusal::Cancelled));
            }
        }
        Ok(true)
    };
    match wait() {
        Ok(true) => Ok(()),
        Ok(false) => Err(Fault::Silent),
        Err(_pending) => Err(Fault::Lost),
    }
}

#[derive(Clone, Copy)]
pub enum Hook {
    Sockets,
    Postgres,
}

impl Hook {
    /// What to tell the user, if a driver that needs this hook would block the other coroutines.
    pub fn find_missing(self) -> Outcome<Option<&'static str>> {
        const TCP_OR_UNIX: i64 = 0b1010;
        const PDO_PGSQL: i64 = 1 << 16;
        if !is_in_coroutine()? {
            return Ok(None);
        }
        let flags = RUNTIME.call_named(c"gethookflags", &[])?.as_int().unwrap_or_default();
        let has_driver = || Ok(call_function(c"defined", &["SWOOLE_HOOK_PDO_PGSQL".into()])?.as_bool() == Some(true));
        Ok(match self {
            Self::Sockets if flags & TCP_OR_UNIX == 0 => Some("Add SWOOLE_HOOK_TCP to Swoole's hook_flags."),
            Self::Postgres if !has_driver()? => Some("It needs a Swoole that was built with --enable-swoole-pgsql."),
            Self::Postgres if flags & PDO_PGSQL == 0 => Some("Add SWOOLE_HOOK_PDO_PGSQL to Swoole's hook_flags."),
            Self::Sockets | Self::Postgres => None,
        })
    }
}

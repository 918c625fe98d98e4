//! What may hold back a build although there is room: the breaker and the host's limit. This file tells the gatekeeper the
//! pool's live options.

mod failures;
pub mod orphans;
pub mod outage;
mod yielding;

pub use yielding::{have_others_yield, must_yield, yield_idle};

use super::Pool;
use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::engine::host::MAX_LIMIT;
use crate::engine::{Breaker, Gates, Nanos, Probe, deadline_after};
use crate::exceptions::POOL_EXCEPTION;
use crate::host::{Rules, Sizes, Stay};
use crate::options::{BREAKER_THRESHOLD, DRIVER_TIMEOUT, HOST_MAX_SIZE, HOST_WIDE, MAX_SIZE, MIN_SIZE, OUTAGE_GRACE};
use crate::stack;
use crate::zend::declare::VALUE_ERROR;
use crate::zend::{ObjectId, Outcome, request};

/// It keeps none of them alive.
#[derive(Default)]
struct HostWidePools(RefCell<BTreeSet<ObjectId>>);

pub fn join_host(pool: &Pool, folder_setting: impl FnOnce() -> Vec<u8>) -> Outcome {
    let options = pool.options()?;
    if !(options.flag(&HOST_WIDE)? || options.int(&HOST_MAX_SIZE)? > 0) || pool.gates().is_host_wide() {
        return Ok(());
    }
    let name = options.name()?;
    if name.as_bytes().is_empty() {
        return Err(VALUE_ERROR
            .throw("Pool option name must not be empty with hostWide or hostMaxSize: pools of one name act as one"));
    }
    pool.gates().join(name.as_bytes(), folder_setting(), Stay::Request).map_err(|error| POOL_EXCEPTION.throw(error))?;
    request::local::<HostWidePools>().0.borrow_mut().insert(pool.id());
    refresh(pool)
}

/// For a pool that is freed.
pub fn leave_host(pool: ObjectId) {
    request::local::<HostWidePools>().0.borrow_mut().remove(&pool);
}

/// Makes sure of the host's file, and publishes the options there.
pub fn refresh(pool: &Pool) -> Outcome {
    if !pool.gates().is_host_wide() {
        return Ok(());
    }
    let options = pool.options()?;
    let sizes =
        Sizes { host_max: options.int(&HOST_MAX_SIZE)?, max: options.int(&MAX_SIZE)?, min: options.int(&MIN_SIZE)? };
    let is_unwatched = pool.stored_stack().is_some_and(|it| it.with_queue().is_some_and(|it| !it.is_watching()));
    pool.books().refresh_host(sizes, is_unwatched);
    Ok(())
}

/// Reading the options can run PHP code, and asking the gates must not.
pub fn rules(pool: &Pool) -> Outcome<Rules> {
    refresh(pool)?;
    let options = pool.options()?;
    let threshold = options.int(&BREAKER_THRESHOLD)?;
    let host_limit = if pool.gates().is_host_wide() { options.int(&HOST_MAX_SIZE)?.min(MAX_LIMIT) } else { 0 };
    if threshold <= 0 {
        return Ok(Rules { host_limit, ..Rules::default() });
    }
    let grace = (options.number(&OUTAGE_GRACE)? * 1e9) as Nanos;
    Ok(Rules { threshold, grace, host_limit, probe_patience: deadline_after(options.number(&DRIVER_TIMEOUT)?, || 0) })
}

/// The default if the breaker is off.
pub fn ask_breaker<R: Default>(pool: &Pool, ask: impl FnOnce(Breaker, &Gates) -> R) -> Outcome<R> {
    Ok(pool.gates().ask(&rules(pool)?, None, |gates| gates.breaker.map(|it| ask(it, gates)).unwrap_or_default()))
}

pub fn is_breaker_open(pool: &Pool) -> Outcome<bool> {
    ask_breaker(pool, |breaker, _| breaker.is_open())
}

pub fn is_in_grace(pool: &Pool) -> Outcome<bool> {
    ask_breaker(pool, |_, gates| gates.is_in_grace())
}

pub fn return_probe(pool: &Pool, probe: Option<Probe>) -> Outcome {
    probe.map_or(Ok(()), |probe| ask_breaker(pool, |breaker, gates| breaker.return_probe(probe, gates.now)))
}

/// Has the event loop look after other workers' waits while the pool holds places.
pub fn watch_host(pool: &Pool) -> Outcome {
    if !pool.gates().holds_places() {
        return Ok(());
    }
    pool.stack()?.with_queue().map_or(Ok(()), stack::start_watch)?;
    refresh(pool)
}

/// The request's pools that share anything with their host.
pub fn host_wide_pools() -> impl Iterator<Item = Pool> {
    let ids = request::local::<HostWidePools>().0.borrow().clone();
    ids.into_iter().filter_map(|id| Pool::cast_owned(id.object()?))
}

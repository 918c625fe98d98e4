//! A connection that is destroyed while it is borrowed.

use crate::connection::{Connection, LEAK_PROTECT, LEAK_WARNING, LOGGER, Membership, NativeConnection, POOL, STATE};
use crate::drivers::errors::forgive;
use crate::enums::State;
use crate::logging::{Logger, local_time};
use crate::pool::Pool;
use crate::pool::any_pool::AnyPool;
use crate::pool::books::BorrowSite;
use crate::pool::leaks::{self, leak_message, may_reclaim_leaks, reclaims_leaks};
use crate::runtime::coroutine::without_suspending;
use crate::zend::declare::STD_CLASS;
use crate::zend::{Array, Callback, Outcome, Text, Value, call_function, finally, frames, request, warn};

/// A lease that is garbage along with its connection still ends the loan.
fn is_leased(native: &NativeConnection) -> bool {
    Pool::lender_of(native).is_some_and(|(pool, key)| pool.books().is_leased(key))
}

pub fn report_if_leaked(native: &NativeConnection) -> Outcome {
    let is_leaked = native.is_case(&STATE, State::Active)? && !is_leased(native) && !native.is_null(&POOL)?;
    if is_leaked && !will_be_reclaimed(native)? {
        draft_report(native)?.map_or(Ok(()), unless_script_has_ended)
    } else {
        Ok(())
    }
}

fn will_be_reclaimed(native: &NativeConnection) -> Outcome<bool> {
    Pool::lender_of(native).map_or(Ok(false), |(pool, _)| Ok(may_reclaim_leaks(&pool) && reclaims_leaks(&pool)?))
}

/// Runs after the destructor, which a subclass may have replaced.
pub fn reclaim_if_leaked(native: &NativeConnection) {
    if Pool::lender_of(native).is_some_and(|(pool, key)| may_reclaim_leaks(&pool) && !pool.books().is_leased(key)) {
        Callback::run_as_destructor(native, |native| without_suspending(native, reclaim));
    }
}

/// The report is made last, because a logger that borrows may need the slot.
fn reclaim(native: &NativeConnection) -> Outcome {
    if !will_be_reclaimed(native)? {
        return Ok(());
    }
    let mut report = None;
    let drafted = draft_report(native).map(|draft| report = draft);
    let reclaim = |(pool, key)| leaks::reclaim(&pool, Connection::of(native), key);
    let reclaimed = finally(drafted, || Pool::lender_of(native).map_or(Ok(()), reclaim));
    finally(reclaimed, || report.map_or(Ok(()), unless_script_has_ended))
}

/// What tells of the leak, if anybody is to hear of it.
fn draft_report(native: &NativeConnection) -> Outcome<Option<impl Fn() -> Outcome + use<>>> {
    if request::is_tearing_down() || native.data().is_leak_reported.replace(true) {
        return Ok(None);
    }
    let loan = Pool::lender_of(native);
    match native.data().membership.get() {
        Membership::Disowned | Membership::Dropped => return Ok(None),
        // A child may have destroyed the pool before that could notice the fork.
        Membership::Member(..) if !native.data().has_joined_here.get() => return Ok(None),
        Membership::Member(..) | Membership::None => {}
    }
    let site = loan.map(|(pool, key)| pool.books().borrow_site(key)).unwrap_or_default();
    let pool = native.referent(&POOL)?.flatten();
    let logger = match (Logger::of(native.get_or_null(&LOGGER)?), &pool) {
        (None, Some(pool)) => AnyPool::of(pool).logger()?,
        (own, _) => own,
    };
    if logger.is_none() && !(native.flag(&LEAK_WARNING)? && native.flag(&LEAK_PROTECT)?) {
        return Ok(None);
    }
    let serial = Connection::of(native).serial()?;
    let (message, pool_type) = leak_message(serial, pool.as_ref())?;
    let record = logger.map(|logger| Ok((logger, Value::from(context(native, serial, pool_type, &site)?))));
    let record = record.transpose()?;
    Ok(Some(move || match &record {
        Some((logger, context)) => logger.warning(message.to_string(), Some(context.clone())),
        None => warn(site.appended_to(&message)),
    }))
}

/// After the last shutdown function PHP destroys the global variables, and that is no leak. It looks
/// just like the end of a shutdown function's own variables. But one more shutdown function runs only
/// if their time is not over.
fn unless_script_has_ended(tell: impl Fn() -> Outcome + 'static) -> Outcome {
    let subject = STD_CLASS.construct(&[])?;
    let tell = Callback::new(&subject, move |_, _| tell())?;
    if !(request::is_shutting_down() && frames::began_in_destructor()) {
        return without_suspending(&tell, |tell| tell.call_closure(&[]).map(drop));
    }
    // The function may be disabled.
    forgive(call_function(c"register_shutdown_function", &[tell.into()]).map(drop)).map(drop)
}

fn context(native: &NativeConnection, serial: i64, pool_type: Text, site: &BorrowSite) -> Outcome<Array> {
    let connection = Connection::of(native);
    let last_time = connection.last_time()?;
    Ok(Array::of([
        ("connection_id", serial.into()),
        ("connection", native.class().name().into()),
        ("pool", pool_type.into()),
        ("last_time", last_time.into()),
        ("last_used_at", local_time(last_time)?.into()),
        ("uses", connection.uses()?.into()),
        ("borrowed_at", Value::from(site.to_list())),
    ]))
}

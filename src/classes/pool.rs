//! `PoolInterface`, `AbstractPool` and `ConnectionPool`. Each method leads into `pool`.

use super::lease::Lease;
use super::stacks::SINGLE_STACK;
use super::stats::Stats;
use super::{host, totals};
use crate::connection::Connection;
use crate::logging::Logger;
use crate::options::POOL_OPTIONS;
use crate::peers::NULL_LOGGER;
use crate::pool::borrow::{self, Borrow};
use crate::pool::forks::enter;
use crate::pool::gates::{self, orphans};
use crate::pool::members::*;
use crate::pool::queue::Wake;
use crate::pool::upkeep::{self, shutdown};
use crate::pool::{BUILDER, IS_INITIALIZED, LEAK_MAP, LOGGER, OPTIONS, PROPERTIES, Pool, PoolData, STACK, TOTAL};
use crate::pool::{hand, holds, loans, ownership, report, total};
use crate::runtime::coroutine::without_suspending;
use crate::stack::{NativeStack, Owner};
use crate::zend::declare::*;
use crate::zend::{Args, Native, Object, ObjectId, Outcome, WeakMap, call_from, own_handlers, request};
use crate::{error_log, options};

pub static POOL_INTERFACE: Class = Class {
    interfaces: &[&COUNTABLE],
    constants: &[
        ("MAX_SIZE", c"max_size"),
        ("MIN_SIZE", c"min_size"),
        ("MAX_WAIT", c"max_wait"),
        ("WAIT_TIMEOUT", c"wait_timeout"),
        ("IDLE_TIMEOUT", c"idle_timeout"),
        ("CLOSE_TIMEOUT", c"close_timeout"),
    ],
    abstract_methods: &[&INIT, &CREATE_CONNECTION, &GET_CONNECTION, &DROP_CONNECTION, &RELEASE, &GET_SERIAL, &CLOSE],
    ..class(Kind::Interface, c"Windwalker\\Pool\\PoolInterface")
};

pub static ABSTRACT_POOL: Class = Class {
    interfaces: &[&POOL_INTERFACE],
    properties: declared(&[&STACK, &IS_INITIALIZED, &LOGGER, &TOTAL, &OPTIONS, &LEAK_MAP]),
    methods: &[
        method!(CONSTRUCT, construct),
        method!(CREATE_STACK, |_: &Pool, _| SINGLE_STACK.construct(&[])),
        method!(SET_LOGGER, |pool: &Pool, args| set_logger(pool, args.object(0)).map(|()| pool.clone())),
        method!(INIT, |pool: &Pool, _| upkeep::init(enter(pool)?)),
        method!(CREATE_CONNECTION, |pool: &Pool, _| as_step(pool, Borrow::create_connection)),
        method!(DROP_CONNECTION, |pool: &Pool, args| ownership::drop_connection(enter(pool)?, connection(args))),
        method!(POP, |pool: &Pool, args| as_step(pool, |borrow| borrow.pop(args.int(0)))),
        method!(POP_PREPROCESS, |pool: &Pool, args| {
            as_step(pool, |borrow| borrow.pop_preprocess(connection(args)))
        }),
        method!(CREATE_AND_POP, |pool: &Pool, _| as_step(pool, Borrow::create_and_pop)),
        method!(GET_CONNECTION, |pool: &Pool, _| borrow::get_connection(pool)),
        method!(RELEASE, |pool: &Pool, args| hand::release(pool, connection(args), Wake::Later)),
        method!(GET_SERIAL, |pool: &Pool, _| Ok(request::next_serial(pool.class()))),
        method!(CLOSE, |pool: &Pool, _| shutdown::close(enter(pool)?)),
        method!(CLEAR_EXPIRED_AND_POP, |pool: &Pool, _| as_step(pool, Borrow::clear_expired_and_pop)),
        method!(COUNT, |pool: &Pool, _| {
            upkeep::take_back_unreported(enter(pool)?).and_then(|()| pool.store().count())
        }),
        method!(TOTAL_COUNT, |pool: &Pool, _| upkeep::catch_up(enter(pool)?).and_then(|()| total::read(pool))),
        method!(IS_REACH_MAX_USES, |pool: &Pool, args| hand::is_worn_out(pool, connection(args))),
        method!(DESTRUCT, |pool: &Pool, _| without_suspending(pool, |pool| shutdown::destruct(enter(pool)?))),
        method!(WITH_CONNECTION, |pool: &Pool, args| {
            let call = |connection: &Connection| call_from(&ABSTRACT_POOL, &args.all()[0], &[connection.into()]);
            loans::with_connection(enter(pool)?, call, Some(Lease::for_generator))
        }),
        method!(STATS, |pool: &Pool, _| {
            let (name, reading, holders) = upkeep::catch_up(enter(pool)?).and_then(|()| report::reading(pool))?;
            Stats::of(name, reading, holders)
        }),
        method!(MAINTAIN, |pool: &Pool, _| upkeep::maintain(enter(pool)?)),
        method!(RETIRE_ALL, |pool: &Pool, _| shutdown::retire_all(enter(pool)?)),
        method!(SHUTDOWN, |pool: &Pool, args| shutdown::shutdown(enter(pool)?, args.number(0).unwrap_or_default())),
    ],
    abstract_methods: &[&CREATE],
    storage: storage::<PoolData>(),
    ..class(Kind::Abstract, c"Windwalker\\Pool\\AbstractPool")
};

pub static CONNECTION_POOL: Class = Class {
    parent: Some(&ABSTRACT_POOL),
    properties: declared(&[&BUILDER]),
    methods: &[
        method!(CREATE, |pool: &Pool, _| borrow::run_builder(pool)),
        method!(SET_CONNECTION_BUILDER, |pool: &Pool, args| pool.set(&BUILDER, args.value(0))),
    ],
    ..class(Kind::Concrete, c"Windwalker\\Pool\\ConnectionPool")
};

impl Native for PoolData {
    const OVERRIDABLE: &'static [&'static Signature] = SIGNATURES;
    /// Only `ConnectionPool` has the last.
    const SLOTS: u32 = PROPERTIES.len() as u32 - 1;
    const CLONEABLE: bool = false;
    const WATCHES_DESTRUCTION: bool = true;

    own_handlers!(PoolData);

    fn created(this: &Pool) {
        this.data().start();
    }

    fn needs_destructor(this: &Pool) -> bool {
        !shutdown::has_nothing_to_close(this)
    }

    fn freed(self, id: ObjectId) {
        let books = self.into_books();
        totals::add_freed_pool(&books);
        if let Some((member, connections)) = books.close() {
            gates::leave_host(id);
            orphans::adopt(member, connections);
        }
    }
}

fn as_step<'a, T>(pool: &'a Pool, step: impl FnOnce(&mut Borrow<'a>) -> Outcome<T>) -> Outcome<T> {
    Borrow::as_step(enter(pool)?, step)
}

fn connection(args: &Args) -> &Connection {
    Connection::of(args.object(0))
}

fn construct(pool: &Pool, args: &Args) -> Outcome {
    // Options that nobody else can reach need no copy.
    let is_own = args.optional_object(0).is_some_and(|given| given.is_unshared() && given.class().is(&POOL_OPTIONS));
    pool.set(&OPTIONS, options::wrap(POOL_OPTIONS.require()?, args.value(0), !is_own)?)?;
    pool.options()?.check_ranges()?;
    let create_stack = || {
        if pool.is_stock(&CREATE_STACK) {
            SINGLE_STACK.construct(&[])
        } else {
            pool.call_for_object(&CREATE_STACK, &[])
        }
    };
    pool.set(&STACK, args.optional_object(1).cloned().map_or_else(create_stack, Ok)?)?;
    if let Some(given) = args.optional_object(2) {
        set_logger(pool, given)?;
    } else if let Some(null_logger) = NULL_LOGGER.load()? {
        pool.stand_in_for_logger(null_logger.construct(&[], None)?)?;
    }
    if pool.has_no_logger()? {
        pool.options()?.complaints().iter().for_each(|complaint| error_log::write(complaint));
    }
    pool.set(&LEAK_MAP, WeakMap::new()?)?;
    gates::join_host(pool, host::folder_setting)
}

/// Production hides deprecations, so the first logger hears what was wrong with the options too.
fn set_logger(pool: &Pool, logger: &Object) -> Outcome {
    pool.set(&LOGGER, logger)?;
    let Some((logger, options)) = Logger::of(logger.into()).zip(pool.stored_options()) else { return Ok(()) };
    options.take_complaints().into_iter().try_for_each(|complaint| logger.warning(complaint, None))
}

struct StackOwner(Pool);

pub fn as_owner(object: Object, stack: &NativeStack) -> Option<Box<dyn Owner>> {
    let pool = Pool::cast_owned(object)?;
    pool.stored_stack().is_none_or(|own| *own == **stack).then(|| Box::new(StackOwner(pool)) as _)
}

impl Owner for StackOwner {
    fn serve(&self) -> Outcome {
        holds::look_and_serve(&self.0)
    }

    fn pop(&self, timeout: Option<f64>) -> Outcome<Connection> {
        as_step(&self.0, |borrow| borrow.stand_in_for_pop(timeout))
    }

    fn holds_places(&self) -> bool {
        self.0.gates().holds_places()
    }

    fn yield_idle(&self) -> Outcome {
        gates::yield_idle(&self.0)
    }
}

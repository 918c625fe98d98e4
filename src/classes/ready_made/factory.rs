//! `pool()`: its settings, its stack and its builder.

use crate::classes::pool::CONNECTION_POOL;
use crate::classes::stacks::{FIBER_STACK, PHP_STACK, SWOOLE_STACK};
use crate::enums::Heartbeat;
use crate::options::{self as o, Setting};
use crate::peers::{CHANNEL, EVENT_LOOP};
use crate::pool::Pool;
use crate::pool::hand::READY_MADE_LIFETIME;
use crate::zend::{Args, Callback, ClassRef, Enum, Field, Object, Outcome, Value};

/// What an array of options gets for the keys that it leaves out.
fn defaults() -> [(&'static Setting, Value); 12] {
    [
        (&o::MAX_SIZE, 10.into()),
        (&o::MIN_SIZE, 0.into()),
        (&o::WAIT_TIMEOUT, 30.into()),
        (&o::MAX_LIFETIME, READY_MADE_LIFETIME.into()),
        (&o::LIFETIME_JITTER, 0.1.into()),
        (&o::HEARTBEAT, Heartbeat::Lazy.object().into()),
        (&o::PING_AFTER, 0.5.into()),
        (&o::RECLAIM_LEAKS, true.into()),
        (&o::AUTO_CONNECT, true.into()),
        (&o::BREAKER_THRESHOLD, 5.into()),
        (&o::DROP_ON_ERROR, false.into()),
        (&o::LIFO, true.into()),
    ]
}

pub fn pool(&class: &ClassRef, args: &Args) -> Outcome<Object> {
    let options = args.optional_object(1).cloned().map_or_else(|| o::over_defaults(defaults(), &args.value(1)), Ok)?;
    let stack = args.optional_object(2).cloned().map_or_else(|| stack_for_runtime(&options), Ok)?;
    let pool = CONNECTION_POOL.construct(&[options.into(), stack.into()])?;
    Pool::cast(&pool).into_iter().for_each(|pool| pool.chores().start_expiry_checks());
    // A closure would show `$open`, and what that captures, in a dump of the pool.
    let builder = Callback::new(args.object(0), move |open, _| class.construct(&[open.into()], None))?;
    pool.call_named(c"setconnectionbuilder", &[builder.into()]).map(|_| pool)
}

fn stack_for_runtime(options: &Object) -> Outcome<Object> {
    if CHANNEL.loaded().is_some() {
        SWOOLE_STACK.construct(&[Field::of(options, "maxSize").read()?])
    } else if EVENT_LOOP.load()?.is_some() {
        FIBER_STACK.construct(&[])
    } else {
        PHP_STACK.construct(&[])
    }
}

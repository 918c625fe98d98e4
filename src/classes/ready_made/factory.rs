//! `pool()`: its settings, its stack and its builder.

use std::cell::{Cell, RefCell};

use crate::classes::enums::Heartbeat;
use crate::classes::options::{self, POOL_OPTIONS};
use crate::classes::pool::{CONNECTION_POOL, Pool, READY_MADE_LIFETIME};
use crate::classes::stack::{FIBER_STACK, PHP_STACK, SWOOLE_STACK};
use crate::peers::{CHANNEL, EVENT_LOOP};
use crate::zend::declare::*;
use crate::zend::{Args, Array, ClassRef, Enum, Instance, Native, Object, Outcome, Text, Value, own_handlers, traces};

/// What an array of options gets for the keys that it leaves out.
fn defaults() -> Array {
    Array::of([
        ("maxSize", 10.into()),
        ("minSize", 0.into()),
        ("waitTimeout", 30.into()),
        ("maxLifetime", READY_MADE_LIFETIME.into()),
        ("lifetimeJitter", 0.1.into()),
        ("heartbeat", Heartbeat::Lazy.object().into()),
        ("pingAfter", 0.5.into()),
        ("reclaimLeaks", true.into()),
        ("autoConnect", true.into()),
        ("breakerThreshold", 5.into()),
        ("dropOnError", false.into()),
        ("lifo", true.into()),
    ])
}

pub fn pool(class: &ClassRef, args: &Args) -> Outcome<Object> {
    let options = args.optional_object(1).cloned().map_or_else(|| over_defaults(&args.value(1)), Ok)?;
    let stack = args.optional_object(2).cloned().map_or_else(|| stack_for_runtime(&options), Ok)?;
    let pool = CONNECTION_POOL.construct(&[options.into(), stack.into()])?;
    pool.as_native().into_iter().for_each(Pool::look_after_itself);
    let builder: Builder = BUILDER.require()?.allocate()?.into_native().expect("the class has this storage");
    builder.data().class.set(Some(*class));
    builder.data().open.replace(Some(args.object(0).clone()));
    pool.call_named(c"setconnectionbuilder", &[builder.into()]).map(|_| pool)
}

/// Of two keys that spell one option, `wrap` takes the later.
fn over_defaults(given: &Value) -> Outcome<Object> {
    given.entries().try_for_each(|(key, _)| options::refuse_if_unknown(&Text::cast(&key)?))?;
    let mut settings = Array::default();
    let defaults = Value::from(defaults());
    let is_left_out =
        |(key, _): &(Value, Value)| key.as_text().is_some_and(|key| given.entry(&key.to_string()).is_none());
    for (key, value) in defaults.entries().filter(is_left_out).chain(given.entries()) {
        settings.insert(&Text::cast(&key)?, value);
    }
    options::wrap(POOL_OPTIONS.require()?, settings.into(), false)
}

fn stack_for_runtime(options: &Object) -> Outcome<Object> {
    if CHANNEL.loaded().is_some() {
        SWOOLE_STACK.construct(&[options.field_named("maxSize").read()?])
    } else if EVENT_LOOP.load()?.is_some() {
        FIBER_STACK.construct(&[])
    } else {
        PHP_STACK.construct(&[])
    }
}

/// A closure would show `$open`, and what that captures, in a dump of the pool.
#[derive(Default)]
struct BuilderData {
    class: Cell<Option<ClassRef>>,
    open: RefCell<Option<Object>>,
}

type Builder = Instance<BuilderData>;

traces!(BuilderData { open });

impl Native for BuilderData {
    const CLONEABLE: bool = false;

    own_handlers!(BuilderData);
}

members!(SIGNATURES: Signature {
    INVOKE = public(c"__invoke", &[], OBJECT);
});

pub static BUILDER: Class = Class {
    methods: &[method!(INVOKE, |this: &Builder, _| {
        let open = this.data().open.borrow().clone();
        match this.data().class.get().zip(open) {
            Some((class, open)) => class.construct(&[open.into()], None),
            None => Err(ERROR.throw("Only pool() can make this builder")),
        }
    })],
    storage: storage::<BuilderData>(),
    ..class(Kind::Sealed, c"Windwalker\\Pool\\Internal\\Builder")
};

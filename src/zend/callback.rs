//! Rust functions that PHP can call back.

use std::cell::{Cell, RefCell};

use super::declare::{Class, Kind, MIXED, Signature, UNTYPED, VOID, class, members, method, public, storage, variadic};
use super::{Instance, Native, Object, Outcome, Thrown, Tracer, Value, own_handlers, request, sys};

type Action = fn(subject: &Object, argument: u64) -> Outcome;

#[derive(Default)]
pub struct Callback {
    action: Cell<Option<Action>>,
    subject: RefCell<Option<Object>>,
    argument: Cell<u64>,
    runs_when_dropped: Cell<bool>,
}

members!(SIGNATURES: Signature {
    INVOKE = public(c"__invoke", &[variadic(c"ignored", MIXED)], VOID);
    DESTRUCT = public(c"__destruct", &[], UNTYPED);
});

pub static CALLBACK: Class = Class {
    methods: &[
        method!(INVOKE, |this: &Instance<Callback>, _| this.data().run()),
        method!(DESTRUCT, |this: &Instance<Callback>, _| {
            let is_due = this.data().runs_when_dropped.get() && !request::is_tearing_down();
            if is_due { this.data().run() } else { Ok(()) }
        }),
    ],
    storage: storage::<Callback>(),
    ..class(Kind::Internal, c"Windwalker\\Pool\\Internal\\Callback")
};

impl Native for Callback {
    const CLONEABLE: bool = false;

    own_handlers!(Callback);

    fn trace(&self, tracer: &mut Tracer) {
        self.subject.borrow().iter().for_each(|subject| tracer.visit(subject));
    }
}

impl Callback {
    /// A `Closure` that runs `action`, and keeps `subject` alive.
    pub fn closure(action: Action, subject: &Object, argument: u64) -> Outcome<Value> {
        Self::make(action, subject, argument).map(Self::into_closure).ok_or(Thrown::PENDING)
    }

    /// A `Closure` that runs `action` even if whoever gets it throws it away uncalled.
    pub fn unfailing_closure(action: Action, subject: &Object) -> Outcome<Value> {
        let callback = Self::make(action, subject, 0).ok_or(Thrown::PENDING)?;
        callback.data().runs_when_dropped.set(true);
        Ok(Self::into_closure(callback))
    }

    fn into_closure(callback: Instance<Self>) -> Value {
        let class = callback.class();
        let function = class.find_method(&INVOKE).expect("declared above");
        let (this, mut closure) = (Value::from(callback), Value::UNDEFINED);
        // SAFETY: the function is a method of `this`, of which the closure takes its own count.
        unsafe {
            let scope = class.as_ptr();
            sys::zend_create_fake_closure(closure.as_mut_ptr(), function, scope, scope, this.as_ptr());
        }
        closure
    }

    /// Runs `action` from an object handler, where there is no native frame and an exception may be
    /// pending. It runs as a destructor, for which the engine sees to both.
    pub fn run_as_destructor(action: Action, subject: &Object, argument: u64) {
        if !request::is_tearing_down()
            && let Some(callback) = Self::make(action, subject, argument)
        {
            callback.data().runs_when_dropped.set(true);
        }
    }

    fn make(action: Action, subject: &Object, argument: u64) -> Option<Instance<Self>> {
        let mut value = Value::UNDEFINED;
        // SAFETY: the class is registered. It has no constants to evaluate, so no PHP code runs.
        unsafe { sys::object_init_ex(value.as_mut_ptr(), CALLBACK.loaded()?.as_ptr()) };
        let callback = value.into_object()?.into_native::<Self>()?;
        callback.data().action.set(Some(action));
        callback.data().subject.replace(Some(subject.clone()));
        callback.data().argument.set(argument);
        Some(callback)
    }

    fn run(&self) -> Outcome {
        self.runs_when_dropped.set(false);
        let subject = self.subject.borrow().clone();
        match self.action.get().zip(subject) {
            Some((action, subject)) => action(&subject, self.argument.get()),
            None => Ok(()),
        }
    }
}

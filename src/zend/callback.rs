//! Rust closures that PHP can call back.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use super::declare::{Class, Kind, MIXED, Signature, UNTYPED, class, members, method, public, storage, variadic};
use super::{Instance, Native, Object, Outcome, Thrown, Value, own_handlers, request, sys, traces};
use crate::os::fork;

type Action = Rc<dyn Fn(&Object, &[Value]) -> Outcome<Value>>;

#[derive(Default)]
pub struct CallbackData {
    action: RefCell<Option<Action>>,
    subject: RefCell<Option<Object>>,
    runs_when_dropped: Cell<bool>,
    is_own_process: OnceCell<fork::Flag>,
}

/// An invokable object.
pub type Callback = Instance<CallbackData>;

members!(SIGNATURES: Signature {
    INVOKE = public(c"__invoke", &[variadic(c"arguments", MIXED)], MIXED);
    DESTRUCT = public(c"__destruct", &[], UNTYPED);
});

pub static CALLBACK: Class = Class {
    methods: &[
        method!(INVOKE, |this: &Callback, args| this.perform(args.all())),
        method!(DESTRUCT, |this: &Callback, _| if request::is_tearing_down() { Ok(()) } else { this.perform_if_due() }),
    ],
    storage: storage::<CallbackData>(),
    ..class(Kind::Sealed, c"Windwalker\\Pool\\Internal\\Callback")
};

traces!(CallbackData { subject });

impl Native for CallbackData {
    const CLONEABLE: bool = false;
    const WATCHES_DESTRUCTION: bool = true;

    own_handlers!(CallbackData);

    fn needs_destructor(this: &Callback) -> bool {
        this.data().runs_when_dropped.get()
    }
}

impl Callback {
    /// A callback that keeps `subject` alive.
    pub fn on<T: Native>(subject: &Instance<T>, action: impl Fn(&Instance<T>) -> Outcome + 'static) -> Outcome<Self> {
        Self::new(subject, move |this, _| Instance::cast(this).map_or(Ok(()), &action))
    }

    /// `action` gets the subject, and the arguments of the call. The cycle collector sees the
    /// subject, and nothing that `action` captures.
    pub fn new<V: Into<Value>>(
        subject: &Object,
        action: impl Fn(&Object, &[Value]) -> Outcome<V> + 'static,
    ) -> Outcome<Self> {
        let (class, mut value) = (CALLBACK.loaded().ok_or(Thrown::PENDING)?, Value::UNDEFINED);
        // SAFETY: the class is registered. It has no constants to evaluate, so no PHP code runs.
        unsafe { sys::object_init_ex(value.as_mut_ptr(), class.as_ptr()) };
        let callback = value.into_object().and_then(Self::cast_owned).ok_or(Thrown::PENDING)?;
        callback
            .data()
            .action
            .replace(Some(Rc::new(move |subject, arguments| action(subject, arguments).map(V::into))));
        callback.data().subject.replace(Some(subject.clone()));
        Ok(callback)
    }

    /// Makes it run even if whoever gets it throws it away uncalled.
    pub fn unfailing(self) -> Self {
        self.data().runs_when_dropped.set(true);
        self
    }

    /// Makes it do nothing in a forked child, which inherits the event loop.
    pub fn not_in_child(self) -> Self {
        self.data().is_own_process.get_or_init(fork::Flag::raised);
        self
    }

    pub fn into_closure(self) -> Value {
        let class = self.class();
        let function = class.find_method(&INVOKE).expect("declared above");
        let (this, mut closure) = (Value::from(self), Value::UNDEFINED);
        // SAFETY: the function is a method of `this`, of which the closure takes its own count.
        unsafe {
            let scope = class.as_ptr();
            sys::zend_create_fake_closure(closure.as_mut_ptr(), function, scope, scope, this.as_ptr());
        }
        closure
    }

    /// Runs `action` from an object handler, where there is no native frame and an exception may be
    /// pending. It runs as a destructor, for which the engine sees to both.
    pub fn run_as_destructor<T: Native>(subject: &Instance<T>, action: impl Fn(&Instance<T>) -> Outcome + 'static) {
        if !request::is_tearing_down() {
            drop(Self::on(subject, action).map(Self::unfailing));
        }
    }

    fn perform_if_due(&self) -> Outcome {
        if self.data().runs_when_dropped.get() { self.perform(&[]).map(drop) } else { Ok(()) }
    }

    fn perform(&self, arguments: &[Value]) -> Outcome<Value> {
        let data = self.data();
        data.runs_when_dropped.set(false);
        let bound = data.action.borrow().clone().zip(data.subject.borrow().clone());
        let bound = bound.filter(|_| data.is_own_process.get().is_none_or(fork::Flag::get));
        bound.map_or(Ok(Value::NULL), |(action, subject)| action(&subject, arguments))
    }
}

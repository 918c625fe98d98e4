//! The way in from PHP to a native method.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::declare::{ERROR, Signature};
use super::sys::{self, Raw};
use super::{Args, ClassRef, Instance, Native, Object, Outcome, Value};

/// The running call. Only the engine makes one.
#[repr(transparent)]
pub struct Frame(pub(super) *mut sys::zend_execute_data);

/// Where the running call's result goes. Only the engine makes one.
#[repr(transparent)]
pub struct ReturnSlot(*mut Raw);

impl Frame {
    /// `$this`, or in a static call the class, along with the call's flags and argument count.
    pub(super) fn receiver(&self) -> Raw {
        // SAFETY: the frame is live for as long as the call runs.
        unsafe { (*self.0).This }
    }

    /// The count is our own, because not every caller keeps `$this` alive.
    pub(super) fn this(&self) -> Option<Object> {
        let this = self.receiver();
        // SAFETY: the type says that the payload is the object being called.
        (this.type_info & 0xff == sys::IS_OBJECT).then(|| unsafe { Object::share(this.payload.counted.cast()) })
    }
}

/// What a method can be called on.
pub trait Receiver: Sized {
    fn of(frame: &Frame) -> Option<Self>;
}

impl Receiver for Object {
    fn of(frame: &Frame) -> Option<Self> {
        frame.this()
    }
}

impl<T: Native> Receiver for Instance<T> {
    fn of(frame: &Frame) -> Option<Self> {
        Self::cast_owned(frame.this()?)
    }
}

impl Receiver for ClassRef {
    fn of(frame: &Frame) -> Option<Self> {
        if let Some(this) = frame.this() {
            return Some(this.class());
        }
        // SAFETY: without an object, the payload is the called class or null.
        unsafe {
            let class = frame.receiver().payload.counted;
            (!class.is_null()).then(|| Self::from_ptr(class.cast()))
        }
    }
}

/// Checks the arguments as PHP would for a userland method, runs `body`, and stores its result.
#[inline(always)]
pub fn dispatch<R: Receiver, V: Into<Value>>(
    frame: Frame,
    result: ReturnSlot,
    signature: &'static Signature,
    body: impl FnOnce(&R, &Args) -> Outcome<V>,
) {
    contain_panic(|| {
        let Some(receiver) = R::of(&frame) else {
            ERROR.throw("This method cannot be called on that object");
            return;
        };
        if let Ok(args) = Args::checked(frame, signature)
            && let Ok(value) = body(&receiver, &args)
        {
            let value = value.into().into_raw();
            // SAFETY: the slot holds null, so nothing is overwritten. Its `extra` is left alone.
            unsafe {
                (*result.0).payload = value.payload;
                (*result.0).type_info = value.type_info;
            }
        }
    });
}

/// Turns a panic into an `Error`, where PHP code is running that could catch one.
#[inline(always)]
pub(super) fn contain_panic(work: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(work)).is_err() && super::frames::is_executing() {
        ERROR.throw("windwalker_pool met an internal error. Please report it.");
    }
}

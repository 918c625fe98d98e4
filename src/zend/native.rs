//! Objects that carry Rust data.

use std::marker::PhantomData;

use derive_more::{Deref, Into};

use super::declare::{Class, Signature};
use super::sys::zend_object;
use super::{Handlers, Object, ObjectId, Outcome, Text, Trace, Value};

/// Data inside a PHP object. It is only ever shared, so what changes sits in cells.
///
/// The default value must own no memory: it is what a freed object is left with.
pub trait Native: Default + Trace + 'static {
    /// The methods that [`Instance::is_stock`] can be asked about. At most 30.
    const OVERRIDABLE: &'static [&'static Signature] = &[];
    /// How many property slots every class with this data has. Only `Plain` needs it.
    const SLOTS: u32 = 0;
    const CLONEABLE: bool = true;
    /// Whether [`Self::needs_destructor`] and [`Self::destructed`] are called.
    const WATCHES_DESTRUCTION: bool = false;
    /// Whether [`Self::check_write`] is called.
    const CHECKS_WRITES: bool = false;
    /// Whether [`Self::expose`] is called.
    const HIDES_STATE: bool = false;

    /// Write `own_handlers!(Type);` for this.
    fn handlers() -> &'static Handlers<Self>;

    /// Must not call PHP.
    fn created(_this: &Instance<Self>) {}

    /// Moves into properties whatever a clone or a serialized copy needs.
    fn expose(_this: &Instance<Self>) -> Outcome {
        Ok(())
    }

    /// Runs on a clone, before its properties are copied. Must not call PHP.
    fn cloned(&self, _original: &Self) {}

    /// Must not call PHP, except to throw.
    fn check_write(_name: &Text, _value: &Value) -> Outcome {
        Ok(())
    }

    /// Whether `__destruct` is worth its call. Must not call PHP.
    fn needs_destructor(_this: &Instance<Self>) -> bool {
        true
    }

    /// Runs after `__destruct`, whoever defines it. Must call PHP only through a `Callback`.
    fn destructed(_this: &Instance<Self>) {}

    /// Runs when the object is gone, and maybe in the middle of a cycle's being freed. No code of the
    /// application's may run: it could reach objects that are half gone.
    fn freed(self, _id: ObjectId) {}
}

macro_rules! own_handlers {
    ($native:ty) => {
        fn handlers() -> &'static $crate::zend::Handlers<Self> {
            static HANDLERS: $crate::zend::Handlers<$native> = $crate::zend::Handlers::unset();
            &HANDLERS
        }
    };
}

pub(crate) use own_handlers;

#[repr(C)]
pub(super) struct Shell<T> {
    pub data: T,
    /// A low bit for each overridable method that the class does not take from this library, a
    /// [`slot_bit`] for each slot that it lacks or hooks, and [`NOT_PLAIN`].
    pub quirks: u64,
    /// Last, because its property slots follow it.
    pub object: zend_object,
}

/// The class lacks or hooks one of the first [`Native::SLOTS`] slots.
pub(super) const NOT_PLAIN: u64 = 1 << 30;

pub(super) const MAX_SLOTS: u32 = 31;

/// The last bit stands for every later slot too, and is always set.
pub(super) fn slot_bit(position: u32) -> u64 {
    1 << (32 + position.min(MAX_SLOTS))
}

impl<T> Shell<T> {
    pub const OFFSET: usize = std::mem::offset_of!(Self, object);

    pub fn around(object: *mut zend_object) -> *mut Self {
        object.wrapping_byte_sub(Self::OFFSET).cast()
    }
}

/// An object known to carry a `T`.
#[derive(Deref, Into)]
#[into(Object, Value)]
#[repr(transparent)]
pub struct Instance<T>(#[deref] Object, #[into(skip)] PhantomData<T>);

impl<T: Native> Instance<T> {
    /// The object, if it carries a `T`.
    pub fn cast(object: &Object) -> Option<&Self> {
        // SAFETY: `Instance` is a transparent `Object`.
        std::ptr::eq(object.handlers(), T::handlers().as_ptr()).then(|| unsafe { &*std::ptr::from_ref(object).cast() })
    }

    pub fn cast_owned(object: Object) -> Option<Self> {
        Self::cast(&object).is_some().then_some(Self(object, PhantomData))
    }

    /// Makes an object of a class with this storage, without calling its constructor.
    pub fn allocate(class: &Class) -> Outcome<Self> {
        Ok(Self::cast_owned(class.require()?.allocate()?).expect("the class has this storage"))
    }

    pub fn data(&self) -> &T {
        // SAFETY: only `handlers::create` gives an object `T`'s handlers, and it makes a `Shell<T>`.
        unsafe { &(*Shell::<T>::around(self.as_ptr())).data }
    }

    pub(super) fn quirks(&self) -> u64 {
        // SAFETY: as in `data`.
        unsafe { (*Shell::<T>::around(self.as_ptr())).quirks }
    }

    /// Whether nobody overrides the method, so that its work may be done without a call.
    pub fn is_stock(&self, method: &Signature) -> bool {
        self.quirks() & 1 << method.position == 0
    }

    pub fn is_all_stock(&self) -> bool {
        self.quirks() & (NOT_PLAIN - 1) == 0
    }
}

/// An object of an interface that a class with `T` implements, and that userland can implement too.
#[derive(Deref, Into)]
#[into(Object, Value)]
#[repr(transparent)]
pub struct AnyOf<T>(#[deref] Object, #[into(skip)] PhantomData<T>);

impl<T: Native> AnyOf<T> {
    pub fn new(object: Object) -> Self {
        Self(object, PhantomData)
    }

    pub fn of(object: &Object) -> &Self {
        // SAFETY: `AnyOf` is a transparent `Object`, and promises nothing more.
        unsafe { &*std::ptr::from_ref(object).cast() }
    }

    pub fn native(&self) -> Option<&Instance<T>> {
        Instance::cast(self)
    }

    /// The native object, if it does not override the method.
    pub fn stock(&self, method: &Signature) -> Option<&Instance<T>> {
        self.native().filter(|native| native.is_stock(method))
    }
}

macro_rules! object_wrappers {
    ($($wrapper:ty),*) => {$(
        // SAFETY: the wrapper owns its object.
        unsafe impl<T> Trace for $wrapper {
            fn trace(&self, tracer: &mut super::Tracer) {
                self.0.trace(tracer);
            }
        }

        impl<T> Clone for $wrapper {
            fn clone(&self) -> Self {
                Self(self.0.clone(), PhantomData)
            }
        }

        impl<T> From<&$wrapper> for Value {
            fn from(wrapper: &$wrapper) -> Self {
                wrapper.0.clone().into()
            }
        }
    )*};
}

object_wrappers!(Instance<T>, AnyOf<T>);

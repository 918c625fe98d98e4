//! Objects that carry Rust data.

use std::marker::PhantomData;
use std::ops::Deref;

use super::declare::Signature;
use super::hint::likely;
use super::sys::zend_object;
use super::{Handlers, Object, ObjectId, Outcome, Text, Tracer, Value};

/// Data inside a PHP object. It is only ever shared, so what changes sits in cells.
///
/// The default value must own no memory: it is what a freed object is left with.
pub trait Native: Default + 'static {
    /// The methods that [`Instance::is_stock`] can be asked about. At most 32.
    const OVERRIDABLE: &'static [&'static Signature] = &[];
    /// How many property slots every class with this data has. Only [`Resolved`] needs it.
    const SLOTS: u32 = 0;
    const CLONEABLE: bool = true;
    /// Whether [`Self::destructed`] is called.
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

    /// Shows the cycle collector each object that the data holds a count of, once per count.
    fn trace(&self, _tracer: &mut Tracer) {}

    /// Runs after `__destruct`, whoever defines it. Must call PHP only through a `Callback`.
    fn destructed(_this: &Instance<Self>) {}

    /// Runs when the object is gone, and maybe in the middle of a cycle's being freed. No code of the
    /// application's may run: it could reach objects that are half gone.
    fn freed(self, _id: ObjectId) {}
}

macro_rules! own_handlers {
    ($native:ty) => {
        #[inline(always)]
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
    /// A bit for each overridable method that the class does not take from this library.
    pub overridden: u32,
    /// How many slots may be used directly: none if the class has property hooks.
    pub direct_slots: u32,
    /// Last, because its property slots follow it.
    pub object: zend_object,
}

impl<T> Shell<T> {
    pub const OFFSET: usize = std::mem::offset_of!(Self, object);

    #[inline(always)]
    pub fn around(object: *mut zend_object) -> *mut Self {
        object.wrapping_byte_sub(Self::OFFSET).cast()
    }
}

/// An object known to carry a `T`. If `DIRECT`, it is also known to have `T::SLOTS` unhooked slots.
#[repr(transparent)]
pub struct Instance<T, const DIRECT: bool = false>(Object, PhantomData<T>);

impl Object {
    #[inline(always)]
    fn carries<T: Native>(&self) -> bool {
        likely(std::ptr::eq(self.handlers(), T::handlers().as_ptr()))
    }

    #[inline(always)]
    pub fn as_native<T: Native>(&self) -> Option<&Instance<T>> {
        // SAFETY: `Instance` is a transparent `Object`.
        self.carries::<T>().then(|| unsafe { &*std::ptr::from_ref(self).cast() })
    }

    #[inline(always)]
    pub fn try_into_native<T: Native>(self) -> Result<Instance<T>, Self> {
        if self.carries::<T>() { Ok(Instance(self, PhantomData)) } else { Err(self) }
    }

    #[inline(always)]
    pub fn into_native<T: Native>(self) -> Option<Instance<T>> {
        self.try_into_native().ok()
    }
}

impl<T: Native, const DIRECT: bool> Instance<T, DIRECT> {
    #[inline(always)]
    pub fn data(&self) -> &T {
        // SAFETY: only `handlers::create` gives an object `T`'s handlers, and it makes a `Shell<T>`.
        unsafe { &(*Shell::<T>::around(self.as_ptr())).data }
    }

    #[inline(always)]
    pub(super) fn direct_slots(&self) -> u32 {
        // SAFETY: as in `data`.
        unsafe { (*Shell::<T>::around(self.as_ptr())).direct_slots }
    }

    #[inline(always)]
    fn overridden(&self) -> u32 {
        // SAFETY: as in `data`.
        unsafe { (*Shell::<T>::around(self.as_ptr())).overridden }
    }

    /// Whether nobody overrides the method, so that its work may be done without a call.
    #[inline(always)]
    pub fn is_stock(&self, method: &Signature) -> bool {
        likely(self.overridden() & 1 << method.position == 0)
    }

    #[inline(always)]
    pub fn is_all_stock(&self) -> bool {
        likely(self.overridden() == 0)
    }
}

/// An object of an interface that a class with `T` implements, and that userland can implement too.
#[repr(transparent)]
pub struct Handle<T>(Object, PhantomData<T>);

impl<T: Native> Handle<T> {
    #[inline(always)]
    pub fn new(object: Object) -> Self {
        Self(object, PhantomData)
    }

    #[inline(always)]
    pub fn of(object: &Object) -> &Self {
        // SAFETY: `Handle` is a transparent `Object`, and promises nothing more.
        unsafe { &*std::ptr::from_ref(object).cast() }
    }

    #[inline(always)]
    pub fn native(&self) -> Option<&Instance<T>> {
        self.as_native()
    }

    #[inline(always)]
    pub fn resolve(&self) -> Resolved<'_, T> {
        let direct = self.native().filter(|native| likely(native.direct_slots() >= T::SLOTS));
        Resolved { handle: self, overridden: direct.map_or(u32::MAX, Instance::overridden) }
    }

    /// The native object, if it does not override the method.
    #[inline(always)]
    pub fn stock(&self, method: &Signature) -> Option<&Instance<T>> {
        self.native().filter(|native| native.is_stock(method))
    }
}

/// A handle that has looked at its class once, for a run of [`Handle::stock`] questions.
pub struct Resolved<'a, T> {
    handle: &'a Handle<T>,
    /// Every bit is set unless the object is native, and its slots can be used directly.
    overridden: u32,
}

impl<T> Clone for Resolved<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Resolved<'_, T> {}

impl<T: Native> Resolved<'_, T> {
    #[inline(always)]
    pub fn stock(&self, method: &Signature) -> Option<&Instance<T, true>> {
        // SAFETY: a clear bit means that `resolve` saw both, and an object's class never changes.
        likely(self.overridden & 1 << method.position == 0).then(|| unsafe { &*std::ptr::from_ref(self.handle).cast() })
    }
}

impl<T> Deref for Resolved<'_, T> {
    type Target = Handle<T>;

    #[inline(always)]
    fn deref(&self) -> &Handle<T> {
        self.handle
    }
}

macro_rules! object_wrappers {
    ($([$($generics:tt)*] $wrapper:ty),*) => {$(
        impl<$($generics)*> Deref for $wrapper {
            type Target = Object;

            #[inline(always)]
            fn deref(&self) -> &Object {
                &self.0
            }
        }

        impl<$($generics)*> Clone for $wrapper {
            #[inline(always)]
            fn clone(&self) -> Self {
                Self(self.0.clone(), PhantomData)
            }
        }

        impl<$($generics)*> From<$wrapper> for Object {
            #[inline(always)]
            fn from(wrapper: $wrapper) -> Self {
                wrapper.0
            }
        }

        impl<$($generics)*> From<$wrapper> for Value {
            #[inline(always)]
            fn from(wrapper: $wrapper) -> Self {
                wrapper.0.into()
            }
        }

        impl<$($generics)*> From<&$wrapper> for Value {
            #[inline(always)]
            fn from(wrapper: &$wrapper) -> Self {
                wrapper.0.clone().into()
            }
        }
    )*};
}

object_wrappers!([T, const DIRECT: bool] Instance<T, DIRECT>, [T] Handle<T>);

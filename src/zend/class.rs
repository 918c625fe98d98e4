//! Classes at run time.

use std::ffi::CStr;
use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use super::declare::{Class, ERROR, THROWABLE};
use super::sys::{self, zend_class_entry};
use super::{Array, Object, Outcome, Text, Thrown, Value, check, request};

/// A linked class. A userland class lasts one request.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClassRef(NonNull<zend_class_entry>);

impl ClassRef {
    /// # Safety
    /// `class` is a linked class.
    #[inline]
    pub(super) unsafe fn from_ptr(class: *mut zend_class_entry) -> Self {
        // SAFETY: a class is not null.
        Self(unsafe { NonNull::new_unchecked(class) })
    }

    #[inline]
    pub(super) fn as_ptr(self) -> *mut zend_class_entry {
        self.0.as_ptr()
    }

    pub fn name(self) -> Text {
        // SAFETY: a class owns its name.
        unsafe { Text::share((*self.as_ptr()).name) }
    }

    #[inline]
    pub fn is_a(self, other: Self) -> bool {
        // SAFETY: both classes are linked.
        self == other || unsafe { sys::instanceof_function_slow(self.as_ptr(), other.as_ptr()) }
    }

    /// Whether this is that very class, and not a subclass.
    pub fn is(self, class: &Class) -> bool {
        class.loaded() == Some(self)
    }

    /// Whether its first ancestor, or the class itself, is an extension's class of this name.
    pub(super) fn extends_builtin(self, name: &str) -> bool {
        // SAFETY: a linked class has null or a linked class as its parent.
        unsafe {
            let parent = |class: &Self| NonNull::new((*class.as_ptr()).__bindgen_anon_1.parent).map(Self);
            let root = std::iter::successors(Some(self), parent).last().unwrap_or(self);
            (*root.as_ptr()).type_ as u32 == sys::ZEND_INTERNAL_CLASS && root.name().as_bytes() == name.as_bytes()
        }
    }

    pub(super) fn slot_count(self) -> usize {
        // SAFETY: the class is live.
        unsafe { (*self.as_ptr()).default_properties_count as usize }
    }

    /// Whether the class has a slot at this position, and no hook on it.
    pub(super) fn has_plain_slot(self, position: usize) -> bool {
        #[cfg(php84)]
        if position < self.slot_count() {
            // SAFETY: a class with slots has a table of as many entries, each null or live.
            let info = unsafe { (*(*self.as_ptr()).properties_info_table.add(position)).as_ref() };
            return info.is_some_and(|info| info.hooks.is_null());
        }
        position < self.slot_count()
    }

    pub(super) fn can_be_thrown(self) -> bool {
        let has_no_objects =
            sys::ZEND_ACC_INTERFACE | sys::ZEND_ACC_IMPLICIT_ABSTRACT_CLASS | sys::ZEND_ACC_EXPLICIT_ABSTRACT_CLASS;
        // SAFETY: the class is live.
        let flags = unsafe { (*self.as_ptr()).ce_flags };
        flags & has_no_objects == 0 && THROWABLE.loaded().is_some_and(|throwable| self.is_a(throwable))
    }

    /// Makes an object without calling its constructor.
    pub fn allocate(self) -> Outcome<Object> {
        check()?;
        let mut value = Value::UNDEFINED;
        // SAFETY: the engine stores a new object, or else null and throws.
        unsafe { sys::object_init_ex(value.as_mut_ptr(), self.as_ptr()) };
        value.into_object().ok_or(Thrown::PENDING)
    }

    /// PHP's `new`.
    pub fn construct(self, arguments: &[Value], named: Option<&Array>) -> Outcome<Object> {
        let object = self.allocate()?;
        // SAFETY: the class is live.
        let constructor = unsafe { (*self.as_ptr()).constructor };
        if !constructor.is_null() {
            // SAFETY: the function is a method of this object's class.
            unsafe { super::call::invoke(constructor, Some(&object), self, arguments, named) }?;
        }
        Ok(object)
    }

    pub fn has_constructor_parameter(self, wanted: &Text) -> bool {
        // SAFETY: a function has `num_args` entries of argument info. Those of a userland function
        // are named by PHP strings, and those of an internal one by C strings.
        unsafe {
            let Some(constructor) = (*self.as_ptr()).constructor.as_ref() else {
                return false;
            };
            (0..constructor.common.num_args as usize).any(|index| {
                if u32::from(constructor.type_) == sys::ZEND_INTERNAL_FUNCTION {
                    CStr::from_ptr((*constructor.internal_function.arg_info.add(index)).name).to_bytes()
                        == wanted.as_bytes()
                } else {
                    Text::share((*constructor.op_array.arg_info.add(index)).name).as_bytes() == wanted.as_bytes()
                }
            })
        }
    }
}

impl fmt::Display for ClassRef {
    /// The name of an anonymous class ends at its NUL, as in PHP's messages.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name = self.name().to_string();
        formatter.write_str(name.split('\0').next().unwrap_or_default())
    }
}

impl Class {
    /// The class, if it exists by now. No autoloader runs.
    #[inline]
    pub fn loaded(&self) -> Option<ClassRef> {
        match NonNull::new(self.link.entry.load(Relaxed)) {
            Some(entry) => Some(ClassRef(entry)),
            None => self.remembered(),
        }
    }

    /// For a class that start-up has found or made.
    pub(super) fn is_class_of(&self, object: &Object) -> bool {
        self.link.entry.load(Relaxed) == object.class().as_ptr()
    }

    /// The class, if it exists or an autoloader has it.
    pub fn load(&self) -> Outcome<Option<ClassRef>> {
        check()?;
        let class = self.loaded().or_else(|| self.look_up(0));
        check().map(|()| class)
    }

    #[inline]
    pub fn require(&self) -> Outcome<ClassRef> {
        check()?;
        self.loaded().map_or_else(|| self.autoload(), Ok)
    }

    #[cold]
    fn autoload(&self) -> Outcome<ClassRef> {
        self.load()?.ok_or_else(|| ERROR.throw(format_args!("Class \"{}\" not found", self.name())))
    }

    pub fn construct(&self, arguments: &[Value]) -> Outcome<Object> {
        self.require()?.construct(arguments, None)
    }

    #[inline]
    fn remembered(&self) -> Option<ClassRef> {
        let find = || self.look_up(sys::ZEND_FETCH_CLASS_NO_AUTOLOAD).map(|class| class.0);
        request::state().memo.get(self, std::ptr::null::<()>(), find).map(ClassRef)
    }

    fn look_up(&self, flags: u32) -> Option<ClassRef> {
        let (name, key) = (self.link.name.get(), self.link.key.get());
        // SAFETY: both strings are permanent, and the engine returns only linked classes.
        NonNull::new(unsafe { sys::zend_lookup_class_ex(name, key, flags) }).map(ClassRef)
    }
}

//! Tables that describe classes, for [`super::register`] to hand to PHP.

use std::borrow::Cow;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::atomic::AtomicPtr;

use derive_more::Deref;

use super::sys;
pub use super::text::Interned;
use super::{Frame, Native, ReturnSlot};

#[derive(Clone, Copy)]
pub struct Type {
    pub(super) mask: u32,
    pub(super) class: Option<&'static Class>,
}

pub const UNTYPED: Type = Type::plain(0);
pub const NULL: Type = Type::plain(1 << sys::IS_NULL);
pub const BOOL: Type = Type::plain(sys::MAY_BE_BOOL);
pub const INT: Type = Type::plain(1 << sys::IS_LONG);
pub const FLOAT: Type = Type::plain(1 << sys::IS_DOUBLE);
pub const NUMBER: Type = INT.or(FLOAT);
pub const STRING: Type = Type::plain(1 << sys::IS_STRING);
pub const ARRAY: Type = Type::plain(1 << sys::IS_ARRAY);
pub const OBJECT: Type = Type::plain(1 << sys::IS_OBJECT);
pub const CALLABLE: Type = Type::plain(1 << sys::IS_CALLABLE);
pub const MIXED: Type = Type::plain(sys::MAY_BE_ANY);
pub const VOID: Type = Type::plain(1 << sys::IS_VOID);
pub const STATIC: Type = Type::plain(1 << 15);

pub const fn instance_of(class: &'static Class) -> Type {
    Type { mask: 0, class: Some(class) }
}

impl Type {
    const fn plain(mask: u32) -> Self {
        Self { mask, class: None }
    }

    /// A union. Only the left side may name a class.
    pub const fn or(mut self, other: Self) -> Self {
        assert!(other.class.is_none());
        self.mask |= other.mask;
        self
    }
}

#[derive(Clone, Copy)]
pub struct Param {
    pub(super) name: &'static CStr,
    pub(super) accepts: Type,
    /// Unset if it is required.
    pub(super) default: Initial,
    pub(super) is_variadic: bool,
    pub(super) is_sensitive: bool,
}

pub const fn param(name: &'static CStr, accepts: Type) -> Param {
    Param { name, accepts, default: Initial::Unset, is_variadic: false, is_sensitive: false }
}

/// A parameter with `#[SensitiveParameter]`, which traces do not show.
pub const fn sensitive(name: &'static CStr, accepts: Type) -> Param {
    Param { is_sensitive: true, ..param(name, accepts) }
}

pub const fn optional(name: &'static CStr, accepts: Type, default: &'static CStr) -> Param {
    Param { default: Initial::Source(default), ..param(name, accepts) }
}

pub const fn variadic(name: &'static CStr, accepts: Type) -> Param {
    Param { is_variadic: true, ..param(name, accepts) }
}

static NO_KEY: Interned = Interned::unset();

pub struct Signature {
    pub(super) name: &'static CStr,
    pub(super) params: &'static [Param],
    pub(super) returns: Type,
    pub(super) flags: u32,
    /// Its bit in the set of methods that a class overrides.
    pub(super) position: u32,
    pub(super) key: &'static Interned,
}

pub const fn public(name: &'static CStr, params: &'static [Param], returns: Type) -> Signature {
    Signature { name, params, returns, flags: sys::ZEND_ACC_PUBLIC, position: 0, key: &NO_KEY }
}

pub const fn protected(name: &'static CStr, params: &'static [Param], returns: Type) -> Signature {
    Signature { flags: sys::ZEND_ACC_PROTECTED, ..public(name, params, returns) }
}

pub const fn private(name: &'static CStr, params: &'static [Param], returns: Type) -> Signature {
    Signature { flags: sys::ZEND_ACC_PRIVATE, ..public(name, params, returns) }
}

impl Signature {
    pub const fn on_class(mut self) -> Self {
        self.flags |= sys::ZEND_ACC_STATIC;
        self
    }

    pub const fn by_reference(mut self) -> Self {
        self.flags |= sys::ZEND_ACC_RETURN_REFERENCE;
        self
    }

    /// A subclass that declares another return type gets a deprecation, not a fatal error.
    pub const fn tentative(mut self) -> Self {
        self.returns.mask |= sys::_ZEND_IS_TENTATIVE_BIT;
        self
    }

    pub const fn numbered(mut self, position: u32, key: &'static Interned) -> Self {
        (self.position, self.key) = (position, key);
        self
    }

    pub(super) fn required(&self) -> usize {
        let is_required = |param: &&Param| matches!(param.default, Initial::Unset) && !param.is_variadic;
        self.params.iter().filter(is_required).count()
    }
}

pub type Body = extern "C" fn(Frame, ReturnSlot);

pub struct Method {
    pub signature: &'static Signature,
    pub body: Body,
}

#[derive(Clone, Copy)]
pub enum Initial {
    Unset,
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    EmptyString,
    /// A PHP expression. A property is left unset, for [`Native::created`] to fill in.
    Source(&'static CStr),
}

#[derive(Clone, Copy)]
pub enum Access {
    Public,
    /// `protected(set)` where PHP has it, and public before.
    ProtectedSet,
    Protected,
    Readonly,
    Private,
}

pub struct Property {
    pub name: &'static CStr,
    pub access: Access,
    pub holds: Type,
    pub initial: Initial,
    /// Its slot in the object. Start-up checks that PHP agrees.
    pub(super) position: u32,
    pub(super) key: &'static Interned,
}

pub const fn property(access: Access, name: &'static CStr, holds: Type, initial: Initial) -> Property {
    Property { name, access, holds, initial, position: 0, key: &NO_KEY }
}

impl Property {
    pub const fn numbered(mut self, position: u32, key: &'static Interned) -> Self {
        (self.position, self.key) = (position, key);
        self
    }
}

/// A property of the objects that carry a `T`. Any other has something else in that slot.
#[derive(Deref)]
#[repr(transparent)]
pub struct PropertyOf<T>(#[deref] Property, PhantomData<fn(T)>);

impl<T> PropertyOf<T> {
    pub const fn new(property: Property) -> Self {
        Self(property, PhantomData)
    }
}

/// The parameters of a constructor that sets these properties, and has their defaults.
pub const fn promoted<T, const N: usize>(properties: &[&PropertyOf<T>]) -> [Param; N] {
    let (mut params, mut index) = ([param(c"", UNTYPED); N], 0);
    while index < N {
        let Property { name, holds, initial, .. } = properties[index].0;
        params[index] = Param { default: initial, ..param(name, holds) };
        index += 1;
    }
    params
}

/// For [`Class::properties`].
pub const fn declared<T>(properties: &'static [&'static PropertyOf<T>]) -> &'static [&'static Property] {
    // SAFETY: `PropertyOf` is a transparent `Property`.
    unsafe { std::slice::from_raw_parts(properties.as_ptr().cast(), properties.len()) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Concrete,
    Abstract,
    /// Concrete, and without dynamic properties.
    Record,
    /// Holds what cannot be serialized.
    Transient,
    /// Final, without dynamic properties, and not to be serialized.
    Sealed,
    Interface,
    Enum,
    /// Part of PHP.
    Builtin,
    /// Comes from userland or another extension, so it may be missing.
    Optional,
}

pub struct Class {
    pub name: &'static CStr,
    pub kind: Kind,
    pub parent: Option<&'static Class>,
    pub interfaces: &'static [&'static Class],
    pub constants: &'static [(&'static str, &'static CStr)],
    pub cases: &'static [&'static CStr],
    pub properties: &'static [&'static Property],
    pub methods: &'static [Method],
    pub abstract_methods: &'static [&'static Signature],
    /// Gives the objects of this class, and of its subclasses, Rust data.
    pub storage: Option<Storage>,
    pub link: Resolved,
}

#[derive(Clone, Copy)]
pub struct Storage(pub(super) unsafe fn(*mut sys::zend_class_entry));

pub const fn storage<T: Native>() -> Option<Storage> {
    assert!(T::SLOTS <= super::native::MAX_SLOTS, "each slot needs a bit in the quirks");
    Some(Storage(super::handlers::install::<T>))
}

/// What start-up finds out about a class.
pub struct Resolved {
    pub(super) entry: AtomicPtr<sys::zend_class_entry>,
    pub(super) name: Interned,
    pub(super) key: Interned,
}

pub const fn class(kind: Kind, name: &'static CStr) -> Class {
    Class {
        name,
        kind,
        parent: None,
        interfaces: &[],
        constants: &[],
        cases: &[],
        properties: &[],
        methods: &[],
        abstract_methods: &[],
        storage: None,
        link: Resolved { entry: AtomicPtr::new(std::ptr::null_mut()), name: Interned::unset(), key: Interned::unset() },
    }
}

impl Class {
    pub fn name(&self) -> Cow<'static, str> {
        self.name.to_string_lossy()
    }
}

/// Declares classes that others define, and `$list`, which holds them all.
macro_rules! known_classes {
    ($list:ident: $kind:ident { $($id:ident = $name:literal;)* }) => {
        $(pub static $id: $crate::zend::declare::Class =
            $crate::zend::declare::class($crate::zend::declare::Kind::$kind, $name);)*
        pub static $list: &[&$crate::zend::declare::Class] = &[$(&$id),*];
    };
}

/// Declares signatures or properties, numbered in order, and `$list`, which holds them all.
macro_rules! members {
    ($list:ident: PropertyOf<$data:ty> $members:tt) => {
        members!($list: PropertyOf<$data>, PropertyOf::new, $members);
    };
    ($list:ident: Signature $members:tt) => {
        members!($list: Signature, std::convert::identity, $members);
    };
    ($list:ident: $kind:ty, $wrap:path, { $($id:ident = $member:expr;)* }) => {
        $(pub static $id: $kind = {
            static INTERNED_NAME: $crate::zend::declare::Interned = $crate::zend::declare::Interned::unset();
            $wrap($member.numbered($list::$id as u32, &INTERNED_NAME))
        };)*
        #[allow(dead_code)]
        pub static $list: &[&$kind] = &[$(&$id),*];
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum $list { $($id),* }
    };
}

/// Gives a signature its body: a closure over the receiver and the checked arguments.
macro_rules! method {
    ($signature:path, $body:expr) => {{
        extern "C" fn entry(frame: $crate::zend::Frame, result: $crate::zend::ReturnSlot) {
            $crate::zend::dispatch(frame, result, &$signature, $body);
        }
        $crate::zend::declare::Method { signature: &$signature, body: entry }
    }};
}

pub(crate) use {known_classes, members, method};

known_classes!(BUILTINS: Builtin {
    ARRAY_ACCESS = c"ArrayAccess";
    CLOSURE = c"Closure";
    COUNTABLE = c"Countable";
    ERROR = c"Error";
    FIBER = c"Fiber";
    GENERATOR = c"Generator";
    EXCEPTION = c"Exception";
    JSON_SERIALIZABLE = c"JsonSerializable";
    LOGIC_EXCEPTION = c"LogicException";
    RUNTIME_EXCEPTION = c"RuntimeException";
    SPL_STACK = c"SplStack";
    STD_CLASS = c"stdClass";
    THROWABLE = c"Throwable";
    TRAVERSABLE = c"Traversable";
    TYPE_ERROR = c"TypeError";
    ARGUMENT_COUNT_ERROR = c"ArgumentCountError";
    VALUE_ERROR = c"ValueError";
    WEAK_MAP = c"WeakMap";
    WEAK_REFERENCE = c"WeakReference";
});

//! Hands the tables of [`super::declare`] to PHP at start-up.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::Value;
use super::declare::{Access, Body, Class, Initial, Kind, Property, Signature, Type};
use super::sys::{self, zend_class_entry};
use super::text::intern;

/// PHP points into the method tables for good. Listing them shows leak checkers that it is meant.
static TABLES: Mutex<Vec<AtomicPtr<()>>> = Mutex::new(Vec::new());

fn keep_forever<T>(table: Vec<T>) -> *mut T {
    let table = table.leak().as_mut_ptr();
    TABLES.lock().push(AtomicPtr::new(table.cast()));
    table
}

/// # Safety
/// The module is starting up.
pub(super) unsafe fn register(class: &'static Class) -> Result<()> {
    let name = class.name.to_bytes();
    // SAFETY: start-up is single-threaded, and the time to make permanent strings and classes.
    unsafe {
        class.link.name.set(name);
        class.link.key.set(&name.to_ascii_lowercase());
        let entry = match class.kind {
            Kind::Optional => return Ok(()),
            Kind::Builtin => {
                let classes = (*ext_php_rs::ffi::ext_php_rs_compiler_globals()).class_table.cast();
                sys::find_pointer(classes, class.link.key.get()).context("PHP lacks it")?
            }
            Kind::Enum => define_enum(class),
            _ => define_class(class)?,
        };
        class.link.entry.store(entry, Relaxed);
    }
    Ok(())
}

fn entry_of(class: &Class) -> Result<*mut zend_class_entry> {
    let entry = class.link.entry.load(Relaxed);
    ensure!(!entry.is_null(), "{} must come first", class.name());
    Ok(entry)
}

unsafe fn define_enum(class: &Class) -> *mut zend_class_entry {
    // SAFETY: called at start-up, with static names. `IS_UNDEF` asks for a pure enum.
    unsafe {
        let unbacked = sys::IS_UNDEF as u8;
        let entry = sys::zend_register_internal_enum(class.name.as_ptr(), unbacked, ptr::null());
        (*entry).ce_flags |= sys::ZEND_ACC_FINAL;
        for case in class.cases {
            sys::zend_enum_add_case(entry, intern(case.to_bytes()), ptr::null_mut());
        }
        entry
    }
}

unsafe fn define_class(class: &Class) -> Result<*mut zend_class_entry> {
    // SAFETY: called at start-up. A zeroed entry with a name and methods is what `INIT_CLASS_ENTRY`
    // makes, a zeroed function entry ends the list, and the engine copies the template.
    unsafe {
        let with_bodies = class.methods.iter().map(|method| function_entry(method.signature, Some(method.body)));
        let without = class.abstract_methods.iter().map(|signature| function_entry(signature, None));
        let methods: Vec<_> = with_bodies.chain(without).chain([std::mem::zeroed()]).collect();
        let mut template: zend_class_entry = std::mem::zeroed();
        template.name = class.link.name.get();
        template.info.internal.builtin_functions = keep_forever(methods);

        let parent = class.parent.map_or(Ok(ptr::null_mut()), entry_of)?;
        let entry = match class.kind {
            Kind::Interface => sys::zend_register_internal_interface(&raw mut template),
            _ => sys::zend_register_internal_class_ex(&raw mut template, parent),
        };
        (*entry).ce_flags |= class_flags(class.kind);
        for method in class.methods {
            mark_sensitive_params(entry, method.signature)?;
        }
        for interface in class.interfaces {
            sys::zend_do_implement_interface(entry, entry_of(interface)?);
        }
        for (name, value) in class.constants {
            let mut value = Value::from_counted(sys::IS_STRING, intern(value.to_bytes()));
            let (name, access) = (intern(name.as_bytes()), sys::ZEND_ACC_PUBLIC as i32);
            sys::zend_declare_class_constant_ex(entry, name, value.as_mut_ptr(), access, ptr::null_mut());
        }
        for property in class.properties {
            define_property(entry, property)?;
        }
        if let Some(storage) = class.storage {
            storage.0(entry);
        }
        Ok(entry)
    }
}

unsafe fn mark_sensitive_params(entry: *mut zend_class_entry, signature: &Signature) -> Result<()> {
    for (position, _) in (1..).zip(signature.params).filter(|(_, param)| param.is_sensitive) {
        // SAFETY: called at start-up, for a method of this class. As `zend_add_parameter_attribute`.
        unsafe {
            let method =
                sys::find_pointer::<sys::zend_function>(&raw const (*entry).function_table, signature.key.get());
            let attributes = &raw mut (*method.context("a method is missing")?).common.attributes;
            let name = intern(b"SensitiveParameter");
            sys::zend_add_attribute(attributes, name, 0, sys::ZEND_ATTRIBUTE_PERSISTENT, position, 0);
        }
    }
    Ok(())
}

fn class_flags(kind: Kind) -> u32 {
    match kind {
        Kind::Abstract => sys::ZEND_ACC_EXPLICIT_ABSTRACT_CLASS,
        Kind::Record => sys::ZEND_ACC_NO_DYNAMIC_PROPERTIES,
        Kind::Transient => sys::ZEND_ACC_NOT_SERIALIZABLE,
        Kind::Sealed => sys::ZEND_ACC_FINAL | class_flags(Kind::Record) | class_flags(Kind::Transient),
        _ => 0,
    }
}

unsafe fn define_property(entry: *mut zend_class_entry, property: &Property) -> Result<()> {
    let flags = match property.access {
        Access::Public => sys::ZEND_ACC_PUBLIC,
        Access::ProtectedSet => sys::ZEND_ACC_PUBLIC | sys::ZEND_ACC_PROTECTED_SET,
        Access::Protected => sys::ZEND_ACC_PROTECTED,
        Access::Readonly => sys::ZEND_ACC_PUBLIC | sys::ZEND_ACC_READONLY | sys::ZEND_ACC_PROTECTED_SET,
        Access::Private => sys::ZEND_ACC_PRIVATE | sys::ZEND_ACC_READONLY,
    };
    // SAFETY: called at start-up. The default is never counted, and a property's type names its
    // class by an interned string.
    let offset = unsafe {
        let mut initial = match property.initial {
            Initial::Unset | Initial::Source(_) => Value::UNDEFINED,
            Initial::Null => Value::NULL,
            Initial::Bool(flag) => flag.into(),
            Initial::Int(int) => int.into(),
            Initial::Float(float) => float.into(),
            Initial::EmptyString => Value::from_counted(sys::IS_STRING, intern(b"")),
        };
        let class = property.holds.class;
        let holds = sys::zend_type {
            ptr: class.map_or(ptr::null_mut(), |class| intern(class.name.to_bytes()).cast()),
            type_mask: property.holds.mask | class.map_or(0, |_| sys::_ZEND_TYPE_NAME_BIT),
        };
        property.key.set(property.name.to_bytes());
        let (name, initial) = (property.key.get(), initial.as_mut_ptr());
        let no_comment = ptr::null_mut();
        (*sys::zend_declare_typed_property(entry, name, initial, flags as i32, no_comment, holds)).offset
    };
    let expected =
        std::mem::offset_of!(sys::zend_object, properties_table) + property.position as usize * size_of::<Value>();
    ensure!(offset as usize == expected, "{:?} is out of order", property.name);
    Ok(())
}

unsafe fn function_entry(signature: &Signature, body: Option<Body>) -> sys::zend_function_entry {
    // SAFETY: called at start-up. The fields left zeroed are optional. `Frame` and `ReturnSlot` are
    // transparent pointers, so a body has the ABI of a handler.
    unsafe {
        signature.key.set(&signature.name.to_bytes().to_ascii_lowercase());
        let mut entry: sys::zend_function_entry = std::mem::zeroed();
        entry.fname = signature.name.as_ptr();
        entry.handler = std::mem::transmute::<Option<_>, sys::zif_handler>(body);
        entry.arg_info = keep_forever(argument_info(signature));
        entry.num_args = signature.params.len() as u32;
        entry.flags = signature.flags | body.map_or(sys::ZEND_ACC_ABSTRACT, |_| 0);
        entry
    }
}

/// The first entry describes the result, and keeps the count of required arguments in its name.
fn argument_info(signature: &Signature) -> Vec<sys::zend_internal_arg_info> {
    let by_reference = signature.flags & sys::ZEND_ACC_RETURN_REFERENCE != 0;
    let result = sys::zend_internal_arg_info {
        name: ptr::without_provenance(signature.required()),
        type_: argument_type(signature.returns, u32::from(by_reference) << sys::_ZEND_SEND_MODE_SHIFT),
        default_value: ptr::null(),
    };
    let params = signature.params.iter().map(|param| sys::zend_internal_arg_info {
        name: param.name.as_ptr(),
        type_: argument_type(param.accepts, u32::from(param.is_variadic) * sys::_ZEND_IS_VARIADIC_BIT),
        default_value: source_of(param.default),
    });
    std::iter::once(result).chain(params).collect()
}

/// As PHP source, or null if there is none.
fn source_of(default: Initial) -> *const std::ffi::c_char {
    let source = match default {
        Initial::Unset => return ptr::null(),
        Initial::Source(source) => return source.as_ptr(),
        Initial::Null => "null".into(),
        Initial::Bool(flag) => flag.to_string(),
        Initial::Int(int) => int.to_string(),
        Initial::Float(float) => format!("{float:?}"),
        Initial::EmptyString => "''".into(),
    };
    keep_forever((source + "\0").into_bytes()).cast()
}

fn argument_type(declared: Type, flags: u32) -> sys::zend_type {
    let class = declared.class;
    sys::zend_type {
        ptr: class.map_or(ptr::null_mut(), |class| class.name.as_ptr().cast_mut().cast()),
        type_mask: declared.mask | flags | class.map_or(0, |_| sys::_ZEND_TYPE_LITERAL_NAME_BIT),
    }
}

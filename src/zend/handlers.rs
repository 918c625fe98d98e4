//! The life of a native object: creation, cloning, collection and release.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};

use super::entry::contain_panic;
use super::native::{NOT_PLAIN, Shell, slot_bit};
use super::sys::{self, HashTable, Header, Raw, zend_class_entry, zend_object, zval};
use super::{ClassRef, Instance, Native, Object, ObjectId, Text, Tracer, Value, check, request};

/// The handler table of objects that carry a `T`. Its address is how they are recognised.
pub struct Handlers<T>(UnsafeCell<MaybeUninit<sys::zend_object_handlers>>, PhantomData<fn() -> T>);

// SAFETY: written only at start-up, before there is a second thread.
unsafe impl<T> Sync for Handlers<T> {}

impl<T> Handlers<T> {
    pub const fn unset() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()), PhantomData)
    }

    pub(super) fn as_ptr(&self) -> *mut sys::zend_object_handlers {
        self.0.get().cast()
    }
}

/// # Safety
/// The module is starting up, and `class` is one that it has just registered.
pub(super) unsafe fn install<T: Native>(class: *mut zend_class_entry) {
    const { assert!(align_of::<T>() <= 8, "PHP aligns its memory to eight bytes") };
    assert!(T::OVERRIDABLE.len() <= 32);
    // SAFETY: as the caller promises.
    unsafe {
        let mut handlers = ptr::read(&raw const sys::std_object_handlers);
        handlers.offset = Shell::<T>::OFFSET as c_int;
        handlers.free_obj = Some(free::<T>);
        handlers.get_gc = Some(collect::<T>);
        handlers.clone_obj = if T::CLONEABLE { Some(duplicate::<T>) } else { None };
        if T::WATCHES_DESTRUCTION {
            handlers.dtor_obj = Some(destruct::<T>);
        }
        if T::CHECKS_WRITES {
            handlers.write_property = Some(write::<T>);
        }
        if T::HIDES_STATE {
            handlers.get_properties_for = Some(properties_for::<T>);
        }
        T::handlers().as_ptr().write(handlers);
        (*class).__bindgen_anon_2.create_object = Some(create::<T>);
        #[cfg(php83)]
        {
            (*class).default_object_handlers = T::handlers().as_ptr();
        }
    }
}

/// Lends `object` to `work` without a count: the engine has one, or is freeing the object.
unsafe fn lend<T: Native>(object: *mut zend_object, work: impl FnOnce(&Instance<T>)) {
    // SAFETY: the caller passes a live object, and the count is never given up.
    let object = ManuallyDrop::new(unsafe { Object::from_owned(object) });
    contain_panic(|| work(Instance::cast(&object).expect("the object has these handlers")));
}

unsafe extern "C" fn create<T: Native>(class: *mut zend_class_entry) -> *mut zend_object {
    // SAFETY: the engine passes a linked class, and the allocation has room for the shell and the
    // class's slots. A class with no slots gets less than a whole `zend_object`, so the shell is
    // only ever touched field by field.
    unsafe {
        let mut quirks = u64::MAX;
        contain_panic(|| quirks = quirks_of::<T>(ClassRef::from_ptr(class)));

        let shell =
            ext_php_rs::ffi::ext_php_rs_zend_object_alloc(size_of::<Shell<T>>(), class.cast()).cast::<Shell<T>>();
        (&raw mut (*shell).data).write(T::default());
        (*shell).quirks = quirks;
        let object = &raw mut (*shell).object;
        sys::zend_object_std_init(object, class);
        (*object).handlers = T::handlers().as_ptr();
        sys::object_properties_init(object, class);
        lend(object, T::created);
        object
    }
}

fn quirks_of<T: Native>(class: ClassRef) -> u64 {
    const { assert!(T::OVERRIDABLE.len() <= 30, "later methods have no bit of their own") };
    let find = || {
        // SAFETY: a method lives as long as its class.
        let is_ours = |function| unsafe { super::module::owns(function) };
        let overridden = T::OVERRIDABLE.iter().filter(|method| !class.find_method(method).is_some_and(is_ours));
        let indirect = (0..32).filter(|&position| position == 31 || !class.has_plain_slot(position as usize));
        let bits = overridden.map(|method| 1 << method.position).chain(indirect.map(slot_bit));
        let bits = bits.fold(0, |all, bit| all | bit);
        let is_plain = (0..T::SLOTS).all(|position| bits & slot_bit(position) == 0);
        // The memo keeps pointers.
        NonNull::<()>::new(ptr::without_provenance_mut(if is_plain { bits } else { bits | NOT_PLAIN } as usize))
    };
    let found = request::state().memo.get(class.as_ptr(), T::handlers().as_ptr(), find);
    found.map_or(u64::MAX, |bits| bits.addr().get() as u64)
}

unsafe extern "C" fn destruct<T: Native>(object: *mut zend_object) {
    // SAFETY: the engine holds a count during this handler.
    unsafe {
        let mut is_needed = true;
        lend(object, |this| is_needed = T::needs_destructor(this));
        if is_needed {
            sys::zend_objects_destroy_object(object);
        }
        lend(object, T::destructed);
    }
}

unsafe extern "C" fn free<T: Native>(object: *mut zend_object) {
    // SAFETY: the object has `T`'s handlers. At shutdown others may still point to it, so it keeps
    // valid data. Weak references go first: older PHP clears them only after the properties, whose
    // destructors could then revive the object.
    unsafe {
        let header = object.cast::<Header>();
        if (*header).flags & sys::IS_OBJ_WEAKLY_REFERENCED != 0 {
            sys::zend_weakrefs_notify(object);
            (*header).flags &= !sys::IS_OBJ_WEAKLY_REFERENCED;
        }
        let data = ptr::replace(&raw mut (*Shell::<T>::around(object)).data, T::default());
        contain_panic(|| data.freed(ObjectId((*object).handle)));
        sys::zend_object_std_dtor(object);
    }
}

unsafe extern "C" fn duplicate<T: Native>(original: *mut zend_object) -> *mut zend_object {
    // SAFETY: both objects have `T`'s handlers and the same class. `expose` can run userland code,
    // so the original gets a count. The engine wants an object back even after a throw.
    unsafe {
        let _alive = Object::share(original);
        let copy = create::<T>((*original).ce);
        lend::<T>(original, |original| {
            if T::expose(original).is_ok() {
                (*Shell::<T>::around(copy)).data.cloned(original.data());
            }
        });
        if check().is_ok() {
            sys::zend_objects_clone_members(copy, original);
        } else {
            (*copy.cast::<Header>()).flags |= sys::IS_OBJ_DESTRUCTOR_CALLED;
        }
        copy
    }
}

unsafe extern "C" fn properties_for<T: Native>(object: *mut zend_object, purpose: u32) -> *mut HashTable {
    // SAFETY: the engine passes a live object, and checks for an exception itself.
    unsafe {
        if purpose == sys::ZEND_PROP_PURPOSE_SERIALIZE {
            lend::<T>(object, |this| drop(T::expose(this)));
        }
        sys::zend_std_get_properties_for(object, purpose)
    }
}

unsafe extern "C" fn write<T: Native>(
    object: *mut zend_object,
    name: *mut sys::zend_string,
    value: *mut zval,
    _cache: *mut *mut c_void,
) -> *mut zval {
    // SAFETY: the engine passes live values. With no cache slot filled, it comes here every time.
    unsafe {
        let mut is_allowed = false;
        // Borrowed and not counted: giving a count back can start the collector, and so run anything.
        let given = &*value.cast::<Value>();
        contain_panic(|| is_allowed = T::check_write(&Text::share(name), given).is_ok());
        if is_allowed {
            sys::zend_std_write_property(object, name, value, ptr::null_mut())
        } else {
            &raw mut (*sys::executor()).error_zval
        }
    }
}

unsafe extern "C" fn collect<T: Native>(
    object: *mut zend_object,
    table: *mut *mut zval,
    length: *mut c_int,
) -> *mut HashTable {
    // SAFETY: the standard handler fills in `table` and `length`. The buffer lasts until the next
    // `get_gc`, which is all that the collector asks.
    unsafe {
        let properties = sys::zend_std_get_gc(object, table, length);
        let mut tracer = Tracer(sys::zend_get_gc_buffer_create());
        lend::<T>(object, |this| this.data().trace(&mut tracer));
        let buffer = tracer.0;
        if (*buffer).cur != (*buffer).start {
            for index in 0..*length as usize {
                tracer.add(*(*table).cast::<Raw>().add(index));
            }
            *table = (*buffer).start.cast();
            *length = (*buffer).cur.offset_from((*buffer).start) as c_int;
        }
        properties
    }
}

//! A call's arguments. PHP does not check those of an internal method, so this does.

use super::callable::is_callable_from;
use super::declare::{ARGUMENT_COUNT_ERROR, CALLABLE, Signature, Type};
use super::error::c_string;
use super::sys::{self, Raw};
use super::{ClassRef, Frame, Object, Outcome, Text, Thrown, Value, check};

/// Arguments that fit their signature.
pub struct Args(Frame);

impl Args {
    #[inline(always)]
    pub(super) fn checked(frame: Frame, signature: &'static Signature) -> Outcome<Self> {
        let mut args = Self(frame);
        let given = args.all().len();
        let is_variadic = signature.params.last().is_some_and(|last| last.is_variadic);
        // A debug build of PHP aborts if an internal method accepts too many.
        let too_many = cfg!(php_debug) && !is_variadic && given > signature.params.len();
        if given < signature.required() || too_many {
            return Err(args.wrong_count(signature));
        }
        for (index, param) in signature.params.iter().enumerate() {
            if index >= given {
                break;
            }
            let end = if param.is_variadic { given } else { given.min(index + 1) };
            for index in index..end {
                if !param.accepts.admits(&args.all()[index]) {
                    args.coerce(index, param.accepts)?;
                }
            }
        }
        Ok(args)
    }

    #[inline]
    fn first(&self) -> *mut Raw {
        // SAFETY: the arguments start at the end of the frame, in the same allocation.
        unsafe { self.0.0.cast::<Raw>().add(sys::FIRST_ARGUMENT) }
    }

    /// The positional arguments.
    #[inline]
    pub fn all(&self) -> &[Value] {
        let count = self.0.receiver().extra as usize;
        // SAFETY: an internal call's arguments follow its frame, which owns them until it returns.
        // They are passed by value, so userland cannot reach them.
        unsafe { std::slice::from_raw_parts(self.first().cast(), count) }
    }

    /// The named arguments that a variadic parameter collected, as an array or null.
    pub fn extra_named(&self) -> Value {
        if self.0.receiver().type_info & sys::ZEND_CALL_HAS_EXTRA_NAMED_PARAMS == 0 {
            return Value::NULL;
        }
        // SAFETY: the flag says that the frame has this array, and the copy is ours.
        unsafe {
            let copy = sys::zend_array_dup((*self.0.0).extra_named_params);
            Value::from_counted(sys::IS_ARRAY_EX, copy)
        }
    }

    /// Null if it was not given.
    pub fn value(&self, index: usize) -> Value {
        self.all().get(index).cloned().into()
    }

    #[inline]
    pub fn int(&self, index: usize) -> Option<i64> {
        self.all().get(index)?.as_int()
    }

    pub fn number(&self, index: usize) -> Option<f64> {
        self.all().get(index)?.as_number()
    }

    /// False if it was not given.
    #[inline]
    pub fn flag(&self, index: usize) -> bool {
        self.all().get(index).and_then(Value::as_bool) == Some(true)
    }

    #[inline]
    pub fn optional_object(&self, index: usize) -> Option<&Object> {
        self.all().get(index)?.as_object()
    }

    #[inline]
    pub fn object(&self, index: usize) -> &Object {
        self.optional_object(index).expect("the signature requires an object")
    }

    #[cold]
    fn coerce(&mut self, index: usize, accepts: Type) -> Outcome {
        let given = self.all()[index].type_name();
        let fits = if accepts.mask == CALLABLE.mask {
            is_callable_from(self.scope(), &self.all()[index])?
        } else {
            let place = self.first().wrapping_add(index);
            // SAFETY: the index is in range, and `&mut self` says that nothing borrows the value.
            unsafe { sys::zend_verify_scalar_type_hint(accepts.mask, place, self.is_strict(), false) }
        };
        check()?;
        if fits {
            return Ok(());
        }
        let message = c_string(format_args!("must be of type {accepts}, {given} given"));
        // SAFETY: the position is an argument of the running call, and the message is data.
        unsafe { sys::zend_argument_type_error(index as u32 + 1, c"%s".as_ptr(), message.as_ptr()) };
        Err(Thrown::PENDING)
    }

    fn is_strict(&self) -> bool {
        // SAFETY: the frames below a running call are live, though one may have no function.
        unsafe {
            let caller = (*self.0.0).prev_execute_data.as_ref();
            let function = caller.and_then(|caller| caller.func.as_ref());
            function.is_some_and(|f| f.common.fn_flags & sys::ZEND_ACC_STRICT_TYPES != 0)
        }
    }

    fn scope(&self) -> ClassRef {
        // SAFETY: the running function is a method, so it has a class.
        unsafe { ClassRef::from_ptr((*(*self.0.0).func).common.scope) }
    }

    #[cold]
    fn wrong_count(&self, signature: &Signature) -> Thrown {
        let (given, required) = (self.all().len(), signature.required());
        let amount = if given < required { "few" } else { "many" };
        let bound = if required == signature.params.len() { "exactly" } else { "at least" };
        ARGUMENT_COUNT_ERROR.throw(format_args!(
            "Too {amount} arguments to function {}::{}(), {given} passed and {bound} {required} expected",
            self.scope(),
            signature.name.to_string_lossy(),
        ))
    }
}

impl Type {
    /// Whether the value fits as it is. Of callables, only closures are known to at a glance.
    #[inline]
    pub fn admits(self, value: &Value) -> bool {
        let class = match self.mask == CALLABLE.mask {
            true => Some(&super::declare::CLOSURE),
            false => self.class,
        };
        (self.mask == 0 && class.is_none())
            || self.mask & 1 << value.kind() != 0
            || class.zip(value.as_object()).is_some_and(|(class, object)| object.is_a(class))
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let class = self.class.map(|class| Text::new(class.name.to_bytes()));
        let ptr = class.as_ref().map_or(std::ptr::null_mut(), |name| name.as_ptr().cast());
        let type_mask = self.mask | if class.is_some() { sys::_ZEND_TYPE_NAME_BIT } else { 0 };
        // SAFETY: the bit says whether there is a name, which is live. The result is ours, or null if there is no type.
        let text = unsafe { Text::from_owned(sys::zend_type_to_string(sys::zend_type { ptr, type_mask })) };
        text.map_or(Ok(()), |text| text.fmt(formatter))
    }
}

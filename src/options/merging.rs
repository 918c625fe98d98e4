//! Making options from arrays, and laying one set over another.

use super::{MERGE, Options, POOL_OPTIONS, Setting, WITH_MERGE, keys, values};
use crate::peers::{DUMPABLE, RECORD_OPTIONS};
use crate::zend::declare::{TRAVERSABLE, TYPE_ERROR};
use crate::zend::{Args, Array, ClassRef, Field, Object, Outcome, Text, Value, call_function, deprecate};

/// The constructor gets the values that it has a parameter for, and the rest are merged.
pub fn wrap(class: ClassRef, given: Value, must_clone: bool) -> Outcome<Object> {
    if let Some(options) = given.as_object().filter(|object| object.class().is_a(class)) {
        return if must_clone { options.duplicate() } else { Ok(options.clone()) };
    }
    let (mut named, mut rest) = (Array::default(), None::<Array>);
    for (key, value) in to_array(given)?.entries() {
        let key = Text::cast(&key)?;
        match keys::spellings(&key).find(|name| class.has_constructor_parameter(name)) {
            Some(name) => named.insert(&name, coerce_if_known(&name, &key, value)?),
            None => rest.get_or_insert_default().insert(&key, value),
        }
    }
    let options = class.construct(&[], Some(&named))?;
    let Some(rest) = rest else { return Ok(options) };
    let merged = options.call_for_object(&MERGE, &[rest.into()])?;
    Options::cast(&merged).map_or(Ok(()), Options::clamp_sizes)?;
    Ok(merged)
}

/// Refuses an unknown key. Of two keys that spell one option, the later counts.
pub fn over_defaults<const N: usize>(defaults: [(&Setting, Value); N], given: &Value) -> Outcome<Object> {
    let options = Options::allocate(&POOL_OPTIONS)?;
    defaults.into_iter().try_for_each(|(option, value)| options.set(option, value))?;
    for (key, value) in given.entries() {
        let key = Text::cast(&key)?;
        let option = keys::meant_by(&key)?;
        options.set(option, values::coerce(option, &key, value)?)?;
    }
    options.clamp_sizes().map(|()| options.into())
}

fn coerce_if_known(name: &Text, typed: &Text, value: Value) -> Outcome<Value> {
    match keys::known(name) {
        Some(option) => values::coerce(option, typed, value),
        None => Ok(value),
    }
}

fn to_array(values: Value) -> Outcome<Value> {
    match values.as_object() {
        Some(object) if object.is_a(&DUMPABLE) => object.call_named(c"dump", &[]),
        Some(object) if object.is_a(&TRAVERSABLE) => call_function(c"iterator_to_array", &[values]),
        Some(_) => call_function(c"get_object_vars", &[values]),
        None if values.is_array() || values.is_null() => Ok(values),
        None => {
            Err(TYPE_ERROR
                .throw(format_args!("Pool options must be an array or an object, {} given", values.type_name())))
        }
    }
}

impl Options {
    pub(super) fn merge(&self, given: Value, recursive: bool, ignore_nulls: bool) -> Outcome {
        for (key, value) in to_array(given)?.entries() {
            let option = self.option(key.clone())?;
            let present = if recursive { option.read_or_null()? } else { Value::NULL };
            let is_record = |object: &&Object| object.is_a(&POOL_OPTIONS) || object.is_a(&RECORD_OPTIONS);
            if let Some(nested) = present.as_object().filter(is_record) {
                nested.call_named(c"merge", &[value, true.into(), ignore_nulls.into()])?;
            } else if present.is_array() && value.is_array() {
                option.write(call_function(c"array_replace_recursive", &[present, value])?)?;
            } else if !(ignore_nulls && value.is_null()) {
                self.assign(&option, &key, value)?;
            }
        }
        Ok(())
    }

    pub(super) fn assign(&self, option: &Field, key: &Value, value: Value) -> Outcome {
        let typed = Text::cast(key)?;
        if option.is_unexpected()? {
            let complaint = keys::complaint_about(&typed);
            self.data().complaints.borrow_mut().push(complaint.clone());
            deprecate(complaint)?;
        }
        option.write_quietly(coerce_if_known(option.name(), &typed, value)?)
    }

    /// Merges the defaults into `target`, then this object's values over them.
    pub(super) fn put_defaults_under(&self, target: &Object, args: &Args) -> Outcome<Value> {
        let (own, recursive) = (self.duplicate()?, args.flag(1));
        let merged = target.call_for_object(&MERGE, &[args.value(0), recursive.into()])?;
        merged.call(&MERGE, &[own.into(), recursive.into(), true.into()])
    }

    pub(super) fn with(&self, args: &Args) -> Outcome<Value> {
        let mut changes: Array = args.all().iter().cloned().collect();
        for (name, value) in args.extra_named().entries() {
            changes.insert(&Text::cast(&name)?, value);
        }
        self.call(&WITH_MERGE, &[changes.into()])
    }
}

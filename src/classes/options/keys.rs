//! From a key as people write it to the option that it means.

use super::{KEY, NORMALIZE_KEY, Options, POOL_OPTIONS, PROPERTIES};
use crate::zend::declare::{Property, TYPE_ERROR};
use crate::zend::{Field, Outcome, Text, Value};

pub fn known(name: &Text) -> Option<&'static Property> {
    PROPERTIES.iter().copied().find(|option| option.name.to_bytes() == name.as_bytes())
}

pub fn nearest(name: &Text) -> String {
    let name = name.to_string().to_lowercase();
    let options = PROPERTIES.iter().map(|option| option.name.to_string_lossy());
    let nearest = options.min_by_key(|option| strsim::osa_distance(&name, &option.to_lowercase()));
    nearest.unwrap_or_default().into_owned()
}

/// `max_size` and `MAX_SIZE` become `maxSize`. A key with no underscore stays as it is.
pub fn camel_case(key: Text) -> Text {
    if !key.as_bytes().contains(&b'_') {
        return key;
    }
    let mut camel = Vec::new();
    for word in key.as_bytes().split(|&byte| byte == b'_').filter(|word| !word.is_empty()) {
        let first = match camel.is_empty() {
            true => word[0].to_ascii_lowercase(),
            false => word[0].to_ascii_uppercase(),
        };
        camel.push(first);
        camel.extend(&word[1..]);
    }
    let mut names = PROPERTIES.iter().map(|option| option.name.to_bytes());
    Text::new(names.find(|name| name.eq_ignore_ascii_case(&camel)).unwrap_or(&camel))
}

impl Options {
    pub(super) fn normalize_key(&self, key: Value) -> Outcome<Value> {
        match key.as_text() {
            Some(name) if !self.named(name.clone())?.exists()? => Ok(camel_case(name.clone()).into()),
            _ => Ok(key),
        }
    }

    pub(super) fn option(&self, key: Value) -> Outcome<Field<'_>> {
        if !KEY.admits(&key) {
            let found = key.type_name();
            return Err(TYPE_ERROR.throw(format_args!("An option's name must be a string, {found} given")));
        }
        let key = match self.is_stock(&NORMALIZE_KEY) {
            true => self.normalize_key(key)?,
            false => self.call(&NORMALIZE_KEY, &[key])?,
        };
        self.named(Text::cast(&key)?)
    }

    fn named(&self, name: Text) -> Outcome<Field<'_>> {
        Ok(self.field_from(POOL_OPTIONS.require()?, name))
    }
}

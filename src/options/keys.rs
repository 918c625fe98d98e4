//! From a key as people write it to the option that it means.

use super::*;
use crate::zend::{Field, Outcome, Text, Value};

/// What other pools call a setting that means the same, in the same unit.
static SYNONYMS: [(&Setting, &[&str]); 8] = [
    (&MAX_SIZE, &["max", "size", "poolsize", "maxpoolsize", "maximumpoolsize", "maxconnections", "maxconns"]),
    (&MAX_SIZE, &["maxactive", "maxtotal", "maxopenconns", "poolmaxconns", "connectionlimit", "maxobjectnum"]),
    (&MIN_SIZE, &["min", "minpoolsize", "minconnections", "minconns", "minactive", "poolminconns", "minobjectnum"]),
    (&MAX_WAIT, &["maxwaiting", "maxwaiters", "maxwaitingclients", "queuelimit"]),
    (&WAIT_TIMEOUT, &["maxwaittime", "pooltimeout", "acquiretimeout", "checkouttimeout", "getobjecttimeout"]),
    (&IDLE_TIMEOUT, &["maxidletime", "idletime", "maxconnidletime", "connmaxidletime"]),
    (&MAX_LIFETIME, &["lifetime", "maxage", "maxconnlifetime", "connmaxlifetime", "poolrecycle"]),
    (&NAME, &["poolname"]),
];

pub fn known(name: &Text) -> Option<&'static Setting> {
    PROPERTIES.iter().copied().find(|option| option.name.to_bytes() == name.as_bytes())
}

/// Spaces of any kind, and the byte order mark that can cling to a file's first key.
pub fn is_padding(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{180e}')
}

fn is_separator(character: char) -> bool {
    is_padding(character) || matches!(character, '_' | '-' | '.')
}

/// Without case or separators.
fn bare(key: &str) -> String {
    key.chars().filter(|character| !is_separator(*character)).collect::<String>().to_ascii_lowercase()
}

/// The option that an unknown key must mean. Beyond one slip of the finger, a likeness says nothing:
/// `readTimeout` is two away from `leakTimeout`.
fn suggestion(key: &Text) -> Option<&'static Setting> {
    let key = bare(&key.to_string());
    let synonym = SYNONYMS.iter().find(|(_, words)| words.contains(&key.as_str())).map(|(option, _)| *option);
    let is_misspelt =
        |option: &&Setting| key.len() > 4 && strsim::osa_distance(&key, &bare(&option.name.to_string_lossy())) <= 1;
    synonym.or_else(|| PROPERTIES.iter().copied().find(is_misspelt))
}

pub fn complaint_about(key: &Text) -> String {
    let hint = suggestion(key).map(|meant| format!(" Did you mean \"{}\"?", meant.name.to_string_lossy()));
    format!("Unknown pool option \"{}\".{}", key.to_string().escape_debug(), hint.unwrap_or_default())
}

pub fn meant_by(key: &Text) -> Outcome<&'static Setting> {
    spellings(key).find_map(|name| known(&name)).ok_or_else(|| VALUE_ERROR.throw(complaint_about(key)))
}

/// The names that a key may stand for, the most literal first. The last is where an unknown key is kept.
pub fn spellings(key: &Text) -> impl Iterator<Item = Text> {
    let readings = std::iter::once_with(move || {
        let typed = key.to_string();
        let bare_key = bare(&typed);
        let option = PROPERTIES.iter().find(|option| option.name.to_bytes().eq_ignore_ascii_case(bare_key.as_bytes()));
        if let Some(option) = option {
            return vec![Text::new(option.name.to_bytes())];
        }
        let kept = if typed.contains('_') { Text::new(camel_case(&typed, |it| it == '_')) } else { key.clone() };
        let camel = |typed: &str| Text::new(camel_case(typed, is_separator));
        vec![kept.clone(), camel(&typed), camel(&typed.to_ascii_lowercase()), kept]
    });
    std::iter::once(key.clone()).chain(readings.flatten())
}

fn camel_case(key: &str, is_separator: fn(char) -> bool) -> String {
    let mut camel = String::new();
    for mut word in key.split(is_separator).map(str::chars) {
        let first =
            word.next().map(|it| if camel.is_empty() { it.to_ascii_lowercase() } else { it.to_ascii_uppercase() });
        camel.extend(first.into_iter().chain(word));
    }
    camel
}

impl Options {
    pub(super) fn normalize_key(&self, key: Value) -> Outcome<Value> {
        let mut chosen = None;
        for name in key.as_text().into_iter().flat_map(spellings) {
            if self.named(chosen.insert(name).clone())?.exists()? {
                break;
            }
        }
        Ok(chosen.map_or(key, Value::from))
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
        Ok(Field::seen_from(POOL_OPTIONS.require()?, self, name))
    }
}

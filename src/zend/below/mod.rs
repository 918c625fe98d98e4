//! Hooks below PHP's drivers, where a session is opened and closed. Nothing is patched until `install()` is called.

#[cfg(mysqlnd)]
pub mod mysql;
#[cfg(mysqlnd)]
mod mysql_stream;
pub mod postgres;

use super::Value;
use super::frames::running_builtin;
use super::sys::PDO_ATTR_PERSISTENT;

/// Whether the connect under way is that of a PDO which is not persistent.
fn is_for_ordinary_pdo() -> bool {
    let is_off = |value: &Value| value.is_null() || value.as_bool() == Some(false) || value.as_int() == Some(0);
    let asks_to_persist =
        |(key, value): (Value, Value)| key.as_int() == Some(PDO_ATTR_PERSISTENT.into()) && !is_off(&value);
    running_builtin().is_some_and(|(extension, arguments)| {
        extension == b"PDO" && !arguments.get(3).is_some_and(|options| options.entries().any(asks_to_persist))
    })
}

/// The same for mysqli, which has taken the `p:` off the host's name by now.
fn is_for_ordinary_mysqli() -> bool {
    running_builtin().is_some_and(|(extension, arguments)| {
        // The procedural form has the link first.
        let host = arguments.iter().find(|argument| argument.as_object().is_none()).and_then(Value::as_text);
        let host = host.map(|host| host.as_bytes().to_vec()).filter(|host| !host.is_empty());
        let host = host.unwrap_or_else(|| super::module::setting(c"mysqli.default_host"));
        extension == b"mysqli" && !host.to_ascii_lowercase().starts_with(b"p:")
    })
}

//! Hooks below PHP's drivers, one set for each client library. They note each connection's signs, and let reuse open and
//! close connections. Nothing is patched until a pool or reuse needs it.

pub mod libpq;
#[cfg(mysqlnd)]
pub mod mysqlnd;

use std::sync::OnceLock;

use super::Value;
use super::frames::{Builtin, running_builtin};
use crate::session::watch::{self, ClientId};
use crate::session::{Dialect, Signs};

const PDO_ATTR_PERSISTENT: i64 = 12;

/// It is called when an administrative statement is sent, and again when that has taken effect.
pub static ON_ADMINISTRATION: OnceLock<fn(Dialect)> = OnceLock::new();

fn tell_of_administration(dialect: Dialect) {
    if let Some(tell) = ON_ADMINISTRATION.get() {
        tell(dialect);
    }
}

/// `is_finished` says whether the transaction, and the batch of statements, has ended.
fn note_answer(dialect: Dialect, client: ClientId, signs: Signs, is_finished: impl FnOnce() -> bool) {
    let watch = watch::of(client);
    let signs = if watch.expects_read_only.get() { signs - Signs::READ_ONLY } else { signs };
    watch.note(signs);
    if watch.note_answer(is_finished) {
        tell_of_administration(dialect);
    }
    if signs.contains(Signs::READ_ONLY) {
        windwalker_pool_core::reuse::note_read_only(client);
    }
}

/// Returns the connection's signs. A statement that was sent last may take effect although nobody has read its answer.
fn note_end(dialect: Dialect, client: ClientId) -> Signs {
    let watch = watch::end(client);
    if watch.note_answer(|| true) {
        tell_of_administration(dialect);
    }
    watch.since_connect()
}

pub fn is_for_pdo() -> bool {
    running_builtin().is_some_and(|builtin| builtin.extension == b"PDO")
}

/// Whether the connect under way is one that ends with its handle.
fn is_for_ordinary_handle() -> bool {
    let Some(Builtin { extension, name, arguments }) = running_builtin() else { return false };
    match extension.as_slice() {
        b"PDO" => {
            let is_off = |it: &Value| it.is_null() || it.as_bool() == Some(false) || it.as_int() == Some(0);
            let asks_to_persist =
                |(key, value): (Value, Value)| key.as_int() == Some(PDO_ATTR_PERSISTENT) && !is_off(&value);
            !arguments.get(3).is_some_and(|options| options.entries().any(asks_to_persist))
        }
        // mysqli has taken the `p:` off the host's name by now. The procedural form has the link first.
        b"mysqli" => {
            let host = arguments.iter().find(|argument| argument.as_object().is_none()).and_then(Value::as_text);
            let host = host.map(|host| host.as_bytes().to_vec()).filter(|host| !host.is_empty());
            let host = host.unwrap_or_else(|| super::module::setting(c"mysqli.default_host"));
            !host.to_ascii_lowercase().starts_with(b"p:")
        }
        b"pgsql" => name == b"pg_connect",
        _ => false,
    }
}

//! Safe wrappers over the Zend engine. None of it knows what a pool is.
//!
//! Whatever calls PHP, or drops a [`Value`] or an [`Object`], can run any userland code. Hold no
//! `RefCell` borrow across it.

mod arguments;
mod array;
pub mod below;
mod borrowed;
mod call;
mod callable;
mod callback;
mod class;
pub mod clock;
mod coroutine_body;
pub mod declare;
mod direct;
mod dynamic;
mod entry;
mod enums;
mod error;
pub mod frames;
mod generated;
mod generator;
mod handlers;
pub mod hint;
mod memo;
pub mod module;
mod native;
mod object;
#[cfg(pdo)]
pub mod pdo;
mod per_process;
mod plain;
mod property;
pub mod redis;
mod register;
pub mod request;
mod stream;
mod strict;
pub mod swoole;
mod sys;
mod text;
mod trace;
mod value;
mod weak;

pub use arguments::Args;
pub use array::Array;
pub use borrowed::Borrowed;
pub use call::call_function;
pub use callable::call_from;
pub use callback::{CALLBACK, Callback};
pub use class::ClassRef;
pub use dynamic::Field;
pub use entry::{Frame, ReturnSlot, dispatch};
pub use enums::Enum;
pub use error::write_to_error_log;
pub use error::{
    Outcome, Thrown, catch, check, deprecate, discard, finally, for_all, pending_exception, rethrow, warn,
};
pub use generator::{is_unfinished_generator, keep_while_generating};
pub use handlers::Handlers;
pub(crate) use native::own_handlers;
pub use native::{AnyOf, Instance, Native};
pub use object::Object;
pub use per_process::PerProcess;
pub use plain::{Pinned, Plain};
pub use stream::default_timeout as default_socket_timeout;
pub use strict::{call_function_strictly, without_notices};
pub use text::Text;
pub(crate) use trace::traces;
pub use trace::{Trace, Tracer};
pub use value::Value;
pub use weak::{ObjectId, WeakMap, referent, weak_reference};

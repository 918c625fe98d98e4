//! Idle connections, and the queue of those who wait for them. Start at `object.rs`.

#![deny(unsafe_code)]

mod alarm;
mod calls;
mod channel;
mod interface;
mod list;
pub mod members;
mod object;
mod parts;
mod store;
mod swoole;
mod tasks;
mod timer;
mod waiting;
mod waking;
mod warm;
mod watch;

pub use alarm::look_again;
pub use calls::{Stack, whole_seconds};
pub use interface::{pop_for_userland, push, waiting_count};
pub use object::{
    FIBER_PROPERTIES, FIBER_SCHEDULER, FIND_OWNER, Flavour, NativeStack, Owner, PHP_PROPERTIES, PHP_SPL_STACK,
    SINGLE_PROPERTIES, SWOOLE_CHANNEL, SWOOLE_MAX_SIZE, SWOOLE_PROPERTIES, StackData,
};
pub use store::{count, len, move_into_spl_stack, try_pop};
pub use tasks::{can_suspend_here, can_wait_here, current_task, is_in_task, spawn, spawn_when_possible};
pub use timer::{start_timer, stop_timer};
pub use waiting::wait;
pub use waking::{grant_first, grant_first_at_once, serve_after_yield, wake};
pub use warm::IdleList;
pub use watch::{may_never_watch, resume_watches, start_watch, stop_watch};

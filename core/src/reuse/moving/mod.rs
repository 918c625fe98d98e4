//! Workers call each other's background threads, to take a session, to leave one behind, or to have one closed.
//!
//! A session has one owner at every moment. Its giver lets go only once the message that carries it has been sent. A taker
//! that gives up first stops receiving, and then reads once more: either it has the session, or the giver's send fails.

mod answering;
mod asking;
mod messages;

pub use answering::Switchboard;
pub use asking::{Taken, ask_for_room, bequeath, take};
pub use messages::file_of;

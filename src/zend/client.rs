//! The connection of a client library, which is below a PHP handle.

/// Tells apart those that are open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ClientId(usize);

impl ClientId {
    pub(super) fn of<T>(connection: *const T) -> Self {
        Self(connection.addr())
    }
}

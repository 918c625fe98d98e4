//! Opening a connection.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int};
use std::ptr;

use super::functions::{Pointer, Text, copy_of, pq};
use super::tap::{self, Mode};
use super::{Greeting, Heard, Libpq, Owned};
use crate::os::socket::{PollFlags, Socket};

/// The values of a login by their keywords.
type Options = BTreeMap<Vec<u8>, Vec<u8>>;

/// A connection string, with its credentials.
#[derive(Clone, Copy)]
pub struct Parameters<'a>(pub &'a CStr);

impl Parameters<'_> {
    /// With the values that the environment fills in. `None` if libpq cannot read the string.
    pub fn parse(self) -> Option<Options> {
        // SAFETY: libpq only reads the string, and returns null or a list.
        unsafe { take_options((pq().PQconninfoParse)(self.0.as_ptr(), ptr::null_mut())) }
    }

    /// A connect that fails gives a dead connection.
    pub fn connect(self) -> (Owned, Heard) {
        // SAFETY: libpq only reads the string, and the connection is new.
        let connect = || unsafe { Owned::from_raw((pq().PQconnectdb)(self.0.as_ptr())) };
        match tap::with_mode(Mode::Listening(Heard::default()), connect) {
            (connection, Mode::Listening(heard)) => (connection, heard),
            (connection, _) => (connection, Heard::default()),
        }
    }

    /// Has libpq log in to nobody, and hear what the server said to another process. The result is the connection that this
    /// string would have given, on that process's socket.
    pub fn replay(self, greeting: &Greeting, socket: Socket) -> Option<Owned> {
        let connect = || {
            // SAFETY: libpq only reads the string, and the connection is new.
            let connection = unsafe { Owned::from_raw((pq().PQconnectStart)(self.0.as_ptr())) };
            let mut steps = (0..100).map(|_| Libpq(&connection).go_on_connecting());
            matches!(steps.find(|step| !matches!(step, Progress::WaitsFor(_))), Some(Progress::Connected))
                .then_some(connection)
        };
        let mode = Mode::Replaying { greeting: greeting.clone(), socket, unread: Vec::new() };
        tap::is_installed().then(|| tap::with_mode(mode, connect).0)?
    }
}

pub enum Progress {
    Connected,
    Failed,
    WaitsFor(PollFlags),
}

impl Libpq<'_> {
    pub(super) fn options(self) -> Option<Options> {
        // SAFETY: libpq returns null or a list.
        unsafe { take_options(self.ask(pq().PQconninfo)) }
    }

    /// Begins a second connection, to the same address and with the same login. It asks no name server.
    pub fn begin_twin(self) -> Option<Owned> {
        let mut options = self.options()?;
        for (keyword, function) in [("host", pq().PQhost), ("hostaddr", pq().PQhostaddr), ("port", pq().PQport)] {
            options.insert(keyword.into(), self.text(function));
        }
        let c_strings = |(keyword, value)| CString::new(keyword).ok().zip(CString::new(value).ok());
        let (keywords, values): (Vec<_>, Vec<_>) = options.into_iter().filter_map(c_strings).unzip();
        let list = |texts: &[CString]| texts.iter().map(|it| it.as_ptr()).chain([ptr::null()]).collect::<Vec<_>>();
        // SAFETY: both lists end with null, and libpq copies them. The connection is new.
        Some(unsafe {
            Owned::from_raw((pq().PQconnectStartParams)(list(&keywords).as_ptr(), list(&values).as_ptr(), 0))
        })
    }

    /// For a connection that has been begun, once its socket is ready. At first that means ready for writing.
    pub fn go_on_connecting(self) -> Progress {
        match self.ask(pq().PQconnectPoll) {
            1 => Progress::WaitsFor(PollFlags::POLLIN),
            2 => Progress::WaitsFor(PollFlags::POLLOUT),
            3 => Progress::Connected,
            _ => Progress::Failed,
        }
    }
}

/// # Safety
/// `list` is null or a list of `PQconninfoOption`, which the caller gives up.
unsafe fn take_options(list: Pointer) -> Option<Options> {
    #[repr(C)]
    struct Entry {
        keyword: Text,
        variable: Text,
        default: Text,
        value: Text,
        labels: [Text; 2],
        width: c_int,
    }
    let list = ptr::NonNull::new(list)?;
    // SAFETY: the list ends with a null keyword. The environment is read just as libpq is about to read it.
    unsafe {
        let entries = (0..).map(|index| list.cast::<Entry>().add(index).as_ref());
        let value_of = |entry: &Entry| {
            let is_filled_in = entry.value.is_null() && !entry.variable.is_null();
            let value = if is_filled_in { libc::getenv(entry.variable) } else { entry.value };
            (!value.is_null()).then(|| (copy_of(entry.keyword), copy_of(value)))
        };
        let options = entries.take_while(|entry| !entry.keyword.is_null()).filter_map(value_of).collect();
        (pq().PQconninfoFree)(list.as_ptr());
        Some(options)
    }
}

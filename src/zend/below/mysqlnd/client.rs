//! mysqlnd's connection below a PDO or a mysqli that a pool has.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_uint, c_void};
use std::os::fd::RawFd;
use std::ptr::{self, NonNull};

use super::{call, hook_copies, id_of, install};
use crate::engine::{NEVER, Nanos, SECOND};
use crate::os::socket::{Socket, close_early};
use crate::os::{clock, symbols};
use crate::session::mysql::{HEADER, Packet, QUIT, Wire};
use crate::session::watch::ClientId;
use crate::session::{Answer, Fault};
use crate::zend::sys::*;
use crate::zend::{Object, Outcome, Value, check, stream};

/// A count of a connection, which stays valid even if its handle is closed.
pub struct Client {
    data: NonNull<MYSQLND_CONN_DATA>,
    /// From a command of ours until [`Self::end_exchange`], the handle refuses to send anything of its own.
    is_exchanging: Cell<bool>,
}

/// What a handle keeps on the client's side, and its user can change.
#[derive(PartialEq)]
pub struct Settings {
    charset: *const MYSQLND_CHARSET,
    flags: c_uint,
    has_native_numbers: bool,
    infile_folder: Option<CString>,
}

fn connection_of(handle: &Object) -> Outcome<Option<NonNull<MYSQLND_CONN_DATA>>> {
    type Convert = unsafe extern "C" fn(*const Raw, c_uint, *mut c_uint) -> *mut MYSQLND;
    let Some(convert) = symbols::find(c"zval_to_mysqlnd").filter(|_| !crate::zend::pdo::is_unconnected_pdo(handle))
    else {
        return Ok(None);
    };
    // SAFETY: the function has this signature, and takes any object but a PDO without a driver. It
    // also sets the connection's capabilities, which are put back.
    unsafe {
        let (convert, mut capabilities) = (std::mem::transmute::<*mut c_void, Convert>(convert.as_ptr()), 0);
        let found = convert(Value::from(handle).as_ptr(), 0, &raw mut capabilities);
        let data = found.as_ref().and_then(|found| NonNull::new(found.data));
        data.into_iter().for_each(|data| (*data.as_ptr()).client_api_capabilities = capabilities as usize);
        check().map(|()| data)
    }
}

impl Client {
    /// For a mysqli, or a PDO that is connected to MySQL. `None` if mysqlnd is not below it.
    pub fn of(handle: &Object) -> Outcome<Option<Self>> {
        let Some(data) = connection_of(handle)?.filter(|_| install().is_ok()) else { return Ok(None) };
        // SAFETY: the connection is live, and the count keeps it so.
        unsafe {
            hook_copies(data.as_ptr());
            call!((*data.as_ref().m).get_reference, data.as_ptr());
        }
        Ok(Some(Self { data, is_exchanging: Cell::new(false) }))
    }

    /// `look` must not call mysqlnd or PHP.
    fn look<R>(&self, look: impl FnOnce(&MYSQLND_CONN_DATA) -> R) -> R {
        // SAFETY: the count keeps the connection alive, and nothing changes it during `look`.
        look(unsafe { self.data.as_ref() })
    }

    /// `new mysqli()` takes persistent memory for any link, so only mysqli's own key for the link tells.
    pub fn is_persistent_mysqli(&self, handle: &Object) -> bool {
        /// How mysqli's `MY_MYSQL` begins. Its header is installed only along with mysqli.
        #[repr(C)]
        struct MyMysql {
            mysqlnd: *const MYSQLND,
            persistent_key: *const c_void,
        }
        if !handle.class().extends_builtin("mysqli") {
            return false;
        }
        // SAFETY: a mysqli's storage begins with null or a pointer to its resource, and that with null
        // or a pointer to its link.
        unsafe {
            let storage = handle.as_ptr().byte_sub(handle.handlers().offset as usize);
            let link = storage.cast::<*const *const MyMysql>().read().as_ref().and_then(|resource| resource.as_ref());
            let is_ours = |link: &MyMysql| link.mysqlnd.as_ref().is_some_and(|it| it.data == self.data.as_ptr());
            link.is_some_and(|link| is_ours(link) && !link.persistent_key.is_null())
        }
    }

    /// Whether a statement or a result has a count of the connection. One is the handle's.
    pub fn has_statements(&self) -> bool {
        self.look(|connection| connection.refcount > 2 + u32::from(!connection.current_result.is_null()))
    }

    pub fn is_open(&self) -> bool {
        self.look(|connection| !matches!(connection.state.state, CONN_ALLOCED | CONN_QUIT_SENT))
            && self.stream().is_some()
    }

    /// Whether it can take a command, and so has no result that is unread.
    pub fn is_ready(&self) -> bool {
        self.look(|connection| connection.state.state == CONN_READY) && self.stream().is_some()
    }

    /// The server's flags, as of its last answer that was no error.
    pub fn server_status(&self) -> u32 {
        self.look(|connection| connection.upsert_status_impl.server_status)
    }

    /// It changes if the handle connects again.
    pub fn thread_id(&self) -> u64 {
        self.look(|connection| connection.thread_id)
    }

    pub fn is_compressed(&self) -> bool {
        // SAFETY: a connection always has its codec.
        self.look(|connection| unsafe { (*(*connection.protocol_frame_codec).data).compressed })
    }

    fn stream(&self) -> Option<NonNull<php_stream>> {
        // SAFETY: a connection always has its transport.
        self.look(|connection| NonNull::new(unsafe { (*(*connection.vio).data).stream }))
    }

    fn set_state(&self, state: mysqlnd_connection_state) {
        // SAFETY: the count keeps the connection alive. In these states mysqlnd expects no result.
        unsafe { (*self.data.as_ptr()).state.state = state };
    }

    /// For when every answer has been read. The handle forgets its last error, id and message.
    pub fn end_exchange(&self, server_status: u32) {
        if !self.is_exchanging.take() || self.look(|connection| connection.state.state) != CONN_QUERY_SENT {
            return;
        }
        self.set_state(CONN_READY);
        // SAFETY: the count keeps the connection alive. These calls only free and clear fields.
        unsafe {
            let connection = self.data.as_ptr();
            call!((*(*connection).m).end_psession, connection);
            call!((*(*(*connection).error_info).m).reset, (*connection).error_info);
            let status = &mut (*connection).upsert_status_impl;
            (status.warning_count, status.affected_rows, status.last_insert_id) = (0, 0, 0);
            (status.server_status, (*connection).field_count) = (server_status, 0);
        }
    }

    /// Has each read during `work` fail by about that time. In a coroutine, others may run meanwhile.
    pub fn with_deadline<R>(&self, deadline: Nanos, work: impl FnOnce() -> R) -> R {
        // SAFETY: a connection always has its transport.
        let own = match self.look(|connection| unsafe { (*(*connection.vio).data).options.timeout_read }) {
            0 => stream::default_timeout(),
            seconds => Nanos::from(seconds) * SECOND,
        };
        let left = deadline.saturating_sub(clock::monotonic()).max(1);
        let Some(limited) = self.stream().filter(|_| deadline != NEVER && (own < 0 || left < own)) else {
            return work();
        };
        // SAFETY: the stream is live for as long as the transport has it.
        let set = |time| unsafe { stream::set_read_timeout(limited.as_ptr(), time) };
        set(left);
        let result = work();
        if self.stream() == Some(limited) {
            set(own);
        }
        result
    }

    pub fn id(&self) -> ClientId {
        // SAFETY: the count keeps the connection alive.
        unsafe { id_of(self.data.as_ptr()) }
    }

    pub fn socket(&self) -> Option<RawFd> {
        // SAFETY: the stream is live.
        unsafe { stream::socket_of(self.stream()?.as_ptr()) }
    }

    pub fn copy_socket(&self) -> Option<Socket> {
        // SAFETY: the stream is live.
        unsafe { stream::copy_socket(self.stream()?.as_ptr()) }
    }

    pub fn is_encrypted(&self) -> bool {
        // SAFETY: a connection always has its transport.
        self.look(|connection| unsafe { (*(*connection.vio).data).ssl })
    }

    /// For a session that has ended behind mysqlnd's back. It then sends nothing more.
    pub fn write_off(&self) {
        // Swoole shuts a socket down as it closes it, which would hide from any copy when the server does so.
        if let Some(socket) = self.socket().filter(|_| !self.is_open()) {
            // SAFETY: the socket is this connection's, and mysqlnd has stopped reading it.
            unsafe { close_early(socket) };
        }
        self.set_state(CONN_QUIT_SENT);
    }

    pub fn settings(&self) -> Settings {
        self.look(|connection| {
            let (options, folder) = (&connection.options_impl, connection.options_impl.local_infile_directory);
            Settings {
                charset: connection.charset,
                flags: options.flags,
                has_native_numbers: options.int_and_float_native,
                // SAFETY: it is null or a C string, which is copied at once.
                infile_folder: (!folder.is_null()).then(|| unsafe { CStr::from_ptr(folder) }.into()),
            }
        })
    }

    pub fn restore(&self, settings: &Settings) {
        let folder = settings.infile_folder.as_ref().map_or(ptr::null(), |folder| folder.as_ptr());
        // SAFETY: character sets are statics of mysqlnd's, and it copies the folder.
        unsafe {
            let connection = self.data.as_ptr();
            (*connection).charset = settings.charset;
            (*connection).options_impl.flags = settings.flags;
            (*connection).options_impl.int_and_float_native = settings.has_native_numbers;
            call!((*(*connection).m).set_client_option, connection, MYSQL_OPT_LOAD_DATA_LOCAL_DIR, folder);
        }
    }

    /// Ends the session at once, whatever it is doing. The stream stays, because a task may be reading it.
    pub fn hang_up(&self) {
        // Without a goodbye the server logs an aborted connection.
        if self.is_ready() {
            let _ = { self }.send(QUIT);
        }
        self.set_state(CONN_QUIT_SENT);
        if let Some(stream) = self.stream() {
            // SAFETY: the stream is live.
            unsafe { php_stream_xport_shutdown(stream.as_ptr(), STREAM_SHUT_RDWR) };
        }
    }
}

/// It goes through mysqlnd's stream, which may be encrypted, compressed or Swoole's.
impl Wire for &Client {
    fn send(&mut self, packets: &[u8]) -> Answer {
        if !(self.is_ready() || (self.is_exchanging.get() && self.is_open())) || packets.len() < HEADER {
            return Err(Fault::Lost);
        }
        self.is_exchanging.set(true);
        self.set_state(CONN_QUERY_SENT);
        // SAFETY: the connection has a stream. The codec takes one command, with room for a header before it.
        let is_sent = unsafe {
            let MYSQLND_CONN_DATA { protocol_frame_codec: codec, vio, stats, error_info: errors, .. } =
                *self.data.as_ptr();
            if self.is_compressed() {
                let mut packet = packets.to_vec();
                call!((*(*codec).data).m.reset, codec, stats, errors);
                call!((*(*codec).data).m.send, codec, vio, packet.as_mut_ptr(), packet.len() - HEADER, stats, errors)
                    > 0
            } else {
                let written =
                    call!((*(*vio).data).m.network_write, vio, packets.as_ptr(), packets.len(), stats, errors);
                usize::try_from(written) == Ok(packets.len())
            }
        };
        if is_sent { Ok(()) } else { Err(Fault::Lost) }
    }

    /// A read that has failed cannot go on, so this is never [`Fault::Silent`].
    fn receive(&mut self, deadline: Nanos) -> Answer<Packet> {
        let read = |length| {
            let mut bytes = vec![0; length];
            self.stream()?;
            // SAFETY: the connection has a stream, and the buffer has this length.
            let status = unsafe {
                let MYSQLND_CONN_DATA { protocol_frame_codec: codec, vio, stats, error_info, .. } = *self.data.as_ptr();
                call!((*(*codec).data).m.receive, codec, vio, bytes.as_mut_ptr(), length, stats, error_info)
            };
            (status == PASS).then_some(bytes)
        };
        self.with_deadline(deadline, || Packet::read(read)).ok_or(Fault::Lost)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // SAFETY: the connection is live until the count is given back.
        unsafe { call!((*self.data.as_ref().m).free_reference, self.data.as_ptr()) };
    }
}

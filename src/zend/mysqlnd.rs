//! mysqlnd's connection below a PDO or a mysqli. It is found at run time, so this library loads without it.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_uint, c_void};
use std::ptr::{self, NonNull};
use std::rc::Rc;

use super::entry::contain_panic;
use super::sys::*;
use super::text::copy_of;
use super::{ClientId, Object, Outcome, Value, check, sys};
use crate::os::socket::Socket;
use crate::os::symbols;

/// Calls an entry of one of mysqlnd's tables of methods, all of which are set.
macro_rules! call {
    ($method:expr $(, $argument:expr)*) => { ($method.expect("mysqlnd sets every method"))($($argument),*) };
}

pub(super) use call;

const HEADER: usize = 4;

/// Each command is its number and its argument.
pub fn packets_of(commands: &[Vec<u8>]) -> Vec<u8> {
    let packet = |command: &Vec<u8>| {
        assert!(command.len() < 0xff_ffff, "a command fits one packet");
        [&(command.len() as u32).to_le_bytes()[..], command].concat()
    };
    commands.iter().flat_map(packet).collect()
}

/// `read` gives the next so many bytes.
pub fn read_packet(mut read: impl FnMut(usize) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let header = read(HEADER)?;
    read(usize::from(header[0]) | usize::from(header[1]) << 8 | usize::from(header[2]) << 16)
}

/// A count of a connection, which stays valid even if its handle is closed. It is watched meanwhile.
pub struct Mysqlnd {
    data: NonNull<MYSQLND_CONN_DATA>,
    hooks: NonNull<Hooks>,
}

/// What the methods of a watched connection's errors point to.
#[repr(C)]
struct Hooks {
    methods: st_mysqlnd_error_info_methods,
    own_methods: *mut st_mysqlnd_error_info_methods,
    own_send_command: SendCommand,
    observer: Rc<dyn Observer>,
    was_used: Cell<bool>,
}

/// It must not call mysqlnd or PHP.
pub trait Observer {
    fn note_error(&self, number: u32, message: &[u8]);

    fn note_sql(&self, sql: &[u8]);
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
    type Convert = unsafe extern "C" fn(*const sys::Raw, c_uint, *mut c_uint) -> *mut MYSQLND;
    let Some(convert) = symbols::find(c"zval_to_mysqlnd").filter(|_| !super::pdo::is_unconnected_pdo(handle)) else {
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

pub(super) unsafe fn bytes_of<'a>(text: MYSQLND_STRING) -> &'a [u8] {
    // SAFETY: the caller passes a live string, and copies it before mysqlnd next runs.
    if text.s.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(text.s.cast(), text.l) } }
}

impl Mysqlnd {
    /// For a mysqli, or a PDO that is connected to MySQL. `None` if mysqlnd is not below it, or if it is
    /// watched already.
    pub fn watch(handle: &Object, observer: Rc<dyn Observer>) -> Outcome<Option<Self>> {
        let Some(data) = connection_of(handle)? else { return Ok(None) };
        // SAFETY: the connection is live, and the count keeps it so until `drop` has taken the hooks out.
        unsafe {
            let connection = data.as_ptr();
            let (errors, protocol) = (&raw mut (*connection).error_info_impl, (*connection).payload_decoder_factory);
            let own_methods = (*errors).m;
            let hook: unsafe extern "C" fn(_, _, _, _) = note_error;
            if (*own_methods).set_client_error.is_some_and(|own| ptr::fn_addr_eq(own, hook)) {
                return Ok(None);
            }
            call!((*(*connection).m).get_reference, connection);
            let hooks = NonNull::from(Box::leak(Box::new(Hooks {
                methods: st_mysqlnd_error_info_methods { set_client_error: Some(hook), ..*own_methods },
                own_methods,
                own_send_command: (*protocol).m.send_command.replace(note_command::<Hooks>),
                observer,
                was_used: Cell::new(false),
            })));
            (*errors).m = hooks.as_ptr().cast();
            Ok(Some(Self { data, hooks }))
        }
    }

    fn hooks(&self) -> &Hooks {
        // SAFETY: only `drop` frees them.
        unsafe { self.hooks.as_ref() }
    }

    /// `look` must not call mysqlnd or PHP.
    fn look<R>(&self, look: impl FnOnce(&MYSQLND_CONN_DATA) -> R) -> R {
        // SAFETY: the count keeps the connection alive, and nothing changes it during `look`.
        look(unsafe { self.data.as_ref() })
    }

    /// Whether the handle has sent a command, other than to free a statement.
    pub fn was_used(&self) -> bool {
        self.hooks().was_used.get()
    }

    pub fn forget_use(&self) {
        self.hooks().was_used.set(false);
    }

    /// `new mysqli()` takes persistent memory for any link, so only mysqli's own key for the link tells.
    pub fn is_persistent_mysqli(&self, handle: &Object) -> bool {
        /// How mysqli's `MY_MYSQL` begins. Its header is installed only along with mysqli.
        #[repr(C)]
        struct Link {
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
            let link = storage.cast::<*const *const Link>().read().as_ref().and_then(|resource| resource.as_ref());
            let is_ours = |link: &Link| link.mysqlnd.as_ref().is_some_and(|it| it.data == self.data.as_ptr());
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

    /// The session's id and its user, which change if the handle connects again or changes its user.
    pub fn identity(&self) -> (u64, Vec<u8>) {
        // SAFETY: the string is copied at once.
        self.look(|connection| (connection.thread_id, unsafe { bytes_of(connection.username) }.into()))
    }

    /// False only if mysqlnd's statistics show that no SQL has been sent.
    pub fn may_have_sent_sql(&self) -> bool {
        // SAFETY: a connection has null or a table of as many values as it says.
        let count = |which: u32| unsafe {
            let stats = self.look(|connection| connection.stats).as_ref()?;
            std::slice::from_raw_parts(stats.values, stats.count).get(which as usize).copied()
        };
        !(count(STAT_BYTES_SENT) > Some(0)
            && count(STAT_COM_QUERY) == Some(0)
            && count(STAT_COM_STMT_PREPARE) == Some(0))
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

    /// Sends commands in one write, or with compression the first alone. Until
    /// [`Self::end_exchange`], the handle refuses to send anything of its own.
    pub fn send(&self, commands: &[Vec<u8>]) -> bool {
        if !self.is_ready() {
            return false;
        }
        self.set_state(CONN_QUERY_SENT);
        let mut packets = packets_of(commands.get(..1).filter(|_| self.is_compressed()).unwrap_or(commands));
        // SAFETY: the connection has a stream. The codec wants room for a header before the payload.
        unsafe {
            let MYSQLND_CONN_DATA { protocol_frame_codec: codec, vio, stats, error_info, .. } = *self.data.as_ptr();
            if !self.is_compressed() {
                let written =
                    call!((*(*vio).data).m.network_write, vio, packets.as_ptr(), packets.len(), stats, error_info);
                return usize::try_from(written) == Ok(packets.len());
            }
            call!((*(*codec).data).m.reset, codec, stats, error_info);
            packets.len() > HEADER
                && call!(
                    (*(*codec).data).m.send,
                    codec,
                    vio,
                    packets.as_mut_ptr(),
                    packets.len() - HEADER,
                    stats,
                    error_info
                ) > 0
        }
    }

    /// The payload of the next packet. In a coroutine, others may run meanwhile.
    pub fn receive(&self) -> Option<Vec<u8>> {
        read_packet(|length| {
            let mut bytes = vec![0; length];
            self.stream()?;
            // SAFETY: the connection has a stream, and the buffer has this length.
            let status = unsafe {
                let MYSQLND_CONN_DATA { protocol_frame_codec: codec, vio, stats, error_info, .. } = *self.data.as_ptr();
                call!((*(*codec).data).m.receive, codec, vio, bytes.as_mut_ptr(), length, stats, error_info)
            };
            (status == PASS).then_some(bytes)
        })
    }

    /// For when every answer has been read. The handle forgets its last error, id and message.
    pub fn end_exchange(&self, server_status: u32) {
        if self.look(|connection| connection.state.state) != CONN_QUERY_SENT {
            return;
        }
        self.set_state(CONN_READY);
        // SAFETY: the count keeps the connection alive. These calls only free and clear fields.
        unsafe {
            let connection = self.data.as_ptr();
            call!((*(*connection).m).end_psession, connection);
            call!(self.hooks().methods.reset, (*connection).error_info);
            let status = &mut (*connection).upsert_status_impl;
            (status.warning_count, status.affected_rows, status.last_insert_id) = (0, 0, 0);
            (status.server_status, (*connection).field_count) = (server_status, 0);
        }
    }

    /// Logs in again as the same user, in no database.
    pub fn log_in_again(&self) -> bool {
        // SAFETY: they are C strings. mysqlnd frees its own, so it gets copies.
        let [user, password] = self.look(|it| [it.username, it.password].map(|text| unsafe { copy_of(text.s) }));
        // mysqlnd often keeps the start of the user's name where the password should be.
        let is_known = self.look(|connection| connection.password.l == 0) || !user.starts_with(&password);
        let (length, [user, password]) = (password.len(), [user, password].map(|text| [text, vec![0]].concat()));
        // SAFETY: the connection has a stream.
        is_known
            && self.is_ready()
            && unsafe {
                let (connection, user, password) = (self.data.as_ptr(), user.as_ptr().cast(), password.as_ptr().cast());
                call!((*(*connection).m).change_user, connection, user, password, c"".as_ptr(), true, length) == PASS
            }
    }

    pub fn id(&self) -> ClientId {
        ClientId::of(self.data.as_ptr())
    }

    pub fn copy_socket(&self) -> Option<Socket> {
        // SAFETY: the stream is live.
        unsafe { super::stream::copy_socket(self.stream()?.as_ptr()) }
    }

    pub fn is_encrypted(&self) -> bool {
        // SAFETY: a connection always has its transport.
        self.look(|connection| unsafe { (*(*connection.vio).data).ssl })
    }

    /// For a session that has ended behind mysqlnd's back. It then sends nothing more.
    pub fn write_off(&self) {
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
        self.send(&[vec![COM_QUIT as u8]]);
        self.set_state(CONN_QUIT_SENT);
        if let Some(stream) = self.stream() {
            // SAFETY: the stream is live.
            unsafe { php_stream_xport_shutdown(stream.as_ptr(), STREAM_SHUT_RDWR) };
        }
    }
}

impl Drop for Mysqlnd {
    fn drop(&mut self) {
        // SAFETY: the connection is live until the count is given back, by when nothing leads to the hooks.
        unsafe {
            let (connection, hooks) = (self.data.as_ptr(), Box::from_raw(self.hooks.as_ptr()));
            (*connection).error_info_impl.m = hooks.own_methods;
            (*(*connection).payload_decoder_factory).m.send_command = hooks.own_send_command;
            call!((*(*connection).m).free_reference, connection);
        }
    }
}

unsafe extern "C" fn note_error(
    errors: *mut MYSQLND_ERROR_INFO,
    number: c_uint,
    state: *const c_char,
    text: *const c_char,
) {
    // SAFETY: mysqlnd calls this through the hooks, with a message unless the number is zero.
    unsafe {
        let hooks = &*(*errors).m.cast::<Hooks>();
        if number != 0 && !text.is_null() {
            let text = CStr::from_ptr(text).to_bytes();
            contain_panic(|| hooks.observer.note_error(number, text));
        }
        (*hooks.own_methods).set_client_error.into_iter().for_each(|set| set(errors, number, state, text));
    }
}

pub(super) type SendCommand = func_mysqlnd_protocol_payload_decoder_factory__send_command;

pub(super) trait CommandHook {
    /// Returns the method that is to send the command. `sql` is empty if it has none.
    ///
    /// # Safety
    /// The connection is live, and has this hook.
    unsafe fn note(connection: *mut MYSQLND_CONN_DATA, command: php_mysqlnd_server_command, sql: &[u8]) -> SendCommand;
}

impl CommandHook for Hooks {
    unsafe fn note(connection: *mut MYSQLND_CONN_DATA, command: php_mysqlnd_server_command, sql: &[u8]) -> SendCommand {
        // SAFETY: only a watched connection has this hook. Another task can end the watch only once mysqlnd runs.
        let hooks = unsafe { &*(*connection).error_info_impl.m.cast::<Self>() };
        hooks.was_used.update(|was_used| was_used || command != COM_STMT_CLOSE);
        contain_panic(|| hooks.observer.note_sql(sql));
        hooks.own_send_command
    }
}

pub(super) unsafe extern "C" fn note_command<H: CommandHook>(
    protocol: *mut MYSQLND_PROTOCOL_PAYLOAD_DECODER_FACTORY,
    command: php_mysqlnd_server_command,
    argument: *const zend_uchar,
    length: usize,
    is_silent: bool,
    state: *mut MYSQLND_CONNECTION_STATE,
    errors: *mut MYSQLND_ERROR_INFO,
    status: *mut MYSQLND_UPSERT_STATUS,
    stats: *mut MYSQLND_STATS,
    close: func_mysqlnd_conn_data__send_close,
    closed: *mut c_void,
) -> enum_func_status {
    // SAFETY: the arguments are the caller's own, and for these commands the argument is text of that length.
    unsafe {
        let is_sql = matches!(command, COM_QUERY | COM_STMT_PREPARE) && !argument.is_null();
        let sql = if is_sql { std::slice::from_raw_parts(argument, length) } else { &[] };
        let send = H::note((*protocol).conn, command, sql);
        send.map_or(FAIL, |send| {
            send(protocol, command, argument, length, is_silent, state, errors, status, stats, close, closed)
        })
    }
}

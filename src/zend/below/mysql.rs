//! Takes the place of the methods with which mysqlnd opens and closes its connections, for PDO and mysqli alike.

use std::ffi::{c_char, c_uint};
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

pub use super::mysql_stream::{Stream, free_dropped_streams};
use crate::os::socket::Socket;
use crate::os::symbols;
use crate::zend::entry::contain_panic;
use crate::zend::error::c_string;
use crate::zend::mysqlnd::{CommandHook, SendCommand, bytes_of, call, note_command};
use crate::zend::strict::silently;
use crate::zend::sys::*;
use crate::zend::text::copy_of;
use crate::zend::{ClientId, stream};

pub trait Hooks {
    /// Before every connect. mysqlnd does not close a session that it has lost, even if the handle connects again.
    fn forget(client: ClientId);

    /// For a handle that is not persistent. True if it now has a session.
    fn connect(handshake: &mut Handshake) -> bool;

    /// For every connection, and perhaps more than once.
    fn close(closing: Closing);

    fn note_change_of_user(client: ClientId);

    fn note_sql(client: ClientId, sql: &[u8]);

    fn note_error(number: u32, message: &[u8]);
}

/// What was there before the hooks, which may be another plugin's.
struct Own {
    connection: st_mysqlnd_conn_data_methods,
    errors: st_mysqlnd_error_info_methods,
    send_command: SendCommand,
    tables: &'static st_mysqlnd_plugin_methods_xetters,
    allocator: &'static st_mysqlnd_allocator_methods,
}

static OWN: OnceLock<Own> = OnceLock::new();

fn own() -> &'static Own {
    OWN.get().expect("it is set before the hooks are")
}

/// For a request, by when mysqlnd has started. The error says why that is not safe here.
pub fn install<H: Hooks>() -> Result<(), String> {
    // Looking beside them keeps their library loaded.
    let find = |name| symbols::find_beside(symbols::find(name)?.as_ptr(), name);
    let found = find(c"mysqlnd_plugin_methods_xetters").zip(find(c"mysqlnd_allocator"));
    let (tables, allocator) = found.ok_or("mysqlnd is not loaded")?;
    symbols::stay_loaded();
    // SAFETY: the statics have these types, and mysqlnd gives out its tables so that plugins can change them.
    unsafe {
        let (tables, allocator): (&st_mysqlnd_plugin_methods_xetters, _) =
            (tables.cast().as_ref(), allocator.cast().as_ref());
        let (connection, errors) = (call!(tables.connection_data.get), call!(tables.error_info.get));
        let protocol = call!(tables.protocol.get);
        if connection.is_null() || errors.is_null() || protocol.is_null() {
            return Err("mysqlnd has not started".into());
        }
        let send_command = (*protocol).send_command;
        if OWN.set(Own { connection: *connection, errors: *errors, send_command, tables, allocator }).is_ok() {
            (*protocol).send_command = Some(note_command::<NotingSql<H>>);
            (*errors).set_client_error = Some(set_error::<H>);
            (*connection).change_user = Some(change_user::<H>);
            (*connection).send_close = Some(send_close::<H>);
            (*connection).connect_handshake = Some(connect_handshake::<H>);
        }
    }
    Ok(())
}

unsafe extern "C" fn connect_handshake<H: Hooks>(
    connection: *mut MYSQLND_CONN_DATA,
    address: *const MYSQLND_CSTRING,
    user: *const MYSQLND_CSTRING,
    password: *const MYSQLND_CSTRING,
    database: *const MYSQLND_CSTRING,
    flags: c_uint,
) -> enum_func_status {
    let mut is_connected = false;
    contain_panic(|| {
        // SAFETY: mysqlnd passes live strings, which outlive the call.
        let [address, user, password, database] = [address, user, password, database].map(|text| unsafe { *text });
        let mut handshake = Handshake { link: Link(connection), address, user, password, database, flags };
        H::forget(handshake.id());
        let is_ordinary = super::is_for_ordinary_pdo() || super::is_for_ordinary_mysqli();
        is_connected = if is_ordinary { H::connect(&mut handshake) } else { handshake.connect(false) };
    });
    if is_connected { PASS } else { FAIL }
}

unsafe extern "C" fn send_close<H: Hooks>(connection: *mut MYSQLND_CONN_DATA) -> enum_func_status {
    let mut status = PASS;
    contain_panic(|| H::close(Closing { link: Link(connection), status: &mut status }));
    status
}

unsafe extern "C" fn change_user<H: Hooks>(
    connection: *mut MYSQLND_CONN_DATA,
    user: *const c_char,
    password: *const c_char,
    database: *const c_char,
    is_silent: bool,
    length: usize,
) -> enum_func_status {
    contain_panic(|| H::note_change_of_user(ClientId::of(connection)));
    // SAFETY: the arguments are the caller's own.
    unsafe {
        own().connection.change_user.map_or(FAIL, |it| it(connection, user, password, database, is_silent, length))
    }
}

struct NotingSql<H>(std::marker::PhantomData<H>);

impl<H: Hooks> CommandHook for NotingSql<H> {
    unsafe fn note(connection: *mut MYSQLND_CONN_DATA, _: php_mysqlnd_server_command, sql: &[u8]) -> SendCommand {
        contain_panic(|| H::note_sql(ClientId::of(connection), sql));
        own().send_command
    }
}

unsafe extern "C" fn set_error<H: Hooks>(
    errors: *mut MYSQLND_ERROR_INFO,
    number: c_uint,
    state: *const c_char,
    text: *const c_char,
) {
    // SAFETY: the arguments are the caller's own, and the text is null or a C string.
    unsafe {
        if number != 0 {
            contain_panic(|| H::note_error(number, &copy_of(text)));
        }
        own().errors.set_client_error.into_iter().for_each(|set| set(errors, number, state, text));
    }
}

/// A connection that mysqlnd is opening or closing. It is live until that call returns.
struct Link(*mut MYSQLND_CONN_DATA);

impl Link {
    /// `look` must not call mysqlnd.
    fn look<R>(&self, look: impl FnOnce(&mut MYSQLND_CONN_DATA, &mut st_mysqlnd_vio_data) -> R) -> R {
        // SAFETY: a connection always has its transport, and nothing else runs meanwhile.
        unsafe { look(&mut *self.0, &mut *(*(*self.0).vio).data) }
    }

    fn take_stream(&mut self) -> Option<Stream> {
        self.look(|_, transport| {
            // SAFETY: the stream is live, and the transport forgets it.
            let stream = unsafe { Stream::detach(NonNull::new(transport.stream)?) }?;
            transport.stream = ptr::null_mut();
            Some(stream)
        })
    }
}

/// What a handshake leaves on the client's side.
pub struct Greeting {
    pub thread_id: u64,
    protocol_version: c_uint,
    capabilities: zend_ulong,
    /// It tells the driver how to escape strings.
    pub server_status: c_uint,
    is_encrypted: bool,
    charsets: [*const MYSQLND_CHARSET; 2],
    pub server_version: Vec<u8>,
    scramble: Vec<u8>,
    authentication: Vec<u8>,
}

// SAFETY: character sets are constants of mysqlnd's.
unsafe impl Send for Greeting {}

pub struct Handshake {
    link: Link,
    address: MYSQLND_CSTRING,
    user: MYSQLND_CSTRING,
    password: MYSQLND_CSTRING,
    database: MYSQLND_CSTRING,
    flags: c_uint,
}

impl Handshake {
    fn text(&self, text: MYSQLND_CSTRING) -> Vec<u8> {
        // SAFETY: it is one of the call's arguments.
        unsafe { bytes_of(MYSQLND_STRING { s: text.s.cast_mut(), l: text.l }) }.into()
    }

    pub fn id(&self) -> ClientId {
        ClientId::of(self.link.0)
    }

    /// Such as `tcp://host:3306` or `unix:///run/mysqld.sock`.
    pub fn address(&self) -> Vec<u8> {
        self.text(self.address)
    }

    pub fn is_compressed(&self) -> bool {
        self.flags & CLIENT_COMPRESS != 0
    }

    pub fn allows_several_statements(&self) -> bool {
        self.flags & CLIENT_MULTI_STATEMENTS != 0
    }

    /// All that decides what session this gives, but for [`Self::files`].
    pub fn parameters(&self) -> Vec<Vec<u8>> {
        let mut parameters = [self.address, self.user, self.password, self.database].map(|it| self.text(it)).to_vec();
        self.link.look(|connection, transport| {
            let (own, options) = (&connection.options_impl, &transport.options);
            let texts = [own.charset_name, options.ssl_cipher, options.ssl_passphrase];
            // SAFETY: each is null or a C string.
            parameters.extend(texts.map(|text| unsafe { copy_of(text) }));
            let numbers = [self.flags, own.max_allowed_packet, options.timeout_read, options.ssl_verify_peer];
            parameters.push(format!("{numbers:?} {}", options.net_read_buffer_size).into());
        });
        parameters
    }

    /// The paths of its keys and certificates. One that is not set is empty.
    pub fn files(&self) -> [Vec<u8>; 5] {
        // SAFETY: a connection always has its codec, and each is null or a C string.
        self.link.look(|connection, transport| unsafe {
            let MYSQLND_VIO_OPTIONS { ssl_key, ssl_cert, ssl_ca, ssl_capath, .. } = transport.options;
            let public_key = (*(*connection.protocol_frame_codec).data).sha256_server_public_key;
            [ssl_key, ssl_cert, ssl_ca, ssl_capath, public_key].map(|path| copy_of(path))
        })
    }

    /// The real handshake. It may warn, and so run userland code. A `lasting` stream can outlive the request.
    pub fn connect(&mut self, is_lasting: bool) -> bool {
        unsafe extern "C" fn connect_lasting(
            transport: *mut MYSQLND_VIO,
            address: MYSQLND_CSTRING,
            _is_persistent: bool,
            stats: *mut MYSQLND_STATS,
            errors: *mut MYSQLND_ERROR_INFO,
        ) -> enum_func_status {
            // SAFETY: the transport gets its method back. A stream knows by itself which memory it is in.
            unsafe {
                let connect = own().tables.vio.get.and_then(|table| (*table()).connect);
                (*(*transport).data).m.connect = connect;
                connect.map_or(FAIL, |connect| connect(transport, address, true, stats, errors))
            }
        }
        if is_lasting {
            self.link.look(|_, transport| transport.m.connect = Some(connect_lasting));
        }
        let Self { link, address, user, password, database, flags } = self;
        // SAFETY: the arguments are those that mysqlnd passed.
        unsafe { call!(own().connection.connect_handshake, link.0, address, user, password, database, *flags) == PASS }
    }

    pub fn error_number(&self) -> u32 {
        self.link.look(|connection, _| connection.error_info_impl.error_no)
    }

    /// Zero takes an error back.
    pub fn set_error(&mut self, number: u32, message: &str) {
        // SAFETY: mysqlnd copies the texts.
        unsafe {
            let (errors, message) = ((*self.link.0).error_info, c_string(message));
            call!((*(*errors).m).set_client_error, errors, number, c"HY000".as_ptr(), message.as_ptr());
        }
    }

    /// Undoes a handshake, so that there can be another. The options stay.
    pub fn start_over(&mut self) {
        self.set_error(0, "");
        let (vio, stats, errors) = self.link.look(|it, _| (it.vio, it.stats, it.error_info));
        // SAFETY: these are the connection's own.
        unsafe { call!((*(*vio).data).m.close_stream, vio, stats, errors) };
        self.link.look(|connection, _| {
            connection.state.state = CONN_ALLOCED;
            replace_text(&mut connection.server_version, None, connection.persistent);
        });
    }

    pub fn greeting(&self) -> Greeting {
        // SAFETY: the strings are live or null.
        self.link.look(|connection, transport| unsafe {
            Greeting {
                thread_id: connection.thread_id,
                protocol_version: connection.protocol_version,
                capabilities: connection.server_capabilities,
                server_status: connection.upsert_status_impl.server_status,
                is_encrypted: transport.ssl,
                charsets: [connection.charset, connection.greet_charset],
                server_version: copy_of(connection.server_version),
                scramble: bytes_of(connection.authentication_plugin_data).into(),
                authentication: copy_of(connection.options_impl.auth_protocol),
            }
        })
    }

    /// `None` if it cannot outlive the request.
    pub fn take_stream(&mut self) -> Option<Stream> {
        self.link.take_stream()
    }

    /// Leaves the connection as the handshake of that stream did.
    pub fn adopt(&mut self, stream: Stream, greeting: &Greeting) {
        self.start_over();
        self.link.look(|connection, transport| {
            (transport.stream, transport.ssl) = (stream.into_raw(), greeting.is_encrypted);
            (connection.thread_id, connection.protocol_version) = (greeting.thread_id, greeting.protocol_version);
            connection.server_capabilities = greeting.capabilities;
            [connection.charset, connection.greet_charset] = greeting.charsets;
            let status = &mut connection.upsert_status_impl;
            (status.warning_count, status.affected_rows, status.last_insert_id) = (0, 0, 0);
            status.server_status = greeting.server_status;
            let (scramble, is_persistent) = (&mut connection.authentication_plugin_data, connection.persistent);
            scramble.l = greeting.scramble.len();
            replace_text(&mut scramble.s, Some(&greeting.scramble), is_persistent);
            replace_text(&mut connection.server_version, Some(&greeting.server_version), is_persistent);
            replace_text(&mut connection.options_impl.auth_protocol, Some(&greeting.authentication), is_persistent);
        });
    }

    /// For an adopted stream. It leaves any database, and gives up on a server that is silent for so many seconds.
    pub fn log_in_again(&mut self, seconds: i64) -> bool {
        let (connection, stream) = (self.link.0, self.link.look(|_, transport| transport.stream));
        let (Self { user, password, .. }, false) = (&*self, stream.is_null()) else { return false };
        self.link.look(|connection, _| connection.state.state = CONN_READY);
        // SAFETY: the credentials are C strings. An adopted stream is one of PHP's own sockets, and is live for as
        // long as the transport has it.
        let is_logged_in = silently(|| unsafe {
            let timeout = || &raw mut (*(*stream).abstract_.cast::<php_netstream_data_t>()).timeout;
            let own_timeout = timeout().replace(timeval { tv_sec: seconds, tv_usec: 0 });
            let status =
                call!(own().connection.change_user, connection, user.s, password.s, c"".as_ptr(), true, password.l);
            if self.link.look(|_, transport| transport.stream) == stream {
                timeout().write(own_timeout);
            }
            status == PASS
        });
        is_logged_in == Some(true)
    }
}

/// `place` is a field that holds null or memory of mysqlnd's.
fn replace_text(place: &mut *mut c_char, text: Option<&[u8]>, is_persistent: bool) {
    macro_rules! allocator {
        ($method:ident, $($argument:expr),*) => {{
            #[cfg(not(php_debug))]
            let result = call!(own().allocator.$method, $($argument),*);
            #[cfg(php_debug)]
            let result = call!(own().allocator.$method, $($argument),*, c"windwalker_pool".as_ptr(), 0);
            result
        }};
    }
    // SAFETY: the old memory is of this kind, and the new has room for the text and its end.
    unsafe {
        let old = std::mem::take(place);
        if !old.is_null() {
            allocator!(m_pefree, old.cast(), is_persistent);
        }
        if let Some(text) = text {
            *place = allocator!(m_pecalloc, 1, text.len() + 1, is_persistent).cast();
            place.cast::<u8>().copy_from(text.as_ptr(), text.len());
        }
    }
}

/// Dropping it has mysqlnd close the connection, with whatever stream is left.
pub struct Closing<'a> {
    link: Link,
    status: &'a mut enum_func_status,
}

impl Closing<'_> {
    pub fn id(&self) -> ClientId {
        ClientId::of(self.link.0)
    }

    pub fn thread_id(&self) -> u64 {
        self.link.look(|connection, _| connection.thread_id)
    }

    /// The server's flags, as of its last answer that was no error.
    pub fn server_status(&self) -> u32 {
        self.link.look(|connection, _| connection.upsert_status_impl.server_status)
    }

    /// `None` if a result is unread, or the connection is lost.
    pub fn take_stream(&mut self) -> Option<Stream> {
        self.link.look(|connection, _| connection.state.state == CONN_READY).then(|| self.link.take_stream())?
    }

    pub fn copy_socket(&self) -> Option<Socket> {
        // SAFETY: the stream is live.
        unsafe { stream::copy_socket(NonNull::new(self.link.look(|_, transport| transport.stream))?.as_ptr()) }
    }
}

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        // SAFETY: the connection is the one that mysqlnd passed.
        *self.status = own().connection.send_close.map_or(FAIL, |close| unsafe { close(self.link.0) });
    }
}

//! A connection that mysqlnd is about to open.

use std::ffi::{c_char, c_uint};

use super::stream::{attach, close_on_exec};
use super::{bytes_at, call, id_of, own};
use crate::session::mysql::{Account, Greeting, Stream};
use crate::session::watch::ClientId;
use crate::zend::error::c_string;
use crate::zend::module::PhpThread;
use crate::zend::sys::*;
use crate::zend::text::copy_of;

pub struct Handshake {
    connection: *mut MYSQLND_CONN_DATA,
    /// The address, the user, the password and the database.
    arguments: [MYSQLND_CSTRING; 4],
    flags: c_uint,
}

pub struct Credentials {
    pub user: Vec<u8>,
    pub password: Vec<u8>,
    pub database: Vec<u8>,
    /// That of the client's key.
    pub passphrase: Vec<u8>,
}

impl Handshake {
    /// # Safety
    /// The arguments are those of mysqlnd's call, which the result does not outlive.
    pub(super) unsafe fn new(
        connection: *mut MYSQLND_CONN_DATA,
        arguments: [MYSQLND_CSTRING; 4],
        flags: c_uint,
    ) -> Self {
        Self { connection, arguments, flags }
    }

    /// `look` must not call mysqlnd.
    fn look<R>(&self, look: impl FnOnce(&mut MYSQLND_CONN_DATA, &mut st_mysqlnd_vio_data) -> R) -> R {
        // SAFETY: a connection always has its transport, and nothing else runs meanwhile.
        unsafe { look(&mut *self.connection, &mut *(*(*self.connection).vio).data) }
    }

    fn argument(&self, index: usize) -> Vec<u8> {
        // SAFETY: it is live during the call.
        unsafe { bytes_at(self.arguments[index].s, self.arguments[index].l) }.into()
    }

    pub fn id(&self) -> ClientId {
        // SAFETY: the connection is live.
        unsafe { id_of(self.connection) }
    }

    /// Such as `tcp://host:3306` or `unix:///run/mysqld.sock`.
    pub fn address(&self) -> Vec<u8> {
        self.argument(0)
    }

    pub fn credentials(&self) -> Credentials {
        // SAFETY: it is null or a C string.
        let passphrase = self.look(|_, transport| unsafe { copy_of(transport.options.ssl_passphrase) });
        Credentials { user: self.argument(1), password: self.argument(2), database: self.argument(3), passphrase }
    }

    pub fn thread(&self) -> PhpThread {
        // SAFETY: mysqlnd calls its handshake in one of PHP's threads.
        unsafe { PhpThread::assume() }
    }

    pub fn is_compressed(&self) -> bool {
        self.flags & CLIENT_COMPRESS != 0
    }

    /// All that decides what session this gives, but for [`Self::credentials`] and [`Self::files`].
    pub fn parameters(&self) -> Vec<Vec<u8>> {
        let mut parameters = vec![self.address()];
        self.look(|connection, transport| {
            let (own, options) = (&connection.options_impl, &transport.options);
            let texts = [own.charset_name, options.ssl_cipher];
            // SAFETY: each is null or a C string.
            parameters.extend(texts.map(|text| unsafe { copy_of(text) }));
            let numbers = [self.flags, own.max_allowed_packet, options.timeout_read, options.ssl_verify_peer];
            parameters.push(
                [numbers.map(u32::to_ne_bytes).as_flattened(), &options.net_read_buffer_size.to_ne_bytes()].concat(),
            );
        });
        parameters
    }

    /// The paths of its keys and certificates. One that is not set is empty.
    pub fn files(&self) -> [Vec<u8>; 5] {
        // SAFETY: a connection always has its codec, and each is null or a C string.
        self.look(|connection, transport| unsafe {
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
                (*(*transport).data).m.connect = own().transport.connect;
                let status =
                    own().transport.connect.map_or(FAIL, |connect| connect(transport, address, true, stats, errors));
                if status == PASS {
                    close_on_exec((*(*transport).data).stream);
                }
                status
            }
        }
        if is_lasting {
            self.look(|_, transport| transport.m.connect = Some(connect_lasting));
        }
        let [address, user, password, database] = &self.arguments;
        // SAFETY: the arguments are those that mysqlnd passed.
        unsafe {
            call!(own().connection.connect_handshake, self.connection, address, user, password, database, self.flags)
                == PASS
        }
    }

    /// With the server's message.
    pub fn error(&self) -> (u32, Vec<u8>) {
        // SAFETY: the message is a C string.
        self.look(|it, _| (it.error_info_impl.error_no, unsafe { copy_of(it.error_info_impl.error.as_ptr()) }))
    }

    /// Zero takes an error back.
    pub fn set_error(&mut self, number: u32, message: &str) {
        // SAFETY: mysqlnd copies the texts.
        unsafe {
            let (errors, message) = ((*self.connection).error_info, c_string(message));
            call!((*(*errors).m).set_client_error, errors, number, c"HY000".as_ptr(), message.as_ptr());
        }
    }

    /// Undoes a handshake, so that there can be another. The options stay.
    pub fn start_over(&mut self) {
        self.set_error(0, "");
        let (vio, stats, errors) = self.look(|it, _| (it.vio, it.stats, it.error_info));
        // SAFETY: these are the connection's own.
        unsafe { call!((*(*vio).data).m.close_stream, vio, stats, errors) };
        self.look(|connection, _| {
            connection.state.state = CONN_ALLOCED;
            replace_text(&mut connection.server_version, None, connection.persistent);
        });
    }

    /// For a connection that has a session.
    pub fn account(&self) -> Account {
        let Credentials { user, password, database, .. } = self.credentials();
        // SAFETY: the strings are live or null, and a character set is null or a constant.
        self.look(|connection, transport| unsafe {
            let MYSQLND_STRING { s: challenge, l: length } = connection.authentication_plugin_data;
            Account {
                user,
                password,
                database,
                collation: connection.charset.as_ref().map_or(0, |charset| charset.nr as u16),
                plugin: copy_of(connection.options_impl.auth_protocol),
                challenge: bytes_at(challenge, length).into(),
                is_encrypted: transport.ssl,
                flags: self.flags,
            }
        })
    }

    pub fn greeting(&self) -> Greeting {
        // SAFETY: as in `account`.
        self.look(|connection, _| unsafe {
            Greeting {
                thread_id: connection.thread_id,
                protocol_version: connection.protocol_version,
                capabilities: connection.server_capabilities,
                server_collation: connection.greet_charset.as_ref().map_or(0, |charset| charset.nr as u16),
                server_version: copy_of(connection.server_version),
            }
        })
    }

    /// Leaves the connection as the handshake of that stream did. The server's `status` tells it how to escape strings.
    pub fn adopt(&mut self, stream: Stream, account: &Account, greeting: &Greeting, status: u32) -> bool {
        // SAFETY: it takes any number, and returns null or a constant.
        let charsets =
            [account.collation, greeting.server_collation].map(|it| unsafe { (own().find_charset)(it.into()) });
        // SAFETY: mysqlnd calls its handshake in one of PHP's threads, in a request.
        let attached = (!charsets[0].is_null()).then(|| unsafe { attach(stream.transport) }).flatten();
        let Some((stream, is_new)) = attached else { return false };
        self.start_over();
        self.look(|connection, transport| {
            (transport.stream, transport.ssl) = (stream.as_ptr(), account.is_encrypted);
            (connection.thread_id, connection.protocol_version) = (greeting.thread_id, greeting.protocol_version);
            connection.server_capabilities = greeting.capabilities;
            [connection.charset, connection.greet_charset] =
                [charsets[0], charsets[usize::from(!charsets[1].is_null())]];
            let upsert = &mut connection.upsert_status_impl;
            (upsert.warning_count, upsert.affected_rows, upsert.last_insert_id, upsert.server_status) =
                (0, 0, 0, status);
            let (challenge, is_persistent) = (&mut connection.authentication_plugin_data, connection.persistent);
            challenge.l = account.challenge.len();
            replace_text(&mut challenge.s, Some(&account.challenge), is_persistent);
            replace_text(&mut connection.server_version, Some(&greeting.server_version), is_persistent);
            replace_text(&mut connection.options_impl.auth_protocol, Some(&account.plugin), is_persistent);
        });
        if is_new {
            let (vio, stats, errors) = self.look(|it, _| (it.vio, it.stats, it.error_info));
            // SAFETY: these are the connection's own, and the address is the one that mysqlnd passed.
            unsafe { call!((*(*vio).data).m.post_connect_set_opt, vio, self.arguments[0], stats, errors) };
        }
        true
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

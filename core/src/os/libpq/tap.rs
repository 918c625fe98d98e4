//! Stands between libpq and its socket during a login, to hear what the server says or to say it in the server's place.
//! At any other time, and in any other thread, each call goes straight through.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::OnceLock;

use nix::errno::Errno;

use super::functions::pq;
use super::{Greeting, Heard};
use crate::os::socket::Socket;
use crate::os::{imports, symbols};

pub enum Mode {
    Off,
    Listening(Heard),
    /// `unread` is what libpq is still to receive.
    Replaying {
        greeting: Greeting,
        socket: Socket,
        unread: Vec<u8>,
    },
    /// Whatever libpq sends goes nowhere.
    Mute,
}

thread_local! {
    /// It is off whenever a thread ends, so it needs no destructor.
    static MODE: RefCell<std::mem::ManuallyDrop<Mode>> = const { RefCell::new(std::mem::ManuallyDrop::new(Mode::Off)) };
}

type SslRead = unsafe extern "C" fn(*mut c_void, *mut u8, c_int) -> c_int;
type AcquireCredentials = unsafe extern "C" fn(*mut u32, usize, u32, usize, c_int, usize, usize, usize) -> u32;

static SSL_READ: OnceLock<SslRead> = OnceLock::new();
static ACQUIRE_CREDENTIALS: OnceLock<AcquireCredentials> = OnceLock::new();
static IS_INSTALLED: OnceLock<bool> = OnceLock::new();

/// Without it, sessions stay with their workers.
pub fn install() {
    IS_INSTALLED.get_or_init(|| {
        let library = pq().PQconnectdb as *const c_void;
        let mut replacements = vec![
            ("connect", connect as *const c_void),
            ("getaddrinfo", look_up as *const c_void),
            ("send", send as *const c_void),
            ("recv", receive as *const c_void),
        ];
        let needed: Vec<_> = replacements.iter().map(|(name, _)| *name).collect();
        // SAFETY: each function has the signature that is given here, and so has its replacement.
        unsafe {
            if let Some(own) = symbols::find_beside(library, c"SSL_read") {
                SSL_READ.get_or_init(|| std::mem::transmute::<*mut c_void, SslRead>(own.as_ptr()));
                replacements.push(("SSL_read", receive_decrypted as *const c_void));
            }
            if let Some(own) = symbols::find_beside(library, c"gss_acquire_cred") {
                ACQUIRE_CREDENTIALS
                    .get_or_init(|| std::mem::transmute::<*mut c_void, AcquireCredentials>(own.as_ptr()));
                replacements.push(("gss_acquire_cred", acquire_credentials as *const c_void));
            }
            imports::redirect(library, &replacements).is_ok_and(|replaced| replaced.starts_with(&needed))
        }
    });
}

pub fn is_installed() -> bool {
    IS_INSTALLED.get() == Some(&true)
}

/// Returns the mode as `work` has left it.
pub fn with_mode<R>(mode: Mode, work: impl FnOnce() -> R) -> (R, Mode) {
    let replace = |new| in_mode(|mode| std::mem::replace(mode, new));
    replace(mode);
    (work(), replace(Mode::Off))
}

fn in_mode<R>(work: impl FnOnce(&mut Mode) -> R) -> R {
    MODE.with_borrow_mut(|mode| work(mode))
}

/// Before its first message, libpq may ask for TLS or for Kerberos's encryption. The answer is one byte.
fn asks_for_encryption(message: &[u8]) -> bool {
    matches!(message, [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f | 0x30])
}

unsafe extern "C" fn connect(descriptor: c_int, address: *const libc::sockaddr, length: libc::socklen_t) -> c_int {
    // SAFETY: the arguments are the caller's own, and the address has that length. The descriptor is libpq's new socket.
    unsafe {
        let wanted = std::slice::from_raw_parts(address.cast::<u8>(), length as usize);
        let replayed = in_mode(|mode| match mode {
            Mode::Replaying { greeting, socket, .. } if greeting.address == wanted => {
                let is_copied = libc::dup2(socket.as_fd().as_raw_fd(), descriptor) == descriptor;
                Some(if is_copied { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) } else { -1 })
            }
            // libpq then tries its next host.
            Mode::Replaying { .. } => {
                Errno::ECONNREFUSED.set();
                Some(-1)
            }
            Mode::Listening(heard) => {
                *heard = Heard { address: wanted.into(), ..Heard::default() };
                None
            }
            Mode::Off | Mode::Mute => None,
        });
        replayed.unwrap_or_else(|| libc::connect(descriptor, address, length))
    }
}

/// A replay asks no name server.
unsafe extern "C" fn look_up(
    host: *const c_char,
    port: *const c_char,
    hints: *const libc::addrinfo,
    found: *mut *mut libc::addrinfo,
) -> c_int {
    // SAFETY: the arguments are the caller's own, and the host is null or a C string.
    unsafe {
        let replayed = in_mode(|mode| match mode {
            Mode::Replaying { greeting, .. } if !host.is_null() => {
                let is_right =
                    [&greeting.host, &greeting.number].iter().any(|it| **it == CStr::from_ptr(host).to_bytes());
                Some(CString::new(greeting.number.clone()).ok().filter(|_| is_right))
            }
            _ => None,
        });
        match replayed {
            Some(Some(number)) => libc::getaddrinfo(number.as_ptr(), port, hints, found),
            Some(None) => libc::EAI_NONAME,
            None => libc::getaddrinfo(host, port, hints, found),
        }
    }
}

unsafe extern "C" fn send(descriptor: c_int, bytes: *const u8, length: usize, flags: c_int) -> isize {
    // SAFETY: the arguments are the caller's own, and there are so many bytes.
    unsafe {
        let message = std::slice::from_raw_parts(bytes, length);
        let is_swallowed = in_mode(|mode| {
            match mode {
                Mode::Replaying { unread, .. } if asks_for_encryption(message) => unread.push(b'N'),
                Mode::Replaying { unread, greeting, .. } => unread.append(&mut greeting.messages),
                Mode::Listening(heard) => heard.answers_on_encryption += usize::from(asks_for_encryption(message)),
                Mode::Off | Mode::Mute => {}
            }
            matches!(mode, Mode::Replaying { .. } | Mode::Mute)
        });
        if is_swallowed { length as isize } else { libc::send(descriptor, bytes.cast(), length, flags) }
    }
}

unsafe extern "C" fn receive(descriptor: c_int, buffer: *mut u8, length: usize, flags: c_int) -> isize {
    // SAFETY: the arguments are the caller's own. The buffer has that length, and holds as many bytes as were received.
    in_mode(|mode| unsafe {
        if let Mode::Replaying { unread, .. } = mode {
            let count = length.min(unread.len());
            buffer.copy_from(unread.drain(..count).as_slice().as_ptr(), count);
            return count as isize;
        }
        let count = libc::recv(descriptor, buffer.cast(), length, flags);
        if let (Mode::Listening(heard), 1..) = (mode, count) {
            heard.plain.extend(std::slice::from_raw_parts(buffer, count as usize));
        }
        count
    })
}

unsafe extern "C" fn receive_decrypted(connection: *mut c_void, buffer: *mut u8, length: c_int) -> c_int {
    // SAFETY: as in `receive`.
    unsafe {
        let count = SSL_READ.get().map_or(-1, |read| read(connection, buffer, length));
        in_mode(|mode| {
            if let (Mode::Listening(heard), 1..) = (mode, count) {
                heard.decrypted.extend(std::slice::from_raw_parts(buffer, count as usize));
            }
        });
        count
    }
}

/// Looking for Kerberos's tickets reads several files, and a session that can move has not used one to encrypt.
unsafe extern "C" fn acquire_credentials(
    minor: *mut u32,
    name: usize,
    time: u32,
    mechanisms: usize,
    usage: c_int,
    credentials: usize,
    actual_mechanisms: usize,
    actual_time: usize,
) -> u32 {
    const NO_CREDENTIALS: u32 = 7 << 16;
    match ACQUIRE_CREDENTIALS.get().filter(|_| !in_mode(|mode| matches!(mode, Mode::Replaying { .. }))) {
        // SAFETY: the arguments are the caller's own.
        Some(own) => unsafe { own(minor, name, time, mechanisms, usage, credentials, actual_mechanisms, actual_time) },
        None => NO_CREDENTIALS,
    }
}

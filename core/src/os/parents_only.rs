//! Sockets that a forked child must not inherit.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use parking_lot::Mutex;

/// A descriptor's number, and the socket that it stood for.
type Entry = (RawFd, Option<libc::ino_t>);

static GUARDED: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

/// While this lives, a child finds a dead socket under the descriptor's number. It can then close that in the usual way,
/// and its goodbye reaches nobody. If the owner closes the socket first, whatever gets the number next is left alone.
pub struct ParentsOnly(Entry);

impl ParentsOnly {
    pub fn new(socket: BorrowedFd) -> Self {
        let entry = (socket.as_raw_fd(), inode_of(socket.as_raw_fd()));
        GUARDED.lock().push(entry);
        Self(entry)
    }
}

impl Drop for ParentsOnly {
    fn drop(&mut self) {
        let mut guarded = GUARDED.lock();
        if let Some(index) = guarded.iter().position(|entry| *entry == self.0) {
            guarded.swap_remove(index);
        }
    }
}

/// `None` unless it is an open socket.
fn inode_of(descriptor: RawFd) -> Option<libc::ino_t> {
    // SAFETY: the struct is plain integers, and the call takes any number.
    unsafe {
        let mut found: libc::stat = std::mem::zeroed();
        let is_open = libc::fstat(descriptor, &raw mut found) == 0;
        (is_open && found.st_mode & libc::S_IFMT == libc::S_IFSOCK).then_some(found.st_ino)
    }
}

/// For a child, straight after the fork.
pub(super) fn replace_all() {
    for &(descriptor, inode) in GUARDED.try_lock().iter().flat_map(|all| all.iter()) {
        if inode.is_none() || inode_of(descriptor) != inode {
            continue;
        }
        // SAFETY: it is still the socket whose owner has asked for this, and the child has no other thread. Closing it
        // first leaves a number free for the dead socket.
        unsafe {
            libc::close(descriptor);
            let dead = libc::socket(libc::AF_UNIX, libc::SOCK_STREAM, 0);
            if dead != descriptor {
                libc::dup2(dead, descriptor);
                libc::close(dead);
            }
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    /// Whether a child finds the same socket under that number.
    fn is_inherited(descriptor: RawFd) -> bool {
        let (inode, mut status) = (inode_of(descriptor), 0);
        // SAFETY: the child makes only system calls.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                replace_all();
                libc::_exit((inode_of(descriptor) != inode).into());
            }
            libc::waitpid(child, &raw mut status, 0);
        }
        status == 0
    }

    #[test]
    fn a_guard_does_not_pass_to_the_next_socket_of_that_number() {
        let (first, second) = UnixStream::pair().unwrap();
        let _guard = ParentsOnly::new(first.as_fd());
        assert!(!is_inherited(first.as_raw_fd()));

        // SAFETY: both descriptors are this test's.
        unsafe { libc::dup2(second.as_raw_fd(), first.as_raw_fd()) };
        assert!(is_inherited(first.as_raw_fd()));
    }
}

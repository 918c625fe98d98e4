//! POSIX byte-range locks. The kernel drops them when the process dies, and a forked child does not
//! inherit them.
//!
//! They belong to the process: it never conflicts with itself, so it keeps its own list. And closing
//! any descriptor of a file drops them all, so there must be only one.

use std::collections::BTreeSet;
use std::fs::File;

use nix::fcntl::{FcntlArg, fcntl};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::fork;

pub struct LockableFile {
    pub file: File,
    /// The bytes that this process holds.
    own: Mutex<fork::Local<BTreeSet<usize>>>,
}

impl LockableFile {
    pub fn new(file: File) -> Self {
        Self { file, own: Mutex::default() }
    }

    fn own(&self) -> MappedMutexGuard<'_, BTreeSet<usize>> {
        MutexGuard::map(self.own.lock(), fork::Local::get_mut)
    }

    /// Never waits. False if anybody has it, this process included.
    pub fn try_lock(&self, byte: usize) -> bool {
        let mut own = self.own();
        !own.contains(&byte) && self.take(byte) && own.insert(byte)
    }

    /// If the system cannot say, it counts as locked.
    pub fn is_locked(&self, byte: usize) -> bool {
        let mut lock = write_lock(byte);
        self.own().contains(&byte)
            || fcntl(&self.file, FcntlArg::F_GETLK(&mut lock)).is_err()
            || lock.l_type != libc::F_UNLCK as libc::c_short
    }

    /// The id of the process that has the lock.
    pub fn owner_of(&self, byte: usize) -> Option<i64> {
        if self.holds(byte) {
            return Some(std::process::id().into());
        }
        let mut lock = write_lock(byte);
        fcntl(&self.file, FcntlArg::F_GETLK(&mut lock)).ok()?;
        (lock.l_type != libc::F_UNLCK as libc::c_short).then_some(lock.l_pid.into())
    }

    /// Takes the locks again, in case other code in this process has opened and closed the file.
    /// Those that another process has taken meanwhile are forgotten.
    pub fn renew(&self) {
        self.own().retain(|byte| self.take(*byte));
    }

    pub fn holds(&self, byte: usize) -> bool {
        self.own().contains(&byte)
    }

    fn take(&self, byte: usize) -> bool {
        fcntl(&self.file, FcntlArg::F_SETLK(&write_lock(byte))).is_ok()
    }
}

fn write_lock(byte: usize) -> libc::flock {
    // SAFETY: the struct is plain integers, and systems differ in what others it has.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_whence) = (libc::F_WRLCK as libc::c_short, libc::SEEK_SET as libc::c_short);
    (lock.l_start, lock.l_len) = (byte as libc::off_t, 1);
    lock
}

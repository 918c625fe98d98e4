//! The file that the pools of one name share: the engine's words, and then the name.

use std::fs::{Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::folder::{self, HostError, failed};
use crate::engine::host::{Format, Memory, WORDS, has_format, stamp_format};
use crate::os::locks::LockableFile;
use crate::os::mapping::Mapping;

pub const NAME_AT: u64 = Mapping::<WORDS>::BYTES.get() as u64;
pub const MAX_NAME_BYTES: usize = 65_536;

pub struct SharedFile {
    pub path: PathBuf,
    pub identity: (u64, u64),
    pub locks: LockableFile,
    mapping: Mapping<WORDS>,
    /// With the name that it was last set up for.
    length: AtomicU64,
}

pub fn identity(found: &Metadata) -> (u64, u64) {
    (found.dev(), found.ino())
}

impl SharedFile {
    /// This process must not have the file open already.
    pub fn open(path: &Path, may_create: bool) -> Result<Self, HostError> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(may_create).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let file = options.open(path).map_err(|error| failed(path, &error))?;
        let found = file.metadata().map_err(|error| failed(path, &error))?;
        folder::check_private(path, &found, false)?;
        let mapping = Mapping::of(&file).map_err(|error| failed(path, &error))?;
        Ok(Self {
            path: path.into(),
            identity: identity(&found),
            locks: LockableFile::new(file),
            mapping,
            length: AtomicU64::new(0),
        })
    }

    /// Whether its path still leads to it, and it has not been cut short.
    pub fn is_in_place(&self) -> bool {
        self.path
            .symlink_metadata()
            .is_ok_and(|found| identity(&found) == self.identity && found.len() == self.length.load(Relaxed))
    }

    fn format_on_disk(&self) -> Result<Format, HostError> {
        let mut first_bytes = [0; 8];
        self.locks.file.read_at(&mut first_bytes, 0).map_err(|error| failed(&self.path, &error))?;
        self.accept(Format::of(first_bytes))
    }

    fn accept(&self, format: Format) -> Result<Format, HostError> {
        format.accepted().map_err(|fault| {
            let cure =
                "Delete the file once no other release uses it, or set windwalker_pool.host_dir to another folder.";
            format!("The host's shared state at {} {fault}. {cure}", self.path.display())
        })
    }

    /// Sets up a file that is new, truncated or wiped. Any number of processes may do so at once,
    /// because they all write the same.
    pub fn prepare(self: &Arc<Self>, name: &[u8]) -> Result<(), HostError> {
        self.format_on_disk()?;
        let write_name = || -> io::Result<()> {
            if self.name()? != name {
                self.locks.file.write_all_at(name, NAME_AT)?;
                self.locks.file.set_len(NAME_AT + name.len() as u64)?;
            }
            self.mapping.reattach(&self.locks.file)
        };
        write_name().map_err(|error| failed(&self.path, &error))?;
        self.length.store(NAME_AT + name.len() as u64, Relaxed);
        self.accept(stamp_format(self))?;
        // The stamp went to private memory if the file had no room for it.
        match self.format_on_disk()? {
            Format::Ours => Ok(()),
            _ => Err(self.no_room()),
        }
    }

    pub fn no_room(&self) -> HostError {
        failed(&self.path, &io::Error::other("it cannot be written, as when its file system is full"))
    }

    fn name(&self) -> io::Result<Vec<u8>> {
        let length = self.locks.file.metadata()?.len().saturating_sub(NAME_AT).min(MAX_NAME_BYTES as u64 + 1);
        let mut name = vec![0; length as usize];
        let read = self.locks.file.read_at(&mut name, NAME_AT)?;
        name.truncate(read);
        Ok(name)
    }

    /// For reading it without joining. `None` if no pool has set it up yet.
    pub fn checked_name(self: &Arc<Self>) -> Result<Option<Vec<u8>>, HostError> {
        let is_ours = self.format_on_disk()? == Format::Ours;
        let name = self.name().map_err(|error| failed(&self.path, &error))?;
        let is_named = self.path.file_name() == folder::file_for(Path::new(""), &name).file_name();
        if is_ours && is_named && !has_format(self) {
            self.mapping.reattach(&self.locks.file).map_err(|error| failed(&self.path, &error))?;
        }
        Ok((is_ours && is_named).then_some(name))
    }
}

impl Memory for Arc<SharedFile> {
    #[inline(always)]
    fn word(&self, index: usize) -> &AtomicU64 {
        &self.mapping.words()[index]
    }

    fn make_room_for(&self, index: usize) -> bool {
        self.locks.file.write_all_at(&[0; size_of::<u64>()], (index * size_of::<u64>()) as u64).is_ok()
    }

    fn try_lock(&self, byte: usize) -> bool {
        self.locks.try_lock(byte)
    }

    fn is_locked(&self, byte: usize) -> bool {
        self.locks.is_locked(byte)
    }
}

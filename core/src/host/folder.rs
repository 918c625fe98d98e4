//! The folder of the shared state, and the checks that keep it private.

use std::ffi::OsStr;
use std::fs::{DirBuilder, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access, geteuid};

/// Why the shared state cannot be used. It names the cure.
pub type HostError = String;

const CURE: &str = "or set windwalker_pool.host_dir to a private folder";
const EXTENSION: &str = "pool";
pub const DEFAULT_PARENT: &str = "/dev/shm";
const DEFAULT_PREFIX: &str = "windwalker_pool-";

/// The default is in memory, and not under /tmp, of which systemd gives PHP-FPM a private one.
pub fn default_folder() -> PathBuf {
    format!("{DEFAULT_PARENT}/{DEFAULT_PREFIX}{}", geteuid()).into()
}

pub fn locate(configured: &[u8]) -> Result<PathBuf, HostError> {
    let folder = match configured.trim_ascii() {
        [] => default_folder(),
        // Without a final slash, which would follow a link.
        configured => Path::new(OsStr::from_bytes(configured)).components().collect(),
    };
    match folder.is_absolute() {
        true => Ok(folder),
        false => Err(format!("windwalker_pool.host_dir must be an absolute path, {folder:?} given.")),
    }
}

/// A name never becomes a path.
pub fn file_for(folder: &Path, name: &[u8]) -> PathBuf {
    folder.join(format!("{:032x}.{EXTENSION}", xxhash_rust::xxh3::xxh3_128(name)))
}

pub fn is_default_folder(path: &Path) -> bool {
    let user = path.file_name().and_then(|name| name.to_str()?.strip_prefix(DEFAULT_PREFIX));
    user.is_some_and(|user| user.parse::<u32>().is_ok()) && path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

pub fn is_pool_file(path: &Path) -> bool {
    let is_hash = |stem: &OsStr| stem.len() == 32 && stem.as_bytes().iter().all(u8::is_ascii_hexdigit);
    path.extension() == Some(EXTENSION.as_ref()) && path.file_stem().is_some_and(is_hash)
}

/// False if it does not exist.
pub fn check(folder: &Path) -> Result<bool, HostError> {
    match folder.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        found => check_private(folder, &found.map_err(|error| failed(folder, &error))?, true).map(|()| true),
    }
}

pub fn create(folder: &Path) -> Result<(), HostError> {
    if !check(folder)? {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|error| failed(folder, &error))?;
        check(folder)?;
    }
    Ok(())
}

/// Root may be about to become the folder's owner. So unless `is_as_worker`, only what holds for every user counts for root.
pub fn foresee(folder: &Path, is_as_worker: bool) -> Result<(), HostError> {
    let is_user_known = is_as_worker || !geteuid().is_root();
    match folder.symlink_metadata() {
        Ok(found) => check_owned_by(if is_user_known { geteuid().as_raw() } else { found.uid() }, folder, &found, true),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failed(folder, &error)),
        Err(_) => {
            let nearest = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(folder);
            access(nearest, AccessFlags::W_OK | AccessFlags::X_OK).map_err(|error| failed(folder, &error.into()))
        }
    }
}

pub fn files(folder: &Path) -> Result<Vec<PathBuf>, HostError> {
    if !check(folder)? {
        return Ok(Vec::new());
    }
    let entries = folder.read_dir().map_err(|error| failed(folder, &error))?;
    Ok(entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension() == Some(EXTENSION.as_ref()))
        .collect())
}

pub fn check_private(path: &Path, found: &Metadata, is_folder: bool) -> Result<(), HostError> {
    check_owned_by(geteuid().as_raw(), path, found, is_folder)
}

pub fn check_owned_by(user: u32, path: &Path, found: &Metadata, is_folder: bool) -> Result<(), HostError> {
    let (fault, cure) = if found.is_symlink() || (found.is_file() && found.nlink() > 1) {
        ("is a link", "Remove it")
    } else if is_folder && !found.is_dir() {
        ("is not a folder", "Remove it")
    } else if !is_folder && !found.is_file() {
        ("is not a plain file", "Remove it")
    } else if found.uid() != user {
        ("belongs to another user", "Run as its owner, look at it with the command windwalker-pool")
    } else if found.mode() & 0o022 != 0 {
        ("is writable by others", "Run chmod go-w on it")
    } else {
        return Ok(());
    };
    Err(format!("The host's shared state at {} {fault}. {cure}, {CURE}.", path.display()))
}

pub fn failed(path: &Path, error: &io::Error) -> HostError {
    format!("The host's shared state at {} cannot be used: {error}. Mend that, {CURE}.", path.display())
}

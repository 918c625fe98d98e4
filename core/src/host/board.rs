//! The file in which the workers of a folder, and its operator, say what holds for the sessions of every server.
//!
//! Each word is only ever replaced by the time of day, so that a change needs no reading, and any value is a valid one.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::file::identity;
use super::folder::{self, HostError, failed};
use super::registry::CHECK_EVERY;
use crate::engine::Nanos;
use crate::os::clock;
use crate::os::mapping::Mapping;
use crate::session::Dialect;

const FILE_NAME: &str = "reuse.board";

/// The indexes of its words. The last administrative statement of each [`Dialect`] follows.
pub const FLUSHED: usize = 0;
pub const PAUSED: usize = 1;
const CHANGED: usize = 2;
const WORDS: usize = 8;

pub struct Board {
    mapping: Mapping<WORDS>,
    identity: (u64, u64),
}

/// By the setting that names the folder, with when each was last found in its place.
static BOARDS: Mutex<ByFolder> = Mutex::new(BTreeMap::new());

type ByFolder = BTreeMap<Vec<u8>, (Arc<Board>, Nanos)>;

/// A new value for a word. Its last bit is free, and says in a word of pauses whether the order is to pause.
pub fn stamp(is_pause: bool) -> u64 {
    (SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64) << 1 | u64::from(is_pause)
}

/// Of the order for the folder and that for one server, the later holds.
pub fn is_paused(orders: [u64; 2]) -> bool {
    orders[0].max(orders[1]) & 1 == 1
}

/// What a worker shows once it has obeyed the last flush of the folder and that of one server.
pub fn flush_mark(orders: [u64; 2]) -> u32 {
    (orders[0].wrapping_add(orders[1]) >> 1) as u32
}

impl Board {
    pub fn of(configured_folder: &[u8]) -> Result<Arc<Self>, HostError> {
        let (now, mut boards) = (clock::monotonic(), BOARDS.lock());
        if let Some((board, _)) = boards.get(configured_folder).filter(|(_, checked)| now - checked < CHECK_EVERY) {
            return Ok(Arc::clone(board));
        }
        let folder = folder::locate(configured_folder)?;
        let (path, file) = open(&folder)?;
        let found = file.metadata().map_err(|error| failed(&path, &error))?;
        let board = match boards.get(configured_folder) {
            Some((board, _)) if board.identity == identity(&found) => {
                board.mapping.reattach(&file).map(|()| Arc::clone(board))
            }
            _ => Mapping::of(&file).map(|mapping| Arc::new(Self { mapping, identity: identity(&found) })),
        };
        let board = board.map_err(|error| failed(&path, &error))?;
        boards.insert(configured_folder.into(), (Arc::clone(&board), now));
        Ok(board)
    }

    pub fn read(&self, word: usize) -> u64 {
        self.mapping.words()[word].load(SeqCst)
    }

    pub fn note_change(&self, dialect: Dialect) {
        self.mapping.words()[CHANGED + dialect as usize].store(stamp(false), SeqCst);
    }

    /// A session is out of date once this is no longer what it was before its login. A new file may have missed a change.
    pub fn era(&self, dialect: Dialect, server_flushed: u64) -> u64 {
        let words = [self.identity.1, self.read(FLUSHED), self.read(CHANGED + dialect as usize), server_flushed];
        xxhash_rust::xxh3::xxh3_64(words.map(u64::to_ne_bytes).as_flattened())
    }
}

pub(super) fn open(folder: &Path) -> Result<(PathBuf, File), HostError> {
    folder::create(folder)?;
    let (path, mut options) = (folder.join(FILE_NAME), OpenOptions::new());
    options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = options.open(&path).map_err(|error| failed(&path, &error))?;
    folder::check_private(&path, &file.metadata().map_err(|error| failed(&path, &error))?, false)?;
    // Writing the last word, which is always zero, makes sure that the file system has room for the page.
    file.write_all_at(&[0; 8], (WORDS as u64 - 1) * 8).map_err(|error| failed(&path, &error))?;
    Ok((path, file))
}

/// For one who only looks. A word is zero until somebody has written it.
pub(super) fn peek(folder: &Path, word: usize) -> u64 {
    let (mut bytes, mut options) = ([0; 8], OpenOptions::new());
    let file = options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(folder.join(FILE_NAME));
    file.and_then(|file| file.read_exact_at(&mut bytes, word as u64 * 8)).map_or(0, |()| u64::from_ne_bytes(bytes))
}

/// Why no worker could use that folder. It makes nothing, because PHP-FPM's master is not the user of its workers.
pub fn fault_of_folder(configured_folder: &[u8], is_as_worker: bool) -> Option<HostError> {
    folder::locate(configured_folder).and_then(|folder| folder::foresee(&folder, is_as_worker)).err()
}

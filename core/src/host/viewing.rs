//! Reading any user's shared file from outside. Nothing is mapped, locked or written.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use strum::VariantArray;

use super::file::{MAX_NAME_BYTES, NAME_AT};
pub use super::folder::{DEFAULT_PARENT, default_folder, is_default_folder, is_pool_file};
use super::{board, folder};
use crate::engine::host::notices::{self, Event};
use crate::engine::host::{self, Format, Memory, offers};
use crate::engine::{Reading, ReuseReading, SECOND};
use crate::os::clock;
use crate::os::locks::LockableFile;
use crate::session::{Dialect, Unfit};

pub struct View {
    pub name: Vec<u8>,
    pub owner: u32,
    pub reading: Reading,
    /// Process ids with their places, the most places first.
    pub processes: Vec<(i64, i64)>,
    /// `None` for the file of a pool.
    pub reuse: Option<ReuseView>,
}

pub struct ReuseView {
    pub reading: ReuseReading,
    pub has_encrypted_sessions: bool,
    /// Those that still have a session from before the last flush.
    pub(super) behind: Vec<Worker>,
}

pub(super) struct Worker {
    pub process_id: i64,
    pub bell: i64,
    pub reads_orders: bool,
}

/// A copy of the words that are in use.
struct Snapshot {
    words: Vec<AtomicU64>,
    zero: AtomicU64,
    locks: LockableFile,
}

impl Memory for Snapshot {
    fn word(&self, index: usize) -> &AtomicU64 {
        self.words.get(index).unwrap_or(&self.zero)
    }

    fn try_lock(&self, _byte: usize) -> bool {
        false
    }

    fn is_locked(&self, byte: usize) -> bool {
        self.locks.is_locked(byte)
    }
}

/// `None` for what is not a pool's file, or not yet. A worker must not call this: it would lose its locks.
pub fn view(path: &Path) -> io::Result<Option<View>> {
    if !is_pool_file(path) || !path.symlink_metadata().is_ok_and(|found| found.is_file()) {
        return Ok(None);
    }
    let mut file = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let mut read = |start: u64, length: usize| -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        (&file).take(length as u64).read_to_end(&mut bytes).map(|_| bytes)
    };
    let words_of =
        |bytes: Vec<u8>| bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect::<Vec<_>>();
    let [format, records] = words_of(read(0, 16)?)[..] else { return Ok(None) };
    let format = Format::of(format.to_ne_bytes()).accepted();
    if format.map_err(|fault| io::Error::other(format!("it {fault}")))? == Format::Blank {
        return Ok(None);
    }
    let words = words_of(read(0, host::words_in_use(records) * size_of::<u64>())?);
    let (name, owner) = (read(NAME_AT, MAX_NAME_BYTES)?, file.metadata()?.uid());
    let words = words.into_iter().map(AtomicU64::new).collect();
    let snapshot = Snapshot { words, zero: AtomicU64::new(0), locks: LockableFile::new(file) };
    let is_named = path.file_name() == folder::file_for(Path::new(""), &name).file_name();
    let is_server = Dialect::ALL.iter().any(|dialect| name.starts_with(format!("{}://", dialect.name()).as_bytes()));
    let reading = host::totals(&snapshot);
    let reuse = path.parent().filter(|_| is_server).map(|folder| view_reuse(&snapshot, &reading, folder));
    Ok(is_named.then(|| View { name, owner, reading, processes: processes(&snapshot, &snapshot.locks), reuse }))
}

fn view_reuse(snapshot: &Snapshot, reading: &Reading, folder: &Path) -> ReuseView {
    let orders = |in_board, in_file| [board::peek(folder, in_board), snapshot.word(in_file).load(SeqCst)];
    let count = |unfit: &Unfit| (unfit.words(), notices::not_parked(snapshot, *unfit as u8));
    let worker = |(peer, reads_orders): (offers::Peer, bool)| {
        Some(Worker {
            process_id: snapshot.locks.owner_of(host::locks_of(peer.record)[1])?,
            bell: peer.process,
            reads_orders,
        })
    };
    let behind = offers::records_behind(snapshot, board::flush_mark(orders(board::FLUSHED, notices::FLUSHED)));
    ReuseView {
        reading: ReuseReading {
            reused: reading.counters.share_reused(),
            is_paused: board::is_paused(orders(board::PAUSED, notices::PAUSED)),
            not_parked: Unfit::VARIANTS.iter().map(count).filter(|(_, count)| *count > 0).collect(),
        },
        has_encrypted_sessions: Event::EncryptedSessionParked.was_within(snapshot, 60 * SECOND, clock::monotonic()),
        behind: behind.into_iter().filter_map(worker).collect(),
    }
}

/// Process ids with their places, the most places first.
pub(super) fn processes(memory: &impl Memory, locks: &LockableFile) -> Vec<(i64, i64)> {
    let mut processes = BTreeMap::<i64, i64>::new();
    for (record, places) in host::places_by_record(memory) {
        let process = locks.owner_of(host::locks_of(record)[1]);
        process.into_iter().for_each(|process| *processes.entry(process).or_default() += places);
    }
    let mut processes: Vec<_> = processes.into_iter().collect();
    processes.sort_by_key(|(_, places)| -places);
    processes
}

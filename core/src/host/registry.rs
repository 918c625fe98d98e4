//! The shared files that this process has open, and its records in them.
//!
//! Both outlast a request, so that the next one joins without a system call.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use parking_lot::{Mutex, MutexGuard};

use super::file::{self, MAX_NAME_BYTES, SharedFile};
use super::folder::{self, HostError};
use crate::engine::host::{self, MAX_RECORDS, NoRecord, Seat, has_format};
use crate::engine::{Counters, Nanos, Reading, SECOND};
use crate::os::{clock, fork};

const MAX_NAMES: usize = 1024;
/// Each open file takes a descriptor, so only this many stay open for later requests.
const MAX_UNUSED: usize = 64;
/// How often a process looks whether a file has been deleted.
pub const CHECK_EVERY: Nanos = SECOND;

/// Renewing takes a system call for each pool of the name, so those that check together share one renewal.
const RENEWAL_LASTS: Nanos = SECOND / 2;

pub type HostSeat = Seat<Arc<SharedFile>>;

/// How long a seat is kept at most.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stay {
    Request,
    Process,
}

struct Entry {
    file: Arc<SharedFile>,
    checked_at: Option<Nanos>,
    free: Vec<usize>,
    /// With the thread whose request ends the seat, if one does.
    taken: BTreeMap<usize, Option<ThreadId>>,
    renewed_at: Nanos,
}

struct Registry {
    /// Process ids are reused, and differ between containers.
    process: i64,
    entries: BTreeMap<PathBuf, Entry>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { process: 0, entries: BTreeMap::new() });
static IS_USED: AtomicBool = AtomicBool::new(false);

fn registry() -> MutexGuard<'static, Registry> {
    static IS_SET_UP: fork::Flag = fork::Flag::lowered();
    let mut registry = REGISTRY.lock();
    if !IS_SET_UP.set(true) {
        IS_USED.store(true, Relaxed);
        registry.process =
            fastrand::Rng::with_seed(clock::monotonic() as u64 ^ u64::from(std::process::id()) << 40).i64(1..);
        // A forked child has its parent's descriptors, but none of its records.
        registry
            .entries
            .values_mut()
            .for_each(|entry| (entry.checked_at, entry.free, entry.taken) = Default::default());
    }
    registry
}

impl Registry {
    /// The entry for whatever file the path leads to now, which may be open under another path.
    fn open(&mut self, path: &Path, may_create: bool) -> Result<Option<&mut Entry>, HostError> {
        let found = path.symlink_metadata().ok();
        found.iter().try_for_each(|found| folder::check_private(path, found, false))?;
        let identity = found.as_ref().map(file::identity);
        let known = self.entries.iter().find(|(_, entry)| Some(entry.file.identity) == identity);
        if let Some(known) = known.map(|(path, _)| path.clone()) {
            return Ok(self.entries.get_mut(&known));
        }
        if identity.is_none() && !may_create {
            return Ok(None);
        }
        self.entries.remove(path);
        self.close_surplus();
        if may_create && self.entries.values().filter(|entry| !entry.is_unused()).count() >= MAX_NAMES {
            return Err(format!("A process can have host-wide pools of at most {MAX_NAMES} names at once."));
        }
        let file = Arc::new(SharedFile::open(path, may_create)?);
        Ok(Some(self.entries.entry(path.into()).or_insert(Entry {
            file,
            checked_at: None,
            free: Vec::new(),
            taken: BTreeMap::new(),
            renewed_at: 0,
        })))
    }

    fn close_surplus(&mut self) {
        let has_surplus = || self.entries.values().filter(|entry| entry.is_unused()).count() >= MAX_UNUSED;
        if self.entries.len() >= MAX_UNUSED && has_surplus() {
            self.entries.retain(|_, entry| !entry.is_unused());
        }
    }

    fn ready(&mut self, folder: &Path, name: &[u8], now: Nanos, must_check: bool) -> Result<&mut Entry, HostError> {
        let path = folder::file_for(folder, name);
        let is_fresh =
            |entry: &Entry| entry.checked_at.is_some_and(|time| now - time < CHECK_EVERY) && has_format(&entry.file);
        if !must_check && self.entries.get(&path).is_some_and(is_fresh) {
            return Ok(self.entries.get_mut(&path).expect("found above"));
        }
        folder::create(folder)?;
        let entry = self.open(&path, true)?.expect("it may create");
        entry.checked_at = None;
        entry.file.prepare(name)?;
        entry.renew_locks();
        entry.checked_at = Some(now);
        Ok(entry)
    }

    fn entry_of(&mut self, file: &Arc<SharedFile>) -> Option<&mut Entry> {
        self.entries.get_mut(&file.path).filter(|entry| Arc::ptr_eq(&entry.file, file))
    }
}

impl Entry {
    fn is_unused(&self) -> bool {
        Arc::strong_count(&self.file) == 1 && self.taken.is_empty()
    }

    fn owns(&self, index: usize) -> bool {
        host::locks_of(index).into_iter().all(|byte| self.file.locks.holds(byte))
    }

    fn renew_locks(&mut self) {
        self.renewed_at = clock::monotonic();
        self.file.locks.renew();
        self.free = self.free.iter().copied().filter(|index| self.owns(*index)).collect();
        self.free.iter().for_each(|index| host::wipe(&self.file, *index));
    }

    fn vacate(&mut self, index: usize, process: i64) {
        if self.owns(index) {
            self.free.push(index);
            // Only the locks can tell an overwritten record from one that another process has taken.
            if !host::vacate(&self.file, index, process) {
                self.renew_locks();
            }
        }
    }
}

pub fn join(
    folder: &Path,
    name: &[u8],
    counters: &Counters,
    stay: Stay,
    must_check: bool,
) -> Result<HostSeat, HostError> {
    if name.len() > MAX_NAME_BYTES {
        return Err(format!("The name of a host-wide pool can have at most {MAX_NAME_BYTES} bytes."));
    }
    let mut registry = registry();
    let process = registry.process;
    let entry = registry.ready(folder, name, clock::monotonic(), must_check)?;
    let after_own = entry.taken.last_key_value().map_or(0, |(index, _)| index + 1);
    let index = entry.free.pop().map_or_else(|| host::occupy(&entry.file, after_own), Ok).map_err(|cause| {
        let path = entry.file.path.display();
        match cause {
            NoRecord::NoRoom => entry.file.no_room(),
            NoRecord::AllTaken => format!(
                "The host's shared state at {path} has no free record: at most {MAX_RECORDS} processes or pools can share a name."
            ),
        }
    })?;
    let seat = Seat::begin(Arc::clone(&entry.file), index, process, counters);
    if !has_format(&entry.file) {
        entry.free.push(index);
        return Err(entry.file.no_room());
    }
    entry.taken.insert(index, (stay == Stay::Request).then(|| thread::current().id()));
    Ok(seat)
}

/// Whether others would still find this seat where they look. This makes system calls.
pub fn is_still_shared(seat: &HostSeat) -> bool {
    let mut registry = registry();
    registry.entry_of(seat.memory()).is_some_and(|entry| {
        if clock::monotonic().abs_diff(entry.renewed_at) >= RENEWAL_LASTS as u64 {
            entry.renew_locks();
        }
        entry.owns(seat.index()) && entry.file.is_in_place()
    })
}

/// Names of servers can come from a login form, so those that never answered must not fill the folder.
pub fn delete_if_worthless(seat: &HostSeat) {
    let reading = host::totals(seat.memory());
    let is_crowded = |folder| folder::files(folder).is_ok_and(|files| files.len() > MAX_UNUSED);
    if reading.counters.created == 0 && reading.workers <= 1 && seat.memory().path.parent().is_some_and(is_crowded) {
        let _ = std::fs::remove_file(&seat.memory().path);
    }
}

pub fn leave(seat: &HostSeat) {
    let mut registry = registry();
    let process = registry.process;
    if let Some(entry) = registry.entry_of(seat.memory())
        && entry.taken.remove(&seat.index()).is_some()
    {
        entry.vacate(seat.index(), process);
    }
    registry.close_surplus();
}

/// Runs when the request's objects are freed and its sockets closed, even after a fatal error.
pub fn end_request() {
    if !IS_USED.load(Relaxed) {
        return;
    }
    let (mut registry, this_thread) = (registry(), thread::current().id());
    let process = registry.process;
    for entry in registry.entries.values_mut() {
        let ended: Vec<_> = entry.taken.extract_if(.., |_, thread| *thread == Some(this_thread)).collect();
        ended.into_iter().for_each(|(index, _)| entry.vacate(index, process));
    }
    registry.close_surplus();
}

/// Tells this process from all others of the host.
pub fn process() -> i64 {
    registry().process
}

/// Whether a pool of this thread's that has a limit is opening, lending or closing a connection.
pub fn is_limited_pool_at_work() -> bool {
    let this_thread = Some(thread::current().id());
    registry().entries.values().any(|entry| {
        entry.taken.iter().any(|(index, thread)| *thread == this_thread && host::uses_places(&entry.file, *index))
    })
}

pub fn end_process() {
    REGISTRY.lock().entries.clear();
}

/// In order of name.
pub fn read_all(configured: &[u8]) -> Result<Vec<(Vec<u8>, Reading)>, HostError> {
    let mut readings = Vec::new();
    for path in folder::files(&folder::locate(configured)?)? {
        let Some(file) = registry().open(&path, false)?.map(|entry| Arc::clone(&entry.file)) else { continue };
        readings.extend(file.checked_name()?.map(|name| (name, host::totals(&file))));
    }
    readings.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(readings)
}

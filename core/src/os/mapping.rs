//! A file mapped as atomic words.
//!
//! Touching a page past the end of a truncated file raises SIGBUS, as does a full file system. A
//! handler then puts private zeros in the mapping's place, so that the process lives to notice.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use memmap2::{MmapOptions, MmapRaw};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, mmap_anonymous};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

use super::symbols;

const MAX_MAPPINGS: usize = 2048;
const READ_WRITE: ProtFlags = ProtFlags::PROT_READ.union(ProtFlags::PROT_WRITE);

/// The start and the length of each live mapping. A length of zero is none.
static GUARDED: [[AtomicUsize; 2]; MAX_MAPPINGS] = [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; MAX_MAPPINGS];
static EARLIER_HANDLER: OnceLock<nix::Result<SigAction>> = OnceLock::new();

pub struct Mapping<const WORDS: usize> {
    map: MmapRaw,
    guard: &'static [AtomicUsize; 2],
}

impl<const WORDS: usize> Mapping<WORDS> {
    pub const BYTES: NonZeroUsize = NonZeroUsize::new(WORDS * size_of::<AtomicU64>()).expect("some words");

    pub fn of(file: &File) -> io::Result<Self> {
        let handler = SigAction::new(SigHandler::SigAction(survive), SaFlags::SA_ONSTACK, SigSet::empty());
        (*EARLIER_HANDLER.get_or_init(|| {
            symbols::stay_loaded();
            // SAFETY: the handler uses only atomics and system calls, and its code is never unloaded.
            unsafe { sigaction(Signal::SIGBUS, &handler) }
        }))?;
        let map = MmapOptions::new().len(Self::BYTES.get()).map_raw(file)?;
        let is_taken =
            |[start, _]: &&[AtomicUsize; 2]| start.compare_exchange(0, map.as_ptr().addr(), SeqCst, SeqCst).is_ok();
        let guard = GUARDED.iter().find(is_taken).ok_or_else(|| io::Error::other("too many files are mapped"))?;
        guard[1].store(Self::BYTES.get(), SeqCst);
        Ok(Self { map, guard })
    }

    #[inline(always)]
    pub fn words(&self) -> &[AtomicU64; WORDS] {
        // SAFETY: the mapping is page-aligned, this long, and lives as long as `self`. Any bits are a
        // valid atomic, whoever writes them, and `survive` keeps every page accessible.
        unsafe { &*self.map.as_ptr().cast() }
    }

    /// Shows the file again, in case zeros have taken its place.
    pub fn reattach(&self, file: &File) -> io::Result<()> {
        let start = NonZeroUsize::new(self.map.as_ptr().addr()).expect("a mapping is not at zero");
        // SAFETY: it replaces exactly this mapping, in one step, and only atomics point into that. A
        // failure may leave the range unmapped, and then zeros fill it.
        unsafe {
            let mapped =
                mmap(Some(start), Self::BYTES, READ_WRITE, MapFlags::MAP_SHARED | MapFlags::MAP_FIXED, file, 0);
            if mapped.is_err() && !put_zeros(start, Self::BYTES) {
                std::process::abort();
            }
            Ok(mapped.map(drop)?)
        }
    }
}

impl<const WORDS: usize> Drop for Mapping<WORDS> {
    fn drop(&mut self) {
        self.guard[1].store(0, SeqCst);
        self.guard[0].store(0, SeqCst);
    }
}

/// # Safety
/// The range is that of a live [`Mapping`].
unsafe fn put_zeros(start: NonZeroUsize, length: NonZeroUsize) -> bool {
    // SAFETY: only atomics point into the range.
    unsafe { mmap_anonymous(Some(start), length, READ_WRITE, MapFlags::MAP_PRIVATE | MapFlags::MAP_FIXED) }.is_ok()
}

extern "C" fn survive(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let errno = nix::errno::Errno::last_raw();
    // SAFETY: the kernel passes valid information. Only a fault has a positive code, and an address.
    let address = unsafe { ((*info).si_code > 0).then(|| (*info).si_addr().addr()) };
    let range = |[start, length]: &[AtomicUsize; 2]| {
        NonZeroUsize::new(start.load(SeqCst)).zip(NonZeroUsize::new(length.load(SeqCst)))
    };
    let is_hit = |(start, length): &(NonZeroUsize, NonZeroUsize)| {
        address.is_some_and(|it| it.wrapping_sub(start.get()) < length.get())
    };
    // SAFETY: the faulting thread is using that mapping, so it is live.
    let replace = |(start, length)| unsafe { put_zeros(start, length) };
    if !GUARDED.iter().filter_map(range).find(is_hit).is_some_and(replace) {
        pass_on(signal, info, context, address.is_some());
    }
    nix::errno::Errno::set_raw(errno);
}

fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void, is_fault: bool) {
    match EARLIER_HANDLER.get().and_then(|earlier| earlier.ok()).map_or(SigHandler::SigDfl, |it| it.handler()) {
        SigHandler::SigAction(earlier) => earlier(signal, info, context),
        SigHandler::Handler(earlier) => earlier(signal),
        SigHandler::SigIgn if !is_fault => {}
        SigHandler::SigIgn | SigHandler::SigDfl => {
            // SAFETY: the default action runs no code. It ends the process when this handler returns.
            let _ = unsafe { nix::sys::signal::signal(Signal::SIGBUS, SigHandler::SigDfl) }
                .and_then(|_| raise(Signal::SIGBUS));
        }
    }
}

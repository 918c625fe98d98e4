//! What an operator orders from outside: to close parked sessions, to park none, or to park again.
//!
//! An order is a word that is written to the board or to a server's file. Workers read it before they park or lend.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::folder::{self, HostError, failed};
use super::viewing::View;
use super::{background, board};
use crate::engine::host::notices;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Flush,
    Pause,
    Resume,
}

impl Order {
    /// For every server of the folder, those that no worker knows yet included. The caller must be its owner.
    pub fn give_to_folder(self, folder: &Path) -> Result<(), HostError> {
        let (path, file) = board::open(folder)?;
        self.write(&path, &file, board::FLUSHED, board::PAUSED)
    }

    /// `path` is the file of one server.
    pub fn give_to_server(self, path: &Path) -> Result<(), HostError> {
        let file = open(path)?;
        self.write(path, &file, notices::FLUSHED, notices::PAUSED)
    }

    fn write(self, path: &Path, file: &File, flushed: usize, paused: usize) -> Result<(), HostError> {
        // The pause comes first, so that no session is parked between the two.
        if self != Self::Flush {
            write_words(path, file, paused, &[board::stamp(self == Self::Pause)])?;
        }
        if self == Self::Resume { Ok(()) } else { write_words(path, file, flushed, &[board::stamp(false)]) }
    }
}

/// Has the workers find out again which logins they can park, since the operator may have changed that.
pub fn lift_bans(path: &Path) -> Result<(), HostError> {
    write_words(path, &open(path)?, notices::BANS.start, &[0; notices::BANS.end - notices::BANS.start])
}

/// Wakes the workers that have not obeyed the last flush, and returns their process ids.
pub fn remind_workers(view: &View) -> Vec<i64> {
    let behind = view.reuse.iter().flat_map(|reuse| &reuse.behind);
    behind
        .inspect(|worker| background::remind_of_flush(worker.bell, worker.reads_orders))
        .map(|worker| worker.process_id)
        .collect()
}

fn open(path: &Path) -> Result<File, HostError> {
    let opened = OpenOptions::new().write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    let (found, file) = opened.and_then(|file| Ok((file.metadata()?, file))).map_err(|error| failed(path, &error))?;
    folder::check_private(path, &found, false).map(|()| file)
}

fn write_words(path: &Path, file: &File, first: usize, words: &[u64]) -> Result<(), HostError> {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    file.write_all_at(&bytes, (first * size_of::<u64>()) as u64).map_err(|error| failed(path, &error))
}

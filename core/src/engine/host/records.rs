//! Finding a record for a process, and clearing it for its next pool.

use std::sync::atomic::Ordering::SeqCst;

use super::layout::{Field, Header, Record, header, last_word_of, locks_of};
use super::{MAX_RECORDS, Memory};

const GAUGES: [Field; 13] = {
    use Field::*;
    [Wanted, Limit, Use, Total, Waiting, MaxSize, MinSize, Blocked, Probe, Parked, Peer, Wish, Offers]
};

#[derive(Debug, PartialEq, Eq)]
pub enum NoRecord {
    AllTaken,
    NoRoom,
}

/// Finds a record that is new or whose process has died, and keeps it for this process. Those before
/// `start` are tried last.
pub fn occupy(memory: &impl Memory, start: usize) -> Result<usize, NoRecord> {
    let used = header(memory, Header::RecordsUsed).load(SeqCst);
    for index in (start..MAX_RECORDS).chain(0..start.min(MAX_RECORDS)) {
        // Touching a page that has no room would cut every pool of this process off from the file.
        if index as u64 >= used && !memory.make_room_for(last_word_of(index)) {
            return Err(NoRecord::NoRoom);
        }
        let [owned, alive] = locks_of(index);
        if memory.try_lock(owned) {
            wipe(memory, index);
            if memory.try_lock(alive) {
                return Ok(index);
            }
        }
    }
    Err(NoRecord::AllTaken)
}

/// For a record that this process has occupied and no pool uses. Nobody else may clear it, whatever has
/// been written over it. The counters stay, and a new owner counts on from them.
pub fn wipe(memory: &impl Memory, index: usize) {
    let record = Record { memory, index };
    let places = record.word(Field::Places);
    places.store((places.load(SeqCst) >> 32).wrapping_add(1) << 32, SeqCst);
    GAUGES.into_iter().chain([Field::Process]).for_each(|field| record.set(field, 0));
}

/// Gives back whatever the record holds. False if it is overwritten, or another process's by now.
pub fn vacate(memory: &impl Memory, index: usize, process: i64) -> bool {
    (Record { memory, index }.get(Field::Process) == process).then(|| wipe(memory, index)).is_some()
}

/// Whether the record has a limit, and places for more than its idle connections.
pub fn uses_places(memory: &impl Memory, index: usize) -> bool {
    let record = Record { memory, index };
    record.get(Field::Limit) > 0 && record.held() > record.idle()
}

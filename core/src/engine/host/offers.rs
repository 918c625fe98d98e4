//! Who gets which parked session: each record shows what it offers, and what it waits for.
//!
//! A taker counts one more place before it asks, and the giver counts one less once it has sent the session. So the sum is
//! never too low, whoever stops or dies.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::layout::{Field, Header, Record, header};
use super::{Line, Memory, Seat};
use crate::engine::{MILLISECOND, Nanos};

/// Stands for a login without its secrets, so two logins may have the same. Zero is none.
pub type Tag = u16;
/// Stands in an offer that a taker is about to call for. No login has it.
pub const CLAIMED: Tag = Tag::MAX;

pub const MOST_OFFERS: usize = 4;
/// For this long a waiter may be passed by those who can use a session that it cannot. Strict order would close most sessions.
const MAY_BE_PASSED_FOR: Nanos = 100 * MILLISECOND;
/// The waiter whose turn it is has been woken. If it has not come by then, it is stopped or dead.
const KEPT_FOR_WAITER: Nanos = 20 * MILLISECOND;
/// The newest session is taken, so that the others expire. A worker's own is worth this much to it, as it need not be moved.
const OWN_ADVANTAGE: Nanos = MILLISECOND;

/// Another record, and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    pub record: usize,
    pub process: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Own,
    Peer(Peer),
}

/// A connect that looks for a session.
pub struct Seeker {
    pub tag: Tag,
    /// When it began, once it has had to wait.
    pub arrival: Option<Nanos>,
    /// Those that have had only other credentials, or have not answered.
    pub tried: Vec<Peer>,
}

struct Waiter<'a, M> {
    record: Record<'a, M>,
    ticket: Nanos,
    tag: Tag,
}

fn peer_of(record: &Record<impl Memory>) -> Peer {
    Peer { record: record.index, process: record.get(Field::Process) }
}

fn tags_in(word: u64) -> [Tag; MOST_OFFERS] {
    [0, 16, 32, 48].map(|shift| (word >> shift) as Tag)
}

fn offers_of<M: Memory>(record: &Record<M>) -> impl Iterator<Item = Tag> + use<M> {
    let word = record.word(Field::Offers).load(SeqCst);
    let is_valid = word != 0 && record.is_peer() && record.held() > 0;
    tags_in(if is_valid { word } else { 0 }).into_iter().filter(|tag| *tag != 0)
}

/// Says that this seat's process answers calls, and which flush it has obeyed.
pub fn enlist(seat: &Seat<impl Memory>, flush: u32) {
    let generation = seat.record().word(Field::Places).load(SeqCst) >> 32;
    seat.record().word(Field::Peer).store(generation << 32 | u64::from(flush), SeqCst);
}

pub fn is_enlisted(seat: &Seat<impl Memory>) -> bool {
    seat.record().is_peer()
}

/// The records of living processes that still have sessions parked or closing, and have not obeyed this flush.
/// With false, the record is of a release that reads no orders.
pub fn records_behind(memory: &impl Memory, flush: u32) -> Vec<(Peer, bool)> {
    let has_obeyed = |record: &Record<_>| record.is_peer() && record.word(Field::Peer).load(SeqCst) as u32 == flush;
    let behind =
        Record::all(memory).filter(|record| keeps_sessions(record) && !has_obeyed(record) && record.is_alive());
    behind.map(|record| (peer_of(&record), record.is_peer())).collect()
}

fn keeps_sessions(record: &Record<impl Memory>) -> bool {
    record.held() > i64::from(record.word(Field::Use).load(SeqCst) as u32)
}

/// `tags` are newest first, and `newest` is when the last session of any kind was parked.
pub fn publish(seat: &Seat<impl Memory>, tags: impl Iterator<Item = Tag>, newest: Nanos) {
    let word = tags.zip([0, 16, 32, 48]).fold(0, |word, (tag, shift)| word | u64::from(tag) << shift);
    seat.record().set(Field::Parked, newest);
    seat.record().word(Field::Offers).store(word, SeqCst);
}

/// Returns the word on which the waiter sleeps, as it is now.
pub fn wish_for(seat: &Seat<impl Memory>, tag: Tag) -> u64 {
    let with_tag = |word: u64| u64::from(tag) << 32 | u64::from(word as u32);
    with_tag(seat.record().word(Field::Wish).update(SeqCst, SeqCst, with_tag))
}

pub fn alarm(memory: &impl Memory, record: usize) -> &AtomicU64 {
    Record { memory, index: record }.word(Field::Wish)
}

/// For a taker that has just counted one more place. False if a worker of an earlier release has a limit: it adds up the
/// places without looking for moves, and could miss this one.
pub fn begin_move(seat: &Seat<impl Memory>) -> bool {
    header(seat.memory(), Header::Moves).fetch_add(1, SeqCst);
    may_move(seat)
}

pub fn may_move(seat: &Seat<impl Memory>) -> bool {
    !seat.others().any(|record| record.get(Field::Limit) > 0 && !record.is_peer() && record.is_alive())
}

/// In order of their turns.
fn waiters<M: Memory>(seat: &Seat<M>, now: Nanos) -> Vec<Waiter<'_, M>> {
    if !seat.may_anybody_wait() {
        return Vec::new();
    }
    let describe = |record: Record<'_, M>| {
        let tag = if record.is_peer() { (record.word(Field::Wish).load(SeqCst) >> 32) as Tag } else { 0 };
        (record.get(Field::Ticket), record.index, tag)
    };
    let mut waiting: Vec<_> = Record::all(seat.memory()).filter(|it| it.waits_for_place(now)).map(describe).collect();
    waiting.sort_unstable();
    let waiter = |(ticket, index, tag)| Waiter { record: Record { memory: seat.memory(), index }, ticket, tag };
    waiting.into_iter().map(waiter).collect()
}

fn waiters_ahead<'a, M: Memory>(seat: &'a Seat<M>, seeker: &Seeker, now: Nanos) -> Vec<Waiter<'a, M>> {
    let mut waiters = waiters(seat, now);
    if !waiters.is_empty() {
        let is_last = seeker.arrival.is_none() && !seat.is_blocked();
        let ticket = if is_last { Nanos::MAX } else { Line::at(seat, now).ticket(seeker.arrival.unwrap_or(now)) };
        waiters.retain(|waiter| waiter.ticket < ticket && waiter.record.index != seat.index());
    }
    waiters
}

/// Whether anybody waits who could take no session of this seat's, and could not call it.
pub fn has_foreign_waiter(seat: &Seat<impl Memory>, now: Nanos) -> bool {
    waiters(seat, now).iter().any(|waiter| !waiter.record.is_peer())
}

pub fn wished_tags(seat: &Seat<impl Memory>, now: Nanos) -> Vec<Tag> {
    waiters(seat, now).iter().map(|waiter| waiter.tag).collect()
}

/// The tags of the sessions that `source` is not to close for this seeker, because it or a waiter would rather have them.
pub fn spared_tags(seat: &Seat<impl Memory>, seeker: &Seeker, source: Source, now: Nanos) -> Vec<Tag> {
    let own = (seat.record().word(Field::Wish).load(SeqCst) >> 32) as Tag;
    let mut tags = if is_overdue(seat, seeker, now) { vec![own] } else { wished_tags(seat, now) };
    let has_tried = matches!(source, Source::Peer(peer) if seeker.tried.contains(&peer));
    tags.retain(|tag| *tag != 0 && !(has_tried && *tag == own));
    tags.sort_unstable();
    tags.dedup();
    tags
}

fn is_overdue(seat: &Seat<impl Memory>, seeker: &Seeker, now: Nanos) -> bool {
    is_first_in_line(seat, seeker, now)
        && (seat.is_blocked() || seeker.arrival.is_some_and(|it| now - it >= MAY_BE_PASSED_FOR))
}

/// Whose session it is the seeker's turn to take. `own` is when its worker parked each that fits. A peer's offer is taken
/// off the file, so that a peer who is stopped delays only one connect.
pub fn choose(seat: &Seat<impl Memory>, seeker: &Seeker, own: &[Nanos], now: Nanos) -> Option<Source> {
    let mut offers: Vec<_> = own.iter().map(|parked| (parked + OWN_ADVANTAGE, Source::Own)).collect();
    for record in seat.others() {
        let count = offers_of(&record).filter(|tag| *tag == seeker.tag).count();
        if count > 0 && !seeker.tried.contains(&peer_of(&record)) {
            offers.extend(std::iter::repeat_n((record.get(Field::Parked), Source::Peer(peer_of(&record))), count));
        }
    }
    if offers.len() > own.len() && !may_move(seat) {
        offers.truncate(own.len());
    }
    offers.sort_by_key(|(parked, _)| Reverse(*parked));
    let (oldest, _) = *offers.last()?;
    let ahead = waiters_ahead(seat, seeker, now);
    let rivals = ahead.iter().filter(|waiter| waiter.tag == seeker.tag).count();
    let may_pass = ahead.first().is_none_or(|first| first.tag == seeker.tag || now - first.ticket < MAY_BE_PASSED_FOR);
    let is_its_turn = (offers.len() > rivals && may_pass) || now - oldest > KEPT_FOR_WAITER;
    let is_claimed = |source: &Source| match source {
        Source::Own => true,
        Source::Peer(peer) => claim(&Record { memory: seat.memory(), index: peer.record }, seeker.tag),
    };
    offers.into_iter().filter(|_| is_its_turn).map(|(_, source)| source).find(is_claimed)
}

fn claim(record: &Record<impl Memory>, tag: Tag) -> bool {
    let lane = |word| tags_in(word).iter().position(|it| *it == tag);
    let with_claim = |word| lane(word).map(|lane| word | u64::from(CLAIMED) << (16 * lane));
    record.word(Field::Offers).try_update(SeqCst, SeqCst, with_claim).is_ok()
}

/// For a waiter that can have neither a session nor a place: who is to close a parked session for it.
pub fn choose_to_close(seat: &Seat<impl Memory>, seeker: &Seeker, now: Nanos) -> Option<Source> {
    let (wished, ahead) = (wished_tags(seat, now), waiters_ahead(seat, seeker, now).len());
    let is_overdue = is_overdue(seat, seeker, now);
    let is_wanted = |tag: &Tag| *tag == CLAIMED || wished.contains(tag);
    let mut sources = Vec::new();
    for record in Record::all(seat.memory()).filter(|record| record.idle() > 0 && record.held() > 0) {
        let wanted = if is_overdue { 0 } else { offers_of(&record).filter(is_wanted).count() };
        let source = if record.index == seat.index() { Source::Own } else { Source::Peer(peer_of(&record)) };
        // PHP-FPM serves its workers in turn, so a session that cannot move is needed last if it was parked last.
        let rank = (source != Source::Own, Reverse(record.get(Field::Parked)));
        sources.extend(std::iter::repeat_n((rank, source), (record.idle().min(8) as usize).saturating_sub(wanted)));
    }
    sources.sort_by_key(|(rank, _)| *rank);
    sources.get(ahead).map(|(_, source)| *source)
}

pub fn is_first_in_line(seat: &Seat<impl Memory>, seeker: &Seeker, now: Nanos) -> bool {
    waiters_ahead(seat, seeker, now).is_empty()
}

/// Rings the alarm of each waiter for whom there is a session or a place now, and returns their records. The first of the
/// others is woken too while any session is parked, because it may have that one closed.
pub fn ring_alarms(seat: &Seat<impl Memory>, now: Nanos) -> Vec<usize> {
    let waiters = waiters(seat, now);
    if waiters.is_empty() {
        // A waiter that this misses sets it again at its next look.
        if seat.may_anybody_wait() {
            header(seat.memory(), Header::IsAnybodyWaiting).store(0, SeqCst);
        }
        return Vec::new();
    }
    let mut offers: Vec<_> = Record::all(seat.memory()).flat_map(|record| offers_of(&record)).collect();
    let idle: i64 = Record::all(seat.memory()).map(|record| record.idle()).sum();
    let unclaimed = (idle - offers.iter().filter(|tag| **tag == CLAIMED).count() as i64).max(0);
    let (mut held, mut unwanted, mut woken, mut unserved) = (seat.held_by_all(), unclaimed, Vec::new(), Vec::new());
    for waiter in &waiters {
        if let Some(index) = offers.iter().position(|tag| *tag == waiter.tag) {
            offers.swap_remove(index);
            unwanted -= 1;
            woken.push(waiter);
        } else if held < waiter.record.get(Field::Limit) {
            held += 1;
            woken.push(waiter);
        } else {
            unserved.push(waiter);
        }
    }
    let is_overdue = unclaimed > 0 && now - waiters[0].ticket >= MAY_BE_PASSED_FOR;
    let is_first_unserved = unserved.first().is_some_and(|first| first.record.index == waiters[0].record.index);
    woken.extend(unserved.into_iter().take(unwanted.max((is_overdue && is_first_unserved).into()) as usize));
    let ring = |waiter: &Waiter<_>| {
        waiter
            .record
            .word(Field::Wish)
            .update(SeqCst, SeqCst, |it| it >> 32 << 32 | u64::from((it as u32).wrapping_add(1)));
        waiter.record.index
    };
    woken.into_iter().filter(|waiter| waiter.record.is_peer()).map(ring).collect()
}

/// The records that have a session parked or closing, this seat's among them. Those of the dead do not count.
pub fn keepers(seat: &Seat<impl Memory>) -> Vec<Peer> {
    seat.reap();
    [seat.record()].into_iter().chain(seat.others()).filter(keeps_sessions).map(|record| peer_of(&record)).collect()
}

/// Those who might take the sessions of a worker that ends. One that has parked lately is likely to live on.
pub fn heirs(seat: &Seat<impl Memory>) -> Vec<Peer> {
    let mut records: Vec<_> =
        seat.others().filter(|record| record.is_peer() && record.get(Field::Process) != 0).collect();
    records.sort_by_cached_key(|record| Reverse(record.get(Field::Parked)));
    records.iter().filter(|record| record.is_alive()).take(4).map(peer_of).collect()
}

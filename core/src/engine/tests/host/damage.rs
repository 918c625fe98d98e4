//! A file that holds anything at all.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use super::{Host, Process, claim_all};
use crate::engine::host::{
    Format, Holdings, Line, Seat, VERSION, WORDS, completes_deadlock, has_format, stamp_format, totals,
};
use crate::engine::tests::{breaker::FAILURE, for_seeds};
use crate::engine::{Counters, Nanos, Places, SECOND, exposition};

const LIMIT: i64 = 3;
/// The header and the first few records.
const IN_USE: usize = 512;

/// Often a value at which arithmetic overflows, or a time that looks fresh.
fn garbage(random: &mut Rng) -> u64 {
    let edges = [0, 1, 4095, u32::MAX.into(), i64::MAX as u64, 1 << 63, u64::MAX << 32, u64::MAX, SECOND as u64];
    if random.u8(..3) == 0 { random.u64(..) >> random.u8(..64) } else { edges[random.usize(..edges.len())] }
}

/// Calls all that reads the file, and checks what must hold of any contents.
fn use_fully(seat: &Seat<Process>, now: Nanos) {
    let mut sum = totals(seat.memory());
    assert!([sum.total, sum.idle, sum.borrowed, sum.busy, sum.waiting, sum.max_size].iter().all(|gauge| *gauge >= 0));
    assert!(sum.counters.counts_mut().all(|(_, count)| *count >= 0));
    assert!(!exposition(&[(Default::default(), sum)]).contains("} -"));

    Line::at(seat, now).want(2, now - 1);
    assert!(Line::at(seat, now).pressure(1).shortfall >= 0 && Line::at(seat, now).others_waiting() >= 0);
    assert!((1..SECOND).contains(&Line::at(seat, now).poll_interval(now - 1)));
    seat.block_with(1);
    completes_deadlock(seat, now);
    seat.block_with(0);
    Line::at(seat, now).claim(now - 1);
    assert!(seat.held() <= LIMIT);
    Line::at(seat, now).want(0, now);
    seat.publish_counters(&Counters { borrows: 5, waits: 5, wait_seconds: 5.0, ..Counters::default() });
    seat.publish_holdings(Holdings::default());
    seat.breaker(now).fail(now, 1, SECOND, FAILURE);
}

/// Damages the file under two pools. Once they have ended, a new one must get every place.
fn survives(seeds: u64, damage: impl Fn(&Host, &mut Rng)) {
    for_seeds(seeds, |mut random| {
        let (host, steps) = (Host::new(), Cell::new(0));
        let count_step = || assert!(steps.replace(steps.get() + 1) < 10 * WORDS, "it hangs");
        let seats = [(); 2].map(|()| host.process_with(&count_step).join(LIMIT));
        claim_all(&seats[random.usize(..2)], SECOND);

        damage(&host, &mut random);
        use_fully(&seats[0], SECOND);
        seats.iter().for_each(|seat| seat.memory().end());

        let heir = host.process_with(&count_step).join(LIMIT);
        use_fully(&heir, SECOND);
        // By then no garbage passes for a fresh ticket.
        assert_eq!(claim_all(&heir, 1_000_000 * SECOND), LIMIT);
    });
}

#[test]
fn a_truncated_file_gives_a_fresh_start() {
    survives(100, |host, random| {
        let kept = random.usize(..IN_USE / 2) >> random.u8(..8);
        host.words[kept..IN_USE].iter().for_each(|word| word.store(0, Relaxed));
    });
}

#[test]
fn random_records_give_a_fresh_start() {
    survives(150, |host, random| {
        let (rarity, end) = (random.u8(1..5), if random.u8(..20) == 0 { WORDS } else { IN_USE });
        for word in &host.words[1..end] {
            if random.u8(..rarity) == 0 {
                word.store(garbage(random), Relaxed);
            }
        }
    });
}

#[test]
fn a_pool_claims_nothing_in_a_zeroed_file_even_once_another_has_set_it_up() {
    let host = Host::new();
    let seat = host.process().join(LIMIT);
    host.words.iter().for_each(|word| word.store(0, Relaxed));
    assert_eq!((seat.is_intact(), claim_all(&seat, SECOND)), (false, 0));

    let other = host.process().join(LIMIT);
    assert_eq!((seat.is_intact(), claim_all(&seat, SECOND), claim_all(&other, SECOND)), (false, 0, LIMIT));
}

#[test]
fn a_newer_or_unknown_format_is_refused_and_not_stamped_over() {
    let host = Host::new();
    let seat = host.process().join(LIMIT);
    let ours = host.words[0].load(Relaxed).to_ne_bytes();
    for (position, byte) in (0..8).flat_map(|position| (0..=u8::MAX).map(move |byte| (position, byte))) {
        let mut found = ours;
        found[position] = byte;
        host.words[0].store(u64::from_ne_bytes(found), Relaxed);
        let format = match position {
            _ if found == ours => Format::Ours,
            7 => Format::OtherVersion(byte),
            _ => Format::Unknown,
        };

        assert_eq!(stamp_format(seat.memory()), format);
        assert_eq!(host.words[0].load(Relaxed).to_ne_bytes(), found);
        assert_eq!((has_format(seat.memory()), claim_all(&seat, SECOND) > 0), (found == ours, found == ours));
        seat.publish_holdings(Holdings::default());
    }
    assert_eq!(ours[7], VERSION);
}

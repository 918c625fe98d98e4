//! The pools as a table for people.

use console::{Alignment, measure_text_width, pad_str, truncate_str};

use super::finding::Pool;

const NO_POOLS: &str = "No pool has run with hostWide, hostMaxSize or reuse. Only root sees other users' pools.\n";
const GAP: &str = "  ";
const NARROWEST_NAME: usize = 12;
const WIDEST_NAME: usize = 60;

/// A name must not steer the terminal, or pass for more lines.
pub fn as_text(text: &str) -> String {
    text.escape_debug().to_string().replace("\\\"", "\"").replace("\\'", "'")
}

/// With `earlier` pools, and the seconds since, it shows a rate of borrows. `columns` is the terminal's width.
pub fn of(pools: &[Pool], earlier: Option<(&[Pool], f64)>, columns: Option<usize>) -> String {
    if pools.is_empty() {
        return NO_POOLS.into();
    }
    // A pool's file outlives its workers, and must not push a pool that is in use off the screen.
    let mut pools: Vec<_> = pools.iter().collect();
    pools.sort_by_key(|pool| pool.view.reading.workers == 0);
    let borrows = if earlier.is_some() { "BORROWS/S" } else { "BORROWS" };
    let heading = ["POOL", "USER", "WORKERS", "USED", "IDLE", "LIMIT", "WAIT", borrows, "BREAKER"].map(String::from);
    let rows: Vec<_> = pools.iter().map(|pool| cells(pool, earlier)).collect();
    let widest = |index: usize| rows.iter().chain([&heading]).map(|row| measure_text_width(&row[index])).max();
    let mut widths: [usize; 9] = std::array::from_fn(|index| widest(index).unwrap_or_default());
    if let Some(columns) = columns {
        let others: usize = widths[1..].iter().map(|width| width + GAP.len()).sum();
        widths[0] = widths[0].min(columns.saturating_sub(others + 1).clamp(NARROWEST_NAME, WIDEST_NAME));
    }
    let line = |row: &[String; 9]| {
        let align = |index| if matches!(index, 0 | 1 | 8) { Alignment::Left } else { Alignment::Right };
        let pad = |(index, width): (usize, &usize)| {
            pad_str(&shorten(&row[index], *width), *width, align(index), None).into_owned()
        };
        widths.iter().enumerate().map(pad).collect::<Vec<_>>().join(GAP)
    };
    let lines = pools
        .iter()
        .zip(&rows)
        .flat_map(|(pool, row)| [line(row)].into_iter().chain(processes(pool)).chain(reuse(pool)));
    let cut =
        |line: String| truncate_str(line.trim_end(), columns.map_or(usize::MAX, |it| it - 1), "…").into_owned() + "\n";
    [line(&heading)].into_iter().chain(lines).map(cut).collect()
}

/// Names of servers often differ only at their ends, so the middle goes.
fn shorten(text: &str, width: usize) -> String {
    if measure_text_width(text) <= width {
        return text.into();
    }
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    let end = reversed(&truncate_str(&reversed(text), width / 2, ""));
    format!("{}…{end}", truncate_str(text, width - width / 2 - 1, ""))
}

fn cells(pool: &Pool, earlier: Option<(&[Pool], f64)>) -> [String; 9] {
    let reading = &pool.view.reading;
    let rate = |(pools, seconds): (&[Pool], f64)| {
        let before = pools.iter().find(|it| (&it.folder, &it.view.name) == (&pool.folder, &pool.view.name));
        let borrows = |before: &Pool| (reading.counters.borrows - before.view.reading.counters.borrows).max(0);
        before.map_or("-".into(), |before| format!("{:.0}", borrows(before) as f64 / seconds))
    };
    [
        as_text(&pool.name),
        as_text(&pool.user),
        reading.workers.to_string(),
        reading.borrowed.to_string(),
        reading.idle.to_string(),
        if reading.max_size > 0 { reading.max_size.to_string() } else { "-".into() },
        reading.waiting.to_string(),
        earlier.map_or_else(|| reading.counters.borrows.to_string(), rate),
        if reading.is_breaker_open { "open" } else { "closed" }.into(),
    ]
}

fn processes(pool: &Pool) -> Option<String> {
    let held: Vec<_> = pool.view.processes.iter().map(|(process, places)| format!("{process} has {places}")).collect();
    (!held.is_empty()).then(|| format!("  processes: {}", held.join(", ")))
}

fn reuse(pool: &Pool) -> Vec<String> {
    let Some(view) = &pool.view.reuse else { return Vec::new() };
    let mut not_parked = view.reading.not_parked.clone();
    not_parked.sort_by_key(|(_, count)| -count);
    let facts = [
        (view.reading.is_paused, "  PAUSED: no session is parked until you run windwalker-pool resume".into()),
        (true, format!("  {:.0}% of connects found a session", (view.reading.reused * 100.0).floor())),
        (view.has_encrypted_sessions, "  encrypted sessions stay with the worker that opened them".into()),
    ];
    let reasons = not_parked.into_iter().map(|(reason, count)| format!("  {count} not parked: {reason}"));
    facts.into_iter().filter_map(|(holds, line)| holds.then_some(line)).chain(reasons).collect()
}

/// Cuts the table to a terminal of so many rows, which would otherwise scroll.
pub fn fit(table: &str, rows: usize) -> String {
    let (count, room) = (table.lines().count(), rows.saturating_sub(2).max(1));
    if count <= room + 1 {
        return table.into();
    }
    table.split_inclusive('\n').take(room).chain([&*format!("… and {} more lines\n", count - room)]).collect()
}

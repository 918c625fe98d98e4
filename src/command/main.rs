//! The command `windwalker-pool`, which shows the pools of this host. It needs no PHP, and only reads.

mod finding;
mod json;
mod table;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Parser, Subcommand};
use console::Term;
use windwalker_pool_core::{engine, host};

use engine::{Labels, exposition};
use finding::Survey;

/// Shows the connection pools of this host. Root sees those of every user, and changes nothing.
#[derive(Parser)]
#[command(name = "windwalker-pool", version)]
struct Arguments {
    /// Look only in this folder, as set by windwalker_pool.host_dir
    #[arg(long, global = true, value_name = "FOLDER")]
    dir: Vec<PathBuf>,

    #[command(subcommand)]
    view: View,
}

#[derive(Subcommand)]
enum View {
    /// Show every pool live, with the processes that hold its places
    Top {
        /// The time between frames
        #[arg(long, short = 'd', value_name = "SECONDS", default_value = "1", value_parser = read_interval)]
        interval: Duration,
        /// End after this many frames
        #[arg(long, short = 'n')]
        frames: Option<u64>,
    },
    /// Print the same once
    List {
        /// Print JSON, with all the counters
        #[arg(long)]
        json: bool,
    },
    /// Print the statistics in Prometheus's text format
    Metrics,
}

fn read_interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches('s').trim().parse().ok().filter(|it| (0.01..=3600.0).contains(it));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds from 0.01 to 3600")
}

fn main() -> ExitCode {
    let Arguments { dir, view } = Arguments::parse();
    let survey = Survey::take(&dir);
    let printed = match view {
        View::Top { interval, frames } => top(&dir, interval, frames.unwrap_or(u64::MAX)),
        View::List { json: true } => writeln!(io::stdout(), "{}", json::of(&survey.pools)),
        View::List { json: false } => {
            write!(io::stdout(), "{}", table::of(&survey.pools, None, screen().map(|it| it.1)))
        }
        View::Metrics => write!(io::stdout(), "{}", metrics(&survey)),
    };
    let unwritten = printed.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
    let faults: Vec<_> = survey.faults.into_iter().chain(unwritten.map(|error| error.to_string())).collect();
    faults.iter().for_each(|fault| eprintln!("windwalker-pool: {}", table::as_text(fault)));
    if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Rows and columns. `None` unless the output goes to a terminal.
fn screen() -> Option<(usize, usize)> {
    Term::stdout().size_checked().map(|(rows, columns)| (rows.into(), columns.into()))
}

fn metrics(survey: &Survey) -> String {
    let labelled = |pool: &finding::Pool| {
        (Labels { pool: pool.name.clone(), user: (!pool.is_own).then(|| pool.user.clone()) }, pool.view.reading)
    };
    let text = exposition(&survey.pools.iter().map(labelled).collect::<Vec<_>>());
    // The format has no escape for the characters that steer a terminal.
    if io::stdout().is_terminal() { text.replace(|it: char| it.is_control() && it != '\n', "\u{fffd}") } else { text }
}

fn top(folders: &[PathBuf], interval: Duration, frames: u64) -> io::Result<()> {
    let mut earlier = None::<(Survey, Instant)>;
    for frame in 0..frames {
        std::thread::sleep(if frame == 0 { Duration::ZERO } else { interval });
        let (survey, now) = (Survey::take(folders), Instant::now());
        let before = earlier.as_ref().map(|(survey, then)| (&survey.pools[..], (now - *then).as_secs_f64()));
        let table = table::of(&survey.pools, Some(before.unwrap_or_default()), screen().map(|(_, columns)| columns));
        match screen() {
            Some((rows, _)) => {
                write!(io::stdout(), "\x1b[H{}\x1b[J", table::fit(&table, rows).replace('\n', "\x1b[K\n"))
            }
            None => writeln!(io::stdout(), "{table}"),
        }?;
        io::stdout().flush()?;
        earlier = Some((survey, now));
    }
    Ok(())
}

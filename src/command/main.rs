//! The command `windwalker-pool`, which shows the pools of this host and steers reuse. It needs no PHP.

mod finding;
mod json;
mod ordering;
mod table;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Parser, Subcommand};
use console::Term;
use windwalker_pool_core::{engine, host};

use engine::{Labels, exposition, exposition_of_reuse};
use finding::{Pool, Survey};
use host::orders::Order;

/// Shows the connection pools of this host. It also flushes and pauses reuse. Root does each for every user.
#[derive(Parser)]
#[command(name = "windwalker-pool", version)]
struct Arguments {
    /// Look only in this folder, as set by windwalker_pool.host_dir
    #[arg(long, global = true, value_name = "FOLDER")]
    dir: Vec<PathBuf>,

    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Show every pool live, with the processes that hold its places, until Ctrl-C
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
    /// Close the parked sessions, and return when they are closed. Those in use are closed at their release
    Flush(Servers),
    /// Flush, and park no session until resume. Requests go on, with sessions of their own
    Pause(Servers),
    /// Park sessions again
    Resume(Servers),
}

#[derive(clap::Args)]
struct Servers {
    /// One server, as list shows it. Without a name, all of them
    name: Option<String>,
}

fn read_interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches('s').trim().parse().ok().filter(|it| (0.01..=3600.0).contains(it));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds from 0.01 to 3600")
}

fn main() -> ExitCode {
    let Arguments { dir, action } = Arguments::parse();
    let faults = match action {
        Action::Top { interval, frames } => show(&dir, |_| top(&dir, interval, frames.unwrap_or(u64::MAX))),
        Action::List { json: true } => show(&dir, |pools| writeln!(io::stdout(), "{}", json::of(pools))),
        Action::List { json: false } => {
            show(&dir, |pools| write!(io::stdout(), "{}", table::of(pools, None, screen().map(|it| it.1))))
        }
        Action::Metrics => show(&dir, |pools| write!(io::stdout(), "{}", metrics(pools))),
        Action::Flush(servers) => ordering::give(Order::Flush, servers.name.as_deref(), &dir),
        Action::Pause(servers) => ordering::give(Order::Pause, servers.name.as_deref(), &dir),
        Action::Resume(servers) => ordering::give(Order::Resume, servers.name.as_deref(), &dir),
    };
    faults.iter().for_each(|fault| eprintln!("windwalker-pool: {}", table::as_text(fault)));
    if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Returns what has gone wrong.
fn show(folders: &[PathBuf], print: impl FnOnce(&[Pool]) -> io::Result<()>) -> Vec<String> {
    let survey = Survey::take(folders);
    let unwritten = print(&survey.pools).err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
    survey.faults.into_iter().chain(unwritten.map(|error| error.to_string())).collect()
}

/// Rows and columns. `None` unless the output goes to a terminal.
fn screen() -> Option<(usize, usize)> {
    Term::stdout().size_checked().map(|(rows, columns)| (rows.into(), columns.into()))
}

fn metrics(pools: &[Pool]) -> String {
    let labels = |pool: &Pool| Labels { pool: pool.name.clone(), user: (!pool.is_own).then(|| pool.user.clone()) };
    let servers = pools.iter().filter_map(|pool| Some((labels(pool), &pool.view.reuse.as_ref()?.reading)));
    let readings: Vec<_> = pools.iter().map(|pool| (labels(pool), pool.view.reading)).collect();
    let text = exposition(&readings) + &exposition_of_reuse(servers);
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

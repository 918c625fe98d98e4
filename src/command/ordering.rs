//! `flush`, `pause` and `resume`.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::unistd::{Uid, geteuid, seteuid};

use super::finding::{Pool, Survey};
use crate::host::orders::{self, Order};
use crate::host::viewing;

const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Returns what has gone wrong. Without `name`, the order is for every server.
pub fn give(order: Order, name: Option<&str>, folders: &[PathBuf]) -> Vec<String> {
    let mut survey = Survey::take(folders);
    let known: Vec<_> = survey.pools.iter().filter(|pool| pool.view.reuse.is_some()).collect();
    let chosen: Vec<_> = known.iter().copied().filter(|pool| name.is_none_or(|name| is_called(pool, name))).collect();
    let mut results: Vec<_> =
        chosen.iter().map(|pool| as_owner_of(&pool.folder, || orders::lift_bans(&pool.file))).collect();
    match name {
        Some(name) if chosen.is_empty() => results.push(Err(unknown(name, &known))),
        Some(_) => {
            results.extend(chosen.iter().map(|pool| as_owner_of(&pool.folder, || order.give_to_server(&pool.file))));
        }
        None if survey.folders.is_empty() && folders.is_empty() => results.push(give_before_any_worker(order)),
        None => results.extend(survey.folders.iter().map(|it| as_owner_of(it, || order.give_to_folder(it)))),
    }
    if order != Order::Resume && results.iter().any(Result::is_ok) {
        results.push(await_closing(&chosen));
    }
    survey.faults.extend(results.into_iter().filter_map(Result::err));
    survey.faults
}

/// The driver's name may be left out.
fn is_called(pool: &Pool, name: &str) -> bool {
    let address = pool.name.split_once("://").map_or("", |(_, address)| address);
    [&pool.name, address].iter().any(|own| own.eq_ignore_ascii_case(name.trim()))
}

fn unknown(name: &str, known: &[&Pool]) -> String {
    let names: BTreeSet<_> = known.iter().map(|pool| pool.name.as_str()).collect();
    let others = if names.is_empty() { "none".into() } else { Vec::from_iter(names).join(", ") };
    format!("No worker has reused a session of \"{name}\". The servers that are known are: {others}.")
}

/// Root cannot know which user the workers will have.
fn give_before_any_worker(order: Order) -> Result<(), String> {
    match order {
        Order::Pause if geteuid().is_root() => {
            Err("No worker has run yet. Run this as the workers' user, or name their folder with --dir.".into())
        }
        Order::Pause => order.give_to_folder(&viewing::default_folder()),
        Order::Flush | Order::Resume => Ok(()),
    }
}

/// The folder's owner can put a link in it, so root writes there with no more than that user's rights.
fn as_owner_of(folder: &Path, write: impl FnOnce() -> Result<(), String>) -> Result<(), String> {
    let (caller, in_folder) = (geteuid(), |error| format!("{}: {error}", folder.display()));
    let owner = folder.symlink_metadata().map_err(in_folder)?.uid();
    if caller.is_root() {
        seteuid(Uid::from_raw(owner)).map_err(|error| in_folder(error.into()))?;
    }
    let written = write();
    seteuid(caller).map_err(|error| in_folder(error.into())).and(written)
}

fn await_closing(pools: &[&Pool]) -> Result<(), String> {
    let began = Instant::now();
    loop {
        let views = pools.iter().filter_map(|pool| viewing::view(&pool.file).ok().flatten());
        let behind: BTreeSet<_> = views.flat_map(|view| orders::remind_workers(&view)).collect();
        if behind.is_empty() {
            return Ok(());
        } else if began.elapsed() > LONGEST_WAIT {
            let ids = Vec::from_iter(behind.iter().map(i64::to_string)).join(", ");
            return Err(format!("These processes have not closed their parked sessions in 5 s: {ids}."));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

//! The pools as JSON, under the names of `PoolStats`.

use serde_json::{Map, Value, json};

use super::finding::Pool;

pub fn of(pools: &[Pool]) -> String {
    // JSON lets some characters stand that a terminal would obey.
    let escape = |it: char| if it.is_control() && it != '\n' { format!("\\u{:04x}", u32::from(it)) } else { it.into() };
    format!("{:#}", Value::from_iter(pools.iter().map(describe))).chars().map(escape).collect()
}

fn describe(pool: &Pool) -> Value {
    let (reading, counters) = (&pool.view.reading, &pool.view.reading.counters);
    let dropped = counters.dropped_by_name().filter(|(_, count)| *count > 0);
    let processes = pool.view.processes.iter().map(|(process, places)| json!({"pid": process, "places": places}));
    let mut described = json!({
        "name": pool.name,
        "user": pool.user,
        "folder": pool.folder.to_string_lossy(),
        "maxSize": reading.max_size,
        "total": reading.total,
        "idle": reading.idle,
        "borrowed": reading.borrowed,
        "busy": reading.busy,
        "waiting": reading.waiting,
        "workers": reading.workers,
        "breakerOpen": reading.is_breaker_open,
        "borrows": counters.borrows,
        "created": counters.created,
        "createFailures": counters.create_failures,
        "waits": counters.waits,
        "waitSeconds": counters.wait_seconds,
        "timeouts": counters.timeouts,
        "rejected": counters.rejected,
        "leaks": counters.leaks,
        "dropped": dropped.map(|(reason, count)| (reason.into(), count.into())).collect::<Map<_, _>>(),
        "processes": Value::from_iter(processes),
    });
    if let Some(reuse) = &pool.view.reuse {
        described["reused"] = reuse.reading.reused.into();
        described["notParked"] = Value::from_iter(reuse.reading.not_parked.iter().copied());
        described["paused"] = reuse.reading.is_paused.into();
        described["encrypted"] = reuse.has_encrypted_sessions.into();
    }
    described
}

//! The session variables that a pool's set-up has chosen.

use std::collections::BTreeMap;

use super::packets::{Command, Reply, Row, query};
use crate::session::{Answer, Unfit};

/// A login alone can give these another value than the global one. Only MariaDB has the last, as an account's limit.
pub const OF_LOGIN: [&str; 6] =
    ["sql_select_limit", "sql_big_selects", "sql_mode", "wait_timeout", "autocommit", "max_statement_time"];

/// The first two follow the database. The others are restored along with the role.
const RESTORED_OTHERWISE: [&str; 6] = [
    "character_set_database",
    "collation_database",
    "character_set_client",
    "character_set_connection",
    "character_set_results",
    "collation_connection",
];

/// Those that have no global value, with what a new session has. The others of that kind describe the last statement.
const OF_SESSION_ONLY: [(&str, &str); 10] = [
    ("default_master_connection", ""),
    ("pseudo_replica_mode", "OFF"),
    ("pseudo_slave_mode", "OFF"),
    ("rbr_exec_mode", "STRICT"),
    ("require_row_format", "OFF"),
    ("skip_parallel_replication", "OFF"),
    ("skip_replication", "OFF"),
    ("sql_log_bin", "ON"),
    ("transaction_allow_batching", "OFF"),
    ("use_secondary_engine", "ON"),
];

/// `SHOW` cuts a value short here.
const LONGEST_SHOWN: usize = 1024;

pub type Value = Option<Vec<u8>>;

/// Listing them takes the server milliseconds. `limits` are the session's values of the first two of [`OF_LOGIN`], which
/// would cut the list short or refuse it.
pub fn listing(limits: [&Value; 2], charset: &str) -> Vec<Command> {
    let restoring = [0, 1].map(|index| assignment(OF_LOGIN[index], limits[index], charset)).join(", ");
    let commands = [
        &format!("SET sql_select_limit = {}, sql_big_selects = 1", u64::MAX),
        "SELECT @@timestamp, CONNECTION_ID()",
        "SHOW SESSION VARIABLES",
        "SHOW GLOBAL VARIABLES",
        "SELECT @@timestamp",
        &format!("SET {restoring}"),
    ];
    commands.map(query).into()
}

/// `replies` are those to [`listing`].
pub fn changed(replies: Vec<Reply>) -> Answer<Vec<(String, Value)>> {
    let rows = replies.into_iter().map(|reply| reply.map(|it| it.rows)).collect::<Result<Vec<_>, _>>();
    let Ok(Ok([_, before, session, global, after, _])) = rows.map(<[Vec<Row>; 6]>::try_from) else {
        return Err(Unfit::Unsupported.into());
    };
    let cell = |rows: &[Row], column: usize| rows.first().and_then(|row| row.get(column).cloned()).flatten();
    let mut defaults = by_name(global);
    defaults.extend(OF_SESSION_ONLY.map(|(name, value)| (name.into(), Some(value.into()))));
    defaults.insert("pseudo_thread_id".into(), cell(&before, 1));
    // A clock that stands still has been set.
    if cell(&before, 0) == cell(&after, 0) {
        defaults.insert("timestamp".into(), None);
    }
    let is_changed = |(name, value): &(String, Value)| {
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !OF_LOGIN.contains(&name.as_str())
            && !RESTORED_OTHERWISE.contains(&name.as_str())
            && defaults.get(name).is_some_and(|default| default != value)
    };
    let changed: Vec<_> = by_name(session).into_iter().filter(is_changed).collect();
    let is_cut_short = |(_, value): &(String, Value)| value.as_ref().is_some_and(|it| it.len() == LONGEST_SHOWN);
    if changed.iter().any(is_cut_short) { Err(Unfit::Unsupported.into()) } else { Ok(changed) }
}

fn by_name(rows: Vec<Row>) -> BTreeMap<String, Value> {
    let read = |row: Row| {
        let [name, value] = <[_; 2]>::try_from(row).ok()?;
        Some((String::from_utf8(name?).ok()?, value))
    };
    rows.into_iter().filter_map(read).collect()
}

/// Hexadecimal reads the same under any `sql_mode`, but proxies cannot parse it. `charset` is that of the value.
pub fn assignment(name: &str, value: &Value, charset: &str) -> String {
    let Some(value) = value else { return format!("{name} = NULL") };
    let text = String::from_utf8_lossy(value);
    if value.iter().all(|byte| byte.is_ascii_digit() || b".-".contains(byte)) && text.parse::<f64>().is_ok() {
        format!("{name} = {text}")
    } else if !value.is_empty() && value.iter().all(|byte| matches!(byte, b' '..=b'~') && !b"'\\".contains(byte)) {
        format!("{name} = '{text}'")
    } else {
        format!("{name} = _{charset} X'{}'", value.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    }
}

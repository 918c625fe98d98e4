//! The commands that bring a session back to its set-up.
//!
//! `COM_RESET_CONNECTION` gives every variable its global value, and keeps the database and the role.

use std::collections::BTreeMap;

use super::wire::{Command, Reply, Row, query, reset_connection, use_database};

/// A login alone can give these another value than the global one. The last would cut `SHOW` short.
const LOGIN_VARIABLES: [&str; 4] = ["sql_mode", "wait_timeout", "autocommit", "sql_select_limit"];
/// MariaDB can give an account a limit of its own. MySQL has no such variable.
const STATEMENT_TIME: &str = "max_statement_time";
/// These follow the database, are restored by other means, or change by themselves.
const SKIPPED_PREFIXES: [&str; 4] = ["character_set_", "collation_", "gtid_", "sql_big_selects"];

pub struct Setup {
    /// The reset and what follows it, without the variables.
    commands: Vec<Command>,
    variables: Vec<Command>,
    has_database: bool,
    /// Whether the variables have been set once. Those that failed then, being read-only, were dropped.
    is_tried: bool,
    is_whole: bool,
}

pub enum ResetResult {
    Clean,
    /// The session began in no database, and only a new login leaves one.
    InDatabase,
    Failed(String),
}

impl Setup {
    /// `exchange` sends commands and returns their replies. `None` if the server lacks these variables.
    pub fn learn<E>(
        may_have_sent_sql: bool,
        exchange: impl Fn(&[Command]) -> Result<Vec<Reply>, E>,
    ) -> Result<Option<Self>, E> {
        let pairs = LOGIN_VARIABLES.map(|name| format!("@@session.{name}, @@global.{name}")).join(", ");
        let pairs = format!("{pairs} /*M!100101 , @@session.{STATEMENT_TIME}, @@global.{STATEMENT_TIME} */");
        let basics =
            "DATABASE(), @@init_connect, @@character_set_client, @@collation_connection, @@character_set_results";
        // The limits overrule `sql_select_limit`.
        let probes = [format!("SELECT {basics}, {pairs} LIMIT 1"), "SELECT CURRENT_ROLE(), VERSION() LIMIT 1".into()];
        let mut rows = exchange(&probes.map(query))?.into_iter().map(|reply| reply.ok()?.rows.pop());
        let (Some(first), role) = (rows.next().flatten(), rows.next().flatten()) else { return Ok(None) };
        let [database, init_connect, client, collation, results, pairs @ ..] = first.as_slice() else {
            return Ok(None);
        };

        let charset =
            [("character_set_client", client), ("collation_connection", collation), ("character_set_results", results)];
        let mut commands = vec![reset_connection()];
        commands.extend(database.is_none().then(|| query("SELECT DATABASE() LIMIT 1")));
        let charset = charset.map(|(name, value)| assignment(name, value)).join(", ");
        commands.extend(set_charset_and_role(&charset, &role.unwrap_or_default()));
        commands.extend(database.as_deref().map(use_database));

        let names = LOGIN_VARIABLES.into_iter().chain([STATEMENT_TIME]);
        let changed = names.zip(pairs.chunks_exact(2)).filter(|(_, pair)| pair[0] != pair[1]);
        let mut variables: Vec<_> = changed.map(|(name, pair)| assignment(name, &pair[0])).collect();
        if may_have_sent_sql || init_connect.as_ref().is_some_and(|sql| !sql.is_empty()) {
            let limit = pairs.get(6).cloned().flatten();
            variables.extend(changed_variables(&limit, exchange)?);
        }
        let variables = variables.into_iter().map(|assignment| query(format!("SET {assignment}"))).collect();
        let is_whole = init_connect.as_deref().is_none_or(sets_only_variables);
        Ok(Some(Self { commands, variables, has_database: database.is_some(), is_tried: false, is_whole }))
    }

    /// False if the server's `init_connect` may have made what no reset brings back, such as a user variable.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub fn commands(&self) -> Vec<Command> {
        [&self.commands[..], &self.variables].concat()
    }

    /// `replies` are those to [`Self::commands`].
    pub fn judge(&mut self, replies: &[Reply]) -> ResetResult {
        let (essential, variables) = replies.split_at(self.commands.len());
        let is_first_try = !std::mem::replace(&mut self.is_tried, true);
        if is_first_try {
            let mut variables = variables.iter();
            self.variables.retain(|_| variables.next().is_some_and(Result::is_ok));
        }
        let is_in_database = |reply: &Reply| reply.as_ref().is_ok_and(|reply| reply.rows != [[None]]);
        match if is_first_try { essential } else { replies }.iter().find_map(|reply| reply.as_ref().err()) {
            Some(error) => ResetResult::Failed(error.clone()),
            None if !self.has_database && is_in_database(&replies[1]) => ResetResult::InDatabase,
            None => ResetResult::Clean,
        }
    }
}

fn sets_only_variables(sql: &[u8]) -> bool {
    let sql = String::from_utf8_lossy(sql).to_ascii_lowercase().replace("@@", "");
    let is_plain = |statement: &str| statement.split_whitespace().next().is_none_or(|verb| verb == "set");
    !sql.contains(['@', '(']) && sql.split(';').all(is_plain)
}

/// MariaDB gives a bare name or null, and can set both at once. MySQL gives SQL, such as `NONE` or a list of accounts.
fn set_charset_and_role(charset: &str, row: &Row) -> Vec<Command> {
    let set = |what: &[&[u8]]| query([b"SET ", &what.concat()[..]].concat());
    let quote =
        |name: &Vec<u8>| [b"`", &name.split(|it| *it == b'`').collect::<Vec<_>>().join(&b"``"[..])[..], b"`"].concat();
    match row.as_slice() {
        // The role's name is in the character set that the session began with.
        [role, Some(version)] if String::from_utf8_lossy(version).contains("MariaDB") => {
            let role = role.as_ref().map_or(b"NONE".into(), quote);
            match role.is_ascii() {
                true => vec![set(&[b"ROLE ", &role, b", ", charset.as_bytes()])],
                false => vec![set(&[charset.as_bytes()]), set(&[b"ROLE ", &role])],
            }
        }
        [role, _] => vec![set(&[charset.as_bytes()]), set(&[b"ROLE ", role.as_deref().unwrap_or(b"NONE")])],
        _ => vec![set(&[charset.as_bytes()])],
    }
}

/// Listing the variables takes the server milliseconds, so it is done only if any may have been set.
fn changed_variables<E>(
    select_limit: &Option<Vec<u8>>,
    exchange: impl Fn(&[Command]) -> Result<Vec<Reply>, E>,
) -> Result<Vec<String>, E> {
    let commands = [
        &format!("SET sql_select_limit = {}", u64::MAX),
        "SHOW SESSION VARIABLES",
        "SHOW GLOBAL VARIABLES",
        &format!("SET {}", assignment("sql_select_limit", select_limit)),
    ];
    let by_name = |reply: Reply| -> BTreeMap<String, Option<Vec<u8>>> {
        let rows = reply.map(|reply| reply.rows).unwrap_or_default().into_iter();
        let read = |row: Row| {
            <[_; 2]>::try_from(row).ok().and_then(|[name, value]| Some((String::from_utf8(name?).ok()?, value)))
        };
        rows.filter_map(read).collect()
    };
    let mut lists = exchange(&commands.map(query))?.into_iter().skip(1).map(by_name);
    let (session, mut global) = (lists.next().unwrap_or_default(), lists.next().unwrap_or_default());
    // The other variables that only a session has describe its last statement.
    global.insert("sql_log_bin".into(), Some(b"ON".into()));
    let is_wanted = |name: &str| {
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !LOGIN_VARIABLES.contains(&name)
            && !SKIPPED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    let changed =
        session.iter().filter(|(name, value)| is_wanted(name) && global.get(*name).is_some_and(|it| it != *value));
    Ok(changed.map(|(name, value)| assignment(name, value)).collect())
}

/// Text goes in hexadecimal, which reads the same under any `sql_mode`.
fn assignment(name: &str, value: &Option<Vec<u8>>) -> String {
    let is_number = |value: &[u8]| {
        value.iter().all(|byte| byte.is_ascii_digit() || b".-".contains(byte))
            && String::from_utf8_lossy(value).parse::<f64>().is_ok()
    };
    match value {
        None => format!("{name} = NULL"),
        Some(number) if is_number(number) => format!("{name} = {}", number.escape_ascii()),
        Some(text) => {
            format!("{name} = _utf8mb4 X'{}'", text.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
        }
    }
}

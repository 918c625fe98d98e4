//! SQL that leaves something in a session which the server's reset does not undo. Such a session is closed.
//!
//! Text that only looks like it, in a string or a comment, costs no more than a new session.

fn words(sql: &[u8]) -> impl Iterator<Item = &[u8]> {
    sql.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').filter(|word| !word.is_empty())
}

fn is_one_of(word: &[u8], wanted: &[&str]) -> bool {
    wanted.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes()))
}

/// MariaDB's reset loses the writes of a prepared XA transaction. A profile or a trace keeps the text of queries.
#[cfg(mysqlnd)]
pub fn outlasts_reset_of_mysql(sql: &[u8]) -> bool {
    let begins_with_set = words(sql).next().is_some_and(|first| is_one_of(first, &["set"]));
    let mut before: &[u8] = &[];
    words(sql).any(|word| {
        let before = std::mem::replace(&mut before, word);
        let is_set = || begins_with_set || is_one_of(before, &["set", "session", "local"]);
        (is_one_of(word, &["prepare"]) && is_one_of(before, &["xa"]))
            || (is_one_of(word, &["profiling", "optimizer_trace"]) && is_set())
    })
}

/// dblink keeps its connections, with their logins and transactions, for as long as the session.
pub fn outlasts_reset_of_postgres(sql: &[u8]) -> bool {
    words(sql).any(|word| is_one_of(word, &["dblink_connect", "dblink_connect_u"]))
}

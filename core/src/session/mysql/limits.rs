//! What the server allows an account, as far as that matters to a session that is to be parked.

use regex::bytes::regex;

use super::packets::{Command, Reply, query};
use super::setup::first_row;
use crate::session::{Answer, Unfit};

pub const ASK_FOR_QUOTA: &str = "SHOW CREATE USER CURRENT_USER()";
pub const ASK_FOR_RIGHTS: &str = "SHOW GRANTS";

fn cells(reply: &Reply) -> impl Iterator<Item = &Vec<u8>> {
    reply.iter().flat_map(|success| success.rows.iter().flatten().flatten())
}

/// Our own commands would count towards it.
pub fn refuse_quota(reply: &Reply) -> Answer {
    let has_quota = cells(reply).any(|text| regex!(r"(?-u)_PER_HOUR [1-9]").is_match(text));
    if has_quota { Err(Unfit::Quota.into()) } else { Ok(()) }
}

/// `rights` is the reply to [`ASK_FOR_RIGHTS`]. Whether `SUPER` alone spares an account depends on MariaDB's version.
pub fn runs_init_connect(rights: &Reply, is_mariadb: bool) -> Answer<bool> {
    let global: Vec<_> =
        cells(rights).filter_map(|grant| regex!(r"(?-u)^GRANT .*? ON \*\.\* TO ").find(grant)).collect();
    let has = |right: &str| global.iter().any(|grant| String::from_utf8_lossy(grant.as_bytes()).contains(right));
    if has("ALL PRIVILEGES") || has("CONNECTION ADMIN") || has("CONNECTION_ADMIN") || (has("SUPER") && !is_mariadb) {
        Ok(false)
    } else if global.is_empty() || has("SUPER") {
        Err(Unfit::LoginHook.into())
    } else {
        Ok(true)
    }
}

pub fn questions_of_headroom() -> Vec<Command> {
    let of_account = "SELECT COUNT(*) FROM information_schema.processlist WHERE user = SUBSTRING_INDEX(USER(), '@', 1)";
    let limits =
        format!("SELECT @@max_connections, @@max_user_connections, IF(@@max_user_connections > 0, ({of_account}), 0)");
    vec![query("SHOW GLOBAL STATUS LIKE 'Threads_connected'"), query(limits + " LIMIT 1")]
}

/// A quarter of each limit must be free.
pub fn refuse_crowding(replies: &[Reply]) -> Answer {
    let number = |reply: usize, column: usize| -> Option<i64> {
        std::str::from_utf8(first_row(replies.get(reply)?)?.get(column)?.as_ref()?).ok()?.parse().ok()
    };
    let is_crowded = |used: i64, limit: i64| limit > 0 && used.saturating_mul(4) > limit.saturating_mul(3);
    match (number(0, 1), number(1, 0), number(1, 2), number(1, 1)) {
        (Some(all), Some(limit), Some(own), Some(own_limit))
            if !is_crowded(all, limit) && !is_crowded(own, own_limit) =>
        {
            Ok(())
        }
        (Some(_), Some(_), Some(_), Some(_)) => Err(Unfit::Crowded.into()),
        _ => Err(Unfit::Unsupported.into()),
    }
}

//! The signs in MySQL's SQL and errors.

use std::sync::LazyLock;

use regex::bytes::regex;

use crate::session::signs::Patterns;
use crate::session::statements::code_of;
use crate::session::{Dialect, Signs};

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    Patterns::new(&[
        // A profile or a trace keeps the text of queries.
        (Signs::LASTING, r"\bset\b([^;]*\b(profiling|optimizer_trace)`?\s*:?=| resource group\b)"),
        (Signs::HIDDEN_SQL, r"\b(xa|call|execute)[\s/#`-]"),
        (Signs::LOCK, r"get_lock|\block (tables?|instance)\b|\bread lock\b|\bfor export\b|\bbackup (lock|stage)\b"),
        (Signs::ADMINISTRATION, ADMINISTRATION),
        (Signs::ADMINISTRATION, r"\b(global|persist)\b"),
    ])
});

const ADMINISTRATION: &str = r"\b((create|alter|drop|rename) (or replace )?(user|role|database|schema)|grant|revoke|kill|set (password|default role)|flush (local |no_write_to_binlog )?privileges)\b";

static STATEMENTS: LazyLock<Patterns> = LazyLock::new(|| {
    let at_start = format!(r"(^|;)\s*{ADMINISTRATION}");
    let global = r"(^|;)\s*set\b([^;]*,)?\s*(@@)?(global|persist)\b";
    Patterns::new(&[(Signs::ADMINISTRATION, &at_start), (Signs::ADMINISTRATION, global)])
});

pub fn signs_in(sql: &[u8]) -> Signs {
    let signs = PATTERNS.find(sql);
    if signs.contains(Signs::ADMINISTRATION) && !is_administrative(sql) { signs - Signs::ADMINISTRATION } else { signs }
}

/// This closes the sessions of a whole host, so words in an application's data must not count. Some statements have their
/// code in a string or a block.
fn is_administrative(sql: &[u8]) -> bool {
    let code = code_of(Dialect::Mysql, sql);
    STATEMENTS.find(&code).contains(Signs::ADMINISTRATION)
        || regex!(r"(?i-u)(^|;)\s*(execute\s+immediate|prepare|begin\s+not\s+atomic)\b").is_match(&code)
}

/// 1290 is also the answer to a file outside `secure_file_priv`.
pub fn signs_of_error(number: u32, message: &[u8]) -> Signs {
    let names_read_only = || String::from_utf8_lossy(message).replace('_', "-").contains("read-only");
    if matches!(number, 1792 | 1836) || (number == 1290 && names_read_only()) {
        Signs::READ_ONLY
    } else {
        Signs::empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn administration_is_found_behind_any_comment_and_not_in_data() {
        let is_administrative = |sql: &str| signs_in(sql.as_bytes()).contains(Signs::ADMINISTRATION);
        for sql in [
            "# it's a test\nDROP USER ann",
            "/*!50701 ALTER USER ann ACCOUNT LOCK */",
            "DO 1; SET time_zone = '+00:00', @@GLOBAL.read_only = 1",
            "set global sql_mode = ''",
            "EXECUTE IMMEDIATE 'KILL 7'",
            "-- tidy up\n  revoke all on shop.* from ann",
        ] {
            assert!(is_administrative(sql), "{sql}");
        }
        for sql in [
            r"INSERT INTO posts VALUES ('it\'s; kill 7', '; grant')",
            "SET sql_mode = @@global.sql_mode",
            "UPDATE pages SET global = 1",
            "UPDATE users SET password = 'x'",
            "SHOW GLOBAL STATUS",
        ] {
            assert!(!is_administrative(sql), "{sql}");
        }
    }
}

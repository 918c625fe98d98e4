//! The signs in PostgreSQL's SQL.

use std::sync::LazyLock;

use regex::bytes::regex;

use crate::session::signs::Patterns;
use crate::session::statements::code_of;
use crate::session::{Dialect, Signs};

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    Patterns::new(&[
        (Signs::LASTING, "dblink_connect|_origin_session_setup|(logical|physical)_replication_slot"),
        // The last is how the extension pg_variables makes one.
        (Signs::LASTING, r"pg_backup_start|pg_start_backup|\bpgv_(set|insert)"),
        (Signs::LIBRARY, r"\bload( )?(e?'|\$\w*\$)"),
        (Signs::CUSTOM_SETTING, r#"\b(re)?set (local |session )?"?[\w$]+"?\s*\."#),
        // Its first argument is anything but a plain name in quotes.
        (Signs::CUSTOM_SETTING, r#"set_config"?\s*\(\s*([^'\s]|'\w*[^\w']|'\w*'\s*[^,\s])"#),
        (Signs::OWN_STATEMENTS, r"\bdeallocate\b|\bdiscard all\b|pdo_stmt_"),
        (Signs::LOCK, "advisory_lock"),
        (Signs::DEFINITION, r"\b(create|alter) (or replace )?(function|procedure|schema|type|domain|extension)\b"),
        (Signs::ADMINISTRATION, ADMINISTRATION),
        (Signs::ADMINISTRATION, ADMINISTRATIVE_FUNCTION),
    ])
});

const ADMINISTRATION: &str =
    r"\b((create|alter|drop) (role|user|group|database|event trigger)|alter system|grant|revoke)\b";
const ADMINISTRATIVE_FUNCTION: &str = r"pg_terminate_backend|pg_reload_conf";

static STATEMENTS: LazyLock<Patterns> = LazyLock::new(|| {
    let at_start = format!(r"(^|;)\s*{ADMINISTRATION}");
    Patterns::new(&[(Signs::ADMINISTRATION, &at_start), (Signs::ADMINISTRATION, ADMINISTRATIVE_FUNCTION)])
});

pub fn signs_in(sql: &[u8]) -> Signs {
    let signs = PATTERNS.find(sql);
    if signs.contains(Signs::ADMINISTRATION) && !is_administrative(sql) { signs - Signs::ADMINISTRATION } else { signs }
}

/// This closes the sessions of a whole host, so words in an application's data must not count. A `DO` has its code in a string.
fn is_administrative(sql: &[u8]) -> bool {
    let code = code_of(Dialect::Postgres, sql);
    STATEMENTS.find(&code).contains(Signs::ADMINISTRATION) || regex!(r"(?i-u)(^|;)\s*do\b").is_match(&code)
}

pub fn signs_of_error(sqlstate: &[u8]) -> Signs {
    if sqlstate == b"25006" { Signs::READ_ONLY } else { Signs::empty() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_sign(sign: Signs, with: &[&str], without: &[&str]) {
        for (statements, has_it) in [(with, true), (without, false)] {
            for sql in statements {
                assert_eq!(signs_in(sql.as_bytes()).contains(sign), has_it, "{sql}");
            }
        }
    }

    #[test]
    fn administration_is_found_behind_any_comment_and_not_in_data() {
        let with = [
            "/* a /* nested */ one */ DROP DATABASE shop",
            "-- it's a test\nalter\trole ann nologin",
            r"SELECT E'\''; REVOKE ALL ON DATABASE shop FROM ann",
            r"SELECT '\'; drop/**/user ann",
            "DO $$ BEGIN EXECUTE 'ALTER ROLE ann NOLOGIN'; END $$",
            "SELECT pg_terminate_backend($1)",
        ];
        let without = [
            "INSERT INTO posts VALUES ('; drop database shop')",
            "SELECT $text$; grant all $$ $text$, $1",
            "SELECT grant_id, \"grant\" FROM grants -- ; revoke it",
            "SELECT 'pg_terminate_backend",
        ];
        assert_sign(Signs::ADMINISTRATION, &with, &without);
    }

    #[test]
    fn a_custom_setting_is_one_whose_name_has_a_dot_or_cannot_be_seen() {
        let with = [
            "SET app.tenant = 7",
            "set /* mine */ LOCAL \"app.tenant\" TO 7",
            "RESET app . tenant",
            "SELECT set_config('app.tenant', '7', true)",
            "SELECT set_config($1, $2, false)",
            "SELECT set_config('app' || '.tenant', '7', true)",
        ];
        let without =
            ["SET search_path TO public", "SELECT set_config('search_path', 'a.b', false)", "UPDATE t SET price = 1.5"];
        assert_sign(Signs::CUSTOM_SETTING, &with, &without);
    }

    #[test]
    fn loading_a_library_is_told_from_other_loads() {
        assert_sign(Signs::LIBRARY, &["LOAD 'auto_explain'", "load'age'"], &["SELECT payload 'a', load FROM trucks"]);
    }
}

//! The settings and the role that a pool's `$open` has chosen, and the SQL that restores them.

use super::wire::Row;

/// Values come in hexadecimal, which reads the same under any borrower's encoding and quoting.
/// The last two rows must be restored last, because they may take away the right to set the others.
pub const READ: &str = "SELECT name, \
        pg_catalog.encode(pg_catalog.convert_to(setting, pg_catalog.getdatabaseencoding()), 'hex'), setting FROM (\
    SELECT name, setting FROM pg_catalog.pg_show_all_settings() \
        WHERE source = 'session' AND name NOT IN ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable') \
    UNION ALL SELECT 'session_authorization', pg_catalog.current_setting('session_authorization') \
    UNION ALL SELECT 'role', pg_catalog.current_setting('role')) AS settings";

/// A login's own settings come back by themselves. An old server does not do that for its role.
pub const OF_LOGIN: &str = "RESET ROLE";

/// `rows` are those of [`READ`].
pub fn restoring(rows: &[Row], login: &[u8]) -> String {
    let is_plain = |text: &[u8]| text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte));
    let statement = |row: &Row| match row.as_slice() {
        [name, _, user] if name == b"session_authorization" && user == login => None,
        [name, _, role] if name == b"role" && role == b"none" => Some("SET ROLE NONE;".into()),
        [name, hex, _] if is_plain(name) && is_plain(hex) => Some(format!(
            "SELECT pg_catalog.set_config('{}',\
             pg_catalog.convert_from(pg_catalog.decode('{}','hex'),pg_catalog.getdatabaseencoding()),false);",
            name.escape_ascii(),
            hex.escape_ascii()
        )),
        _ => None,
    };
    rows.iter().filter_map(statement).collect()
}

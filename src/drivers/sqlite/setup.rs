//! What a SQLite connection has besides its database: pragmas, attached databases and temporary objects.

use crate::drivers::errors::{catch_failure, forgive};
use crate::drivers::pdo::{ERRMODE_SILENT, exec, first_value, in_error_mode, rows};
use crate::zend::{Object, Outcome, Text, finally};

/// Those that belong to the connection, and not to the file.
const PRAGMAS: [&str; 25] = [
    "analysis_limit",
    "automatic_index",
    "cell_size_check",
    "checkpoint_fullfsync",
    "count_changes",
    "defer_foreign_keys",
    "empty_result_callbacks",
    "foreign_keys",
    "full_column_names",
    "fullfsync",
    "ignore_check_constraints",
    "legacy_alter_table",
    "locking_mode",
    "mmap_size",
    "read_uncommitted",
    "recursive_triggers",
    "reverse_unordered_selects",
    "secure_delete",
    "short_column_names",
    "temp_store",
    "threads",
    "trusted_schema",
    "wal_autocheckpoint",
    "writable_schema",
    CASE_SENSITIVE_LIKE,
];
const CASE_SENSITIVE_LIKE: &str = "case_sensitive_like";

/// The connection has these for each of its databases. Three of them are above too, as defaults.
const PRAGMAS_OF_A_DATABASE: [&str; 9] = [
    "cache_size",
    "cache_spill",
    "journal_mode",
    "journal_size_limit",
    "locking_mode",
    "max_page_count",
    "mmap_size",
    "secure_delete",
    "synchronous",
];

/// How the names end of the tables that FTS and R*Tree make for themselves.
const SHADOW_TABLES: [&str; 11] =
    ["config", "content", "data", "docsize", "idx", "node", "parent", "rowid", "segdir", "segments", "stat"];

const LIST_TEMPORARY: &str =
    "SELECT type, name, sql FROM sqlite_temp_master WHERE name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY rowid";

struct Pragma {
    /// Empty, or a quoted name and a dot.
    database: Vec<u8>,
    name: &'static str,
    value: String,
}

#[derive(Default)]
pub struct Setup {
    pragmas: Vec<Pragma>,
    /// Another connection had locked the file, so some pragmas could not be read.
    has_gaps: bool,
    /// These two are changed during a restore, and so come last.
    query_only: String,
    busy_timeout: String,
    /// Names and files, with `main` first.
    databases: Vec<(Vec<u8>, Vec<u8>)>,
    /// The SQL that makes the temporary objects and their rows again.
    temporary: Vec<u8>,
    pub has_extended_codes: Option<bool>,
}

fn quoted(name: &[u8], mark: u8) -> Vec<u8> {
    let doubled = name.iter().flat_map(|byte| std::iter::repeat_n(*byte, 1 + usize::from(*byte == mark)));
    [mark].into_iter().chain(doubled).chain([mark]).collect()
}

/// Empty if this SQLite lacks it. `None` if another connection has locked the file.
fn read_pragma(pdo: &Object, database: &[u8], name: &str) -> Outcome<Option<String>> {
    let sql = match name {
        CASE_SENSITIVE_LIKE => "SELECT 'a' NOT LIKE 'A'".into(),
        _ => [b"PRAGMA ", database, name.as_bytes()].concat(),
    };
    first_value(pdo, sql).map(Some).or_else(|thrown| catch_failure(thrown).map(|_| None))
}

fn databases(pdo: &Object) -> Outcome<Vec<(Vec<u8>, Vec<u8>)>> {
    let listed = rows(pdo, "PRAGMA database_list")?.into_iter().filter(|[_, name, _]| name.as_bytes() != b"temp");
    Ok(listed.map(|[_, name, file]| (name.as_bytes().into(), file.as_bytes().into())).collect())
}

/// PDO does not report the attribute, but an unknown collation has an extended code. `None` if a lock hides that.
fn has_extended_codes(pdo: &Object) -> Outcome<Option<bool>> {
    const SQLITE_ERROR: i64 = 1;
    in_error_mode(pdo, ERRMODE_SILENT, || {
        pdo.call_strictly(c"exec", &["SELECT 'a' < 'b' COLLATE windwalker_pool".into()])?;
        let code = pdo.call_named(c"errorinfo", &[])?.entries().nth(1).and_then(|(_, code)| code.as_int());
        Ok(code.filter(|code| code & 0xff == SQLITE_ERROR).map(|code| code != SQLITE_ERROR))
    })
}

impl Setup {
    pub fn learn(pdo: &Object) -> Outcome<Self> {
        let read = |name| first_value(pdo, format!("PRAGMA {name}"));
        let mut setup =
            Self { busy_timeout: read("busy_timeout")?, query_only: read("query_only")?, ..Self::default() };
        // Opening a connection must not wait for another's lock.
        exec(pdo, "PRAGMA busy_timeout = 0")?;
        let learnt = setup.learn_without_waiting(pdo);
        finally(learnt, || exec(pdo, format!("PRAGMA busy_timeout = {}", setup.busy_timeout))).map(|()| setup)
    }

    fn learn_without_waiting(&mut self, pdo: &Object) -> Outcome {
        // If the schema cannot be read, the set-up has not used it either.
        self.has_gaps = !forgive(databases(pdo).map(|found| self.databases = found))?;
        let prefixes = self.databases.iter().map(|(name, _)| [&quoted(name, b'"')[..], b"."].concat());
        let of_databases = prefixes.flat_map(|prefix| PRAGMAS_OF_A_DATABASE.map(|name| (prefix.clone(), name)));
        for (database, name) in PRAGMAS.map(|name| (Vec::new(), name)).into_iter().chain(of_databases) {
            match read_pragma(pdo, &database, name)? {
                Some(value) if value.is_empty() => {}
                Some(value) => self.pragmas.push(Pragma { database, name, value }),
                None => self.has_gaps = true,
            }
        }
        forgive(dump_temporary(pdo).map(|sql| self.temporary = sql))?;
        has_extended_codes(pdo).map(|has| self.has_extended_codes = has)
    }

    pub fn is_in_memory(&self) -> bool {
        self.databases.first().is_some_and(|(_, file)| file.is_empty())
    }

    /// Their rows can then change with no word in the SQL to show it.
    pub fn has_temporary_objects(&self) -> bool {
        !self.temporary.is_empty()
    }

    /// False if the set-up is not wholly known, or if an attached database in memory has been detached, and so is lost.
    pub fn restore(&self, pdo: &Object) -> Outcome<bool> {
        exec(pdo, "PRAGMA query_only = 0; PRAGMA foreign_keys = 0; PRAGMA busy_timeout = 0")?;
        // Triggers go first, so that none fires. A virtual table takes its own tables along.
        let mut objects = rows::<3>(pdo, LIST_TEMPORARY)?;
        objects.sort_by_key(|[kind, ..]| kind.as_bytes() != b"trigger");
        for [kind, name, _] in objects {
            exec(pdo, [b"DROP ", kind.as_bytes(), b" IF EXISTS temp.", &quoted(name.as_bytes(), b'"')].concat())?;
        }
        let is_whole = self.restore_databases(pdo)? && !self.has_gaps;
        self.restore_pragmas(pdo)?;
        if self.has_temporary_objects() {
            // Rows come table by table, whatever refers to what.
            exec(pdo, [b"BEGIN; PRAGMA defer_foreign_keys = 1;", &self.temporary[..], b"COMMIT"].concat())?;
        }
        let Self { query_only, busy_timeout, .. } = self;
        exec(pdo, format!("PRAGMA query_only = {query_only}; PRAGMA busy_timeout = {busy_timeout}")).map(|()| is_whole)
    }

    fn restore_databases(&self, pdo: &Object) -> Outcome<bool> {
        let present = databases(pdo)?;
        for (name, _) in present.iter().skip(1).filter(|database| !self.databases.contains(database)) {
            exec(pdo, [b"DETACH ", &quoted(name, b'"')[..]].concat())?;
        }
        let mut is_whole = true;
        for (name, file) in self.databases.iter().skip(1).filter(|database| !present.contains(database)) {
            exec(pdo, [b"ATTACH ", &quoted(file, b'\'')[..], b" AS ", &quoted(name, b'"')].concat())?;
            is_whole &= !file.is_empty();
        }
        Ok(is_whole)
    }

    fn restore_pragmas(&self, pdo: &Object) -> Outcome {
        for Pragma { database, name, value } in &self.pragmas {
            let present = read_pragma(pdo, database, name)?.unwrap_or_default();
            // Write-ahead logging is the file's, so turning it on is a change to the database like any other.
            if present == *value || present == "wal" {
                continue;
            }
            exec(pdo, [b"PRAGMA ", &database[..], format!("{name} = {value}").as_bytes()].concat())?;
            if *name == "locking_mode" {
                // A lock goes only at the next use of its file.
                for (database, _) in &self.databases {
                    exec(pdo, [b"SELECT count(*) FROM ", &quoted(database, b'"')[..], b".sqlite_master"].concat())?;
                }
            }
        }
        Ok(())
    }
}

fn dump_temporary(pdo: &Object) -> Outcome<Vec<u8>> {
    let (mut script, mut virtual_tables) = (Vec::new(), Vec::<Vec<u8>>::new());
    let mut objects = rows::<3>(pdo, LIST_TEMPORARY)?;
    objects.sort_by_key(|[kind, ..]| kind.as_bytes() == b"trigger");
    for [kind, name, sql] in objects {
        let mut endings = virtual_tables.iter().filter_map(|prefix| name.as_bytes().strip_prefix(&prefix[..]));
        if kind.as_bytes() == b"table" && endings.any(|ending| SHADOW_TABLES.iter().any(|it| it.as_bytes() == ending)) {
            continue;
        }
        // SQLite stores each statement without its `TEMP`.
        let definition = sql.as_bytes().strip_prefix(b"CREATE ").unwrap_or_default();
        script.extend(match definition.strip_prefix(b"VIRTUAL TABLE ") {
            Some(rest) => {
                virtual_tables.push([name.as_bytes(), b"_"].concat());
                [b"CREATE VIRTUAL TABLE temp.", rest, b"\n;"].concat()
            }
            None if kind.as_bytes() == b"index" => [sql.as_bytes(), b"\n;"].concat(),
            None => [b"CREATE TEMP ", definition, b"\n;"].concat(),
        });
        if kind.as_bytes() == b"table" {
            script.extend(dump_rows(pdo, &name)?);
        }
    }
    Ok(script)
}

fn dump_rows(pdo: &Object, table: &Text) -> Outcome<Vec<u8>> {
    let table = quoted(table.as_bytes(), b'"');
    let columns = rows::<2>(pdo, [b"PRAGMA temp.table_info(", &table[..], b")"].concat())?;
    let has_row_id = forgive(exec(pdo, [b"SELECT _rowid_ FROM temp.", &table[..], b" LIMIT 0"].concat()))?;
    let columns = columns.iter().map(|[_, name]| quoted(name.as_bytes(), b'"'));
    let columns: Vec<_> = columns.chain(has_row_id.then(|| b"_rowid_".into())).collect();
    let literals: Vec<_> = columns.iter().map(|column| [b"quote(", &column[..], b")"].concat()).collect();
    let values =
        rows::<1>(pdo, [b"SELECT ", &literals.join(&b" || ',' || "[..])[..], b" FROM temp.", &table].concat())?;
    let insert = [b"INSERT INTO temp.", &table[..], b"(", &columns.join(&b","[..]), b") VALUES ("].concat();
    Ok(values.iter().flat_map(|[row]| [&insert[..], row.as_bytes(), b");"].concat()).collect())
}

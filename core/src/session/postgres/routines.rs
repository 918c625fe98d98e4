//! What a database's stored routines can leave behind. A query that calls one, or fires a trigger, does not show that.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::engine::{MILLISECOND, Nanos, SECOND};
use crate::os::clock;
use crate::session::Unfit;

/// The columns are the fields of [`Routines`], and then the seconds that the server took.
///
/// PL/pgSQL looks up the types of a function's variables once in a session, whatever `search_path` says later. That matters
/// if more schemas have a type of that name than have their own copy of the function.
pub const SURVEY: &str = r#"WITH routine AS (
    SELECT proname, lanname = 'plpgsql' AND coalesce(proconfig::text, '') NOT LIKE '%search_path=%' AS follows_path,
        CASE WHEN prosrc = '' OR proconfig IS NOT NULL THEN pg_catalog.pg_get_functiondef(p.oid) ELSE prosrc END AS source
    FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = prolang
    WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal'))
SELECT 'routines',
    (SELECT string_agg(DISTINCT name[1], ' ') FROM routine,
        regexp_matches(source, $$(?:(?:set_config|current_setting)\s*\(\s*'|\mset\s+(?:local\s+|session\s+)?"?)(\w+\.[\w.]+)$$, 'gi') name),
    EXISTS (SELECT FROM routine WHERE strpos(lower(source), 'advisory_lock') > 0),
    EXISTS (SELECT FROM (SELECT count(*) AS copies, min(source) AS source FROM routine WHERE follows_path GROUP BY proname) f,
        regexp_matches(source, $$\mdeclare\M(.*?)\mbegin\M$$, 'gi') declarations,
        regexp_matches(declarations[1], $$[^\w.](\w+)$$, 'g') word
        WHERE copies < (SELECT count(*) FROM pg_catalog.pg_type WHERE typname IN (word[1]::name, lower(word[1])::name))),
    (SELECT min(pronamespace::regnamespace::text) FROM pg_catalog.pg_proc
        WHERE proname = 'dblink_get_connections' AND pg_catalog.has_function_privilege(oid, 'EXECUTE')
            AND pg_catalog.has_schema_privilege(pronamespace, 'USAGE')),
    extract(epoch FROM clock_timestamp() - statement_timestamp());"#;

/// The setting exists once PL/pgSQL has run in the session.
const HAS_RUN_PLPGSQL: &str = "pg_catalog.current_setting('plpgsql.variable_conflict',true) IS NOT NULL";

const GOOD_FOR: Nanos = 10 * SECOND;
/// A survey that takes the server longer is shared by the process's sessions, and lasts 500 times as long as it took.
const COSTLY: Nanos = 20 * MILLISECOND;
const MOST_SHARED: usize = 256;

type Place = [Vec<u8>; 3];

static SHARED: Mutex<BTreeMap<Place, Routines>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Routines {
    /// The custom settings that they name.
    settings: Vec<String>,
    pub take_locks: bool,
    bind_types: bool,
    /// The schema of the extension dblink, as SQL.
    dblink: Option<String>,
    pub expires: Nanos,
}

impl Routines {
    pub fn read(row: &[Vec<u8>], place: Place) -> Option<Self> {
        let [settings, locks, types, dblink, seconds] = row else { return None };
        let is_name = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
        let took = (std::str::from_utf8(seconds).ok()?.parse::<f64>().ok()? * 1e9) as Nanos;
        let routines = Self {
            settings: String::from_utf8_lossy(settings).split_whitespace().filter(is_name).map(String::from).collect(),
            take_locks: locks == b"t",
            bind_types: types == b"t",
            dblink: String::from_utf8(dblink.clone()).ok().filter(|schema| !schema.is_empty() && schema.is_ascii()),
            expires: clock::monotonic().saturating_add(took.saturating_mul(500).max(GOOD_FOR)),
        };
        let mut shared = SHARED.lock();
        shared.retain(|known, routines| *known != place && clock::monotonic() < routines.expires);
        if took >= COSTLY && shared.len() < MOST_SHARED {
            shared.insert(place, routines.clone());
        }
        Some(routines)
    }

    pub fn shared(place: &Place) -> Option<Self> {
        SHARED.lock().get(place).filter(|routines| clock::monotonic() < routines.expires).cloned()
    }

    /// Conditions in SQL, each of which shows that a routine has left something in the session.
    pub fn traces(&self, minds_custom_settings: bool) -> Vec<(String, Unfit)> {
        let mut traces = Vec::new();
        if self.bind_types {
            traces.push((HAS_RUN_PLPGSQL.into(), Unfit::BoundTypes));
        }
        if let Some(schema) = &self.dblink {
            traces.push((format!("{schema}.dblink_get_connections() IS NOT NULL"), Unfit::Lasting));
        }
        if minds_custom_settings && !self.settings.is_empty() {
            let names = self.settings.join(",");
            let any = format!("EXISTS(SELECT FROM unnest('{{{names}}}'::text[])n WHERE current_setting(n,true)='')");
            traces.push((any, Unfit::CustomSetting));
        }
        traces
    }
}

//! The state that a session is brought back to, and the commands that do it. A new step of MySQL's reset goes here.
//!
//! `COM_RESET_CONNECTION` gives every variable its global value, and keeps the database and the role.

use serde::{Deserialize, Serialize};

use super::packets::{Command, Reply, Row, ServerError, query, use_database};
use super::variables::{self, Value, assignment};
use crate::session::{Answer, Unfit};

/// The socket keeps these from before a reset, whatever the variables say, until they are set.
pub const NETWORK: &str = "net_read_timeout = DEFAULT, net_write_timeout = DEFAULT, net_retry_count = DEFAULT";

/// The errors for setting a variable that is read-only or global, and so has changed by itself.
const NOT_OF_SESSION: [u16; 3] = [1229, 1238, 1621];

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Need {
    Always,
    /// The check shows whether it was needed, so a server may lack it.
    IfKnown,
    /// The same, for MariaDB's `SET ROLE NONE`. Once it has succeeded it joins the first `SET`, as each command costs a query's time.
    NoRole,
    Variable,
}

#[derive(Serialize, Deserialize)]
pub struct Setup {
    restoring: Vec<(Need, Command)>,
    /// What the check gives in a clean session: the database, and the role if the server has roles.
    expected: Row,
}

/// What [`questions`] find out.
pub struct Findings {
    database: Value,
    pub init_connect: Vec<u8>,
    charsets: [Value; 3],
    pub is_mariadb: bool,
    /// MariaDB's reset would stop counting the session towards this.
    pub has_account_limit: bool,
    /// Of [`variables::OF_LOGIN`]: the session's value, and the global one.
    login_variables: Vec<[Value; 2]>,
    role: Option<Value>,
}

/// The limits overrule `sql_select_limit`.
pub fn questions() -> Vec<Command> {
    let pair = |name| format!("@@session.{name}, @@global.{name}");
    let [common @ .., of_mariadb] = variables::OF_LOGIN.map(pair);
    let state = format!(
        "SELECT DATABASE(), @@init_connect, @@character_set_client, @@collation_connection, @@character_set_results, \
         VERSION(), @@max_user_connections, {} /*M!100101 , {of_mariadb} */ LIMIT 1",
        common.join(", ")
    );
    vec![query(state), query("SELECT CURRENT_ROLE() LIMIT 1")]
}

pub fn first_row(reply: &Reply) -> Option<&[Value]> {
    reply.as_ref().ok()?.rows.first().map(Vec::as_slice)
}

impl Findings {
    /// The replies are those to [`questions`].
    pub fn read(state: &Reply, role: &Reply) -> Answer<Self> {
        let Some([database, init_connect, client, collation, results, Some(version), limit, pairs @ ..]) =
            first_row(state)
        else {
            return Err(Unfit::Unsupported.into());
        };
        let is_mariadb = String::from_utf8_lossy(version).contains("MariaDB");
        Ok(Self {
            database: database.clone(),
            init_connect: init_connect.as_deref().unwrap_or_default().trim_ascii().into(),
            charsets: [client, collation, results].map(Clone::clone),
            is_mariadb,
            has_account_limit: is_mariadb && limit.as_deref() != Some(b"0"),
            login_variables: pairs.as_chunks().0.into(),
            role: first_row(role).and_then(<[_]>::first).cloned(),
        })
    }

    /// The character set of the values that the server has given.
    fn charset(&self) -> String {
        let name = self.charsets[2].as_deref().filter(|name| name.iter().all(u8::is_ascii_alphanumeric));
        String::from_utf8_lossy(name.unwrap_or(b"utf8mb4")).into()
    }

    pub fn listing_of_variables(&self) -> Answer<Vec<Command>> {
        let [[limit, _], [big_selects, _], ..] = &self.login_variables[..] else {
            return Err(Unfit::Unsupported.into());
        };
        Ok(variables::listing([limit, big_selects], &self.charset()))
    }

    /// Its statements, unless it may have made what no reset brings back, such as a user variable.
    pub fn plain_init_connect(&self) -> Answer<Vec<Command>> {
        let statements: Vec<_> = self.init_connect.split(|byte| *byte == b';').map(<[u8]>::trim_ascii).collect();
        let is_plain = |statement: &&[u8]| {
            let text = String::from_utf8_lossy(statement).to_ascii_lowercase().replace("@@", "");
            let mut words = text.split_whitespace();
            let sets_variables = words.next().is_none_or(|verb| verb == "set") && words.next() != Some("role");
            sets_variables && !text.contains(['@', '('])
        };
        if !statements.iter().all(is_plain) {
            return Err(Unfit::LoginHook.into());
        }
        Ok(statements.into_iter().filter(|statement| !statement.is_empty()).map(query).collect())
    }
}

impl Setup {
    /// `changed` are the variables that the set-up has chosen, besides those of a login. A proxy would take `SET ROLE` or a
    /// variable of the network as a reason to stop sharing its own connections.
    pub fn new(findings: &Findings, mut changed: Vec<(String, Value)>, is_proxy: bool) -> Self {
        let charset = findings.charset();
        let names = ["character_set_client", "collation_connection", "character_set_results"];
        let mut first: Vec<_> =
            names.iter().zip(&findings.charsets).map(|(name, it)| assignment(name, it, &charset)).collect();
        if !is_proxy {
            first.push(NETWORK.into());
        }
        let mut restoring = vec![(Need::Always, query(format!("SET {}", first.join(", "))))];
        if let Some(role) = findings.role.as_ref().filter(|_| !is_proxy) {
            let need = if findings.is_mariadb && role.is_none() { Need::NoRole } else { Need::IfKnown };
            restoring.push((need, set_role(role, findings.is_mariadb)));
        }
        restoring.extend(findings.database.as_deref().map(|name| (Need::Always, use_database(name))));

        // Setting `max_join_size` also changes `sql_big_selects`.
        let has_join_size = changed.iter().any(|(name, _)| name.ends_with("max_join_size"));
        for (name, [session, global]) in variables::OF_LOGIN.into_iter().zip(&findings.login_variables) {
            if session != global || (has_join_size && name == "sql_big_selects") {
                changed.push((name.into(), session.clone()));
            }
        }
        let set = |(name, value): &(String, Value)| {
            (Need::Variable, query(format!("SET {}", assignment(name, value, &charset))))
        };
        restoring.extend(changed.iter().map(set));
        Self { restoring, expected: [findings.database.clone()].into_iter().chain(findings.role.clone()).collect() }
    }

    pub fn add(&mut self, commands: Vec<Command>) {
        self.restoring.extend(commands.into_iter().map(|command| (Need::Always, command)));
    }

    /// What follows a reset or a new login. The check at the end also hides the last borrower's `FOUND_ROWS()`.
    pub fn commands(&self) -> Vec<Command> {
        let has_roles = self.expected.len() > 1;
        let check =
            query(if has_roles { "SELECT DATABASE(), CURRENT_ROLE() LIMIT 1" } else { "SELECT DATABASE() LIMIT 1" });
        self.restoring.iter().map(|(_, command)| command.clone()).chain([check]).collect()
    }

    pub fn count(&self) -> usize {
        self.restoring.len() + 1
    }

    /// `replies` are those to [`Self::commands`]. False if only a new login would restore the database or the role.
    /// Commands that have turned out to be of no use are not sent again.
    pub fn judge(&mut self, replies: &[Reply]) -> Answer<bool> {
        let Some((check, replies)) = replies.split_last() else { return Err(Unfit::Unsupported.into()) };
        let may_fail = |need, refusal: &ServerError| {
            matches!(need, Need::IfKnown | Need::NoRole)
                || (need == Need::Variable && NOT_OF_SESSION.contains(&refusal.number))
        };
        for ((need, _), reply) in self.restoring.iter().zip(replies) {
            match reply {
                Err(refusal) if !may_fail(*need, refusal) => return Err(refusal.into()),
                _ => {}
            }
        }
        let mut replies = replies.iter();
        self.restoring.retain(|_| replies.next().is_some_and(Result::is_ok));
        if let [(_, first), (Need::NoRole, _), ..] = &mut self.restoring[..] {
            first.extend(b", ROLE NONE");
            self.restoring.remove(1);
        }
        Ok(check.as_ref()?.rows == [&self.expected[..]])
    }
}

/// MariaDB gives a bare name or null. MySQL gives SQL, such as `NONE` or a list of accounts.
fn set_role(role: &Value, is_mariadb: bool) -> Command {
    let quote =
        |name: &[u8]| [b"`", &name.split(|it| *it == b'`').collect::<Vec<_>>().join(&b"``"[..])[..], b"`"].concat();
    let role = match role {
        Some(name) if is_mariadb => quote(name),
        Some(sql) => sql.clone(),
        None => b"NONE".into(),
    };
    query([b"SET ROLE ", &role[..]].concat())
}

//! A session of MySQL's or MariaDB's. `setup.rs` has the commands that restore it.

mod account;
mod flight;
mod limits;
mod packets;
mod setup;
mod signs;
mod stream;
mod variables;

pub use account::{Account, Greeting};
pub use flight::Wire;
use flight::{Flight, Manner};
pub use packets::{AUTOCOMMIT, HEADER, IN_TRANSACTION, Packet, QUIT};
use packets::{Command, Reply, Row, allow_several_statements, query, reset_connection};
use serde::{Deserialize, Serialize};
use setup::{Findings, Setup, first_row};
pub use signs::{signs_in, signs_of_error};
pub use stream::{Stream, Transport};

use super::{Answer, Fault, Signs, Terms, Unfit};
use crate::engine::{NEVER, Nanos};

/// Spelt out, because `completion_type` can make the short form begin again or hang up.
pub const ROLL_BACK: &str = "ROLLBACK AND NO CHAIN NO RELEASE";
/// ProxySQL answers exactly this text by itself.
const ASK_WHO_ANSWERS: &str = "select @@version_comment limit 1";
/// A failover can change the answer.
const ASK_IF_READ_ONLY: &str = "SELECT @@read_only, @@innodb_read_only LIMIT 1";
/// A proxy may say that it has reset a session, and not have done it.
const CANARY: [&str; 2] = ["SET @windwalker_pool = 1", "SELECT @windwalker_pool LIMIT 1"];
/// No reset empties these, and a stored routine can fill them.
const HISTORIES: [&str; 2] = ["SHOW PROFILES", "SELECT 1 FROM information_schema.optimizer_trace LIMIT 1"];

/// Each but the last goes on to the next, with the signs of the last user.
enum Step {
    /// MariaDB's reset loses the writes of a prepared XA transaction, which to the client looks like any other.
    RollBack(Signs),
    Identify(Signs),
    /// A new login, and the questions that show what that gives.
    Learn(Signs),
    ReadRights(Signs, Findings),
    Reset(Signs, Reset),
    Ping,
}

/// What a reset has been sent with.
#[derive(Clone, Copy)]
struct Reset {
    is_login: bool,
    has_canary: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Mysql {
    terms: Terms,
    /// `None` if the login was not seen, or cannot be repeated.
    pub account: Option<Account>,
    manner: Manner,
    setup: Option<Setup>,
    /// A reset is not enough for this session, so each is a new login.
    needs_login: bool,
    has_passed_canary: bool,
    read_only: Option<Row>,
    /// The server's flags, as of its last answer that was no error.
    pub status: u32,
    #[serde(skip)]
    pending: Option<(Step, Flight)>,
}

impl Mysql {
    pub fn new(account: Option<Account>, is_compressed: bool, terms: Terms) -> Self {
        let mut manner = Manner::default();
        manner.takes_one_at_a_time = is_compressed;
        let account = account.filter(|_| !is_compressed);
        let (setup, needs_login, has_passed_canary, read_only, status, pending) = Default::default();
        Self { terms, account, manner, setup, needs_login, has_passed_canary, read_only, status, pending }
    }

    /// Takes the session as it is now for the one that resets are to restore. It changes nothing.
    pub fn learn_setup(&mut self, wire: &mut dyn Wire, may_have_sent_sql: bool) -> Answer {
        let is_proxy = is_proxysql(&self.exchange(wire, vec![query(ASK_WHO_ANSWERS)])?);
        self.manner.takes_one_at_a_time |= is_proxy;
        let replies = self.exchange(wire, setup::questions())?;
        let findings = Findings::read(&replies[0], &replies[1])?;
        findings.plain_init_connect()?;
        let mut changed = Vec::new();
        if may_have_sent_sql || !findings.init_connect.is_empty() {
            changed = variables::changed(self.exchange(wire, findings.listing_of_variables()?)?)?;
        }
        // Without the reset before them the commands change nothing, so a server that refuses one has lost nothing.
        let mut setup = Setup::new(&findings, changed, is_proxy);
        if !setup.judge(&self.exchange(wire, setup.commands())?)? {
            return Err(Unfit::Unsupported.into());
        }
        (self.setup, self.needs_login) = (Some(setup), findings.has_account_limit);
        Ok(())
    }

    /// When the server was last sent something.
    pub fn asked_at(&self) -> Nanos {
        self.manner.asked_at
    }

    pub fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    /// Whether more has to be sent once the answer has come.
    pub fn has_steps_left(&self) -> bool {
        self.pending
            .as_ref()
            .is_some_and(|(step, flight)| !matches!(step, Step::Reset(..) | Step::Ping) || flight.has_unsent())
    }

    /// Whether a reset can be left to itself after its first write.
    pub fn takes_commands_together(&self) -> bool {
        !self.manner.takes_one_at_a_time
    }

    /// Whether others may be waiting for something that only the reset frees.
    pub fn may_hold_locks(&self, signs: Signs) -> bool {
        signs.intersects(Signs::LOCK | Signs::HIDDEN_SQL) || self.status & IN_TRANSACTION != 0
    }

    /// [`Self::status`] must be up to date.
    pub fn begin_reset(&mut self, wire: &mut dyn Wire, signs: Signs) -> Answer {
        signs.allow_reset()?;
        if signs.contains(Signs::HIDDEN_SQL) && self.status & IN_TRANSACTION != 0 {
            return self.ask(wire, Step::RollBack(signs), vec![query(ROLL_BACK)]);
        }
        self.reset_or_identify(wire, signs)
    }

    pub fn begin_ping(&mut self, wire: &mut dyn Wire) -> Answer {
        self.ask(wire, Step::Ping, vec![query(ASK_IF_READ_ONLY)])
    }

    /// Reads what is outstanding, and sends whatever has to follow.
    pub fn finish(&mut self, wire: &mut dyn Wire, deadline: Nanos) -> Answer {
        while let Some((step, mut flight)) = self.pending.take() {
            match self.land(&mut flight, wire, deadline) {
                Err(Fault::Silent) => {
                    self.pending = Some((step, flight));
                    return Err(Fault::Silent);
                }
                // Some proxies hang up on commands that are sent together, or on a new login.
                Err(_) if matches!(step, Step::Learn(_)) => return Err(Unfit::Unsupported.into()),
                replies => self.conclude(wire, step, &replies?)?,
            }
        }
        Ok(())
    }

    /// Runs them in one round trip where it can, and fails if any does.
    pub fn run(&mut self, wire: &mut dyn Wire, statements: &[&str]) -> Answer {
        let replies = self.exchange(wire, statements.iter().map(query).collect())?;
        replies.iter().try_for_each(|reply| Ok(reply.as_ref().map(drop)?))
    }

    /// Ends an open transaction, unless it is an XA transaction that has been prepared.
    pub fn roll_back(&mut self, wire: &mut dyn Wire) -> Answer {
        let replies = self.exchange(wire, vec![query(ROLL_BACK)])?;
        refuse_prepared_xa(&replies)?;
        Ok(replies[0].as_ref().map(drop)?)
    }

    /// The last two are one variable, which the servers name differently.
    pub fn is_writable(&mut self, wire: &mut dyn Wire, deadline: Nanos) -> Answer<bool> {
        let names = ["global.read_only", "global.innodb_read_only", "transaction_read_only", "tx_read_only"];
        let mut flight = self.launch(wire, names.map(|name| query(format!("SELECT @@{name} LIMIT 1"))).into())?;
        let is_off = |row: &[variables::Value]| matches!(row, [Some(value)] if value == b"0" || value == b"OFF");
        Ok(self.land(&mut flight, wire, deadline)?.iter().filter_map(first_row).all(is_off))
    }

    fn launch(&mut self, wire: &mut dyn Wire, commands: Vec<Command>) -> Answer<Flight> {
        debug_assert!(self.pending.is_none(), "the last answer has been read");
        let mut flight = Flight::new(commands);
        flight.send(wire, &mut self.manner, self.account.as_ref()).map(|()| flight)
    }

    fn land(&mut self, flight: &mut Flight, wire: &mut dyn Wire, deadline: Nanos) -> Answer<Vec<Reply>> {
        let replies = flight.finish(wire, &mut self.manner, self.account.as_ref(), deadline)?;
        self.status = replies.iter().flatten().last().map_or(self.status, |success| success.status);
        Ok(replies)
    }

    fn exchange(&mut self, wire: &mut dyn Wire, commands: Vec<Command>) -> Answer<Vec<Reply>> {
        let mut flight = self.launch(wire, commands)?;
        self.land(&mut flight, wire, NEVER)
    }

    fn ask(&mut self, wire: &mut dyn Wire, step: Step, commands: Vec<Command>) -> Answer {
        self.pending = Some((step, self.launch(wire, commands)?));
        Ok(())
    }

    fn change_user(&self) -> Answer<Command> {
        self.account.as_ref().ok_or(Unfit::Unsupported)?.change_user()
    }

    /// A reused session is learnt only now, so that its connect has made no round trip but the login's.
    fn reset_or_identify(&mut self, wire: &mut dyn Wire, signs: Signs) -> Answer {
        let Some(setup) = &self.setup else {
            self.change_user().and(if self.terms.is_reused { Ok(()) } else { Err(Unfit::Unsupported.into()) })?;
            return self.ask(wire, Step::Identify(signs), vec![query(ASK_WHO_ANSWERS)]);
        };
        let reset = Reset { is_login: self.needs_login, has_canary: !self.needs_login && !self.has_passed_canary };
        let mut commands = Vec::from_iter(reset.has_canary.then(|| query(CANARY[0])));
        commands.push(if reset.is_login { self.change_user()? } else { reset_connection() });
        commands.extend(setup.commands());
        commands.extend(reset.has_canary.then(|| query(CANARY[1])));
        commands.extend(self.last_commands(signs));
        self.ask(wire, Step::Reset(signs, reset), commands)
    }

    /// The very last reply is of a kind of its own, which shows that no earlier one was left unread.
    fn last_commands(&self, signs: Signs) -> Vec<Command> {
        let mut commands = if signs.contains(Signs::HIDDEN_SQL) { HISTORIES.map(query).into() } else { Vec::new() };
        if let Some(account) = self.account.as_ref().filter(|_| self.terms.is_reused) {
            commands.push(allow_several_statements(account.allows_several_statements()));
        }
        commands
    }

    /// Returns the replies that come before those to [`Self::last_commands`].
    fn judge_last<'a>(&self, signs: Signs, replies: &'a [Reply]) -> Answer<&'a [Reply]> {
        let (earlier, last) = replies.split_at(replies.len() - self.last_commands(signs).len());
        if self.terms.is_reused && !matches!(last.last(), Some(Ok(success)) if success.is_end_mark) {
            return Err(Fault::Lost);
        }
        if last.iter().any(|reply| first_row(reply).is_some()) { Err(Unfit::Lasting.into()) } else { Ok(earlier) }
    }

    fn conclude(&mut self, wire: &mut dyn Wire, step: Step, replies: &[Reply]) -> Answer {
        match step {
            Step::RollBack(signs) => refuse_prepared_xa(replies).and_then(|()| self.reset_or_identify(wire, signs)),
            Step::Identify(_) if is_proxysql(replies) => Err(Unfit::Unsupported.into()),
            Step::Identify(signs) => self.log_in_and_learn(wire, signs),
            Step::Learn(signs) => self.conclude_learning(wire, signs, replies),
            Step::ReadRights(signs, findings) => {
                let mut setup = Setup::new(&findings, Vec::new(), false);
                if limits::runs_init_connect(&replies[0], findings.is_mariadb)? {
                    setup.add(findings.plain_init_connect()?);
                }
                self.setup = Some(setup);
                self.reset_or_identify(wire, signs)
            }
            Step::Reset(signs, reset) => self.conclude_reset(wire, signs, reset, replies),
            Step::Ping if first_row(&replies[0]) == self.read_only.as_deref() => Ok(()),
            Step::Ping => Err(Unfit::ChangedParameter.into()),
        }
    }

    fn log_in_and_learn(&mut self, wire: &mut dyn Wire, signs: Signs) -> Answer {
        let mut commands = vec![self.change_user()?, query(format!("SET {}", setup::NETWORK))];
        commands.extend(self.account.iter().flat_map(Account::settings_of_flags).map(query));
        commands.push(query(limits::ASK_FOR_QUOTA));
        commands.extend(if self.terms.needs_headroom { limits::questions_of_headroom() } else { Vec::new() });
        commands.extend(setup::questions());
        commands.push(query(ASK_IF_READ_ONLY));
        commands.extend(self.last_commands(signs));
        self.ask(wire, Step::Learn(signs), commands)
    }

    fn conclude_learning(&mut self, wire: &mut dyn Wire, signs: Signs, replies: &[Reply]) -> Answer {
        let settings = 2 + self.account.iter().flat_map(Account::settings_of_flags).count();
        let (settings, answers) = self.judge_last(signs, replies)?.split_at(settings);
        let [quota, headroom @ .., state, role, read_only] = answers else {
            unreachable!("each command has its reply")
        };
        if settings.iter().any(Result::is_err) {
            return Err(Unfit::Unsupported.into());
        }
        limits::refuse_quota(quota)?;
        let findings = Findings::read(state, role)?;
        if self.terms.needs_headroom {
            limits::refuse_crowding(headroom)?;
        }
        (self.needs_login, self.read_only) = (findings.has_account_limit, first_row(read_only).map(Row::from));
        if findings.init_connect.is_empty() {
            self.setup = Some(Setup::new(&findings, Vec::new(), false));
            return Ok(());
        }
        // A new login on an open connection does not run it.
        self.ask(wire, Step::ReadRights(signs, findings), vec![query(limits::ASK_FOR_RIGHTS)])
    }

    fn conclude_reset(&mut self, wire: &mut dyn Wire, signs: Signs, reset: Reset, replies: &[Reply]) -> Answer {
        let replies = &self.judge_last(signs, replies)?[usize::from(reset.has_canary)..];
        let setup = self.setup.as_mut().expect("a reset has been sent");
        let (restored, canary) = replies[1..].split_at(setup.count());
        let is_reset = replies[0].is_ok() && canary.iter().all(|reply| first_row(reply) == Some(&[None]));
        self.has_passed_canary |= is_reset && reset.has_canary;
        if is_reset && setup.judge(restored)? {
            return Ok(());
        } else if reset.is_login {
            return Err(Unfit::Unsupported.into());
        }
        self.needs_login = true;
        self.reset_or_identify(wire, signs)
    }
}

fn is_proxysql(replies: &[Reply]) -> bool {
    matches!(replies.first().and_then(first_row), Some([Some(name)]) if name == b"(ProxySQL)")
}

/// An XA transaction refuses a rollback, and names its state in English.
fn refuse_prepared_xa(rollback: &[Reply]) -> Answer {
    match rollback {
        [Err(refusal)] if !["ACTIVE", "IDLE"].iter().any(|state| refusal.message.contains(state)) => {
            Err(Unfit::PreparedTransaction.into())
        }
        _ => Ok(()),
    }
}

//! Why a session is not ready for its next user.

use strum::{EnumCount, EnumMessage, FromRepr, VariantArray};

pub type Answer<T = ()> = Result<T, Fault>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The deadline has come first. The answer may still arrive.
    Silent,
    /// The connection has ended, or is out of step.
    Lost,
    /// With the server's message.
    Refused(String),
    Unfit(Unfit),
}

impl From<Unfit> for Fault {
    fn from(unfit: Unfit) -> Self {
        Self::Unfit(unfit)
    }
}

/// Why a session is closed although it works. The command shows these words, and the host's file depends on their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumMessage, FromRepr, VariantArray)]
pub enum Unfit {
    #[strum(message = "a query or its result was unfinished")]
    Busy,
    #[strum(message = "the reset failed, or the connection was lost")]
    Broken,
    #[strum(message = "it had something that no reset undoes")]
    Lasting,
    #[strum(message = "it had a temporary table")]
    TemporaryTable,
    #[strum(message = "it had a custom setting")]
    CustomSetting,
    #[strum(message = "it had carried a large row or parameter")]
    LargeMessage,
    #[strum(message = "a function may have kept the types of one schema")]
    BoundTypes,
    #[strum(message = "the server runs a login trigger or init_connect")]
    LoginHook,
    #[strum(message = "it was behind a pooler")]
    Pooler,
    #[strum(message = "a parameter that the server reports had changed")]
    ChangedParameter,
    #[strum(message = "it left a prepared statement with the pooler")]
    NamedStatement,
    #[strum(message = "the server, role or database was near its limit")]
    Crowded,
    #[strum(message = "the account has an hourly quota")]
    Quota,
    #[strum(message = "the server or the way of logging in allows no reset")]
    Unsupported,
    #[strum(message = "it had a prepared XA transaction")]
    PreparedTransaction,
    #[strum(message = "it had logged in again")]
    Relogged,
    #[strum(message = "the server was read-only")]
    ReadOnly,
    #[strum(message = "it used compression")]
    Compressed,
    #[strum(message = "its socket or key has a relative path")]
    RelativePath,
    #[strum(message = "the process had forked")]
    Forked,
    #[strum(message = "a pool dropped it")]
    Dropped,
    #[strum(message = "a pool with hostMaxSize was in use")]
    LimitedPool,
    #[strum(message = "users, rights or databases were changed, or the host was flushed")]
    Outdated,
    #[strum(message = "reuse was paused")]
    Paused,
    #[strum(message = "the server takes more than 100 ms to answer")]
    Distant,
    #[strum(message = "it had reached max_lifetime")]
    TooOld,
    #[strum(message = "another worker needed its place")]
    Yielded,
    #[strum(message = "the background thread could not start")]
    NoThread,
    #[strum(message = "the worker had more logins than it can park")]
    Surplus,
}

impl Unfit {
    pub fn words(self) -> &'static str {
        self.get_message().expect("each has one")
    }
}

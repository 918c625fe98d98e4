//! Logging in again on an open connection, with `COM_CHANGE_USER`. Only that leaves a database, and keeps MariaDB counting
//! the session towards its account's limits.

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::packets::{CHANGE_USER, Command, END};
use crate::session::{Answer, Unfit};

const NATIVE: &[u8] = b"mysql_native_password";
const CACHING_SHA2: &[u8] = b"caching_sha2_password";
const SHA256: &[u8] = b"sha256_password";
const CLEAR: &[u8] = b"mysql_clear_password";
const CHALLENGE_BYTES: usize = 20;

/// A login that has succeeded. It holds the password, and so cannot be printed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub user: Vec<u8>,
    /// A worker that gets the session has its own.
    #[serde(skip)]
    pub password: Vec<u8>,
    pub database: Vec<u8>,
    pub collation: u16,
    /// The way of proving the password that the login ended with, and the server's challenge.
    pub plugin: Vec<u8>,
    pub challenge: Vec<u8>,
    pub is_encrypted: bool,
    /// The client's flags.
    pub flags: u32,
}

/// The rest of what a login leaves on the client's side.
#[derive(Clone, Serialize, Deserialize)]
pub struct Greeting {
    pub thread_id: u64,
    pub protocol_version: u32,
    pub capabilities: u64,
    pub server_collation: u16,
    pub server_version: Vec<u8>,
}

impl Account {
    pub fn allows_several_statements(&self) -> bool {
        self.flags & 1 << 16 != 0
    }

    /// MariaDB applies these flags only at the first login.
    pub(super) fn settings_of_flags(&self) -> impl Iterator<Item = &'static str> {
        let ignore_space = (1 << 8, "SET sql_mode = CONCAT(@@sql_mode, IF(@@sql_mode = '', '', ','), 'IGNORE_SPACE')");
        let interactive = (1 << 10, "SET wait_timeout = @@global.interactive_timeout");
        [ignore_space, interactive].into_iter().filter(|(flag, _)| self.flags & flag != 0).map(|(_, sql)| sql)
    }

    pub(super) fn change_user(&self) -> Answer<Command> {
        let proof = self.prove(&self.challenge)?;
        let length = u8::try_from(proof.len()).map_err(|_| Unfit::Unsupported)?;
        let (collation, no_attributes) = (self.collation.to_le_bytes(), [0]);
        let login = [&[CHANGE_USER], &self.user[..], &[0, length], &proof, &self.database, &[0], &collation];
        Ok([&login.concat()[..], &self.plugin, &[0], &no_attributes].concat())
    }

    /// For a packet that comes before the verdict on a login. `None` if it needs no answer. A server that asks for
    /// another way of proving gets nothing, because that might give it the password.
    pub(super) fn answer(&self, request: &[u8]) -> Answer<Option<Vec<u8>>> {
        const MORE: u8 = 1;
        match request {
            [END, switch @ ..] => match switch.strip_prefix(&self.plugin[..]) {
                Some([0, challenge @ ..]) => self.prove(challenge).map(Some),
                _ => Err(Unfit::Unsupported.into()),
            },
            // The proof has matched what the server has cached, or else it wants the password itself.
            [MORE, 3] => Ok(None),
            [MORE, 4] if self.is_encrypted => Ok(Some(self.clear_password())),
            _ => Err(Unfit::Unsupported.into()),
        }
    }

    fn clear_password(&self) -> Vec<u8> {
        [&self.password[..], &[0]].concat()
    }

    fn prove(&self, challenge: &[u8]) -> Answer<Vec<u8>> {
        let challenge = &challenge[..challenge.len().min(CHALLENGE_BYTES)];
        let mask = |secret: &[u8], mask: &[u8]| secret.iter().zip(mask).map(|(one, other)| one ^ other).collect();
        Ok(match &self.plugin[..] {
            NATIVE | CACHING_SHA2 if self.password.is_empty() => Vec::new(),
            NATIVE => {
                let hash = Sha1::digest(&self.password);
                mask(&hash, &Sha1::new().chain_update(challenge).chain_update(Sha1::digest(hash)).finalize())
            }
            CACHING_SHA2 => {
                let hash = Sha256::digest(&self.password);
                mask(&hash, &Sha256::new().chain_update(Sha256::digest(hash)).chain_update(challenge).finalize())
            }
            CLEAR => self.clear_password(),
            SHA256 if self.is_encrypted => self.clear_password(),
            _ => return Err(Unfit::Unsupported.into()),
        })
    }
}

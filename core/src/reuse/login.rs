//! What must be the same for a connect to get a parked session.

use std::ffi::OsStr;
use std::hash::{Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::engine::host::offers::{CLAIMED, Tag};
use crate::session::{Dialect, Terms};

pub struct LoginParts<'a> {
    pub user: &'a [u8],
    pub database: &'a [u8],
    /// All else that decides what session a connect gives.
    pub parameters: Vec<Vec<u8>>,
    /// A connection string, which may have secrets in it too.
    pub text: &'a [u8],
    pub secrets: Vec<Vec<u8>>,
    /// Those of files with credentials. One that is not set is empty.
    pub paths: [Vec<u8>; 5],
    pub terms: Terms,
}

/// A guess at the password could be checked against it, so it cannot be printed. Comparing two takes constant time.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(blake3::Hash);

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    /// Of all its parts.
    pub key: Secret,
    /// Of those that say who logs in, whatever the database and the options are.
    pub credentials: Secret,
    /// For the host's file. No secret goes into it.
    pub tag: Tag,
    user: u64,
    database: u64,
}

/// The limit of a server's that has refused a login.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    OfServer,
    OfUser,
    OfDatabase,
}

/// The sessions that count towards a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share(Limit, u64);

impl Share {
    pub const ALL: Self = Self(Limit::OfServer, 0);
}

impl LoginParts<'_> {
    /// What such a path means depends on the request's directory.
    pub fn has_relative_path(&self) -> bool {
        self.paths.iter().any(|path| !path.is_empty() && !path.starts_with(b"/"))
    }

    pub fn login(&self) -> Login {
        // The same path can lead to another certificate or password by the next request.
        let identify = |path: &Vec<u8>| {
            let found = (!path.is_empty()).then(|| std::fs::metadata(OsStr::from_bytes(path)).ok())??;
            Some((found.dev(), found.ino(), found.ctime(), found.ctime_nsec()))
        };
        // A server can tell who is at the other end of a local socket.
        let who = (self.user, geteuid().as_raw());
        let open = bytes_of((who, self.database, &self.parameters, self.terms));
        let credentials = Secret::of((who, &self.secrets, self.paths.each_ref().map(identify)));
        Login {
            key: Secret::of((credentials.0, &open, self.text)),
            credentials,
            tag: (xxh3_64(&open) as Tag).clamp(1, CLAIMED - 1),
            user: xxh3_64(self.user),
            database: xxh3_64(self.database),
        }
    }
}

/// Values of one type that differ give different bytes, because [`Hash`] writes a length before each list.
fn bytes_of(value: impl Hash) -> Vec<u8> {
    struct Bytes(Vec<u8>);

    impl Hasher for Bytes {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            xxh3_64(&self.0)
        }
    }

    let mut bytes = Bytes(Vec::with_capacity(1024));
    value.hash(&mut bytes);
    bytes.0
}

impl Secret {
    fn of(parts: impl Hash) -> Self {
        Self(blake3::hash(&bytes_of(parts)))
    }

    /// Only somebody with the same secret gets the same.
    pub fn sign(&self, parts: &[&[u8]]) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), &bytes_of(parts))
    }
}

impl Login {
    pub fn is_same(&self, other: &Self) -> bool {
        self.tag == other.tag && self.key == other.key
    }

    pub fn share(&self, limit: Limit) -> Share {
        match limit {
            Limit::OfServer => Share::ALL,
            Limit::OfUser => Share(limit, self.user),
            Limit::OfDatabase => Share(limit, self.database),
        }
    }

    pub fn is_in(&self, share: Share) -> bool {
        self.share(share.0) == share
    }

    #[cfg(test)]
    pub fn to_test(database: &[u8], password: &[u8]) -> Self {
        let (parameters, text, paths, terms) = Default::default();
        LoginParts { user: b"web", database, parameters, text, secrets: vec![password.into()], paths, terms }.login()
    }
}

/// The name of a server's statistics. A host that was mistaken for a URL loses its credentials.
pub fn server_name(dialect: Dialect, address: &[u8]) -> String {
    let address = String::from_utf8_lossy(address);
    let address = address.rsplit_once('@').filter(|(login, _)| login.contains(':')).map_or(&*address, |(_, rest)| rest);
    format!("{}://{}", dialect.name(), if address.starts_with('/') { address.into() } else { address.to_lowercase() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_one_part_ends_and_the_next_begins_is_part_of_a_login() {
        let login = |user, database, parameters: &[&str], secrets: &[&str]| {
            let [parameters, secrets] = [parameters, secrets].map(|it| it.iter().map(|text| (*text).into()).collect());
            let (text, paths, terms) = Default::default();
            LoginParts { user, database, parameters, text, secrets, paths, terms }.login().key
        };
        let keys = [
            login(b"ab", b"c", &["de", "f"], &["gh", "i"]),
            login(b"a", b"bc", &["de", "f"], &["gh", "i"]),
            login(b"ab", b"c", &["d", "ef"], &["gh", "i"]),
            login(b"ab", b"c", &["def"], &["gh", "i"]),
            login(b"ab", b"c", &["de", "f"], &["g", "hi"]),
            login(b"ab", b"c", &["de", "f"], &["gh", "i", ""]),
        ];
        assert!(keys[1..].iter().all(|key| *key != keys[0]));
    }
}

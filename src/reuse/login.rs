//! What must be the same for a connect to get a parked session.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use nix::unistd::geteuid;

/// It holds the credentials, and so cannot be printed.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Login {
    parameters: Vec<Vec<u8>>,
    /// The same path can lead to another certificate or password by the next request.
    files: [Option<(u64, u64, i64, i64)>; 5],
    /// A server can tell who is at the other end of a local socket.
    user: u32,
}

impl Login {
    /// `None` if a path is relative, because its meaning then depends on the request's directory.
    pub fn new(parameters: Vec<Vec<u8>>, paths: [Vec<u8>; 5]) -> Option<Self> {
        paths.iter().all(|path| path.is_empty() || path.starts_with(b"/")).then_some(())?;
        let identify = |path: Vec<u8>| {
            let found = (!path.is_empty()).then(|| std::fs::metadata(OsStr::from_bytes(&path)).ok())??;
            Some((found.dev(), found.ino(), found.ctime(), found.ctime_nsec()))
        };
        Some(Self { parameters, files: paths.map(identify), user: geteuid().as_raw() })
    }
}

/// The name of a server's statistics. A host that was mistaken for a URL loses its credentials.
pub fn server_name(driver: &str, address: &[u8]) -> String {
    let address = String::from_utf8_lossy(address);
    let address = address.rsplit_once('@').filter(|(login, _)| login.contains(':')).map_or(&*address, |(_, rest)| rest);
    format!("{driver}://{}", if address.starts_with('/') { address.into() } else { address.to_lowercase() })
}

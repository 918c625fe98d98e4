//! What a server has said at a login.

use std::ffi::CStr;

use serde::{Deserialize, Serialize};

use super::Libpq;
use super::functions::pq;

const AUTHENTICATION: u8 = b'R';
const AUTHENTICATION_OK: [u8; 4] = [0; 4];
const ERROR: u8 = b'E';
const NOTICE: u8 = b'N';
const PARAMETER: u8 = b'S';
const READY: u8 = b'Z';

/// Of the last address that libpq has tried.
#[derive(Default)]
pub struct Heard {
    pub(super) address: Vec<u8>,
    pub(super) answers_on_encryption: usize,
    pub(super) plain: Vec<u8>,
    pub(super) decrypted: Vec<u8>,
}

/// What another process needs in order to go on with a session: its parameters, and the key that cancels its queries.
#[derive(Clone, Serialize, Deserialize)]
pub struct Greeting {
    pub(super) host: Vec<u8>,
    /// The host's address as text, and as the system has it.
    pub(super) number: Vec<u8>,
    pub(super) address: Vec<u8>,
    pub(super) messages: Vec<u8>,
}

/// Each with its kind. It ends at one that is cut short.
fn messages(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[kind, length @ ..], rest) = bytes.split_first_chunk::<5>()?;
        let (body, rest) = rest.split_at_checked((u32::from_be_bytes(length) as usize).checked_sub(4)?)?;
        bytes = rest;
        Some((kind, body))
    })
}

fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind], &(body.len() as u32 + 4).to_be_bytes()[..], body].concat()
}

impl Heard {
    fn messages(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let plain = self.plain.get(self.answers_on_encryption..).unwrap_or_default();
        messages(if self.decrypted.is_empty() { plain } else { &self.decrypted })
    }

    /// A field of the error that refused the login. libpq shows only its text, which may be in any language.
    pub fn error_field(&self, code: u8) -> Option<&[u8]> {
        let (_, fields) = self.messages().find(|(kind, _)| *kind == ERROR)?;
        fields.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[code]))
    }

    /// `None` if a replay could not give this connection.
    pub fn greeting(&self, libpq: Libpq) -> Option<Greeting> {
        let options = libpq.options()?;
        let asks_for = |name: &str, default: &str| {
            options.get(name.as_bytes()).is_some_and(|value| !value.is_empty() && value != default.as_bytes())
        };
        // Of a server that does not report whether it is a standby, libpq would ask that.
        let needs_query = asks_for("target_session_attrs", "any") && libpq.parameter(c"in_hot_standby").is_empty();
        let is_plain = self.plain.iter().take(self.answers_on_encryption).all(|answer| *answer == b'N');
        if !is_plain || libpq.is_encrypted() || needs_query || asks_for("require_auth", "") {
            return None;
        }
        let is_kept =
            |(kind, body): &(u8, &[u8])| *kind != NOTICE && (*kind != AUTHENTICATION || *body == AUTHENTICATION_OK);
        let kept: Vec<_> = self.messages().filter(is_kept).collect();
        let ready = kept.iter().position(|(kind, _)| *kind == READY)?;
        let messages = kept[..=ready].iter().flat_map(|(kind, body)| message(*kind, body)).collect();
        Some(Greeting {
            host: libpq.text(pq().PQhost),
            number: libpq.text(pq().PQhostaddr),
            address: self.address.clone(),
            messages,
        })
    }
}

impl Greeting {
    /// With an encoding or a way of quoting that is out of date, the next user would escape strings wrongly.
    pub fn refresh(&mut self, libpq: Libpq) {
        let refreshed = |(kind, body): (u8, &[u8])| match CStr::from_bytes_until_nul(body) {
            Ok(name) if kind == PARAMETER => {
                message(kind, &[name.to_bytes_with_nul(), &libpq.parameter(name), &[0]].concat())
            }
            _ => message(kind, body),
        };
        self.messages = messages(&self.messages).flat_map(refreshed).collect();
    }
}

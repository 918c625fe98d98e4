//! What workers say to each other. Anything else ends the call.

use std::os::fd::AsFd;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::Nanos;
use crate::host::idle::Idle;
use crate::os::peers::Call;
use crate::os::socket::Socket;
use crate::reuse::login::{Login, Share};
use crate::reuse::parked::{Parked, State};
use crate::reuse::server::{Origin, Server};

/// Releases may differ in what they know of a session, so only equal ones talk.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// A server's file, by its device and inode.
pub type File = (u64, u64);
pub type Nonce = [u8; 16];

pub fn file_of(server: &Server) -> File {
    server.gates.with_seat(|seat| seat.memory().identity)
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub file: File,
    pub record: usize,
    pub wish: Wish,
}

#[derive(Serialize, Deserialize)]
pub enum Wish {
    /// The proof is [`proof_of_taker`].
    Take {
        nonce: Nonce,
        proof: blake3::Hash,
    },
    MakeRoom(Share),
    /// The caller is ending. After [`Response::Ready`] it sends a [`Bequest`].
    Inherit,
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    /// It comes with the socket. The proof is [`proof_of_giver`].
    Session {
        luggage: Luggage,
        proof: blake3::Hash,
    },
    /// Sessions are parked, and none has these credentials.
    OtherLogin,
    Nothing,
    /// There is room now.
    Ready,
}

/// All of a session but its socket and its login.
#[derive(Serialize, Deserialize)]
pub struct Luggage {
    state: Vec<u8>,
    pub since: Nanos,
    opened: Nanos,
    retires: Nanos,
    era: u64,
    has_recurred: bool,
}

/// The heir gets the login's key, and gives the session only to a worker that proves that it has the same.
#[derive(Serialize, Deserialize)]
pub struct Bequest {
    pub luggage: Luggage,
    pub login: Login,
}

/// The giver's random id is its challenge, so the proof is of no use with any other process.
pub fn proof_of_taker(login: &Login, giver: i64, nonce: &Nonce) -> blake3::Hash {
    login.sign(&[b"take", &giver.to_le_bytes(), nonce])
}

pub fn proof_of_giver(login: &Login, nonce: &Nonce, luggage: &Luggage) -> blake3::Hash {
    login.sign(&[b"give", nonce, &encode(luggage)])
}

impl Luggage {
    /// `None` unless the session can move now.
    pub fn of(idle: &Idle<Parked>, origin: &Origin) -> Option<Self> {
        let &Origin { opened, retires, era, has_recurred, .. } = origin;
        Some(Self { state: idle.session.pack()?, since: idle.since, opened, retires, era, has_recurred })
    }

    pub fn unpack(self, login: Login, socket: Socket) -> Option<(Origin, Parked)> {
        let Self { opened, retires, era, has_recurred, .. } = self;
        let state: State = postcard::from_bytes(&self.state).ok().filter(|_| opened >= 0 && self.since >= 0)?;
        Some((Origin { login, opened, retires, era, has_recurred }, Parked::Bare(state, socket)))
    }
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(&(RELEASE, message)).expect("it is plain data")
}

/// If this is false, the peer has got none of it.
pub fn send(call: &Call, message: &impl Serialize, socket: Option<&Socket>) -> bool {
    call.send(&encode(message), socket.map(AsFd::as_fd))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (release, rest) = postcard::take_from_bytes::<&str>(bytes).ok()?;
    let (message, rest) = postcard::take_from_bytes(rest).ok().filter(|_| release == RELEASE)?;
    rest.is_empty().then_some(message)
}

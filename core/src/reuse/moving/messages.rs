//! What workers say to each other. Anything else ends the call.

use std::os::fd::AsFd;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::Nanos;
use crate::engine::host::offers::Tag;
use crate::host::idle::Idle;
use crate::os::peers::Call;
use crate::os::socket::Socket;
use crate::reuse::login::{Login, Secret, Share};
use crate::reuse::parked::{Parked, Session};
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
    Take(Claim),
    /// With the tags of the sessions to spare.
    MakeRoom(Share, Vec<Tag>),
    /// The caller is ending, and the proof is [`proof_of_leaver`]. After [`Response::Heir`] it sends a [`Bequest`].
    Inherit {
        nonce: Nonce,
        proof: blake3::Hash,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    tag: Tag,
    pub nonce: Nonce,
    proof: blake3::Hash,
}

/// It comes with the socket. The heir has the credentials, but may never have made a login with this database or these options.
#[derive(Serialize, Deserialize)]
pub struct Bequest {
    pub login: Login,
    pub luggage: Luggage,
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    /// It comes with the socket. The proof is [`proof_of_giver`].
    Session {
        luggage: Luggage,
        proof: blake3::Hash,
    },
    /// A place is counted for the session. The proof is [`proof_of_heir`].
    Heir {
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
    #[serde(with = "serde_bytes")]
    state: Vec<u8>,
    pub since: Nanos,
    opened: Nanos,
    retires: Nanos,
    era: u64,
    has_recurred: bool,
}

impl Claim {
    /// The giver's random id is its challenge, so the proof is of no use with any other process.
    pub fn new(login: &Login, giver: i64, nonce: Nonce) -> Self {
        Self { tag: login.tag, nonce, proof: login.key.sign(&[b"take", &giver.to_le_bytes(), &nonce]) }
    }

    pub fn holds_for(&self, login: &Login, giver: i64) -> bool {
        login.tag == self.tag && Self::new(login, giver, self.nonce).proof == self.proof
    }
}

pub fn proof_of_leaver(credentials: Secret, heir: i64, nonce: &Nonce) -> blake3::Hash {
    credentials.sign(&[b"leave", &heir.to_le_bytes(), nonce])
}

pub fn proof_of_heir(credentials: Secret, heir: i64, nonce: &Nonce) -> blake3::Hash {
    credentials.sign(&[b"inherit", &heir.to_le_bytes(), nonce])
}

pub fn proof_of_giver(login: &Login, nonce: &Nonce, luggage: &Luggage) -> blake3::Hash {
    login.key.sign(&[b"give", nonce, &encode(luggage)])
}

impl Luggage {
    /// `None` unless the session can move now.
    pub fn of(idle: &Idle<Parked>, origin: &Origin) -> Option<Self> {
        let &Origin { opened, retires, era, has_recurred, .. } = origin;
        Some(Self { state: idle.session.pack()?, since: idle.since, opened, retires, era, has_recurred })
    }

    pub fn unpack(self, login: Login, socket: Socket) -> Option<(Origin, Parked)> {
        let Self { opened, retires, era, has_recurred, .. } = self;
        let state: Session = postcard::from_bytes(&self.state).ok().filter(|_| opened >= 0 && self.since >= 0)?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::Terms;
    use crate::session::mysql::{Greeting, Mysql};

    fn login(password: &str) -> Login {
        Login::to_test(b"shop", password.as_bytes())
    }

    fn luggage() -> Luggage {
        let server_version = b"10.11".into();
        let greeting =
            Greeting { thread_id: 7, protocol_version: 10, capabilities: 0, server_collation: 8, server_version };
        let state = Session::Mysql(Box::new(Mysql::new(None, false, Terms::default())), greeting);
        Luggage {
            state: postcard::to_stdvec(&state).unwrap(),
            since: 2,
            opened: 1,
            retires: 3,
            era: 4,
            has_recurred: true,
        }
    }

    fn is_request(bytes: &[u8]) -> bool {
        decode::<Request>(bytes).is_some()
    }

    fn is_session(bytes: &[u8]) -> bool {
        matches!(decode(bytes), Some(Response::Session { luggage, .. }) if postcard::from_bytes::<Session>(&luggage.state).is_ok())
    }

    fn is_bequest(bytes: &[u8]) -> bool {
        decode::<Bequest>(bytes).is_some()
    }

    fn samples() -> [Vec<u8>; 4] {
        let proof = proof_of_heir(login("a").credentials, 1, &[0; 16]);
        [
            encode(&Request { file: (1, 2), record: 3, wish: Wish::Take(Claim::new(&login("a"), 1, [9; 16])) }),
            encode(&Response::Session { luggage: luggage(), proof }),
            encode(&Request { file: (1, 2), record: 3, wish: Wish::Inherit { nonce: [9; 16], proof } }),
            encode(&Bequest { login: login("a"), luggage: luggage() }),
        ]
    }

    #[test]
    fn a_message_that_is_short_or_long_or_of_another_release_is_refused() {
        for (mut message, passes) in samples().into_iter().zip([is_request, is_session, is_request, is_bequest]) {
            assert!(passes(&message));
            assert!((0..message.len()).all(|length| !passes(&message[..length])));
            assert!(!passes(&[&message[..], &[0]].concat()));
            message[1] ^= 1;
            assert!(!passes(&message));
        }
    }

    #[test]
    fn a_damaged_message_never_causes_a_panic() {
        let (mut random, samples, mut refused) = (fastrand::Rng::with_seed(1), samples(), 0);
        for _ in 0..300_000 {
            let mut message = random.choice(&samples).unwrap().clone();
            for _ in 0..random.usize(1..5) {
                let start = random.usize(..message.len());
                let (end, byte) =
                    ((start + random.usize(..3)).min(message.len()), [0, 127, 255, random.u8(..)][random.usize(..4)]);
                message.splice(start..end, std::iter::repeat_n(byte, random.usize(..11)));
            }
            refused += usize::from(!is_request(&message) && !is_session(&message) && !is_bequest(&message));
        }
        assert!((1..300_000).contains(&refused));
    }

    #[test]
    fn a_proof_holds_for_one_password_one_giver_and_one_call_and_the_tag_tells_nothing() {
        let proofs = [("a", 1, 0), ("b", 1, 0), ("a", 2, 0), ("a", 1, 1)]
            .map(|(password, giver, nonce)| Claim::new(&login(password), giver, [nonce; 16]).proof);
        assert!(proofs[1..].iter().all(|proof| *proof != proofs[0]));
        assert_eq!(login("a").tag, login("b").tag);
    }

    #[test]
    fn another_database_has_the_same_credentials_and_is_another_login() {
        let [shop, blog, guess] =
            [Login::to_test(b"shop", b"a"), Login::to_test(b"blog", b"a"), Login::to_test(b"shop", b"b")];
        assert!(shop.credentials == blog.credentials && !shop.is_same(&blog));
        assert!(shop.credentials != guess.credentials && !shop.is_same(&guess));
    }
}

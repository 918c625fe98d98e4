//! The caller's side. It blocks its worker, until a deadline.

use std::os::fd::{AsFd, AsRawFd};

use super::messages::{
    self, Bequest, Claim, File, Luggage, Nonce, Request, Response, Wish, file_of, proof_of_giver, proof_of_heir,
    proof_of_leaver,
};
use crate::engine::host::offers::{self, Peer, Tag};
use crate::engine::{Key, Nanos};
use crate::os::clock;
use crate::os::peers::{Call, Received};
use crate::os::socket::{PollFlags, Socket, wait_for};
use crate::reuse::login::{Login, Share};
use crate::reuse::parked::Parked;
use crate::reuse::server::{Origin, PATIENCE};
use crate::reuse::worker::with_process;

#[allow(clippy::large_enum_variant, reason = "it is matched at once")]
pub enum Taken {
    Session {
        origin: Origin,
        since: Nanos,
        session: Parked,
    },
    /// Somebody else was quicker.
    Gone,
    OtherLogin,
    NoAnswer,
}

fn ask(file: File, peer: Peer, wish: Wish, deadline: Nanos) -> Option<(Call, Response, Option<Socket>)> {
    let call = Call::to(peer.process)?;
    if !messages::send(&call, &Request { file, record: peer.record, wish }, None) {
        return None;
    }
    if !wait_for(&[call.as_fd().as_raw_fd()], PollFlags::POLLIN, deadline) {
        call.stop_receiving();
    }
    let Received::Message(bytes, socket) = call.receive() else { return None };
    Some((call, messages::decode(&bytes)?, socket))
}

fn new_nonce() -> Option<Nonce> {
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce).ok().map(|()| nonce)
}

/// The caller has counted a place for the session.
pub fn take(file: File, peer: Peer, login: &Login, deadline: Nanos) -> Taken {
    let Some(nonce) = new_nonce() else { return Taken::NoAnswer };
    match ask(file, peer, Wish::Take(Claim::new(login, peer.process, nonce)), deadline) {
        Some((_, Response::Session { luggage, proof }, Some(socket)))
            if proof == proof_of_giver(login, &nonce, &luggage) =>
        {
            let since = luggage.since;
            let unpacked = luggage.unpack(login.clone(), socket);
            unpacked.map_or(Taken::NoAnswer, |(origin, session)| Taken::Session { origin, since, session })
        }
        Some((_, Response::Nothing, _)) => Taken::Gone,
        Some((_, Response::OtherLogin, _)) => Taken::OtherLogin,
        _ => Taken::NoAnswer,
    }
}

/// Whether the peer has had a session of that share end. `None` if it has not answered.
pub fn ask_for_room(file: File, peer: Peer, share: Share, spared: Vec<Tag>, deadline: Nanos) -> Option<bool> {
    ask(file, peer, Wish::MakeRoom(share, spared), deadline).map(|(_, response, _)| matches!(response, Response::Ready))
}

/// For a process that ends. The sessions that find no heir stay parked.
pub fn bequeath(deadline: Nanos) {
    for index in 0..with_process(|process| process.servers.len()) {
        let (file, heirs, keys) = with_process(|process| {
            let server = &process.servers[index];
            let movable = server.on_offer(clock::monotonic()).filter(|(idle, _)| idle.session.can_move());
            let keys: Vec<_> = movable.map(|(idle, origin)| (idle.key, origin.login.clone())).collect();
            (file_of(server), if keys.is_empty() { Vec::new() } else { server.gates.with_seat(offers::heirs) }, keys)
        });
        for (key, login) in keys {
            let _has_heir = heirs.iter().any(|heir| leave_to(file, *heir, index, key, &login, deadline));
        }
    }
}

/// The heir counts its place first. Otherwise a stopped heir could have the session in its queue, and nobody count it.
fn leave_to(file: File, heir: Peer, server: usize, key: Key, login: &Login, deadline: Nanos) -> bool {
    let now = clock::monotonic();
    let Some(nonce) = new_nonce().filter(|_| now < deadline) else { return false };
    let proof = proof_of_leaver(login.credentials, heir.process, &nonce);
    let call = match ask(file, heir, Wish::Inherit { nonce, proof }, deadline.min(now + PATIENCE / 3)) {
        Some((call, Response::Heir { proof }, _))
            if proof == proof_of_heir(login.credentials, heir.process, &nonce) =>
        {
            call
        }
        _ => return false,
    };
    with_process(|process| {
        let server = &mut process.servers[server];
        let Some((idle, origin)) = server.parked().find(|(idle, _)| idle.key == key) else { return true };
        let Some((luggage, socket)) = Luggage::of(idle, origin).zip(idle.session.copy_socket()) else { return true };
        let is_sent = messages::send(&call, &Bequest { login: login.clone(), luggage }, Some(&socket));
        drop(socket);
        if is_sent {
            server.hand_over(key);
        }
        is_sent
    })
}

//! The background thread's side. It never blocks, so a call that has to wait stays open over several rounds.

use std::os::fd::{AsFd, AsRawFd};
use std::thread::ThreadId;

use super::messages::{self, Bequest, Claim, Luggage, Request, Response, Wish, file_of};
use crate::engine::{Key, MILLISECOND, Nanos, Permit, Reason, SECOND};
use crate::host::background::{self, Round};
use crate::host::idle::LOOK_EVERY;
use crate::os::peers::{Call, Listener, Received};
use crate::reuse::login::Secret;
use crate::reuse::recent::RecentLogins;
use crate::reuse::room::MOST_PARKED;
use crate::reuse::server::Server;

/// No caller waits longer.
const LONGEST_CALL: Nanos = SECOND;
const MOST_CALLS: usize = 64;
/// For this long the answer to a reset is awaited. Giving an older session at once would keep that one from ever expiring.
const NEWEST_IS_WORTH: Nanos = 2 * MILLISECOND;

#[derive(Default)]
pub struct Switchboard {
    listener: Option<Listener>,
    calls: Vec<OpenCall>,
    /// The process is ending, and inherits nothing.
    pub is_closing: bool,
}

struct OpenCall {
    call: Call,
    deadline: Nanos,
    /// The server that it is about, by its worker and name. Its file and record may change meanwhile.
    subject: Option<(ThreadId, String)>,
    awaits: Awaits,
}

enum Awaits {
    Request,
    /// The answer to the reset of a session that the caller may have.
    Reset(Claim),
    EndOf(Key),
    Bequest(Permit, Secret),
}

fn find<'a>(servers: &'a mut [Server], subject: &Option<(ThreadId, String)>) -> Option<&'a mut Server> {
    let (worker, name) = subject.as_ref()?;
    servers.iter_mut().find(|server| server.worker == *worker && server.name == *name)
}

impl Switchboard {
    pub fn open(&mut self) {
        if self.listener.is_none() {
            self.listener = Listener::new(crate::host::process()).ok();
            // The thread may be running already, for a pool.
            if self.listener.is_some() {
                background::look_by(0);
            }
        }
    }

    /// The process inherits only sessions whose credentials are among those of `logins`.
    pub fn answer_calls(&mut self, servers: &mut [Server], logins: &RecentLogins, round: &mut Round) {
        let Some(listener) = &self.listener else { return };
        let (calls, is_stuck) = listener.take_calls();
        if is_stuck {
            round.look_again_by(round.now + SECOND / 10);
        } else {
            round.watch(listener.as_fd().as_raw_fd());
        }
        let deadline = round.now + LONGEST_CALL;
        let open = |call| OpenCall { call, deadline, subject: None, awaits: Awaits::Request };
        self.calls.extend(calls.into_iter().map(open));
        let parked: usize = servers.iter().map(|server| server.parked().count()).sum();
        let inheritable = Some(logins).filter(|_| !self.is_closing && parked < MOST_PARKED);
        let surplus = self.calls.len().saturating_sub(MOST_CALLS);
        for (index, mut open) in std::mem::take(&mut self.calls).into_iter().enumerate() {
            let is_late = round.now >= open.deadline || index < surplus;
            if is_late {
                open.call.stop_receiving();
            }
            if open.go_on(servers, round, inheritable, self.is_closing) && !is_late {
                round.watch(open.call.as_fd().as_raw_fd());
                round.look_again_by(open.deadline);
                self.calls.push(open);
            } else if let (Awaits::Bequest(permit, ..), Some(server)) = (&mut open.awaits, find(servers, &open.subject))
            {
                server.change(|ledger| ledger.give_up(permit));
                server.settle(round);
            }
        }
    }

    /// Tells the callers for whom a session has ended by now.
    pub fn report_room(&mut self, servers: &mut [Server]) {
        self.calls.retain(|open| {
            let Awaits::EndOf(key) = open.awaits else { return true };
            let has_ended =
                find(servers, &open.subject).is_none_or(|server| server.ledger().slots().phase(key).is_none());
            if has_ended {
                messages::send(&open.call, &Response::Ready, None);
            }
            !has_ended
        });
    }
}

impl OpenCall {
    /// False once the call is over.
    fn go_on(
        &mut self,
        servers: &mut [Server],
        round: &mut Round,
        inheritable: Option<&RecentLogins>,
        is_closing: bool,
    ) -> bool {
        match (self.call.receive(), &mut self.awaits) {
            (Received::Message(bytes, None), Awaits::Request) => {
                let Some(Request { file, record, wish }) = messages::decode(&bytes) else { return false };
                let is_meant = |it: &&Server| file_of(it) == file && it.gates.with_seat(|seat| seat.index()) == record;
                self.subject = servers.iter().find(is_meant).map(|server| (server.worker, server.name.clone()));
                let awaits = find(servers, &self.subject).and_then(|server| match wish {
                    Wish::Take(claim) => Some(Awaits::Reset(claim)),
                    Wish::MakeRoom(share, spared) => server.make_room(share, &spared, round.now).map(Awaits::EndOf),
                    Wish::Inherit { nonce, proof } => {
                        let (process, mut known) = (crate::host::process(), inheritable?.credentials());
                        let credentials = known.find(|it| messages::proof_of_leaver(*it, process, &nonce) == proof)?;
                        let (permit, proof) =
                            (server.expect_session()?, messages::proof_of_heir(credentials, process, &nonce));
                        // If this fails, the next look finds the call ended.
                        messages::send(&self.call, &Response::Heir { proof }, None);
                        Some(Awaits::Bequest(permit, credentials))
                    }
                });
                let Some(awaits) = awaits else { return self.end_with(&Response::Nothing) };
                self.awaits = awaits;
            }
            (Received::Message(bytes, Some(socket)), Awaits::Bequest(permit, credentials)) => {
                if let (Some(Bequest { login, luggage }), Some(server)) =
                    (messages::decode(&bytes), find(servers, &self.subject))
                    && login.credentials == *credentials
                    && let (since, Some((origin, session))) = (luggage.since, luggage.unpack(login, socket))
                {
                    let key = server.receive_session(std::mem::take(permit), origin);
                    if is_closing {
                        server.close(key, session, Reason::Closed)
                    } else {
                        server.park(key, session, since)
                    }
                }
                return false;
            }
            (Received::NotYet, _) => {}
            _ => return false,
        }
        match (&self.awaits, find(servers, &self.subject)) {
            (Awaits::Reset(claim), Some(server)) => self.give(server, claim, round),
            _ => true,
        }
    }

    fn end_with(&self, response: &Response) -> bool {
        messages::send(&self.call, response, None);
        false
    }

    /// True while the answer to a reset is outstanding, as only a session with nothing outstanding can move.
    fn give(&self, server: &mut Server, claim: &Claim, round: &mut Round) -> bool {
        let process = crate::host::process();
        let movable: Vec<_> = server.on_offer(round.now).filter(|(idle, _)| idle.session.can_move()).collect();
        let fitting = movable.iter().filter(|(_, origin)| claim.holds_for(&origin.login, process));
        let (keys, has_any) = (fitting.map(|(idle, _)| idle.key).collect::<Vec<_>>(), !movable.is_empty());
        let mut is_any_pending = false;
        for key in &keys {
            is_any_pending |= !server.look_at(*key, round);
            let Some((idle, origin)) = server.parked().find(|(idle, _)| idle.key == *key) else { continue };
            let awaited_until = idle.session.pending_since().map(|since| since + NEWEST_IS_WORTH);
            if let Some(time) = awaited_until.filter(|time| round.now < *time) {
                round.look_again_by(time);
                return true;
            }
            let Some((luggage, socket)) = Luggage::of(idle, origin).zip(idle.session.copy_socket()) else { continue };
            let proof = messages::proof_of_giver(&origin.login, &claim.nonce, &luggage);
            let is_sent = messages::send(&self.call, &Response::Session { luggage, proof }, Some(&socket));
            drop(socket);
            if is_sent {
                server.hand_over(*key);
                // A busy worker parks another by then, and need not wake the thread for that.
                round.look_again_by(round.now + LOOK_EVERY);
            }
            return false;
        }
        if is_any_pending {
            return true;
        }
        // The caller has taken an offer off the file. Its next connect must find that there again.
        server.advertise(round.now);
        self.end_with(if keys.is_empty() && has_any { &Response::OtherLogin } else { &Response::Nothing })
    }
}

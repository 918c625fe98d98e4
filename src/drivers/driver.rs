//! One open handle, as a pool sees it: its backend, and what is the same for all of them.

use std::rc::Rc;

use super::attributes::WatchedPdo;
use super::backend::{Backend, Event};
use super::transaction::Transactional;
use crate::os::socket::has_input;
use crate::runtime::coroutine::Hook;
use crate::session::Signs;
use crate::session::watch::{self, ClientId, Watch};
use crate::zend::{Object, Outcome};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Server,
    File,
    /// Tests hold one and hand it out again as they please.
    Mock,
}

/// What a session has met that probably goes for the others to its server too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    Dead,
    ReadOnly,
    /// Asking each of the others would take as long.
    Silent,
}

#[derive(derive_more::Deref)]
pub struct Driver {
    #[deref(forward)]
    backend: Box<dyn Backend>,
    pub kind: Kind,
    /// `None` unless it speaks SQL.
    pub transactions: Option<Box<dyn Transactional>>,
    /// What Swoole must hook, so that its calls let other coroutines run. `None` if it waits for no server.
    pub hook: Option<Hook>,
    pdo: Option<Rc<WatchedPdo>>,
    /// `None` for a driver that has no hooks below it.
    client: Option<(ClientId, Rc<Watch>)>,
}

impl Driver {
    pub(super) fn new(backend: impl Backend + 'static, kind: Kind) -> Self {
        Self { backend: Box::new(backend), kind, transactions: None, hook: None, pdo: None, client: None }
    }

    pub(super) fn with_transactions(self, transactions: impl Transactional + 'static) -> Self {
        Self { transactions: Some(Box::new(transactions)), ..self }
    }

    pub(super) fn with_pdo(self, pdo: Option<Rc<WatchedPdo>>) -> Self {
        Self { pdo, ..self }
    }

    pub(super) fn with_client(self, client: ClientId) -> Self {
        Self { client: Some((client, watch::of(client))), ..self }
    }

    pub(super) fn with_hook(self, hook: Hook) -> Self {
        Self { hook: Some(hook), ..self }
    }

    /// While this is on, a write that the server refuses is no sign of a failover.
    pub fn expect_read_only(&self, is_expected: bool) {
        if let Some((_, watch)) = &self.client {
            watch.expects_read_only.set(is_expected);
        }
    }

    pub fn client(&self) -> Option<ClientId> {
        self.client.as_ref().map(|(client, _)| *client)
    }

    fn has_sign(&self, sign: Signs) -> bool {
        self.client.as_ref().is_some_and(|(_, watch)| watch.recent().contains(sign))
    }

    /// Keeps the statements that exist now from sending anything, as a reset of the session does too.
    pub fn expire_statements(&self) {
        if let Some(pdo) = &self.pdo {
            pdo.expire_statements();
        }
    }

    /// Whether the handle has been used since [`Self::forget_use`]. Nothing is sent.
    pub fn was_used(&self, handle: &Object) -> Outcome<bool> {
        Ok(self.has_sign(Signs::USED)
            || self.pdo.as_ref().is_some_and(|pdo| pdo.was_used())
            || self.has_seen(handle, Event::Use)?)
    }

    /// For a session that is as its set-up has left it. What no reset undoes stays known.
    pub fn forget_use(&self) {
        self.expect_read_only(false);
        if let Some(pdo) = &self.pdo {
            pdo.forget_use();
        }
        if let Some((_, watch)) = &self.client {
            watch.forget_recent(!(Signs::LASTING | Signs::READ_ONLY | Signs::RELOGGED));
        }
    }

    pub fn is_out_of_step(&self) -> bool {
        self.pdo.as_ref().is_some_and(|pdo| !pdo.is_attached()) || self.condition().is_out_of_step
    }

    /// Whether anything holds the session, given that many references to its handle. Runs no PHP code.
    pub fn is_held(&self, references: usize) -> bool {
        match &self.pdo {
            Some(pdo) => pdo.is_held(references),
            None => {
                self.kind != Kind::Mock
                    && (references > 0 || (self.client.is_some() && self.condition().has_statements))
            }
        }
    }

    /// For an idle session. A server speaks unasked, or closes the socket, when it ends the session. Runs no PHP code.
    pub fn may_have_ended(&self) -> bool {
        let condition = self.condition();
        condition.is_dead || condition.socket.is_some_and(has_input)
    }

    /// Nothing is sent.
    pub fn trouble(&self, handle: &Object) -> Outcome<Option<Trouble>> {
        if self.has_sign(Signs::READ_ONLY) || self.has_seen(handle, Event::ReadOnly)? {
            return Ok(Some(Trouble::ReadOnly));
        }
        Ok(self.condition().is_dead.then_some(Trouble::Dead))
    }
}

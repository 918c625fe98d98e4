//! The ledger of one pool, and its gatekeeper, which tells the host of changes. Nothing here calls PHP.
//!
//! A closure that gets the ledger must neither call PHP nor drop a value.

#![expect(clippy::disallowed_methods, reason = "it changes the ledger")]

mod details;
mod site;

pub use details::{Details, Doubt, LoanEnd};
pub use site::BorrowSite;

use std::cell::RefCell;

use crate::connection::{Connection, Membership};
use crate::engine::{Counters, Gates, Key, Ledger, Loan, Nanos, Phase, Reason, Slot};
use crate::host::{Ending, Gatekeeper, Member, Rules, Sizes};
use crate::zend::ObjectId;

#[derive(Default)]
pub struct Books {
    ledger: RefCell<Ledger<Details>>,
    gates: Gatekeeper,
}

impl Books {
    #[inline(always)]
    pub fn gates(&self) -> &Gatekeeper {
        &self.gates
    }

    pub fn read<R>(&self, look: impl FnOnce(&Ledger<Details>) -> R) -> R {
        look(&self.ledger.borrow())
    }

    #[inline]
    pub(super) fn change<R>(&self, step: impl FnOnce(&mut Ledger<Details>) -> R) -> R {
        let mut ledger = self.ledger.borrow_mut();
        if self.gates.is_host_wide() { self.gates.publishing(&mut ledger, step) } else { step(&mut ledger) }
    }

    /// The ledger, without telling the host of changes. The warm path calls `publish_warm` instead.
    #[inline(always)]
    pub(super) fn unpublished(&self) -> &RefCell<Ledger<Details>> {
        &self.ledger
    }

    /// A change that the gates have a say in. `arrival` is when the caller began to wait.
    pub(super) fn decide<R>(
        &self,
        rules: &Rules,
        arrival: Option<Nanos>,
        step: impl FnOnce(&mut Ledger<Details>, &Gates) -> R,
    ) -> R {
        self.change(|ledger| self.gates.ask(rules, arrival, |gates| step(ledger, gates)))
    }

    /// The same for a question. A place that the gates claim for it is given back.
    pub fn consult<R>(
        &self,
        rules: &Rules,
        arrival: Option<Nanos>,
        look: impl FnOnce(&Ledger<Details>, &Gates) -> R,
    ) -> R {
        self.decide(rules, arrival, |ledger, gates| look(ledger, gates))
    }

    /// For what goes with no step of a slot, such as a wait or a refusal.
    #[inline]
    pub fn count(&self, change: impl FnOnce(&mut Counters)) {
        self.change(|ledger| change(ledger.counters_mut()));
    }

    /// Makes sure of the host's file, and publishes the sizes there.
    pub fn refresh_host(&self, sizes: Sizes, is_unwatched: bool) {
        self.change(|ledger| self.gates.refresh(sizes, ledger.counters(), is_unwatched));
    }

    pub fn oldest_loans(&self, most: usize) -> Vec<Key> {
        self.change(|ledger| ledger.oldest_loans(most))
    }

    /// For a forked child.
    pub(super) fn forget_all(&self) {
        self.gates.forget_spares();
        self.change(Ledger::forget_all);
    }

    pub fn slot<R>(&self, key: Key, look: impl FnOnce(&Slot<Details>) -> R) -> Option<R> {
        self.ledger.borrow().slots().get(key).map(look)
    }

    pub fn details<R>(&self, key: Key, change: impl FnOnce(&mut Details) -> R) -> Option<R> {
        self.ledger.borrow_mut().details_mut(key).map(change)
    }

    pub fn phase(&self, key: Key) -> Option<Phase> {
        self.slot(key, |slot| slot.phase)
    }

    /// Every slot's key, as of now. Slots may come and go during a walk over them.
    pub fn keys(&self) -> Vec<Key> {
        self.ledger.borrow().slots().iter().map(|(key, _)| key).collect()
    }

    /// The same, with the one that was lent or returned longest ago first.
    pub fn keys_by_age(&self) -> Vec<Key> {
        let mut keys = self.keys();
        keys.sort_by_cached_key(|key| self.slot(*key, |slot| slot.stamp));
        keys
    }

    pub fn key_of(&self, connection: &Connection) -> Option<Key> {
        self.key_for(connection.membership(), connection.id())
    }

    /// Keys repeat from pool to pool, so the slot must point back at the connection.
    pub fn key_for(&self, membership: Membership, connection: ObjectId) -> Option<Key> {
        membership.key().filter(|key| self.slot(*key, |slot| slot.details.connection) == Some(connection))
    }

    pub fn connection_at(&self, key: Key) -> Option<Connection> {
        self.slot(key, |slot| slot.details.connection)?.object().map(Connection::new)
    }

    pub fn is_stacked(&self, key: Key) -> bool {
        self.slot(key, |slot| slot.is_stacked) == Some(true)
    }

    /// Each is looked at only when its turn comes, because what is done with one may change the rest.
    pub fn each_in(&self, phase: Phase) -> impl Iterator<Item = (Connection, Key)> {
        let keys = self.keys_by_age().into_iter().filter(move |key| self.phase(*key) == Some(phase));
        keys.filter_map(|key| Some((self.connection_at(key)?, key)))
    }

    pub fn finish_push(&self, key: Key) {
        self.ledger.borrow_mut().at(key).finish_push();
    }

    pub fn drop_reason(&self, key: Key) -> Option<Reason> {
        self.slot(key, |slot| slot.drop_reason)?
    }

    /// The connection's `getId()`.
    pub fn serial(&self, key: Key) -> i64 {
        self.slot(key, |slot| slot.details.serial).unwrap_or_default()
    }

    pub fn loan_at(&self, key: Key) -> Option<Loan> {
        self.ledger.borrow().slots().loan(key)
    }

    pub fn loan_of(&self, connection: &Connection) -> Option<Loan> {
        self.loan_at(self.key_of(connection)?)
    }

    pub fn is_current(&self, loan: Loan) -> bool {
        self.loan_at(loan.key) == Some(loan)
    }

    pub fn is_leased(&self, key: Key) -> bool {
        self.loan_at(key).is_some() && self.slot(key, |slot| slot.details.is_leased) == Some(true)
    }

    pub fn borrow_site(&self, key: Key) -> BorrowSite {
        self.slot(key, |slot| slot.details.site.clone()).unwrap_or_default()
    }

    /// Has the connection checked before it is next lent.
    pub fn doubt(&self, key: Key, doubt: Doubt) {
        self.details(key, |details| details.doubt = details.doubt.max(doubt));
    }

    /// Lets the background thread end an idle session. The doubt keeps it from the warm path, which would not notice.
    pub fn spare(&self, key: Key, ending: impl FnOnce() -> Option<Ending>, expires: Nanos) {
        self.doubt(key, Doubt::Unfinished);
        self.gates.spare(key, ending, expires);
        self.change(|_| ());
    }

    pub fn is_in_doubt(&self, key: Key) -> bool {
        self.slot(key, |slot| slot.details.doubt) > Some(Doubt::None)
    }

    pub fn is_shut_down(&self) -> bool {
        self.ledger.borrow().is_shut_down()
    }

    pub fn counters(&self) -> Counters {
        *self.ledger.borrow().counters()
    }

    /// For a pool that is freed: its membership of the host, and the connections that still have places there.
    pub fn close(self) -> Option<(Member, Vec<ObjectId>)> {
        self.change(|_| ());
        let (member, ledger) = (self.gates.into_member()?, self.ledger.into_inner());
        let connections = ledger.slots().iter().map(|(_, slot)| slot.details.connection);
        Some((member, connections.filter(|id| *id != ObjectId::default()).collect()))
    }
}

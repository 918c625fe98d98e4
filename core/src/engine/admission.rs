//! The one answer to "take an idle connection, build one, wait or be refused?".

use super::{Capacity, Demand, Gates, Ledger, Obstacle, Permit, Probe, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Look for an idle connection, and ask again if there is none.
    Take,
    /// A slot is reserved.
    Build(Option<Probe>),
    Wait(Obstacle),
    Refuse(Refusal),
}

/// What a borrower does next. `has_looked` once it has found no idle connection.
pub fn admit<D: Default>(
    ledger: &mut Ledger<D>,
    permit: &mut Permit,
    demand: &Demand,
    gates: &Gates,
    has_looked: bool,
) -> Admission {
    if ledger.is_shut_down() {
        return Admission::Refuse(Refusal::ShutDown);
    }
    // Options can be changed one at a time, and maxSize always rules.
    let limit = if has_looked { demand.max_size } else { demand.min_size.min(demand.max_size) };
    let obstacle = match try_issue(ledger, permit, demand) {
        false => Obstacle::Full,
        true if ledger.reservation(permit).is_some() => return Admission::Build(None),
        true => match try_reserve(ledger, permit, limit, gates) {
            Ok(probe) => return Admission::Build(probe),
            Err(obstacle) if has_looked => obstacle,
            Err(_) => return Admission::Take,
        },
    };
    Capacity(ledger).refusal(obstacle, demand, gates).map_or(Admission::Wait(obstacle), Admission::Refuse)
}

/// Reserves a slot below `limit` for nobody in particular, if no borrower is counting on it.
pub fn admit_filler<D: Default>(
    ledger: &mut Ledger<D>,
    permit: &mut Permit,
    demand: &Demand,
    gates: &Gates,
    limit: i64,
) -> Result<Option<Probe>, Obstacle> {
    if ledger.is_shut_down() || !Capacity(ledger).can_serve_another(demand) {
        return Err(Obstacle::Full);
    }
    try_reserve(ledger, permit, limit, gates)
}

fn try_reserve<D: Default>(
    ledger: &mut Ledger<D>,
    permit: &mut Permit,
    limit: i64,
    gates: &Gates,
) -> Result<Option<Probe>, Obstacle> {
    let probe = if Capacity(ledger).room(limit) > 0 { gates.pass() } else { Err(Obstacle::Full) }?;
    ledger.reserve(permit);
    Ok(probe)
}

/// Gives a permit, unless all that is free is owed to callers who came earlier.
pub fn try_issue<D>(ledger: &mut Ledger<D>, permit: &mut Permit, demand: &Demand) -> bool {
    // With nobody else about, a caller may look even if the counts say that it will find nothing.
    let is_alone = ledger.permits().count() == 0 && demand.ahead == 0;
    let is_next = || is_alone || Capacity(ledger).can_serve_another(demand);
    let may_go = ledger.permits().has(permit) || (demand.waiting.unwrap_or(0) == 0 && is_next());
    if may_go {
        ledger.issue(permit);
    }
    may_go
}

/// `idle` is asked only for the message.
pub fn refuse_waiter<E>(
    max_wait: i64,
    waiting: impl FnOnce() -> Result<i64, E>,
    idle: impl FnOnce() -> Result<i64, E>,
) -> Result<Option<Refusal>, E> {
    Ok(if max_wait > 0 && waiting()? >= max_wait { Some(Refusal::QueueFull { max_wait, idle: idle()? }) } else { None })
}

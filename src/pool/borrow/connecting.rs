//! Borrows that end with a connection that is connected, as those of `withConnection()` and `Lease` do.

use std::cell::Cell;

use super::building::connects_by_itself;
use super::refusing::bounds_whole_borrow;
use super::waiting::{Waited, wait_warm};
use super::{Borrow, Patience, State};
use crate::connection::{CONNECT, Connection, Membership};
use crate::engine::{Loan, Reason};
use crate::os::fork;
use crate::pool::driver_call::CallEnd;
use crate::pool::hand::InHand;
use crate::pool::members::{DROP_CONNECTION, GET_CONNECTION};
use crate::pool::{Pool, gates, warm};
use crate::zend::{Outcome, discard, finally};

#[derive(Clone, Copy, Default)]
pub struct Wishes<'a> {
    /// In place of `waitTimeout`. Zero is no wait at all.
    pub timeout: Option<f64>,
    /// Is told whether an exception is the pool's own refusal.
    pub is_refused: Option<&'a Cell<bool>>,
}

/// There is no loan for a connection that an override has made up.
#[inline]
pub fn borrow_connected(pool: &Pool, wishes: Wishes) -> Outcome<(Connection, Option<Loan>)> {
    let is_stock = pool.is_stock(&GET_CONNECTION);
    let waited = match is_stock.then(|| warm::borrow(pool, false)).flatten() {
        Some((connection, loan)) => Some(Waited::Lent(connection, loan)),
        None if is_stock && wishes.timeout.is_none() && wishes.is_refused.is_none() && !may_need_deadline(pool)? => {
            wait_warm(pool)?
        }
        None => None,
    };
    let state = match waited {
        Some(Waited::Lent(connection, loan)) => match connection.is_connected() {
            Ok(true) if pool.books().phase(loan.key).is_some() => return Ok((connection, Some(loan))),
            Ok(_) => {
                State { lent: Some((connection, loan)).filter(|_| pool.books().is_current(loan)), ..State::default() }
            }
            Err(thrown) => {
                let thrown = pool.in_hand(&connection, loan.key).evict_after(thrown, Reason::Error);
                // Its destructor may throw too, and the first exception wins.
                return finally(Err(thrown), || discard(connection));
            }
        },
        Some(Waited::Woken(state)) => *state,
        None => State::default(),
    };
    Borrow { pool, state }.serve_connected(wishes)
}

/// Whether the wait's deadline must bound a connect too. `Waited::Lent` does not carry it.
fn may_need_deadline(pool: &Pool) -> Outcome<bool> {
    Ok(bounds_whole_borrow(pool)? && !connects_by_itself(pool)?)
}

impl Borrow<'_> {
    /// If it has been lent a connection, that one is known to be unconnected.
    #[inline(never)]
    fn serve_connected(mut self, wishes: Wishes) -> Outcome<(Connection, Option<Loan>)> {
        let (pool, state) = (self.pool, &mut self.state);
        (state.will_connect, state.never_waits) = (true, wishes.timeout == Some(0.0));
        let patience = wishes.timeout.filter(|_| !state.never_waits).map(|seconds| Patience::from_now(Some(seconds)));
        state.patience = patience.or(state.patience);
        let connection = self.serve(|borrow| {
            let connection = borrow.get_until_connected();
            wishes.is_refused.into_iter().for_each(|is_refused| is_refused.set(borrow.state.is_refused));
            connection
        })?;
        let loan = pool.books().loan_of(&connection);
        Ok((connection, loan))
    }

    fn get_until_connected(&mut self) -> Outcome<Connection> {
        let (pool, mut unconnected) = (self.pool, self.state.lent.clone().map(|(connection, _)| connection));
        loop {
            let (is_unconnected, is_same_process) = (unconnected.is_some(), fork::Flag::raised());
            let connection = unconnected.take().map_or_else(|| self.call_get_connection(), Ok)?;
            let Some(loan) = pool.books().loan_of(&connection) else {
                let is_connected = connection.is_connected();
                // An override may have forked after the pool lent it.
                pool.books();
                if is_connected.is_ok() && connection.membership() == Membership::Disowned && !is_same_process.get() {
                    continue;
                }
                let connected = is_connected.and_then(|is| if is { Ok(()) } else { connection.run(&CONNECT, &[]) });
                let drop_it = |thrown| finally(Err(thrown), || pool.run(&DROP_CONNECTION, &[(&connection).into()]));
                return connected.or_else(drop_it).map(|()| connection);
            };
            self.state.lent = Some((connection.clone(), loan));
            let connected = match !is_unconnected && connection.is_connected()? {
                true if self.state.is_build_unproven => self.prove_build().map(|()| true),
                true => Ok(true),
                false => self.connect(pool.in_hand(&connection, loan.key)),
            };
            match connected {
                Ok(true) if pool.books().phase(loan.key).is_some() => return Ok(connection),
                Ok(_) => {}
                Err(thrown) => {
                    if let Some(other) = self.fall_back(thrown)? {
                        return Ok(other);
                    }
                }
            }
            if self.patience()?.has_run_out() {
                return Err(self.time_out());
            }
        }
    }

    /// This counts as a build. False if the breaker allows none: the connection, which is of no use, is then evicted.
    pub(super) fn connect(&mut self, hand: InHand) -> Outcome<bool> {
        let (rules, limit) = (hand.or_evict(gates::rules(self.pool))?, hand.or_evict(self.limit())?);
        if self.state.probe.is_none() {
            let Ok(probe) = self.pool.gates().ask(&rules, None, |gates| gates.pass_breaker()) else {
                return self.pass_over(hand, Reason::ConnectFailed).map(|()| false);
            };
            self.state.probe = probe;
        }
        match hand.call_driver(limit, |hand| hand.connect(), |left, outcome, _| end_left_connect(left, outcome)) {
            CallEnd::InTime(Ok(())) => hand.or_evict(self.prove_build()).map(|()| true),
            CallEnd::InTime(Err(thrown)) => Err(self.fail_connect(thrown, hand)),
            CallEnd::Left { waited, due } => {
                hand.leave_overdue(Some(Reason::ConnectFailed));
                Err(self.give_up_on_build(hand.key(), waited, due))
            }
        }
    }
}

fn end_left_connect(hand: InHand, outcome: Outcome) -> Outcome {
    hand.end_overdue();
    Borrow::finish_left_build(hand.pool(), hand.key(), outcome, |nobody, outcome| match outcome {
        Ok(()) => finally(nobody.prove_build(), || hand.evict(Reason::ConnectFailed)),
        Err(thrown) => Err(nobody.fail_connect(thrown, hand)),
    })
}

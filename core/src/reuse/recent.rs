//! The logins of a process's last connects.

use std::collections::VecDeque;

use super::login::{Login, Secret};
use super::room::MOST_PARKED;

const MOST_REMEMBERED: usize = 64;
/// A login with this many of those connects is likely to be back before its session has to make way. There are too few
/// such logins to fill a worker.
const FREQUENT: usize = 2 * MOST_REMEMBERED / MOST_PARKED;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frequency {
    Once,
    Seldom,
    Often,
}

/// The newest first.
#[derive(Default)]
pub struct RecentLogins(VecDeque<Login>);

impl RecentLogins {
    pub fn note(&mut self, login: &Login) -> Frequency {
        let earlier = self.0.iter().filter(|other| other.is_same(login)).take(FREQUENT).count();
        self.0.truncate(MOST_REMEMBERED - 1);
        self.0.push_front(login.clone());
        match earlier {
            0 => Frequency::Once,
            FREQUENT => Frequency::Often,
            _ => Frequency::Seldom,
        }
    }

    pub fn credentials(&self) -> impl Iterator<Item = Secret> {
        self.0.iter().map(|login| login.credentials)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of the last round.
    fn frequencies(rounds: impl Iterator<Item = Vec<String>>) -> Vec<Frequency> {
        let mut recent = RecentLogins::default();
        let mut note = |password: String| recent.note(&Login::to_test(b"shop", password.as_bytes()));
        rounds.fold(Vec::new(), |_, passwords| passwords.into_iter().map(&mut note).collect())
    }

    #[test]
    fn logins_that_take_turns_are_frequent_only_while_they_are_few() {
        for (logins, expected) in [(4, Frequency::Often), (MOST_PARKED + 1, Frequency::Seldom), (100, Frequency::Once)]
        {
            let round: Vec<_> = (0..logins).map(|number| number.to_string()).collect();
            assert_eq!(frequencies(std::iter::repeat_n(round, 20)), vec![expected; logins]);
        }
    }

    #[test]
    fn a_login_stays_frequent_beside_tokens_that_are_used_once() {
        let rounds = (0..100).map(|number| vec!["secret".into(), format!("token {number}")]);
        assert_eq!(frequencies(rounds), [Frequency::Often, Frequency::Once]);
    }
}

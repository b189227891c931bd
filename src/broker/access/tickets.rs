//! Short-lived stand-ins for a credential, for the URLs of a browser's streams.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::rate::Rate;
use super::secrets::{fingerprint, new_secret};
use super::{Access, Proof, Session};
use crate::broker::BrokerError;

pub(super) const PREFIX: &str = "twt_";
pub(crate) const TICKET_LIFE: Duration = Duration::from_secs(60);
/// For each user, which bounds the memory that tickets take.
const ISSUE: Rate = Rate { per_second: 20.0, burst: 200.0 };

#[derive(Default)]
pub(super) struct Tickets {
    sessions: HashMap<blake3::Hash, Session>,
    oldest_first: VecDeque<(Instant, blake3::Hash)>,
}

impl Tickets {
    fn forget_expired(&mut self, now: Instant) {
        while let Some((_, key)) = self.oldest_first.pop_front_if(|(issued, _)| now - *issued >= TICKET_LIFE)
        {
            self.sessions.remove(&key);
        }
    }

    fn issue(&mut self, session: &Session, now: Instant) -> String {
        self.forget_expired(now);
        let ticket = new_secret(PREFIX);
        let key = fingerprint(&[ticket.as_bytes()]);
        self.sessions.insert(key, session.clone());
        self.oldest_first.push_back((now, key));
        ticket
    }

    pub(super) fn redeem(&mut self, ticket: &str, now: Instant) -> Option<Session> {
        self.forget_expired(now);
        self.sessions.get(&fingerprint(&[ticket.as_bytes()])).cloned()
    }
}

impl Access {
    /// What a ticket opens lasts as long as the session that asked for it.
    pub(crate) fn issue_ticket(&self, session: &Session) -> Result<String, BrokerError> {
        if session.proof == Proof::None {
            // It stands for nothing, so that one page serves brokers with users and without.
            return Ok(PREFIX.to_owned());
        }
        let now = Instant::now();
        if let Some(account) = self.accounts.read().get(&session.user) {
            let detail = format!("a user may ask for {} tickets a second", ISSUE.per_second);
            account.tickets.take(ISSUE, 1, now).map_err(|wait| BrokerError::TooFast { detail, wait })?;
        }
        Ok(self.tickets.lock().issue(session, now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_expires_and_is_forgotten() {
        let (mut tickets, start) = (Tickets::default(), Instant::now());
        let ticket = tickets.issue(&Session::new("ada", Proof::Token, Default::default()), start);
        assert_eq!(tickets.redeem(&ticket, start + TICKET_LIFE / 2).unwrap().user, "ada");
        assert!(tickets.redeem(&ticket, start + TICKET_LIFE).is_none());
        assert!(tickets.sessions.is_empty());
    }
}

//! Short-lived stand-ins for a credential, for the URLs of a browser's streams.
//!
//! A ticket is in the memory of the broker that issued it. In a cluster it names that broker, and the others ask there.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::rate::Rate;
use super::secrets::{fingerprint, new_secret};
use super::voucher::Voucher;
use super::{Access, Proof, Session};
use crate::broker::cluster::{Cluster, Errand, MemberId, encode};
use crate::broker::{Broker, BrokerError};

const PREFIX: &str = "twt_";
pub(crate) const TICKET_LIFE: Duration = Duration::from_secs(60);
/// For each user, which bounds the memory that tickets take.
const ISSUE: Rate = Rate { per_second: 20.0, burst: 200.0 };
/// How long a ticket's broker has to answer. By then a dead one has been missed.
const PATIENCE: Duration = Duration::from_secs(15);

pub(crate) fn is_ticket(token: &str) -> bool {
    token.starts_with(PREFIX)
}

fn issuer_of(ticket: &str) -> Option<MemberId> {
    MemberId::from_str_radix(ticket.split_once('.')?.1, 16).ok()
}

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

    fn issue(&mut self, session: &Session, issuer: Option<MemberId>, now: Instant) -> String {
        self.forget_expired(now);
        let ticket = new_secret(PREFIX) + &issuer.map(|issuer| format!(".{issuer:x}")).unwrap_or_default();
        let key = fingerprint(&[ticket.as_bytes()]);
        self.sessions.insert(key, session.clone());
        self.oldest_first.push_back((now, key));
        ticket
    }

    fn redeem(&mut self, ticket: &[u8], now: Instant) -> Option<Session> {
        self.forget_expired(now);
        self.sessions.get(&fingerprint(&[ticket])).filter(|session| !session.has_ended()).cloned()
    }
}

impl Access {
    /// For another broker's call.
    pub(in crate::broker) fn answer_ticket(&self, ticket: &[u8]) -> Result<Vec<u8>, BrokerError> {
        let session = self.tickets.lock().redeem(ticket, Instant::now());
        Ok(encode(&session.as_ref().and_then(Voucher::of)))
    }
}

impl Broker {
    /// What a ticket opens lasts as long as the session that asked for it.
    pub(crate) fn issue_ticket(&self, session: &Session) -> Result<String, BrokerError> {
        if session.proof == Proof::None {
            // It stands for nothing, so that one page serves brokers with users and without.
            return Ok(PREFIX.to_owned());
        }
        let now = Instant::now();
        if let Some(account) = self.access.accounts.read().get(&session.user) {
            let detail = format!("a user may ask for {} tickets a second", ISSUE.per_second);
            account.tickets.take(ISSUE, 1, now).map_err(|wait| BrokerError::TooFast { detail, wait })?;
        }
        Ok(self.access.tickets.lock().issue(session, self.cluster.as_ref().map(|cluster| cluster.me), now))
    }

    pub(crate) async fn redeem_ticket(self: &Arc<Self>, ticket: &str) -> Result<Session, BrokerError> {
        if ticket == PREFIX || self.access.is_open() {
            return self.access.unsigned();
        }
        let session = match (self.cluster.as_deref(), issuer_of(ticket)) {
            (Some(cluster), Some(issuer)) if issuer != cluster.me => {
                match ask_issuer(cluster, issuer, ticket).await? {
                    Some(voucher) => self.honour(voucher).await?,
                    None => None,
                }
            }
            _ => self.access.tickets.lock().redeem(ticket.as_bytes(), Instant::now()),
        };
        session.ok_or_else(|| BrokerError::Unauthenticated("the ticket is unknown or has expired".into()))
    }
}

async fn ask_issuer(
    cluster: &Cluster,
    issuer: MemberId,
    ticket: &str,
) -> Result<Option<Voucher>, BrokerError> {
    if !cluster.has_member(issuer) {
        return Ok(None);
    }
    match timeout(PATIENCE, cluster.call(issuer, Errand::Ticket, ticket.as_bytes())).await {
        Ok(Err(_)) if !cluster.has_member(issuer) => Ok(None),
        Ok(answer) => answer,
        Err(_) => Err(BrokerError::Unavailable(
            "the broker that issued the ticket does not answer; ask for another ticket".into(),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_expires_and_is_forgotten() {
        let (mut tickets, start) = (Tickets::default(), Instant::now());
        let ticket = tickets.issue(&Session::new("ada", Proof::Token, Default::default()), None, start);
        assert_eq!(tickets.redeem(ticket.as_bytes(), start + TICKET_LIFE / 2).unwrap().user, "ada");
        assert!(tickets.redeem(ticket.as_bytes(), start + TICKET_LIFE).is_none());
        assert!(tickets.sessions.is_empty());
    }
}

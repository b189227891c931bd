//! A session as one broker describes it to another, which then watches for its end by itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::session::Mark;
use super::sign_in::ANONYMOUS_ALIAS;
use super::{ANONYMOUS, Credentials, Proof, Session};
use crate::broker::{Broker, BrokerError};
use crate::store::Timestamp;

#[derive(Serialize, Deserialize)]
pub(super) struct Voucher {
    /// Who signed in.
    user: String,
    grounds: Grounds,
    expires: Option<Timestamp>,
    /// Whom they act as.
    owner: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum Grounds {
    Password(Mark),
    Token(Mark),
    Certificate,
    /// An open stream puts them to the authority again and again.
    Outside(#[serde(with = "SentCredentials")] Credentials),
}

/// Keeps serde out of the public type.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Credentials")]
enum SentCredentials {
    Password { name: String, password: String },
    Token { token: String },
    Certificate { name: String, der: Vec<u8> },
}

impl Voucher {
    /// None if nobody signed in.
    pub(super) fn of(session: &Session) -> Option<Self> {
        let grounds = match (&session.vouched, session.proof) {
            (Some(vouched), _) => Grounds::Outside(vouched.credentials.clone()),
            (None, Proof::Password) => Grounds::Password(session.mark),
            (None, Proof::Token) => Grounds::Token(session.mark),
            (None, Proof::Certificate) => Grounds::Certificate,
            (None, Proof::None) => return None,
        };
        let owner = if session.user == ANONYMOUS { ANONYMOUS_ALIAS } else { session.user.as_str() };
        Some(Self {
            user: session.actor.as_deref().unwrap_or(session.user.as_str()).to_owned(),
            grounds,
            expires: session.expires,
            owner: session.actor.as_ref().map(|_| owner.to_owned()),
        })
    }
}

impl Broker {
    /// None if its credential is no longer in force.
    pub(super) async fn honour(self: &Arc<Self>, voucher: Voucher) -> Result<Option<Session>, BrokerError> {
        let (access, Voucher { user, grounds, expires, owner }) = (&self.access, voucher);
        let session = match grounds {
            Grounds::Password(mark) => {
                access.local(&user, |account| account.password.session(&user)).filter(|it| it.mark == mark)
            }
            Grounds::Token(mark) => access.accounts.read().marked_token(mark).cloned(),
            Grounds::Certificate => access.local(&user, |account| account.session(Proof::Certificate, None)),
            Grounds::Outside(credentials) => Some(self.ask_authority(&credentials).await?),
        };
        let session = session.map(|it| it.until(expires)).filter(|it| it.user == user && !it.has_ended());
        match (session, owner) {
            (Some(session), Some(owner)) => access.act_as(session, &owner).map(Some),
            (session, _) => Ok(session),
        }
    }
}

//! From credentials to a session.

use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::accounts::{Account, Password};
use super::secrets::{Guesses, fingerprint, verify_password};
use super::users::TOKEN_PREFIX;
use super::{ANONYMOUS, Access, Action, Credentials, GUEST, Proof, Session};
use crate::broker::{Broker, BrokerError};
use crate::store::Timestamp;

/// What [`Access::act_as`] calls the anonymous owner.
pub(super) const ANONYMOUS_ALIAS: &str = "@anonymous";

fn refused(detail: &str) -> BrokerError {
    BrokerError::Unauthenticated(detail.to_owned())
}

impl Broker {
    /// A broker with no users takes no notice of credentials. `expires` is a certificate's end.
    pub(crate) async fn sign_in(
        self: &Arc<Self>,
        credentials: &Credentials,
        expires: Option<Timestamp>,
        peer: IpAddr,
    ) -> Result<Session, BrokerError> {
        let access = &self.access;
        if access.is_open() {
            return access.unsigned();
        }
        let asks_outside = access.outside.is_some();
        let session = match credentials {
            Credentials::Password { name, password } => {
                let guesses = access.hashing.guesses(peer, name);
                let attempt = guesses.attempt()?;
                let session = match access.local(name, |account| account.password.clone()) {
                    None if asks_outside => self.ask_authority(credentials).await,
                    known => access.check_password(name, password, known, &guesses).await,
                };
                if !matches!(session, Err(BrokerError::Unauthenticated(_) | BrokerError::TooFast { .. })) {
                    attempt.acquit();
                }
                session
            }
            Credentials::Token { token } if asks_outside && !token.starts_with(TOKEN_PREFIX) => {
                self.ask_authority(credentials).await
            }
            Credentials::Token { token } => access
                .accounts
                .read()
                .token(token)
                .cloned()
                .ok_or_else(|| refused("the token is unknown or revoked")),
            Credentials::Certificate { name, .. } => {
                match access.local(name, |account| account.session(Proof::Certificate, expires)) {
                    Some(session) => Ok(session),
                    None if asks_outside => self.ask_authority(credentials).await.map(|it| it.until(expires)),
                    None => Err(refused(&format!("the client certificate names {name:?}, who is no user"))),
                }
            }
        }?;
        if session.has_ended() { Err(refused("the credentials have expired")) } else { Ok(session) }
    }
}

impl Access {
    /// The session of a caller who gives no credentials.
    pub(crate) fn unsigned(&self) -> Result<Session, BrokerError> {
        if self.is_open() {
            return Ok(Session::new(ANONYMOUS, Proof::None, self.open_period.clone()));
        }
        let guest = self.accounts.read().get(GUEST).map(|guest| guest.session(Proof::None, None));
        guest.ok_or_else(|| refused("this broker needs a password, a token or a client certificate"))
    }

    /// Lets an administrator be another owner, for as long as both remain what they are.
    pub(crate) fn act_as(&self, mut session: Session, owner: &str) -> Result<Session, BrokerError> {
        // Taken before the check, so that a demotion after the check cancels it.
        session.valid.extend(self.accounts.read().get(&session.user).map(|it| it.administering.clone()));
        self.check(&session.user, Action::Administer, "/")?;
        session.actor.get_or_insert_with(|| session.user.as_str().into());
        if owner == ANONYMOUS_ALIAS {
            return Ok(Session { user: ANONYMOUS.to_owned(), ..session });
        }
        let present = self.accounts.read().get(owner).map(|account| account.present.clone());
        session.valid.push(present.ok_or_else(|| super::users::no_user(owner))?);
        Ok(Session { user: owner.to_owned(), ..session })
    }

    /// To be held while a new password is hashed.
    pub(crate) async fn hashing_turn(&self) -> Result<OwnedSemaphorePermit, BrokerError> {
        self.hashing.turn().await
    }

    pub(super) fn local<T>(&self, name: &str, read: impl FnOnce(&Account) -> T) -> Option<T> {
        self.accounts.read().get(name).filter(|account| !account.user.is_outside && name != GUEST).map(read)
    }

    async fn check_password(
        &self,
        name: &str,
        given: &str,
        known: Option<Arc<Password>>,
        guesses: &Guesses<'_>,
    ) -> Result<Session, BrokerError> {
        let print = fingerprint(&[name.as_bytes(), given.as_bytes()]);
        let verified = || {
            let known = known.as_ref().filter(|known| known.verified.get() == Some(&print))?;
            Some(known.session(name))
        };
        if let Some(session) = verified() {
            return Ok(session);
        }
        guesses.check_worth_a_hash()?;
        let turn = self.hashing.turn().await?;
        // Of many connections that come at once, only the first pays for a hash.
        if verified().is_none() {
            guesses.check_worth_a_hash()?;
            let (given, known) = (given.to_owned(), known.clone());
            let verify = move || {
                let is_right =
                    verify_password(&given, known.as_ref().and_then(|known| known.hash.as_deref()));
                known.filter(|_| is_right).inspect(|known| _ = known.verified.set(print));
                is_right
            };
            guesses.hash(turn, verify).await;
        }
        verified().ok_or_else(|| refused("the name or the password is wrong"))
    }
}

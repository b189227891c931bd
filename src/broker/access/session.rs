//! Who has signed in, and how long that holds.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::select_all;
use smallvec::{SmallVec, smallvec};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Credentials;
use crate::broker::{Broker, BrokerError, clock};
use crate::store::Timestamp;

/// An expiry is by the wall clock, which may be set meanwhile.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Proof {
    None,
    Password,
    Token,
    Certificate,
}

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) user: String,
    pub(crate) proof: Proof,
    pub(crate) expires: Option<Timestamp>,
    /// It ends with the first of these.
    pub(super) valid: SmallVec<[CancellationToken; 1]>,
    pub(super) vouched: Option<Arc<Vouched>>,
    pub(super) mark: Mark,
    /// The administrator who acts as `user`.
    pub(super) actor: Option<Box<str>>,
}

/// Tells one of a user's own tokens or passwords from the others, alike at every broker.
pub(super) type Mark = [u8; 32];

/// What the authority accepted, to be put to it again.
pub(super) struct Vouched {
    pub(super) broker: Weak<Broker>,
    pub(super) credentials: Credentials,
    pub(super) user: String,
    pub(super) every: Duration,
}

impl Session {
    pub(super) fn new(user: &str, proof: Proof, valid: CancellationToken) -> Self {
        let (user, valid) = (user.to_owned(), smallvec![valid]);
        Self { user, proof, expires: None, valid, vouched: None, mark: Mark::default(), actor: None }
    }

    pub(super) fn marked(self, mark: Mark) -> Self {
        Self { mark, ..self }
    }

    pub(super) fn until(self, expires: Option<Timestamp>) -> Self {
        Self { expires, ..self }
    }

    pub(super) fn end(&self) {
        self.valid[0].cancel();
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.valid.iter().any(CancellationToken::is_cancelled)
            || self.expires.is_some_and(|expires| expires <= clock::now())
    }

    pub(crate) fn check(&self) -> Result<(), BrokerError> {
        match self.has_ended() {
            true => Err(BrokerError::Unauthenticated("the credentials are no longer valid".into())),
            false => Ok(()),
        }
    }

    /// Completes once the credential is revoked or expired, or its user is gone.
    pub(crate) async fn ended(self) {
        let revoked = select_all(self.valid.iter().map(|valid| Box::pin(valid.cancelled())));
        tokio::select! {
            biased;
            _ = revoked => {}
            () = expiry(self.expires.unwrap_or_default()), if self.expires.is_some() => {}
            // Boxed, since most sessions need not make room for a call to the authority.
            () = async { Box::pin(disowned(self.vouched.as_deref())).await }, if self.vouched.is_some() => {}
        }
    }
}

async fn expiry(time: Timestamp) {
    while let Ok(left @ 1..) = u64::try_from(time - clock::now()) {
        sleep(Duration::from_millis(left).min(LONGEST_SLEEP)).await;
    }
}

async fn disowned(vouched: Option<&Vouched>) {
    while let Some(Vouched { broker, credentials, user, every }) = vouched {
        sleep(*every).await;
        let Some(broker) = broker.upgrade() else { return };
        if !broker.ask_authority(credentials).await.is_ok_and(|session| session.user == *user) {
            return;
        }
    }
}

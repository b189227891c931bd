//! Whose request it is.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::Extensions;
use axum::http::request::Parts;

use super::Problem;
use crate::broker::Broker;
use crate::broker::access::{ANONYMOUS, Session};

/// A user's name, the guest's, or [`ANONYMOUS`].
///
/// A route need not watch for the end of its caller's credentials: uploads, waiting GETs, event
/// streams and upgraded connections are ended for it. Other long work can extract the [`Session`],
/// and await [`Session::ended`].
#[derive(Clone)]
pub(super) struct Caller(pub(super) String);

impl Caller {
    /// As an event's publisher.
    pub(super) fn publisher(&self) -> Option<String> {
        Some(self.0.clone()).filter(|name| name != ANONYMOUS)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(Self(session(parts)?.user.clone()))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Session {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        session(parts).cloned()
    }
}

/// In a cluster, the session that a publish goes with. It waits for no other broker's revocation, so the log checks it.
pub(super) fn session_to_check(broker: &Broker, extensions: &Extensions) -> Option<Arc<Session>> {
    broker.is_clustered().then(|| extensions.get().cloned()).flatten()
}

fn session(parts: &Parts) -> Result<&Session, Problem> {
    let found = parts.extensions.get::<Arc<Session>>().map(Arc::as_ref);
    found.ok_or_else(|| Problem::internal("a request reached its route unidentified"))
}

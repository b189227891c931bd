//! Whose request it is.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use super::Problem;
use crate::broker::access::ANONYMOUS;

/// A user's name, or [`ANONYMOUS`].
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
        Ok(parts.extensions.get().cloned().unwrap_or_else(|| Self(ANONYMOUS.into())))
    }
}

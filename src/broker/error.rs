//! Why the broker refused a call.

use super::filters::Denial;
use crate::lift::LiftError;
use crate::store::{StoreError, Uid};

#[derive(Debug, thiserror::Error)]
pub(crate) enum BrokerError {
    /// What the caller gave is wrong.
    #[error("{0}")]
    Invalid(String),
    /// It is well formed, and cannot be done.
    #[error("{0}")]
    Unprocessable(String),
    /// Credentials are missing or wrong.
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Forbidden(String),
    /// A filter keeps the event out. `place` is as in `Lift`.
    #[error("{place}{denial}")]
    Denied { place: String, denial: Box<Denial> },
    /// The event needs a module that a stored filter or transform names, and this program lacks.
    #[error("{detail}")]
    NoModule { uid: Uid, detail: String },
    /// The same call can succeed after `wait`.
    #[error("{detail}")]
    TooFast { detail: String, wait: std::time::Duration },
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// `place` says which event of a document that holds many.
    #[error("{place}{error}")]
    Lift { place: String, error: LiftError },
    /// A document that was refused, and is in an error report.
    #[error("{error}")]
    SetAside { error: Box<Self>, report: Uid },
    /// A request has no reply.
    #[error(transparent)]
    Unanswered(super::requests::Fault),
    /// Nothing is written any more.
    #[error("{0}")]
    Unavailable(String),
    /// Another broker changed what the write relied on. Nothing was written, and it can be made again at once.
    #[error("changes at other brokers overtook this, so nothing was written; send it again")]
    Overtaken,
    /// The disk is full. Nothing was written, and a later try may succeed.
    #[error("{0}")]
    NoRoom(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl BrokerError {
    pub(super) fn no_subscription(id: &str) -> Self {
        Self::NotFound(format!("there is no subscription {id:?}"))
    }

    /// Says which event of a document it is about.
    pub(super) fn at(self, place: String) -> Self {
        match self {
            Self::Denied { denial, .. } => Self::Denied { place, denial },
            Self::Lift { error, .. } => Self::Lift { place, error },
            Self::Unprocessable(cause) => Self::Unprocessable(place + &cause),
            other => other,
        }
    }

    pub(crate) fn damaged(what: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::Store(StoreError::Damaged(format!("{what}: {cause}")))
    }
}

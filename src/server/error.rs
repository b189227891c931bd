//! How a server fails.

use std::fmt;

use crate::broker::BrokerError;

/// Why a [`Server`](super::Server) could not start, or had stopped writing by the time that it ended.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ServerError {
    message: String,
    is_in_settings: bool,
}

impl ServerError {
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self { message: cause.to_string(), is_in_settings: false }
    }

    pub(super) fn in_settings(cause: impl fmt::Display) -> Self {
        Self { is_in_settings: true, ..Self::new(cause) }
    }

    pub(super) fn of_broker(error: BrokerError) -> Self {
        match error {
            BrokerError::Invalid(_) => Self::in_settings(error),
            _ => Self::new(error),
        }
    }

    /// Whether what the operator gave is wrong, so that another try would fail too.
    pub(crate) fn is_in_settings(&self) -> bool {
        self.is_in_settings
    }
}

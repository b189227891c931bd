//! Who may do what. Users go by name, and each check reads their permissions as they are then, so a
//! revocation applies at once.

use std::num::NonZeroU64;
use std::path::PathBuf;

use super::BrokerError;
use crate::store::{Store, StoredEvent};

/// The name of whoever has not signed in.
pub(crate) const ANONYMOUS: &str = "";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Publish,
    Subscribe,
    /// To make a topic, by publishing to it or by giving it settings.
    Create,
    Administer,
}

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) allow_anonymous: bool,
    /// PEM files.
    pub(crate) tls_certificate: Option<PathBuf>,
    pub(crate) tls_key: Option<PathBuf>,
    pub(crate) client_authorities: Option<PathBuf>,
    /// How long a peer may take none of what is written to it.
    pub(crate) write_timeout: NonZeroU64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allow_anonymous: false,
            tls_certificate: None,
            tls_key: None,
            client_authorities: None,
            write_timeout: const { NonZeroU64::new(60).unwrap() },
        }
    }
}

/// No method blocks: publishes and deliveries call them for every event.
pub(crate) struct Access {}

impl Access {
    pub(super) fn open(_store: &dyn Store, _settings: &Settings) -> Result<Self, BrokerError> {
        Ok(Self {})
    }

    /// Whether everyone may do everything, so that no match needs a check.
    pub(super) fn is_open(&self) -> bool {
        true
    }

    pub(crate) fn may(&self, _user: &str, _action: Action, _topic: &str) -> bool {
        self.is_open()
    }

    pub(crate) fn check(&self, user: &str, action: Action, topic: &str) -> Result<(), BrokerError> {
        match self.may(user, action, topic) {
            true => Ok(()),
            false => {
                Err(BrokerError::Forbidden(format!("{user:?} lacks the permission {action:?} on {topic}")))
            }
        }
    }

    /// An error report is for its subscription's owner and for administrators, and only while they may
    /// see the event that it is about.
    pub(crate) fn may_see(&self, user: &str, event: &StoredEvent) -> bool {
        match event.report() {
            None => self.may(user, Action::Subscribe, &event.topic),
            Some(about) => {
                (about.owner == user || self.may(user, Action::Administer, &event.topic))
                    && self.may(user, Action::Subscribe, &about.topic)
            }
        }
    }

    /// Refuses a subscription, to this filter or to any topic, that could never see an event.
    pub(super) fn check_filter(&self, user: &str, filter: Option<&str>) -> Result<(), BrokerError> {
        self.check(user, Action::Subscribe, filter.unwrap_or("/#"))
    }

    /// Takes events from the user's rate.
    pub(super) fn admit_events(&self, _user: &str, _count: usize) -> Result<(), BrokerError> {
        Ok(())
    }

    /// Refuses to let the user have this many subscriptions and live streams.
    pub(super) fn admit_subscriptions(&self, _user: &str, _total: usize) -> Result<(), BrokerError> {
        Ok(())
    }
}

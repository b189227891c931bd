//! What a program implements to be a broker's outside authority.

use std::error::Error;
use std::fmt;
use std::num::NonZeroU32;

use super::{Permissions, Quotas};

/// Knows users that the broker does not. [`ServerBuilder::authority`](crate::ServerBuilder::authority)
/// installs one.
///
/// ```
/// use triplewire::{Authority, AuthorityError, Credentials, Identity};
///
/// /// Lets each sensor with a client certificate publish under its own name.
/// struct Sensors;
///
/// impl Authority for Sensors {
///     async fn check(&self, credentials: &Credentials) -> Result<Option<Identity>, AuthorityError> {
///         match credentials {
///             Credentials::Certificate { name, .. } => self.refresh(name).await,
///             _ => Ok(None),
///         }
///     }
///
///     async fn refresh(&self, name: &str) -> Result<Option<Identity>, AuthorityError> {
///         let number = name.strip_prefix("sensor-").and_then(|number| number.parse::<u32>().ok());
///         let topic = number.map(|number| format!("/sensors/{number}"));
///         Ok(topic.map(|topic| Identity::new(name).publish(&topic).create(&topic)))
///     }
/// }
/// ```
pub trait Authority: Send + Sync + 'static {
    /// Whose credentials these are, or `None` to refuse them. An error refuses the request too.
    fn check(
        &self,
        credentials: &Credentials,
    ) -> impl Future<Output = Result<Option<Identity>, AuthorityError>> + Send;

    /// What a user may do now, whose subscriptions go on while they are away. `None` takes all their
    /// permissions, and an error leaves the last known ones.
    fn refresh(&self, name: &str) -> impl Future<Output = Result<Option<Identity>, AuthorityError>> + Send;
}

/// Why an [`Authority`] could not answer. It is logged, and not shown to the caller.
pub type AuthorityError = Box<dyn Error + Send + Sync>;

/// What a caller gave to say who they are.
#[derive(Clone)]
#[non_exhaustive]
pub enum Credentials {
    /// HTTP's Basic scheme.
    Password {
        /// The user's name.
        name: String,
        /// The password.
        password: String,
    },
    /// HTTP's Bearer scheme, or `access_token` in the query.
    Token {
        /// The token.
        token: String,
    },
    /// A client certificate that the broker has verified.
    Certificate {
        /// Its subject's common name.
        name: String,
        /// The certificate in DER.
        der: Vec<u8>,
    },
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Password { name, .. } => {
                f.debug_struct("Password").field("name", name).finish_non_exhaustive()
            }
            Self::Token { .. } => f.debug_struct("Token").finish_non_exhaustive(),
            Self::Certificate { name, .. } => {
                f.debug_struct("Certificate").field("name", name).finish_non_exhaustive()
            }
        }
    }
}

/// A user's name, permissions and quotas, as an [`Authority`] gives them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Identity {
    pub(super) name: String,
    pub(super) permissions: Permissions,
    pub(super) quotas: Quotas,
}

impl Identity {
    /// A user who may do nothing yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), permissions: Permissions::default(), quotas: Quotas::default() }
    }

    /// Allows publishing to the topics that the filter covers.
    pub fn publish(mut self, filter: impl Into<String>) -> Self {
        self.permissions.publish.push(filter.into());
        self
    }

    /// Allows seeing their events.
    pub fn subscribe(mut self, filter: impl Into<String>) -> Self {
        self.permissions.subscribe.push(filter.into());
        self
    }

    /// Allows making those that do not exist yet.
    pub fn create(mut self, filter: impl Into<String>) -> Self {
        self.permissions.create.push(filter.into());
        self
    }

    /// Allows everything on them. `/#` makes an administrator of the broker.
    pub fn administer(mut self, filter: impl Into<String>) -> Self {
        self.permissions.administer.push(filter.into());
        self
    }

    /// Limits the events that the user publishes each second.
    pub fn event_rate(mut self, events: NonZeroU32) -> Self {
        self.quotas.event_rate = Some(events);
        self
    }

    /// Limits the user's subscriptions and live streams.
    pub fn subscriptions(mut self, count: u32) -> Self {
        self.quotas.subscriptions = Some(count);
        self
    }
}

//! What the operator can set. Times are in seconds.

use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use super::outside::Embedded;

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// With no users, allows any address. With users, lets in the guest, if that has any permission.
    pub(crate) allow_anonymous: bool,
    /// The permissions of those who give no credentials to a broker that has users.
    pub(crate) guest_publish: Vec<String>,
    pub(crate) guest_subscribe: Vec<String>,
    pub(crate) guest_create: Vec<String>,
    /// The quotas of a user who has none of their own.
    pub(crate) event_rate: Option<NonZeroU32>,
    pub(crate) subscriptions: Option<u32>,
    /// PEM files.
    pub(crate) tls_certificate: Option<PathBuf>,
    pub(crate) tls_key: Option<PathBuf>,
    pub(crate) client_authorities: Option<PathBuf>,
    pub(crate) client_revocations: Option<PathBuf>,
    pub(crate) handshake_timeout: NonZeroU64,
    /// How long a peer may take none of what is written to it.
    pub(crate) write_timeout: NonZeroU64,
    /// Names by which those who give no credentials may call the broker.
    pub(crate) allowed_hosts: Vec<String>,
    pub(crate) cors_origins: Vec<String>,
    pub(crate) authority_url: Option<String>,
    pub(crate) authority_cache: u64,
    pub(crate) authority_timeout: NonZeroU64,
    /// How often the authority is asked about users who have subscriptions; 0 for never.
    pub(crate) authority_refresh: u64,
    #[serde(skip)]
    pub(crate) authority: Option<Embedded>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allow_anonymous: false,
            guest_publish: Vec::new(),
            guest_subscribe: Vec::new(),
            guest_create: Vec::new(),
            event_rate: None,
            subscriptions: None,
            tls_certificate: None,
            tls_key: None,
            client_authorities: None,
            client_revocations: None,
            handshake_timeout: const { NonZeroU64::new(10).unwrap() },
            write_timeout: const { NonZeroU64::new(60).unwrap() },
            allowed_hosts: Vec::new(),
            cors_origins: Vec::new(),
            authority_url: None,
            authority_cache: 60,
            authority_timeout: const { NonZeroU64::new(5).unwrap() },
            authority_refresh: 60,
            authority: None,
        }
    }
}

impl Settings {
    /// Whether a broker with no users of its own may listen there.
    pub(crate) fn may_listen_without_users(&self, address: SocketAddr) -> bool {
        let has_authority = self.authority.is_some() || self.authority_url.is_some();
        has_authority || self.allow_anonymous || address.ip().to_canonical().is_loopback()
    }
}

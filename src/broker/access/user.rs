//! A user as the store keeps it, and as it is shown.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Permissions;
use crate::broker::clock;
use crate::store::Timestamp;

const MAX_NAME_BYTES: usize = 256;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct User {
    pub(super) name: String,
    pub(super) created: Timestamp,
    /// Whether the authority vouches for it, and decides its permissions and quotas.
    pub(super) is_outside: bool,
    /// Whether the authority has since refused it, which ends its sessions.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_disowned: bool,
    /// Argon2, as a PHC string.
    pub(super) password: Option<String>,
    pub(super) permissions: Permissions,
    pub(super) quotas: Quotas,
    pub(super) tokens: Vec<Token>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Token {
    pub(super) name: String,
    /// BLAKE3. The token is random, so a slow hash would add nothing.
    pub(super) digest: [u8; 32],
    pub(super) created: Timestamp,
    pub(super) expires: Option<Timestamp>,
}

/// One that is absent is the broker's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Quotas {
    /// Events published each second.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub(crate) event_rate: Option<NonZeroU32>,
    /// Subscriptions and live streams.
    pub(crate) subscriptions: Option<u32>,
}

/// A user, without its secrets.
#[derive(Serialize, ToSchema)]
pub(crate) struct UserView {
    name: String,
    created: String,
    /// Whether it comes from the outside authority.
    outside: bool,
    has_password: bool,
    permissions: Permissions,
    quotas: Quotas,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct TokenView {
    name: String,
    created: String,
    expires: Option<String>,
    /// The secret, which only the answer that creates it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) token: Option<String>,
}

impl User {
    pub(super) fn view(&self) -> UserView {
        UserView {
            name: self.name.clone(),
            created: clock::format(self.created),
            outside: self.is_outside,
            has_password: self.password.is_some(),
            permissions: self.permissions.clone(),
            quotas: self.quotas,
        }
    }
}

impl Token {
    pub(super) fn view(&self) -> TokenView {
        TokenView {
            name: self.name.clone(),
            created: clock::format(self.created),
            expires: self.expires.map(clock::format),
            token: None,
        }
    }
}

/// The first character keeps users apart from the guest and the anonymous owner.
pub(super) fn check_name(of: &str, name: &str) -> Result<(), String> {
    if name.len() > MAX_NAME_BYTES {
        return Err(format!("a {of}'s name has {} bytes, and the limit is {MAX_NAME_BYTES}", name.len()));
    }
    if !name.starts_with(char::is_alphanumeric) || name.ends_with(' ') || name.contains(char::is_control) {
        return Err(format!(
            "{name:?} cannot name a {of}: start with a letter or digit, and use no control character and no space at the end"
        ));
    }
    Ok(())
}

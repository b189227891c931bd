//! The section `[mail]`.

use std::path::PathBuf;

use serde::Deserialize;

/// It may hold a password. The gateway checks it.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(Debug))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MailSettings {
    pub(crate) relay: Option<String>,
    pub(crate) from: Option<String>,
    pub(crate) domains: Vec<String>,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<String>,
    pub(crate) password_file: Option<PathBuf>,
    pub(crate) authorities: Option<PathBuf>,
}

impl MailSettings {
    /// Any setting asks for mail, so that half a set is refused and not passed over.
    pub(crate) fn is_on(&self) -> bool {
        *self != Self::default()
    }
}

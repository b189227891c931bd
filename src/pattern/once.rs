//! A subscription's `once`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Pattern, PatternLimits, Query};

const DEFAULT_MAX_AGE: u64 = 24 * 3600;

/// As its owner wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OnceKeys {
    key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_age: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_change: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    chain: Option<bool>,
}

/// Lets a match through only if it has a key that no recent notification had.
#[derive(Debug)]
pub(crate) struct Once {
    /// A `SELECT`, each of whose rows is a key.
    pub(crate) key: Pattern,
    /// How long a notification silences its keys.
    pub(crate) max_age: Duration,
    /// Whether a match with other bindings than the key's last notification is let through too.
    pub(crate) on_change: bool,
    /// Whether the keys of one match are names of one thing, so that to know any is to know all.
    pub(crate) chain: bool,
}

impl OnceKeys {
    pub(super) const SHAPE: &str = r#"an object such as {"key": "SELECT ?k { tw:this f:order ?k }", "max_age": 86400, "on_change": false, "chain": false}"#;

    /// `query` is the subscription's own.
    pub(super) fn parse(
        &self,
        query: Option<&Query>,
        limits: PatternLimits,
        warnings: &mut Vec<String>,
    ) -> Result<Once, String> {
        let mut own_warnings = Vec::new();
        let key = Query::parse(&self.key, limits, &mut own_warnings)?;
        warnings.extend(own_warnings.into_iter().map(|warning| format!("in `once`: {warning}")));
        if key.variables().is_empty() {
            return Err("`key` must be a SELECT with at least one variable".into());
        }
        if self.max_age == Some(0) {
            return Err("`max_age` must be at least 1 second".into());
        }
        let on_change = self.on_change.unwrap_or(false);
        if on_change && query.is_none_or(|query| query.variables().is_empty()) {
            return Err("`on_change` compares bindings, so `sparql` must be a SELECT".into());
        }
        let max_age = Duration::from_secs(self.max_age.unwrap_or(DEFAULT_MAX_AGE));
        Ok(Once { key: Pattern::of(key), max_age, on_change, chain: self.chain.unwrap_or(false) })
    }
}

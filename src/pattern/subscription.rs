//! The JSON object that describes a subscription, in files and over HTTP.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Pattern, PatternLimits, Query, Replay};
use crate::graph::topic::{normalize_filter, normalize_topic};

const KEYS: [&str; 5] = ["id", "topic", "sparql", "replay", "errors"];
/// Keys that are kept for features which this version lacks. To ignore one would match or deliver wrongly.
const RESERVED_KEYS: [&str; 13] = [
    "selector",
    "pattern",
    "xpath",
    "namespaces",
    "regex",
    "to",
    "format",
    "headers",
    "reply_to",
    "transform",
    "once",
    "slice",
    "slices",
];
const MAX_ID_LENGTH: usize = 256;

/// A subscription that was refused, and why.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SubscriptionError(pub(super) String);

/// A subscription as its owner wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Subscription(Keys);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sparql: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replay: Option<Replay>,
    #[serde(skip_serializing_if = "Option::is_none")]
    errors: Option<String>,
}

impl Subscription {
    /// A subscription to the events on which a SPARQL `ASK`, `SELECT` or `CONSTRUCT` has a solution.
    pub fn sparql(query: impl Into<String>) -> Self {
        Self(Keys { sparql: Some(query.into()), ..Keys::default() })
    }

    /// A subscription to a topic, or to a filter with `+` and `#`.
    pub fn topic(filter: impl Into<String>) -> Self {
        Self(Keys { topic: Some(filter.into()), ..Keys::default() })
    }

    /// Reads one JSON object. Its pattern is checked by [`Subscription::pattern`].
    pub fn from_json(json: &[u8]) -> Result<Self, SubscriptionError> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        // Serde would also read a struct from an array.
        let keys = json.trim_ascii_start().starts_with(b"{").then(|| serde_json::from_slice(json));
        match keys {
            Some(Ok(keys)) => Self(keys).checked(),
            Some(Err(error)) => Err(SubscriptionError(diagnose(json).unwrap_or_else(|| error.to_string()))),
            None => Err(SubscriptionError(
                r#"a subscription is a JSON object, such as {"id": "all", "sparql": "ASK { ?s ?p ?o }"}"#
                    .into(),
            )),
        }
    }

    /// The subscription as one line of JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings can always be written as JSON")
    }

    /// The name that its owner gave it.
    pub fn id(&self) -> Option<&str> {
        self.0.id.as_deref()
    }

    pub(crate) fn replay(&self) -> Option<Replay> {
        self.0.replay
    }

    /// The topic for its failures, as it was spelled.
    pub(crate) fn errors(&self) -> Option<&str> {
        self.0.errors.as_deref()
    }

    /// Names the subscription.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.0.id = Some(id.into());
        self
    }

    /// Narrows the subscription to a topic, or to a filter with `+` and `#`.
    #[must_use]
    pub fn with_topic(mut self, filter: impl Into<String>) -> Self {
        self.0.topic = Some(filter.into());
        self
    }

    /// Checks and parses what the subscription asks of an event.
    pub fn pattern(&self) -> Result<Pattern, SubscriptionError> {
        self.pattern_within(PatternLimits::default())
    }

    pub(crate) fn pattern_within(&self, limits: PatternLimits) -> Result<Pattern, SubscriptionError> {
        let pattern = self.parse(limits)?;
        match pattern.query().and_then(|query| query.flaw.as_deref()) {
            Some(flaw) => Err(SubscriptionError(flaw.into())),
            None => Ok(pattern),
        }
    }

    /// The pattern of a subscription that is in a store already. One that was taken with a regular
    /// expression that cannot be used must not keep the broker from starting.
    pub(crate) fn accepted_pattern(&self) -> Result<Pattern, SubscriptionError> {
        self.parse(PatternLimits::WIDEST)
    }

    fn parse(&self, limits: PatternLimits) -> Result<Pattern, SubscriptionError> {
        self.check_id()?;
        let Keys { topic, sparql, .. } = &self.0;
        if topic.is_none() && sparql.is_none() {
            return Err(SubscriptionError(
                "a subscription needs a `sparql` query, a `topic`, or both".into(),
            ));
        }
        if let Some(Err(cause)) = self.errors().map(normalize_topic) {
            return Err(SubscriptionError(format!("in `errors`: {cause}")));
        }
        let mut warnings = Vec::new();
        let topic = topic.as_deref().map(normalize_filter).transpose().map_err(SubscriptionError)?;
        let query = sparql.as_deref().map(|text| Query::parse(text, limits, &mut warnings)).transpose();
        Ok(Pattern { topic, query: query.map_err(SubscriptionError)?.map(Arc::new), warnings })
    }

    fn checked(self) -> Result<Self, SubscriptionError> {
        self.check_id().map(|()| self)
    }

    fn check_id(&self) -> Result<(), SubscriptionError> {
        let fault = match self.id() {
            Some("") => "is empty".to_owned(),
            Some("." | "..") => "cannot be part of a URL".to_owned(),
            Some(id) if id.len() > MAX_ID_LENGTH => {
                format!("is longer than the limit of {MAX_ID_LENGTH} bytes")
            }
            Some(id) if id.contains(char::is_control) => "has a control character".to_owned(),
            _ => return Ok(()),
        };
        Err(SubscriptionError(format!("the subscription's `id` {fault}")))
    }
}

/// Says what is wrong with an object that did not deserialize, where serde's words would not help.
fn diagnose(json: &[u8]) -> Option<String> {
    let object: serde_json::Map<String, Value> = match serde_json::from_slice(json) {
        Ok(object) => object,
        Err(error) => return Some(format!("the subscription is not valid JSON: {error}")),
    };
    object.iter().find_map(|(key, value)| {
        if key == "replay" {
            let is_read = value.is_null() || (value.is_object() && Replay::deserialize(value).is_ok());
            return (!is_read).then(|| format!("the key `replay` must be {}", Replay::SHAPE));
        }
        if KEYS.contains(&key.as_str()) {
            return (!value.is_string() && !value.is_null())
                .then(|| format!("the key `{key}` must be a string"));
        }
        if RESERVED_KEYS.contains(&key.as_str()) {
            return Some(format!("this version does not support the key `{key}`"));
        }
        let lower = key.to_lowercase();
        let nearest = match lower.as_str() {
            "query" => "sparql",
            "name" => "id",
            _ => {
                KEYS.into_iter().max_by(|a, b| strsim::jaro(a, &lower).total_cmp(&strsim::jaro(b, &lower)))?
            }
        };
        Some(format!("unknown key {key:?}; did you mean `{nearest}`?"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(json: &str) -> String {
        Subscription::from_json(json.as_bytes()).and_then(|read| read.pattern()).unwrap_err().to_string()
    }

    #[test]
    fn refusals_name_their_cause() {
        for (json, cause) in [
            (r#"{"sparkl": "ASK {}"}"#, "did you mean `sparql`?"),
            (r#"{"topic": "/a", "selector": "a = 1"}"#, "does not support the key `selector`"),
            (r#"{"id": 7, "topic": "/a"}"#, "`id` must be a string"),
            (r#"{"id": "a"}"#, "needs a `sparql` query"),
            (r#"{"topic": "/a", "topic": "/b"}"#, "duplicate field `topic`"),
            (r#"["a", "/a", null]"#, "is a JSON object"),
            ("{\n\"topic\": }", "line 2 column 10"),
        ] {
            assert!(refusal(json).contains(cause), "{json}: {}", refusal(json));
        }
    }

    #[test]
    fn json_comes_back_as_it_was_given() {
        let json = r#"{"id":"a","topic":"/a/#","sparql":"ASK {}"}"#;
        assert_eq!(Subscription::from_json(json.as_bytes()).unwrap().to_json(), json);
    }

    #[test]
    fn a_stored_subscription_loads_despite_its_regular_expression() {
        let subscription = Subscription::sparql("ASK { ?s ?p ?o FILTER(REGEX(?o, '(') || ?o = 1) }");
        assert!(subscription.pattern().is_err());
        assert!(subscription.accepted_pattern().is_ok());
    }
}

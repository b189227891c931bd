//! The JSON object that describes a subscription, in files and over HTTP.

mod checks;
mod compile;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::diagnosis::diagnose;
use super::filter::FilterList;
use super::login::Login;
use super::once::OnceKeys;
use super::sending::{self, Format, Headers, Hidden, Onward};
use super::slice::{NamedSlices, SliceKeys};
use super::template::TransformKeys;
use super::{KnowNow, Replay, dialect};
use crate::graph::topic::{normalize_filter, normalize_topic};

/// A larger number of seconds is more likely meant as a Unix time.
const MAX_DELAY: Duration = Duration::from_secs(1_000_000_000);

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
    selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pattern: Option<Box<dialect::event_pattern::Json>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    xpath: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespaces: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    regex: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replay: Option<Replay>,
    #[serde(skip_serializing_if = "Option::is_none")]
    errors: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay: Option<serde_json::Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<Format>,
    #[serde(skip_serializing_if = "Option::is_none")]
    headers: Option<Hidden<Headers>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<Hidden<String>>,
    #[serde(default, deserialize_with = "object", skip_serializing_if = "Option::is_none")]
    login: Option<Hidden<Box<Login>>>,
    #[serde(default, deserialize_with = "object", skip_serializing_if = "Option::is_none")]
    transform: Option<Box<TransformKeys>>,
    #[serde(default, deserialize_with = "object", skip_serializing_if = "Option::is_none")]
    once: Option<Box<OnceKeys>>,
    #[serde(default, deserialize_with = "object", skip_serializing_if = "Option::is_none")]
    slice: Option<Box<SliceKeys>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    slices: Option<NamedSlices>,
    #[serde(skip_serializing_if = "Option::is_none")]
    otherwise: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    filters: Option<FilterList>,
    #[serde(default, deserialize_with = "object", skip_serializing_if = "Option::is_none")]
    knownow: Option<Box<KnowNow>>,
}

/// Through a map, since serde would also read a struct from an array.
fn object<'de, D: serde::Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<Option<T>, D::Error> {
    let read = |object| T::deserialize(serde_json::Value::Object(object)).map_err(serde::de::Error::custom);
    Option::deserialize(from)?.map(read).transpose()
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

    /// The subscription as one line of JSON, with its `headers`, `secret` and `login`.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings can always be written as JSON")
    }

    /// Without its credentials, as a broker shows it.
    pub(crate) fn shown(self) -> Self {
        Self(Keys { headers: None, secret: None, login: None, ..self.0 })
    }

    /// The name that its owner gave it.
    pub fn id(&self) -> Option<&str> {
        self.0.id.as_deref()
    }

    pub(crate) fn replay(&self) -> Option<Replay> {
        self.0.replay
    }

    /// Its `topic`, in its one spelling.
    pub(crate) fn source(&self) -> Option<String> {
        normalize_filter(self.0.topic.as_deref()?).ok()
    }

    pub(crate) fn knownow(&self) -> Option<&KnowNow> {
        self.0.knownow.as_deref()
    }

    /// The topic for its failures, as it was spelled.
    pub(crate) fn errors(&self) -> Option<&str> {
        self.0.errors.as_deref()
    }

    pub(crate) fn to(&self) -> Option<&str> {
        self.0.to.as_deref()
    }

    /// How long after an event its outputs are published.
    pub(crate) fn delay(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.0.delay.as_ref()?.as_f64()?).ok().filter(|delay| *delay < MAX_DELAY)
    }

    pub(crate) fn slice_count(&self) -> usize {
        usize::from(self.0.slice.is_some()) + self.0.slices.as_ref().map_or(0, NamedSlices::len)
    }

    pub(crate) fn is_otherwise(&self) -> bool {
        self.0.otherwise == Some(true)
    }

    pub(crate) fn has_filters(&self) -> bool {
        self.0.filters.is_some()
    }

    pub(crate) fn url(&self) -> Option<&str> {
        self.to().filter(|to| !sending::is_topic(to) && !self.replies())
    }

    /// Its URL, unless that is for HTTP. It holds no user or password.
    pub(crate) fn gateway(&self) -> Option<&str> {
        self.to().filter(|to| sending::is_gateway(to))
    }

    pub(crate) fn login(&self) -> Option<&Login> {
        self.0.login.as_ref().map(|login| &*login.0)
    }

    /// Whether its `to` is "reply".
    pub(crate) fn replies(&self) -> bool {
        self.to() == Some(sending::REPLY)
    }

    /// The topic for its webhook's responses, in its one spelling.
    pub(crate) fn reply_to(&self) -> Option<String> {
        normalize_topic(self.0.reply_to.as_deref()?).ok()
    }

    /// Whether its URL is a topic of another broker, which gets events in batches.
    pub(crate) fn is_for_a_peer(&self) -> bool {
        let path = self.url().and_then(|url| url.split(['?', '#']).next());
        !self.names_format()
            && self.gateway().is_none()
            && path.is_some_and(|path| path.contains("/v1/topics/"))
    }

    fn onward(&self, names_topics: bool) -> Onward {
        match (self.to_topic(), self.to()) {
            _ if self.knownow().is_some() || self.is_for_a_peer() => Onward::Away,
            (_, Some(to)) if to.starts_with(sending::MESH_SCHEME) || sending::is_one_way(to) => Onward::Away,
            _ if self.replies() => Onward::Reply,
            (Some(to), _) => Onward::Topic { to: to.into(), may_be_any: names_topics },
            (None, Some(_)) => Onward::Webhook { reply_to: self.reply_to().map(Arc::from) },
            (None, None) => Onward::Read,
        }
    }

    /// In its one spelling.
    pub(crate) fn to_topic(&self) -> Option<String> {
        normalize_topic(self.to().filter(|to| sending::is_topic(to))?).ok()
    }

    /// A template is written for its receiver, and another system's messages have headers of their own, so by default
    /// nothing is wrapped around either.
    pub(crate) fn format(&self) -> Format {
        let is_bare = self.0.transform.is_some() || self.gateway().is_some();
        self.0.format.unwrap_or(if is_bare { Format::Raw } else { Format::Notification })
    }

    pub(crate) fn names_format(&self) -> bool {
        self.0.format.is_some()
    }

    pub(crate) fn headers(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.headers.iter().flat_map(|headers| &headers.0)
    }

    pub(crate) fn secret(&self) -> Option<&str> {
        self.0.secret.as_ref().map(|secret| secret.0.as_str())
    }

    pub(crate) fn with_secret(mut self, secret: &str) -> Self {
        self.0.secret = Some(Hidden(secret.to_owned()));
        self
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

    /// `to` is listed, so a user and a password in it go to `login`.
    fn checked(mut self) -> Result<Self, SubscriptionError> {
        if let Some(to) = self.gateway() {
            let mut login = self.login().cloned().unwrap_or_default();
            let to = login.take_from(to).map_err(|cause| SubscriptionError(format!("in `to`: {cause}")))?;
            (self.0.to, self.0.login) = (Some(to), (login != Login::default()).then(|| Hidden(login.into())));
        }
        self.check_id().map(|()| self)
    }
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
            (r#"{"regex": "a", "slice": {}}"#, "in `slice`: it needs a `topic`"),
            (r#"{"topic": "/a", "slice": {"maxage": 1}}"#, "did you mean `max_age`?"),
            (r#"{"topic": "/a", "slices": {"b": {"lats": 1}}}"#, "did you mean `last`?"),
            (r#"{"topic": "/a", "slice": {"last": 0}}"#, "at least 1"),
            (r#"{"topic": "/a", "slice": {"key": "SELECT ?k {"}}"#, "in `key` at line 1"),
            (r#"{"topic": "/a", "slice": {"trigger_key": "SELECT ?k {}"}}"#, "as many variables"),
            (r#"{"topic": "/a", "slice": {"time": "SELECT ?t {}"}}"#, "needs a `max_age`"),
            (r#"{"topic": "/a", "slices": {"envelope": {}}}"#, "has another meaning"),
            (r#"{"topic": "/a", "slices": {"a.b": {}}}"#, "starts with a letter"),
            (r#"{"topic": "/a", "slices": {"a": {}}, "slice": {}}"#, "not both"),
            (r#"{"regex": "a", "otherwise": true}"#, "needs the `topic`"),
            (r#"{"id": 7, "topic": "/a"}"#, "`id` must be a string"),
            (r#"{"topic": "/a", "to": "reply", "reply_to": "/b"}"#, "needs the URL of a webhook"),
            (r#"{"topic": "/a", "to": "http://a", "reply_to": "http://b"}"#, "must be a topic"),
            (r#"{"topic": "/a", "to": "ftp://a"}"#, "http:// or https://"),
            (r#"{"topic": "/a", "to": "/b/#"}"#, "in `to`: the topic"),
            (r#"{"topic": "/a", "to": "/b", "format": "raw"}"#, "`format` needs a URL"),
            (r#"{"topic": "/a/kn_journal", "to": "/b"}"#, "no route leads out"),
            (r#"{"topic": "/a", "format": "raw"}"#, "`format` needs a URL"),
            (r#"{"topic": "/a", "format": "xml"}"#, "`format` must be one of"),
            (r#"{"topic": "/a", "transform": {"replace": ""}}"#, "needs the subscription's `regex`"),
            (r#"{"topic": "/a", "transform": ["a", null]}"#, "`transform` must be an object"),
            (r#"{"sparql": "ASK { ?s ?p ?o }", "transform": {"template": "{{o}}"}}"#, "{{o}} is no variable"),
            (r#"{"topic": "/a", "once": {"key": "ASK {}"}}"#, "in `once`: `key` must be a SELECT"),
            (r#"{"topic": "/a", "once": {"key": "SELECT ?o {}", "on_change": true}}"#, "compares bindings"),
            (r#"{"id": "a"}"#, "needs a `sparql` query"),
            (r#"{"topic": "/a", "topic": "/b"}"#, "duplicate field `topic`"),
            (r#"["a", "/a", null]"#, "is a JSON object"),
            ("{\n\"topic\": }", "line 2 column 10"),
        ] {
            assert!(refusal(json).contains(cause), "{json}: {}", refusal(json));
        }
    }

    #[test]
    fn no_refusal_repeats_a_credential() {
        for (headers, cause) in [
            (r#""s3cret""#, "must be an object"),
            (r#"{"A": ["s3cret"]}"#, "must be an object"),
            (r#"{"A: s3cret": ""}"#, "HTTP does not allow"),
            (r#"{"A": "s3cret\r\nB: c"}"#, "printable ASCII"),
            (r#"{"A": "s3cret", "a": "s3cret"}"#, "given twice"),
            (r#"{"Webhook-Id": "s3cret"}"#, "set by the broker"),
            (r#"{"HOST": "s3cret"}"#, "set by the broker"),
        ] {
            let refusal = refusal(&format!(r#"{{"topic": "/a", "to": "http://a", "headers": {headers}}}"#));
            assert!(refusal.contains(cause) && !refusal.contains("s3cret"), "{refusal}");
        }
    }

    #[test]
    fn a_gateway_s_password_is_in_nothing_that_is_shown() {
        let read =
            Subscription::from_json(br#"{"topic": "/a", "to": "amqp://ada:s3cret@h/?queue=q"}"#).unwrap();
        assert_eq!(Subscription::from_json(read.to_json().as_bytes()).unwrap(), read);
        assert_eq!(read.login().unwrap().password.as_deref(), Some("s3cret"));
        assert!(!format!("{read:?}").contains("s3cret"));
        assert_eq!(read.shown().to_json(), r#"{"topic":"/a","to":"amqp://h/?queue=q"}"#);
        for (keys, cause) in [
            (r#""to": "mqtt://h/a", "login": {"pasword": "s3cret"}"#, "`login` must be an object"),
            (r#""to": "mqtt://a:s3cret@h/a", "login": {"password": "s3cret"}"#, "another is given"),
            (r#""to": "http://h/a", "login": {"password": "s3cret"}"#, "needs a gateway's URL"),
            (r#""to": "mqtt://a:s3cret@h/{{a}}""#, "{{a}} is no variable"),
            (r#""to": "mqtt://a:s3cret@h/%7B%7Ba%7d%7d""#, "{{a}} is no variable"),
            (r#""to": "mqtt://a:s3cret@h/a", "format": "knownow""#, "need a URL that starts with http"),
        ] {
            let refusal = refusal(&format!(r#"{{"topic": "/a", {keys}}}"#));
            assert!(refusal.contains(cause) && !refusal.contains("s3cret"), "{refusal}");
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

//! What is published, and what comes back for it.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;

use super::Error;
use super::retry::Patience;
use super::transport::{Transport, json};

const HEADER_PREFIX: &str = "event-header-";
const KEY: &str = "idempotency-key";

/// A document to publish. One that holds many events, as JSON Lines does, is published whole or not at all.
#[derive(Clone, Debug)]
#[must_use]
pub struct Message {
    topic: String,
    body: Bytes,
    /// The headers of its `POST`, but for the event's own.
    labels: BTreeMap<&'static str, String>,
    parameters: BTreeMap<&'static str, String>,
    headers: Vec<(String, String)>,
}

impl Message {
    /// A document for a topic such as `/orders/eu`.
    pub fn new(topic: impl Into<String>, body: impl Into<Vec<u8>>) -> Self {
        let (labels, parameters, headers) = Default::default();
        Self { topic: topic.into(), body: Bytes::from(body.into()), labels, parameters, headers }
    }

    /// Names its format. Otherwise the content decides.
    pub fn with_content_type(self, media_type: impl Into<String>) -> Self {
        self.with_label("content-type", media_type)
    }

    /// Gives it an id within its topic, which makes the same content under that id a duplicate.
    pub fn with_id(self, id: impl Into<String>) -> Self {
        self.with_label("event-id", id)
    }

    /// Adds a header to its events.
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Names the mapping to read it with.
    pub fn with_mapping(self, name: impl Into<String>) -> Self {
        self.with_label("event-mapping", name)
    }

    /// Makes it expire this long after the broker gets it, rounded up to seconds.
    pub fn with_lifetime(self, lifetime: Duration) -> Self {
        self.with_label("event-expires", whole_seconds(lifetime))
    }

    /// Has it published this long after the broker gets it, rounded up to seconds.
    pub fn with_delay(self, delay: Duration) -> Self {
        self.with_label("event-delay", whole_seconds(delay))
    }

    /// Gives it a key of the caller's in place of a random one, so that another run can safely send it again.
    pub fn with_idempotency_key(self, key: impl Into<String>) -> Self {
        self.with_label(KEY, key)
    }

    /// For a request: how long the broker waits for the reply.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        self.with_parameter("timeout", timeout.as_secs_f64().to_string())
    }

    /// Makes its publish a request whose reply goes to a topic or a URL.
    pub fn with_reply_to(self, address: impl Into<String>) -> Self {
        self.with_parameter("reply_to", address)
    }

    /// Asks for neither receipts nor a reply, as an event in a request topic must that is no request.
    pub fn one_way(self) -> Self {
        self.with_parameter("response", "none")
    }

    pub(crate) fn with_label(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.labels.insert(name, value.into());
        self
    }

    pub(crate) fn with_parameter(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.parameters.insert(name, value.into());
        self
    }

    pub(super) fn has_reply_address(&self) -> bool {
        self.parameters.contains_key("reply_to")
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.parameters.get("timeout")?.parse().ok()?).ok()
    }

    /// About how much memory it takes.
    pub(super) fn size(&self) -> usize {
        const MAP_NODES: usize = 1024;
        let headers = self.headers.iter().flat_map(|(name, value)| [name, value]);
        let texts = self.labels.values().chain(self.parameters.values()).chain(headers);
        MAP_NODES + self.topic.len() + self.body.len() + texts.map(String::len).sum::<usize>()
    }

    /// Makes it safe to send again, if it may be. The broker stores the answer to a key, so one try goes without.
    pub(super) fn keyed_for(self, patience: Patience) -> Result<Self, Error> {
        if patience.length.is_zero() || self.labels.get(KEY).is_some_and(|key| !key.trim().is_empty()) {
            return Ok(self);
        }
        let mut random = [0; 16];
        getrandom::fill(&mut random)
            .map_err(|error| Error::invalid(format_args!("cannot draw an idempotency key: {error}")))?;
        Ok(self.with_label(KEY, format!("{:032x}", u128::from_be_bytes(random))))
    }

    pub(super) fn to_request(&self, transport: &Transport) -> Result<RequestBuilder, Error> {
        let request =
            transport.topic(Method::POST, &self.topic)?.query(&self.parameters).body(self.body.clone());
        let request = self
            .labels
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, value.as_bytes()));
        Ok(with_headers(request, &self.headers))
    }

    /// Reads the answer to its publish.
    pub(super) fn published(&self, answer: &[u8]) -> Result<Published, Error> {
        #[derive(Deserialize)]
        struct Fields {
            events: Vec<ReceiptFields>,
            warnings: Vec<String>,
        }
        if self.parameters.get("response").is_some_and(|response| response == "none") {
            return Ok(Published { receipts: Vec::new(), warnings: Vec::new() });
        }
        let Fields { events, warnings } = json(answer)?;
        Ok(Published { receipts: events.into_iter().map(Receipt).collect(), warnings })
    }
}

fn whole_seconds(time: Duration) -> String {
    time.as_nanos().div_ceil(1_000_000_000).to_string()
}

fn with_headers(request: RequestBuilder, headers: &[(String, String)]) -> RequestBuilder {
    headers.iter().fold(request, |request, (name, value)| {
        request.header(format!("{HEADER_PREFIX}{name}"), value.as_bytes())
    })
}

/// The answer to a publish that the broker has synced.
#[derive(Clone, Debug)]
pub struct Published {
    receipts: Vec<Receipt>,
    warnings: Vec<String>,
}

impl Published {
    /// One for each event of the document, unless it was [one-way](Message::one_way).
    pub fn receipts(&self) -> &[Receipt] {
        &self.receipts
    }

    /// What is odd about the document, but did not stop it.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// What became of one event.
#[derive(Clone, Debug)]
pub struct Receipt(pub(crate) ReceiptFields);

#[derive(Clone, Debug, Deserialize, serde::Serialize)]
pub(crate) struct ReceiptFields {
    id: String,
    uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    duplicate: bool,
    mapping: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    matched: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    due: Option<String>,
}

impl Receipt {
    /// The publisher's key, or one that the broker made.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The name of this version of the event.
    pub fn uid(&self) -> &str {
        &self.0.uid
    }

    /// Whether its topic had the same content under its id already, so that nobody was notified.
    pub fn is_duplicate(&self) -> bool {
        self.0.duplicate
    }

    /// How many subscriptions and live streams it matched, unless it is a duplicate or is delayed.
    pub fn matched(&self) -> Option<u64> {
        self.0.matched
    }
}

/// The answer to a request, as its handler gives it and as its caller gets it.
#[derive(Clone, Debug)]
pub struct Reply {
    body: Bytes,
    content_type: Option<String>,
    headers: Vec<(String, String)>,
}

impl Reply {
    /// A reply with these bytes.
    pub fn new(body: impl Into<Vec<u8>>) -> Self {
        Self { body: Bytes::from(body.into()), content_type: None, headers: Vec::new() }
    }

    /// Names its format.
    #[must_use]
    pub fn with_content_type(self, media_type: impl Into<String>) -> Self {
        Self { content_type: Some(media_type.into()), ..self }
    }

    /// Adds a header.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Its bytes.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Its media type, which is `application/octet-stream` if it names none.
    pub fn content_type(&self) -> &str {
        self.content_type.as_deref().unwrap_or("application/octet-stream")
    }

    /// The first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub(super) fn of_response(headers: &HeaderMap, body: Bytes) -> Self {
        let text = |value: &[u8]| String::from_utf8_lossy(value).into_owned();
        let own = headers.iter().filter_map(|(name, value)| {
            Some((name.as_str().strip_prefix(HEADER_PREFIX)?.to_owned(), text(value.as_bytes())))
        });
        let content_type = headers.get(CONTENT_TYPE).map(|value| text(value.as_bytes()));
        Self { body, content_type, headers: own.collect() }
    }

    pub(super) fn fill(&self, mut request: RequestBuilder) -> RequestBuilder {
        if let Some(media_type) = &self.content_type {
            request = request.header(CONTENT_TYPE, media_type.as_bytes());
        }
        with_headers(request, &self.headers).body(self.body.clone())
    }
}

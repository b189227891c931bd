//! The keys that say where a subscription's events are sent, and how.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Label;
use super::filter::Filters;
use crate::graph::topic::normalize_destination;

const MAX_URL_BYTES: usize = 8 << 10;
const MAX_HEADER_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 64;
/// The headers that frame a request or that the broker sets, in lower case.
const OWN_HEADERS: [&str; 12] = [
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "event-id",
    "expect",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
const OWN_PREFIXES: [&str; 4] = ["event-header-", "proxy-", "triplewire-", "webhook-"];

/// The shape of a webhook's request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Notification,
    Raw,
    CloudEvents,
    #[serde(rename = "cloudevents-binary")]
    CloudEventsBinary,
    Form,
    KnowNow,
}

impl Format {
    pub(super) const SHAPE: &str =
        r#"one of "notification", "raw", "cloudevents", "cloudevents-binary", "form" and "knownow""#;
}

/// A credential, which `Debug` does not print.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Hidden<T>(pub(super) T);

impl<T> fmt::Debug for Hidden<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

pub(super) type Headers = BTreeMap<String, String>;

/// A subscription that passes events on to a topic as they are.
#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) id: Box<str>,
    /// In its one spelling.
    pub(crate) to: Box<str>,
    /// None of them transforms.
    pub(crate) filters: Option<Arc<Filters>>,
    /// That of a KnowNow route.
    pub(crate) label: Option<Box<Label>>,
}

/// Where a subscription takes an event, as far as a request cares. Topics are in their one spelling.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "server"), allow(dead_code))]
pub(crate) enum Onward {
    /// It has no `to`.
    Read,
    /// By KnowNow, or to another broker, from which no answer comes.
    Away,
    Webhook {
        reply_to: Option<Arc<str>>,
    },
    /// It `may_be_any` if its outputs can name their own.
    Topic {
        to: Arc<str>,
        may_be_any: bool,
    },
    Reply,
}

/// In `to`: the caller of the request that the event comes from.
pub(super) const REPLY: &str = "reply";

/// What the `to` of the mesh's own journals starts with. No subscriber can give it.
pub(crate) const MESH_SCHEME: &str = "mesh:";

pub(super) fn is_topic(to: &str) -> bool {
    to.starts_with('/')
}

/// The schemes of the systems that have reply addresses, and so can answer a request.
const ANSWERING_SCHEMES: [&str; 6] = ["mqtt", "mqtts", "amqp", "amqps", "nats", "nats+tls"];
const OTHER_GATEWAY_SCHEMES: [&str; 3] = ["mailto", "postgres", "postgresql"];

fn has_scheme(to: &str, schemes: &[&str]) -> bool {
    to.split_once(':')
        .is_some_and(|(scheme, _)| schemes.iter().any(|known| known.eq_ignore_ascii_case(scheme)))
}

/// Whether it names a system that is not reached by HTTP.
pub(super) fn is_gateway(to: &str) -> bool {
    has_scheme(to, &ANSWERING_SCHEMES) || is_one_way(to)
}

pub(super) fn is_one_way(to: &str) -> bool {
    has_scheme(to, &OTHER_GATEWAY_SCHEMES)
}

/// Checks the kind of destination. The broker checks the address itself.
pub(super) fn check_to(to: &str) -> Result<(), String> {
    let is_http = has_scheme(to, &["http", "https"]) && to.contains("://");
    let fault = if is_topic(to) {
        return normalize_destination(to).map(drop).map_err(|cause| format!("in `to`: {cause}"));
    } else if to == REPLY {
        return Ok(());
    } else if !is_http && !is_gateway(to) {
        "`to` must be a topic, which starts with /, \"reply\", or a URL that starts with http:// or https://, \
         mqtt://, amqp://, nats://, postgres:// or mailto:"
    } else if to.len() > MAX_URL_BYTES {
        return Err(format!("`to` is longer than the limit of {MAX_URL_BYTES} bytes"));
    } else if to.contains(|c: char| c.is_control() || (is_http && c.is_whitespace())) {
        "`to` has a space or a control character"
    } else {
        return Ok(());
    };
    Err(fault.into())
}

/// No refusal repeats a value, or a name that may be a whole header line.
pub(super) fn check_headers(headers: &Headers) -> Result<(), String> {
    let size: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    if size > MAX_HEADER_BYTES || headers.len() > MAX_HEADERS {
        return Err(format!(
            "`headers` is over the limit of {MAX_HEADERS} headers and {MAX_HEADER_BYTES} bytes"
        ));
    }
    let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    for (name, value) in headers {
        if name.is_empty() || !name.chars().all(is_token) {
            return Err("in `headers`: a name is empty, or has a character that HTTP does not allow".into());
        }
        let lower = name.to_ascii_lowercase();
        let fault = if lower == "content-type" {
            "is set by the broker, from `format` or the `content_type` of `transform`"
        } else if OWN_HEADERS.contains(&&*lower) || OWN_PREFIXES.iter().any(|own| lower.starts_with(own)) {
            "is set by the broker"
        } else if headers.keys().filter(|other| other.eq_ignore_ascii_case(name)).count() > 1 {
            "is given twice"
        } else if !value.chars().all(|c| matches!(c, ' '..='~' | '\t')) {
            "has a value with a character other than printable ASCII"
        } else {
            continue;
        };
        return Err(format!("in `headers`: {name} {fault}"));
    }
    Ok(())
}

//! Sources with an HTTP URL: another Triplewire, or else a document to poll.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::Source;
use super::address::Scheme;
use super::options::Options;
use super::peer::Peer;
use super::poll::Poller;
use super::systems::System;
use crate::broker::peers::TOPICS;
use crate::pattern::Subscription;

pub(super) const SYSTEM: System = System {
    name: "http",
    schemes: &[
        Scheme { name: "http", port: 80, is_tls: false },
        Scheme { name: "https", port: 443, is_tls: true },
    ],
    source: Some(source),
    outlet: None,
};

fn source(from: &str, options: Options) -> Result<Box<dyn Source>, String> {
    let before_query = from.split_once('?').map_or(from, |(before, _)| before);
    if before_query.contains(TOPICS) {
        Ok(Box::new(Peer::new(from, options)?))
    } else {
        Ok(Box::new(Poller::new(from, options)?))
    }
}

/// A source's `headers` are held to a webhook's rules, and so are read as a webhook's.
pub(super) fn headers_of(webhook: &Subscription) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, value) in webhook.headers() {
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.trim()))
        else {
            return Err("`headers` has one that HTTP does not allow".into());
        };
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

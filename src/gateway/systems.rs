//! The systems that this program was built with, by the schemes of their URLs.

use std::sync::Arc;

use super::Source;
use super::address::Scheme;
use super::options::Options;
use super::outlets::Outlets;
use crate::broker::gateways::Outlet;
use crate::pattern::Subscription;

type MakeSource = fn(&str, Options) -> Result<Box<dyn Source>, String>;
type MakeOutlet = fn(&Subscription, Arc<Outlets>) -> Result<Arc<dyn Outlet>, String>;

pub(super) struct System {
    /// As the metrics and the listing have it.
    pub(super) name: &'static str,
    pub(super) schemes: &'static [Scheme],
    /// From `from`, and the keys that not all sources have.
    pub(super) source: Option<MakeSource>,
    pub(super) outlet: Option<MakeOutlet>,
}

const SYSTEMS: &[System] = &[
    super::http::SYSTEM,
    #[cfg(feature = "mqtt")]
    super::mqtt::SYSTEM,
    #[cfg(feature = "amqp")]
    super::amqp::SYSTEM,
    #[cfg(feature = "nats")]
    super::nats::SYSTEM,
    #[cfg(feature = "postgres")]
    super::postgres::SYSTEM,
    #[cfg(feature = "mail")]
    super::mail::IMAP,
    #[cfg(feature = "mail")]
    super::mail::SMTP,
    #[cfg(feature = "mail")]
    super::mail::MAILTO,
];

/// The start of a scheme, and the feature that brings it.
const FEATURES: [(&str, &str); 7] = [
    ("amqp", "amqp"),
    ("imap", "mail"),
    ("mailto", "mail"),
    ("mqtt", "mqtt"),
    ("nats", "nats"),
    ("postgres", "postgres"),
    ("smtp", "mail"),
];

impl System {
    /// The one that has a URL's scheme, with its `part`. No refusal repeats the URL.
    pub(super) fn of<T>(url: &str, part: impl Fn(&Self) -> Option<T>) -> Result<(&'static Self, T), String> {
        let scheme = url.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase()).unwrap_or_default();
        let able = || SYSTEMS.iter().filter_map(|system| Some((system, part(system)?)));
        if let Some(found) = able().find(|(system, _)| system.schemes.iter().any(|it| it.name == scheme)) {
            return Ok(found);
        }
        let is_built = |start| SYSTEMS.iter().flat_map(|system| system.schemes).any(|it| it.name == start);
        Err(match FEATURES.into_iter().find(|(start, _)| scheme.starts_with(start) && !is_built(*start)) {
            Some((_, feature)) => format!("this program was built without the feature `{feature}`"),
            None => {
                let known: Vec<_> = able().flat_map(|(system, _)| system.schemes).map(|it| it.name).collect();
                format!("it must be a URL with one of the schemes {}", known.join(", "))
            }
        })
    }
}

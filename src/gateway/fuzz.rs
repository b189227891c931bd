//! Entry points for fuzzing. Each says whether the input was accepted.

#[cfg(feature = "amqp")]
pub(crate) use super::amqp::fuzz as amqp_frame;
#[cfg(feature = "mqtt")]
pub(crate) use super::mqtt::fuzz as mqtt_packet;
#[cfg(feature = "nats")]
pub(crate) use super::nats::fuzz as nats_message;
use super::options::Options;
use super::systems::System;
use crate::broker::gateways::Mark;

/// An index of alerts. Its links are all HTTP's, and have no credentials.
pub(crate) fn alert_index(input: &[u8]) -> bool {
    let base = "http://feeds.example/index".parse().expect("it is a URL");
    let Ok(entries) = super::poll::index::entries(&crate::lift::text_of(input, None), &base) else {
        return false;
    };
    for link in entries.iter().flat_map(|entry| &entry.link) {
        assert!(link.scheme().starts_with("http") && link.password().is_none());
    }
    true
}

/// A source's `from`. What is shown of it has no password.
pub(crate) fn gateway_address(input: &[u8]) -> bool {
    let Ok(url) = str::from_utf8(input) else { return false };
    let made = System::of(url, |system| system.source).and_then(|(_, make)| make(url, Options::default()));
    made.inspect(|source| assert!(!source.address().0.contains('@'))).is_ok()
}

pub(crate) fn gateway_mark(input: &[u8]) -> bool {
    let mark = str::from_utf8(input).ok().and_then(Mark::read);
    mark.inspect(|mark| assert_eq!(Mark::read(&mark.text()).as_ref(), Some(mark))).is_some()
}

/// A mail. It never vanishes, its messages have different ids, and no header that we add has a line end.
#[cfg(feature = "mail")]
pub(crate) fn mail(input: &[u8]) -> bool {
    let messages = super::mail::messages(&bytes::Bytes::copy_from_slice(input), "");
    let ids: std::collections::HashSet<_> = messages.iter().map(|message| &message.id).collect();
    assert!(!ids.is_empty() && ids.len() == messages.len());
    let mut headers = messages.iter().flat_map(|message| &message.headers);
    assert!(!headers.any(|(name, value)| name.starts_with("mail-") && value.contains(['\r', '\n'])));
    messages.iter().all(|message| message.fault.is_none())
}

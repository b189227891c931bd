//! A message's headers, as an event's and back.

use async_nats::{HeaderMap, HeaderName, HeaderValue, Message};

use super::subject::is_wildcard;
use crate::broker::gateways::Incoming;
use crate::gateway::blanks::unescaped;

pub(super) const CONTENT_TYPE: &str = "Content-Type";
/// JetStream drops a message whose id it has just had.
pub(super) const MESSAGE_ID: &str = "Nats-Msg-Id";
const SUBJECT: &str = "nats-subject";
/// It starts the headers that tell JetStream what to do, such as to purge a stream.
const RESERVED: &str = "Nats-";

/// Its headers, in an order that is the same each time.
pub(super) fn headers(message: &Message) -> Vec<(String, String)> {
    let all = message.headers.iter().flat_map(HeaderMap::iter);
    let mut all: Vec<_> = all
        .flat_map(|(name, values)| values.iter().map(move |it| (name.to_string(), it.to_string())))
        .collect();
    all.sort_by(|one, other| one.0.cmp(&other.0));
    all
}

pub(super) fn take(headers: &mut Vec<(String, String)>, name: &str) -> Option<String> {
    headers.extract_if(.., |(given, _)| given.eq_ignore_ascii_case(name)).last().map(|(_, value)| value)
}

/// As a source with this filter brings it, less its reply subject.
pub(super) fn incoming(message: &Message, filter: &str, most_bytes: usize) -> Incoming {
    let (mut headers, size) = (headers(message), message.payload.len());
    let fixed = filter.split('.').take_while(|level| !is_wildcard(level)).count();
    let fault = (size > most_bytes).then(|| format!("its {size} bytes are over the limit of {most_bytes}"));
    let mut incoming = Incoming {
        body: if fault.is_none() { message.payload.clone() } else { Default::default() },
        content_type: take(&mut headers, CONTENT_TYPE),
        id: take(&mut headers, MESSAGE_ID).filter(|id| !id.is_empty()),
        headers,
        levels: message.subject.split('.').skip(fixed).map(unescaped).collect(),
        fault,
        ..Incoming::default()
    };
    incoming.set_header(SUBJECT, message.subject.as_str());
    incoming
}

/// `own` are those that the message has outside its headers.
pub(super) fn outgoing(headers: &[(String, String)], own: &[(&str, Option<&str>)]) -> HeaderMap {
    let is_reserved =
        |name: &str| name.get(..RESERVED.len()).is_some_and(|it| it.eq_ignore_ascii_case(RESERVED));
    let is_kept = |name: &str| {
        !name.is_empty()
            && !name.eq_ignore_ascii_case(CONTENT_TYPE)
            && (name == SUBJECT || !is_reserved(name))
    };
    let others =
        headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).filter(|it| is_kept(it.0));
    let own = own.iter().filter_map(|(name, value)| Some((*name, value.filter(|value| !value.is_empty())?)));
    // Older servers look for their headers anywhere in the block, even within a value.
    let harmless = |text: &str| text.replace(RESERVED, "nats-");
    let mut map = HeaderMap::new();
    for (name, value) in others.chain(own) {
        if let Ok(name) = harmless(name).parse::<HeaderName>() {
            map.append(name, HeaderValue::from_lossy(&harmless(value)));
        }
    }
    map
}

/// Refuses what would make the server end the connection.
pub(super) fn check_size(headers: &HeaderMap, body: &[u8], most: usize) -> Result<(), String> {
    let lines = headers.iter().flat_map(|(name, values)| {
        values
            .iter()
            .map(move |value| AsRef::<str>::as_ref(name).len() + value.as_str().len() + ": \r\n".len())
    });
    let size = "NATS/1.0\r\n\r\n".len() + lines.sum::<usize>() + body.len();
    if size > most {
        return Err(format!(
            "its {size} bytes, with the headers, are over the server's max_payload of {most}"
        ));
    }
    Ok(())
}

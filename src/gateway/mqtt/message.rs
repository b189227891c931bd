//! What crosses between an MQTT message and an event.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Publish, PublishProperties};

use super::packets::MOST_TEXT_BYTES;
use super::topics::{as_text, is_name, open_levels};
use crate::broker::clock;
use crate::broker::gateways::{Incoming, MARK, Outgoing, REPLY_TO};
use crate::broker::requests::Reply;
use crate::gateway::inlet::Answer;
use crate::rules::CORRELATION_ID;

const TOPIC: &str = "mqtt-topic";
/// Comes before correlation data that is not plain text.
const BINARY: &str = "base64:";

pub(super) fn incoming(message: Publish, fault: Option<String>, filter: &str) -> Incoming {
    let (topic, properties) =
        (String::from_utf8_lossy(&message.topic), message.properties.unwrap_or_default());
    let mut incoming = Incoming {
        body: message.payload,
        content_type: properties.content_type,
        headers: properties.user_properties,
        can_be_answered: properties.response_topic.as_deref().is_some_and(is_name),
        reply_to: properties.response_topic,
        // A server counts it down in whole seconds, and would not have sent what has expired.
        lifetime: properties
            .message_expiry_interval
            .map(|seconds| Duration::from_secs(seconds.max(1).into())),
        levels: open_levels(filter, &topic),
        fault,
        ..Incoming::default()
    };
    if let Some(data) = properties.correlation_data {
        incoming.set_header(CORRELATION_ID, correlation_id(&data));
    }
    if incoming.header(MARK).is_none() {
        incoming.likeness = Some(likeness(&message.topic, &incoming.body));
    }
    incoming.set_header(TOPIC, topic);
    incoming
}

pub(super) fn likeness(topic: &[u8], body: &[u8]) -> Vec<u8> {
    [&blake3::hash(body).as_bytes()[..], topic].concat()
}

pub(super) fn outgoing(message: &Outgoing, topic: String, qos: QoS) -> Publish {
    let mut properties =
        properties(Some(&message.content_type), &message.headers, message.correlation_id.as_deref());
    let seconds = message.lifetime(clock::now()).map(|millis| millis.div_ceil(1000));
    properties.message_expiry_interval = seconds.and_then(|seconds| seconds.try_into().ok());
    match &message.reply_to {
        Some(address) if is_name(address) => properties.response_topic = Some(address.clone()),
        Some(address) => properties.user_properties.extend(user_property(REPLY_TO, address)),
        None => {}
    }
    Publish::new(topic, qos, message.body.clone(), Some(properties))
}

pub(super) fn answer(Answer { to, correlation_id, reply }: Answer, qos: QoS) -> Publish {
    let properties = properties(reply.content_type.as_deref(), &reply.headers, correlation_id.as_deref());
    Publish::new(to, qos, reply.body, Some(properties))
}

pub(super) fn reply(message: Publish) -> Reply {
    let PublishProperties { content_type, user_properties, .. } = message.properties.unwrap_or_default();
    Reply { content_type, headers: user_properties, body: message.payload.into() }
}

fn properties(
    content_type: Option<&str>,
    headers: &[(String, String)],
    correlation_id: Option<&str>,
) -> PublishProperties {
    PublishProperties {
        content_type: content_type.filter(|given| !given.is_empty()).and_then(as_text),
        user_properties: headers.iter().filter_map(|(name, value)| user_property(name, value)).collect(),
        correlation_data: correlation_id.map(correlation_data).filter(|data| data.len() <= MOST_TEXT_BYTES),
        ..PublishProperties::default()
    }
}

fn user_property(name: &str, value: &str) -> Option<(String, String)> {
    as_text(name).zip(as_text(value))
}

fn correlation_id(data: &[u8]) -> String {
    let is_plain = |text: &&str| !text.starts_with(BINARY) && !text.contains(char::is_control);
    let text = str::from_utf8(data).ok().filter(is_plain);
    text.map_or_else(|| format!("{BINARY}{}", BASE64_STANDARD.encode(data)), str::to_owned)
}

fn correlation_data(id: &str) -> Bytes {
    let decoded = id.strip_prefix(BINARY).and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    decoded.filter(|data| correlation_id(data) == id).unwrap_or_else(|| id.into()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn correlation_data_comes_back_as_it_was() {
        for data in [&b"order 7"[..], b"", b"\0\xff", b"a\nb", b"base64:AP8="] {
            assert_eq!(correlation_data(&correlation_id(data)), data);
        }
        assert_eq!([&b"order 7"[..], b"\0\xff"].map(correlation_id), ["order 7", "base64:AP8="]);
    }
}

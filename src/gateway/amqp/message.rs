//! A message's properties and headers, as an event's and back.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use serde_json::{Value, json};

use super::frames::UNREADABLE;
use crate::broker::clock;
use crate::broker::gateways::{ID, Incoming, Outgoing, REPLY_TO};
use crate::rules::CORRELATION_ID;

/// RabbitMQ's address for a reply to the channel that asks.
pub(super) const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";
/// The event header for the property `type`.
const TYPE: &str = "amqp-type";
/// It differs from one delivery of a message to the next.
const DELIVERY_COUNT: &str = "x-delivery-count";
/// RabbitMQ routes by these, so an event's publisher could choose queues with them.
const ROUTING_HEADERS: [&str; 2] = ["CC", "BCC"];
const COMPRESSIONS: [&str; 9] =
    ["br", "bzip2", "compress", "deflate", "gzip", "lz4", "snappy", "zip", "zstd"];
const PERSISTENT: u8 = 2;
/// RabbitMQ refuses an expiration that is much longer, in milliseconds.
const LONGEST_LIFETIME: u64 = u32::MAX as u64;
/// For a frame's own bytes, and the six short strings that are set.
const PROPERTY_BYTES: usize = 32 + 6 * 256;

pub(super) fn incoming(delivery: Delivery, most_bytes: usize) -> Incoming {
    let Delivery { exchange, routing_key, properties, data, .. } = delivery;
    let given = |field: &Option<ShortString>| field.clone().filter(|it| !it.is_empty()).map(String::from);
    let lifetime = given(properties.expiration()).and_then(|millis| millis.parse().ok());
    let mut message = Incoming {
        content_type: given(properties.content_type()),
        id: given(properties.message_id()),
        headers: headers(&properties),
        reply_to: given(properties.reply_to()),
        can_be_answered: true,
        // Zero asks for delivery at once or never, and it was at once.
        lifetime: lifetime.filter(|millis| *millis > 0).map(Duration::from_millis),
        fault: fault(&properties),
        ..Incoming::default()
    };
    if data.len() > most_bytes {
        message.fault = Some(format!("its {} bytes are over the limit of {most_bytes}", data.len()));
    } else {
        message.body = data.into();
    }
    if let Some(id) = given(properties.correlation_id()) {
        message.set_header(CORRELATION_ID, id);
    }
    message.set_header("amqp-exchange", exchange);
    message.set_header("amqp-routing-key", routing_key);
    message
}

/// Why a message cannot be read.
pub(super) fn fault(properties: &BasicProperties) -> Option<String> {
    if properties.headers().as_ref().is_some_and(|table| table.contains_key(UNREADABLE)) {
        return Some("its properties cannot be read: one is not UTF-8, or is nested too deeply".into());
    }
    // Many clients put a charset there.
    let encoding = properties.content_encoding().as_ref()?.as_str().to_ascii_lowercase();
    let is_compressed = encoding.split(|it: char| !it.is_alphanumeric()).any(|it| COMPRESSIONS.contains(&it));
    is_compressed.then(|| format!("its content_encoding is `{encoding}`, and no body is decompressed"))
}

pub(super) fn headers(properties: &BasicProperties) -> Vec<(String, String)> {
    let kind = properties.kind().as_ref().filter(|kind| !kind.is_empty());
    let is_kept = |name: &str| name != DELIVERY_COUNT && (kind.is_none() || name != TYPE);
    let table = properties.headers().iter().flatten().filter(|(name, _)| is_kept(name.as_str()));
    let texts = table.filter_map(|(name, value)| match as_json(value) {
        Value::Null => None,
        Value::String(text) => Some((name.to_string(), text)),
        other => Some((name.to_string(), other.to_string())),
    });
    texts.chain(kind.map(|kind| (TYPE.to_owned(), kind.to_string()))).collect()
}

fn as_json(value: &AMQPValue) -> Value {
    let of_bytes =
        |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| BASE64_STANDARD.encode(bytes), str::to_owned);
    match value {
        AMQPValue::Boolean(it) => json!(it),
        AMQPValue::ShortShortInt(it) => json!(it),
        AMQPValue::ShortShortUInt(it) => json!(it),
        AMQPValue::ShortInt(it) => json!(it),
        AMQPValue::ShortUInt(it) => json!(it),
        AMQPValue::LongInt(it) => json!(it),
        AMQPValue::LongUInt(it) => json!(it),
        AMQPValue::LongLongInt(it) => json!(it),
        AMQPValue::Timestamp(it) => json!(it),
        // Widened as a number, 0.1 would gain digits.
        AMQPValue::Float(it) => json!(it.to_string().parse::<f64>().ok()),
        AMQPValue::Double(it) => json!(it),
        AMQPValue::DecimalValue(it) => {
            json!(format!("{}e-{}", it.value as i32, it.scale).parse::<f64>().ok())
        }
        AMQPValue::ShortString(it) => json!(it.as_str()),
        AMQPValue::LongString(it) => json!(of_bytes(it.as_bytes())),
        AMQPValue::ByteArray(it) => json!(of_bytes(it.as_slice())),
        AMQPValue::FieldArray(all) => all.into_iter().map(as_json).collect(),
        AMQPValue::FieldTable(all) => {
            all.into_iter().map(|(name, it)| (name.to_string(), as_json(it))).collect()
        }
        AMQPValue::Void => Value::Null,
    }
}

/// A value that is too long for its property goes among the headers.
pub(super) fn properties(
    content_type: Option<&str>,
    headers: &[(String, String)],
    correlation_id: Option<&str>,
    reply_to: Option<&str>,
) -> BasicProperties {
    let own = [("content-type", content_type), (CORRELATION_ID, correlation_id), (REPLY_TO, reply_to)];
    let own =
        own.into_iter().filter_map(|(name, value)| Some((name, value.filter(|it| !it.is_empty())?, true)));
    let others = headers.iter().map(|(name, value)| (name.as_str(), value.as_str(), name == TYPE));
    let (mut properties, mut table) = (BasicProperties::default(), FieldTable::default());
    for (name, value, is_property) in others.chain(own) {
        match (name, is_property.then(|| ShortString::try_new(value).ok()).flatten()) {
            (TYPE, Some(value)) => properties = properties.with_type(value),
            (CORRELATION_ID, Some(value)) => properties = properties.with_correlation_id(value),
            // It would name this broker's channel.
            (REPLY_TO, Some(value)) if value.as_str() == DIRECT_REPLY_TO => {}
            (REPLY_TO, Some(value)) => properties = properties.with_reply_to(value),
            (_, Some(value)) => properties = properties.with_content_type(value),
            (_, None) if ROUTING_HEADERS.contains(&name) => {}
            (_, None) => {
                if let Ok(name) = ShortString::try_new(name) {
                    table.insert(name, AMQPValue::LongString(value.into()));
                }
            }
        }
    }
    properties.with_headers(table)
}

pub(super) fn outgoing(message: &Outgoing) -> BasicProperties {
    let Outgoing { content_type, headers, correlation_id, reply_to, .. } = message;
    let id = headers.iter().find(|(name, _)| name == ID).and_then(|(_, id)| ShortString::try_new(id).ok());
    let properties = properties(Some(content_type), headers, correlation_id.as_deref(), reply_to.as_deref())
        .with_delivery_mode(PERSISTENT)
        .with_message_id(id.unwrap_or_else(|| ShortString::truncated(message.uid.to_string())));
    match message.lifetime(clock::now()).filter(|millis| *millis <= LONGEST_LIFETIME) {
        Some(millis) => properties.with_expiration(millis.to_string().into()),
        None => properties,
    }
}

/// At least the size of the frame for properties that were made here.
pub(super) fn frame_bytes(properties: &BasicProperties) -> usize {
    let size = |value: &AMQPValue| value.as_long_string().map_or(0, |text| text.len());
    let fields = properties.headers().iter().flatten().map(|(name, value)| 6 + name.len() + size(value));
    PROPERTY_BYTES + fields.sum::<usize>()
}

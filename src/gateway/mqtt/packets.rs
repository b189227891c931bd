//! The packets of both versions as one kind. Their bytes are `rumqttc`'s work, but for a server's answers: it cannot
//! read a `DISCONNECT` with no properties, nor reason codes that servers do send, such as 0x95 in a `PUBACK`.

use std::fmt;

use bytes::{Buf, Bytes, BytesMut};
use rumqttc::mqttbytes::{self as three, v4};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{self, ConnAckProperties, Publish};

use super::topics::is_shared;
use crate::pattern::Login;

/// The codecs would cut a longer string's length to 16 bits, and send the rest as further fields.
pub(super) const MOST_TEXT_BYTES: usize = 65_535;
pub(super) const MOST_PACKET_BYTES: usize = 268_435_455;
/// A `PUBLISH` has its topic and its id within so many bytes.
const HEAD_BYTES: usize = 5 + 2 + MOST_TEXT_BYTES + 2;

pub(super) const PING: [u8; 2] = [0xc0, 0];
pub(super) const DISCONNECT: [u8; 2] = [0xe0, 0];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Version {
    Three,
    Five,
}

/// From a server.
#[derive(Debug, PartialEq)]
pub(super) enum Packet {
    Welcome {
        has_session: bool,
        reason: Reason,
        limits: Option<Box<ConnAckProperties>>,
    },
    /// One with a fault has only its topic and what acknowledges it.
    Message {
        message: Publish,
        fault: Option<String>,
    },
    Published {
        id: u16,
        reason: Reason,
    },
    /// For a subscription, or for its end.
    Subscribed {
        id: u16,
        reason: Reason,
    },
    Released {
        id: u16,
    },
    Pong,
    Goodbye(Reason),
}

/// In the codes of version 5.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Reason {
    pub(super) code: u8,
    text: Option<String>,
}

impl Reason {
    pub(super) const NO_SUBSCRIBERS: u8 = 0x10;
    pub(super) const WRONG_VERSION: u8 = 0x84;

    pub(super) fn is_failure(&self) -> bool {
        self.code >= 0x80
    }

    /// Whether it blames what was sent, and not the sender or the server's state.
    pub(super) fn is_the_message_s(&self) -> bool {
        matches!(self.code, 0x81 | 0x82 | 0x90 | 0x95 | 0x99)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.code {
            0x81 => "malformed packet",
            0x82 => "protocol error",
            0x84 => "unsupported protocol version",
            0x85 => "client id not valid",
            0x86 => "bad user name or password",
            0x87 => "not authorised",
            0x88 => "server unavailable",
            0x89 => "server busy",
            0x8a => "banned",
            0x8b => "server shutting down",
            0x8d => "keep-alive time-out",
            0x8e => "another connection has the same client id",
            0x8f => "topic filter not valid",
            0x90 => "topic name not valid",
            0x95 => "packet too large",
            0x96 | 0x9f => "rate too high",
            0x97 => "quota exceeded",
            0x98 => "administrative action",
            0x99 => "payload format not valid",
            0x9a => "retained messages not supported",
            0x9b => "QoS not supported",
            0x9c | 0x9d => "use another server",
            0x9e => "shared subscriptions not supported",
            0xa2 => "wildcards not supported",
            _ => "unspecified",
        })?;
        write!(f, " (0x{:02X})", self.code)?;
        self.text.iter().try_for_each(|text| write!(f, ": {text}"))
    }
}

/// Cuts what a server has sent into packets.
pub(super) struct Decoder {
    pub(super) bytes: BytesMut,
    /// A larger message is passed over, and any other packet that is larger is a fault.
    pub(super) most_bytes: usize,
    version: Version,
    to_skip: usize,
}

impl Decoder {
    pub(super) fn new(version: Version) -> Self {
        Self { bytes: BytesMut::new(), most_bytes: HEAD_BYTES, version, to_skip: 0 }
    }

    /// None until more has come.
    pub(super) fn packet(&mut self) -> Result<Option<Packet>, String> {
        let skipped = self.to_skip.min(self.bytes.len());
        self.bytes.advance(skipped);
        self.to_skip -= skipped;
        let Some((start, length)) = lengths(&self.bytes)? else { return Ok(None) };
        let (first, is_too_large) = (self.bytes[0], length > self.most_bytes);
        let is_message = first >> 4 == 3;
        if is_too_large && !is_message {
            return Err(unreadable(first));
        }
        let wanted = if is_too_large { HEAD_BYTES.min(start + length) } else { start + length };
        if self.bytes.len() < wanted {
            return Ok(None);
        }
        let frame = self.bytes.split_to(wanted).freeze();
        self.to_skip = start + length - wanted;
        let body = frame.slice(start..);
        let packet = if !is_message {
            answer(self.version, first, body)
        } else if is_too_large {
            faulty(first, body, format!("its {length} bytes are over the limit of {}", self.most_bytes))
        } else {
            match message(self.version, frame, start) {
                Ok(message) => Some(Packet::Message { message, fault: None }),
                Err(cause) => faulty(first, body, format!("it is not valid MQTT: {cause}")),
            }
        };
        packet.map(Some).ok_or_else(|| unreadable(first))
    }
}

fn unreadable(first: u8) -> String {
    format!("it does not answer as an MQTT server does (a packet that starts with 0x{first:02X})")
}

/// Those of a packet's fixed header, and of the rest.
fn lengths(bytes: &[u8]) -> Result<Option<(usize, usize)>, String> {
    let mut length = 0;
    for (place, byte) in bytes.iter().skip(1).take(4).enumerate() {
        length |= usize::from(byte & 0x7f) << (7 * place);
        if byte & 0x80 == 0 {
            return Ok(Some((place + 2, length)));
        }
    }
    if bytes.len() > 4 { Err(unreadable(bytes[0])) } else { Ok(None) }
}

fn qos_of(first: u8) -> Option<QoS> {
    rumqttc::v5::mqttbytes::qos((first >> 1) & 3)
}

fn message(version: Version, frame: Bytes, start: usize) -> Result<Publish, String> {
    let (first, length) = (frame[0], frame.len() - start);
    if version == Version::Five {
        let read = Publish::read(v5::FixedHeader::new(first, start - 1, length), frame);
        return read.map_err(|error| error.to_string());
    }
    let read = v4::Publish::read(three::FixedHeader::new(first, start - 1, length), frame);
    let v4::Publish { dup, retain, topic, pkid, payload, .. } = read.map_err(|error| error.to_string())?;
    let qos = qos_of(first).unwrap_or_default();
    Ok(Publish { dup, qos, retain, topic: topic.into(), pkid, payload, properties: None })
}

fn faulty(first: u8, mut body: Bytes, fault: String) -> Option<Packet> {
    let (qos, length) = (qos_of(first)?, usize::from(body.try_get_u16().ok()?));
    let topic = (length <= body.len()).then(|| body.split_to(length))?;
    let pkid = if qos == QoS::AtMostOnce { 0 } else { body.try_get_u16().ok()? };
    Some(Packet::Message { message: Publish { qos, topic, pkid, ..Publish::default() }, fault: Some(fault) })
}

fn answer(version: Version, first: u8, mut body: Bytes) -> Option<Packet> {
    let text_in = |body: &mut Bytes| v5::PubAckProperties::read(body).ok()??.reason_string;
    Some(match first >> 4 {
        2 => {
            let (has_session, code) = (body.try_get_u8().ok()? & 1 == 1, body.try_get_u8().ok()?);
            // A server of 3.1.1 refuses version 5 in its own terms.
            let code = if (1..=5).contains(&code) {
                [0x84, 0x85, 0x88, 0x86, 0x87][usize::from(code - 1)]
            } else {
                code
            };
            let limits = if body.is_empty() { None } else { ConnAckProperties::read(&mut body).ok()? };
            let reason = Reason { code, text: limits.as_ref().and_then(|it| it.reason_string.clone()) };
            Packet::Welcome { has_session, reason, limits: limits.map(Box::new) }
        }
        4 => {
            let (id, code) = (body.try_get_u16().ok()?, body.try_get_u8().unwrap_or(0));
            Packet::Published { id, reason: Reason { code, text: text_in(&mut body) } }
        }
        6 => Packet::Released { id: body.try_get_u16().ok()? },
        9 | 11 => {
            // Each of our packets has one filter, so the last byte is its code.
            let (id, code) = (body.try_get_u16().ok()?, body.last().copied().unwrap_or(0));
            let text = if version == Version::Five { text_in(&mut body) } else { None };
            Packet::Subscribed { id, reason: Reason { code, text } }
        }
        13 => Packet::Pong,
        14 => {
            let code = body.try_get_u8().unwrap_or(0);
            let properties = v5::DisconnectProperties::extract(&mut body).ok().flatten();
            Packet::Goodbye(Reason { code, text: properties.and_then(|it| it.reason_string) })
        }
        _ => return None,
    })
}

/// What a client says first.
pub(super) struct Hello<'a> {
    pub(super) client_id: &'a str,
    pub(super) login: &'a Login,
    /// For how many seconds the server is to keep its session, if it is to have one.
    pub(super) session_expiry: Option<u32>,
}

pub(super) const KEEP_ALIVE_SECONDS: u16 = 60;
/// Enough that the next batch comes while one is committed.
const RECEIVE_MAXIMUM: u16 = 1024;

fn old_qos(qos: QoS) -> three::QoS {
    if qos == QoS::AtMostOnce { three::QoS::AtMostOnce } else { three::QoS::AtLeastOnce }
}

fn written<E: fmt::Display>(result: Result<usize, E>) -> Result<(), String> {
    result.map(drop).map_err(|error| format!("a packet cannot be written: {error}"))
}

impl Version {
    /// The codecs take this packet to be the first in its buffer.
    pub(super) fn connect(self, hello: &Hello) -> Result<BytesMut, String> {
        let (username, password) =
            (hello.login.user.clone().unwrap_or_default(), hello.login.password.clone().unwrap_or_default());
        let (client_id, is_clean) = (hello.client_id.to_owned(), hello.session_expiry.is_none());
        let (keep_alive, mut out) = (KEEP_ALIVE_SECONDS, BytesMut::new());
        if self == Self::Three {
            let login = Some(v4::Login { username, password });
            let connect =
                v4::Connect { keep_alive, clean_session: is_clean, login, ..v4::Connect::new(client_id) };
            written(connect.write(&mut out))?;
        } else {
            // It names no Maximum Packet Size, since a server drops what is larger and tells nobody.
            let properties = Some(v5::ConnectProperties {
                session_expiry_interval: hello.session_expiry,
                receive_maximum: Some(RECEIVE_MAXIMUM),
                ..v5::ConnectProperties::new()
            });
            let connect = v5::Connect { keep_alive, client_id, clean_start: is_clean, properties };
            written(connect.write(&None, &Some(v5::Login { username, password }), &mut out))?;
        }
        Ok(out)
    }

    pub(super) fn subscribe(self, id: u16, filter: &str, qos: QoS, out: &mut BytesMut) -> Result<(), String> {
        if self == Self::Three {
            return written(
                v4::Subscribe { pkid: id, ..v4::Subscribe::new(filter, old_qos(qos)) }.write(out),
            );
        }
        let filters = vec![v5::Filter {
            // A source is not to hear the replies that it sends.
            nolocal: !is_shared(filter),
            retain_forward_rule: v5::RetainForwardRule::OnNewSubscribe,
            ..v5::Filter::new(filter, qos)
        }];
        written(v5::Subscribe { pkid: id, filters, properties: None }.write(out))
    }

    pub(super) fn unsubscribe(self, id: u16, filter: &str, out: &mut BytesMut) -> Result<(), String> {
        match self {
            Self::Three => written(v4::Unsubscribe { pkid: id, ..v4::Unsubscribe::new(filter) }.write(out)),
            Self::Five => {
                written(v5::Unsubscribe { pkid: id, ..v5::Unsubscribe::new(filter, None) }.write(out))
            }
        }
    }

    pub(super) fn publish(self, message: &Publish, out: &mut BytesMut) -> Result<(), String> {
        if self == Self::Five {
            return written(message.write(out));
        }
        let topic = String::from_utf8_lossy(&message.topic);
        let plain = v4::Publish::from_bytes(topic, old_qos(message.qos), message.payload.clone());
        written(v4::Publish { pkid: message.pkid, retain: message.retain, ..plain }.write(out))
    }
}

/// `PUBACK`, or `PUBREC` for a message of QoS 2, which a session that another program made may hold.
pub(super) fn receipt(qos: QoS, id: u16) -> [u8; 4] {
    let [high, low] = id.to_be_bytes();
    [if qos == QoS::ExactlyOnce { 0x50 } else { 0x40 }, 2, high, low]
}

/// `PUBCOMP`.
pub(super) fn completion(id: u16) -> [u8; 4] {
    let [high, low] = id.to_be_bytes();
    [0x70, 2, high, low]
}

/// What a server sends, in each version. The packets must not depend on how the bytes are cut.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(input: &[u8]) -> bool {
    let read = |version, step: usize| {
        let (mut decoder, mut packets) = (Decoder { most_bytes: 64, ..Decoder::new(version) }, Vec::new());
        for piece in input.chunks(step) {
            decoder.bytes.extend_from_slice(piece);
            while let Some(packet) = decoder.packet().ok()? {
                packets.push(packet);
            }
        }
        Some(packets)
    };
    let [_, five] = [Version::Three, Version::Five].map(|version| {
        let whole = read(version, usize::MAX);
        assert_eq!(whole, read(version, 3));
        whole
    });
    five.is_some_and(|packets| !packets.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Option<Packet>, String> {
        Decoder { bytes: bytes.into(), ..Decoder::new(Version::Five) }.packet()
    }

    #[test]
    fn answers_that_the_codec_refuses_are_read() {
        let reason = |code| Reason { code, text: None };
        for (bytes, packet) in [
            (&[0xe0, 0][..], Packet::Goodbye(reason(0))),
            (&[0xe0, 1, 0x95], Packet::Goodbye(reason(0x95))),
            (&[0x40, 3, 0, 7, 0x95], Packet::Published { id: 7, reason: reason(0x95) }),
            (&[0x20, 2, 0, 1], Packet::Welcome { has_session: false, reason: reason(0x84), limits: None }),
        ] {
            assert_eq!(read(bytes), Ok(Some(packet)));
        }
        for bytes in
            [&[0x20, 0xff, 0xff, 0xff, 0x7f][..], &[0x30, 0xff, 0xff, 0xff, 0xff], &[0x32, 1, 0], &[0xf0, 0]]
        {
            assert!(read(bytes).unwrap_err().contains("as an MQTT server"), "{bytes:?}");
        }
    }

    #[test]
    fn a_message_with_an_unknown_property_can_still_be_acknowledged() {
        let Ok(Some(Packet::Message { message, fault })) = read(&[0x32, 7, 0, 1, b'a', 0, 9, 1, 0x7f]) else {
            panic!("it is not read as a message");
        };
        assert_eq!((&message.topic[..], message.pkid, fault.is_some()), (&b"a"[..], 9, true));
    }
}

//! One connection to a server. It runs no task: whoever has it takes [turns](Link::turn) on it.

use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::{Instant, sleep_until, timeout};

use super::Client;
use super::packets::{self, Decoder, Hello, KEEP_ALIVE_SECONDS, MOST_PACKET_BYTES, Packet, Reason, Version};
use crate::broker::Broker;
use crate::gateway::dial::{self, Stream};

const READ_BYTES: usize = 16 << 10;
/// With more than this unwritten, nothing is read that could add to it.
const MOST_UNWRITTEN_BYTES: usize = 1 << 20;
const MOST_IN_FLIGHT: usize = 256;
/// 3.1.1 cannot say how many it takes at once. This is Mosquitto's default.
const IN_FLIGHT_IN_THREE: usize = 20;
const GOODBYE: Duration = Duration::from_secs(1);

pub(super) struct Link {
    pub(super) version: Version,
    /// Whether the server had kept a session for this client.
    pub(super) has_session: bool,
    limits: Limits,
    reader: ReadHalf<Stream>,
    writer: WriteHalf<Stream>,
    decoder: Decoder,
    unwritten: BytesMut,
    is_flushed: bool,
    last_id: u16,
    /// The messages that the server has yet to acknowledge.
    in_flight: Vec<u16>,
    pulse: Pulse,
}

/// The server's.
struct Limits {
    in_flight: usize,
    packet_bytes: usize,
    has_qos: bool,
    can_retain: bool,
    keep_alive: Duration,
}

struct Pulse {
    patience: Duration,
    last_ping: Instant,
    unanswered: usize,
    /// That of the first ping since anything was heard.
    silent_since: Option<Instant>,
}

impl Link {
    /// The socket is to the client's server, which is dialled again if it knows only 3.1.1.
    pub(super) async fn open(
        broker: &Broker,
        client: &Client,
        socket: Stream,
        hello: &Hello<'_>,
    ) -> Result<Self, String> {
        let mut greeted = Self::greet(broker, socket, client.version.unwrap_or(Version::Five), hello).await?;
        if client.version.is_none() && greeted.1.code == Reason::WRONG_VERSION {
            drop(greeted);
            greeted =
                Self::greet(broker, dial::open(broker, &client.server).await?, Version::Three, hello).await?;
        }
        let (link, reason) = greeted;
        if reason.code == 0 { Ok(link) } else { Err(format!("it refused the connection: {reason}")) }
    }

    async fn greet(
        broker: &Broker,
        socket: Stream,
        version: Version,
        hello: &Hello<'_>,
    ) -> Result<(Self, Reason), String> {
        let ((reader, writer), patience) = (tokio::io::split(socket), broker.delivery_timeout());
        let mut link = Self {
            version,
            has_session: false,
            limits: Limits {
                in_flight: if version == Version::Five { MOST_IN_FLIGHT } else { IN_FLIGHT_IN_THREE },
                packet_bytes: MOST_PACKET_BYTES,
                has_qos: true,
                can_retain: true,
                keep_alive: Duration::from_secs(KEEP_ALIVE_SECONDS.into()),
            },
            reader,
            writer,
            decoder: Decoder::new(version),
            unwritten: version.connect(hello)?,
            is_flushed: true,
            last_id: 0,
            in_flight: Vec::new(),
            pulse: Pulse { patience, last_ping: Instant::now(), unanswered: 0, silent_since: None },
        };
        let Packet::Welcome { has_session, reason, limits } = dial::within(broker, link.next()).await? else {
            return Err("it does not answer as an MQTT server does".into());
        };
        link.has_session = has_session;
        if let Some(given) = limits {
            let own = &mut link.limits;
            own.in_flight = given.receive_max.map_or(own.in_flight, usize::from).clamp(1, MOST_IN_FLIGHT);
            own.packet_bytes =
                given.max_packet_size.map_or(usize::MAX, |it| it as usize).min(MOST_PACKET_BYTES);
            (own.has_qos, own.can_retain) = (given.max_qos != Some(0), given.retain_available != Some(0));
            let seconds = given.server_keep_alive.filter(|seconds| *seconds > 0);
            own.keep_alive =
                seconds.map_or(own.keep_alive, |it| Duration::from_secs(it.into()).min(own.keep_alive));
        }
        Ok((link, reason))
    }

    /// A larger message comes with a fault.
    pub(super) fn accept_up_to(&mut self, bytes: usize) {
        self.decoder.most_bytes = bytes;
    }

    pub(super) fn can_retain(&self) -> bool {
        self.limits.can_retain
    }

    /// Whether the server takes another message now.
    pub(super) fn has_room(&self) -> bool {
        self.in_flight.len() < self.limits.in_flight && self.unwritten.len() < MOST_UNWRITTEN_BYTES
    }

    /// Whether the server has answered each message and each ping.
    pub(super) fn is_answered(&self) -> bool {
        self.in_flight.is_empty() && self.pulse.unanswered == 0
    }

    /// The message as this server can take it.
    pub(super) fn fit(&self, mut message: Publish) -> Result<Publish, String> {
        if self.version == Version::Three {
            message.properties = None;
        }
        if !self.limits.has_qos {
            message.qos = QoS::AtMostOnce;
        }
        // Without an id, the codec leaves those bytes out of the size.
        message.pkid = 1;
        let (size, most) = (message.size(), self.limits.packet_bytes);
        if size > most {
            return Err(format!("the message has {size} bytes, and the server takes at most {most}"));
        }
        Ok(message)
    }

    /// Queues one that [fits](Link::fit). It gives the id by which the server will answer, if it will.
    pub(super) fn publish(&mut self, mut message: Publish) -> Result<Option<u16>, String> {
        let id = (message.qos != QoS::AtMostOnce).then(|| self.next_id());
        message.pkid = id.unwrap_or(0);
        self.version.publish(&message, &mut self.unwritten)?;
        self.in_flight.extend(id);
        Ok(id)
    }

    pub(super) fn subscribe(&mut self, filter: &str, qos: QoS) -> Result<u16, String> {
        let id = self.next_id();
        self.version.subscribe(id, filter, qos, &mut self.unwritten).map(|()| id)
    }

    pub(super) fn unsubscribe(&mut self, filter: &str) -> Result<u16, String> {
        let id = self.next_id();
        self.version.unsubscribe(id, filter, &mut self.unwritten).map(|()| id)
    }

    pub(super) fn acknowledge(&mut self, qos: QoS, id: u16) {
        if qos != QoS::AtMostOnce {
            self.unwritten.extend_from_slice(&packets::receipt(qos, id));
        }
    }

    pub(super) fn ping(&mut self) {
        self.unwritten.extend_from_slice(&packets::PING);
        self.pulse.last_ping = Instant::now();
        self.pulse.unanswered += 1;
        self.pulse.silent_since.get_or_insert(self.pulse.last_ping);
    }

    fn next_id(&mut self) -> u16 {
        loop {
            self.last_id = self.last_id.checked_add(1).unwrap_or(1);
            if !self.in_flight.contains(&self.last_id) {
                return self.last_id;
            }
        }
    }

    /// One that has been read already. All must be taken before the next turn that reads.
    pub(super) fn packet(&mut self) -> Result<Option<Packet>, String> {
        let packet = self.decoder.packet()?;
        match &packet {
            Some(Packet::Published { id, .. }) => self.in_flight.retain(|sent| sent != id),
            Some(Packet::Released { id }) => self.unwritten.extend_from_slice(&packets::completion(*id)),
            Some(Packet::Pong) => self.pulse.unanswered = self.pulse.unanswered.saturating_sub(1),
            _ => {}
        }
        Ok(packet)
    }

    pub(super) async fn next(&mut self) -> Result<Packet, String> {
        loop {
            match self.packet()? {
                Some(packet) => return Ok(packet),
                None => self.turn(true).await?,
            }
        }
    }

    /// Writes some, reads some, or pings. To drop it loses nothing.
    pub(super) async fn turn(&mut self, wants_more: bool) -> Result<(), String> {
        let Self { reader, writer, decoder, unwritten, is_flushed, pulse, limits, .. } = self;
        let has_output = !unwritten.is_empty() || !*is_flushed;
        let is_reading = wants_more && unwritten.len() < MOST_UNWRITTEN_BYTES;
        let next_ping = pulse.last_ping + pulse.patience.min(limits.keep_alive / 2);
        if !wants_more {
            pulse.silent_since = None;
        }
        if decoder.bytes.capacity() - decoder.bytes.len() < READ_BYTES / 4 {
            decoder.bytes.reserve(READ_BYTES);
        }
        tokio::select! {
            () = write_some(writer, unwritten, is_flushed), if has_output => {}
            read = reader.read_buf(&mut decoder.bytes), if is_reading => match read {
                Ok(0) => return Err("it closed the connection".into()),
                Ok(_) => pulse.silent_since = None,
                Err(error) => return Err(error.to_string()),
            },
            () = sleep_until(next_ping) => {
                if pulse.silent_since.is_some_and(|since| since.elapsed() >= pulse.patience) {
                    return Err(format!("no answer to a ping within {} s", pulse.patience.as_secs_f64()));
                }
                self.ping();
            }
        }
        Ok(())
    }

    /// For one that nobody has used for a while. A server says nothing unasked but goodbye.
    pub(super) fn is_open(&mut self) -> bool {
        self.pulse.last_ping.elapsed() < self.limits.keep_alive
            && self.decoder.bytes.is_empty()
            && self.reader.read(&mut [0]).now_or_never().is_none()
    }

    /// Gives back the memory that large messages took.
    pub(super) fn shrink(&mut self) {
        self.decoder.bytes = BytesMut::from(&self.decoder.bytes[..]);
        self.unwritten = BytesMut::from(&self.unwritten[..]);
    }

    /// It reads to the end, since to close with bytes unread could take back the last acknowledgements.
    pub(super) async fn close(mut self) {
        self.unwritten.extend_from_slice(&packets::DISCONNECT);
        let goodbye = async {
            self.writer.write_all(&self.unwritten).await?;
            self.writer.shutdown().await?;
            tokio::io::copy(&mut self.reader, &mut tokio::io::sink()).await
        };
        drop(timeout(GOODBYE, goodbye).await);
    }
}

/// A fault is left for the reader to find, which may first get the server's own account of it.
async fn write_some(writer: &mut WriteHalf<Stream>, unwritten: &mut BytesMut, is_flushed: &mut bool) {
    if unwritten.is_empty() {
        drop(writer.flush().await);
        *is_flushed = true;
    } else if let Ok(1..) = writer.write_buf(unwritten).await {
        *is_flushed = false;
    } else {
        unwritten.clear();
    }
}

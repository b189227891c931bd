//! Mosquitto, and a plain client of it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::BytesMut;
use rumqttc::v5::mqttbytes::v5::{self, Packet, Publish, PublishProperties};
use rumqttc::v5::mqttbytes::{Error, QoS};

use super::*;

/// As root it would become another user, who cannot read the test's files.
const COMMON: &str = "user root\nset_tcp_nodelay true\n";
/// What docs/mqtt.md asks of a server.
pub const DURABLE: &str =
    "persistence true\nautosave_on_changes true\nautosave_interval 1\nmax_queued_messages 0\n";

pub struct Mosquitto {
    pub daemon: Daemon,
    /// Anyone may connect here, unless the settings say otherwise.
    pub port: u16,
}

impl Mosquitto {
    pub fn start(settings: &str) -> Self {
        Self::start_in(Daemon::new(), settings)
    }

    pub fn start_in(daemon: Daemon, settings: &str) -> Self {
        let mut server = Self { daemon, port: free_port() };
        let listener = format!("listener {} 127.0.0.1\nallow_anonymous true\n", server.port);
        std::fs::write(server.daemon.path("mosquitto.conf"), [COMMON, &listener, settings].concat()).unwrap();
        server.resume();
        server
    }

    pub fn resume(&mut self) {
        let mut command = Daemon::command("mosquitto");
        command.args(["-c", "mosquitto.conf"]);
        self.daemon.start(command, self.port);
    }

    pub fn url(&self, rest: &str) -> String {
        format!("mqtt://127.0.0.1:{}/{rest}", self.port)
    }

    pub fn client(&self) -> Device {
        self.session("")
    }

    pub fn subscriber(&self, filter: &str) -> Device {
        let mut device = self.client();
        device.subscribe(filter);
        device
    }

    /// One with an id lasts.
    pub fn session(&self, id: &str) -> Device {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        socket.set_nodelay(true).unwrap();
        let mut device = Device { socket, unread: BytesMut::new(), heard: Vec::new() };
        let properties = Some(v5::ConnectProperties {
            session_expiry_interval: (!id.is_empty()).then_some(3600),
            receive_maximum: Some(u16::MAX),
            ..v5::ConnectProperties::new()
        });
        let connect =
            v5::Connect { keep_alive: 600, client_id: id.into(), clean_start: id.is_empty(), properties };
        device.exchange(Packet::Connect(connect, None, None));
        device
    }
}

/// It speaks MQTT 5, and acknowledges nothing.
pub struct Device {
    socket: TcpStream,
    unread: BytesMut,
    heard: Vec<Publish>,
}

impl Device {
    /// None at the end.
    fn read(&mut self) -> Option<Packet> {
        loop {
            match Packet::read(&mut self.unread, None) {
                Err(Error::InsufficientBytes(_)) => {}
                packet => return Some(packet.unwrap()),
            }
            let mut piece = [0; 4096];
            let count = self.socket.read(&mut piece).ok().filter(|count| *count > 0)?;
            self.unread.extend_from_slice(&piece[..count]);
        }
    }

    fn exchange(&mut self, packet: Packet) {
        let mut bytes = BytesMut::new();
        packet.write(&mut bytes, None).unwrap();
        self.socket.write_all(&bytes).unwrap();
        while let Packet::Publish(message) = self.read().expect("the server answers") {
            self.heard.push(message);
        }
    }

    pub fn subscribe(&mut self, filter: &str) {
        let filters = vec![v5::Filter { preserve_retain: true, ..v5::Filter::new(filter, QoS::AtLeastOnce) }];
        self.exchange(Packet::Subscribe(v5::Subscribe { pkid: 1, filters, properties: None }));
    }

    pub fn send(&mut self, topic: &str, body: &str, properties: PublishProperties) {
        let message = Publish::new(topic, QoS::AtLeastOnce, body.to_owned(), Some(properties));
        self.exchange(Packet::Publish(Publish { pkid: 1, ..message }));
    }

    pub fn publish(&mut self, topic: &str, n: u64) {
        self.send(topic, &json!({"n": n}).to_string(), PublishProperties::default());
    }

    pub fn retain(&mut self, topic: &str, n: u64) {
        let message = Publish::new(topic, QoS::AtLeastOnce, json!({"n": n}).to_string(), None);
        self.exchange(Packet::Publish(Publish { pkid: 1, retain: true, ..message }));
    }

    /// Mosquitto saves after it has answered, and before it reads again.
    pub fn await_saving(&mut self) {
        self.exchange(Packet::PingReq(v5::PingReq));
    }

    pub fn receive(&mut self) -> Publish {
        eventually("a message comes", || {
            self.await_saving();
            !self.heard.is_empty()
        });
        self.heard.remove(0)
    }

    /// All that has come so far.
    pub fn take(&mut self) -> Vec<Publish> {
        self.await_saving();
        std::mem::take(&mut self.heard)
    }

    /// All that came before the server's death.
    pub fn remains(&mut self) -> Vec<Publish> {
        while let Some(Packet::Publish(message)) = self.read() {
            self.heard.push(message);
        }
        std::mem::take(&mut self.heard)
    }
}

pub fn number_in(message: &Publish) -> u64 {
    serde_json::from_slice::<Value>(&message.payload).unwrap()["n"].as_u64().unwrap()
}

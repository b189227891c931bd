//! MQTT 3.1.1 and 5. Only `rumqttc`'s codecs are used, since its client would dial past the guard.

mod link;
mod message;
mod packets;
mod session;
mod source;
mod target;
mod topics;

use rumqttc::v5::mqttbytes::QoS;

#[cfg(any(test, fuzzing))]
pub(crate) use self::packets::fuzz;
use self::packets::{MOST_TEXT_BYTES, Version};
use super::address::{Scheme, Server};
use super::options::Options;
use super::systems::System;

const SCHEMES: &[Scheme] =
    &[Scheme { name: "mqtt", port: 1883, is_tls: false }, Scheme { name: "mqtts", port: 8883, is_tls: true }];

pub(super) const SYSTEM: System = System {
    name: "mqtt",
    schemes: SCHEMES,
    source: Some(|from, options| Ok(Box::new(source::Subscriber::new(from, options)?))),
    outlet: Some(|subscription, outlets| Ok(outlets.to(target::Publisher::new(subscription)?))),
};

/// What is said alike of a source and a destination.
struct Client {
    server: Server,
    /// With none it tries 5, and then 3.1.1.
    version: Option<Version>,
    id: Option<String>,
    qos: QoS,
}

impl Client {
    fn new(server: Server, mut options: Options) -> Result<Self, String> {
        let version = options.choice("version", &[("5", Version::Five), ("3.1.1", Version::Three)])?;
        let qos = options.choice("qos", &[("0", QoS::AtMostOnce), ("1", QoS::AtLeastOnce)])?;
        let id = options.text("client_id")?;
        options.finish()?;
        server.refuse_tokens()?;
        server.refuse_unused_keys()?;
        for (key, text) in [("client_id", &id), ("user", &server.login.user)] {
            if text.as_deref().is_some_and(|text| text.is_empty() || !topics::is_text(text)) {
                return Err(format!(
                    "`{key}` must be 1 to {MOST_TEXT_BYTES} bytes, with no control character"
                ));
            }
        }
        if server.login.password.as_ref().is_some_and(|password| password.len() > MOST_TEXT_BYTES) {
            return Err(format!("`password` is longer than {MOST_TEXT_BYTES} bytes"));
        }
        Ok(Self { server, version, id, qos: qos.unwrap_or(QoS::AtLeastOnce) })
    }
}

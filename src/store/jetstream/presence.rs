//! Who is alive: each broker renews a message that JetStream lets expire.

use std::time::Duration;

use async_nats::jetstream::stream::{Config, LastRawMessageErrorKind, Stream};
use bytes::Bytes;

use super::connection::patiently;
use super::{Nats, failed, foreign};
use crate::store::StoreError;

pub(crate) const PRESENCE_LIFE: Duration = Duration::from_secs(10);

/// A plain stream, since the client cannot make a key-value bucket on NATS 2.9.
#[derive(Clone)]
pub(crate) struct Presence {
    nats: Nats,
    stream: Stream,
}

impl Presence {
    pub(super) async fn open(nats: &Nats) -> Result<Self, StoreError> {
        let config = &Config {
            name: format!("{}-brokers", nats.name),
            subjects: vec![nats.subject("alive.*")],
            max_messages_per_subject: 1,
            max_age: PRESENCE_LIFE,
            num_replicas: nats.replicas,
            ..Config::default()
        };
        let open = || async move { Ok(nats.context.get_or_create_stream(config.clone()).await?) };
        let stream: Stream = patiently("open the stream of brokers", open).await?;
        if stream.cached_info().config.subjects != config.subjects {
            return Err(foreign(&config.name));
        }
        Ok(Self { nats: nats.clone(), stream })
    }

    fn subject(&self, broker: u64) -> String {
        self.nats.subject(&format!("alive.{broker:016x}"))
    }

    pub(crate) async fn renew(&self, broker: u64) -> Result<(), StoreError> {
        let sent = self.nats.context.publish(self.subject(broker), Bytes::new()).await;
        sent.map_err(failed)?.await.map(drop).map_err(failed)
    }

    pub(crate) async fn has(&self, broker: u64) -> Result<bool, StoreError> {
        match self.stream.get_last_raw_message_by_subject(&self.subject(broker)).await {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(false),
            Err(error) => Err(failed(error)),
        }
    }
}

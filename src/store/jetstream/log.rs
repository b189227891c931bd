//! The stream that orders all of a cluster's writes.

use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::GetStreamErrorKind;
use async_nats::jetstream::stream::{Config, DiscardPolicy, RawMessageErrorKind, Republish, Stream};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::connection::patiently;
use super::{Nats, failed, foreign};
use crate::store::StoreError;

const FORMAT: u32 = 1;
/// JetStream has no window of zero. Messages carry no ids, so this one stays empty.
const DUPLICATE_WINDOW: Duration = Duration::from_secs(1);

/// A message's place in the log. The first is 1.
pub(crate) type Sequence = u64;

/// The stream's description, which is fixed when the cluster is founded.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Charter {
    format: u32,
    /// That of its cursors.
    pub(super) identity: u64,
    /// Tells it from a cluster that had the same name, or was founded on the same store.
    pub(super) nonce: u64,
    /// Whether its log starts from a snapshot.
    pub(super) is_seeded: bool,
}

impl Charter {
    pub(super) fn new(seed: Option<u64>) -> Self {
        let random = || getrandom::u64().expect("the system provides random bytes");
        Self {
            format: FORMAT,
            identity: seed.unwrap_or_else(random),
            nonce: random(),
            is_seeded: seed.is_some(),
        }
    }

    fn of(config: &Config) -> Result<Self, StoreError> {
        let name = &config.name;
        match serde_json::from_str::<Self>(config.description.as_deref().unwrap_or_default()) {
            Ok(Self { format, .. }) if format > FORMAT => Err(failed(format_args!(
                "the stream {name} has format {format}, and this version of Triplewire reads formats up to {FORMAT}"
            ))),
            Ok(charter) => Ok(charter),
            Err(_) => Err(foreign(name)),
        }
    }
}

/// What the log holds now.
pub(super) struct Extent {
    pub(super) first: Sequence,
    pub(super) last: Sequence,
    pub(super) bytes: u64,
    pub(super) is_replaced: bool,
}

#[derive(Clone)]
pub(crate) struct Log {
    pub(super) nats: Nats,
    pub(super) charter: Charter,
    stream: Stream,
}

impl Log {
    fn name(nats: &Nats) -> String {
        format!("{}-log", nats.name)
    }

    /// Where the leader repeats each message once it is stored.
    pub(super) fn live_subject(nats: &Nats) -> String {
        nats.subject("live")
    }

    async fn stream(nats: &Nats) -> Result<Option<Stream>, async_nats::Error> {
        match nats.context.get_stream(Self::name(nats)).await {
            Ok(stream) => Ok(Some(stream)),
            Err(error) => match error.kind() {
                GetStreamErrorKind::JetStream(cause) if cause.error_code() == ErrorCode::STREAM_NOT_FOUND => {
                    Ok(None)
                }
                _ => Err(error.into()),
            },
        }
    }

    fn of(nats: &Nats, stream: Stream) -> Result<Self, StoreError> {
        Ok(Self { nats: nats.clone(), charter: Charter::of(&stream.cached_info().config)?, stream })
    }

    pub(super) async fn find(nats: &Nats) -> Result<Option<Self>, StoreError> {
        let found = patiently("look for the cluster's log", || Self::stream(nats)).await?;
        found.map(|stream| Self::of(nats, stream)).transpose()
    }

    /// `charter` counts only if the log is new. Of brokers that race, one founds it and the others find it.
    pub(super) async fn open(nats: &Nats, charter: Charter) -> Result<Self, StoreError> {
        let config = &Config {
            name: Self::name(nats),
            description: Some(serde_json::json!(charter).to_string()),
            subjects: vec![nats.subject("log")],
            republish: Some(Republish {
                source: nats.subject("log"),
                destination: Self::live_subject(nats),
                headers_only: false,
            }),
            num_replicas: nats.replicas,
            // Under an operator's limit, a write must fail and not push an older one out.
            discard: DiscardPolicy::New,
            duplicate_window: DUPLICATE_WINDOW,
            deny_delete: true,
            ..Config::default()
        };
        let open = || async move {
            match Self::stream(nats).await? {
                Some(stream) => Ok(stream),
                None => Ok(nats.context.create_stream(config.clone()).await?),
            }
        };
        let what = format!("open the cluster's log with {} replicas (cluster.replicas)", nats.replicas);
        Self::of(nats, patiently(&what, open).await?)
    }

    /// After an error the message may be in the log, now or later.
    pub(crate) async fn append(&self, message: Bytes) -> Result<Sequence, StoreError> {
        let sent = self.nats.context.publish(self.nats.subject("log"), message).await;
        Ok(sent.map_err(failed)?.await.map_err(failed)?.sequence)
    }

    /// From the leader, since a replica may lag.
    pub(super) async fn get(&self, sequence: Sequence) -> Result<Option<Bytes>, StoreError> {
        match self.stream.get_raw_message(sequence).await {
            Ok(message) => Ok(Some(message.payload)),
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(failed(error)),
        }
    }

    pub(super) async fn extent(&self) -> Result<Extent, StoreError> {
        let Some(stream) = Self::stream(&self.nats).await.map_err(failed)? else {
            return Ok(Extent { first: 0, last: 0, bytes: 0, is_replaced: true });
        };
        let (state, charter) = (&stream.cached_info().state, Charter::of(&stream.cached_info().config));
        Ok(Extent {
            first: state.first_sequence.max(1),
            last: state.last_sequence,
            bytes: state.bytes,
            is_replaced: !charter.is_ok_and(|charter| charter == self.charter),
        })
    }

    pub(super) async fn drop_before(&self, sequence: Sequence) -> Result<(), StoreError> {
        self.stream.purge().sequence(sequence).await.map(drop).map_err(failed)
    }
}

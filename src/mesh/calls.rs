//! What brokers ask of each other. A new kind goes last, since each is known by its place.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Node;
use super::finding::{Findings, Question};
use super::network::Address;
use super::parcel::Parcels;
use super::relay::{Receipt, Terms};
use super::routing::{Hello, Id, Range, Report};
use super::trust::Member;

/// Of one call. It is no setting, since brokers of different owners must agree on it.
pub(super) const MOST_BYTES: usize = 256 << 20;
/// Whatever a caller allows.
const LONGEST_PATIENCE: Duration = Duration::from_hours(1);

/// `patience` is in milliseconds.
#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    Hello(Hello),
    Nudge,
    /// See [`Terms`].
    Cover {
        range: Range,
        patience: u32,
        is_held: bool,
        behind: Vec<Range>,
        parcels: Parcels,
    },
    Find {
        range: Range,
        patience: u32,
        topic: String,
        question: Question,
    },
    Request(Parcels),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    /// The broker cannot do it now, or does not understand. Another may.
    Declined,
    Noted,
    Report(Report),
    Covered(Receipt),
    Found(Findings),
    Replied(Parcels),
}

impl Call {
    pub(super) fn encode(&self) -> Bytes {
        encode(self)
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, String> {
        decode(bytes)
    }
}

impl Answer {
    pub(super) fn decode(bytes: &[u8]) -> Result<Self, String> {
        decode(bytes)
    }
}

fn encode(message: &impl Serialize) -> Bytes {
    postcard::to_stdvec(message).expect("every length is known").into()
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    postcard::from_bytes(bytes).map_err(|error| format!("a message cannot be read: {error}"))
}

impl Node {
    /// `left` completes if the caller gives up.
    pub(super) async fn serve(
        self: &Arc<Self>,
        from: &Member,
        body: Bytes,
        left: impl Future<Output = ()>,
    ) -> Bytes {
        let answer = match Call::decode(&body) {
            Ok(call) => {
                drop(body);
                self.answer(from, call, left).await
            }
            Err(cause) => {
                tracing::debug!(peer = %from.peer, "{cause}");
                None
            }
        };
        encode(&answer.unwrap_or(Answer::Declined))
    }

    async fn answer(
        self: &Arc<Self>,
        from: &Member,
        call: Call,
        left: impl Future<Output = ()>,
    ) -> Option<Answer> {
        let id = Id(Address::key(&from.peer));
        let deadline =
            |patience: u32| Instant::now() + Duration::from_millis(patience.into()).min(LONGEST_PATIENCE);
        match call {
            Call::Hello(hello) if hello.from.id != id => None,
            Call::Hello(hello) => {
                self.work_on_table(|table, now| table.answer(hello, now)).await?.map(Answer::Report)
            }
            Call::Nudge => {
                self.table.lock().await.nudged(id);
                Some(Answer::Noted)
            }
            Call::Cover { range, patience, is_held, behind, parcels: Parcels(parcels) } => self
                .relay(range, parcels, Terms { is_held, behind, deadline: deadline(patience) })
                .await
                .map(Answer::Covered),
            Call::Find { range, patience, topic, question } => {
                self.find_in(range, &topic, &question, deadline(patience)).await.map(Answer::Found)
            }
            Call::Request(parcels) => tokio::select! {
                answer = self.take_request(from.peer, parcels) => answer,
                () = left => None,
            },
        }
    }
}

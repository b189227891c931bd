//! Asking another broker for what only its memory has. A call or its answer may be lost, and neither is in the log.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;

use super::Cluster;
use super::roll::MemberId;
use crate::broker::{Broker, BrokerError};
use crate::store::jetstream::{Inbox, Post, Sequence};

/// How long a call waits for its broker to get as far in the log as the caller.
const LAG: Duration = Duration::from_secs(30);

/// What a call is for. New ones go at the end.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::broker) enum Errand {
    Match,
    Ticket,
    Leases,
}

async fn run(broker: Arc<Broker>, errand: Errand, question: Bytes) -> Result<Vec<u8>, BrokerError> {
    match errand {
        Errand::Match => blocking(move || broker.answer_match(&question)).await,
        Errand::Ticket => broker.access.answer_ticket(&question),
        Errand::Leases => broker.answer_leases(&question).await,
    }
}

async fn blocking<T: Serialize>(
    work: impl FnOnce() -> Result<T, BrokerError> + Send + 'static,
) -> Result<Vec<u8>, BrokerError> {
    let answer = spawn_blocking(|| work().map(|answer| encode(&answer))).await;
    answer.unwrap_or_else(|panic| Err(BrokerError::Unavailable(panic.to_string())))
}

/// A letter is this, and then the question or the answer.
#[derive(Serialize, Deserialize)]
enum Heading {
    /// It is answered once the log is followed up to `basis`.
    Call {
        id: u64,
        basis: Sequence,
        errand: Errand,
    },
    Answer {
        id: u64,
        refusal: Option<(Refusal, String)>,
    },
}

/// The kinds of error that mean the same at the caller.
#[derive(Serialize, Deserialize)]
enum Refusal {
    Invalid,
    Unprocessable,
    Forbidden,
    TooLarge,
    NotFound,
    Conflict,
    Overtaken,
    Unavailable,
}

impl Refusal {
    fn of(error: &BrokerError) -> Self {
        match error {
            BrokerError::Invalid(_) => Self::Invalid,
            BrokerError::Unprocessable(_) => Self::Unprocessable,
            BrokerError::Forbidden(_) => Self::Forbidden,
            BrokerError::TooLarge(_) => Self::TooLarge,
            BrokerError::NotFound(_) => Self::NotFound,
            BrokerError::Conflict(_) => Self::Conflict,
            BrokerError::Overtaken => Self::Overtaken,
            _ => Self::Unavailable,
        }
    }

    fn into_error(self, detail: String) -> BrokerError {
        match self {
            Self::Invalid => BrokerError::Invalid(detail),
            Self::Unprocessable => BrokerError::Unprocessable(detail),
            Self::Forbidden => BrokerError::Forbidden(detail),
            Self::TooLarge => BrokerError::TooLarge(detail),
            Self::NotFound => BrokerError::NotFound(detail),
            Self::Conflict => BrokerError::Conflict(detail),
            Self::Overtaken => BrokerError::Overtaken,
            Self::Unavailable => BrokerError::Unavailable(detail),
        }
    }
}

pub(in crate::broker) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::new()).expect("memory takes any value")
}

pub(in crate::broker) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, BrokerError> {
    postcard::from_bytes(bytes).map_err(|error| {
        BrokerError::Unavailable(format!("what another broker of the cluster sent cannot be read: {error}"))
    })
}

pub(super) struct Calls {
    pub(super) post: Post,
    made: AtomicU64,
    open: Mutex<HashMap<u64, oneshot::Sender<Result<Bytes, BrokerError>>>>,
}

impl Calls {
    pub(super) fn new(post: Post) -> Self {
        Self { post, made: AtomicU64::default(), open: Mutex::default() }
    }

    async fn send(&self, to: MemberId, heading: &Heading, contents: &[u8]) -> Result<(), BrokerError> {
        let sent = self.post.send(to, &[&encode(heading), contents].concat()).await;
        sent.map_err(|error| BrokerError::Unavailable(error.to_string()))
    }
}

/// Forgets a call, however its future ends.
struct Open<'a>(&'a Calls, u64);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.open.lock().remove(&self.1);
    }
}

impl Cluster {
    /// The other broker answers with all of the log that this one has followed. It waits for as long as that broker is
    /// on the roll, so the caller needs a timeout of its own.
    pub(in crate::broker) async fn call<T: DeserializeOwned>(
        &self,
        member: MemberId,
        errand: Errand,
        question: &[u8],
    ) -> Result<T, BrokerError> {
        let (id, (answered, answer)) = (self.calls.made.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        let _open = Open(&self.calls, id);
        self.calls.open.lock().insert(id, answered);
        let basis = self.following.load(Ordering::Acquire);
        self.calls.send(member, &Heading::Call { id, basis, errand }, question).await?;
        tokio::select! {
            biased;
            Ok(answer) = answer => decode(&answer?),
            () = self.await_roll(|roll| !roll.members.contains_key(&member)) => {
                Err(BrokerError::Unavailable(format!("the broker {member:016x} has left the cluster")))
            }
        }
    }
}

/// Answers other brokers' calls, and hands this one's their answers.
pub(super) async fn serve(broker: Arc<Broker>, cluster: Arc<Cluster>, mut inbox: Inbox) {
    let mut answering = JoinSet::new();
    while let Some((sender, letter)) = inbox.next().await {
        while answering.try_join_next().is_some() {}
        let Ok((heading, contents)) = postcard::take_from_bytes(&letter) else { continue };
        let contents = letter.slice_ref(contents);
        match heading {
            Heading::Answer { id, refusal } => {
                let answer = refusal.map_or(Ok(contents), |(kind, detail)| Err(kind.into_error(detail)));
                if let Some(waiting) = cluster.calls.open.lock().remove(&id) {
                    drop(waiting.send(answer));
                }
            }
            Heading::Call { id, basis, errand } => {
                let (broker, cluster) = (broker.clone(), cluster.clone());
                answering.spawn(async move {
                    if timeout(LAG, cluster.await_applied(basis)).await.is_ok() {
                        let answer = run(broker, errand, contents).await;
                        let refusal =
                            answer.as_ref().err().map(|error| (Refusal::of(error), error.to_string()));
                        let heading = Heading::Answer { id, refusal };
                        let _ = cluster.calls.send(sender, &heading, &answer.unwrap_or_default()).await;
                    }
                });
            }
        }
    }
}

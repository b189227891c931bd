//! Discovery, and taking a request to one broker that handles it. It goes there directly, and the reply is the answer to that call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use libp2p::PeerId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::Node;
use super::calls::{Answer, Call};
use super::finding::{Found, PATIENCE, Question};
use super::letter::{addressees, read_content};
use super::network::{Address, CallError, MOST_CALLS};
use super::parcel::Parcels;
use super::trust::Member;
use super::view::spell;
use crate::broker::clock;
use crate::broker::mesh::Signer;
use crate::broker::requests::{Departure, FaultKind};
use crate::store::{Envelope, Uid};

/// By so much a request times out first at its caller's broker.
const MARGIN: Duration = Duration::from_millis(250);
const LONGEST_TIMEOUT: Duration = Duration::from_hours(25);

/// At one broker. Each holds a call, and events and the table must have some left.
const MOST_WAITING: usize = MOST_CALLS - 128;

/// By broker: a token that each request which waits there has a share in.
#[derive(Default)]
pub(super) struct Waiting(Mutex<HashMap<PeerId, Arc<()>>>);

impl Waiting {
    fn place_at(&self, peer: PeerId) -> Option<Arc<()>> {
        let mut all = self.0.lock();
        all.retain(|_, token| Arc::strong_count(token) > 1);
        let token = all.entry(peer).or_default();
        (Arc::strong_count(token) <= MOST_WAITING).then(|| token.clone())
    }
}

/// The readable part of a parcel. Neither kind can pass for the other, or for an event's label.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Label {
    /// `timeout` is in milliseconds from now, so that the brokers' clocks need not agree.
    Request {
        uid: Uid,
        topic: String,
        timeout: u64,
    },
    Reply(Uid),
}

struct Opened {
    signer: Arc<Member>,
    label: Label,
    content: Bytes,
    is_sealed: bool,
}

/// A broker that has said that it handles a topic.
pub(crate) struct Handler {
    member: Arc<Member>,
    address: Address,
}

impl Handler {
    pub(crate) fn id(&self) -> String {
        self.member.peer.to_string()
    }

    pub(crate) fn organisation(&self) -> Option<&str> {
        self.member.organisation.as_deref()
    }

    pub(crate) fn addresses(&self) -> Vec<String> {
        spell(&self.address)
    }

    fn is_addressed_by(&self, request: &Envelope) -> bool {
        let to = addressees(&request.headers);
        to.is_empty() || to.iter().any(|name| Some(name.as_str()) == self.organisation())
    }
}

/// What came of offering a request to one broker.
enum Offer {
    Taken,
    /// It certainly has not taken it, for this cause.
    Passed(String),
}

impl Node {
    pub(crate) fn as_handler(&self) -> Handler {
        Handler { member: self.trust.me().clone(), address: self.network.address() }
    }

    /// It blocks.
    pub(super) fn handles(&self, topic: &str) -> bool {
        let handles = self.broker.handles(topic);
        handles
            .inspect_err(|error| tracing::error!("cannot tell who handles {topic}: {error}"))
            .unwrap_or(false)
    }

    /// The other brokers that take the topic's events now, and whether some could not be asked.
    pub(crate) async fn discover(self: &Arc<Self>, topic: &str) -> (Vec<Handler>, bool) {
        if !self.broker.shares(topic) {
            return (Vec::new(), false);
        }
        match self.others(topic, Question::Handlers, PATIENCE).await {
            // No marker leads to the readers of a broadcast topic, so all brokers are asked.
            (found, false) if found.is_empty() && !self.broker.is_request_topic(topic) => {
                self.others(topic, Question::Readers, PATIENCE).await
            }
            found => found,
        }
    }

    /// The other brokers that could take a request now. None if it found none, and some could not be asked in time.
    pub(crate) async fn handlers_for(
        self: &Arc<Self>,
        request: &Envelope,
        timeout: Duration,
    ) -> Option<Vec<Handler>> {
        let found =
            tokio::time::timeout(timeout, self.others(&request.topic, Question::Handlers, timeout / 2));
        let (mut handlers, is_unsure) = found.await.ok()?;
        handlers.retain(|handler| handler.is_addressed_by(request));
        Some(handlers).filter(|handlers| !(is_unsure && handlers.is_empty()))
    }

    async fn others(
        self: &Arc<Self>,
        topic: &str,
        question: Question,
        patience: Duration,
    ) -> (Vec<Handler>, bool) {
        let Some(findings) = self.find(topic, &question, patience).await else { return (Vec::new(), true) };
        let checked = |Found { card, address }: &Found| {
            let (member, address) = (self.trust.check(card).ok()?, Address::from_bytes(address).ok()?);
            (member.peer == address.peer && member.peer != self.trust.me().peer)
                .then_some(Handler { member, address })
        };
        let mut handlers = Vec::from_iter(findings.found.iter().filter_map(checked));
        handlers.sort_by_key(|handler| handler.member.peer);
        handlers.dedup_by_key(|handler| handler.member.peer);
        (handlers, findings.is_unsure)
    }

    /// Ends when the request does.
    pub(crate) async fn forward(self: Arc<Self>, departure: Departure, handlers: Vec<Handler>) {
        let departure = Arc::new(departure);
        tokio::select! {
            biased;
            () = departure.ended() => {}
            offered = self.offer_in_turn(&departure, handlers) => match offered {
                Ok(Offer::Taken) => {}
                Ok(Offer::Passed(cause)) => {
                    departure.fail(FaultKind::NoHandler, format!("no broker of the mesh took the request: {cause}"));
                }
                Err(cause) => departure.fail(FaultKind::HandlerFailed, cause),
            },
        }
    }

    async fn offer_in_turn(
        self: &Arc<Self>,
        departure: &Arc<Departure>,
        mut handlers: Vec<Handler>,
    ) -> Result<Offer, String> {
        let (event, own) = (&departure.event, departure.clone());
        // An id that is generated spreads the load, and the versions of one that is given meet at one broker.
        let order = |handler: &Handler| {
            *blake3::hash(&[&handler.member.peer.to_bytes(), event.id.as_bytes()].concat()).as_bytes()
        };
        handlers.sort_by_cached_key(order);
        let content = self.blocking(move |_| Ok(to_json(&own.transit()?))).await;
        let content =
            Bytes::from(content.map_err(|error| format!("the request cannot be sent on: {error}"))?);
        let mut last = "none is of its organisation".to_owned();
        handlers.retain(|handler| handler.is_addressed_by(event));
        for handler in handlers {
            let id = handler.id();
            match self.offer(departure, content.clone(), handler).await {
                Ok(Offer::Passed(cause)) => last = format!("at {id}, {cause}"),
                Ok(Offer::Taken) => return Ok(Offer::Taken),
                Err(cause) => {
                    return Err(format!(
                        "the request went to the broker {id}, which may have handled it: {cause}"
                    ));
                }
            }
        }
        Ok(Offer::Passed(last))
    }

    /// After an error nobody knows whether the broker took it, so it must go to no other.
    async fn offer(
        self: &Arc<Self>,
        departure: &Arc<Departure>,
        content: Bytes,
        Handler { member, address }: Handler,
    ) -> Result<Offer, String> {
        let Some(_place) = self.waiting.place_at(member.peer) else {
            return Ok(Offer::Passed(format!(
                "{MOST_WAITING} requests of this broker wait, which is the limit"
            )));
        };
        let (uid, topic) = (departure.event.uid, departure.event.topic.clone());
        let timeout =
            Duration::from_millis((departure.deadline - clock::now()).max(0).unsigned_abs()) + MARGIN;
        let label = Label::Request { uid, topic, timeout: timeout.as_millis() as u64 };
        let reader = (!addressees(&departure.event.headers).is_empty()).then(|| member.clone());
        let call =
            self.work(move |node| Ok(Call::Request(node.wrap(&label, &content, reader)?).encode())).await;
        let call = match call {
            Ok(call) => call,
            Err(cause) => return Ok(Offer::Passed(cause)),
        };
        let answer = match self.network.call(&address, call, timeout).await {
            Ok(answer) => answer,
            Err(CallError::NotSent(cause)) => return Ok(Offer::Passed(cause)),
            Err(CallError::Failed(cause)) => return Err(cause),
        };
        let departure = departure.clone();
        self.work(move |node| {
            let parcels = match Answer::decode(&answer)? {
                Answer::Replied(parcels) => parcels,
                Answer::Declined => return Ok(Offer::Passed("the request was declined".into())),
                _ => return Err("it answered another call".into()),
            };
            let Opened { label, content, .. } = node.open(&parcels, member.peer)?;
            if !matches!(label, Label::Reply(of) if of == uid) {
                return Err("it answered another request".into());
            }
            let passed = signed_by(&member, |signer| departure.conclude(signer, &content));
            let passed = passed.map_err(|error| format!("its reply cannot be taken: {error}"))?;
            Ok(passed.map_or(Offer::Taken, Offer::Passed))
        })
        .await
    }

    /// None only if the request was not taken, since its broker then tries another. Dropping this withdraws it.
    pub(super) async fn take_request(self: &Arc<Self>, peer: PeerId, parcels: Parcels) -> Option<Answer> {
        let (node, (_caller, left)) = (self.clone(), oneshot::channel::<()>());
        let open = move |node: &Arc<Self>| {
            let Opened { signer, label, content, is_sealed } = node.open(&parcels, peer)?;
            let Label::Request { uid, topic, timeout } = label else { return Err("it is no request".into()) };
            Ok((signer, (uid, topic, Duration::from_millis(timeout)), read_content(&content)?, is_sealed))
        };
        let opened = self
            .work(open)
            .await
            .inspect_err(|cause| tracing::debug!(%peer, "a request is declined: {cause}"));
        let (signer, (uid, topic, timeout), transit, is_sealed) = opened.ok()?;
        // A task of its own sees the write through, even if the caller leaves.
        let answering = tokio::spawn(async move {
            let (caller, timeout) = (signer.clone(), timeout.min(LONGEST_TIMEOUT));
            let enter = move |node: &Arc<Self>| {
                Ok(signed_by(&caller, |signer| {
                    node.broker.receive_request(signer, (&topic, &transit), timeout)
                }))
            };
            let answer = node.work(enter).await.ok()?.answer(async { _ = left.await }).await?;
            node.work(move |node| node.wrap(&Label::Reply(uid), &answer, is_sealed.then_some(signer)))
                .await
                .ok()
        });
        // With no parcel it says that the request may have been taken, and has no outcome.
        Some(Answer::Replied(answering.await.ok().flatten().unwrap_or(Parcels(Vec::new()))))
    }

    /// Runs work that blocks.
    async fn work<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        self.blocking(move |node| Ok(work(node))).await.unwrap_or_else(|error| Err(error.to_string()))
    }

    /// It is sealed if it has a `reader`.
    fn wrap(&self, label: &Label, content: &[u8], reader: Option<Arc<Member>>) -> Result<Parcels, String> {
        Ok(Parcels(vec![self.trust.sign(
            &to_json(label),
            content,
            reader.as_ref().map(std::slice::from_ref),
        )?]))
    }

    fn open(&self, Parcels(parcels): &Parcels, sender: PeerId) -> Result<Opened, String> {
        let [parcel] = &parcels[..] else { return Err("it gave no outcome".into()) };
        let signer = self.trust.verify(parcel)?;
        if signer.peer != sender {
            return Err("another broker signed it".into());
        }
        let label = serde_json::from_slice(parcel.label())
            .map_err(|error| format!("its label cannot be read: {error}"))?;
        let content = self.trust.open(parcel)?.ok_or("it is sealed for another broker")?;
        Ok(Opened { signer, label, content, is_sealed: parcel.is_sealed() })
    }
}

fn signed_by<T>(member: &Member, with: impl FnOnce(Signer<'_>) -> T) -> T {
    with(Signer { broker: &member.peer.to_string(), organisation: member.organisation.as_deref() })
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("all keys are strings")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_leave_some_calls_to_each_broker_free() {
        let (waiting, [one, other]) = (Waiting::default(), [(); 2].map(|()| PeerId::random()));
        let mut places = Vec::from_iter(std::iter::from_fn(|| waiting.place_at(one)));
        assert_eq!((places.len(), waiting.place_at(other).is_some()), (MOST_WAITING, true));
        places.pop();
        assert!(waiting.place_at(one).is_some());
    }
}

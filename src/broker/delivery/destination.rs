//! The kinds of place outside the broker that a subscription's `to` can name. The loop knows them only through this.

use std::sync::Arc;
use std::time::Duration;

use super::gateway::{Gateway, Messages};
use super::mesh::{self, Consignment};
use super::outbound::Outbound;
use super::peer;
use super::request::Request;
use super::rewriter::Rewriter;
use super::webhook::Webhook;
use crate::broker::notification::Notification;
use crate::broker::peers::Refusal;
use crate::broker::requests::Reply;
use crate::broker::{Broker, BrokerError, clock};
use crate::graph::fields::TRANSFORM;
use crate::pattern::{MESH_SCHEME, Subscription};
use crate::store::Timestamp;

/// It lets a request time out first, so that its caller hears of that and not of a failure.
const MARGIN: Duration = Duration::from_millis(100);

pub(super) enum Destination {
    Webhook(Webhook),
    /// A topic of another broker.
    Peer(Webhook),
    /// A stop on the way to another, or to a topic.
    Rewriter(Rewriter),
    /// The caller of a request, which takes no try. Each rule goes by a name of its own, as a server does.
    Reply(String),
    /// Its whole `to`, which ends in the range of brokers that its events are held for, if they are.
    Mesh(String),
    Gateway(Gateway),
}

/// A notification in the form that its destination takes.
pub(super) enum Parcel {
    Http(Request),
    /// One whose response is wanted.
    Question(Request, Listening),
    Mesh(Consignment),
    /// For a gateway. If a response is wanted, there is one.
    Messages(Messages, Option<Listening>),
}

impl Parcel {
    /// Whether its response is the reply to a request.
    pub(super) fn is_request(&self) -> bool {
        matches!(self, Self::Question(_, listening) | Self::Messages(_, Some(listening)) if listening.deadline.is_some())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Listening {
    pub(super) most_bytes: usize,
    /// That of the request which the response is to answer. There is then no second try.
    pub(super) deadline: Option<Timestamp>,
}

impl Listening {
    /// Holds an exchange with a server to the deadline, if there is one.
    pub(super) async fn bound(self, server: &str, exchange: impl Future<Output = Outcome>) -> Outcome {
        let Some(deadline) = self.deadline else { return exchange.await };
        let time = Duration::from_millis((deadline - clock::now()).max(0) as u64) + MARGIN;
        match tokio::time::timeout(time, exchange).await {
            Ok(Outcome::Retry { cause, .. }) => Outcome::Refused(cause),
            Ok(outcome) => outcome,
            Err(_) => Outcome::Refused(format!("{server}: no answer before the request timed out")),
        }
    }

    pub(super) fn too_much(self) -> Outcome {
        Outcome::Refused(format!(
            "the response is over the limit of {} bytes (`limits.event_bytes`)",
            self.most_bytes
        ))
    }
}

/// How one try ended. A cause is shown to the owner, so it holds no credential.
#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    Delivered,
    /// Delivered, and this came back.
    Responded(Reply),
    /// The event goes on with this payload.
    Rewritten(bytes::Bytes),
    /// The same event may get through later, after `wait` if the destination asked for that.
    Retry {
        cause: String,
        wait: Option<Duration>,
    },
    /// This event never will.
    Refused(String),
    /// The destination wants no more events.
    Gone(String),
}

/// How a try of one event or of several ended.
pub(super) struct Answer {
    pub(super) outcome: Outcome,
    /// The exceptions to [`Outcome::Delivered`].
    pub(super) refused: Vec<Refusal>,
}

impl From<Outcome> for Answer {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, refused: Vec::new() }
    }
}

impl Destination {
    pub(super) fn of(subscription: &Subscription, broker: &Broker) -> Result<Option<Self>, String> {
        if subscription.replies() {
            return Ok(Some(Self::Reply(format!("reply {}", subscription.id().unwrap_or_default()))));
        }
        let Some(url) = subscription.url() else { return Ok(None) };
        if url.starts_with(MESH_SCHEME) {
            return Ok(Some(Self::Mesh(url.to_owned())));
        }
        if subscription.gateway().is_some() {
            return Ok(Some(Self::Gateway(Gateway::new(subscription, broker))));
        }
        let webhook = Webhook::new(url, subscription)?;
        let is_peer = webhook.is_of_a_broker() && !subscription.names_format();
        Ok(Some(if is_peer { Self::Peer(webhook) } else { Self::Webhook(webhook) }))
    }

    pub(super) fn rewriter_of(subscription: &Subscription) -> Result<Option<Self>, String> {
        Ok(Rewriter::of(subscription)?.map(Self::Rewriter))
    }

    pub(super) fn takes_batches(&self) -> bool {
        match self {
            Self::Gateway(gateway) => gateway.takes_batches(),
            _ => matches!(self, Self::Peer(_) | Self::Mesh(_)),
        }
    }

    /// Whether each response is to be published.
    pub(super) fn has_reply_to(&self) -> bool {
        matches!(
            self,
            Self::Webhook(Webhook { has_reply_to: true, .. })
                | Self::Gateway(Gateway { has_reply_to: true, .. })
        )
    }

    /// What can be told when subscribing: a refusal, or perhaps a warning. It may block.
    pub(super) fn check(&self, outbound: &Outbound) -> Result<Option<String>, String> {
        let (key, webhook) = match self {
            Self::Webhook(webhook) | Self::Peer(webhook) => ("to", webhook),
            Self::Rewriter(rewriter) => (TRANSFORM, &rewriter.service),
            Self::Reply(_) | Self::Mesh(_) => return Ok(None),
            Self::Gateway(gateway) => {
                let checked = gateway.outlet.clone().and_then(|outlet| {
                    outlet.guarded_host().map_or(Ok(None), |host| outbound.check_host(host))
                });
                return checked.map_err(|refusal| format!("in `to`: {refusal}"));
            }
        };
        let warning =
            outbound.check_host(webhook.host()).map_err(|refusal| format!("in `{key}`: {refusal}"))?;
        Ok(warning.or_else(|| if let Self::Webhook(webhook) = self { webhook.mismatch() } else { None }))
    }

    /// The same for all destinations that one server's fault would take down.
    pub(super) fn server(&self) -> &str {
        match self {
            Self::Webhook(webhook) | Self::Peer(webhook) => webhook.origin(),
            Self::Rewriter(rewriter) => rewriter.service.origin(),
            Self::Reply(name) | Self::Mesh(name) => name,
            Self::Gateway(gateway) => gateway.server(),
        }
    }

    /// The part of a try that takes the CPU. It may block. There are `followers` only if it takes batches.
    pub(super) fn pack(
        &self,
        first: &Notification,
        followers: &[Notification],
        broker: &Arc<Broker>,
    ) -> Result<Parcel, BrokerError> {
        let all = std::iter::once(first).chain(followers);
        if let Self::Mesh(to) = self {
            return Ok(Parcel::Mesh(mesh::pack(&to[MESH_SCHEME.len()..], all, broker)));
        }
        if let Self::Gateway(gateway) = self {
            return Ok(Parcel::Messages(gateway.pack(all, broker), None));
        }
        // The first call reads files, which `send` must not.
        let _ = broker.delivery.outbound.client();
        Ok(Parcel::Http(match self {
            Self::Webhook(webhook) => webhook.pack(first, broker),
            Self::Rewriter(rewriter) => rewriter.pack(first),
            Self::Peer(_) => peer::pack(all, broker)?,
            Self::Reply(_) | Self::Mesh(_) | Self::Gateway(_) => unreachable!("none takes a request"),
        }))
    }

    /// It ends within the time-out, and may be dropped at any point.
    pub(super) async fn send(&self, parcel: Parcel, outbound: &Outbound) -> Answer {
        match (self, parcel) {
            (Self::Webhook(webhook), Parcel::Http(request)) => webhook.send(request, outbound).await.into(),
            (Self::Rewriter(rewriter), Parcel::Http(request)) => {
                rewriter.send(request, outbound).await.into()
            }
            (Self::Peer(webhook), Parcel::Http(request)) => peer::send(webhook, request, outbound).await,
            (Self::Webhook(webhook), Parcel::Question(request, listening)) => {
                webhook.ask(request, listening, outbound).await.into()
            }
            (_, Parcel::Mesh(consignment)) => mesh::send(consignment).await,
            (Self::Gateway(gateway), Parcel::Messages(messages, None)) => gateway.send(messages).await,
            (Self::Gateway(gateway), Parcel::Messages(messages, Some(listening))) => {
                gateway.ask(messages, listening).await.into()
            }
            (Self::Reply(_) | Self::Mesh(_) | Self::Gateway(_), _)
            | (_, Parcel::Question(..) | Parcel::Messages(..)) => {
                unreachable!("no such parcel is packed")
            }
        }
    }
}

//! What is known of a request that waits, and how it can end.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::seats::Place;
use super::shared::REQUEST;
use crate::broker::BrokerError;
use crate::broker::cluster::{MemberId, member_key};
use crate::rules::{CORRELATION_ID, correlation_id};
use crate::store::{Entry, Envelope, RevisionId, Space, Timestamp, Uid};

/// That of an event with these headers and this uid, and of what is made of it.
pub(in crate::broker) fn correlation_of(headers: &[(String, String)], uid: Uid) -> String {
    correlation_id(headers).map_or_else(|| uid.to_string(), str::to_owned)
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) uid: Uid,
    pub(super) topic: String,
    pub(super) requester: String,
    pub(super) correlation: String,
    pub(super) hops: u8,
    pub(super) deadline: Timestamp,
    pub(super) handler: Handler,
    pub(super) address: Option<Address>,
    /// Whether it can be sent again as a duplicate, for which its outcome is kept.
    pub(super) has_key: bool,
    /// In a cluster, the broker at which it was published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) home: Option<MemberId>,
    /// In a cluster, its listener's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) place: Option<Place>,
}

impl Request {
    pub(super) fn read(stored: &[u8]) -> Result<Self, BrokerError> {
        serde_json::from_slice(stored).map_err(|error| BrokerError::damaged("a waiting request", error))
    }

    /// Where it is stored. One that is not durable goes when its home leaves the cluster.
    pub(super) fn key(&self) -> (Space, Vec<u8>) {
        match self.home.filter(|_| !self.is_durable()) {
            Some(home) => (Space::Members, member_key(home, REQUEST, &self.uid.0)),
            None => (Space::Requests, self.uid.0.into()),
        }
    }

    pub(super) fn entry(&self) -> Entry {
        let (space, key) = self.key();
        Entry::set(space, key, serde_json::to_vec(self).expect("all keys are strings"))
    }

    pub(super) fn removal(&self) -> Entry {
        let (space, key) = self.key();
        Entry::remove(space, key)
    }

    /// Whether it outlasts its caller and its broker.
    pub(super) fn is_durable(&self) -> bool {
        self.has_key || self.address.is_some()
    }

    pub(super) fn timed_out(&self) -> Fault {
        let seconds = (self.deadline - self.uid.time()) as f64 / 1000.0;
        let handler = match self.handler {
            Handler::Stream { .. } => "listener",
            Handler::Webhook { .. } => "webhook",
            Handler::Flow => "flow",
            Handler::Mesh => "handler in the mesh",
        };
        let detail =
            format!("the request to {} timed out: its {handler} gave no reply in {seconds} s", self.topic);
        Fault::new(FaultKind::Timeout, detail)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Handler {
    Stream { revision: RevisionId, owner: String },
    Webhook { revision: RevisionId, journal: RevisionId },
    Flow,
    Mesh,
}

/// Where the reply goes if the caller does not wait for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Address {
    /// In its one spelling.
    Topic(String),
    Url(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(crate) content_type: Option<String>,
    pub(crate) headers: Vec<(String, String)>,
    /// It is stored after the JSON of the rest.
    #[serde(skip)]
    pub(crate) body: Vec<u8>,
}

impl Reply {
    /// For a caller in another system, who has no status to read.
    pub(crate) fn of_error(error: &BrokerError) -> Self {
        match error {
            BrokerError::Unanswered(fault) => fault.to_reply(),
            error => Fault::failed(error.to_string()).to_reply(),
        }
    }

    /// A handler cannot make its reply pass for another's.
    pub(in crate::broker) fn correlated_headers(&self, correlation: &str) -> Vec<(String, String)> {
        let own = self.headers.iter().filter(|(name, _)| !name.eq_ignore_ascii_case(CORRELATION_ID));
        own.cloned().chain([(CORRELATION_ID.to_owned(), correlation.to_owned())]).collect()
    }
}

/// Why a request has no reply.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Fault {
    pub(crate) kind: FaultKind,
    pub(super) detail: String,
    /// The request as its topic's filters left it, if it has no handler here and another broker of the mesh may take it.
    #[serde(skip)]
    #[cfg_attr(not(feature = "mesh"), allow(dead_code))]
    pub(crate) for_mesh: Option<Arc<Envelope>>,
}

impl Fault {
    pub(super) fn new(kind: FaultKind, detail: String) -> Self {
        Self { kind, detail, for_mesh: None }
    }

    pub(super) fn failed(detail: String) -> Self {
        Self::new(FaultKind::HandlerFailed, detail)
    }

    pub(super) fn overtaken() -> Self {
        let detail = "there is no handler for this request, and a newer version overtook the one it repeats";
        Self::new(FaultKind::NoHandler, detail.into())
    }

    pub(super) fn unread() -> Self {
        Self::failed(
            "the listener's stream ended before it got the request, which is safe to send again".into(),
        )
    }

    /// As it is sent to a reply address.
    pub(super) fn to_reply(&self) -> Reply {
        let (status, title) = self.kind.status();
        let problem = serde_json::json!({
            "type": self.kind.uri(), "title": title, "status": status, "detail": self.detail,
        });
        Reply {
            content_type: Some("application/problem+json".into()),
            headers: vec![("reply_error".into(), self.kind.name().into())],
            body: problem.to_string().into_bytes(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FaultKind {
    NoHandler,
    Timeout,
    HandlerFailed,
}

impl FaultKind {
    pub(super) const ALL: [Self; 3] = [Self::NoHandler, Self::Timeout, Self::HandlerFailed];

    /// The `type` of its problem.
    pub(crate) fn uri(self) -> &'static str {
        match self {
            Self::NoHandler => "urn:triplewire:problem:no-handler",
            Self::Timeout => "urn:triplewire:problem:timeout",
            Self::HandlerFailed => "urn:triplewire:problem:handler-failed",
        }
    }

    pub(super) fn name(self) -> &'static str {
        self.uri().rsplit(':').next().unwrap_or_default()
    }

    /// With its `title`.
    pub(crate) fn status(self) -> (u16, &'static str) {
        match self {
            Self::NoHandler => (503, "No handler"),
            Self::Timeout => (504, "Timeout"),
            Self::HandlerFailed => (502, "Handler failed"),
        }
    }
}

pub(super) type Outcome = Result<Arc<Reply>, Fault>;

/// An outcome that is kept: a line of JSON, and then the reply's body.
pub(super) fn encode_outcome(requester: &str, outcome: &Outcome) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(&(requester, outcome.as_deref())).expect("all keys are strings");
    bytes.push(b'\n');
    bytes.extend(outcome.iter().flat_map(|reply| &reply.body));
    bytes
}

pub(super) fn decode_outcome(request: Uid, bytes: &[u8]) -> Result<(String, Outcome), BrokerError> {
    let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
    let (requester, outcome): (String, Result<Reply, Fault>) =
        serde_json::from_slice(parts.next().unwrap_or_default())
            .map_err(|error| BrokerError::damaged(format_args!("the reply to {request}"), error))?;
    let body = parts.next().unwrap_or_default().to_vec();
    Ok((requester, outcome.map(|reply| Arc::new(Reply { body, ..reply }))))
}

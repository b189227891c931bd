//! An event as a store gives it back.

use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Matched, OntologyRevision, Position, RevisionId, Timestamp, Uid};
use crate::pattern::Label;

/// One version of an event, with all that is needed to rebuild its dataset whatever has changed since.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredEvent {
    pub(crate) position: Position,
    pub(crate) uid: Uid,
    pub(crate) id: String,
    pub(crate) envelope: Arc<Envelope>,
    pub(crate) body: Bytes,
    /// The asserted graph as the lifter froze it, which stands for the mapping's revision.
    pub(crate) graph: Bytes,
}

impl StoredEvent {
    /// The first event of its chain, which is itself unless the broker made it of another.
    pub(crate) fn root(&self) -> Uid {
        self.cause
            .as_ref()
            .map(|cause| cause.root)
            .filter(|root| *root != Cause::NO_EVENT)
            .unwrap_or(self.uid)
    }

    /// About how much memory it takes.
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.envelope.size() + self.id.len() + self.body.len() + self.graph.len()
    }
}

/// That the envelope is shared is the store's own affair.
impl Deref for StoredEvent {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.envelope
    }
}

/// What the events of one document usually have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub(crate) topic: String,
    pub(crate) time: Timestamp,
    pub(crate) expires: Option<Timestamp>,
    /// Who published it; none for an anonymous publisher.
    pub(crate) publisher: Option<String>,
    /// The broker where it was first published; none unless it came from another.
    pub(crate) origin: Option<String>,
    /// How many routes, rules and peers it has passed through.
    pub(crate) hops: u8,
    /// None unless the broker made it.
    #[serde(with = "super::wire::as_json")]
    pub(crate) cause: Option<Box<Cause>>,
    /// None unless a route of this broker brought it into its topic.
    #[serde(with = "super::wire::as_json")]
    pub(crate) via: Option<Box<Via>>,
    /// None unless it is a request that asked for a reply, and no copy of one.
    pub(crate) deadline: Option<Timestamp>,
    /// Its content stays in memory. Only its place and its matches are written, so that its loss is a gap.
    pub(crate) is_transient: bool,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) content_type: String,
    pub(crate) mapping: Option<String>,
    pub(crate) ontology: OntologyRevision,
}

impl Envelope {
    pub(super) fn size(&self) -> usize {
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        size_of::<Self>() + self.topic.len() + self.content_type.len() + headers
    }

    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    /// The event that it was made of, if there is one.
    pub(crate) fn cause_uid(&self) -> Option<Uid> {
        self.cause.as_ref().map(|cause| cause.uid).filter(|uid| *uid != Cause::NO_EVENT)
    }

    /// Whether it is an error report, or comes of one.
    pub(crate) fn follows_a_failure(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.report.is_some() || cause.is_of_a_report)
    }

    /// What it is an error report about, if it is one.
    pub(crate) fn report(&self) -> Option<&ReportSubject> {
        self.cause.as_ref()?.report.as_ref()
    }
}

/// The subscription that made an event, and the event that it made it from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cause {
    pub(crate) uid: Uid,
    /// The first event of the chain. No publisher can set it.
    #[serde(default = "no_event")]
    pub(crate) root: Uid,
    pub(crate) position: Position,
    pub(crate) journal: RevisionId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) report: Option<ReportSubject>,
    /// The journals that the chain has gone through, each with the first event that it had from it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) chain: Vec<(RevisionId, Position)>,
    /// Whether an earlier event of the chain is an error report.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_of_a_report: bool,
    /// The chain's part at other brokers of a mesh.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) trail: Option<Box<Trail>>,
}

/// What ends a loop of rules that runs through several brokers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trail {
    /// The first event of the chain, on another broker's word.
    pub(crate) root: Uid,
    /// Each stands for a store and a journal that the chain has gone through.
    pub(crate) rules: Vec<u64>,
}

impl Cause {
    /// In place of a uid, as in the report of a gap.
    pub(crate) const NO_EVENT: Uid = Uid([0; Uid::BYTES]);

    /// For what the subscription with this journal makes of an event.
    pub(crate) fn of(event: &StoredEvent, journal: RevisionId) -> Self {
        let mut chain = event.cause.as_ref().map_or_else(Vec::new, |cause| cause.chain.clone());
        // A draft has no position yet.
        if event.position > 0 && chain.iter().all(|(passed, _)| *passed != journal) {
            chain.push((journal, event.position));
        }
        let (root, position, is_of_a_report) = (event.root(), event.position, event.follows_a_failure());
        let trail = event.cause.as_ref().and_then(|cause| cause.trail.clone());
        Self { root, position, chain, is_of_a_report, trail, ..Self::outside(event.uid, journal) }
    }

    /// For what is made of no event in the log.
    pub(crate) fn outside(uid: Uid, journal: RevisionId) -> Self {
        Self {
            uid,
            root: uid,
            position: 0,
            journal,
            report: None,
            chain: Vec::new(),
            is_of_a_report: false,
            trail: None,
        }
    }
}

fn no_event() -> Uid {
    Cause::NO_EVENT
}

/// The route that made a copy of an event. The copy has the event's uid, id and body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Via {
    pub(crate) revision: RevisionId,
    /// The route's, which may be deleted before the copy is read.
    pub(crate) id: String,
    /// The topic that it came from.
    pub(crate) from: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<Box<Label>>,
}

/// Stands for a topic where its name would take too much room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TopicMark(pub(super) [u8; 8]);

impl TopicMark {
    pub(crate) fn of(topic: &str) -> Self {
        let digest = blake3::hash(topic.as_bytes());
        Self(std::array::from_fn(|at| digest.as_bytes()[at]))
    }
}

/// One time that a uid entered the log. It is remembered for as long as a sighting, though its event may be gone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Visit {
    pub(crate) position: Position,
    pub(crate) topic: TopicMark,
    /// Inverted if the event has an id of its own, so that it is no sighting of its uid as an id.
    pub(super) fingerprint: [u8; 32],
}

impl Visit {
    pub(crate) fn has_fingerprint(&self, fingerprint: [u8; 32]) -> bool {
        [fingerprint, fingerprint.map(|byte| !byte)].contains(&self.fingerprint)
    }
}

/// What decides who may read an error report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReportSubject {
    /// Of the subscription that failed.
    pub(crate) owner: String,
    /// Of the event that it failed on.
    pub(crate) topic: String,
}

/// What retention and replay need to know of an event.
pub(crate) struct Summary {
    pub(crate) position: Position,
    pub(crate) topic: Arc<str>,
    pub(crate) time: Timestamp,
    pub(crate) expires: Option<Timestamp>,
    pub(crate) is_report: bool,
    /// Whether it has `kn_expires`, which asks that it be kept for that long.
    pub(crate) sets_its_life: bool,
    /// Of its stored body and graph.
    pub(crate) bytes: u64,
    /// With the revisions to whose journals it was added later.
    pub(crate) matches: Matched,
}

impl Summary {
    /// Such a copy is for one revision alone, in any of its lanes.
    pub(crate) fn may_be_sent_again(&self) -> bool {
        let mut revisions = self.matches.iter().map(super::revision_of);
        revisions.next().is_some_and(|first| revisions.all(|other| other == first))
    }
}

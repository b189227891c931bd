//! What is written to a store, and what is read back.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Entry, Pack, Uid};

/// An event's place in the log. The first is 1.
pub(crate) type Position = u64;

/// The number of one revision of one subscription. No number is ever used twice.
pub(crate) type RevisionId = u64;

/// Set in a revision's number, it names that revision's candidates: the matches that the delivery loop
/// has yet to let into its journal, or pass over.
pub(crate) const CANDIDATE: RevisionId = 1 << 48;

/// The bits of a number that are not its revision's. With [`CANDIDATE`], the higher ones name a further
/// list of positions that the loop goes through with the candidates.
pub(crate) const LANES: RevisionId = 63 << 48;

/// No higher number is a match of a subscription's own pattern.
pub(crate) const LAST_MATCH: RevisionId = CANDIDATE | (CANDIDATE - 1);

pub(crate) fn revision_of(number: RevisionId) -> RevisionId {
    number & !LANES
}

/// The number for the events in the topic of a revision's slice, by its place among them.
pub(crate) fn member_lane(number: RevisionId, slice: usize) -> RevisionId {
    revision_of(number) | CANDIDATE | (slice as RevisionId + 1) << 49
}

/// The number for the candidates that a revision's pattern matched or failed on, and that were not let in.
pub(crate) fn withheld_lane(number: RevisionId) -> RevisionId {
    number | LANES
}

/// A digest of an ontology's snapshot, so that equal ontologies are stored once.
pub(crate) type OntologyRevision = i64;

/// Milliseconds since 1970, UTC.
pub(crate) type Timestamp = i64;

/// A set of revisions.
pub(crate) type MatchSet = roaring::RoaringTreemap;

/// The one kind of write: all of it becomes durable, or none. Its parts apply in the order of the
/// fields.
///
/// Its serde form, and that of its parts, is in the logs of clusters: the order of fields and variants is part of the format.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Snapshots of the ontologies that this record's events, or later ones, name.
    pub(crate) ontologies: Vec<(OntologyRevision, String)>,
    pub(crate) changes: Vec<Change>,
    /// Only the writer fills it, so it is not in a log.
    #[serde(skip)]
    pub(crate) events: Vec<Arc<Pack>>,
    /// Of the ids that publishers gave. An event whose id is its uid stands for its own sighting.
    pub(crate) sightings: Vec<Sighting>,
    pub(crate) failures: Vec<(RevisionId, Failure)>,
    /// By journal: all that is acknowledged.
    pub(crate) progress: Vec<(RevisionId, Progress)>,
    /// Journal entries for events that are in the log already: replayed ones, and candidates that
    /// were let in.
    pub(crate) additions: Vec<(RevisionId, Position)>,
    /// By journal: the position up to which its candidates are decided.
    pub(crate) decided: Vec<(RevisionId, Position)>,
    pub(crate) entries: Vec<Entry>,
    /// Topics that come to be with no event.
    pub(crate) topics: Vec<String>,
    pub(crate) discard: Option<Discard>,
}

impl Record {
    pub(crate) fn is_empty(&self) -> bool {
        self.events.is_empty() && self.sightings.is_empty() && self.failures.is_empty() && self.is_publish()
    }

    /// Whether it need not be synced: all that it holds is transient events, and what goes with them.
    pub(crate) fn is_transient(&self) -> bool {
        self.is_empty()
            || (self.is_publish()
                && !self.events.is_empty()
                && self.events.iter().all(|pack| pack.envelope.is_transient))
    }

    fn is_publish(&self) -> bool {
        self.ontologies.is_empty()
            && self.changes.is_empty()
            && self.progress.is_empty()
            && self.additions.is_empty()
            && self.decided.is_empty()
            && self.entries.is_empty()
            && self.topics.is_empty()
            && self.discard.is_none()
    }
}

/// What retention lets go.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Discard {
    /// In log order. Journals go on naming them until the floor passes, so readers see the gaps.
    pub(crate) events: Vec<Position>,
    /// No journal has an event left at or before this position.
    pub(crate) floor: Position,
    /// By journal: those of the events that it still owed.
    pub(crate) losses: Vec<(RevisionId, Progress)>,
    /// Sightings from before this time may be forgotten.
    pub(crate) sightings_before: Timestamp,
    /// So may entries that have expired by this time.
    pub(crate) now: Timestamp,
}

/// What tells a duplicate from a new version. It outlives the events that it names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sighting {
    pub(crate) topic: String,
    pub(crate) id: String,
    pub(crate) time: Timestamp,
    /// The versions that one publish gave this id, in order. The last is the current one.
    pub(crate) versions: Vec<Version>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) fingerprint: [u8; 32],
    pub(crate) uid: Uid,
}

/// Subscription ids are for each owner.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Name {
    /// Empty for the anonymous owner.
    pub(crate) owner: String,
    pub(crate) id: String,
}

/// A change to the subscriptions, which holds for every later event in the log. A journal has the
/// number of its subscription's first revision.
#[derive(Serialize, Deserialize)]
pub(crate) enum Change {
    /// `since` is the first event that is replayed to it, if any is.
    Create {
        name: Name,
        revision: NewRevision,
        since: Option<Position>,
    },
    Replace {
        journal: RevisionId,
        revision: NewRevision,
    },
    Delete {
        journal: RevisionId,
    },
}

impl Change {
    pub(crate) fn deleted(&self) -> Option<RevisionId> {
        if let Self::Delete { journal } = self { Some(*journal) } else { None }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NewRevision {
    pub(crate) id: RevisionId,
    pub(crate) definition: String,
    pub(crate) has_candidates: bool,
}

impl NewRevision {
    /// As [`Revision::number`].
    pub(crate) fn number(&self) -> RevisionId {
        if self.has_candidates { self.id | CANDIDATE } else { self.id }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub(crate) id: RevisionId,
    /// The positions of the events that were, or will be, matched against it.
    pub(crate) in_force: Range<Position>,
    /// The subscription as JSON.
    pub(crate) definition: String,
    /// Whether its matches are [candidates](CANDIDATE).
    pub(crate) has_candidates: bool,
}

impl Revision {
    /// Its number in the matcher and in match sets.
    pub(crate) fn number(&self) -> RevisionId {
        if self.has_candidates { self.id | CANDIDATE } else { self.id }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredSubscription {
    pub(crate) name: Name,
    pub(crate) journal: RevisionId,
    pub(crate) revision: Revision,
    pub(crate) acknowledged: Progress,
    /// No candidate up to this position is undecided.
    pub(crate) decided: Position,
    /// The entries that were discarded before they were acknowledged.
    pub(crate) lost: Progress,
    pub(crate) last_error: Option<Failure>,
}

/// Some entries of a journal. Neither field of a stored one ever goes back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// None of them is after this position.
    pub(crate) position: Position,
    pub(crate) count: u64,
}

/// An event that a subscription could not evaluate or deliver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) uid: Uid,
    pub(crate) time: Timestamp,
    pub(crate) detail: String,
}

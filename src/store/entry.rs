//! Keyed values, for all state that is neither an event nor a subscription.

use serde::{Deserialize, Serialize};

use super::{RevisionId, Timestamp};

/// A set of keys. A new one goes last, since a cluster's log has their places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Space {
    /// By path: a topic's settings. Setting one makes the topic.
    Topics,
    /// By name: a user, with its credentials and permissions.
    Users,
    /// By name: an ontology that was put while the broker ran.
    Ontologies,
    /// By name: the files of such a mapping.
    Mappings,
    /// By publisher and `Idempotency-Key`: the answer to a publish.
    Answers,
    /// By an event's position, big-endian, and whatever tells its holders apart: retention keeps that event.
    Pins,
    /// The broker's own notes, by name.
    Broker,
    /// By revision, big-endian: a route to a topic that goes through its journal for now.
    Queued,
    /// By a letter and a uid, or as an index: the documents that wait to be published.
    Timers,
    /// By journal and revision, big-endian: a change of slices that the delivery loop has yet to follow.
    Filling,
    /// By uid: a request that waits for its reply, and outlasts its caller.
    Requests,
    /// By a request's uid: its reply or its fault, for a caller who sends it again.
    Replies,
    /// By a letter and a topic: the tombstones of KnowNow routes, and the owners of dead journals.
    KnowNow,
    /// One subscription's state, which goes when the subscription does. A key's first byte says whose it is.
    Journal(RevisionId),
    /// By name: how far a view has got, and the roll of brokers.
    Cluster,
    /// By a broker's number, big-endian, and a letter: what lasts as long as that broker stays in its cluster.
    Members,
}

/// Sets a key, or removes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) space: Space,
    pub(crate) key: Vec<u8>,
    pub(crate) value: Option<Vec<u8>>,
    /// From this time on it is as if removed.
    pub(crate) expires: Option<Timestamp>,
}

impl Entry {
    pub(crate) fn set(space: Space, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self { space, key: key.into(), value: Some(value.into()), expires: None }
    }

    pub(crate) fn remove(space: Space, key: impl Into<Vec<u8>>) -> Self {
        Self { space, key: key.into(), value: None, expires: None }
    }

    pub(crate) fn until(self, expires: Timestamp) -> Self {
        Self { expires: Some(expires), ..self }
    }
}

/// A key that is set.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredEntry {
    pub(crate) key: Vec<u8>,
    pub(crate) value: Vec<u8>,
    pub(crate) expires: Option<Timestamp>,
}

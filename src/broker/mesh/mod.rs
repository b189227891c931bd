//! What a mesh needs of the broker. Its journals are subscriptions of the broker's own, which the delivery loop gives
//! to a [`Carrier`]: one for all that leaves, and one for each range of absent brokers that is owed something.

mod held;
mod interests;
mod signer;
mod trail;

use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use futures_util::future::BoxFuture;
#[cfg(feature = "mesh")]
pub(crate) use held::Holding;
pub(crate) use interests::Interests;
#[cfg(feature = "mesh")]
pub(crate) use interests::News;
use parking_lot::RwLock;
use serde_json::json;
pub(crate) use signer::Signer;
pub(super) use trail::cause_from;

use super::peers::Refusal;
use super::reports::is_under_errors;
use super::subscriptions::stored_pattern;
use super::{Broker, BrokerError, IfExists, clock};
use crate::graph::topic::{is_mailbox, is_metadata, normalize_destination, topic_matches};
use crate::pattern::{MESH_SCHEME, Subscription};
use crate::store::{Entry, Envelope, Name, Record, RevisionId, Space, StoredEvent};

/// Owns the mesh's journals. Nobody can sign in or act as it.
pub(super) const OWNER: &str = "@mesh";
/// The header that addresses an event to an organisation.
pub(crate) const TO: &str = "mesh-to";
/// The id of the journal of what leaves.
const OUT: &str = "mesh";

/// Takes a journal's events to the other brokers.
pub(crate) trait Carrier: Send + Sync {
    /// Once it succeeds, each event is with every broker that wants it, or is held for that broker, or is refused.
    /// An error is worth another try. It may be dropped at any point.
    fn carry(self: Arc<Self>, load: Load) -> BoxFuture<'static, Result<Vec<Refusal>, String>>;
}

pub(crate) enum Load {
    Published(Vec<Arc<StoredEvent>>),
    /// As they were [held](Broker::hold_for_ranges).
    Held {
        range: String,
        parcels: Vec<Bytes>,
    },
}

#[derive(Default)]
pub(super) struct Mesh {
    joined: OnceLock<Joined>,
    /// Read by whoever is about to put events in a range's journal, which is not deleted meanwhile.
    holding: RwLock<()>,
}

struct Joined {
    shares: Vec<String>,
    out: RevisionId,
    carrier: Weak<dyn Carrier>,
    interests: Interests,
}

impl Mesh {
    /// The number of the journal of what leaves.
    #[inline]
    pub(super) fn out(&self) -> Option<RevisionId> {
        self.joined.get().map(|joined| joined.out)
    }

    pub(super) fn carrier(&self) -> Option<Arc<dyn Carrier>> {
        self.joined.get()?.carrier.upgrade()
    }

    pub(super) fn interests(&self) -> Option<&Interests> {
        self.joined.get().map(|joined| &joined.interests)
    }
}

impl Broker {
    /// It comes before the first publish. `shares` are topic filters in their one spelling.
    pub(crate) fn join_mesh(
        self: &Arc<Self>,
        shares: Vec<String>,
        carrier: Weak<dyn Carrier>,
    ) -> Result<(), BrokerError> {
        let out = self.mesh_journal(OUT, "")?;
        let joined = Joined { shares, out, carrier, interests: Interests::default() };
        self.mesh
            .joined
            .set(joined)
            .map_err(|_| BrokerError::Conflict("the broker is in a mesh already".into()))
    }

    pub(crate) fn mesh_shares(&self) -> &[String] {
        self.mesh.joined.get().map_or(&[], |joined| &joined.shares)
    }

    /// Whether the topic's events may leave and enter. What is about one broker's own affairs never does.
    pub(crate) fn shares(&self, topic: &str) -> bool {
        self.mesh_shares().iter().any(|filter| topic_matches(filter, topic))
            && !(is_under_errors(topic) || is_mailbox(topic) || is_metadata(topic))
    }

    /// A request, or any event of a request topic, is for one handler, so it is not sent to all who match it.
    pub(super) fn leaves_for_mesh(&self, event: &Envelope) -> bool {
        self.shares(&event.topic)
            && event.report().is_none()
            && event.deadline.is_none()
            && !(self.topics.has_requests() && self.topics.is_for_requests(&event.topic))
    }

    /// Makes it if need be, and gives its number. No pattern puts events there.
    fn mesh_journal(self: &Arc<Self>, id: &str, range: &str) -> Result<RevisionId, BrokerError> {
        let name = Name { owner: OWNER.into(), id: id.into() };
        if let Some(found) = self.store.subscriptions(&[&name])?.pop().flatten() {
            return Ok(found.revision.id);
        }
        let keys =
            json!({"id": id, "sparql": "ASK { FILTER(false) }", "to": format!("{MESH_SCHEME}{range}")});
        let (keys, invalid) = (keys.to_string(), |error| BrokerError::Invalid(format!("{error}")));
        let subscription = Subscription::from_json(keys.as_bytes()).map_err(invalid)?;
        let prepared = self.prepare_checked(OWNER, subscription, &stored_pattern(0, &keys)?)?;
        match self.subscribe(OWNER, vec![prepared], IfExists::Refuse) {
            Ok(_) | Err(BrokerError::Conflict(_)) => Ok(self.subscription(&name)?.revision.id),
            Err(error) => Err(error),
        }
    }

    /// How many events have yet to leave.
    pub(crate) fn mesh_backlog(&self) -> Result<u64, BrokerError> {
        self.backlog(&self.subscription(&Name { owner: OWNER.into(), id: OUT.into() })?)
    }

    pub(crate) fn mesh_note(&self, name: &str) -> Result<Option<Vec<u8>>, BrokerError> {
        Ok(self.store.entry(Space::Broker, note_key(name).as_bytes(), clock::now())?)
    }

    /// It waits for the sync.
    pub(crate) fn set_mesh_note(&self, name: &str, note: Vec<u8>) -> Result<(), BrokerError> {
        let entries = vec![Entry::set(Space::Broker, note_key(name), note)];
        self.writer.submit(Record { entries, ..Record::default() }).wait()
    }
}

/// For a topic that another broker names.
pub(crate) fn check_topic(topic: &str) -> Result<(), BrokerError> {
    match normalize_destination(topic).is_ok_and(|normal| normal == topic) {
        true => Ok(()),
        false => Err(BrokerError::Invalid("its topic is none that a broker has".into())),
    }
}

/// What is made of an event is for the same organisations, unless it names its own.
pub(super) fn keep_addressees(
    of: &[(String, String)],
    mut headers: Vec<(String, String)>,
) -> Vec<(String, String)> {
    let is_address = |(name, _): &&(String, String)| name.eq_ignore_ascii_case(TO);
    if !headers.iter().any(|header| is_address(&header)) {
        headers.extend(of.iter().filter(is_address).cloned());
    }
    headers
}

fn note_key(name: &str) -> String {
    format!("mesh {name}")
}

/// Whether it is a parcel that waits for another broker, and so no event of this one's.
pub(super) fn is_held(event: &Envelope) -> bool {
    event.publisher.as_deref() == Some(OWNER)
}

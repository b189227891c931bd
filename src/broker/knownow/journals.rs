//! Which journals are alive: those that have a tunnel, or had one a moment ago.
//!
//! In a cluster each tunnel is an entry of its broker's, with its journal's topic, which all brokers follow.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use prometheus_client::metrics::gauge::Gauge;

use crate::broker::clock;
use crate::broker::cluster::split_member_key;
use crate::store::{RevisionId, Space, Store, StoreError, Timestamp};

/// The kind of a tunnel's entry.
pub(in crate::broker) const TUNNEL: u8 = b'k';

#[derive(Default)]
pub(in crate::broker) struct Journals {
    known: RwLock<Known>,
    pub(super) tunnels: Gauge,
}

#[derive(Default)]
struct Known {
    by_topic: HashMap<Arc<str>, Journal>,
    topics: HashMap<RevisionId, Arc<str>>,
    /// The owners of the other subscriptions to mailboxes.
    readers: BTreeMap<(Arc<str>, RevisionId), Arc<str>>,
    read_topics: HashMap<RevisionId, Arc<str>>,
    /// The topics of a cluster's tunnels, by their entries' keys.
    logged: HashMap<Box<[u8]>, Arc<str>>,
    logged_counts: LoggedCounts,
}

/// How many tunnels of a cluster's each topic has, if any.
type LoggedCounts = HashMap<Arc<str>, usize>;

struct Journal {
    /// Its subscription's.
    number: RevisionId,
    /// The same, unless that was replaced since.
    first: RevisionId,
    owner: Arc<str>,
    tunnels: usize,
    /// When it was made, or last lost a tunnel.
    since: Timestamp,
}

impl Journal {
    fn is_alive(&self, topic: &str, logged: &LoggedCounts, linger: Timestamp) -> bool {
        self.tunnels > 0 || logged.contains_key(topic) || clock::now() < self.since + linger
    }
}

impl Journals {
    pub(super) fn enrol(&self, number: RevisionId, topic: &Arc<str>, owner: &str) {
        let Known { by_topic, topics, .. } = &mut *self.known.write();
        let new = || Journal { number, first: number, owner: owner.into(), tunnels: 0, since: clock::now() };
        let journal = by_topic.entry(topic.clone()).or_insert_with(new);
        if *journal.owner == *owner {
            journal.number = number;
            topics.insert(number, topic.clone());
        }
    }

    pub(super) fn enrol_reader(&self, number: RevisionId, topic: &Arc<str>, owner: &str) {
        let mut known = self.known.write();
        known.readers.insert((topic.clone(), number), owner.into());
        known.read_topics.insert(number, topic.clone());
    }

    /// Those who read a mailbox with no tunnel.
    pub(super) fn readers(&self, topic: &str) -> Vec<Arc<str>> {
        let all = (Arc::<str>::from(topic), 0)..=(Arc::from(topic), RevisionId::MAX);
        self.known.read().readers.range(all).map(|(_, owner)| owner.clone()).collect()
    }

    pub(in crate::broker) fn strike(&self, number: RevisionId) {
        let Known { by_topic, topics, readers, read_topics, .. } = &mut *self.known.write();
        if let Some(topic) = read_topics.remove(&number) {
            readers.remove(&(topic, number));
        }
        if let Some(topic) = topics.remove(&number)
            && by_topic.get(&topic).is_some_and(|journal| journal.number == number)
        {
            by_topic.remove(&topic);
        }
    }

    pub(super) fn start_lingering(&self) {
        self.known.write().by_topic.values_mut().for_each(|journal| journal.since = clock::now());
    }

    pub(super) fn topic(&self, number: RevisionId) -> Option<Arc<str>> {
        self.known.read().topics.get(&number).cloned()
    }

    pub(in crate::broker) fn owner(&self, topic: &str) -> Option<Arc<str>> {
        self.known.read().by_topic.get(topic).map(|journal| journal.owner.clone())
    }

    /// It may be dead, and not yet deleted.
    pub(super) fn number(&self, topic: &str) -> Option<RevisionId> {
        self.known.read().by_topic.get(topic).map(|journal| journal.number)
    }

    pub(super) fn is_alive(&self, topic: &str, linger: Timestamp) -> bool {
        let Known { by_topic, logged_counts, .. } = &*self.known.read();
        by_topic.get(topic).is_some_and(|journal| journal.is_alive(topic, logged_counts, linger))
    }

    pub(super) fn dead(&self, linger: Timestamp) -> Vec<RevisionId> {
        let Known { by_topic, logged_counts, .. } = &*self.known.read();
        let dead = by_topic.iter().filter(|(topic, journal)| !journal.is_alive(topic, logged_counts, linger));
        dead.map(|(_, journal)| journal.number).collect()
    }

    /// Counts a tunnel in, if the journal is the owner's and, unless it `is_new`, alive.
    pub(super) fn attach(
        &self,
        topic: &str,
        owner: &str,
        linger: Timestamp,
        is_new: bool,
    ) -> Option<RevisionId> {
        let Known { by_topic, logged_counts, .. } = &mut *self.known.write();
        let journal = by_topic.get_mut(topic)?;
        (*journal.owner == *owner && (is_new || journal.is_alive(topic, logged_counts, linger))).then(|| {
            journal.tunnels += 1;
            self.tunnels.inc();
            journal.number
        })
    }

    pub(in crate::broker) fn load_tunnels(&self, view: &dyn Store) -> Result<(), StoreError> {
        for entry in view.entries(Space::Members, &[], usize::MAX, 0)? {
            if let Some((_, TUNNEL, _)) = split_member_key(&entry.key) {
                self.follow_tunnel(&entry.key, Some(&entry.value));
            }
        }
        Ok(())
    }

    /// For a tunnel's entry. If that has gone, it gives the journal's number, since the tunnel may not know yet.
    pub(in crate::broker) fn follow_tunnel(&self, key: &[u8], topic: Option<&[u8]>) -> Option<RevisionId> {
        let Known { by_topic, logged, logged_counts, .. } = &mut *self.known.write();
        if let Some(topic) = topic {
            let topic = Arc::<str>::from(String::from_utf8_lossy(topic));
            if logged.insert(key.into(), topic.clone()).is_none() {
                *logged_counts.entry(topic).or_default() += 1;
            }
            return None;
        }
        let topic = logged.remove(key)?;
        match logged_counts.get_mut(&topic) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(logged_counts.remove(&topic)),
        }
        let journal = by_topic.get_mut(&topic)?;
        journal.since = clock::now();
        Some(journal.number)
    }

    pub(super) fn is_logged(&self, key: &[u8]) -> bool {
        self.known.read().logged.contains_key(key)
    }

    /// `number` is what [`Journals::attach`] gave. A later journal of the same name is left alone.
    pub(super) fn detach(&self, topic: &str, number: RevisionId) {
        self.tunnels.dec();
        if let Some(journal) = self.known.write().by_topic.get_mut(topic).filter(|it| it.first <= number) {
            (journal.tunnels, journal.since) = (journal.tunnels.saturating_sub(1), clock::now());
        }
    }
}

//! The subscriptions whose slices have changed, until the delivery loop has brought their rows up to date.
//! Meanwhile retention keeps the events that the new slices may need.

use foldhash::HashMap;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::{BrokerError, clock};
use crate::graph::topic::topic_matches;
use crate::store::{Entry, RevisionId, Space, Store, Timestamp};

/// By journal.
#[derive(Default)]
pub(super) struct Fills(RwLock<HashMap<RevisionId, Fill>>);

#[derive(Serialize, Deserialize)]
pub(super) struct Fill {
    pub(super) journal: RevisionId,
    /// The latest.
    pub(super) revision: RevisionId,
    /// Those of its slices.
    pub(super) topics: Vec<String>,
    /// Retention waits no longer than this.
    pub(super) until: Timestamp,
}

impl Fill {
    /// With the revision, so that the end of one fill cannot undo the start of the next.
    fn key(&self) -> Vec<u8> {
        [self.journal.to_be_bytes(), self.revision.to_be_bytes()].concat()
    }
}

impl Fills {
    pub(super) fn load(&self, store: &dyn Store) -> Result<(), BrokerError> {
        for entry in store.entries(Space::Filling, &[], usize::MAX, clock::now())? {
            self.follow(&Entry::set(Space::Filling, entry.key, entry.value))?;
        }
        Ok(())
    }

    pub(super) fn follow(&self, Entry { key, value, .. }: &Entry) -> Result<(), BrokerError> {
        match (value, key.as_chunks().0) {
            (Some(value), _) => self.start(
                serde_json::from_slice(value)
                    .map_err(|error| BrokerError::damaged("a change of slices", error))?,
            ),
            (None, &[journal, revision]) => {
                self.end(RevisionId::from_be_bytes(journal), RevisionId::from_be_bytes(revision))
            }
            (None, _) => {}
        }
        Ok(())
    }

    /// What is to be written with the revision.
    pub(super) fn starting(&self, fill: &Fill) -> impl Iterator<Item = Entry> + use<> {
        let new = Entry::set(Space::Filling, fill.key(), serde_json::json!(fill).to_string());
        self.ending(fill.journal, RevisionId::MAX).into_iter().chain([new])
    }

    pub(super) fn start(&self, fill: Fill) {
        self.0.write().insert(fill.journal, fill);
    }

    /// What ends a journal's fill, unless that is for a revision after this one.
    pub(super) fn ending(&self, journal: RevisionId, revision: RevisionId) -> Option<Entry> {
        let fills = self.0.read();
        let fill = fills.get(&journal).filter(|fill| fill.revision <= revision)?;
        Some(Entry::remove(Space::Filling, fill.key()))
    }

    /// Once that is written.
    pub(super) fn end(&self, journal: RevisionId, revision: RevisionId) {
        let mut fills = self.0.write();
        if fills.get(&journal).is_some_and(|fill| fill.revision <= revision) {
            fills.remove(&journal);
        }
    }

    pub(super) fn has(&self, journal: RevisionId) -> bool {
        self.0.read().contains_key(&journal)
    }

    pub(super) fn journals(&self) -> Vec<RevisionId> {
        self.0.read().keys().copied().collect()
    }

    pub(super) fn await_topic(&self, topic: &str, now: Timestamp) -> bool {
        let covers = |fill: &Fill| fill.topics.iter().any(|filter| topic_matches(filter, topic));
        self.0.read().values().any(|fill| fill.until > now && covers(fill))
    }
}

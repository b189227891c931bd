//! Which metadata topics are read. Nothing is published to the others.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};

use crate::graph::topic::{SUBTOPICS, child, is_metadata};
use crate::store::{Record, RevisionId, Space, Store, StoreError};

#[derive(Default)]
pub(in crate::broker) struct Audience {
    readers: RwLock<Readers>,
    /// Spares a commit the lock.
    is_there: AtomicBool,
    /// New topics whose parents' `kn_subtopics` are read, until they have been announced.
    fresh: Mutex<BTreeSet<String>>,
}

#[derive(Default)]
struct Readers {
    counts: HashMap<Arc<str>, usize>,
    topics: HashMap<RevisionId, Arc<str>>,
}

impl Audience {
    pub(super) fn enrol(&self, number: RevisionId, topic: &Arc<str>) {
        let Readers { counts, topics } = &mut *self.readers.write();
        *counts.entry(topic.clone()).or_default() += 1;
        topics.insert(number, topic.clone());
        self.is_there.store(true, Ordering::SeqCst);
    }

    pub(in crate::broker) fn strike(&self, number: RevisionId) {
        let Readers { counts, topics } = &mut *self.readers.write();
        let Some(topic) = topics.remove(&number) else { return };
        match counts.get_mut(&topic) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&topic)),
        }
        self.is_there.store(!counts.is_empty(), Ordering::SeqCst);
    }

    pub(in crate::broker) fn is_there(&self) -> bool {
        self.is_there.load(Ordering::SeqCst)
    }

    pub(super) fn reads(&self, topic: &str) -> bool {
        self.readers.read().counts.contains_key(topic)
    }

    /// For the writer, before it appends the records: the topics that they make and that someone waits for.
    pub(in crate::broker) fn fresh_topics(
        &self,
        store: &dyn Store,
        records: &[Record],
    ) -> Result<Vec<String>, StoreError> {
        let (mut fresh, mut seen) = (Vec::new(), HashSet::default());
        for record in records.iter().filter(|_| self.is_there()) {
            let published = record.events.iter().map(|pack| pack.envelope.topic.as_str());
            let configured = record.entries.iter().filter(|entry| entry.space == Space::Topics);
            let named = published
                .filter(|topic| !is_metadata(topic))
                .chain(configured.filter_map(|entry| str::from_utf8(&entry.key).ok()))
                .chain(record.topics.iter().map(String::as_str));
            for mut topic in named {
                while let Some((parent, last)) = topic.rsplit_once('/').filter(|_| seen.insert(topic)) {
                    let is_listed = !matches!(last, "" | SUBTOPICS);
                    if is_listed && self.reads(&child(parent, SUBTOPICS)) && !store.has_topic(topic)? {
                        fresh.push(topic.to_owned());
                    }
                    topic = parent;
                }
            }
        }
        Ok(fresh)
    }

    pub(in crate::broker) fn note(&self, fresh: Vec<String>) {
        if !fresh.is_empty() {
            self.fresh.lock().extend(fresh);
        }
    }

    pub(super) fn has_fresh(&self) -> bool {
        !self.fresh.lock().is_empty()
    }

    pub(super) fn fresh(&self) -> BTreeSet<String> {
        self.fresh.lock().clone()
    }

    pub(in crate::broker) fn forget(&self, announced: &BTreeSet<String>) {
        self.fresh.lock().retain(|topic| !announced.contains(topic));
    }
}

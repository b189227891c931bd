//! The routes in force, and which of them are queued.
//!
//! A route is queued while it is paused, or its journal may hold older events, which new ones must not overtake.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::broker::filters::{Sieve, TopicFilters};
use crate::broker::{BrokerError, clock};
use crate::pattern::Route;
use crate::store::{Entry, MatchSet, Matched, RevisionId, Space, Store};

pub(super) struct Enrolled {
    pub(super) route: Arc<Route>,
    pub(super) owner: Arc<str>,
    /// The copies that it has made within publishes.
    pub(super) copies: AtomicU64,
    /// Likewise the events that filters kept from it.
    pub(super) denied: AtomicU64,
    pub(super) sieve: Option<Arc<Sieve>>,
}

#[derive(Default)]
pub(in crate::broker) struct Routes {
    known: RwLock<Known>,
    /// Spares a publish the lock.
    has_any: AtomicBool,
    /// In a cluster, only the entries of the log say which are queued.
    pub(in crate::broker) follows_log: bool,
}

#[derive(Default)]
struct Known {
    all: HashMap<RevisionId, Arc<Enrolled>>,
    queued: MatchSet,
}

/// What makes a restart find the route queued, or no longer.
pub(in crate::broker) fn queued_entry(revision: RevisionId, is_queued: bool) -> Entry {
    let key = revision.to_be_bytes();
    if is_queued { Entry::set(Space::Queued, key, []) } else { Entry::remove(Space::Queued, key) }
}

impl Routes {
    pub(in crate::broker) fn load_queued(&self, store: &dyn Store) -> Result<(), BrokerError> {
        for entry in store.entries(Space::Queued, &[], usize::MAX, clock::now())? {
            self.follow(&entry.key, true)?;
        }
        Ok(())
    }

    /// For an entry of [`queued_entry`]'s.
    pub(in crate::broker) fn follow(&self, key: &[u8], is_queued: bool) -> Result<(), BrokerError> {
        let key = key.try_into().map_err(|error| BrokerError::damaged("a queued route", error))?;
        self.note_queued(RevisionId::from_be_bytes(key), is_queued);
        Ok(())
    }

    pub(in crate::broker) fn enrol(&self, revision: RevisionId, route: Arc<Route>, owner: Arc<str>) {
        let mut known = self.known.write();
        let (sieve, [copies, denied]) = (route.filters.clone().map(Sieve::new), [0, 0].map(AtomicU64::new));
        known.all.insert(revision, Arc::new(Enrolled { route, owner, copies, denied, sieve }));
        self.has_any.store(true, Ordering::SeqCst);
    }

    pub(in crate::broker) fn strike(&self, revision: RevisionId) {
        let mut known = self.known.write();
        known.all.remove(&revision);
        known.queued.remove(revision);
        self.has_any.store(!known.all.is_empty(), Ordering::SeqCst);
    }

    /// For whoever writes the entry.
    pub(in crate::broker) fn set_queued(&self, revision: RevisionId, is_queued: bool) {
        if !self.follows_log {
            self.note_queued(revision, is_queued);
        }
    }

    pub(super) fn get(&self, revision: RevisionId) -> Option<Arc<Enrolled>> {
        self.known.read().all.get(&revision).cloned()
    }

    pub(in crate::broker) fn note_queued(&self, revision: RevisionId, is_queued: bool) {
        let queued = &mut self.known.write().queued;
        if is_queued {
            queued.insert(revision)
        } else {
            queued.remove(revision)
        };
    }

    pub(in crate::broker) fn has(&self, revision: RevisionId) -> bool {
        self.known.read().all.contains_key(&revision)
    }

    pub(in crate::broker) fn is_queued(&self, revision: RevisionId) -> bool {
        self.known.read().queued.contains(revision)
    }

    pub(in crate::broker) fn is_direct(&self, revision: RevisionId, filters: &TopicFilters) -> bool {
        let Known { all, queued } = &*self.known.read();
        all.get(&revision).is_some_and(|it| !queued.contains(revision) && !filters.detain(&it.route))
    }

    pub(in crate::broker) fn select(&self, test: impl Fn(&Route) -> bool) -> Vec<RevisionId> {
        self.known
            .read()
            .all
            .iter()
            .filter(|(_, it)| test(&it.route))
            .map(|(revision, _)| *revision)
            .collect()
    }

    /// For a broker that has read its cluster's log, in which there are copies from before it started.
    pub(in crate::broker) fn forget_counts(&self) {
        for route in self.known.read().all.values() {
            [&route.copies, &route.denied].into_iter().for_each(|count| count.store(0, Ordering::Relaxed));
        }
    }

    /// Its copies and its denied events, since the broker started.
    pub(in crate::broker) fn counts(&self, revision: RevisionId) -> [u64; 2] {
        let counts = |it: &Arc<Enrolled>| [&it.copies, &it.denied].map(|count| count.load(Ordering::Relaxed));
        self.known.read().all.get(&revision).map_or([0, 0], counts)
    }

    /// The matches that are routes, are not queued, and that `is_new`.
    pub(super) fn direct(
        &self,
        matches: &Matched,
        is_new: impl Fn(RevisionId) -> bool,
    ) -> Vec<(RevisionId, Arc<Enrolled>)> {
        if matches.is_empty() || !self.has_any.load(Ordering::SeqCst) {
            return Vec::new();
        }
        let Known { all, queued } = &*self.known.read();
        let routes = matches.iter().filter_map(|number| Some((number, all.get(&number)?)));
        let direct = routes.filter(|&(number, _)| is_new(number) && !queued.contains(number));
        direct.map(|(number, route)| (number, route.clone())).collect()
    }
}

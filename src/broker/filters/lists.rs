//! Which filters are in force in each topic, and which topics lead to a transform.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;

use super::Sieve;
use crate::graph::topic::lineage;
use crate::pattern::Route;

/// It changes only while the gate is shut, or by a cluster's follower.
#[derive(Default)]
pub(in crate::broker) struct TopicFilters {
    lists: RwLock<Arc<Lists>>,
    /// Spares a publish the lock.
    has_any: AtomicBool,
}

impl TopicFilters {
    pub(in crate::broker) fn new(sieves: HashMap<String, Arc<Sieve>>) -> Self {
        let filters = Self::default();
        filters.replace(Lists::new(sieves));
        filters
    }

    /// None if no topic has filters.
    pub(in crate::broker) fn lists(&self) -> Option<Arc<Lists>> {
        self.has_any.load(Ordering::SeqCst).then(|| self.lists.read().clone())
    }

    pub(in crate::broker) fn bind(&self, topic: &str) -> bool {
        self.lists().is_some_and(|lists| lists.of(topic).is_some())
    }

    pub(in crate::broker) fn detain(&self, route: &Route) -> bool {
        self.lists().is_some_and(|lists| lists.detain(route))
    }

    pub(in crate::broker) fn set(&self, topic: &str, sieve: Option<Arc<Sieve>>) {
        self.replace(self.lists().unwrap_or_default().with(topic, sieve));
    }

    pub(super) fn replace(&self, lists: Lists) {
        let has_any = !lists.sieves.is_empty();
        *self.lists.write() = Arc::new(lists);
        self.has_any.store(has_any, Ordering::SeqCst);
    }
}

#[derive(Default)]
pub(in crate::broker) struct Lists {
    /// By the topic that sets them.
    sieves: HashMap<String, Arc<Sieve>>,
    /// Those topics whose filters transform, or reroute to where others may.
    transforming: HashSet<String>,
}

impl Lists {
    fn new(sieves: HashMap<String, Arc<Sieve>>) -> Self {
        let mut lists = Self { sieves, transforming: HashSet::default() };
        loop {
            let transforms = |Sieve { filters, .. }: &Sieve| {
                filters.has_transform() || filters.targets().any(|to| lists.may_transform(to))
            };
            let others = lists.sieves.iter().filter(|(topic, _)| !lists.transforming.contains(*topic));
            let found: Vec<_> =
                others.filter(|(_, it)| transforms(it)).map(|(topic, _)| topic.clone()).collect();
            if found.is_empty() {
                return lists;
            }
            lists.transforming.extend(found);
        }
    }

    pub(super) fn with(&self, topic: &str, sieve: Option<Arc<Sieve>>) -> Self {
        let mut sieves = self.sieves.clone();
        match sieve {
            Some(sieve) => sieves.insert(topic.to_owned(), sieve),
            None => sieves.remove(topic),
        };
        Self::new(sieves)
    }

    /// A topic's own, else its nearest ancestor's.
    pub(in crate::broker) fn of(&self, topic: &str) -> Option<&Sieve> {
        let sieve = lineage(topic).find_map(|path| self.sieves.get(path))?;
        (!sieve.filters.all().is_empty()).then_some(&**sieve)
    }

    /// The topics whose own filters transform or reroute.
    pub(in crate::broker) fn changing(&self) -> impl Iterator<Item = &str> {
        let changes =
            |Sieve { filters, .. }: &Sieve| filters.has_transform() || filters.targets().next().is_some();
        self.sieves.iter().filter(move |(_, sieve)| changes(sieve)).map(|(topic, _)| topic.as_str())
    }

    pub(super) fn has_transforms(&self) -> bool {
        !self.transforming.is_empty()
    }

    /// Whether any event of the route could meet a transform. Then all go by its journal, and so keep their order.
    pub(super) fn detain(&self, route: &Route) -> bool {
        let rerouted = route.filters.iter().flat_map(|filters| filters.targets());
        self.has_transforms() && std::iter::once(&*route.to).chain(rerouted).any(|to| self.may_transform(to))
    }

    fn may_transform(&self, topic: &str) -> bool {
        let setter = lineage(topic).find(|path| self.sieves.contains_key(*path));
        setter.is_some_and(|setter| self.transforming.contains(setter))
    }
}

//! The subscriptions that have a `to`, by the topic or filter that they lead out of.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use serde::Serialize;

use crate::broker::access::{ANONYMOUS, Action};
use crate::broker::subscriptions::stored_subscription;
use crate::broker::{Broker, BrokerError};
use crate::graph::topic::topic_matches;
use crate::store::{CANDIDATE, RevisionId, StoredSubscription};

#[derive(Default)]
pub(in crate::broker) struct Sources(RwLock<Both>);

#[derive(Default)]
struct Both {
    by_source: BTreeSet<(Arc<str>, RevisionId)>,
    by_number: HashMap<RevisionId, Arc<str>>,
}

impl Sources {
    pub(in crate::broker) fn enrol(&self, number: RevisionId, source: Arc<str>) {
        let Both { by_source, by_number } = &mut *self.0.write();
        by_source.insert((source.clone(), number));
        by_number.insert(number, source);
    }

    pub(in crate::broker) fn strike(&self, number: RevisionId) {
        let Both { by_source, by_number } = &mut *self.0.write();
        by_number.remove(&number).map(|source| by_source.remove(&(source, number)));
    }

    pub(in crate::broker) fn of(&self, number: RevisionId) -> Option<Arc<str>> {
        self.0.read().by_number.get(&number).cloned()
    }

    pub(in crate::broker) fn has(&self, source: &str) -> bool {
        let first = (Arc::from(source), 0);
        self.0.read().by_source.range(first..).next().is_some_and(|(found, _)| **found == *source)
    }

    /// Those whose filter covers the topic.
    pub(in crate::broker) fn covering(&self, topic: &str) -> Vec<RevisionId> {
        let all = &self.0.read().by_source;
        all.iter().filter(|(filter, _)| topic_matches(filter, topic)).map(|(_, number)| *number).collect()
    }

    fn numbers(&self, source: &str) -> Vec<RevisionId> {
        let source = Arc::<str>::from(source);
        let all = (source.clone(), 0)..=(source, RevisionId::MAX);
        self.0.read().by_source.range(all).map(|(_, number)| *number).collect()
    }
}

/// A route, as its topic's description lists it.
#[derive(Serialize)]
pub(in crate::broker) struct Listed {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    to: String,
}

impl Broker {
    /// Those whose `topic` is just this one, in the order in which they were last changed.
    pub(in crate::broker) fn routes_out_of(
        &self,
        topic: &str,
    ) -> impl Iterator<Item = Result<StoredSubscription, BrokerError>> {
        let numbers = self.roster.sources.numbers(topic).into_iter();
        numbers.filter_map(|number| {
            self.store.subscription_of(number & !CANDIDATE).map_err(Into::into).transpose()
        })
    }

    /// A user's own, or all for whoever administers the topic.
    pub(in crate::broker) fn list_routes(
        &self,
        user: &str,
        topic: &str,
        limit: usize,
    ) -> Result<Vec<Listed>, BrokerError> {
        let sees_all = self.access.may(user, Action::Administer, topic);
        let is_shown = |found: &Result<StoredSubscription, _>| {
            sees_all || found.as_ref().map_or(true, |route| route.name.owner == user)
        };
        let list = |found: Result<StoredSubscription, BrokerError>| {
            let StoredSubscription { name, revision, .. } = found?;
            let to = stored_subscription(&revision)?.to().unwrap_or_default().to_owned();
            Ok(Listed { id: name.id, owner: Some(name.owner).filter(|owner| owner != ANONYMOUS), to })
        };
        self.routes_out_of(topic).filter(is_shown).take(limit).map(list).collect()
    }
}

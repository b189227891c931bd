//! What this broker wants from the mesh, and word of its changing.

use std::sync::Arc;

use parking_lot::Mutex;

use super::OWNER;
use crate::broker::subscriptions::stored_pattern;
use crate::broker::{Broker, BrokerError};
use crate::matcher::{Summarizer, Summary};
use crate::pattern::{Pattern, Subscription};

/// Beyond this, to read all subscriptions again costs little more.
const MOST_ADDED_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(crate) struct Interests(Mutex<News>);

/// What has changed since it was last taken. Each change is noted once it is in force.
#[derive(Default)]
pub(crate) struct News {
    /// The definitions of new subscriptions and streams.
    pub(crate) added: Vec<String>,
    added_bytes: usize,
    /// More may be wanted than `added` tells.
    pub(crate) is_outgrown: bool,
    pub(crate) has_shrunk: bool,
    /// The settings of a topic have changed.
    pub(crate) has_topics: bool,
}

impl Interests {
    pub(in crate::broker) fn add(&self, definitions: impl IntoIterator<Item = String>) {
        let news = &mut *self.0.lock();
        for definition in definitions {
            news.added_bytes += definition.len();
            news.added.push(definition);
            if news.added_bytes > MOST_ADDED_BYTES {
                (news.added, news.added_bytes, news.is_outgrown) = (Vec::new(), 0, true);
                return;
            }
        }
    }

    pub(in crate::broker) fn outgrow(&self) {
        self.0.lock().is_outgrown = true;
    }

    pub(in crate::broker) fn shrink(&self) {
        self.0.lock().has_shrunk = true;
    }

    pub(in crate::broker) fn note_topics(&self) {
        self.0.lock().has_topics = true;
    }
}

impl Broker {
    pub(crate) fn take_mesh_news(&self) -> News {
        self.mesh.interests().map(|interests| std::mem::take(&mut *interests.0.lock())).unwrap_or_default()
    }

    /// With live streams.
    pub(crate) fn subscription_count(&self) -> usize {
        self.roster.total()
    }

    fn summarizer(&self) -> Summarizer {
        Summarizer::new(Arc::clone(self.knowledge.index().matcher.ontology()), self.mesh_shares())
    }

    pub(crate) fn summarize(&self, definitions: &[String]) -> Result<Summary, BrokerError> {
        let mut summarizer = self.summarizer();
        for definition in definitions {
            add(&mut summarizer, &stored_pattern(0, definition)?);
        }
        Ok(summarizer.finish())
    }

    /// It reads every subscription.
    pub(crate) fn summarize_all(&self) -> Result<Summary, BrokerError> {
        let (mut summarizer, mut failure) = (self.summarizer(), None);
        // In this order, one that ends its replay meanwhile is in one or the other.
        let listeners = self.listeners.lock().clone();
        listeners.values().for_each(|pattern| add(&mut summarizer, pattern));
        self.store.revisions_in_force(&mut |number, owner, definition| {
            if owner != OWNER {
                match stored_pattern(number, definition) {
                    Ok(pattern) => add(&mut summarizer, &pattern),
                    Err(error) => failure = Some(error),
                }
            }
        })?;
        failure.map_or_else(|| Ok(summarizer.finish()), Err)
    }

    /// The definitions that want all events of the topics whose filters transform or reroute. What becomes of
    /// those cannot be told from afar.
    pub(crate) fn filtered_interests(&self) -> Vec<String> {
        let lists = self.topics.filters.lists();
        let topics = lists.iter().flat_map(|lists| lists.changing());
        topics.map(|topic| Subscription::topic(below(topic)).to_json()).collect()
    }

    pub(crate) fn is_request_topic(&self, topic: &str) -> bool {
        self.topics.is_for_requests(topic)
    }

    /// The filters that cover its request topics.
    pub(crate) fn request_filters(&self) -> Vec<String> {
        self.topics.set_for_requests().iter().map(|topic| below(topic)).collect()
    }
}

fn below(topic: &str) -> String {
    crate::graph::topic::child(topic, "#")
}

fn add(summarizer: &mut Summarizer, pattern: &Pattern) {
    summarizer.add(&pattern.trigger());
    pattern.slices().iter().for_each(|slicing| summarizer.add(&slicing.members()));
}

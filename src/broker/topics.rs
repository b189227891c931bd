//! The settings of topics. One that a topic does not set comes from its nearest ancestor that does.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::{Broker, BrokerError, Settings, clock};
use crate::store::{Space, Store, Summary, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TopicSettings {
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retention: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) durability: Option<Durability>,
    /// The mapping for documents whose publisher names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) mapping: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Durability {
    Persistent,
    Transient,
}

pub(super) struct Topics(RwLock<HashMap<String, TopicSettings>>);

impl Topics {
    pub(super) fn load(store: &dyn Store) -> Result<Self, BrokerError> {
        let read = store.entries(Space::Topics, &[], usize::MAX, clock::now())?.into_iter().map(|entry| {
            let topic = String::from_utf8_lossy(&entry.key).into_owned();
            match serde_json::from_slice(&entry.value) {
                Ok(settings) => Ok((topic, settings)),
                Err(error) => Err(BrokerError::damaged(format_args!("the settings of {topic}"), error)),
            }
        });
        Ok(Self(RwLock::new(read.collect::<Result<_, _>>()?)))
    }

    /// With what it takes from its ancestors.
    pub(super) fn settings(&self, topic: &str) -> TopicSettings {
        let (set, mut found) = (self.0.read(), TopicSettings::default());
        if set.is_empty() {
            return found;
        }
        let ancestors = topic.rmatch_indices('/').map(|(at, _)| &topic[..at.max(1)]);
        for settings in std::iter::once(topic).chain(ancestors).filter_map(|path| set.get(path)) {
            found.retention = found.retention.or(settings.retention);
            found.durability = found.durability.or(settings.durability);
            found.mapping = found.mapping.or_else(|| settings.mapping.clone());
        }
        found
    }
}

impl Broker {
    /// When an event that no journal owes may go. Error reports stand for undelivered events, so by
    /// default they stay as long as those would have.
    pub(super) fn retained_until(&self, event: &Summary) -> Timestamp {
        let Settings { retention, journal_limit, .. } = self.settings;
        let default = if event.is_report { journal_limit.max(retention) } else { retention };
        let retention = self.topics.settings(&event.topic).retention.map_or(default, Duration::from_secs);
        event.time.saturating_add(clock::millis(retention)).min(event.expires.unwrap_or(Timestamp::MAX))
    }
}

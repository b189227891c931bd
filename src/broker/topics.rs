//! The tree of topics, and their settings. One that a topic does not set comes from its nearest
//! ancestor that does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::access::{ANONYMOUS, Action};
use super::filters::{Sieve, TopicFilters};
use super::invalid::InvalidTo;
use super::mesh::Interests;
use super::reports::is_under_errors;
use super::routes::Listed;
use super::{Broker, BrokerError, Settings, clock};
use crate::graph::topic::{lineage, normalize_destination};
use crate::pattern::PatternLimits;
use crate::pattern::filter::FilterList;
use crate::store::{Entry, Envelope, Record, Space, Store, Summary, Timestamp};

/// How many subtopics are read at a time, of which the caller may see none.
const SUBTOPICS_READ: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TopicSettings {
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retention: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline)]
    pub(crate) durability: Option<Durability>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline)]
    pub(crate) kind: Option<Kind>,
    /// The mapping for documents whose publisher names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) mapping: Option<String>,
    /// The topic for reports on documents that cannot be lifted; or true for `/errors`, or false.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<serde_json::Value>)]
    pub(crate) invalid: Option<InvalidTo>,
    /// Each has pattern keys and an `action`: `allow`, `deny`, `reroute` or `transform`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Object>>)]
    pub(crate) filters: Option<FilterList>,
}

impl TopicSettings {
    pub(super) fn is_transient(&self) -> bool {
        self.durability == Some(Durability::Transient)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Durability {
    Persistent,
    Transient,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Broadcast,
    Request,
}

#[derive(Serialize)]
pub(crate) struct Description {
    topic: String,
    /// Those in force. None for a caller who may only pass through, to a topic below.
    settings: Option<TopicSettings>,
    own_settings: Option<TopicSettings>,
    /// The first of those that lead out of it.
    routes: Vec<Listed>,
    subtopics: Vec<String>,
    next: Option<String>,
    /// About the filters in force.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

pub(super) struct Topics {
    own: RwLock<HashMap<String, TopicSettings>>,
    /// Whether any has been of the kind `request`. Until then, matching need not ask for a kind.
    has_requests: AtomicBool,
    pub(super) filters: TopicFilters,
    /// Held by a change until memory agrees with the store again.
    turn: Mutex<()>,
    /// The shortest that any retention was cut to since retention last asked.
    shortened: Mutex<Option<Duration>>,
}

fn stored_settings(key: &[u8], value: &[u8]) -> Result<(String, TopicSettings), BrokerError> {
    let topic = String::from_utf8_lossy(key).into_owned();
    match serde_json::from_slice(value) {
        Ok(settings) => Ok((topic, settings)),
        Err(error) => Err(BrokerError::damaged(format_args!("the settings of {topic}"), error)),
    }
}

fn stored_sieve(topic: &str, list: &FilterList) -> Result<Arc<Sieve>, BrokerError> {
    match list.parse(PatternLimits::WIDEST) {
        Ok(filters) => Ok(Sieve::new(Arc::new(filters))),
        Err(cause) => Err(BrokerError::damaged(format_args!("the settings of {topic}"), cause)),
    }
}

impl Topics {
    pub(super) fn load(store: &dyn Store) -> Result<Self, BrokerError> {
        let read = store.entries(Space::Topics, &[], usize::MAX, clock::now())?;
        let own = read.iter().map(|entry| stored_settings(&entry.key, &entry.value));
        let own: HashMap<String, TopicSettings> = own.collect::<Result<_, _>>()?;
        let sieves = own.iter().filter_map(|(topic, settings)| {
            Some(stored_sieve(topic, settings.filters.as_ref()?).map(|sieve| (topic.clone(), sieve)))
        });
        Ok(Self {
            filters: TopicFilters::new(sieves.collect::<Result<_, _>>()?),
            has_requests: own.values().any(|settings| settings.kind == Some(Kind::Request)).into(),
            own: RwLock::new(own),
            turn: Mutex::default(),
            shortened: Mutex::default(),
        })
    }

    pub(super) fn take_shortened(&self) -> Option<Duration> {
        self.shortened.lock().take()
    }

    /// A topic whose own settings name this mapping.
    pub(super) fn naming_mapping(&self, name: &str) -> Option<String> {
        let own = self.own.read();
        own.iter()
            .filter(|(_, it)| it.mapping.as_deref() == Some(name))
            .map(|(topic, _)| topic)
            .min()
            .cloned()
    }

    /// With what it takes from its ancestors. `filters` and `invalid` are left out, since every publish asks.
    pub(super) fn settings(&self, topic: &str) -> TopicSettings {
        let (own, mut found) = (self.own.read(), TopicSettings::default());
        if own.is_empty() {
            return found;
        }
        for settings in lineage(topic).filter_map(|path| own.get(path)) {
            found.retention = found.retention.or(settings.retention);
            found.durability = found.durability.or(settings.durability);
            found.kind = found.kind.or(settings.kind);
            found.mapping = found.mapping.or_else(|| settings.mapping.clone());
        }
        found
    }

    #[inline]
    pub(super) fn has_requests(&self) -> bool {
        self.has_requests.load(Ordering::SeqCst)
    }

    /// Those whose own settings make them request topics.
    pub(super) fn set_for_requests(&self) -> Vec<String> {
        let own = self.own.read();
        own.iter().filter(|(_, it)| it.kind == Some(Kind::Request)).map(|(topic, _)| topic.clone()).collect()
    }

    pub(super) fn is_for_requests(&self, topic: &str) -> bool {
        let own = self.own.read();
        lineage(topic).find_map(|path| own.get(path)?.kind) == Some(Kind::Request)
    }

    pub(super) fn invalid_to(&self, topic: &str) -> Option<InvalidTo> {
        let own = self.own.read();
        lineage(topic).find_map(|path| own.get(path)?.invalid.clone())
    }

    fn written_filters(&self, topic: &str) -> Option<FilterList> {
        let own = self.own.read();
        lineage(topic).find_map(|path| own.get(path)?.filters.clone())
    }
}

impl Broker {
    /// Replaces a topic's own settings, and makes the topic if it is new. It is for the operator.
    pub(crate) fn set_topic(&self, topic: &str, settings: TopicSettings) -> Result<(), BrokerError> {
        self.set_topic_as(ANONYMOUS, topic, settings)
    }

    fn set_topic_as(&self, user: &str, topic: &str, settings: TopicSettings) -> Result<(), BrokerError> {
        let topic = normalize_destination(topic).map_err(BrokerError::Invalid)?;
        let _cluster = self.take_turn()?;
        let _mappings = settings.mapping.is_some().then(|| self.knowledge.library.hold());
        if let Some(mapping) = &settings.mapping {
            let known = self.knowledge.mappings().check_name(mapping);
            known.map_err(|error| BrokerError::Unprocessable(error.to_string()))?;
        }
        settings.invalid.iter().try_for_each(|invalid| self.check_invalid_to(user, invalid))?;
        self.writer.check_alive()?;
        // No discard that was decided on the old settings may come after the answer.
        let _keeping = self.keeping.read();
        let _turn = self.topics.turn.lock();
        let old = self.topics.own.read().get(&topic).cloned();
        if old.as_ref() == Some(&settings) {
            return Ok(());
        }
        let value = serde_json::to_vec(&settings).expect("all keys are strings");
        let record =
            Record { entries: vec![Entry::set(Space::Topics, topic.as_str(), value)], ..Record::default() };
        // Filters that stay are not checked again, so that a lower limit or a missing module stops no start.
        if old.and_then(|old| old.filters) == settings.filters {
            self.writer.submit(record).wait()?;
        } else {
            let sieve =
                settings.filters.as_ref().map(|list| self.prepare_filters(user, &topic, list)).transpose()?;
            self.replace_filters(&topic, sieve, record)?;
        }
        if !self.is_clustered() {
            self.put_in_force(topic, settings);
        }
        Ok(())
    }

    /// For a cluster's follower.
    pub(super) fn follow_topic(&self, Entry { key, value, .. }: &Entry) -> Result<(), BrokerError> {
        let (topic, settings) = stored_settings(key, value.as_deref().unwrap_or(b"{}"))?;
        if self.topics.own.read().get(&topic).and_then(|old| old.filters.as_ref())
            != settings.filters.as_ref()
        {
            let sieve = settings.filters.as_ref().map(|list| stored_sieve(&topic, list)).transpose()?;
            self.topics.filters.set(&topic, sieve);
        }
        self.put_in_force(topic, settings);
        Ok(())
    }

    /// All but their filters.
    fn put_in_force(&self, topic: String, settings: TopicSettings) {
        let retention = || self.topics.settings(&topic).retention.map(Duration::from_secs);
        let before = retention();
        self.topics.has_requests.fetch_or(settings.kind == Some(Kind::Request), Ordering::SeqCst);
        self.topics.own.write().insert(topic.clone(), settings);
        self.roster.handlers.forget_flows();
        self.mesh.interests().into_iter().for_each(Interests::note_topics);
        if let after = retention()
            && after != before
            && let after = after.unwrap_or(self.default_retention(false))
            && after < before.unwrap_or(self.default_retention(true))
        {
            let mut shortened = self.topics.shortened.lock();
            *shortened = Some(shortened.map_or(after, |earlier| earlier.min(after)));
        }
    }

    /// The topic, or its nearest ancestor below the root, that has settings of its own; else the topic.
    pub(crate) fn nearest_configured(&self, topic: &str) -> String {
        let own = self.topics.own.read();
        lineage(topic).find(|path| *path != "/" && own.contains_key(*path)).unwrap_or(topic).to_owned()
    }

    /// [`Broker::set_topic`] for a user. Tells whether the topic is new.
    pub(crate) fn configure_topic(
        &self,
        user: &str,
        topic: &str,
        settings: TopicSettings,
    ) -> Result<bool, BrokerError> {
        self.access.check(user, Action::Administer, topic)?;
        let is_new = !self.store.has_topic(topic)?;
        if is_new {
            self.access.check(user, Action::Create, topic)?;
        }
        self.set_topic_as(user, topic, settings)?;
        Ok(is_new)
    }

    /// With the first `limit` subtopics after `after`. A topic that the user may not see is as if it
    /// were not there.
    pub(crate) fn describe_topic(
        &self,
        user: &str,
        topic: &str,
        after: &str,
        limit: usize,
    ) -> Result<Description, BrokerError> {
        let is_browsed = topic == "/" || self.access.may_browse(user, topic);
        let routes = if is_browsed { self.list_routes(user, topic, limit)? } else { Vec::new() };
        if !is_browsed || (routes.is_empty() && !self.store.has_topic(topic)?) {
            return Err(BrokerError::NotFound(format!(
                "nothing was published to the topic {topic:?} or below it"
            )));
        }
        let (mut subtopics, mut after) = (Vec::new(), after.to_owned());
        while subtopics.len() <= limit {
            let read = self.store.subtopics(topic, &after, SUBTOPICS_READ)?;
            let Some(last) = read.last() else { break };
            after.clone_from(last);
            subtopics.extend(read.into_iter().filter(|subtopic| self.access.may_browse(user, subtopic)));
        }
        let next = (subtopics.len() > limit).then(|| subtopics[limit - 1].clone());
        subtopics.truncate(limit);

        let (mut settings, is_shown) = (self.topics.settings(topic), self.may_use(user, topic));
        settings.retention.get_or_insert(self.default_retention(is_under_errors(topic)).as_secs());
        settings.durability.get_or_insert(Durability::Persistent);
        settings.kind.get_or_insert(Kind::Broadcast);
        settings.invalid = self.topics.invalid_to(topic);
        settings.filters = self.topics.written_filters(topic);
        let lists = self.topics.filters.lists().filter(|_| is_shown).unwrap_or_default();
        let warnings = lists.of(topic).iter().flat_map(|sieve| sieve.filters.warnings()).collect();
        let own = is_shown.then(|| self.topics.own.read().get(topic).cloned().unwrap_or_default());
        let settings = is_shown.then_some(settings);
        Ok(Description {
            topic: topic.to_owned(),
            settings,
            own_settings: own,
            routes,
            subtopics,
            next,
            warnings,
        })
    }

    fn may_use(&self, user: &str, topic: &str) -> bool {
        [Action::Subscribe, Action::Publish, Action::Administer]
            .into_iter()
            .any(|action| self.access.may(user, action, topic))
    }

    /// Error reports stand for undelivered events, so they stay as long as those would have.
    fn default_retention(&self, is_report: bool) -> Duration {
        let Settings { retention, journal_limit, .. } = self.settings;
        if is_report { journal_limit.max(retention) } else { retention }
    }

    /// Of all topics.
    pub(super) fn shortest_retention(&self) -> Duration {
        let set = self.topics.own.read().values().filter_map(|settings| settings.retention).min();
        set.map_or(Duration::MAX, Duration::from_secs).min(self.settings.retention)
    }

    /// That of an event's topic.
    pub(super) fn retention_for(&self, event: &Envelope) -> Duration {
        self.retention_in(&event.topic, event.report().is_some())
    }

    pub(super) fn retention_in(&self, topic: &str, is_report: bool) -> Duration {
        let set = self.topics.settings(topic).retention.map(Duration::from_secs);
        set.unwrap_or_else(|| self.default_retention(is_report))
    }

    /// When an event that no journal owes may go.
    pub(super) fn retained_until(&self, event: &Summary) -> Timestamp {
        let retention = self.retention_in(&event.topic, event.is_report);
        event.time.saturating_add(clock::millis(retention)).min(event.expires.unwrap_or(Timestamp::MAX))
    }
}

//! Looking up what was published: an event by its uid, and its graph.

use std::sync::Arc;

use super::{Broker, BrokerError, clock};
use crate::graph::GraphName;
use crate::graph::topic::topic_matches;
use crate::lift::{Document, Event, LiftErrorKind};
use crate::ontology::Ontology;
use crate::store::{StoredEvent, Uid};

impl Broker {
    /// One that the user may not see is as if it were not there.
    pub(crate) fn event(&self, user: &str, uid: &str) -> Result<Arc<StoredEvent>, BrokerError> {
        self.event_near(user, uid, None)
    }

    /// Of an event and the copies that routes made, the first in a topic that the filter covers, else the first.
    pub(crate) fn event_near(
        &self,
        user: &str,
        uid: &str,
        filter: Option<&str>,
    ) -> Result<Arc<StoredEvent>, BrokerError> {
        let is_shown = |event: &StoredEvent| {
            filter.is_none_or(|filter| topic_matches(filter, &event.topic))
                && !event.has_expired(clock::now())
                && self.access.may_see(user, event)
        };
        let found = uid.parse::<Uid>().ok().map(|uid| self.store.event_by_uid(uid, &is_shown)).transpose()?;
        match found.flatten() {
            Some(event) => Ok(event),
            None if filter.is_some() => self.event(user, uid),
            None => Err(BrokerError::NotFound(format!(
                "there is no event with the uid {uid:?}, or it is no longer kept"
            ))),
        }
    }

    /// The default graph that patterns saw, entailments included.
    pub(crate) fn graph(&self, stored: &StoredEvent) -> Result<Vec<oxrdf::Triple>, BrokerError> {
        let (mut event, ontology) = self.thaw(stored)?;
        event
            .prepare(&ontology, GraphName::Default.into())
            .map_err(|error| BrokerError::Lift { place: String::new(), error })?;
        let graph = event.graph();
        Ok(graph
            .arcs(GraphName::Default)
            .forward()
            .all()
            .iter()
            .filter_map(|&triple| graph.to_rdf(triple))
            .collect())
    }

    /// The event as it was when it was matched, and the ontology of that time.
    pub(crate) fn thaw(&self, stored: &StoredEvent) -> Result<(Event, Arc<Ontology>), BrokerError> {
        let mut event = self.knowledge.mappings().new_event();
        thaw_into(stored, &mut event)?;
        Ok((event, self.ontologies.get(&*self.store, stored.ontology)?))
    }
}

pub(crate) fn thaw_into(stored: &StoredEvent, event: &mut Event) -> Result<(), BrokerError> {
    let document = Document::new(&stored.body)
        .content_type(stored.content_type.as_str())
        .topic(stored.topic.as_str())
        .id(stored.id.as_str())
        .time(clock::system_time(stored.time))
        .publisher(stored.publisher.as_deref())
        .headers(&stored.headers);
    event.thaw(&stored.graph, &document).map_err(|error| match error.kind() {
        LiftErrorKind::Unavailable => BrokerError::Lift { place: String::new(), error },
        _ => BrokerError::damaged(format_args!("event {}", stored.uid), error),
    })
}

//! How long an event with `kn_expires` lives: until then, however short its topic's retention, unless a
//! newer version takes its place.

use std::time::Duration;

use crate::broker::{Broker, BrokerError, Publication, clock};
use crate::graph::fields::{self, EXPIRES};
use crate::graph::topic::{is_mailbox, is_metadata};
use crate::store::{Envelope, StoredEvent, Summary, Timestamp};

/// How often retention asks whether such an event is still current. Sightings last much longer.
const REVIEW: Timestamp = 3600 * 1000;

/// However short its life, an event is a duplicate for this long, so that a cycle through other hosts ends.
const LEAST_MEMORY: Duration = Duration::from_secs(30);

/// Its envelope may give it a little longer, so that it is forwarded.
pub(in crate::broker) fn has_lapsed(event: &Envelope, now: Timestamp) -> bool {
    let expires = event.headers.iter().find(|(name, _)| name == EXPIRES);
    expires.and_then(|(_, time)| fields::millis(time)).is_some_and(|expires| expires <= now)
}

impl Broker {
    /// A KnowNow event repeats only one that is still kept. With `kn_expires`, the two expire together.
    pub(in crate::broker) fn lapsed_before(
        &self,
        publication: &Publication,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let Publication { is_verbatim, headers, topic, .. } = publication;
        (*is_verbatim && headers.iter().all(|(name, _)| name != EXPIRES))
            .then(|| now.saturating_sub(clock::millis(self.retention_in(topic, false).max(LEAST_MEMORY))))
    }

    /// When an event that no journal owes may go, or should be looked at again.
    pub(in crate::broker) fn kept_until(
        &self,
        event: &Summary,
        now: Timestamp,
    ) -> Result<Timestamp, BrokerError> {
        let (retained, expires) = (self.retained_until(event), event.expires.unwrap_or(Timestamp::MAX));
        let may_stay = event.sets_its_life && !is_mailbox(&event.topic) && !is_metadata(&event.topic);
        if !may_stay || retained > now || expires <= now {
            return Ok(retained);
        }
        Ok(match self.store.event(event.position)? {
            Some(event) if !self.is_superseded(&event)? => expires.min(now + REVIEW),
            _ => retained,
        })
    }

    /// Whether its topic has had a later version of its id, which may itself be gone.
    pub(in crate::broker) fn is_superseded(&self, event: &StoredEvent) -> Result<bool, BrokerError> {
        let sighting = self.store.sightings(&[(&event.topic, &event.id)])?.pop().flatten();
        Ok(sighting.is_some_and(|seen| seen.versions.last().is_some_and(|last| last.uid != event.uid)))
    }
}

//! Sending an event again, from the report of its failure.

use std::sync::Arc;

use crate::broker::access::Action;
use crate::broker::tickets::{Ticket, pin, pin_key};
use crate::broker::writer::{Derived, Write};
use crate::broker::{Broker, BrokerError, clock};
use crate::store::{Entry, Matched, Record, RevisionId, Space, StoredEvent, Timestamp, Uid};

#[derive(serde::Serialize)]
pub(crate) struct Resent {
    subscription: String,
    uid: Uid,
}

impl Broker {
    /// Puts a copy of a report's original at the end of the failed subscription's journal, and of no other.
    pub(crate) fn resend(&self, user: &str, report: &str) -> Result<Resent, BrokerError> {
        let Ticket { topic, cause } = self.visible_ticket(user, report)?;
        let _keeping = self.keeping.read();
        let _turn = self.changing.lock();
        let conflict =
            |cause: &str| BrokerError::Conflict(format!("the report in {topic} cannot be retried: {cause}"));
        let subscription = self
            .store
            .subscription_of(cause.journal)?
            .ok_or_else(|| conflict("its subscription was deleted"))?;
        let original = self.store.event_by_uid(cause.uid)?.filter(|event| !event.has_expired(clock::now()));
        let original = original.ok_or_else(|| conflict("it is of a gap, or its event is no longer kept"))?;
        self.access.check(&subscription.name.owner, Action::Subscribe, &original.topic)?;

        // The copy has the original's time, so that its bindings are the same, and only a pin keeps it.
        let matches = Arc::new(Matched::from_iter([subscription.revision.id]));
        let derived = vec![Derived { event: StoredEvent { matches, ..(*original).clone() }, follows: None }];
        let position = self.writer.write(Write { derived, ..Write::default() }).outcome()?.head;
        let entries = vec![
            pin(position, cause.journal, self.pinned_until()),
            Entry::remove(Space::Pins, pin_key(cause.position, cause.journal)),
        ];
        self.writer.submit(Record { entries, ..Record::default() }).wait()?;
        Ok(Resent { subscription: subscription.name.id, uid: original.uid })
    }

    /// Another's report is as if it were not there.
    fn visible_ticket(&self, user: &str, uid: &str) -> Result<Ticket, BrokerError> {
        let is_visible = |Ticket { topic, cause }: &Ticket| {
            cause.report.as_ref().is_some_and(|about| about.owner == user)
                || self.access.may(user, Action::Administer, topic)
        };
        if let Some(ticket) = self.ticket(uid)?.filter(is_visible) {
            return Ok(ticket);
        }
        let event = self.event(user, uid)?;
        match event.cause.as_deref().filter(|cause| cause.report.is_some()) {
            Some(cause) => Ok(Ticket { topic: event.topic.clone(), cause: cause.clone() }),
            None => Err(BrokerError::Conflict(format!(
                "the event {uid} is not an error report; retry takes the uid of the report"
            ))),
        }
    }

    /// Until when a journal can count on an event, unless that expires first.
    pub(super) fn owed_until(
        &self,
        event: &StoredEvent,
        journal: RevisionId,
        horizon: Timestamp,
    ) -> Result<Timestamp, BrokerError> {
        let limit = event.time.saturating_add(clock::millis(self.settings.journal_limit));
        if limit > horizon {
            return Ok(limit);
        }
        let key = pin_key(event.position, journal);
        let pins = self.store.entries(Space::Pins, &key, 1, clock::now())?;
        Ok(pins.iter().find(|pin| pin.key == key).and_then(|pin| pin.expires).unwrap_or(limit))
    }
}

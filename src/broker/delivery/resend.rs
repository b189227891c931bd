//! Sending an event again, from the report of its failure.

use crate::broker::access::Action;
use crate::broker::subscriptions::stored_pattern;
use crate::broker::tickets::{Ticket, pin_key};
use crate::broker::writer::{Derived, Write};
use crate::broker::{Broker, BrokerError, clock};
use crate::store::{
    Entry, Matched, NewEvent, Position, Record, Revision, RevisionId, Space, StoredEvent, Timestamp, Uid,
};

/// In a subscription's own space, with a position: the copy there is pinned until it is settled.
const COPY: &[u8] = b"dr";
/// How many copies one write unpins at most. The next write takes the rest.
const RELEASES: usize = 1024;

#[derive(serde::Serialize)]
pub(crate) struct Resent {
    subscription: String,
    uid: Uid,
}

impl Broker {
    /// Puts a copy of a report's original at the end of the failed subscription's journal, and of no other.
    pub(crate) fn resend(&self, user: &str, report: &str) -> Result<Resent, BrokerError> {
        let Ticket { topic, cause } = self.visible_ticket(user, report)?;
        // With these, no broker's retention comes between the copy and its pin.
        let _turn = self.take_turn()?;
        let _keeping = self.keeping.read();
        let _changing = self.begin_change()?;
        let conflict =
            |cause: &str| BrokerError::Conflict(format!("the report in {topic} cannot be retried: {cause}"));
        let subscription = self
            .store
            .subscription_of(cause.journal)?
            .ok_or_else(|| conflict("its subscription was deleted"))?;
        // Of several copies, the one that failed has the topic that the subscription knows it by.
        let failed = self.store.event(cause.position)?;
        let original =
            failed.map_or_else(|| self.store.event_by_uid(cause.uid, &|_| true), |event| Ok(Some(event)))?;
        let original = original.filter(|event| !event.has_expired(clock::now()));
        let original = original.ok_or_else(|| conflict("it is of a gap, or its event is no longer kept"))?;
        self.access.check(&subscription.name.owner, Action::Subscribe, &original.topic)?;

        // A rule with slices sends what it made then. If it made nothing, it is decided again on its slices of now.
        let has_slices = self.roster.slice_count(subscription.revision.number()) > 0;
        let verdict = has_slices.then(|| self.verdict(cause.journal, &original)).transpose()?.flatten();
        let verdict = verdict.filter(|shaped| shaped.answer.is_ok());
        let is_candidate = has_slices && verdict.is_none();
        let Revision { id, definition, .. } = &subscription.revision;
        if is_candidate && !self.may_trigger(&stored_pattern(*id, definition)?, &original) {
            return Err(conflict("its event does not trigger the rule"));
        }
        let number = if is_candidate { subscription.revision.number() } else { subscription.revision.id };
        // The copy has the original's time, so that its bindings are the same, and only a pin keeps it.
        let copy = NewEvent::again(&original, Matched::from_iter([number]));
        let derived = vec![Derived { pack: copy.alone(&original.envelope), follows: None }];
        let position = self.writer.write(Write { derived, ..Write::default() }).outcome()?.head;
        let until = self.pinned_until();
        let mut entries = vec![
            Entry::set(Space::Pins, copy_pin_key(position, cause.journal), []).until(until),
            Entry::set(Space::Journal(cause.journal), copy_key(position), []).until(until),
            Entry::remove(Space::Pins, pin_key(cause.position, cause.journal)),
        ];
        let copy = StoredEvent { position, ..StoredEvent::clone(&original) };
        entries.extend(verdict.map(|shaped| self.verdict_entry(cause.journal, &copy, shaped)));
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
        let key = copy_pin_key(event.position, journal);
        let pins = self.store.entries(Space::Pins, &key, 1, clock::now())?;
        Ok(pins.iter().find(|pin| pin.key == key).and_then(|pin| pin.expires).unwrap_or(limit))
    }

    /// What unpins the copies that a journal has settled.
    pub(super) fn releases(&self, journal: RevisionId, settled: Position) -> Result<Vec<Entry>, BrokerError> {
        let space = Space::Journal(journal);
        let first = self.store.entries(space, COPY, 1, clock::now())?;
        // Nearly always there is none, and the entries that follow are the keys of `once`.
        if !first.iter().any(|entry| entry.key.starts_with(COPY)) {
            return Ok(Vec::new());
        }
        let entries = self.store.entries(space, COPY, RELEASES, clock::now())?;
        let copies = entries.iter().map_while(|entry| entry.key.strip_prefix(COPY)?.try_into().ok());
        let release = |position| {
            [
                Entry::remove(Space::Pins, copy_pin_key(position, journal)),
                Entry::remove(space, copy_key(position)),
            ]
        };
        Ok(copies.map(Position::from_be_bytes).filter(|copy| *copy <= settled).flat_map(release).collect())
    }
}

fn copy_key(position: Position) -> Vec<u8> {
    [COPY, &position.to_be_bytes()].concat()
}

/// Apart from the pin that the copy gets if it fails too.
fn copy_pin_key(position: Position, journal: RevisionId) -> Vec<u8> {
    [&pin_key(position, journal), COPY].concat()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::broker::delivery::ledger::Ledger;
    use crate::broker::reports::Stage;
    use crate::broker::{IfExists, Publication, Settings};
    use crate::lift::Mappings;
    use crate::pattern::Subscription;
    use crate::store::SqliteStore;

    #[test]
    fn the_pin_follows_a_failed_event_until_it_is_delivered() {
        let folder = tempfile::tempdir().unwrap();
        let store = Arc::new(SqliteStore::open(folder.path()).unwrap());
        let broker = Arc::new(
            Broker::open(store, None, Arc::default(), Mappings::default(), Settings::default()).unwrap(),
        );
        broker
            .subscribe("", vec![broker.prepare("", Subscription::topic("/t")).unwrap()], IfExists::Refuse)
            .unwrap();
        let journal = broker.subscriptions("", "", 1).unwrap()[0].journal;
        let pending =
            broker.publish(&Publication { topic: "/t".into(), ..Publication::default() }, b"{}").unwrap();
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(pending.synced()).unwrap();

        let last = || broker.store.event(broker.store.head()).unwrap().unwrap();
        let pinned = || {
            let pins = broker.store.entries(Space::Pins, &[], 9, clock::now()).unwrap();
            Vec::from_iter(pins.iter().map(|pin| Position::from_be_bytes(*pin.key.first_chunk().unwrap())))
        };
        for _ in 0..2 {
            let (event, mut ledger) = (last(), Ledger::default());
            ledger.failed(event.clone(), Stage::Delivery, "refused".into());
            ledger.write(&broker, journal).unwrap();
            assert_eq!(pinned(), [event.position]);
            broker.resend("", &last().uid.to_string()).unwrap();
            assert_eq!((pinned(), last().uid), (vec![last().position], event.uid));
        }
        let mut ledger = Ledger::default();
        ledger.delivered(last().position);
        ledger.write(&broker, journal).unwrap();
        assert!(pinned().is_empty());
    }
}

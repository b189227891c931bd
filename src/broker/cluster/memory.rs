//! Keeping memory in step with the log. In a cluster nothing else changes the index, the users or the topics, not even
//! on the broker that asked for the change: its write may be void.

use foldhash::HashSet;

use super::{Rider, split_member_key};
use crate::broker::delivery::RETRY;
use crate::broker::knownow::TUNNEL;
use crate::broker::library::Kind;
use crate::broker::listeners::LISTENER;
use crate::broker::requests::{REQUEST, SEAT};
use crate::broker::subscriptions::stored_pattern;
use crate::broker::{Broker, BrokerError, load};
use crate::store::{Change, Entry, MatchSet, NewRevision, Record, Space, revision_of};

impl Broker {
    /// What must be in memory before the records are in the view. Gives the revisions whose readers are to be woken.
    pub(super) fn follow_ahead(&self, records: &[Record], riders: &[Rider]) -> Result<MatchSet, BrokerError> {
        let mut retired = MatchSet::new();
        for record in records {
            if !record.changes.is_empty() {
                retired |= self.follow_changes(&record.changes)?;
            }
            for entry @ Entry { space, key, value, .. } in &record.entries {
                match space {
                    Space::Queued => self.roster.routes.follow(key, value.is_some())?,
                    Space::Filling if value.is_some() => self.roster.fills.follow(entry)?,
                    Space::Requests => self.follow_request(value.as_deref())?,
                    Space::Members => self.follow_member_entry(key, value.as_deref(), &mut retired)?,
                    _ => {}
                }
            }
            for pack in record.events.iter().filter(|pack| pack.envelope.expires.is_some()) {
                self.retention.expect_expiry(pack.envelope.time);
            }
        }
        for rider in riders {
            if let Rider::StreamLosses(losses) = rider {
                self.retention.streams.note(losses.iter().copied());
            }
        }
        Ok(retired.iter().map(revision_of).collect())
    }

    /// An entry that ends with its broker's place on the roll.
    fn follow_member_entry(
        &self,
        key: &[u8],
        value: Option<&[u8]>,
        retired: &mut MatchSet,
    ) -> Result<(), BrokerError> {
        let Some((member, kind, rest)) = split_member_key(key) else { return Ok(()) };
        match kind {
            TUNNEL => retired.extend(self.roster.journals.follow_tunnel(key, value)),
            REQUEST => self.follow_request(value)?,
            SEAT => self.follow_seat(member, rest, value)?,
            RETRY => self.follow_retry(member, rest, value)?,
            LISTENER => retired.extend(self.follow_listener(rest, value)?),
            _ => {}
        }
        Ok(())
    }

    /// Gives the numbers that are no longer in force.
    fn follow_changes(&self, changes: &[Change]) -> Result<MatchSet, BrokerError> {
        let (index, mut retired) = (self.knowledge.index(), MatchSet::new());
        let mut added = Vec::new();
        for change in changes {
            match change {
                Change::Create { name, revision, since } => {
                    since.iter().for_each(|since| self.retention.note_replay(*since));
                    added.push((revision, name.owner.clone()));
                }
                Change::Replace { journal, revision } => {
                    let old = self.store.subscription_of(*journal)?;
                    retired.extend(old.as_ref().map(|old| old.revision.number()));
                    added.extend(old.map(|old| (revision, old.name.owner)));
                }
                Change::Delete { journal } => {
                    retired.extend(self.store.subscription_of(*journal)?.map(|old| old.revision.number()));
                }
            }
        }
        added.iter().for_each(|(revision, _)| self.note_revision(revision.id));
        // One with a replay is in the index already.
        let is_listening =
            |(revision, _): &(&NewRevision, _)| self.listeners.lock().remove(&revision.number()).is_some();
        let (kept, new): (Vec<_>, Vec<_>) = added.into_iter().partition(is_listening);
        for (revision, _) in kept {
            if self.roster.belongs_in(&index, revision.number()) {
                load::insert_lanes(
                    &index.matcher,
                    revision.id,
                    &stored_pattern(revision.id, &revision.definition)?,
                );
            } else {
                index.matcher.remove(revision.number());
            }
        }
        load::enrol_all(&index, &self.roster, new.len(), |visit| {
            new.iter().for_each(|(revision, owner)| visit(revision.number(), owner, &revision.definition));
            Ok(())
        })?;
        retired.iter().for_each(|number| self.take_out(&index, number));
        Ok(retired)
    }

    /// What reads the view, or tells others to.
    pub(super) fn follow_behind(
        &self,
        records: &[Record],
        riders: Vec<Rider>,
        retired: &MatchSet,
    ) -> Result<(), BrokerError> {
        let mut spaces = HashSet::default();
        for record in records {
            for entry in &record.entries {
                match entry.space {
                    Space::Users => self.access.follow(entry)?,
                    Space::Topics => self.follow_topic(entry).map(|()| self.follow_kinds())?,
                    Space::Filling if entry.value.is_none() => self.roster.fills.follow(entry)?,
                    Space::Ontologies | Space::Mappings => drop(spaces.insert(entry.space)),
                    _ => {}
                }
            }
            if !record.changes.is_empty() {
                self.changes.note();
            }
            record
                .progress
                .iter()
                .for_each(|(journal, progress)| self.end_leases(*journal, progress.position));
            let deleted = record.changes.iter().filter_map(Change::deleted);
            deleted
                .chain(record.decided.iter().map(|(journal, _)| *journal))
                .for_each(|it| self.release_branches(it));
        }
        for (space, kind) in [(Space::Ontologies, Kind::Ontology), (Space::Mappings, Kind::Mapping)] {
            if spaces.contains(&space) {
                self.follow_library(kind)?;
            }
        }
        self.follow_outcomes(records, &riders)?;
        if !retired.is_empty() {
            self.wakeups.wake([retired]);
        }
        for rider in riders {
            if let Rider::Announced(topics) = &rider {
                self.roster.audience.forget(topics);
            }
            if let Rider::Concerns(journals) = rider {
                self.changes.note();
                self.roster.due.mark_changed(journals);
            }
        }
        Ok(())
    }
}

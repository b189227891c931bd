//! Patterns that are in the index and are no subscriptions: live streams, and subscriptions whose replay
//! is being worked out. In a cluster each is an entry of its broker's, which all brokers follow.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::cluster::{member_key, split_member_key};
use super::mesh::Interests;
use super::roster::Role;
use super::subscriptions::stored_pattern;
use super::{Broker, BrokerError};
use crate::pattern::Pattern;
use crate::store::{Entry, Position, Record, RevisionId, Space, revision_of};

/// The kind of its entry.
pub(super) const LISTENER: u8 = b'l';

/// Kept so that a new index can be given them.
pub(super) type Listeners = Mutex<HashMap<RevisionId, Pattern>>;

/// Dropping it takes the pattern out of the index.
pub(super) struct Listener {
    broker: Arc<Broker>,
    number: RevisionId,
}

impl Listener {
    /// The caller has held the turn since it drew the number. `definition` is that of the pattern.
    pub(super) fn start(
        broker: &Arc<Broker>,
        (number, owner): (RevisionId, &str),
        (definition, pattern): (&str, &Pattern),
    ) -> Result<Self, BrokerError> {
        match entry_key(broker, number) {
            Some(key) => {
                // Every broker must be able to read it back.
                stored_pattern(number, definition)?;
                let entry =
                    Entry::set(Space::Members, key, serde_json::json!([owner, definition]).to_string());
                broker.writer.submit(Record { entries: vec![entry], ..Record::default() }).wait()?;
            }
            None => broker.listen(number, owner, pattern),
        }
        broker.mesh.interests().into_iter().for_each(|interests| interests.add([definition.to_owned()]));
        Ok(Self { broker: broker.clone(), number })
    }

    /// A position after which every event was matched against the pattern. Those up to it are synced.
    pub(super) fn boundary(&self) -> Result<Position, BrokerError> {
        let gate = self.broker.gate.change();
        let commit = self.broker.writer.submit(Record::default());
        drop(gate);
        Ok(commit.outcome()?.head)
    }

    /// Fails once other brokers have stopped matching it.
    pub(super) fn check(&self) -> Result<(), BrokerError> {
        match self.broker.is_clustered() && !self.broker.listeners.lock().contains_key(&self.number) {
            true => Err(BrokerError::Unavailable(
                "this broker was out of its cluster for a while, so events may have been missed; start again"
                    .into(),
            )),
            false => Ok(()),
        }
    }

    /// To be written with the subscription that takes its place.
    pub(super) fn removal(&self) -> Option<Entry> {
        entry_key(&self.broker, self.number).map(|key| Entry::remove(Space::Members, key))
    }

    /// Leaves the pattern in the index, now that it is in the store. The caller holds `changing`.
    pub(super) fn keep(self) {
        self.broker.listeners.lock().remove(&self.number);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        match self.removal() {
            Some(_) if self.check().is_err() => {}
            Some(entry) => {
                drop(self.broker.writer.submit(Record { entries: vec![entry], ..Record::default() }))
            }
            None => drop(self.broker.unlisten(self.number)),
        }
    }
}

fn entry_key(broker: &Broker, number: RevisionId) -> Option<Vec<u8>> {
    broker.cluster.as_ref().map(|cluster| member_key(cluster.me, LISTENER, &number.to_be_bytes()))
}

impl Broker {
    fn listen(&self, number: RevisionId, owner: &str, pattern: &Pattern) {
        let role = Role::of(pattern);
        // A route that replays has a backlog.
        if role.is_route() {
            self.roster.routes.note_queued(number, true);
        }
        self.roster.enrol(number, owner, role);
        let pattern = &*pattern.trigger();
        let compiled_for = self.knowledge.index();
        let compiled = compiled_for.matcher.compile(pattern);
        let mut listeners = self.listeners.lock();
        match self.knowledge.index() {
            index if Arc::ptr_eq(&index, &compiled_for) => index.matcher.insert_compiled(number, compiled),
            index => index.matcher.insert(number, pattern),
        }
        listeners.insert(number, pattern.clone());
    }

    /// Says whether it was one.
    fn unlisten(&self, number: RevisionId) -> bool {
        let mut listeners = self.listeners.lock();
        let was_one = listeners.remove(&number).is_some();
        if was_one {
            self.knowledge.index().matcher.remove(number);
            self.roster.strike(number);
            self.mesh.interests().into_iter().for_each(Interests::shrink);
        }
        was_one
    }

    /// Gives its number if it has ended.
    pub(super) fn follow_listener(
        &self,
        number: &[u8],
        value: Option<&[u8]>,
    ) -> Result<Option<RevisionId>, BrokerError> {
        let damaged =
            |cause: &dyn std::fmt::Display| BrokerError::damaged("a live stream of the cluster's", cause);
        let number = RevisionId::from_be_bytes(number.try_into().map_err(|error| damaged(&error))?);
        let Some(value) = value else { return Ok(self.unlisten(number).then_some(number)) };
        let (owner, definition): (String, String) =
            serde_json::from_slice(value).map_err(|error| damaged(&error))?;
        self.note_revision(revision_of(number));
        self.listen(number, &owner, &stored_pattern(number, &definition)?);
        Ok(None)
    }

    pub(super) fn load_listeners(&self) -> Result<(), BrokerError> {
        for entry in self.store.entries(Space::Members, &[], usize::MAX, 0)? {
            if let Some((_, LISTENER, number)) = split_member_key(&entry.key) {
                self.follow_listener(number, Some(&entry.value))?;
            }
        }
        Ok(())
    }
}

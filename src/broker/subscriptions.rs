//! Creating, replacing and deleting subscriptions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::{HashMap, HashSet};

use super::cluster::Rider;
use super::fills::Fill;
use super::knowledge::Index;
use super::knownow::{Ending, News};
use super::listeners::Listener;
use super::roster::Role;
use super::routes::queued_entry;
use super::writer::Write;
use super::{Broker, BrokerError, Prepared, clock, mesh};
use crate::matcher::Compiled;
use crate::pattern::{Pattern, Subscription};
use crate::store::{
    Change, MatchSet, Name, NewRevision, Position, Record, Revision, RevisionId, StoredSubscription,
    member_lane, revision_of,
};

/// A new subscription that is in the index already, so that no event falls between its replay and what is live.
struct Replaying {
    revision: RevisionId,
    listener: Listener,
    /// The first position of its journal.
    since: Position,
    positions: Vec<Position>,
}

/// What goes into the index with one change.
#[derive(Default)]
struct Added {
    revisions: Vec<(RevisionId, Role, Compiled)>,
    /// The members of their slices, by lane.
    members: Vec<(RevisionId, Compiled)>,
    fills: Vec<Fill>,
}

/// Lets a reader tell that its copy of a subscription is still right. The count is odd while a change is written.
#[derive(Default)]
pub(super) struct Changes(AtomicU64);

impl Changes {
    /// Two calls that give the same number have no change between them.
    pub(super) fn settled(&self) -> Option<u64> {
        Some(self.0.load(Ordering::SeqCst)).filter(|count| count.is_multiple_of(2))
    }

    /// The caller holds `changing`.
    pub(super) fn during<T>(&self, write: impl FnOnce() -> T) -> T {
        self.step();
        let written = write();
        self.step();
        written
    }

    /// For a change that is written already, and that nobody had to see before it was answered.
    pub(super) fn note(&self) {
        self.0.fetch_add(2, Ordering::SeqCst);
    }

    fn step(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfExists {
    Refuse,
    Replace,
    /// The old one goes with its journal, and the new one has its replay.
    StartAfresh,
}

#[derive(serde::Serialize)]
pub(crate) struct Saved {
    pub(crate) id: String,
    /// The subscription as JSON, with its id and without its credentials.
    #[serde(skip)]
    pub(crate) definition: String,
    pub(crate) created: bool,
    /// A webhook's, this once: when it is made, or first given a `to`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) secret: Option<String>,
    pub(crate) warnings: Vec<String>,
}

impl Broker {
    /// Saves all of the subscriptions, or none. One that is replaced keeps its journal, and replays nothing.
    pub(crate) fn subscribe(
        self: &Arc<Self>,
        owner: &str,
        prepared: Vec<Prepared>,
        if_exists: IfExists,
    ) -> Result<Vec<Saved>, BrokerError> {
        let names = names(owner, prepared.iter().map(|prepared| prepared.id.as_str()))?;
        let _keeping = prepared.iter().any(|prepared| prepared.replay.is_some()).then(|| self.keeping.read());
        let mut replaying = self.start_replays(&names, &prepared, if_exists)?;

        let _turn = self.begin_change()?;
        let existing = self.store.subscriptions(&names.iter().collect::<Vec<_>>())?;
        if let (IfExists::Refuse, Some(taken)) = (if_exists, existing.iter().flatten().next()) {
            return Err(BrokerError::Conflict(format!(
                "the subscription {:?} exists; PUT replaces one",
                taken.name.id
            )));
        }
        replaying.retain(|at, _| existing[*at].is_none() || if_exists == IfExists::StartAfresh);
        let created = existing.iter().filter(|old| old.is_none()).count();
        if created > 0 {
            self.access.admit_subscriptions(owner, self.roster.count(owner) + created - replaying.len())?;
        }

        let index = self.knowledge.index();
        let (mut record, mut added, mut retired) = (Record::default(), Added::default(), MatchSet::new());
        let (mut saved, mut listeners, mut concerned) =
            (Vec::with_capacity(prepared.len()), Vec::new(), Vec::new());
        let mut news = News::default();
        for (at, ((mut prepared, name), mut old)) in prepared.into_iter().zip(names).zip(existing).enumerate()
        {
            let earlier = old.as_ref().filter(|_| self.roster.audience.is_there()).cloned();
            if let Some(old) = old.take_if(|_| if_exists == IfExists::StartAfresh) {
                self.retire(&old, &mut record, &mut retired, &mut concerned);
            }
            saved.push(prepared.finish(old.as_ref())?);
            if old.as_ref().is_some_and(|old| old.revision.definition == prepared.definition) {
                continue;
            }
            self.note_saved(&name, &prepared, earlier.as_ref(), &mut record, &mut news)?;
            let replay = replaying.remove(&at);
            let id = replay.as_ref().map_or_else(|| self.new_revision(), |replay| replay.revision);
            let (number, mut since) = (prepared.number(id), None);
            let journal = old.as_ref().map_or(id, |old| old.journal);
            let had_slices =
                old.as_ref().is_some_and(|old| self.roster.slice_count(old.revision.number()) > 0);
            let is_filled = had_slices || !prepared.slices.is_empty() || self.roster.fills.has(journal);
            if is_filled {
                let topics = prepared.slices.iter().filter_map(Pattern::topic).map(str::to_owned).collect();
                let until = clock::now().saturating_add(clock::millis(self.settings.journal_limit));
                added.fills.push(Fill { journal, revision: id, topics, until });
                let lanes = prepared.slices.iter().enumerate();
                added.members.extend(lanes.map(|(at, it)| (member_lane(id, at), index.matcher.compile(it))));
            }
            let Prepared { definition, mut compiled, compiled_for, role, has_candidates, is_sent, .. } =
                prepared;
            let routes = &self.roster.routes;
            let has_backlog =
                old.as_ref().is_some_and(|old| !routes.is_direct(old.revision.id, &self.topics.filters));
            if role.is_route() && (replay.is_some() || has_backlog) {
                record.entries.push(queued_entry(id, true));
                routes.set_queued(id, true);
            }
            if let Some(Replaying { listener, since: first, positions, .. }) = replay {
                since = Some(first);
                listener.check()?;
                record.entries.extend(listener.removal());
                record.additions.extend(positions.into_iter().map(|position| (number, position)));
                listeners.push(listener);
            } else {
                if compiled_for != index.ontology {
                    compiled = index.matcher.compile(&stored_pattern(id, &definition)?.trigger());
                }
                added.revisions.push((number, role, compiled));
            }
            // A replay's events were committed before the loop could find their subscription.
            let had_work = old.as_ref().is_some_and(|old| self.roster.due.is_driven(old.revision.number()));
            if is_filled || had_work || ((is_sent || has_candidates) && (old.is_some() || since.is_some())) {
                concerned.push(journal);
            }
            retired.extend(old.as_ref().map(|old| old.revision.number()));
            let revision = NewRevision { id, definition, has_candidates };
            record.changes.push(match old {
                Some(old) => Change::Replace { journal: old.journal, revision },
                None => Change::Create { name, revision, since },
            });
        }
        self.apply(owner, record, added, &retired, concerned)?;
        listeners.into_iter().for_each(Listener::keep);
        self.announce(news);
        Ok(saved)
    }

    /// By their places in `prepared`. Reading the log may take long, so other changes go on meanwhile.
    fn start_replays(
        self: &Arc<Self>,
        names: &[Name],
        prepared: &[Prepared],
        if_exists: IfExists,
    ) -> Result<HashMap<usize, Replaying>, BrokerError> {
        let mut replaying = HashMap::default();
        for (at, (name, prepared)) in names.iter().zip(prepared).enumerate() {
            if let Some(replay) = prepared.replay
                && let is_new = self.store.subscriptions(&[name])?[0].is_none()
                && (is_new || if_exists == IfExists::StartAfresh)
            {
                let total = self.roster.count(&name.owner) + usize::from(is_new);
                self.access.admit_subscriptions(&name.owner, total)?;
                let turn = self.take_turn()?;
                let revision = self.new_revision();
                let (number, pattern) =
                    (prepared.number(revision), stored_pattern(revision, &prepared.definition)?);
                let listener =
                    Listener::start(self, (number, &name.owner), (&prepared.definition, &pattern))?;
                drop(turn);
                let (mut positions, boundary) =
                    self.replay(&listener, &name.owner, &pattern, &prepared.role, replay)?;
                let since = positions.first().copied().unwrap_or(boundary + 1);
                // Those that came while the boundary was being set may be in the journal already.
                let matched = self.store.journal(number, since..boundary + 1, usize::MAX)?;
                positions.retain(|position| matched.binary_search(position).is_err());
                replaying.insert(at, Replaying { revision, listener, since, positions });
            }
        }
        Ok(replaying)
    }

    /// Deletes all of the subscriptions with their journals, or none.
    pub(crate) fn unsubscribe(&self, owner: &str, ids: &[String]) -> Result<(), BrokerError> {
        let names = names(owner, ids.iter().map(String::as_str))?;
        let _turn = self.begin_change()?;
        let found = ids.iter().zip(self.store.subscriptions(&names.iter().collect::<Vec<_>>())?);
        let found = found.map(|(id, found)| found.ok_or_else(|| BrokerError::no_subscription(id)));
        self.delete(owner, &found.collect::<Result<Vec<_>, _>>()?, &Ending::default())
    }

    /// The caller has held `changing` since it read them.
    pub(super) fn delete(
        &self,
        owner: &str,
        subscriptions: &[StoredSubscription],
        ending: &Ending,
    ) -> Result<(), BrokerError> {
        let (mut record, mut retired, mut concerned) = (Record::default(), MatchSet::new(), Vec::new());
        let mut news = News::default();
        for subscription in subscriptions {
            self.retire(subscription, &mut record, &mut retired, &mut concerned);
            self.note_deleted(subscription, ending, &mut record, &mut news)?;
        }
        self.apply(owner, record, Added::default(), &retired, concerned)?;
        self.announce(news);
        Ok(())
    }

    fn retire(
        &self,
        StoredSubscription { journal, revision, .. }: &StoredSubscription,
        record: &mut Record,
        retired: &mut MatchSet,
        concerned: &mut Vec<RevisionId>,
    ) {
        record.changes.push(Change::Delete { journal: *journal });
        retired.insert(revision.number());
        concerned.extend(self.roster.due.is_driven(revision.number()).then_some(*journal));
    }

    /// `concerned` are the journals whose couriers must look again.
    fn apply(
        &self,
        owner: &str,
        mut record: Record,
        added: Added,
        retired: &MatchSet,
        concerned: Vec<RevisionId>,
    ) -> Result<(), BrokerError> {
        // On a full disk, deleting is how room is made.
        if added.revisions.is_empty() {
            self.writer.check_alive()?
        } else {
            self.writer.check_room()?
        }
        if record.changes.is_empty() {
            return Ok(());
        }
        let (index, fills) = (self.knowledge.index(), &self.roster.fills);
        let gate = self.gate.change();
        record.entries.extend(added.fills.iter().flat_map(|fill| fills.starting(fill)));
        let deleted = Vec::from_iter(record.changes.iter().filter_map(Change::deleted));
        record.entries.extend(deleted.iter().filter_map(|journal| fills.ending(*journal, RevisionId::MAX)));
        let queued = retired.iter().filter(|number| self.roster.routes.is_queued(*number));
        record.entries.extend(queued.map(|number| queued_entry(number, false)));
        if self.is_clustered() {
            // The gate stays shut until memory has followed, so that this broker's own publishes are not overtaken.
            return self
                .writer
                .write(Write { record, riders: vec![Rider::Concerns(concerned)], ..Write::default() })
                .wait();
        }
        for (number, role, compiled) in added.revisions {
            self.roster.enrol(number, owner, role);
            index.matcher.insert_compiled(number, compiled);
        }
        added.members.into_iter().for_each(|(lane, compiled)| index.matcher.insert_compiled(lane, compiled));
        added.fills.into_iter().for_each(|fill| fills.start(fill));
        deleted.iter().for_each(|journal| fills.end(*journal, RevisionId::MAX));
        retired.iter().for_each(|number| self.take_out(&index, number));
        let interests =
            self.mesh.interests().filter(|_| owner != mesh::OWNER).map(|it| (it, definitions(&record)));
        // If this write fails, so do all after it, and the matcher's state no longer matters.
        let written = self.changes.during(|| {
            let commit = self.writer.submit(record);
            drop(gate);
            commit.wait()
        });
        if let Some((interests, definitions)) = interests {
            interests.add(definitions);
            if !retired.is_empty() {
                interests.shrink();
            }
        }
        self.wakeups.wake([&retired.iter().map(revision_of).collect()]);
        deleted.into_iter().for_each(|journal| self.release_branches(journal));
        written.inspect(|()| self.roster.due.mark_changed(concerned))
    }

    pub(super) fn take_out(&self, index: &Index, number: RevisionId) {
        index.matcher.remove(number);
        for at in 0..self.roster.slice_count(number) {
            index.matcher.remove(member_lane(number, at));
        }
        self.roster.strike(number);
    }

    pub(crate) fn subscription(&self, name: &Name) -> Result<StoredSubscription, BrokerError> {
        let found = self.store.subscriptions(&[name])?.pop().flatten();
        found.ok_or_else(|| BrokerError::no_subscription(&name.id))
    }

    /// An owner's subscriptions whose ids come after `after`, in the order of their ids.
    pub(crate) fn subscriptions(
        &self,
        owner: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<StoredSubscription>, BrokerError> {
        Ok(self.store.list_subscriptions(owner, after, limit)?)
    }
}

fn definitions(record: &Record) -> Vec<String> {
    let definition = |change: &Change| match change {
        Change::Create { revision, .. } | Change::Replace { revision, .. } => {
            Some(revision.definition.clone())
        }
        _ => None,
    };
    record.changes.iter().filter_map(definition).collect()
}

fn names<'a>(owner: &str, ids: impl Iterator<Item = &'a str>) -> Result<Vec<Name>, BrokerError> {
    let mut seen = HashSet::default();
    ids.map(|id| match seen.insert(id) {
        true => Ok(Name { owner: owner.to_owned(), id: id.to_owned() }),
        false => Err(BrokerError::Invalid(format!("the id {id:?} is given twice"))),
    })
    .collect()
}

pub(crate) fn stored_subscription(revision: &Revision) -> Result<Subscription, BrokerError> {
    Subscription::from_json(revision.definition.as_bytes()).map_err(|error| {
        BrokerError::damaged(format_args!("revision {} of a subscription", revision.id), error)
    })
}

pub(super) fn stored_pattern(revision: RevisionId, definition: &str) -> Result<Pattern, BrokerError> {
    Subscription::from_json(definition.as_bytes())
        .and_then(|subscription| subscription.accepted_pattern())
        .map_err(|error| BrokerError::damaged(format_args!("revision {revision} of a subscription"), error))
}

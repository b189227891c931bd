//! Creating, replacing and deleting subscriptions, and loading them at start-up.

use std::num::NonZeroUsize;
use std::sync::mpsc::sync_channel;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::{Broker, BrokerError, clock};
use crate::matcher::{Compiled, Matcher};
use crate::pattern::{Pattern, Subscription, SubscriptionError};
use crate::store::{Change, MatchSet, Name, Record, RevisionId, Store, StoredSubscription, Uid};

/// How many stored subscriptions a thread parses at a time.
const LOAD_PIECE: usize = 64;

/// A subscription that is checked and compiled.
pub(crate) struct Prepared {
    id: String,
    definition: String,
    compiled: Compiled,
    warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfExists {
    Refuse,
    Replace,
}

#[derive(serde::Serialize)]
pub(crate) struct Saved {
    pub(crate) id: String,
    /// The subscription as JSON, with its id.
    #[serde(skip)]
    pub(crate) definition: String,
    pub(crate) created: bool,
    pub(crate) warnings: Vec<String>,
}

impl Broker {
    /// The costly half of subscribing, which takes no lock. A missing id is generated.
    pub(crate) fn prepare(&self, subscription: Subscription) -> Result<Prepared, SubscriptionError> {
        let id = subscription.id().map_or_else(|| Uid::generate(clock::now()).to_string(), str::to_owned);
        let subscription = subscription.with_id(&id);
        let pattern = subscription.pattern()?;
        let (compiled, warnings) = (self.matcher.compile(&pattern), pattern.warnings().to_vec());
        Ok(Prepared { id, definition: subscription.to_json(), compiled, warnings })
    }

    /// Saves all of the subscriptions, or none. One that is replaced keeps its journal.
    pub(crate) fn subscribe(
        &self,
        owner: &str,
        prepared: Vec<Prepared>,
        if_exists: IfExists,
    ) -> Result<Vec<Saved>, BrokerError> {
        let names = names(owner, prepared.iter().map(|prepared| prepared.id.as_str()))?;
        let _turn = self.changing.lock();
        let existing = self.store.subscriptions(&names.iter().collect::<Vec<_>>())?;
        if let (IfExists::Refuse, Some(taken)) = (if_exists, existing.iter().flatten().next()) {
            return Err(BrokerError::Conflict(format!(
                "the subscription {:?} exists; PUT replaces one",
                taken.name.id
            )));
        }
        let (mut changes, mut added, mut retired) = (Vec::new(), Vec::new(), MatchSet::new());
        let mut saved = Vec::with_capacity(prepared.len());
        for ((prepared, name), old) in prepared.into_iter().zip(names).zip(existing) {
            let Prepared { id, definition, compiled, warnings } = prepared;
            saved.push(Saved { id, definition: definition.clone(), created: old.is_none(), warnings });
            if old.as_ref().is_some_and(|old| old.revision.definition == definition) {
                continue;
            }
            let revision = self.new_revision();
            added.push((revision, compiled));
            retired.extend(old.as_ref().map(|old| old.revision.id));
            changes.push(match old {
                Some(old) => Change::Replace { journal: old.journal, revision, definition },
                None => Change::Create { name, revision, definition },
            });
        }
        self.apply(changes, added, &retired)?;
        Ok(saved)
    }

    /// Deletes all of the subscriptions with their journals, or none.
    pub(crate) fn unsubscribe(&self, owner: &str, ids: &[String]) -> Result<(), BrokerError> {
        let names = names(owner, ids.iter().map(String::as_str))?;
        let _turn = self.changing.lock();
        let (mut changes, mut retired) = (Vec::new(), MatchSet::new());
        for (id, found) in ids.iter().zip(self.store.subscriptions(&names.iter().collect::<Vec<_>>())?) {
            let found = found.ok_or_else(|| BrokerError::no_subscription(id))?;
            changes.push(Change::Delete { journal: found.journal });
            retired.insert(found.revision.id);
        }
        self.apply(changes, Vec::new(), &retired)
    }

    fn apply(
        &self,
        changes: Vec<Change>,
        added: Vec<(RevisionId, Compiled)>,
        retired: &MatchSet,
    ) -> Result<(), BrokerError> {
        self.writer.check_alive()?;
        if changes.is_empty() {
            return Ok(());
        }
        let gate = self.gate.change();
        for (revision, compiled) in added {
            self.matcher.insert_compiled(revision, compiled);
        }
        for revision in retired {
            self.matcher.remove(revision);
        }
        // If this write fails, so do all after it, and the matcher's state no longer matters.
        let commit = self.writer.submit(Record { changes, ..Record::default() }, Vec::new());
        drop(gate);
        commit.wait()?;
        self.wakeups.wake([retired]);
        Ok(())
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

fn names<'a>(owner: &str, ids: impl Iterator<Item = &'a str>) -> Result<Vec<Name>, BrokerError> {
    let mut seen = HashSet::default();
    ids.map(|id| match seen.insert(id) {
        true => Ok(Name { owner: owner.to_owned(), id: id.to_owned() }),
        false => Err(BrokerError::Invalid(format!("the id {id:?} is given twice"))),
    })
    .collect()
}

pub(super) fn stored_pattern(revision: RevisionId, definition: &str) -> Result<Pattern, BrokerError> {
    Subscription::from_json(definition.as_bytes())
        .and_then(|subscription| subscription.accepted_pattern())
        .map_err(|error| BrokerError::damaged(format_args!("revision {revision} of a subscription"), error))
}

/// Puts every revision in force into the matcher, on all cores.
pub(super) fn load(store: &dyn Store, matcher: &Matcher) -> Result<(), BrokerError> {
    let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let (pieces, queue) = sync_channel::<Vec<(RevisionId, String)>>(4 * threads);
    let (queue, failure) = (Mutex::new(queue), Mutex::new(None));
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                for (revision, definition) in std::iter::from_fn(|| queue.lock().recv().ok()).flatten() {
                    match stored_pattern(revision, &definition) {
                        Ok(pattern) => matcher.insert(revision, &pattern),
                        Err(error) => *failure.lock() = Some(error),
                    }
                }
            });
        }
        let send = move |piece| pieces.send(piece).expect("the queue outlives this scope");
        let mut piece = Vec::new();
        let read = store.revisions_in_force(&mut |revision, definition| {
            piece.push((revision, definition.to_owned()));
            if piece.len() == LOAD_PIECE {
                send(std::mem::take(&mut piece));
            }
        });
        send(piece);
        read
    })?;
    failure.into_inner().map_or(Ok(()), Err)
}

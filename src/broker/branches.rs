//! `otherwise`: a subscription that takes what no rule of its owner and topic takes.
//!
//! Most rules forestall it when the event is matched. One with slices is decided later, so its match is a
//! candidate too, which waits for that decision.

use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};

use super::subscriptions::stored_subscription;
use super::{Broker, BrokerError};
use crate::store::{CANDIDATE, LANES, Position, RevisionId, StoredSubscription, revision_of, withheld_lane};

#[derive(Default)]
pub(super) struct Branches {
    /// By number, with its topic.
    otherwise: RwLock<HashMap<RevisionId, String>>,
    /// So that a publish takes no lock while there is none.
    has_any: AtomicBool,
    /// By a rule's journal: the journals that wait for its decisions.
    waiting: Mutex<HashMap<RevisionId, HashSet<RevisionId>>>,
}

impl Branches {
    pub(super) fn enrol(&self, number: RevisionId, topic: &str) {
        let mut otherwise = self.otherwise.write();
        otherwise.insert(number, topic.to_owned());
        self.has_any.store(true, Ordering::Relaxed);
    }

    pub(super) fn has_any_of(&self, numbers: &[RevisionId]) -> bool {
        self.has_any.load(Ordering::Relaxed) && {
            let otherwise = self.otherwise.read();
            numbers.iter().any(|number| otherwise.contains_key(number))
        }
    }

    pub(super) fn strike(&self, number: RevisionId) {
        let mut otherwise = self.otherwise.write();
        otherwise.remove(&number);
        self.has_any.store(!otherwise.is_empty(), Ordering::Relaxed);
    }
}

impl Broker {
    /// Drops each `otherwise` from an event's matches that a rule among them, or among those that `failed`, forestalls.
    pub(super) fn forestall(&self, numbers: &mut Vec<RevisionId>, failed: impl Iterator<Item = RevisionId>) {
        let (roster, branches) = (&self.roster, &self.roster.branches);
        if !branches.has_any_of(numbers) {
            return;
        }
        let otherwise = branches.otherwise.read();
        let certain = numbers.iter().copied().filter(|number| roster.slice_count(*number) == 0).chain(failed);
        let taken: HashSet<_> = certain
            .filter(|number| !otherwise.contains_key(number))
            .filter_map(|number| Some((roster.sources.of(number)?, roster.owner(number))))
            .collect();
        numbers.retain(|number| {
            otherwise
                .get(number)
                .is_none_or(|topic| !taken.contains(&(topic[..].into(), roster.owner(*number))))
        });
    }

    /// For when a journal's candidates were decided, or it was deleted.
    pub(super) fn release_branches(&self, journal: RevisionId) {
        let waiting = self.roster.branches.waiting.lock().remove(&journal);
        waiting.into_iter().flatten().for_each(|waiting| self.roster.due.mark_matched(waiting));
    }
}

/// The rules with slices that one `otherwise` follows.
pub(super) struct Siblings<'a> {
    broker: &'a Broker,
    own: &'a StoredSubscription,
    topic: &'a str,
    /// By number: its journal, if it is one of them.
    known: HashMap<RevisionId, Option<RevisionId>>,
}

impl<'a> Siblings<'a> {
    pub(super) fn new(broker: &'a Broker, own: &'a StoredSubscription, topic: &'a str) -> Self {
        Self { broker, own, topic, known: HashMap::default() }
    }

    /// None while one has yet to decide. The loop is then woken when that has.
    pub(super) fn have_taken(&mut self, position: Position) -> Result<Option<bool>, BrokerError> {
        let store = &*self.broker.store;
        let Some(event) = store.summaries(position - 1, 1)?.pop().filter(|it| it.position == position) else {
            return Ok(Some(false));
        };
        for number in event.matches.iter().filter(|number| number & LANES == CANDIDATE) {
            let Some(journal) = self.journal_of(number, position)? else { continue };
            let is_undecided = || store.journal_of(number).map(|it| it.is_some_and(|(_, at)| at < position));
            if is_undecided()? {
                let waiting = &self.broker.roster.branches.waiting;
                waiting.lock().entry(journal).or_default().insert(self.own.journal);
                // It may have decided before it could see that.
                if is_undecided()? {
                    return Ok(None);
                }
            }
            for lane in [revision_of(number), withheld_lane(number)] {
                if !store.journal(lane, position..position + 1, 1)?.is_empty() {
                    return Ok(Some(true));
                }
            }
        }
        Ok(Some(false))
    }

    fn journal_of(
        &mut self,
        number: RevisionId,
        position: Position,
    ) -> Result<Option<RevisionId>, BrokerError> {
        if let Some(known) = self.known.get(&number) {
            return Ok(*known);
        }
        let mut journal = None;
        if let Some(rule) = self.broker.store.subscription_of(number)?
            && rule.name.owner == self.own.name.owner
            && let Some(revision) = self.broker.revisions(&rule, position - 1)?.first()
        {
            let keys = stored_subscription(revision)?;
            let is_rule = keys.to().is_some() && keys.slice_count() > 0 && !keys.is_otherwise();
            journal = (is_rule && keys.source().as_deref() == Some(self.topic)).then_some(rule.journal);
        }
        self.known.insert(number, journal);
        Ok(journal)
    }
}

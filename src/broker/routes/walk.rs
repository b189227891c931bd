//! The writer's half: following a fan as far as the event is new, and giving it to each subscription once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::{HashMap, HashSet};

use super::fan::{Fan, Leg, onward};
use crate::broker::drafts::{Drafts, Members};
use crate::broker::duplicates::{Judged, Sightings};
use crate::broker::mesh::Signer;
use crate::graph::topic::is_mailbox;
use crate::store::{
    Envelope, MatchSet, Matched, Pack, Packer, RevisionId, Store, StoreError, TopicMark, Uid, Version,
};

/// Where an event has been.
#[derive(Default)]
struct History {
    /// Known only of an arrival. A fan has each topic once.
    topics: Option<HashSet<TopicMark>>,
    given: MatchSet,
}

/// What became of a fan.
pub(in crate::broker) struct Walk {
    draft: usize,
    /// In the order of the log. The first is the draft itself.
    copies: Vec<(Arc<Envelope>, Matched)>,
}

/// It serves one commit.
pub(in crate::broker) struct Walker<'a> {
    store: &'a dyn Store,
    /// Of the arrivals so far, which the store does not know of yet.
    histories: HashMap<Uid, History>,
    /// Of those that came through the mesh and have ids.
    origins: HashMap<Uid, Option<String>>,
}

impl<'a> Walker<'a> {
    pub(in crate::broker) fn new(store: &'a dyn Store) -> Self {
        Self { store, histories: HashMap::default(), origins: HashMap::default() }
    }

    /// Walks the fans of the drafts that are no repeats. Arrivals are judged here, each by itself.
    pub(in crate::broker) fn walk<'d>(
        &mut self,
        drafts: &'d Drafts,
        sightings: &mut Sightings<'d>,
        judged: &mut Judged,
    ) -> Result<Vec<Walk>, StoreError> {
        let (mut members, mut walks) = (Members::default(), Vec::new());
        for fan in &drafts.fans {
            if judged.repeats.binary_search_by_key(&fan.draft, |(draft, _)| *draft).is_ok() {
                continue;
            }
            let (pack, member) = members.find(&drafts.packs, fan.draft);
            let (pack, member) = (&drafts.packs[pack], &drafts.packs[pack].members()[member]);
            let (uid, first) = (member.uid, &*pack.envelope);
            let has_been_here = drafts.are_arrivals && !is_mailbox(&first.topic);
            let mut history = if has_been_here { self.history(uid)? } else { History::default() };

            if let Some(id) = pack.own_id(member).filter(|_| Signer::of(first).is_some()) {
                self.origins.insert(uid, first.origin.clone());
                let version = Version { fingerprint: member.fingerprint, uid };
                for topic in std::iter::once(first.topic.as_str()).chain(fan.topics()) {
                    if self.is_a_return(sightings.latest((topic, id)), version, first)? {
                        sightings.forget((topic, id));
                    }
                }
            }

            // The uid of what the event repeats in a topic, if it does.
            let mut repeated = |topic: &'d str, topics: &mut Option<HashSet<TopicMark>>| {
                if is_mailbox(topic) {
                    return None;
                }
                if topics.as_mut().is_some_and(|topics| !topics.insert(TopicMark::of(topic))) {
                    return Some(uid);
                }
                let (key, version) =
                    ((topic, pack.own_id(member)?), Version { fingerprint: member.fingerprint, uid });
                sightings.judge_one(key, first.time, version, &mut judged.seen)
            };
            match drafts.are_arrivals.then(|| repeated(&first.topic, &mut history.topics)).flatten() {
                Some(earlier) => judged.repeats.push((fan.draft, earlier)),
                None => {
                    let History { topics, given } = &mut history;
                    walks.push(follow(fan, given, |topic| repeated(topic, topics).is_none()));
                }
            }
            if has_been_here {
                self.histories.insert(uid, history);
            }
        }
        Ok(walks)
    }

    /// The mesh brings only the versions that are wanted here. So one that is like the latest is a change back,
    /// since its origin let it through, unless the latest is known to be another origin's.
    fn is_a_return(
        &self,
        latest: Option<Version>,
        version: Version,
        event: &Envelope,
    ) -> Result<bool, StoreError> {
        let is_alike =
            |latest: &Version| latest.fingerprint == version.fingerprint && latest.uid != version.uid;
        let Some(latest) = latest.filter(is_alike) else { return Ok(false) };
        Ok(match self.origins.get(&latest.uid) {
            Some(origin) => *origin == event.origin,
            None => {
                self.store.event_by_uid(latest.uid, &|_| true)?.is_none_or(|kept| kept.origin == event.origin)
            }
        })
    }

    fn history(&mut self, uid: Uid) -> Result<History, StoreError> {
        if let Some(history) = self.histories.remove(&uid) {
            return Ok(history);
        }
        let (visits, mut given) = (self.store.visits(uid)?, MatchSet::new());
        for visit in &visits {
            let kept = self.store.summaries(visit.position - 1, 1)?;
            kept.iter()
                .filter(|kept| kept.position == visit.position)
                .for_each(|kept| given.extend(kept.matches.iter()));
        }
        Ok(History { topics: Some(visits.iter().map(|visit| visit.topic).collect()), given })
    }
}

/// Breadth first. `enters` is asked once about each stop but the first.
fn follow<'d>(fan: &'d Fan, given: &mut MatchSet, mut enters: impl FnMut(&'d str) -> bool) -> Walk {
    let mut is_tried = Vec::from_iter((0..fan.stops.len()).map(|stop| stop == 0));
    let (mut reached, mut copies) = (VecDeque::from([(0, fan.stops[0].envelope.clone())]), Vec::new());
    while let Some((stop, envelope)) = reached.pop_front() {
        let (gets_each_copy, mut kept) = (is_mailbox(&envelope.topic), Vec::new());
        let gets_it =
            |&number: &RevisionId| gets_each_copy || given.insert(number) || fan.out == Some(number);
        for number in fan.stops[stop].matches.iter().filter(gets_it) {
            // If a duplicate has made the event come by another topic, the route's filters have yet to see it there.
            let holds_here = |leg: &&Leg| leg.from == stop || leg.route.sieve.is_none();
            let Some(Leg { route, stop, .. }) = fan.legs.get(&number).filter(holds_here) else {
                kept.push(number);
                continue;
            };
            let Some(stop) = stop else {
                route.denied.fetch_add(1, Ordering::Relaxed);
                continue;
            };
            let planned = &fan.stops[*stop].envelope;
            if std::mem::replace(&mut is_tried[*stop], true) || !enters(&planned.topic) {
                continue;
            }
            let is_as_planned = planned.hops == envelope.hops.saturating_add(1)
                && planned
                    .via
                    .as_ref()
                    .is_some_and(|via| via.revision == number && via.from == envelope.topic);
            let other = || Arc::new(onward(&envelope, number, route, (&planned.topic, planned.is_transient)));
            reached.push_back((*stop, if is_as_planned { planned.clone() } else { other() }));
            route.copies.fetch_add(1, Ordering::Relaxed);
        }
        copies.push((envelope, Matched::of(&mut kept)));
    }
    Walk { draft: fan.draft, copies }
}

/// Leaves each draft the matches that are its own, and packs its copies.
pub(in crate::broker) fn copies(walks: Vec<Walk>, packs: &mut [Pack]) -> Vec<Pack> {
    let (mut members, mut packer) = (Members::default(), Packer::new(walks.len()));
    for Walk { draft, copies } in walks {
        let (pack, member) = members.find(packs, draft);
        let (pack, mut copies) = (&mut packs[pack], copies.into_iter());
        copies.next().into_iter().for_each(|(_, own)| pack.set_matches(member, own));
        copies.for_each(|(envelope, matches)| packer.copy(&envelope, pack, &pack.members()[member], matches));
    }
    packer.finish()
}

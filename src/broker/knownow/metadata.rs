//! `kn_routes` and `kn_subtopics`.
//!
//! A change is published only while its topic has a reader, so the log is no record of what there is. A
//! replay gets a snapshot instead: events that are written for it alone. Both are written under `changing`.

use std::ops::Range;

use super::event::{Event, url_of};
use super::{Kind, name_of};
use crate::broker::access::{ANONYMOUS, Action};
use crate::broker::cluster::Rider;
use crate::broker::drafts::{Drafter, Drafts, Scratch};
use crate::broker::listeners::Listener;
use crate::broker::subscriptions::stored_subscription;
use crate::broker::writer::{Derived, Write};
use crate::broker::{Broker, BrokerError, Prepared, clock};
use crate::graph::fields::{EXPIRES, Fields, ID, PAYLOAD, TIME};
use crate::graph::topic::{ROUTES, SUBTOPICS, child, parent_if};
use crate::pattern::{Replay, Subscription};
use crate::store::{Entry, Matched, Name, Position, Record, Space, StoredSubscription, Timestamp};

/// That of a tombstone whose maker gives none, in milliseconds.
const TOMBSTONE_LIFE: Timestamp = 300_000;
/// The most events in one write, or entries in one read.
const PAGE: usize = 256;

/// An event of a metadata topic.
#[derive(Clone)]
struct Notice {
    topic: String,
    /// Of the route that it describes.
    owner: String,
    event: Event,
}

/// What a change of subscriptions has to tell once it is written.
#[derive(Default)]
pub(in crate::broker) struct News(Vec<Notice>);

/// The fields for the tombstones of the routes that are deleted.
#[derive(Default)]
pub(in crate::broker) struct Ending(pub(super) Fields);

/// A topic and a user have no NUL in their names.
fn tombstone_key(source: &str, rest: &str) -> Vec<u8> {
    format!("t{source}\0{rest}").into_bytes()
}

pub(super) fn dead_journal_key(topic: &str) -> Vec<u8> {
    format!("j{topic}").into_bytes()
}

fn seconds(time: Timestamp) -> String {
    (time / 1000).to_string()
}

fn subtopic(path: &str) -> Notice {
    let (parent, last) = path.rsplit_once('/').unwrap_or_default();
    let fields = [(ID.into(), name_of(ANONYMOUS, path, "").id), (PAYLOAD.into(), last.into())];
    Notice {
        topic: child(parent, SUBTOPICS),
        owner: ANONYMOUS.into(),
        event: Event::of_fields(fields.into()),
    }
}

impl Broker {
    /// None unless the subscription leads out of a topic.
    fn route_notice(&self, name: &Name, keys: &Subscription) -> Option<Notice> {
        let (source, to) = (keys.source()?, keys.to()?);
        let mut fields = keys.knownow().map(|knownow| knownow.fields.clone()).unwrap_or_default();
        fields.entry(ID.into()).or_insert_with(|| name.id.clone());
        let url = || keys.to_topic().map_or_else(|| to.to_owned(), |to| url_of(self.knownow.root(), &to));
        fields.entry(PAYLOAD.into()).or_insert_with(url);
        Some(Notice {
            topic: child(&source, ROUTES),
            owner: name.owner.clone(),
            event: Event::of_fields(fields),
        })
    }

    /// For each subscription that is about to be written. `old` is given if anyone reads a metadata topic.
    pub(in crate::broker) fn note_saved(
        &self,
        name: &Name,
        prepared: &Prepared,
        old: Option<&StoredSubscription>,
        record: &mut Record,
        news: &mut News,
    ) -> Result<(), BrokerError> {
        if let Some(part) = &prepared.role.knownow
            && self.access.may(&name.owner, Action::Create, &part.topic)
        {
            record.topics.extend(match part.kind {
                Kind::Journal => Some(part.topic.to_string()),
                Kind::Route(_) => Some(child(&part.topic, ROUTES)),
                Kind::Reader => None,
            });
        }
        if !self.roster.audience.is_there() {
            return Ok(());
        }
        let keys = Subscription::from_json(prepared.definition.as_bytes()).expect("it was written from one");
        let new = self.route_notice(name, &keys);
        let old = old.map(|old| stored_subscription(&old.revision)).transpose()?;
        let is_same = |old: &Notice, new: &Notice| {
            old.topic == new.topic && old.event.fields.get(ID) == new.event.fields.get(ID)
        };
        let moved = old.and_then(|old| self.route_notice(name, &old));
        let moved = moved.filter(|old| new.as_ref().is_none_or(|new| !is_same(old, new)));
        let told = moved.map(|old| tombstone(old, &Ending::default())).into_iter().chain(new);
        news.0.extend(told.filter(|notice| self.roster.audience.reads(&notice.topic)));
        Ok(())
    }

    /// For each subscription that is about to be deleted.
    pub(in crate::broker) fn note_deleted(
        &self,
        StoredSubscription { name, revision, .. }: &StoredSubscription,
        ending: &Ending,
        record: &mut Record,
        news: &mut News,
    ) -> Result<(), BrokerError> {
        let (roster, now) = (&self.roster, clock::now());
        if let Some(topic) = roster.journals.topic(revision.number()).filter(|_| name.owner != ANONYMOUS) {
            // Its entries stay in the log, and stay its owner's.
            let life = self.retention_in(&topic, false).max(self.settings.journal_limit);
            let entry = Entry::set(Space::KnowNow, dead_journal_key(&topic), name.owner.as_str());
            record.entries.push(entry.until(now.saturating_add(clock::millis(life))));
        }
        let is_knownow = roster.terms.has(revision.number()) || !ending.0.is_empty();
        if !is_knownow && !roster.audience.is_there() {
            return Ok(());
        }
        let route = self.route_notice(name, &stored_subscription(revision)?);
        // The event of a route that has expired needs no successor.
        let Some(route) = route.filter(|it| it.event.time(EXPIRES).is_none_or(|expires| expires > now))
        else {
            return Ok(());
        };
        let notice = tombstone(route, ending);
        if is_knownow {
            let Notice { topic, owner, event } = &notice;
            let key = tombstone_key(topic, &format!("{owner}\0{}", event.fields[ID]));
            let entry = Entry::set(Space::KnowNow, key, serde_json::json!([owner, event.fields]).to_string());
            record.entries.push(entry.until(event.time(EXPIRES).unwrap_or(now)));
        }
        news.0.extend(roster.audience.reads(&notice.topic).then_some(notice));
        Ok(())
    }

    /// The caller holds `changing`. What is told of has happened, so a failure here is not the caller's.
    pub(in crate::broker) fn announce(&self, News(notices): News) {
        if let Err(error) = self.write_notices(&notices, true) {
            tracing::warn!("cannot publish to {ROUTES} or {SUBTOPICS}: {error}");
        }
    }

    pub(super) fn announce_subtopics(&self) {
        if self.roster.audience.has_fresh() {
            let Ok(_turn) = self.begin_change() else { return };
            let fresh = self.roster.audience.fresh();
            self.announce(News(fresh.iter().map(|path| subtopic(path)).collect()));
            if !self.is_clustered() {
                self.roster.audience.forget(&fresh);
            } else if !fresh.is_empty() {
                // Every broker has noted them. If this fails, they are announced again, as duplicates.
                let _ = self
                    .writer
                    .write(Write { riders: vec![Rider::Announced(fresh)], ..Write::default() })
                    .wait();
            }
        }
    }

    /// Writes what a metadata topic holds now. Gives the positions, and the one after which it is up to the listener.
    pub(in crate::broker) fn snapshot(
        &self,
        listener: &Listener,
        user: &str,
        topic: &str,
        replay: Replay,
    ) -> Result<(Vec<Position>, Position), BrokerError> {
        let _turn = self.begin_change()?;
        let (boundary, now) = (listener.boundary()?, clock::now());
        let mut notices = match (parent_if(topic, ROUTES), parent_if(topic, SUBTOPICS)) {
            (Some(source), _) => self.route_notices(user, source)?,
            (_, parent) => self.subtopic_notices(parent.unwrap_or(topic))?,
        };
        let oldest = replay.max_age().map_or(0, |age| now.saturating_sub(clock::millis(age)) / 1000 * 1000);
        notices.retain(|Notice { event, .. }| {
            event.time(TIME).is_none_or(|time| time >= oldest)
                && event.time(EXPIRES).is_none_or(|it| it > now)
        });
        for Notice { event, .. } in &mut notices {
            // Clients compare one snapshot with the next.
            event.fields.entry(TIME.into()).or_insert_with(|| seconds(self.knownow.started));
        }
        notices.sort_by_key(|notice| notice.event.time(TIME));
        notices.drain(..notices.len().saturating_sub(replay.last().unwrap_or(usize::MAX)));
        let positions = self.write_notices(&notices, false)?;
        let boundary = positions.last().copied().unwrap_or(boundary);
        Ok((positions, boundary))
    }

    /// A user's own, or all for whoever administers the topic.
    fn route_notices(&self, user: &str, source: &str) -> Result<Vec<Notice>, BrokerError> {
        let (topic, sees_all) = (child(source, ROUTES), self.access.may(user, Action::Administer, source));
        let mut routes = Vec::new();
        for found in self.routes_out_of(source) {
            let StoredSubscription { name, revision, .. } = found?;
            if sees_all || name.owner == user {
                routes.extend(self.route_notice(&name, &stored_subscription(&revision)?));
            }
        }
        let alive: foldhash::HashSet<_> = routes.iter().map(|it| (&it.owner, &it.event.fields[ID])).collect();
        let prefix = tombstone_key(&topic, &if sees_all { String::new() } else { format!("{user}\0") });
        let (mut from, mut tombstones) = (prefix.clone(), Vec::new());
        loop {
            let mut page = self.store.entries(Space::KnowNow, &from, PAGE, clock::now())?;
            page.retain(|entry| entry.key.starts_with(&prefix));
            for entry in &page {
                let (owner, fields): (String, Fields) = serde_json::from_slice(&entry.value)
                    .map_err(|error| BrokerError::damaged("a route's tombstone", error))?;
                if fields.get(ID).is_some_and(|id| !alive.contains(&(&owner, id))) {
                    tombstones.push(Notice { topic: topic.clone(), owner, event: Event::of_fields(fields) });
                }
            }
            let Some(last) = page.get(PAGE - 1) else { break };
            from = [&last.key[..], &[0]].concat();
        }
        tombstones.append(&mut routes);
        Ok(tombstones)
    }

    fn subtopic_notices(&self, parent: &str) -> Result<Vec<Notice>, BrokerError> {
        let (mut paths, routes) = (self.store.subtopics(parent, "", usize::MAX)?, child(parent, ROUTES));
        paths.retain(|path| parent_if(path, SUBTOPICS).is_none());
        if self.roster.sources.has(parent) && !paths.contains(&routes) {
            paths.push(routes);
        }
        Ok(paths.iter().map(|path| subtopic(path)).collect())
    }

    /// Unless they are `for_all`, they match nothing, and their positions are given.
    fn write_notices(&self, notices: &[Notice], for_all: bool) -> Result<Vec<Position>, BrokerError> {
        let mut positions = Vec::new();
        for page in notices.chunks(PAGE) {
            positions.extend(self.insist(|| self.write_page(page, for_all))?);
        }
        Ok(positions)
    }

    fn write_page(&self, notices: &[Notice], for_all: bool) -> Result<Range<Position>, BrokerError> {
        self.writer.check_room()?;
        let (gate, mut write) = (self.gate.publish(false), Write::default());
        for notice in notices {
            let mut drafts = self.draft_notice(notice.clone())?;
            if for_all {
                write.drafts.append(drafts);
            } else {
                let mut pack = drafts.packs.swap_remove(0);
                pack.set_matches(0, Matched::of(&mut Vec::new()));
                write.derived.push(Derived { pack, follows: None });
            }
        }
        let (count, commit) = (write.derived.len() as Position, self.writer.write(write));
        drop(gate);
        let end = commit.outcome()?.head + 1;
        Ok(end - count..end)
    }

    /// The caller holds the gate.
    fn draft_notice(&self, Notice { topic, owner, event }: Notice) -> Result<Drafts, BrokerError> {
        let (publication, body) = event.into_publication(&owner, topic);
        let (time, mut scratch, mappings) = (clock::now(), Scratch::default(), self.knowledge.mappings());
        let mut drafter = Drafter::new(self, &publication, time, 1);
        let lifted = mappings
            .read(&publication.document(&body, time))
            .and_then(|batch| batch.lift(0, &mut scratch.event));
        lifted.map_err(|error| BrokerError::Lift { place: String::new(), error })?;
        drafter.add_report(&self.knowledge.index(), &mut scratch)?;
        drafter.finish()
    }
}

fn tombstone(route: Notice, Ending(given): &Ending) -> Notice {
    let (mut event, now) = (Event { fields: given.clone(), ..Event::default() }, clock::now());
    if event.time(EXPIRES).is_none() {
        event.fields.insert(EXPIRES.into(), seconds(now + TOMBSTONE_LIFE));
    }
    event.fields.entry(TIME.into()).or_insert_with(|| seconds(now));
    event.fields.insert(ID.into(), route.event.fields[ID].clone());
    event.fields.insert("kn_deleted".into(), "true".into());
    Notice { event, ..route }
}

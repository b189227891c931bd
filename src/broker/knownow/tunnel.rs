//! Reading a journal for a tunnel.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use super::event::{Event, Hop};
use super::journals::TUNNEL;
use super::life::has_lapsed;
use super::metadata::dead_journal_key;
use super::{ReplayLimits, name_of};
use crate::broker::access::Action;
use crate::broker::cluster::member_key;
use crate::broker::journal::span;
use crate::broker::{Broker, BrokerError, Cursor, IfExists, Reader, clock};
use crate::graph::topic::is_mailbox;
use crate::pattern::{Pattern, Subscription};
use crate::store::{
    CANDIDATE, Entry, Name, Position, Record, RevisionId, Space, StoredEvent, StoredSubscription, Timestamp,
};

const PAGE: usize = 100;
/// What was sent this long ago is acknowledged, and from then on kept only for its topic's retention.
const ACKNOWLEDGEMENT_LAG: Duration = Duration::from_secs(300);

/// Which of the entries that a journal has already go first.
pub(crate) struct Resume {
    pub(crate) checkpoint: Option<String>,
    pub(crate) limits: Option<ReplayLimits>,
}

/// Keeps a journal alive.
struct Hold {
    broker: Arc<Broker>,
    topic: String,
    number: RevisionId,
    /// In a cluster, that of the entry which tells the other brokers.
    key: Option<Vec<u8>>,
}

impl Hold {
    /// For a tunnel that is attached. The caller has held the turn since, so no other broker has ended the journal.
    fn new(broker: &Arc<Broker>, topic: &str, number: RevisionId) -> Result<Self, BrokerError> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let serial = || MADE.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        let key = broker.cluster.as_ref().map(|cluster| member_key(cluster.me, TUNNEL, &serial()));
        let hold = Self { broker: broker.clone(), topic: topic.to_owned(), number, key };
        if let Some(key) = &hold.key {
            let entries = vec![Entry::set(Space::Members, key.clone(), topic)];
            broker.writer.submit(Record { entries, ..Record::default() }).wait()?;
        }
        Ok(hold)
    }

    /// Fails once the other brokers have stopped counting it.
    fn check(&self) -> Result<(), BrokerError> {
        match self.key.as_ref().is_none_or(|key| self.broker.roster.journals.is_logged(key)) {
            true => Ok(()),
            false => Err(BrokerError::Unavailable("this broker was out of its cluster for a while".into())),
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(key) = self.key.take() {
            // If this fails, the broker is out of its cluster, and all its entries go.
            let entries = vec![Entry::remove(Space::Members, key)];
            drop(self.broker.writer.submit(Record { entries, ..Record::default() }));
        }
        self.broker.roster.journals.detach(&self.topic, self.number);
    }
}

pub(crate) struct Tunnel {
    hold: Hold,
    name: Name,
    reader: Reader,
    backlog: Backlog,
    is_caught_up: bool,
    /// The log's head when the tunnel expired.
    last: Option<Position>,
    /// Where it stood, and when.
    milestone: (Cursor, Instant),
}

/// What came before the tunnel.
struct Backlog {
    through: Position,
    oldest: Timestamp,
}

impl Backlog {
    fn admits(&self, event: &StoredEvent) -> bool {
        event.position > self.through || (event.time >= self.oldest && !has_lapsed(event, clock::now()))
    }
}

impl Tunnel {
    /// `NotFound` means that a checkpoint was given, and its journal is dead.
    pub(crate) fn open(
        broker: &Arc<Broker>,
        owner: &str,
        topic: &str,
        resume: Resume,
    ) -> Result<Self, BrokerError> {
        let Resume { checkpoint, limits } = resume;
        let hold = broker.hold_journal(owner, topic, checkpoint.as_ref().is_some_and(|it| !it.is_empty()))?;
        let journal = broker.store.subscription_of(hold.number & !CANDIDATE)?.ok_or_else(|| dead(topic))?;
        let mut reader = Reader::subscription(broker.clone(), journal.name.clone(), None)?.for_stream();
        let (last, max_age) = limits.unwrap_or_default();
        let age = max_age.map(|age| clock::millis(Duration::from_secs(age)));
        let oldest = age.map_or(0, |age| clock::now().saturating_sub(age));
        let backlog = Backlog { through: broker.store.head(), oldest };
        let resumed = checkpoint.as_ref().map(|it| broker.resolve(&journal, it).unwrap_or(0));
        let after = match resumed.or(limits.map(|_| 0)) {
            Some(after) => {
                last.map_or(Ok(after), |last| broker.before_last(&journal, after, &backlog, last))?
            }
            None => backlog.through,
        };
        reader.seek(after);
        let milestone = (reader.cursor(), Instant::now());
        Ok(Self { hold, name: journal.name, reader, backlog, is_caught_up: false, last: None, milestone })
    }

    pub(crate) fn heartbeat(&self) -> Duration {
        self.hold.broker.knownow.heartbeat
    }

    /// Returns when there may be more to read.
    pub(crate) async fn ready(&mut self) {
        if self.is_caught_up {
            self.reader.woken().await;
            self.is_caught_up = false;
        }
    }

    /// The next entries. `root` is the URL of `/kn` as the reader knows it.
    pub(crate) fn read(&mut self, root: &str) -> Result<Vec<Event>, BrokerError> {
        if self.milestone.1.elapsed() > ACKNOWLEDGEMENT_LAG {
            let (sent, _) = std::mem::replace(&mut self.milestone, (self.reader.cursor(), Instant::now()));
            self.hold.broker.acknowledge(&self.name, &sent.to_string())?;
        }
        let page = self.reader.next_page(PAGE)?;
        self.hold.check()?;
        self.is_caught_up = !page.is_full;
        let events = page.events.iter().filter(|entry| self.backlog.admits(&entry.event)).map(|entry| {
            let mut event = Event::of(entry);
            if let Some(via) = &entry.event.via {
                event.cross(Hop { root, from: &via.from, id: &via.id, label: via.label.as_deref() });
            }
            event.fields.insert("kn_route_checkpoint".into(), entry.cursor.to_string());
            event
        });
        Ok(events.collect())
    }

    /// For a tunnel that has expired: whether it has read all that its journal had at the first such call.
    pub(crate) fn wind_down(&mut self) -> bool {
        let Some(last) = self.last else {
            (self.last, self.is_caught_up) = (Some(self.hold.broker.store.head()), false);
            return false;
        };
        self.is_caught_up || self.reader.cursor().position >= last
    }

    /// Ends the journal, and so its other tunnels.
    pub(crate) fn kill_journal(&self) -> Result<(), BrokerError> {
        self.hold.broker.end(self.hold.number)
    }
}

fn dead(topic: &str) -> BrokerError {
    BrokerError::NotFound(format!("the journal {topic} is not alive"))
}

fn foreign(topic: &str) -> BrokerError {
    BrokerError::Forbidden(format!("the journal {topic} is another user's"))
}

impl Broker {
    fn hold_journal(
        self: &Arc<Self>,
        owner: &str,
        topic: &str,
        must_live: bool,
    ) -> Result<Hold, BrokerError> {
        self.access.check(owner, Action::Subscribe, topic)?;
        let _turn = self.take_turn()?;
        let (journals, opening) = (&self.roster.journals, self.knownow.opening.lock());
        if self.journal_owner(topic)?.is_some_and(|keeper| keeper != owner) {
            return Err(foreign(topic));
        }
        let number = match journals.attach(topic, owner, self.knownow.linger, false) {
            Some(number) => number,
            None if must_live => return Err(dead(topic)),
            None => {
                journals.number(topic).map_or(Ok(()), |dead| self.end(dead))?;
                let keys = json!({"id": name_of(owner, topic, "").id, "topic": topic, "knownow": {}});
                let keys =
                    Subscription::from_json(keys.to_string().as_bytes()).expect("these keys are right");
                self.subscribe(owner, vec![self.prepare(owner, keys)?], IfExists::StartAfresh)?;
                journals.attach(topic, owner, self.knownow.linger, true).ok_or_else(|| foreign(topic))?
            }
        };
        drop(opening);
        Hold::new(self, topic, number)
    }

    pub(super) fn end_if_dead(&self, number: RevisionId) -> Result<(), BrokerError> {
        let _turn = self.take_turn()?;
        let _opening = self.knownow.opening.lock();
        // One that was only just made may have looked dead before its first tunnel.
        let is_wanted = |topic: Arc<str>| self.roster.journals.is_alive(&topic, self.knownow.linger);
        if self.roster.journals.topic(number).is_some_and(is_wanted) { Ok(()) } else { self.end(number) }
    }

    fn journal_owner(&self, topic: &str) -> Result<Option<String>, BrokerError> {
        if let Some(owner) = self.roster.journals.owner(topic) {
            return Ok(Some(owner.to_string()));
        }
        let stored = self.store.entry(Space::KnowNow, &dead_journal_key(topic), clock::now())?;
        Ok(stored.map(|owner| String::from_utf8_lossy(&owner).into_owned()))
    }

    /// Refuses a pattern that names another's journal, unless the user administers that. Refuses also to make
    /// a journal of a mailbox that another reads, who would get nothing more.
    pub(in crate::broker) fn check_journal(&self, user: &str, pattern: &Pattern) -> Result<(), BrokerError> {
        let Some(topic) = pattern.topic().filter(|topic| is_mailbox(topic)) else { return Ok(()) };
        let administers = |user: &str| self.access.may(user, Action::Administer, topic);
        let is_rival = |reader: &Arc<str>| **reader != *user && !administers(reader);
        let is_foreign = (pattern.knownow_until().is_some()
            && self.roster.journals.readers(topic).iter().any(is_rival))
            || (!administers(user) && self.journal_owner(topic)?.is_some_and(|owner| owner != user));
        if is_foreign { Err(foreign(topic)) } else { Ok(()) }
    }

    /// The position after which a backlog has just `count` entries to give, if it has as many after `after`.
    fn before_last(
        &self,
        journal: &StoredSubscription,
        after: Position,
        backlog: &Backlog,
        mut count: usize,
    ) -> Result<Position, BrokerError> {
        let (revision, now) = (&journal.revision, clock::now());
        let range = span(revision, after.max(self.store.floor()?), backlog.through);
        for position in self.store.journal(revision.id, range, usize::MAX)?.into_iter().rev() {
            if count == 0 {
                return Ok(position);
            }
            let event = self.store.event(position)?;
            count -=
                usize::from(event.is_some_and(|event| !event.has_expired(now) && backlog.admits(&event)));
        }
        Ok(after)
    }
}

//! Forwarding a journal to a topic. The new events and the progress are one record, so each goes exactly once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ledger::Ledger;
use super::outputs::Firing;
use super::unsent::Unsent;
use crate::broker::cluster::Rider;
use crate::broker::drafts::{Drafter, Drafts, Scratch};
use crate::broker::filters::{Screen, Sifted};
use crate::broker::knowledge::Index;
use crate::broker::reports::Stage;
use crate::broker::routes::queued_entry;
use crate::broker::subscriptions::stored_subscription;
use crate::broker::writer::Write;
use crate::broker::{Broker, BrokerError, Page, Publication, Reader, clock};
use crate::rules::Output;
use crate::store::{MatchSet, Record, RevisionId, StoredEvent, StoredSubscription, Via};

/// The most events in one write.
const PAGE: usize = 256;
/// A write takes no further entry after this long, since others wait for the gate.
const TURN: Duration = Duration::from_millis(250);

/// The next entries of a journal, and where they go.
struct Stretch {
    subscription: StoredSubscription,
    topic: String,
    delay: Option<Duration>,
    /// Its events are in `entries`.
    page: Page,
    entries: Vec<Entry>,
}

/// An event, and what the subscription's filters made of it.
type Entry = (Arc<StoredEvent>, Result<Sifted, BrokerError>);

/// The drafts of one entry with their size, or why it has none.
type Drafted = Result<(Drafts, usize), Unsent>;

/// What has become of some entries.
#[derive(Default)]
struct Tally {
    drafts: Drafts,
    bytes: usize,
    ledger: Ledger,
}

impl Tally {
    fn add(&mut self, broker: &Broker, event: Arc<StoredEvent>, drafted: Drafted) {
        match drafted {
            Ok((drafts, size)) => {
                self.drafts.append(drafts);
                self.bytes += size;
                self.ledger.delivered(event.position);
                broker.delivery.meters.delivered.inc();
            }
            Err(unsent) => unsent.note(event, &mut self.ledger, &broker.delivery),
        }
    }

    fn into_write(
        self,
        broker: &Broker,
        index: &Index,
        subscription: &StoredSubscription,
    ) -> Result<Write, BrokerError> {
        let Self { drafts, bytes, ledger } = self;
        let mut write = ledger.into_write(broker, subscription)?;
        write.derived.extend(broker.draft_match_reports(index, &drafts).collect::<Result<Vec<_>, _>>()?);
        Ok(Write { drafts: Drafts { are_arrivals: true, ..drafts }, bytes, ..write })
    }
}

impl Broker {
    /// Forwards a page, and says whether there may be more.
    pub(super) fn forward(self: &Arc<Self>, journal: RevisionId) -> Result<bool, BrokerError> {
        self.insist(|| self.forward_page(journal))
    }

    fn forward_page(self: &Arc<Self>, journal: RevisionId) -> Result<bool, BrokerError> {
        let _keeping = self.keeping.read();
        let Some(stretch) = self.stretch(journal)? else { return Ok(false) };
        if !stretch.entries.is_empty() && self.poison_if_dead_end(&stretch.subscription, &stretch.topic)? {
            return Ok(true);
        }
        let revision = stretch.subscription.revision.id;
        let mut has_more =
            stretch.page.is_full || (stretch.page.is_undecided && self.roster.routes.has(revision));
        if stretch.page.cursor.position > stretch.subscription.acknowledged.position {
            let gate = self.gate.publish(true);
            let (write, is_whole) = self.draft_stretch(stretch)?;
            let commit = self.writer.write(write);
            drop(gate);
            commit.wait()?;
            has_more |= !is_whole;
        }
        if has_more || !self.roster.routes.is_queued(revision) {
            Ok(has_more)
        } else {
            self.end_queue(journal)
        }
    }

    /// Sends the next entry of a journal that leads to a URL to a topic instead. `event` is what its filters
    /// made of `entry`.
    pub(super) fn divert(
        &self,
        journal: RevisionId,
        entry: Arc<StoredEvent>,
        topic: &str,
        event: &StoredEvent,
    ) -> Result<(), BrokerError> {
        self.insist(|| {
            let _keeping = self.keeping.read();
            let Some(subscription) = self.store.subscription_of(journal)? else { return Ok(()) };
            let gate = self.gate.publish(true);
            let (index, mut tally) = (self.knowledge.index(), Tally::default());
            tally.add(
                self,
                entry.clone(),
                self.draft_forwarded(&index, &subscription, (topic, None), event, None)?,
            );
            let commit = self.writer.write(tally.into_write(self, &index, &subscription)?);
            drop(gate);
            commit.wait()
        })
    }

    /// Queues a route whose next entry has to wait, so that later events wait behind it, after a restart too.
    pub(super) fn hold(&self, revision: RevisionId) -> Result<(), BrokerError> {
        let (_turn, routes) = (self.begin_change()?, &self.roster.routes);
        if routes.has(revision) {
            self.writer
                .submit(Record { entries: vec![queued_entry(revision, true)], ..Record::default() })
                .wait()?;
            routes.set_queued(revision, true);
        }
        Ok(())
    }

    /// Holds up all publishes while it forwards what is left, so that none overtakes that.
    fn end_queue(self: &Arc<Self>, journal: RevisionId) -> Result<bool, BrokerError> {
        let (_turn, gate) = (self.begin_change()?, self.gate.change());
        self.writer.write(Write { riders: vec![Rider::Shut], ..Write::default() }).wait()?;
        let Some(stretch) = self.stretch(journal)? else { return Ok(false) };
        // The candidates are those of a `once` that the route has replaced.
        if stretch.page.is_full || stretch.page.is_undecided {
            return Ok(true);
        }
        let (routes, revision) = (&self.roster.routes, stretch.subscription.revision.id);
        let (mut write, is_whole) = self.draft_stretch(stretch)?;
        if !is_whole {
            return self.writer.write(write).wait().map(|()| true);
        }
        write.record.entries.push(queued_entry(revision, false));
        routes.set_queued(revision, false);
        let commit = self.writer.write(write);
        drop(gate);
        commit.wait().inspect_err(|_| routes.set_queued(revision, routes.has(revision)))?;
        self.wakeups.wake([&MatchSet::from_iter([revision])]);
        Ok(false)
    }

    /// None if the subscription is deleted, paused, or no longer leads to a topic.
    fn stretch(self: &Arc<Self>, journal: RevisionId) -> Result<Option<Stretch>, BrokerError> {
        let Some(subscription) = self.store.subscription_of(journal)? else { return Ok(None) };
        let reader = Reader::subscription(self.clone(), subscription.name, None);
        let mut page = match reader.and_then(|mut reader| reader.next_page(PAGE)) {
            Err(BrokerError::NotFound(_)) => return Ok(None),
            page => page?,
        };
        // An event that was published after a change was answered must meet that change.
        let Some(subscription) = self.store.subscription_of(journal)? else { return Ok(None) };
        let keys = stored_subscription(&subscription.revision)?;
        let (is_active, screen) =
            (self.pause_of(&subscription)?.is_none(), Screen::of(&subscription, &keys)?);
        let Some(topic) = keys.to_topic().filter(|_| is_active) else { return Ok(None) };
        let entries = self.sift_page(screen.as_ref(), &mut page);
        Ok(Some(Stretch { subscription, topic, delay: keys.delay(), page, entries }))
    }

    /// Takes the events out of a page, and cuts it short if that is slow. A filter may run its owner's stylesheet,
    /// so this comes before the gate, where others would wait for it.
    fn sift_page(&self, screen: Option<&Screen>, page: &mut Page) -> Vec<Entry> {
        let (mut entries, start) = (Vec::<Entry>::new(), Instant::now());
        for entry in std::mem::take(&mut page.events) {
            let event = entry.event.clone();
            let is_held = |(_, sifted): &Entry| matches!(sifted, Err(BrokerError::NoModule { .. }));
            if entries.last().is_some_and(|last| is_held(last) || start.elapsed() > TURN) {
                (page.cursor.position, page.is_full) = (event.position - 1, true);
                break;
            }
            let sifted = match screen {
                Some(screen) => screen.sift(self, entry),
                None => Ok(Sifted::Passed(Box::new(entry))),
            };
            entries.push((event, sifted));
        }
        entries
    }

    /// Also says whether that is all of it: it ends when it has taken much time or memory, or before an entry that
    /// needs a missing module, and fails if that is the first. The caller holds `keeping` and the gate.
    fn draft_stretch(&self, stretch: Stretch) -> Result<(Write, bool), BrokerError> {
        let Stretch { subscription, topic, delay, page, entries } = stretch;
        let (index, mut tally) = (self.knowledge.index(), Tally::default());
        let (mut end, start) = (page.cursor.position, Instant::now());
        for (at, (event, sifted)) in entries.into_iter().enumerate() {
            if at > 0 && (tally.bytes > self.most_routed_bytes() || start.elapsed() > TURN) {
                end = event.position - 1;
                break;
            }
            match self.draft_entry(&index, &subscription, (&topic, delay), sifted) {
                Err(BrokerError::NoModule { .. }) if at > 0 => {
                    end = event.position - 1;
                    break;
                }
                drafted => tally.add(self, event, drafted?),
            }
        }
        match page.gap {
            Some(gap) => tally.ledger.gap(gap.reason, end),
            None => tally.ledger.settle(end),
        }
        Ok((tally.into_write(self, &index, &subscription)?, end == page.cursor.position))
    }

    fn draft_entry(
        &self,
        index: &Index,
        subscription: &StoredSubscription,
        (topic, delay): (&str, Option<Duration>),
        sifted: Result<Sifted, BrokerError>,
    ) -> Result<Drafted, BrokerError> {
        match sifted {
            Ok(Sifted::Passed(entry)) => match entry.error() {
                Some(cause) => Ok(Err(Unsent::Failed(Stage::Transform, cause.to_owned()))),
                None => self.draft_forwarded(
                    index,
                    subscription,
                    (topic, delay),
                    &entry.event,
                    entry.outputs().as_deref(),
                ),
            },
            Ok(Sifted::Rerouted(to, event)) => {
                self.draft_forwarded(index, subscription, (&to, delay), &event, None)
            }
            Err(error) => Unsent::of(error, Stage::Filter).map(Err),
        }
    }

    /// `made` is what the subscription's transform gave.
    fn draft_forwarded(
        &self,
        index: &Index,
        subscription: &StoredSubscription,
        (topic, delay): (&str, Option<Duration>),
        event: &StoredEvent,
        made: Option<&[Output]>,
    ) -> Result<Drafted, BrokerError> {
        if made.is_some_and(<[Output]>::is_empty) {
            return Ok(Ok(Default::default()));
        }
        if let Some(cause) = self.hop_fault(event) {
            return Ok(Err(Unsent::Failed(Stage::Delivery, cause)));
        }
        if (made.is_some() || delay.is_some())
            && let Some(looped) =
                self.loop_fault(subscription.journal, event, made.map_or(1, <[Output]>::len))
        {
            return Ok(Err(looped));
        }
        let firing = || Firing::new(self, index, subscription, event);
        let (drafted, stage) = match (made, delay) {
            (Some(outputs), _) => (firing().draft((topic, delay), outputs), Stage::Transform),
            (None, Some(delay)) => (firing().hold_back(topic, delay), Stage::Delivery),
            (None, None) => {
                let copy = self.draft_copy(index, subscription, topic, event);
                (copy.map_err(|error| error.at(format!("{topic} cannot take it: "))), Stage::Delivery)
            }
        };
        match drafted {
            Ok(drafted) => Ok(Ok(drafted)),
            Err(error) => Unsent::of(error, stage).map(Err),
        }
    }

    /// The same event, with the graph that it has.
    fn draft_copy(
        &self,
        index: &Index,
        subscription: &StoredSubscription,
        topic: &str,
        event: &StoredEvent,
    ) -> Result<(Drafts, usize), BrokerError> {
        self.check_publish(&subscription.name.owner, topic)?;
        let (revision, id) = (subscription.revision.id, subscription.name.id.clone());
        let label = stored_subscription(&subscription.revision)?.knownow().and_then(|it| it.label());
        let publication = Publication {
            topic: topic.to_owned(),
            expires: event.expires,
            hops: event.hops + 1,
            uid: Some(event.uid),
            publisher: event.publisher.clone(),
            origin: event.origin.clone(),
            cause: event.cause.clone(),
            via: Some(Box::new(Via { revision, id, from: event.topic.clone(), label })),
            ..Publication::default()
        };
        let (time, mut scratch) = (clock::now(), Scratch::default());
        scratch.event = self.thaw(event)?.0;
        scratch.event.set_time(clock::system_time(time));
        let mut drafter = Drafter::new(self, &publication, time, 1);
        drafter.is_transient = self.topics.settings(&publication.topic).is_transient();
        drafter.sender = &subscription.name.owner;
        drafter.enter(index, &mut scratch)?;
        let size = drafter.size();
        Ok((drafter.finish()?, size))
    }
}

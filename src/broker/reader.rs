//! Reading a journal in log order, a page at a time.
//!
//! A live stream is a revision with no subscription. It shares the index, the match sets and this
//! reader, so a slow one holds no memory: it only falls behind in the log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::cursor::LIVE;
use super::journal::span;
use super::listeners::Listener;
use super::requests::Seat;
use super::retention::StreamLosses;
use super::roster::Role;
use super::subscriptions::stored_pattern;
use super::wakeups::Watch;
use super::{Broker, BrokerError, Cursor, Notification, clock};
use crate::pattern::{Pattern, Subscription};
use crate::store::{Failure, Name, Position, Revision, RevisionId, StoredSubscription};

/// A page takes no further notification once it is this large.
const PAGE_BYTES: usize = 4 << 20;
/// Nor after this long, if a stylesheet makes them: each may take seconds.
const STYLESHEET_TIME: Duration = Duration::from_secs(1);
/// A stalled stream holds one page, and there may be thousands.
const STREAM_PAGE_BYTES: usize = 64 << 10;
/// A decision that lets nothing in wakes nobody, so a reader that waits for one looks again this often.
pub(super) const UNDECIDED_PAUSE: Duration = Duration::from_millis(50);

/// Why a reader may have missed events.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Gap {
    pub(crate) reason: &'static str,
    pub(crate) detail: &'static str,
}

impl Gap {
    pub(super) const GONE: Self =
        Self { reason: "gone", detail: "events after the cursor have expired or are no longer kept" };
    const FORBIDDEN: Self = Self {
        reason: "forbidden",
        detail: "events after the cursor are in topics that the owner may no longer read",
    };
    const FOREIGN: Self = Self {
        reason: "foreign_cursor",
        detail: "the cursor is not one that this broker gave out for this subscription, so reading starts from the last acknowledged event",
    };
    const AWAY: Self = Self {
        reason: "not_kept",
        detail: "a live stream does not get what was published while it was away; a subscription does",
    };
}

#[derive(Debug, Serialize)]
pub(crate) struct Page<E = Notification> {
    pub(crate) events: Vec<E>,
    /// Covers the page's events and its gap.
    pub(crate) cursor: Cursor,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gap: Option<Gap>,
    /// An event, since the last page, on which the pattern could not be decided.
    #[serde(skip)]
    pub(crate) failure: Option<Failure>,
    /// Whether the journal may hold more already.
    #[serde(skip)]
    pub(crate) is_full: bool,
    /// Whether the journal ends at a candidate that is not decided yet.
    #[serde(skip)]
    pub(crate) is_undecided: bool,
}

impl<E> Page<E> {
    pub(super) fn map<T>(self, convert: impl FnMut(E) -> T) -> Page<T> {
        let Self { events, cursor, gap, failure, is_full, is_undecided } = self;
        Page {
            events: events.into_iter().map(convert).collect(),
            cursor,
            gap,
            failure,
            is_full,
            is_undecided,
        }
    }
}

/// What a reader gets of one entry.
pub(super) enum Fetched {
    Event(Box<Notification>),
    /// With no gap, the subscription caused the event itself, or it is a request that is over or is another's.
    Passed(Option<Gap>),
}

enum Source {
    Subscription {
        name: Name,
        /// As it was when the count of changes stood at this number.
        known: Option<(u64, Box<StoredSubscription>)>,
    },
    Live {
        owner: String,
        revision: Revision,
        /// The positions of its replay, which all come before the revision is in force.
        replayed: Vec<Position>,
        listener: Listener,
        losses: StreamLosses,
    },
}

pub(crate) struct Reader {
    broker: Arc<Broker>,
    source: Source,
    /// Of the last entry that was handed out.
    cursor: Cursor,
    /// The journal has no entry between the cursor and this position.
    scanned: Position,
    /// For the first page.
    gap: Option<Gap>,
    watch: Watch,
    reported: Option<Failure>,
    is_undecided: bool,
    page_bytes: usize,
    /// A stream's, as a listener for requests.
    seat: Option<Seat>,
    /// Whether it reads for one of several consumers.
    pub(super) is_leasing: bool,
    /// The last revision that was needed, and its pattern if a match has rows or a graph to show.
    pattern: Option<(RevisionId, Option<Pattern>)>,
}

/// The entries that a page is made from.
pub(super) struct Entries {
    pub(super) revisions: Vec<Revision>,
    /// Positions, each with the index of its revision.
    pub(super) found: Vec<(Position, usize)>,
    /// The floor, if entries that this reader has not seen went under it.
    pub(super) skipped_to: Option<Position>,
    pub(super) head: Position,
    pub(super) is_undecided: bool,
}

impl Reader {
    /// Reads a subscription from a cursor, else from its last acknowledged event.
    pub(crate) fn subscription(
        broker: Arc<Broker>,
        name: Name,
        after: Option<&str>,
    ) -> Result<Self, BrokerError> {
        let subscription = broker.subscription(&name)?;
        let position = after.and_then(|cursor| broker.resolve(&subscription, cursor));
        let gap = (after.is_some() && position.is_none()).then_some(Gap::FOREIGN);
        let cursor =
            broker.cursor(subscription.journal, position.unwrap_or(subscription.acknowledged.position));
        Ok(Self::new(
            broker,
            Source::Subscription { name, known: None },
            subscription.revision.id,
            cursor,
            gap,
        ))
    }

    /// Reads what matches from now on, after any replay. `after` is where an earlier live stream ended.
    pub(crate) fn live(
        broker: Arc<Broker>,
        owner: &str,
        subscription: &Subscription,
        after: Option<&str>,
    ) -> Result<Self, BrokerError> {
        subscription.check_live().map_err(|error| BrokerError::Invalid(error.to_string()))?;
        let pattern = broker.check_pattern(subscription)?;
        broker.access.check_filter(owner, pattern.topic())?;
        broker.check_journal(owner, &pattern)?;
        broker.access.admit_subscriptions(owner, broker.roster.count(owner) + 1)?;
        let (definition, turn) = (subscription.to_json(), broker.take_turn()?);
        let (id, role, mut cursor) =
            (broker.new_revision(), Role::of(&pattern), broker.cursor(LIVE, broker.store.head()));
        let losses = broker.retention.streams.follow(id);
        let listener = Listener::start(&broker, (id, owner), (&definition, &pattern))?;
        drop(turn);
        let resumed = after.and_then(|after| cursor.resolve(after));
        // A publish that is under way has not moved the head yet, but has matched events without this pattern.
        let has_missed = after.is_some()
            && (resumed != Some(broker.store.head()) || resumed != Some(listener.boundary()?));
        let gap = has_missed.then_some(Gap::AWAY);
        let (mut in_force, mut replayed) = (0..Position::MAX, Vec::new());
        if let Some(replay) = subscription.replay() {
            let boundary;
            (replayed, boundary) = broker.replay(&listener, owner, &pattern, &role, replay)?;
            replayed.retain(|position| resumed.is_none_or(|resumed| *position > resumed));
            in_force.start = boundary + 1;
            cursor.position = replayed.first().map_or(boundary, |first| first - 1);
        }
        let revision = Revision { id, in_force, definition, has_candidates: false };
        let source = Source::Live { owner: owner.to_owned(), revision, replayed, listener, losses };
        Ok(Self::new(broker, source, id, cursor, gap))
    }

    fn new(
        broker: Arc<Broker>,
        source: Source,
        revision: RevisionId,
        cursor: Cursor,
        gap: Option<Gap>,
    ) -> Self {
        let mut watch = broker.wakeups.watch(revision);
        let reported = watch.reset();
        let (scanned, page_bytes) = (cursor.position, PAGE_BYTES);
        Self {
            broker,
            source,
            cursor,
            scanned,
            gap,
            watch,
            reported,
            is_undecided: false,
            page_bytes,
            seat: None,
            is_leasing: false,
            pattern: None,
        }
    }

    /// Makes its pages small, and lets it handle requests.
    pub(crate) fn for_stream(self) -> Self {
        let (place, is_live) = match &self.source {
            Source::Subscription { name, .. } => ((self.cursor.journal, name.owner.as_str()), false),
            Source::Live { owner, revision, .. } => ((revision.id, owner.as_str()), true),
        };
        let seat = Some(Seat::take(&self.broker, place, is_live, self.is_leasing));
        Self { page_bytes: STREAM_PAGE_BYTES, seat, ..self }
    }

    pub(super) fn page_bytes(&self) -> usize {
        self.page_bytes
    }

    pub(crate) fn cursor(&self) -> Cursor {
        self.cursor
    }

    pub(super) fn seek(&mut self, after: Position) {
        (self.cursor.position, self.scanned) = (after, after);
    }

    /// Returns when there may be something after the last page.
    pub(crate) async fn woken(&mut self) {
        if self.is_undecided {
            let _ = tokio::time::timeout(UNDECIDED_PAUSE, self.watch.woken()).await;
        } else {
            self.watch.woken().await;
        }
    }

    /// For a reader whose entries another looks up. Says whether it watched another revision until now.
    pub(super) fn watch(&mut self, revision: RevisionId) -> bool {
        let is_new = self.watch.revision != revision;
        if is_new {
            self.watch = self.broker.wakeups.watch(revision);
        }
        is_new
    }

    /// Forgets the wake-ups so far, and gives the latest failure if it is new.
    pub(super) fn rearm(&mut self) -> Option<Failure> {
        let failure = self.watch.reset().filter(|failure| self.reported.as_ref() != Some(failure))?;
        Some(self.reported.insert(failure).clone())
    }

    pub(crate) fn next_page(&mut self, limit: usize) -> Result<Page, BrokerError> {
        let failure = self.rearm();
        let Entries { revisions, found, skipped_to, head, is_undecided } = self.entries(limit)?;
        let mut gap = self.gap.take();
        if let Some(floor) = skipped_to {
            self.cursor.position = floor;
            gap.get_or_insert(Gap::GONE);
        }
        let (mut events, mut size, start) = (Vec::new(), 0, Instant::now());
        let mut is_full = found.len() == limit;
        for (position, revision) in found {
            let has_stylesheet = matches!(&self.pattern, Some((_, Some(it))) if it.stylesheet().is_some());
            if size >= self.page_bytes || (has_stylesheet && size > 0 && start.elapsed() > STYLESHEET_TIME) {
                is_full = true;
                break;
            }
            self.cursor.position = position;
            match self.fetch(position, &revisions[revision])? {
                Fetched::Event(notification) => {
                    size += notification.size();
                    events.push(*notification);
                }
                Fetched::Passed(reason) => gap = gap.or(reason),
            }
        }
        self.scanned = if is_full { self.cursor.position } else { self.scanned.max(head) };
        Ok(Page { events, cursor: self.cursor, gap, failure, is_full, is_undecided })
    }

    /// The owner's permissions count as they are now, not as they were when the event matched.
    pub(super) fn fetch(&mut self, position: Position, revision: &Revision) -> Result<Fetched, BrokerError> {
        let Some(event) = self.broker.store.event(position)?.filter(|event| !event.has_expired(clock::now()))
        else {
            return Ok(Fetched::Passed(Some(Gap::GONE)));
        };
        let (owner, subscription) = match &self.source {
            Source::Subscription { name, .. } => (&name.owner, Some(name.id.as_str())),
            Source::Live { owner, .. } => (owner, None),
        };
        if !self.broker.access.may_see(owner, &event) {
            return Ok(Fetched::Passed(Some(Gap::FORBIDDEN)));
        }
        if event.cause.as_ref().is_some_and(|cause| cause.journal == self.cursor.journal) {
            return Ok(Fetched::Passed(None));
        }
        if let Some(deadline) = event.deadline
            && !self.broker.hands_over((&event, deadline), revision, self.seat.as_ref(), self.is_leasing)?
        {
            return Ok(Fetched::Passed(None));
        }
        let Revision { id, definition, .. } = revision;
        let is_needed = |pattern: &Pattern| pattern.shapes_notifications() || !pattern.slices().is_empty();
        if self.pattern.as_ref().is_none_or(|(parsed, _)| parsed != id) {
            self.pattern = Some((*id, Some(stored_pattern(*id, definition)?).filter(is_needed)));
        }
        let pattern = self.pattern.as_ref().and_then(|(_, pattern)| pattern.as_ref());
        let cursor = Cursor { position, ..self.cursor };
        if pattern.is_some_and(|pattern| !pattern.slices().is_empty()) {
            return Ok(match self.broker.verdict(cursor.journal, &event)? {
                Some(shaped) => {
                    Fetched::Event(Box::new(Notification::new(cursor, subscription, event, shaped)))
                }
                None => Fetched::Passed(Some(Gap::GONE)),
            });
        }
        let start = pattern.map(|_| Instant::now());
        let notification = self.broker.notification(cursor, subscription, pattern, event)?;
        if let Some(start) = start {
            self.broker.roster.costs.charge_processing(*id, start.elapsed());
        }
        Ok(Fetched::Event(Box::new(notification)))
    }

    /// The order of the reads matters. The subscription is read after the head and the floor, so it
    /// knows every revision up to the one and every loss under the other.
    pub(super) fn entries(&mut self, limit: usize) -> Result<Entries, BrokerError> {
        let (broker, scanned) = (&self.broker, self.scanned);
        loop {
            let floor = broker.store.floor()?;
            let mut head = broker.store.head().max(floor);
            let after = floor.max(scanned);
            let (mut found, mut is_undecided) = (Vec::new(), false);
            let (revisions, may_be_lost) = match &mut self.source {
                Source::Live { revision, replayed, losses, listener, .. } => {
                    listener.check()?;
                    let (passed, unread) =
                        replayed.split_at(replayed.partition_point(|position| *position <= after));
                    found.extend(unread.iter().take(limit).map(|position| (*position, 0)));
                    (vec![revision.clone()], losses.last().max(passed.last().copied().unwrap_or(0)))
                }
                Source::Subscription { name, known } => {
                    let changes = broker.changes.settled();
                    // Losses and decisions are no changes, so where they matter the copy will not do.
                    let subscription = match known.take() {
                        Some((at, copy))
                            if Some(at) == changes && scanned >= floor && is_plain(&copy, after) =>
                        {
                            copy
                        }
                        _ => Box::new(broker.subscription(name)?),
                    };
                    if subscription.journal != self.cursor.journal {
                        return Err(BrokerError::NotFound(format!(
                            "the subscription {:?} was deleted",
                            name.id
                        )));
                    }
                    if subscription.revision.id != self.watch.revision {
                        self.watch = broker.wakeups.watch(subscription.revision.id);
                        continue;
                    }
                    let revisions = broker.revisions(&subscription, after)?;
                    let decided = subscription.decided.max(after);
                    if let Some((first, _)) = broker.candidates(&revisions, decided, head, 1)?.first() {
                        (head, is_undecided) = (first - 1, true);
                    }
                    // Nothing is recorded of acknowledged entries that have gone.
                    let acknowledged = &subscription.acknowledged;
                    let forgotten = if acknowledged.count > 0 { acknowledged.position } else { 0 };
                    let may_be_lost = forgotten.max(subscription.lost.position);
                    *known = changes.map(|at| (at, subscription));
                    (revisions, may_be_lost)
                }
            };
            for (at, revision) in revisions.iter().enumerate() {
                if found.len() < limit {
                    let positions = broker.store.journal(
                        revision.id,
                        span(revision, after, head),
                        limit - found.len(),
                    )?;
                    found.extend(positions.into_iter().map(|position| (position, at)));
                }
            }
            // If the floor has risen past the start, the journal may have forgotten entries meanwhile.
            if broker.store.floor()? <= after {
                let skipped_to = (scanned < floor.min(may_be_lost)).then_some(floor);
                self.is_undecided = is_undecided;
                return Ok(Entries { revisions, found, skipped_to, head, is_undecided });
            }
        }
    }
}

/// Whether all that comes after a position belongs to the current revision, and needs no deciding.
fn is_plain(StoredSubscription { revision, .. }: &StoredSubscription, after: Position) -> bool {
    !revision.has_candidates && after + 1 >= revision.in_force.start
}

//! The half of a courier that blocks: it reads the journal, and says what to do next.

mod asking;
mod batch;
mod replies;
mod rewrite;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::backoff::{Backoff, Policy};
use super::destination::{Destination, Outcome, Parcel};
use super::ledger::Ledger;
use super::retrying::LastError;
use super::slots::{Need, Slot};
use super::unsent::Unsent;
use crate::broker::filters::{Screen, Sifted};
use crate::broker::notification::Notification;
use crate::broker::reports::Stage;
use crate::broker::subscriptions::stored_subscription;
use crate::broker::{Broker, BrokerError, Reader, clock};
use crate::store::{Position, RevisionId, StoredEvent, StoredSubscription, Uid};

/// An event is given up this long before retention could take it, so that it can still be pinned.
const GIVE_UP_MARGIN: Duration = Duration::from_millis(250);

pub(super) enum Step {
    /// Nothing is to be done until something wakes the courier.
    Idle,
    Again,
    Rest(Instant),
    /// There is no room for the next try.
    Queue(Need),
    Send(Box<Try>),
}

pub(super) struct Try {
    pub(super) destination: Arc<Destination>,
    pub(super) parcel: Parcel,
    pub(super) event: Arc<StoredEvent>,
    pub(super) followers: Vec<Arc<StoredEvent>>,
    pub(super) slot: Slot,
}

/// The subscription as it was when the count of changes stood at `changes`.
#[derive(Clone)]
struct Standing {
    changes: Option<u64>,
    subscription: Arc<StoredSubscription>,
    /// None while it is paused, or if it is only read.
    destination: Option<Arc<Destination>>,
    /// The filters on the way to that.
    screen: Option<Arc<Screen>>,
    /// That of a KnowNow route. If its `to` is a topic, this is its destination too.
    rewriter: Option<Arc<Destination>>,
    topic: Option<Arc<str>>,
    /// Whether it is forwarded to that with no try.
    is_local: bool,
    may_have_candidates: bool,
}

pub(super) struct Desk {
    broker: Arc<Broker>,
    journal: RevisionId,
    standing: Option<Standing>,
    /// Its destination's server's.
    turns: Option<Arc<Semaphore>>,
    /// Kept only while it stands at `settled`.
    reader: Option<Reader>,
    /// As in the ledger, but it outlasts a write, and is past those in `asking`.
    settled: Position,
    asking: BTreeSet<Position>,
    /// The last entry that was counted towards a loop, which its further tries are not.
    counted: Position,
    pace: batch::Pace,
    /// What the rewriter made of an entry.
    rewritten: Option<(Position, bytes::Bytes)>,
    returned: Option<replies::Returned>,
    ledger: Ledger,
    backoff: Option<Backoff>,
    /// Of the last try that failed.
    last_error: Option<LastError>,
}

impl Desk {
    pub(super) fn new(broker: Arc<Broker>, journal: RevisionId) -> Self {
        let ledger = Ledger::default();
        Self {
            broker,
            journal,
            standing: None,
            turns: None,
            reader: None,
            settled: 0,
            asking: BTreeSet::new(),
            counted: 0,
            pace: batch::Pace::default(),
            rewritten: None,
            returned: None,
            ledger,
            backoff: None,
            last_error: None,
        }
    }

    /// Learns of its subscription, which is cheap.
    pub(super) fn open(&mut self) -> Result<(), BrokerError> {
        if let Some(Standing { subscription, .. }) = self.standing()?
            && let Some((backoff, last_error)) = self.broker.kept_wait(&subscription)?
        {
            (self.backoff, self.last_error) = (Some(backoff), Some(last_error));
            self.broker.set_retrying(self.journal, self.backoff);
        }
        Ok(())
    }

    /// One is to be held during a step.
    pub(super) fn turns(&self) -> Option<Arc<Semaphore>> {
        self.turns.clone()
    }

    /// Whether a step publishes, and so waits for a sync.
    pub(super) fn is_local(&self) -> bool {
        self.standing.as_ref().is_some_and(|standing| standing.is_local)
    }

    pub(super) fn may_have_candidates(&self) -> bool {
        self.standing.as_ref().is_some_and(|standing| standing.may_have_candidates)
    }

    /// Counts the time of a try.
    pub(super) fn charge(&self, time: Duration) {
        self.broker.delivery.meters.seconds.observe(time.as_secs_f64());
        if let Some(Standing { subscription, .. }) = &self.standing {
            self.broker.roster.costs.charge_delivering(subscription.revision.id, time);
        }
    }

    /// Decides some candidates, and says whether those were all.
    pub(super) fn decide(&mut self) -> Result<bool, BrokerError> {
        Ok(!self.broker.insist(|| self.broker.decide(self.journal))?)
    }

    pub(super) fn write_due(&self) -> Option<Instant> {
        self.returned.as_ref().map(|_| Instant::now()).or(self.ledger.due())
    }

    pub(super) fn write(&mut self) -> Result<(), BrokerError> {
        if self.returned.is_some() {
            return self.conclude();
        }
        let has_news = self.ledger.due().is_some();
        self.take_ledger().write(&self.broker, self.journal)?;
        if has_news {
            self.tell_publishers();
        }
        Ok(())
    }

    /// For one that was never begun.
    pub(super) fn forget_try(&mut self) {
        self.reader = None;
    }

    /// The owner has changed something, which may be what was wrong.
    pub(super) fn end_backoff(&mut self) {
        if self.backoff.take().is_some() {
            self.broker.forget_wait(self.journal);
            self.broker.set_retrying(self.journal, None);
        }
    }

    /// `slot` is one that the courier has queued for. Each try reads its event anew, so that permission is
    /// checked again and no event is held in between.
    pub(super) fn step(&mut self, slot: Option<Slot>, is_decided: bool) -> Result<Step, BrokerError> {
        match self.advance(slot, is_decided) {
            // The event waits for its module as it would for a destination that is away.
            Err(BrokerError::NoModule { uid, detail }) => {
                if let (None, Some(Standing { subscription, .. })) = (self.backoff, &self.standing) {
                    self.broker.hold(subscription.revision.id)?;
                }
                Ok(Step::Rest(self.retry(uid, detail, None)))
            }
            step => step,
        }
    }

    fn advance(&mut self, slot: Option<Slot>, is_decided: bool) -> Result<Step, BrokerError> {
        if self.ledger.due().is_some_and(|due| due <= Instant::now()) {
            self.write()?;
        }
        let Some(Standing { subscription, destination, is_local, may_have_candidates, .. }) =
            self.standing()?
        else {
            return Ok(Step::Idle);
        };
        let has_candidates = may_have_candidates && !is_decided;
        let idle = if has_candidates { Step::Again } else { Step::Idle };
        if is_local && !self.asking.is_empty() {
            return Ok(Step::Idle);
        }
        if is_local {
            // What it delivered before it was replaced.
            self.write()?;
            let has_more = self.broker.forward(self.journal)?;
            self.end_backoff();
            return Ok(if has_more { Step::Again } else { idle });
        }
        if destination.is_none() {
            return Ok(idle);
        }
        let (mut reader, notification, is_full) = match self.read(&subscription) {
            // It was deleted just now.
            Err(BrokerError::NotFound(_)) => return Ok(Step::Idle),
            read => read?,
        };
        let Some(notification) = notification else {
            self.reader = Some(reader);
            return Ok(if is_full { Step::Again } else { idle });
        };
        // An event that was published after a change was answered must meet that change.
        let Some(Standing { destination: Some(destination), screen, .. }) = self.standing()? else {
            return Ok(Step::Again);
        };
        let event = notification.event.clone();
        if self.is_behind_requests(&event) {
            return Ok(Step::Idle);
        }
        let Some(notification) = self.sift(screen.as_deref(), notification)? else {
            self.reader = Some(reader);
            return Ok(Step::Again);
        };
        if notification.is_void() {
            self.reader = Some(reader);
            self.record(event, Some(Outcome::Delivered));
            return Ok(Step::Again);
        }
        if self.is_an_echo(&event) {
            self.reader = Some(reader);
            self.settle(event.position);
            self.ledger.settle(event.position);
            return Ok(Step::Again);
        }
        // A response may come back as an event, so webhooks can make a loop too.
        let is_new = std::mem::replace(&mut self.counted, event.position) != event.position;
        if let Some(looped) = is_new.then(|| self.broker.loop_fault(self.journal, &event, 1)).flatten() {
            self.reader = Some(reader);
            self.pass_over(event, looped);
            return Ok(Step::Again);
        }
        if let Some((stage, detail)) = self.hopeless(&notification)? {
            self.reader = Some(reader);
            self.pass_over(event, Unsent::Failed(stage, detail));
            return Ok(Step::Again);
        }
        if matches!(*destination, Destination::Reply(_)) {
            self.reader = Some(reader);
            return self.reply(event, &notification).map(|()| Step::Again);
        }
        if let Some(Backoff { next_try, .. }) =
            self.backoff.filter(|backoff| backoff.next_try > Instant::now())
        {
            return Ok(if has_candidates { Step::Again } else { Step::Rest(self.next_look(next_try)) });
        }

        let Some((destination, notification)) = self.rewrite(destination, notification)? else {
            self.reader = Some(reader);
            return Ok(Step::Again);
        };

        let (followers, behind) = match destination.takes_batches()
            && self.rewritten.is_none()
            && self.answers_by(&event).is_none()
        {
            true => self.followers(&mut reader, &notification, screen.as_deref())?,
            false => Default::default(),
        };
        let size = notification.size() + behind.iter().map(Notification::size).sum::<usize>();
        let delivery = &self.broker.delivery;
        // The event and its parcel, which is not made until there is room for it.
        let need = Need::new(destination.server(), self.backoff.is_some(), 2 * size);
        let Some(slot) = slot.filter(|slot| slot.covers(&need)).or_else(|| delivery.slots.try_take(&need))
        else {
            return Ok(Step::Queue(need));
        };
        let parcel =
            self.listen(&destination, &event, destination.pack(&notification, &behind, &self.broker)?);
        self.reader = Some(reader);
        Ok(Step::Send(Box::new(Try { destination, parcel, event, followers, slot })))
    }

    /// Whether it comes of a message that this subscription gave to its gateway. No subscription gets what it caused.
    fn is_an_echo(&self, event: &StoredEvent) -> bool {
        let destination = self.standing.as_ref().and_then(|standing| standing.destination.as_deref());
        matches!(destination, Some(Destination::Gateway(_)))
            && event
                .cause
                .as_ref()
                .is_some_and(|cause| self.broker.returned_to(self.journal, cause).is_some())
    }

    /// None if the filters have settled it.
    fn sift(
        &mut self,
        screen: Option<&Screen>,
        entry: Notification,
    ) -> Result<Option<Notification>, BrokerError> {
        let Some(screen) = screen else { return Ok(Some(entry)) };
        let event = entry.event.clone();
        match screen.sift(&self.broker, entry) {
            Ok(Sifted::Passed(notification)) => return Ok(Some(*notification)),
            Ok(Sifted::Rerouted(topic, changed)) => {
                self.write()?;
                self.broker.divert(self.journal, event.clone(), &topic, &changed)?;
                self.settled = event.position;
            }
            Err(error) => self.pass_over(event, Unsent::of(error, Stage::Filter)?),
        }
        self.end_backoff();
        Ok(None)
    }

    /// Takes note of how a try ended, if it did. This does not block.
    fn record(&mut self, event: Arc<StoredEvent>, outcome: Option<Outcome>) {
        match outcome.map(|outcome| self.for_requests(&event, outcome)) {
            None => self.reader = None,
            Some(Outcome::Responded(reply)) => self.keep_response(event, reply),
            Some(Outcome::Delivered) => {
                self.broker.delivery.meters.delivered.inc();
                self.settle(event.position);
                self.ledger.delivered(event.position);
                self.end_backoff();
            }
            Some(Outcome::Rewritten(payload)) => {
                (self.rewritten, self.reader) = (Some((event.position, payload)), None);
            }
            Some(Outcome::Refused(cause)) => {
                self.pass_over(event, Unsent::Failed(Stage::Delivery, cause));
                self.end_backoff();
            }
            Some(Outcome::Gone(cause)) => {
                self.reader = None;
                self.ledger.error(event.uid, cause);
                if let Some(standing) = &mut self.standing {
                    standing.changes = None;
                    self.ledger.gone(standing.subscription.clone());
                }
            }
            Some(Outcome::Retry { cause, wait }) => {
                self.retry(event.uid, cause, wait);
            }
        }
    }

    /// Gives the time of the next try.
    fn retry(&mut self, uid: Uid, cause: String, wait: Option<Duration>) -> Instant {
        let delivery = &self.broker.delivery;
        if let (None, Some(Standing { subscription, .. })) = (self.backoff, &self.standing) {
            tracing::warn!("delivery for the subscription {:?} is retrying: {cause}", subscription.name.id);
        }
        delivery.meters.retries.inc();
        let policy = match self.standing.as_ref().and_then(|standing| standing.destination.as_deref()) {
            Some(Destination::Mesh(_)) => Policy::OF_THE_MESH,
            _ => delivery.backoff,
        };
        let backoff = policy.after_failure(self.backoff, wait);
        (self.backoff, self.reader) = (Some(backoff), None);
        if let Some(Standing { subscription, .. }) = &self.standing {
            self.broker.keep_wait(subscription, self.settled, backoff, (uid, &cause));
        }
        self.broker.set_retrying(self.journal, self.backoff);
        // The same fault again is not worth a write.
        if self.last_error.replace((uid, cause.clone())) != self.last_error {
            self.ledger.error(uid, cause);
        }
        backoff.next_try
    }

    fn pass_over(&mut self, event: Arc<StoredEvent>, unsent: Unsent) {
        self.settle(event.position);
        unsent.note(event, &mut self.ledger, &self.broker.delivery);
    }

    /// None once it is deleted.
    fn standing(&mut self) -> Result<Option<Standing>, BrokerError> {
        let changes = self.broker.changes.settled();
        if changes.is_none() || self.standing.as_ref().is_none_or(|standing| standing.changes != changes) {
            let Some(subscription) = self.broker.store.subscription_of(self.journal)? else {
                return Ok(None);
            };
            let keys = stored_subscription(&subscription.revision)?;
            let damaged = |cause: String| BrokerError::damaged("a subscription's destination", cause);
            let rewriter = Destination::rewriter_of(&keys).map_err(damaged)?.map(Arc::new);
            let topic = keys.to_topic().map(Arc::<str>::from);
            let is_local = topic.is_some() && rewriter.is_none();
            let mut destination =
                Destination::of(&keys, &self.broker).map_err(damaged)?.map(Arc::new).or(rewriter.clone());
            if destination.is_some() && self.broker.pause_of(&subscription)?.is_some() {
                destination = None;
            }
            self.turns = destination.as_ref().map(|to| self.broker.delivery.slots.turns(to.server()));
            let screen =
                if destination.is_some() { Screen::of(&subscription, &keys)?.map(Arc::new) } else { None };
            let revisions = self.broker.revisions(&subscription, subscription.decided)?;
            let may_have_candidates = revisions.iter().any(|revision| revision.has_candidates)
                || self.broker.roster.fills.has(self.journal);
            let subscription = Arc::new(subscription);
            self.standing = Some(Standing {
                changes,
                subscription,
                destination,
                screen,
                rewriter,
                topic,
                is_local,
                may_have_candidates,
            });
        }
        Ok(self.standing.clone())
    }

    /// The next notification, a reader that stands after it, and whether more may follow.
    fn read(
        &mut self,
        subscription: &StoredSubscription,
    ) -> Result<(Reader, Option<Notification>, bool), BrokerError> {
        if subscription.acknowledged.position > self.settled {
            (self.settled, self.reader) = (subscription.acknowledged.position, None);
        }
        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => {
                let cursor = self.broker.cursor(self.journal, self.settled).to_string();
                Reader::subscription(self.broker.clone(), subscription.name.clone(), Some(&cursor))?
            }
        };
        if reader.cursor().journal != self.journal {
            return Err(BrokerError::no_subscription(&subscription.name.id));
        }
        let mut page = reader.next_page(1)?;
        let notification = page.events.pop();
        let passed = page.cursor.position - u64::from(notification.is_some());
        match page.gap {
            Some(gap) => self.ledger.gap(gap.reason, passed),
            None if notification.is_none() && passed > self.settled => self.ledger.settle(passed),
            None => return Ok((reader, notification, page.is_full)),
        }
        self.settled = passed;
        Ok((reader, notification, page.is_full))
    }

    /// Why an event is not worth a try, or another one.
    fn hopeless(&self, notification: &Notification) -> Result<Option<(Stage, String)>, BrokerError> {
        if let Some(cause) = notification.error() {
            return Ok(Some((Stage::Transform, cause.to_owned())));
        }
        if let Some(cause) = self.broker.hop_fault(&notification.event) {
            return Ok(Some((Stage::Delivery, cause)));
        }
        let (Some(backoff), Some((_, cause))) = (self.backoff, &self.last_error) else { return Ok(None) };
        let wait = self.next_look(backoff.next_try).saturating_duration_since(Instant::now());
        let horizon = clock::now() + clock::millis(wait + GIVE_UP_MARGIN);
        let is_over = self.broker.owed_until(&notification.event, self.journal, horizon)? <= horizon;
        Ok(is_over
            .then(|| (Stage::Delivery, format!("given up at the journal limit; the last fault: {cause}"))))
    }

    /// A long `Retry-After` is waited out in parts, since events may reach the journal limit during it.
    fn next_look(&self, next_try: Instant) -> Instant {
        next_try.min(Instant::now() + self.broker.delivery.backoff.max)
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        if self.backoff.is_some() {
            self.broker.set_retrying(self.journal, None);
        }
    }
}

//! The half of a courier that blocks: it reads the journal, and says what to do next.

mod asking;
mod batch;
mod outcomes;
mod replies;
mod rewrite;
mod standing;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use self::standing::Standing;
use super::backoff::Backoff;
use super::destination::{Destination, Outcome, Parcel};
use super::ledger::Ledger;
use super::retrying::LastError;
use super::slots::{Need, Slot};
use super::unsent::Unsent;
use crate::broker::filters::{Screen, Sifted};
use crate::broker::notification::Notification;
use crate::broker::reports::Stage;
use crate::broker::{Broker, BrokerError, Reader};
use crate::store::{Position, RevisionId, StoredEvent, StoredSubscription};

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
        let looped = is_new.then(|| self.broker.loop_fault(self.journal, &event, 1)).flatten();
        if let Some(looped) = looped.or_else(|| self.bridge_fault(&event)) {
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

    fn is_a_gateway(&self) -> bool {
        let destination = self.standing.as_ref().and_then(|standing| standing.destination.as_deref());
        matches!(destination, Some(Destination::Gateway(_)))
    }

    /// Whether it comes of a message that this subscription gave to its gateway. No subscription gets what it caused.
    fn is_an_echo(&self, event: &StoredEvent) -> bool {
        self.is_a_gateway()
            && event
                .cause
                .as_ref()
                .is_some_and(|cause| self.broker.returned_to(self.journal, cause).is_some())
    }

    fn bridge_fault(&self, event: &StoredEvent) -> Option<Unsent> {
        self.is_a_gateway().then(|| self.broker.bridge_fault(self.journal, event)).flatten()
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
}

impl Drop for Desk {
    fn drop(&mut self) {
        if self.backoff.is_some() {
            self.broker.set_retrying(self.journal, None);
        }
    }
}

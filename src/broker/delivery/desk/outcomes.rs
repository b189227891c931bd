//! What follows a try: an event is settled, tried again later, or given up.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Desk, Standing};
use crate::broker::delivery::backoff::Policy;
use crate::broker::delivery::destination::{Destination, Outcome};
use crate::broker::delivery::unsent::Unsent;
use crate::broker::notification::Notification;
use crate::broker::reports::Stage;
use crate::broker::{BrokerError, clock};
use crate::store::{StoredEvent, Uid};

/// An event is given up this long before retention could take it, so that it can still be pinned.
const GIVE_UP_MARGIN: Duration = Duration::from_millis(250);

impl Desk {
    /// Takes note of how a try ended, if it did. This does not block.
    pub(super) fn record(&mut self, event: Arc<StoredEvent>, outcome: Option<Outcome>) {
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
    pub(super) fn retry(&mut self, uid: Uid, cause: String, wait: Option<Duration>) -> Instant {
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

    pub(super) fn pass_over(&mut self, event: Arc<StoredEvent>, unsent: Unsent) {
        self.settle(event.position);
        unsent.note(event, &mut self.ledger, &self.broker.delivery);
    }

    /// Why an event is not worth a try, or another one.
    pub(super) fn hopeless(
        &self,
        notification: &Notification,
    ) -> Result<Option<(Stage, String)>, BrokerError> {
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
    pub(super) fn next_look(&self, next_try: Instant) -> Instant {
        next_try.min(Instant::now() + self.broker.delivery.backoff.max)
    }
}

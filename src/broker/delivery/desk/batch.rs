//! Sending the events that wait behind the next one along with it.

use std::sync::Arc;

use super::Desk;
use crate::broker::delivery::destination::{Answer, Outcome};
use crate::broker::filters::{Screen, Sifted};
use crate::broker::notification::Notification;
use crate::broker::{BrokerError, Reader};
use crate::store::{Position, StoredEvent};

const MOST_FOLLOWERS: usize = 255;
/// Well under what proxies take in one request. An event that is larger goes alone.
const MOST_BYTES: usize = 256 << 10;

/// What the batches so far have shown.
pub(super) struct Pace {
    /// The events up to here were refused as a batch.
    singly_through: Position,
    /// How many entries to read ahead. Those after one that ends a batch are read in vain.
    reach: usize,
    /// Whether the one try that has failed was told when to come back. To come back with a single event
    /// would use the room that a quota has made for the batch.
    is_expected: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self { singly_through: 0, reach: MOST_FOLLOWERS, is_expected: false }
    }
}

impl Desk {
    /// The entries after `first` that need nothing but sending, and what is sent of each. The reader stands
    /// after `first`, and then after them.
    pub(super) fn followers(
        &mut self,
        reader: &mut Reader,
        first: &Notification,
        screen: Option<&Screen>,
    ) -> Result<(Vec<Arc<StoredEvent>>, Vec<Notification>), BrokerError> {
        let (mut events, mut sent, mut bytes) = (Vec::new(), Vec::new(), first.size());
        let (limit, position) = (self.pace.reach.min(MOST_BYTES / bytes), first.event.position);
        let is_failing = self.backoff.is_some() && !self.pace.is_expected;
        if limit == 0 || is_failing || position <= self.pace.singly_through {
            return Ok((events, sent));
        }
        // What is left out here is met again, and dealt with, when it is first.
        let page = reader.next_page(limit).ok();
        // An event that was published after a change was answered must meet that change.
        let changes = self.standing.as_ref().and_then(|standing| standing.changes);
        let is_current = changes.is_some() && changes == self.broker.changes.settled();
        // A page does not say where in it a gap lies.
        let page = page.filter(|page| is_current && page.gap.is_none());
        let read = page.as_ref().map(|page| page.events.len());
        for entry in page.into_iter().flat_map(|page| page.events) {
            let event = entry.event.clone();
            if self.is_an_echo(&event)
                || self.bridge_fault(&event).is_some()
                || self.answers_by(&event).is_some()
            {
                break;
            }
            let notification = match screen {
                None => entry,
                Some(screen) => match screen.sift(&self.broker, entry) {
                    Ok(Sifted::Passed(notification)) => *notification,
                    _ => break,
                },
            };
            bytes += notification.size();
            if bytes > MOST_BYTES || notification.is_void() || self.hopeless(&notification)?.is_some() {
                break;
            }
            events.push(event);
            sent.push(notification);
        }
        let reach = if read == Some(events.len()) { 2 * self.pace.reach } else { events.len() + 1 };
        self.pace.reach = reach.min(MOST_FOLLOWERS);
        reader.seek(events.last().map_or(position, |last| last.position));
        Ok((events, sent))
    }

    /// As [`Desk::record`], for a try that may have had followers.
    pub(in crate::broker::delivery) fn record_all(
        &mut self,
        first: Arc<StoredEvent>,
        followers: Vec<Arc<StoredEvent>>,
        answer: Option<Answer>,
    ) {
        self.pace.is_expected = self.backoff.is_none()
            && matches!(answer, Some(Answer { outcome: Outcome::Retry { wait: Some(_), .. }, .. }));
        match (answer, followers.last().map(|last| last.position)) {
            (Some(Answer { outcome: Outcome::Delivered, refused }), _) => {
                for (index, event) in std::iter::once(first).chain(followers).enumerate() {
                    let refusal = refused.iter().find(|refusal| refusal.index == index);
                    let outcome =
                        refusal.map_or(Outcome::Delivered, |it| Outcome::Refused(it.detail.clone()));
                    self.record(event, Some(outcome));
                }
            }
            // The batch as a whole was too much, which says nothing of its events.
            (Some(Answer { outcome: Outcome::Refused(_), .. }), Some(last)) => {
                (self.pace.singly_through, self.reader) = (last, None);
            }
            (answer, _) => self.record(first, answer.map(|answer| answer.outcome)),
        }
    }
}

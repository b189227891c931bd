//! Publishing what is due. A timer's events, or its report, and its removal are one record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::Timer;
use super::timer::{Index as TimerIndex, Ticket};
use crate::broker::access::{ANONYMOUS, Action};
use crate::broker::cluster::Duty;
use crate::broker::drafts::{Drafter, Scratch};
use crate::broker::gateways::NO_JOURNAL;
use crate::broker::invalid::{Stage, Unpublished};
use crate::broker::knowledge::Index;
use crate::broker::publish::{MAX_EVENTS, place};
use crate::broker::reports::ERRORS;
use crate::broker::subscriptions::stored_subscription;
use crate::broker::writer::{Commit, Derived, Write};
use crate::broker::{Broker, BrokerError, Publication, clock};
use crate::graph::topic::normalize_topic;
use crate::lift::LiftErrorKind;
use crate::store::{Cause, Record, ReportSubject, StoredSubscription, Timestamp};

/// A turn ends after so many timers, bytes or time. Their writes share syncs, and cancelling waits for it.
const PAGE: usize = 256;
const TURN_BYTES: usize = 16 << 20;
const TURN: Duration = Duration::from_millis(100);
/// Due times are by the wall clock, which may be set while the loop sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Fires timers until `stopping` is cancelled.
pub(crate) async fn run(broker: &Arc<Broker>, stopping: &CancellationToken) {
    let mut failures = 0;
    while !stopping.is_cancelled() && broker.is_mine(Duty::Chore("timers")) {
        let own = broker.clone();
        let fired =
            spawn_blocking(move || own.insist(|| own.fire_due()).map_err(|error| error.to_string())).await;
        let next = match fired.unwrap_or_else(|panic| Err(panic.to_string())) {
            Ok(next) => next,
            Err(cause) => {
                if failures == 0 {
                    tracing::warn!("timers wait, since the next cannot fire: {cause}");
                }
                failures += 1;
                stopping.run_until_cancelled(tokio::time::sleep(broker.backoff(failures))).await;
                continue;
            }
        };
        failures = 0;
        let set = stopping.run_until_cancelled(broker.wakeups.alarm.set.notified());
        match next.map(|due| u64::try_from(due - clock::now())) {
            None => drop(set.await),
            Some(Ok(0) | Err(_)) => {}
            Some(Ok(wait)) => {
                drop(tokio::time::timeout(Duration::from_millis(wait).min(LONGEST_SLEEP), set).await)
            }
        }
    }
}

/// Whether another try would fail too. To wait for a module that is missing would hold up every later timer.
fn is_final(error: &BrokerError) -> bool {
    match error {
        BrokerError::Lift { error, .. } => error.kind() != LiftErrorKind::Unavailable,
        BrokerError::Unavailable(_)
        | BrokerError::Overtaken
        | BrokerError::NoRoom(_)
        | BrokerError::Store(_) => false,
        _ => true,
    }
}

impl Broker {
    /// Fires some of the timers that are due, and says when to look again, unless none is left.
    fn fire_due(&self) -> Result<Option<Timestamp>, BrokerError> {
        let (alarm, store) = (&self.wakeups.alarm, &*self.store);
        let first = TimerIndex::Due.read(store, None, 1)?.first().map(|first| first.due());
        if first.is_none_or(|due| due > clock::now()) {
            return Ok(first);
        }
        self.writer.check_room()?;
        let (turn, _assumed) = (alarm.turn.lock(), self.assume_all());
        // One that is set after this read, and due before the last that fires, would be overtaken.
        let (now, start) = (clock::now(), Instant::now());
        let tickets = TimerIndex::Due.read(store, None, PAGE)?;
        let (mut commits, mut bytes, mut scratch) = (Vec::new(), 0, Scratch::default());
        let mut outcome = Ok(());
        for ticket in tickets.into_iter().take_while(|ticket| ticket.due() <= now) {
            match self.fire(ticket, &mut scratch, &mut bytes) {
                Ok(queued) => commits.push(queued),
                Err(error) => outcome = Err(error),
            }
            if outcome.is_err() || bytes > TURN_BYTES || start.elapsed() > TURN {
                break;
            }
        }
        for (commit, is_published) in commits {
            match commit.wait() {
                Ok(()) => drop(if is_published { alarm.fired.inc() } else { alarm.failed.inc() }),
                Err(error) => outcome = Err(error),
            }
        }
        parking_lot::MutexGuard::unlock_fair(turn);
        outcome.map(|()| Some(now))
    }

    /// Queues a timer's write, and says whether that publishes its document.
    fn fire(
        &self,
        ticket: Ticket,
        scratch: &mut Scratch,
        bytes: &mut usize,
    ) -> Result<(Commit, bool), BrokerError> {
        let missing = || match self.is_clustered() {
            true => BrokerError::Overtaken,
            false => BrokerError::damaged(format_args!("the timer {}", ticket.uid()), "it is missing"),
        };
        let timer = Timer::load(&*self.store, ticket.uid())?.ok_or_else(missing)?;
        let (publication, body) = (timer.publication(), timer.body(&*self.store)?);
        let rule = timer.cause.as_ref().map(|cause| self.store.subscription_of(cause.journal));
        let rule = rule.transpose()?.flatten();

        let _gate = self.gate.publish(true);
        let index = self.knowledge.index();
        let document = (&publication, &body[..]);
        let (write, is_published) = match self.draft_due(&index, &timer, document, rule.as_ref(), scratch) {
            Ok(write) => (write, true),
            Err(error) if is_final(&error) => {
                (self.draft_failure(&index, &timer, document, rule.as_ref(), &error.to_string())?, false)
            }
            Err(error) => return Err(error),
        };
        *bytes += write.bytes;
        let record = Record { entries: timer.removal(), ..Record::default() };
        Ok((self.writer.write(Write { record, riders: timer.still_waits(), ..write }), is_published))
    }

    /// As a publish of this moment would be, but for the uids and the owner's rate, which were settled before.
    fn draft_due(
        &self,
        index: &Index,
        timer: &Timer,
        (publication, body): (&Publication, &[u8]),
        rule: Option<&StoredSubscription>,
        scratch: &mut Scratch,
    ) -> Result<Write, BrokerError> {
        let (owner, time) = (timer.owner(), clock::now().max(timer.due));
        if !self.access.existed_at(owner, timer.set) {
            return Err(BrokerError::Forbidden(format!("the user {owner:?}, who set it, was deleted")));
        }
        self.check_publish(owner, &timer.topic)?;
        if timer.expires.is_some_and(|expires| expires <= time) {
            return Err(BrokerError::Unprocessable("it expired before it could be published".into()));
        }
        let (topic, mappings) = (self.topics.settings(&timer.topic), self.knowledge.mappings());
        let document =
            publication.document(body, time).mapping(timer.mapping.as_deref().or(topic.mapping.as_deref()));
        let unread = |error| BrokerError::Lift { place: String::new(), error };
        let mut drafter = Drafter::new(self, publication, time, timer.events);
        drafter.is_transient = topic.is_transient();
        drafter.spared = rule.map(|rule| rule.revision.id);
        if let Some(graph) = timer.graph(&*self.store)? {
            scratch.event = mappings.new_event();
            scratch.event.thaw(&graph, &document).map_err(unread)?;
            drafter.uid = Some(timer.uid);
            drafter.enter(index, scratch)?;
        } else {
            let batch = mappings.read(&document).map_err(unread)?;
            for at in 0..batch.len() {
                let refuse = |error| BrokerError::Lift { place: place(&batch, at), error };
                batch.lift(at, &mut scratch.event).map_err(refuse)?;
                drafter.uid = Some(timer.uid_of(at));
                drafter.enter(index, scratch).map_err(|error| error.at(place(&batch, at)))?;
                if at >= MAX_EVENTS || drafter.size() - drafter.routed_size() > self.most_drafted_bytes() {
                    return Err(BrokerError::TooLarge(
                        "its events are too many or too large for one publish".into(),
                    ));
                }
            }
        }
        let (bytes, drafts) = (drafter.size(), drafter.finish()?);
        let derived = self.draft_match_reports(index, &drafts).collect::<Result<_, _>>()?;
        Ok(Write { drafts, derived, bytes, ..Write::default() })
    }

    /// That of a rule's timer is a report of the rule's, on the event that it fired on.
    fn draft_failure(
        &self,
        index: &Index,
        timer: &Timer,
        (publication, body): (&Publication, &[u8]),
        rule: Option<&StoredSubscription>,
        detail: &str,
    ) -> Result<Write, BrokerError> {
        // With two failing readers of an error topic, reports on reports would have no end.
        if timer.is_of_report {
            tracing::warn!("the timer {}, which a rule set for an error report, failed: {detail}", timer.uid);
            return Ok(Write::default());
        }
        let owner = Some(timer.owner()).filter(|owner| self.access.existed_at(owner, timer.set));
        let keys = rule.map(|rule| stored_subscription(&rule.revision)).transpose()?;
        let errors = keys.as_ref().and_then(|keys| normalize_topic(keys.errors()?).ok());
        let errors = errors
            .filter(|errors| owner.is_some_and(|owner| self.access.may(owner, Action::Publish, errors)));
        let about = ReportSubject {
            owner: owner.unwrap_or(ANONYMOUS).to_owned(),
            topic: timer.source.clone().unwrap_or_else(|| timer.topic.clone()),
        };
        let cause = timer.cause.as_deref().cloned().unwrap_or_else(|| Cause::outside(timer.uid, NO_JOURNAL));
        let unpublished = Unpublished {
            stage: Stage::Timer,
            publication,
            body,
            uid: timer.uid,
            detail,
            subscription: rule,
            cause: Cause { report: Some(about), ..cause },
        };
        let pack = self.draft_unpublished(index, errors.as_deref().unwrap_or(ERRORS), unpublished)?;
        Ok(Write { bytes: pack.size(), derived: vec![Derived { pack, follows: None }], ..Write::default() })
    }
}

//! What comes back: a webhook's response, and what a rule sends to `"reply"`.

use std::sync::Arc;

use super::{Desk, Standing};
use crate::broker::BrokerError;
use crate::broker::access::ANONYMOUS;
use crate::broker::delivery::destination::{Destination, Listening, Outcome, Parcel};
use crate::broker::delivery::ledger::Ledger;
use crate::broker::delivery::outputs::Firing;
use crate::broker::delivery::unsent::Unsent;
use crate::broker::knowledge::Index;
use crate::broker::mesh::keep_addressees;
use crate::broker::notification::{LIST, Notification, list_of};
use crate::broker::reports::Stage;
use crate::broker::requests::{Duty, Reply, Settlement, correlation_of};
use crate::broker::subscriptions::stored_subscription;
use crate::broker::writer::Write;
use crate::broker::{Broker, Publication};
use crate::rules::{self, Output};
use crate::store::{Cause, StoredEvent, StoredSubscription, Timestamp};

/// A delivery whose progress is to be written together with what came of it.
pub(super) struct Returned {
    /// As it was when the event was sent.
    subscription: Arc<StoredSubscription>,
    event: Arc<StoredEvent>,
    reply: Reply,
    /// Whether it is the answer to a request.
    answers: bool,
    /// Those of a replying rule that name their own topics.
    outputs: Vec<Output>,
}

impl Desk {
    fn duty(&self, event: &StoredEvent) -> Option<Duty> {
        self.broker.duty(&self.standing.as_ref()?.subscription, event)
    }

    /// The deadline of a request, if this is the webhook that it waits for.
    pub(super) fn answers_by(&self, event: &StoredEvent) -> Option<Timestamp> {
        match event.deadline.and_then(|_| self.duty(event)) {
            Some(Duty::Answers(deadline)) => Some(deadline),
            _ => None,
        }
    }

    /// Has the response read, if anything is to be made of it.
    pub(super) fn listen(&self, destination: &Destination, event: &StoredEvent, parcel: Parcel) -> Parcel {
        if !matches!(destination, Destination::Webhook(_) | Destination::Gateway(_)) {
            return parcel;
        }
        let deadline = self.answers_by(event);
        if deadline.is_none() && !destination.has_reply_to() {
            return parcel;
        }
        let listening =
            Listening { most_bytes: self.broker.knowledge.mappings().limits().body_bytes, deadline };
        match parcel {
            Parcel::Http(request) => Parcel::Question(request, listening),
            Parcel::Messages(messages, _) => Parcel::Messages(messages, Some(listening)),
            parcel => parcel,
        }
    }

    /// While a request waits for it, a webhook has one try.
    pub(super) fn for_requests(&self, event: &StoredEvent, outcome: Outcome) -> Outcome {
        match (outcome, &self.standing) {
            (Outcome::Retry { cause, .. }, _) if self.duty(event) == Some(Duty::Step) => {
                Outcome::Refused(cause)
            }
            (Outcome::Gone(cause), Some(Standing { subscription, .. })) => {
                self.broker.fail_request(subscription, event, &cause);
                Outcome::Gone(cause)
            }
            (outcome, _) => outcome,
        }
    }

    /// This does not block. It makes a write due at once, which deals with the response.
    pub(super) fn keep_response(&mut self, event: Arc<StoredEvent>, reply: Reply) {
        let answers = self.answers_by(&event).is_some();
        let subscription = self.standing.as_ref().map(|standing| standing.subscription.clone());
        self.returned = subscription.map(|subscription| Returned {
            subscription,
            event,
            reply,
            answers,
            outputs: Vec::new(),
        });
    }

    /// For a rule whose `to` is `"reply"`. If no request waits for it, its reply is dropped.
    pub(super) fn reply(
        &mut self,
        entry: Arc<StoredEvent>,
        notification: &Notification,
    ) -> Result<(), BrokerError> {
        let duty = self.duty(&entry);
        if duty == Some(Duty::Barred) {
            let cause =
                "the owner lacks the permission `subscribe` on the request's topic, so it cannot reply";
            self.pass_over(entry, Unsent::Failed(Stage::Delivery, cause.into()));
            return Ok(());
        }
        let Some(Standing { subscription, .. }) = &self.standing else { return Ok(()) };
        let (reply, outputs) = sort_outputs(notification);
        let (answers, reply) = (duty.is_some() && reply.is_some(), reply.unwrap_or_default());
        self.returned =
            Some(Returned { subscription: subscription.clone(), event: entry, reply, answers, outputs });
        self.conclude()
    }

    /// Settles the delivery that something came of, if there is one.
    pub(super) fn conclude(&mut self) -> Result<(), BrokerError> {
        let Some(returned) = self.returned.take() else { return Ok(()) };
        // To start again from what is written would call the webhook again.
        self.broker.clone().insist(|| self.try_conclude(&returned))
    }

    fn try_conclude(&mut self, returned: &Returned) -> Result<(), BrokerError> {
        let (broker, Returned { subscription, event, reply, answers, outputs }) =
            (self.broker.clone(), returned);
        let reply_to = stored_subscription(&subscription.revision)?.reply_to();
        let mut settlement = if *answers { broker.begin_reply(event.root(), reply)? } else { None };
        // A caller that only waits is told at once, and the progress shares a later write.
        if reply_to.is_none() && outputs.is_empty() && !settlement.as_ref().is_some_and(|it| it.is_durable())
        {
            drop(settlement.map(Settlement::finish_undrafted));
            self.record(event.clone(), Some(Outcome::Delivered));
            return Ok(());
        }
        self.take_ledger().write(&broker, self.journal)?;

        let _keeping = broker.keeping.read();
        let Some(current) = broker.store.subscription_of(self.journal)? else { return Ok(()) };
        let gate = broker.gate.publish(true);
        let (index, mut made, mut ledger) = (broker.knowledge.index(), Write::default(), Ledger::default());
        let author = (subscription.name.owner.as_str(), Cause::of(event, self.journal));
        let drafted = reply_to
            .map_or(Ok(()), |topic| broker.draft_response(&index, returned, topic, &mut made))
            .and_then(|()| broker.draft_outputs_beside(&index, returned, &mut made))
            .and_then(|()| settlement.as_ref().map_or(Ok(()), |it| it.draft(&index, author, &mut made)));
        let is_delivered = drafted.is_ok();
        match drafted {
            Ok(()) => ledger.delivered(event.position),
            Err(error) => {
                (settlement, made) = (None, Write::default());
                Unsent::of(error, Stage::Delivery)?.note(event.clone(), &mut ledger, &broker.delivery);
            }
        }
        broker.add_match_reports(&index, &mut made)?;
        self.settle(event.position);
        let mut write = ledger.through(self.progress()).into_write(&broker, &current)?;
        write.record.entries.append(&mut made.record.entries);
        write.derived.append(&mut made.derived);
        write.riders.append(&mut made.riders);
        let commit = broker.writer.write(Write { drafts: made.drafts, bytes: made.bytes, ..write });
        drop(gate);
        commit.wait()?;
        broker.delivery.meters.delivered.inc_by(is_delivered.into());
        settlement.into_iter().for_each(|settlement| settlement.finish());
        self.end_backoff();
        Ok(())
    }
}

/// The reply, if there is one, and the outputs that name their own topics. The reply is the other output, the
/// list of them if there are several, or with no transform the event.
fn sort_outputs(notification: &Notification) -> (Option<Reply>, Vec<Output>) {
    let event = &notification.event;
    let reply =
        |content_type: &str, headers, body| Reply { content_type: Some(content_type.into()), headers, body };
    let Some(outputs) = notification.outputs() else {
        return (Some(reply(&event.content_type, event.headers.clone(), event.body.to_vec())), Vec::new());
    };
    let (addressed, rest): (Vec<_>, Vec<_>) =
        outputs.into_owned().into_iter().partition(|it| it.topic.is_some());
    let inherited = rules::inherited_headers(&event.headers, event.uid);
    let reply = match &rest[..] {
        [] => None,
        [only] => Some(reply(&only.content_type, only.headers_over(&inherited), only.body.clone())),
        several => Some(reply(LIST, inherited, list_of(several))),
    };
    (reply, addressed)
}

impl Broker {
    fn draft_outputs_beside(
        &self,
        index: &Index,
        Returned { subscription, event, outputs, .. }: &Returned,
        write: &mut Write,
    ) -> Result<(), BrokerError> {
        let Some(to) = outputs.first().and_then(|first| first.topic.as_deref()) else { return Ok(()) };
        let (drafts, size) = Firing::new(self, index, subscription, event).draft((to, None), outputs)?;
        write.drafts.append(drafts);
        (write.drafts.are_arrivals, write.bytes) = (true, write.bytes + size);
        Ok(())
    }

    /// A response is a new document, which the subscription's owner publishes.
    fn draft_response(
        &self,
        index: &Index,
        Returned { subscription, event, reply, .. }: &Returned,
        topic: String,
        write: &mut Write,
    ) -> Result<(), BrokerError> {
        let owner = subscription.name.owner.as_str();
        let publication = Publication {
            content_type: reply.content_type.clone(),
            mapping: self.topics.settings(&topic).mapping,
            headers: keep_addressees(
                &event.headers,
                reply.correlated_headers(&correlation_of(&event.headers, event.uid)),
            ),
            publisher: (owner != ANONYMOUS).then(|| owner.to_owned()),
            hops: event.hops.saturating_add(1),
            cause: Some(Box::new(Cause::of(event, subscription.journal))),
            topic,
            ..Publication::default()
        };
        let drafted = self.draft_reply(
            index,
            (&publication, &reply.body),
            (owner, Some(subscription.revision.id)),
            write,
        );
        drafted
            .map_err(|error| error.at(format!("{} cannot take the webhook's response: ", publication.topic)))
    }
}

//! The handler's side: who is given a request, who may answer it, and whose failure is its failure.

use std::sync::Arc;

use super::handlers::Part;
use super::request::{Fault, Handler, Reply, Request};
use super::seats::{Place, Seat};
use crate::broker::access::Action;
use crate::broker::subscriptions::stored_pattern;
use crate::broker::{Broker, BrokerError, clock};
use crate::store::{Revision, StoredEvent, StoredSubscription, Timestamp};

/// What a subscription is to the request that an event comes from, while that waits.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::broker) enum Duty {
    /// It is the chosen webhook, and has until this time.
    Answers(Timestamp),
    Step,
    /// It would be a step, if its owner could see the request.
    Barred,
}

impl Broker {
    /// Whether a reader gets a request that is in its journal. Those who only watch always do.
    pub(in crate::broker) fn hands_over(
        &self,
        (event, deadline): (&StoredEvent, Timestamp),
        revision: &Revision,
        seat: Option<&Seat>,
        is_leasing: bool,
    ) -> Result<bool, BrokerError> {
        if self.flows().contains(revision.number()) {
            return Ok(clock::now() < deadline);
        }
        let (table, request) = (&self.requests.table, self.requests.table.request(event.uid));
        Ok(match request.as_ref().map(|request| &request.handler) {
            Some(Handler::Webhook { revision: chosen, .. }) if *chosen == revision.id => true,
            Some(Handler::Stream { revision: chosen, .. }) if *chosen == revision.id => {
                let stream = seat.and_then(Seat::post);
                // A lease gives it to one consumer in any case.
                stream.iter().filter(|_| !is_leasing).try_for_each(|it| self.bid_for(event.uid, it))?;
                let is_handed = table.hand(event.uid, stream.as_ref(), is_leasing);
                if is_handed && let Some(Place::Pulls(journal)) = request.as_ref().and_then(|it| it.place) {
                    self.announce_pulled(journal);
                }
                is_handed
            }
            _ => !Part::of(&stored_pattern(revision.id, &revision.definition)?).is_listener(),
        })
    }

    /// None if no request waits for what the subscription does with the event.
    pub(in crate::broker) fn duty(
        &self,
        subscription: &StoredSubscription,
        event: &StoredEvent,
    ) -> Option<Duty> {
        let request = self.requests.table.request(event.root())?;
        self.duty_to(&request, subscription, event)
    }

    fn duty_to(
        &self,
        request: &Request,
        subscription: &StoredSubscription,
        event: &StoredEvent,
    ) -> Option<Duty> {
        match request.handler {
            Handler::Webhook { journal, .. }
                if journal == subscription.journal && event.uid == request.uid =>
            {
                Some(Duty::Answers(request.deadline))
            }
            Handler::Flow if self.flows().contains(subscription.revision.number()) => {
                let may_see = self.access.may(&subscription.name.owner, Action::Subscribe, &request.topic);
                Some(if may_see { Duty::Step } else { Duty::Barred })
            }
            _ => None,
        }
    }

    /// A subscription has failed on an event for good, and so has any request that waits for it.
    pub(in crate::broker) fn fail_request(
        &self,
        subscription: &StoredSubscription,
        event: &StoredEvent,
        cause: &str,
    ) {
        let Some(request) = self.requests.table.request(event.root()) else { return };
        let who = match self.duty_to(&request, subscription, event) {
            Some(Duty::Answers(_)) => "the webhook that got the request",
            Some(Duty::Step) => "a rule of the request's flow",
            Some(Duty::Barred) | None => return,
        };
        // A cause may name a host, or quote what the flow has looked up.
        let (name, requester) = (&subscription.name, &request.requester);
        let detail =
            if *requester == name.owner || self.access.may(requester, Action::Administer, &request.topic) {
                format!("{who}, {:?}, failed: {cause}", name.id)
            } else {
                format!("{who} failed; its owner is told why")
            };
        self.requests.table.fail(request.uid, Fault::failed(detail));
    }

    /// The answer of a listener on a stream: its reply, or why it has none.
    pub(crate) fn answer(
        self: &Arc<Self>,
        user: &str,
        uid: &str,
        answer: Result<Reply, String>,
    ) -> Result<(), BrokerError> {
        let is_over = || {
            BrokerError::Conflict(format!(
                "nobody waits for a reply to {uid}: it has been answered, or has timed out, or asked for none"
            ))
        };
        let find = || uid.parse().ok().and_then(|uid| self.requests.table.request(uid));
        // The listener may have got it from a broker that is further in the log.
        if self.is_clustered() && find().is_none() {
            self.wait_until_caught_up()?;
        }
        let Some(request) = find() else {
            return self.event(user, uid).and_then(|_| Err(is_over()));
        };
        if !matches!(&request.handler, Handler::Stream { owner, .. } if owner == user) {
            self.event(user, uid)?;
            let refusal = format!("the request {uid} went to another handler, which alone may answer it");
            return Err(BrokerError::Forbidden(refusal));
        }
        self.access.check(user, Action::Subscribe, &request.topic)?;
        if let Ok(reply) = &answer {
            let size = self.knowledge.mappings().limits().check_body(reply.body.len());
            size.map_err(|error| BrokerError::Lift { place: String::new(), error })?;
        }
        let claim = self.requests.table.claim(request.uid).ok_or_else(is_over)?;
        let outcome = answer.map_err(|cause| Fault::failed(format!("the listener failed: {cause}")));
        self.settle_request(&Arc::new(claim), outcome, user)?.then_some(()).ok_or_else(is_over)
    }
}

//! Replies to URLs. While one has replies on their way, it has a webhook subscription of the broker's own, so
//! that the delivery loop sends them as it sends anything.

use std::sync::Arc;

use parking_lot::RwLockReadGuard;
use serde_json::json;

use crate::broker::access::REPLY_COURIER;
use crate::broker::cluster::Rider;
use crate::broker::knowledge::Index;
use crate::broker::writer::{Derived, Write};
use crate::broker::{Broker, BrokerError, IfExists, Publication, clock};
use crate::lift::Event;
use crate::pattern::Subscription;
use crate::store::{Envelope, Matched, Name, NewEvent, RevisionId, Uid};

/// Where such replies are kept. No subscription but their courier is given them.
const TOPIC: &str = "/replies";

/// This broker does not delete it while this lives.
pub(super) struct Courier<'a> {
    revision: RevisionId,
    _kept: RwLockReadGuard<'a, ()>,
}

fn subscription_for(url: &str) -> Result<Subscription, BrokerError> {
    let keys = json!({
        "id": blake3::hash(url.as_bytes()).to_hex().as_str(),
        "topic": TOPIC,
        "sparql": "ASK { FILTER(false) }",
        "to": url,
        "format": "raw",
    });
    Subscription::from_json(keys.to_string().as_bytes()).map_err(refusal)
}

fn refusal(cause: impl std::fmt::Display) -> BrokerError {
    BrokerError::Invalid(cause.to_string().replace("`to`", "`reply_to`"))
}

impl Broker {
    /// It is for those who could have a webhook at the URL.
    pub(super) fn check_reply_url(&self, user: &str, url: &str) -> Result<(), BrokerError> {
        self.access.check_filter(user, None).map_err(|_| {
            BrokerError::Forbidden(format!(
                "a URL in `reply_to` needs the permission `subscribe` on some topic, which {user:?} lacks"
            ))
        })?;
        let subscription = subscription_for(url)?;
        subscription.pattern().map_err(refusal)?;
        self.check_destination(&subscription).map_err(refusal)?;
        let most = self.settings.waiting_requests;
        if self.roster.count(REPLY_COURIER) >= most {
            let refusal = format!(
                "replies are on their way to {most} URLs, which is the limit (`limits.waiting_requests`)"
            );
            return Err(BrokerError::Unavailable(refusal));
        }
        Ok(())
    }

    pub(super) fn courier(self: &Arc<Self>, url: &str) -> Result<Courier<'_>, BrokerError> {
        let (subscription, kept) = (subscription_for(url)?, self.requests.couriers.read());
        let name = Name { owner: REPLY_COURIER.into(), id: subscription.id().unwrap_or_default().into() };
        match self.store.subscriptions(&[&name])?.pop().flatten() {
            // A 410 was about an earlier reply.
            Some(found) if self.is_paused(&found)? => self.set_paused(&name, false)?,
            Some(_) => {}
            None => match self.subscribe(
                REPLY_COURIER,
                vec![self.prepare(REPLY_COURIER, subscription)?],
                IfExists::Refuse,
            ) {
                Ok(_) | Err(BrokerError::Conflict(_)) => {}
                Err(error) => return Err(error),
            },
        }
        let found = self.store.subscriptions(&[&name])?.pop().flatten().ok_or(BrokerError::Overtaken)?;
        Ok(Courier { revision: found.revision.id, _kept: kept })
    }

    /// The body is sent as it is, whatever it looks like.
    pub(super) fn draft_for_courier(
        &self,
        index: &Index,
        courier: &Courier<'_>,
        publication: Publication,
        body: &[u8],
    ) -> Result<Derived, BrokerError> {
        // If another broker deletes it from now on, the write is void.
        if self.is_clustered() && self.store.subscription_of(courier.revision)?.is_none() {
            return Err(BrokerError::Overtaken);
        }
        let verbatim = Publication { topic: TOPIC.into(), is_verbatim: true, ..Publication::default() };
        let (time, mappings, mut event, mut graph) =
            (clock::now(), self.knowledge.mappings(), Event::default(), Vec::new());
        let read = mappings.read(&verbatim.document(body, time)).and_then(|batch| batch.lift(0, &mut event));
        read.map_err(|error| BrokerError::Lift { place: String::new(), error })?;
        event.freeze(&mut graph);
        let Publication { content_type, headers, publisher, hops, cause, .. } = publication;
        let envelope = Arc::new(Envelope {
            topic: TOPIC.into(),
            time,
            publisher,
            hops,
            cause,
            headers,
            content_type: content_type.unwrap_or_else(|| event.content_type().to_owned()),
            ontology: index.ontology,
            ..Envelope::default()
        });
        let (uid, matches) = (Uid::generate(time), Matched::from_iter([courier.revision]));
        let reply =
            NewEvent { uid, id: None, graph: &graph, body, fingerprint: event.fingerprint(), matches };
        Ok(Derived { pack: reply.alone(&envelope), follows: None })
    }

    /// Deletes those that have nothing to send, or whose URL wants no more. Any broker of a cluster may.
    pub(super) fn sweep_couriers(&self) -> Result<(), BrokerError> {
        if self.idle_couriers()?.is_empty() {
            return Ok(());
        }
        let (turn, _alone) = (self.take_turn()?, self.requests.couriers.write());
        if turn.is_some() {
            // No other broker's reply may come between the look and the deletion.
            self.writer.write(Write { riders: vec![Rider::Shut], ..Write::default() }).wait()?;
        }
        self.unsubscribe(REPLY_COURIER, &self.idle_couriers()?)
    }

    fn idle_couriers(&self) -> Result<Vec<String>, BrokerError> {
        let (count, mut idle) = (self.roster.count(REPLY_COURIER), Vec::new());
        if count == 0 {
            return Ok(idle);
        }
        for courier in self.subscriptions(REPLY_COURIER, "", count)? {
            if self.backlog(&courier)? == 0 || self.is_paused(&courier)? {
                idle.push(courier.name.id);
            }
        }
        Ok(idle)
    }
}

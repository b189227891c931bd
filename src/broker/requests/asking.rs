//! The caller's side: what a publish asks for, and the opening of a request.

use std::sync::Arc;
use std::time::Duration;

use super::choice::Choice;
use super::request::{Address, Fault, FaultKind, Handler, Request, correlation_of, decode_outcome};
use super::table::Ticket;
use crate::broker::mesh::Signer;
use crate::broker::publish::Pending;
use crate::broker::topics::Kind;
use crate::broker::writer::Write;
use crate::broker::{Broker, BrokerError, Publication, Published, clock, duplicates};
use crate::store::{Space, Timestamp, Uid};

/// What a publisher wants to hear.
#[derive(Default)]
pub(crate) enum Response {
    /// It suits either kind of topic.
    #[default]
    None,
    Ack,
    Result(Box<Asking>),
}

pub(crate) struct Asking {
    pub(crate) timeout: Duration,
    pub(crate) address: Option<Address>,
    /// Whether the mesh is its handler if there is none here. It is set once a broker that handles its topic is found.
    pub(crate) may_leave: bool,
}

impl Response {
    pub(crate) fn asking(&self) -> Option<&Asking> {
        if let Self::Result(asking) = self { Some(asking) } else { None }
    }

    pub(in crate::broker) fn deadline(&self, time: Timestamp) -> Option<Timestamp> {
        self.asking().map(|asking| time + clock::millis(asking.timeout))
    }
}

/// A request that is in the log.
pub(crate) struct Asked {
    pub(crate) published: Published,
    /// None if it repeats an earlier one, for which there is [`Broker::rejoin`].
    pub(crate) ticket: Option<Ticket>,
}

impl Pending {
    /// It must not be dropped half way, or a request that is written would be withdrawn.
    pub(crate) async fn asked(mut self) -> Result<Asked, BrokerError> {
        let ticket = self.take_ticket();
        let published = self.synced().await?;
        let is_repeat = published.is_replayed || published.events.iter().any(|event| event.duplicate);
        if ticket.is_none() && !is_repeat {
            return Err(BrokerError::Unanswered(Fault::overtaken()));
        }
        let mut ticket = ticket.filter(|_| !is_repeat);
        ticket.iter_mut().for_each(Ticket::confirm);
        Ok(Asked { published, ticket })
    }
}

impl Broker {
    /// Refuses what a topic of this kind cannot give.
    #[inline]
    pub(in crate::broker) fn check_response(
        &self,
        publication: &Publication,
        kind: Option<Kind>,
    ) -> Result<(), BrokerError> {
        let topic = &publication.topic;
        let is_asked_of_mesh = || publication.response.asking().is_some() && self.may_ask_mesh(topic);
        match (&publication.response, kind == Some(Kind::Request) || is_asked_of_mesh()) {
            (Response::None, _) | (Response::Ack, false) => Ok(()),
            (Response::Result(_), true) if publication.due.is_some() => {
                Err(BrokerError::Invalid("a request that asks for a `result` cannot be delayed".into()))
            }
            (Response::Result(asking), true) => self.check_asking(publication.user(), asking),
            (Response::Ack, true) => Err(BrokerError::Invalid(format!(
                "{topic} is a topic of the kind `request`, so it does not take the response `ack`, which is the \
                 default; post with `response=result` to get the reply, or `response=none` to do without"
            ))),
            (Response::Result(_), false) => Err(BrokerError::Invalid(format!(
                "{topic} is a topic of the kind `broadcast`, so it has no `result` to give; post with \
                 `response=ack` or `response=none`, or set the topic's `kind` to `request`"
            ))),
        }
    }

    /// A topic that has no kind here may be for requests at another broker.
    fn may_ask_mesh(&self, topic: &str) -> bool {
        self.shares(topic) && self.topics.settings(topic).kind != Some(Kind::Broadcast)
    }

    fn check_asking(&self, user: &str, asking: &Asking) -> Result<(), BrokerError> {
        let most = self.settings.waiting_requests;
        if self.requests.table.len() >= most {
            return Err(BrokerError::Unavailable(format!(
                "{most} requests wait for their replies, which is the limit (`limits.waiting_requests`)"
            )));
        }
        match &asking.address {
            None => Ok(()),
            Some(Address::Topic(topic)) => self.check_publish(user, topic),
            Some(Address::Url(url)) => self.check_reply_url(user, url),
        }
    }

    /// For a write whose one draft is the request. The caller holds the gate.
    pub(in crate::broker) fn open_request(
        &self,
        publication: &Publication,
        chosen: Option<Choice>,
        write: &mut Write,
    ) -> Result<Option<Ticket>, BrokerError> {
        let (Some(asking), Some(pack)) = (publication.response.asking(), write.drafts.packs.first()) else {
            return Ok(None);
        };
        let (member, event) = (&pack.members()[0], &pack.envelope);
        // One that came through the mesh goes no further, so that its first broker knows who has it.
        let is_for_mesh = chosen.is_none()
            && self.may_ask_mesh(&event.topic)
            && Signer::named(publication.user()).is_none()
            && self.has_hops_left(event);
        let departs = is_for_mesh && asking.may_leave;
        let chosen = chosen.or(departs.then_some(Choice { handler: Handler::Mesh, post: None }));
        let (Some(Choice { handler, post }), Some(deadline)) = (chosen, event.deadline) else {
            if let Some(id) = pack.own_id(member)
                && let Some(known) = self.store.sightings(&[(&event.topic, id)])?.pop().flatten()
                && clock::now() - known.time < duplicates::WINDOW
                && known.versions.last().is_some_and(|version| version.fingerprint == member.fingerprint)
            {
                // The writer will drop it as a duplicate, which needs no handler.
                return Ok(None);
            }
            let detail = format!(
                "there is no handler for this request to {}: no open stream, waiting pull or webhook matches \
                 it (one on /# only watches), nor does a rule that leads to \"reply\"",
                event.topic
            );
            let for_mesh = is_for_mesh.then(|| event.clone());
            let fault = Fault { for_mesh, ..Fault::new(FaultKind::NoHandler, detail) };
            if !is_for_mesh {
                self.requests.count(Some(fault.kind));
            }
            return Err(BrokerError::Unanswered(fault));
        };
        let home = self.cluster.as_ref().map(|cluster| cluster.me);
        let request = Request {
            home,
            place: home.and_then(|_| post.as_ref()?.place),
            uid: member.uid,
            topic: event.topic.clone(),
            requester: publication.user().to_owned(),
            correlation: correlation_of(&event.headers, member.uid),
            hops: event.hops,
            deadline,
            handler,
            address: asking.address.clone(),
            has_key: publication.idempotency_key.is_some() || pack.own_id(member).is_some(),
        };
        let departing = departs.then(|| Arc::new(pack.event(member)));
        if request.is_durable() || home.is_some() {
            write.unless_repeated = Some(Box::new(request.entry()));
        }
        let mut ticket = self.requests.table.open(request, post);
        ticket.departing = departing;
        Ok(Some(ticket))
    }

    /// For a caller who sends a request again: the outcome of the first, when there is one.
    pub(crate) fn rejoin(&self, user: &str, uid: Uid) -> Result<Ticket, BrokerError> {
        // A request leaves the table only once its outcome is in the store.
        let found = match self.requests.table.join(uid) {
            Some((request, ticket)) => Some((request.requester.clone(), ticket)),
            None => {
                let kept = self.store.entry(Space::Replies, &uid.0, clock::now())?;
                let kept = kept.map(|kept| decode_outcome(uid, &kept)).transpose()?;
                kept.map(|(requester, outcome)| (requester, Ticket::settled(outcome)))
            }
        };
        found.filter(|(requester, _)| requester == user).map(|(_, ticket)| ticket).ok_or_else(|| {
            BrokerError::Conflict(format!(
                "this is a duplicate of the event {uid}, and no reply to that is kept for you; give it a new id"
            ))
        })
    }
}

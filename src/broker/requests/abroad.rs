//! Requests between the brokers of a mesh.
//!
//! At its caller's broker such a request is one like any other, whose handler is the mesh. So its key, its reply address
//! and its timeout are kept there. The broker that takes it has it as a request too, whose caller is the first.

use std::sync::Arc;
use std::time::Duration;

use super::asking::{Asked, Asking, Response};
use super::request::{Fault, FaultKind, Outcome, decode_outcome, encode_outcome};
use super::table::Ticket;
use crate::broker::cursor::LIVE;
use crate::broker::drafts::{Drafter, Scratch};
use crate::broker::mesh::{Signer, check_topic};
use crate::broker::peers::{Holds, Transit};
use crate::broker::room::Share;
use crate::broker::writer::{Commit, Write};
use crate::broker::{Broker, BrokerError, Publication, clock};
use crate::store::{StoredEvent, Timestamp, Uid};

/// Of a fault that another broker tells of.
const MOST_DETAIL_CHARS: usize = 2000;

/// A request in the log whose handler is the mesh.
pub(crate) struct Departure {
    broker: Arc<Broker>,
    pub(crate) event: Arc<StoredEvent>,
    pub(crate) deadline: Timestamp,
}

impl Asked {
    /// None if it has a handler here, or repeats an earlier one. So each request departs once.
    pub(crate) fn departure(&mut self, broker: &Arc<Broker>) -> Option<Departure> {
        let event = self.ticket.as_mut()?.departing.take()?;
        Some(Departure { broker: broker.clone(), deadline: event.deadline?, event })
    }
}

impl Departure {
    /// It blocks.
    pub(crate) fn transit(&self) -> Result<Transit, BrokerError> {
        let broker = &self.broker;
        broker.transit(&broker.notification(broker.cursor(LIVE, 0), None, None, self.event.clone())?)
    }

    /// Completes once nobody waits for its reply.
    pub(crate) async fn ended(&self) {
        if let Some((_, ticket)) = self.broker.requests.table.join(self.event.uid) {
            drop(ticket.reply().await);
        }
    }

    pub(crate) fn fail(&self, kind: FaultKind, detail: String) {
        self.broker.requests.table.fail(self.event.uid, Fault::new(kind, detail));
    }

    /// Ends it with what [`Guest::answer`] gave at another broker, unless that did not take it: then it gives the cause.
    /// It blocks.
    pub(crate) fn conclude(&self, signer: Signer<'_>, answer: &[u8]) -> Result<Option<String>, BrokerError> {
        let (broker, uid) = (&self.broker, self.event.uid);
        let cut =
            |Fault { kind, detail, .. }| Fault::new(kind, detail.chars().take(MOST_DETAIL_CHARS).collect());
        match decode_outcome(uid, answer)?.1.map_err(cut) {
            Err(fault) if fault.kind == FaultKind::NoHandler => return Ok(Some(fault.detail)),
            Err(fault) => broker.requests.table.fail(uid, fault),
            Ok(reply) => {
                let size = broker.knowledge.mappings().limits().check_body(reply.body.len());
                size.map_err(|error| BrokerError::Lift { place: String::new(), error })?;
                if let Some(claim) = broker.requests.table.claim(uid) {
                    let reply = Arc::unwrap_or_clone(reply);
                    broker.settle_request(&Arc::new(claim), Ok(reply), &signer.publisher())?;
                }
            }
        }
        Ok(None)
    }
}

/// Another broker's request, on its way into the log.
pub(crate) struct Guest {
    broker: Arc<Broker>,
    requester: String,
    entered: Result<Entered, BrokerError>,
}

struct Entered {
    commit: Commit,
    ticket: Option<Ticket>,
    held: (Holds, Share),
}

impl Broker {
    /// For a request that found no handler here, and no broker that has one.
    pub(crate) fn refuse_request(&self, fault: Fault) -> BrokerError {
        self.requests.count(Some(fault.kind));
        let detail = format!("{fault}; nor does another broker of the mesh handle the topic now");
        BrokerError::Unanswered(Fault::new(fault.kind, detail))
    }

    /// It blocks.
    pub(crate) fn receive_request(
        self: &Arc<Self>,
        signer: Signer<'_>,
        (topic, transit): (&str, &Transit),
        timeout: Duration,
    ) -> Guest {
        let requester = signer.publisher();
        let publication = Publication {
            publisher: Some(requester.clone()),
            response: Response::Result(Box::new(Asking { timeout, address: None, may_leave: false })),
            ..transit.publication(topic)
        };
        Guest { broker: self.clone(), requester, entered: self.enter_request(&publication, transit) }
    }

    fn enter_request(&self, publication: &Publication, transit: &Transit) -> Result<Entered, BrokerError> {
        let (topic, time) = (&publication.topic, clock::now());
        check_topic(topic)?;
        if !self.shares(topic) || !self.topics.is_for_requests(topic) {
            return Err(BrokerError::Invalid(format!("{topic} is no shared request topic there")));
        }
        let settings = self.topics.settings(topic);
        self.check_arrival(publication.publisher.as_deref(), topic)?;
        self.check_response(publication, settings.kind)?;
        let (body, mut scratch) = (transit.checked_body().map_err(BrokerError::Invalid)?, Scratch::default());
        let document = publication.document(&body, time);
        let adopted = scratch.event.adopt(&self.knowledge.mappings(), &document, transit.mapping.as_ref());
        adopted.map_err(|error| BrokerError::Lift { place: String::new(), error })?;

        let (mut holds, mut share) = (Holds::new(&self.arriving), Share::default());
        let gate = self.gate.publish(true);
        let (index, mut drafter) = (self.knowledge.index(), Drafter::new(self, publication, time, 1));
        let uid = self.own_uid(transit.uid, &scratch.event, publication.expires, &mut holds)?;
        if self.requests.table.join(uid).is_some() {
            return Err(BrokerError::Conflict(format!("a request with the uid {uid} waits there already")));
        }
        (drafter.uid, drafter.is_from_mesh, drafter.is_transient) =
            (Some(uid), true, settings.is_transient());
        drafter.enter(&index, &mut scratch)?;
        self.room.grow(&mut share, drafter.size(), self.most_drafted_bytes().saturating_mul(2))?;
        let chosen = drafter.chosen.take();
        let mut write = Write { bytes: drafter.size(), drafts: drafter.finish()?, ..Write::default() };
        let ticket = self.open_request(publication, chosen, &mut write)?;
        self.add_match_reports(&index, &mut write)?;
        let commit = self.writer.write(write);
        drop(gate);
        Ok(Entered { commit, ticket, held: (holds, share) })
    }
}

impl Guest {
    /// Waits for its outcome, which is for [`Departure::conclude`]. There is none if `left` completes first.
    pub(crate) async fn answer(self, left: impl Future<Output = ()>) -> Option<Vec<u8>> {
        let failed = |error: BrokerError| match error {
            BrokerError::Unanswered(fault) => fault,
            error => Fault::failed(format!("the broker that took the request failed: {error}")),
        };
        let outcome: Outcome = match self.entered {
            // Nothing was written, so another broker may have it.
            Err(error) => Err(Fault::new(FaultKind::NoHandler, error.to_string())),
            Ok(entered) => match entered.synced(self.broker, self.requester).await {
                Err(error) => Err(failed(error)),
                Ok(ticket) => tokio::select! {
                    reply = ticket.reply() => reply.map_err(failed),
                    () = left => return None,
                },
            },
        };
        Some(encode_outcome("", &outcome))
    }
}

impl Entered {
    async fn synced(self, broker: Arc<Broker>, requester: String) -> Result<Ticket, BrokerError> {
        let Self { commit, ticket, held: _held } = self;
        let repeated: Option<Uid> = commit.settled().await?.repeats.first().map(|(_, uid)| *uid);
        match (repeated, ticket) {
            (Some(uid), _) => tokio::task::spawn_blocking(move || broker.rejoin(&requester, uid))
                .await
                .map_err(|error| BrokerError::Unavailable(error.to_string()))?,
            (None, Some(mut ticket)) => {
                ticket.confirm();
                Ok(ticket)
            }
            (None, None) => Err(BrokerError::Unanswered(Fault::overtaken())),
        }
    }
}

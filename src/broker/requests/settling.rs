//! Ending a request: telling its caller, or sending the outcome to its reply address.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::couriers::Courier;
use super::request::{Address, Fault, Outcome, Reply, encode_outcome};
use super::table::Claim;
use crate::broker::access::ANONYMOUS;
use crate::broker::drafts::{Drafter, Scratch};
use crate::broker::knowledge::Index;
use crate::broker::publish::MAX_EVENTS;
use crate::broker::writer::Write;
use crate::broker::{Broker, BrokerError, Publication, clock};
use crate::lift::LiftErrorKind;
use crate::store::{Cause, Entry, RevisionId, Space, Uid};

/// The journal in the cause of a reply that no subscription made.
const NO_JOURNAL: RevisionId = RevisionId::MAX >> 1;
/// How many faults are written at a time, so that they share syncs.
const THREADS: usize = 16;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const SWEEP: Duration = Duration::from_secs(30);

/// A request that is being ended. If this is dropped unfinished, it waits on.
pub(in crate::broker) struct Settlement<'a> {
    broker: &'a Broker,
    claim: Claim,
    outcome: Outcome,
    courier: Option<Courier<'a>>,
}

impl Settlement<'_> {
    /// Whether it must be drafted into a write, and finished only after the sync.
    pub(in crate::broker) fn is_durable(&self) -> bool {
        self.claim.request.is_durable()
    }

    /// `author` made the reply, of the event that `cause` names. The caller holds the gate.
    pub(in crate::broker) fn draft(
        &self,
        index: &Index,
        (author, cause): (&str, Cause),
        write: &mut Write,
    ) -> Result<(), BrokerError> {
        let (broker, request) = (self.broker, &self.claim.request);
        if let Some(address) = &request.address {
            let reply = self.outcome.clone().unwrap_or_else(|fault| Arc::new(fault.to_reply()));
            let publication = Publication {
                content_type: reply.content_type.clone(),
                headers: reply.correlated_headers(&request.correlation),
                publisher: Some(author.to_owned()).filter(|author| author != ANONYMOUS),
                hops: request.hops.saturating_add(1),
                cause: Some(Box::new(cause)),
                ..Publication::default()
            };
            if let Address::Topic(topic) = address {
                // The topic's mapping is for replies, and would refuse a problem.
                let mapping = broker.topics.settings(topic).mapping.filter(|_| self.outcome.is_ok());
                let publication = Publication { topic: topic.clone(), mapping, ..publication };
                let drafted =
                    broker.draft_reply(index, (&publication, &reply.body), (&request.requester, None), write);
                drafted.map_err(|error| error.at(format!("the reply address {topic} cannot take it: ")))?;
            } else if let Some(courier) = &self.courier {
                write.derived.push(broker.draft_for_courier(index, courier, publication, &reply.body)?);
            }
        }
        write.record.entries.extend(self.entries());
        Ok(())
    }

    fn entries(&self) -> Vec<Entry> {
        let request = &self.claim.request;
        let until = clock::now().saturating_add(clock::millis(self.broker.settings.idempotency_window));
        let kept =
            || Entry::set(Space::Replies, request.uid.0, encode_outcome(&request.requester, &self.outcome));
        let removal = request.is_durable().then(|| Entry::remove(Space::Requests, request.uid.0));
        removal.into_iter().chain(request.has_key.then(|| kept().until(until))).collect()
    }

    pub(in crate::broker) fn finish(self) {
        self.broker.requests.count(self.outcome.as_ref().err());
        self.claim.finish(self.outcome);
    }
}

impl Broker {
    /// None if the request waits no longer. The caller holds no lock.
    pub(in crate::broker) fn begin_reply(
        self: &Arc<Self>,
        request: Uid,
        reply: &Reply,
    ) -> Result<Option<Settlement<'_>>, BrokerError> {
        let claim = self.requests.table.claim(request);
        claim.map(|claim| self.begin_settlement(claim, Ok(reply.clone()))).transpose()
    }

    fn begin_settlement(
        self: &Arc<Self>,
        claim: Claim,
        outcome: Result<Reply, Fault>,
    ) -> Result<Settlement<'_>, BrokerError> {
        let courier = match &claim.request.address {
            Some(Address::Url(url)) => Some(self.courier(url)?),
            _ => None,
        };
        let correlated =
            |reply: Reply| Reply { headers: reply.correlated_headers(&claim.request.correlation), ..reply };
        let outcome = outcome.map(correlated).map(Arc::new);
        Ok(Settlement { broker: self, claim, outcome, courier })
    }

    /// It blocks only if the request is durable. After an error the request waits on.
    pub(super) fn settle_request(
        self: &Arc<Self>,
        claim: Claim,
        outcome: Result<Reply, Fault>,
        author: &str,
    ) -> Result<(), BrokerError> {
        let settlement = self.begin_settlement(claim, outcome)?;
        if settlement.is_durable() {
            let uid = settlement.claim.request.uid;
            let position = self.store.visits(uid)?.first().map_or(0, |visit| visit.position);
            let cause = Cause { position, ..Cause::outside(uid, NO_JOURNAL) };
            let (gate, mut write) = (self.gate.publish(true), Write::default());
            let index = self.knowledge.index();
            match settlement.draft(&index, (author, cause), &mut write) {
                Err(error) if settlement.outcome.is_err() && is_for_good(&error) => {
                    tracing::warn!(
                        "the request {uid} ends unanswered, and its caller cannot be told: {error}"
                    );
                    write.record.entries = settlement.entries();
                }
                drafted => drafted?,
            }
            self.add_match_reports(&index, &mut write)?;
            let commit = self.writer.write(write);
            drop(gate);
            commit.wait()?;
        }
        settlement.finish();
        Ok(())
    }

    /// Adds all of a document's events to a write, or none. It is published with the permissions of `sender`,
    /// and kept from the revision `spared`. The caller holds the gate.
    pub(in crate::broker) fn draft_reply(
        &self,
        index: &Index,
        (publication, body): (&Publication, &[u8]),
        (sender, spared): (&str, Option<RevisionId>),
        write: &mut Write,
    ) -> Result<(), BrokerError> {
        self.check_publish(sender, &publication.topic)?;
        let (time, mappings, mut scratch) = (clock::now(), self.knowledge.mappings(), Scratch::default());
        let unread = |error| BrokerError::Lift { place: String::new(), error };
        let batch = mappings.read(&publication.document(body, time)).map_err(unread)?;
        let mut drafter = Drafter::new(self, publication, time, batch.len());
        drafter.is_transient = self.topics.settings(&publication.topic).is_transient();
        (drafter.sender, drafter.spared) = (sender, spared);
        for at in 0..batch.len() {
            batch.lift(at, &mut scratch.event).map_err(unread)?;
            drafter.enter(index, &mut scratch)?;
            if at >= MAX_EVENTS || drafter.size() - drafter.routed_size() > self.most_drafted_bytes() {
                return Err(BrokerError::Unprocessable(
                    "its events are more than one publish may have".into(),
                ));
            }
        }
        write.bytes += drafter.size();
        write.drafts.append(drafter.finish()?);
        Ok(())
    }

    pub(in crate::broker) fn add_match_reports(
        &self,
        index: &Index,
        write: &mut Write,
    ) -> Result<(), BrokerError> {
        let reports = self.draft_match_reports(index, &write.drafts).collect::<Result<Vec<_>, _>>()?;
        write.derived.extend(reports);
        Ok(())
    }
}

/// Whether another try would be refused too.
fn is_for_good(error: &BrokerError) -> bool {
    match error {
        BrokerError::Lift { error, .. } => error.kind() != LiftErrorKind::Unavailable,
        BrokerError::Denied { .. } | BrokerError::Forbidden(_) | BrokerError::Unprocessable(_) => true,
        _ => false,
    }
}

/// Ends the requests that fail or time out, and forgets idle couriers and pulls, until `stopping` is cancelled.
pub(crate) async fn run(broker: &Arc<Broker>, stopping: &CancellationToken) {
    let (threads, mut tasks) = (Arc::new(Semaphore::new(THREADS)), JoinSet::new());
    let mut sweeps = tokio::time::interval(SWEEP);
    loop {
        tokio::select! {
            () = stopping.cancelled() => break,
            Some(_) = tasks.join_next() => {}
            _ = sweeps.tick() => {
                broker.requests.seats.forget_past_pulls();
                let broker = broker.clone();
                tasks.spawn_blocking(move || {
                    let _ = broker.sweep_couriers().inspect_err(|error| tracing::error!("cannot tidy reply addresses: {error}"));
                });
            }
            (claim, fault) = broker.requests.table.next_fault() => if claim.request.is_durable() {
                tasks.spawn(write_fault(broker.clone(), threads.clone(), claim, fault));
            } else {
                broker.requests.count(Some(&fault));
                claim.finish(Err(fault));
            },
        }
    }
    threads.close();
    while tasks.join_next().await.is_some() {}
}

async fn write_fault(broker: Arc<Broker>, threads: Arc<Semaphore>, claim: Claim, fault: Fault) {
    // No reply can overtake the fault now, so callers need not wait for the disk.
    claim.tell(Err(fault.clone()));
    let Ok(_thread) = threads.acquire().await else { return };
    if let Ok(Err(error)) = spawn_blocking(move || broker.settle_request(claim, Err(fault), ANONYMOUS)).await
    {
        tracing::error!("cannot end a request yet: {error}");
        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
    }
}

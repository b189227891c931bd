//! Ending a request: telling its caller, or sending the outcome to its reply address.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::couriers::Courier;
use super::request::{Address, Fault, Outcome, Reply, encode_outcome};
use super::table::Claim;
use crate::broker::access::ANONYMOUS;
use crate::broker::cluster::Duty;
use crate::broker::drafts::{Drafter, Scratch};
use crate::broker::knowledge::Index;
use crate::broker::publish::MAX_EVENTS;
use crate::broker::writer::Write;
use crate::broker::{Broker, BrokerError, Commit, Publication, clock};
use crate::lift::LiftErrorKind;
use crate::store::{Cause, Entry, RevisionId, Space, Uid};

/// The journal in the cause of a reply that no subscription made.
const NO_JOURNAL: RevisionId = RevisionId::MAX >> 1;
/// How many faults are written at a time, so that they share syncs.
const THREADS: usize = 16;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// How long a caller waits for a cluster's log to say whether a reply came before a fault.
const PATIENCE: Duration = Duration::from_secs(2);
const SWEEP: Duration = Duration::from_secs(30);

/// A request that is being ended. If this is dropped unfinished, it waits on.
pub(in crate::broker) struct Settlement<'a> {
    broker: &'a Broker,
    claim: Arc<Claim>,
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
        self.draft_end(write);
        Ok(())
    }

    fn draft_end(&self, write: &mut Write) {
        let request = &self.claim.request;
        let until = clock::now().saturating_add(clock::millis(self.broker.settings.idempotency_window));
        let kept =
            || Entry::set(Space::Replies, request.uid.0, encode_outcome(&request.requester, &self.outcome));
        let removal = (request.is_durable() || self.broker.is_clustered()).then(|| request.removal());
        write.record.entries.extend(removal.into_iter().chain(request.has_key.then(|| kept().until(until))));
        write.riders.extend(self.broker.ending(&self.claim, &self.outcome));
    }

    /// After the sync of its draft. In a cluster the follower has done this.
    pub(in crate::broker) fn finish(self) {
        if !self.broker.is_clustered() {
            self.broker.requests.count(self.outcome.as_ref().err().map(|fault| fault.kind));
            self.broker.requests.table.end(self.claim.request.uid, Some(self.outcome));
        }
    }

    /// For one that is not durable, in place of a draft. In a cluster it gives the write, which is overtaken if another
    /// outcome came first. This does not block.
    pub(in crate::broker) fn finish_undrafted(self) -> Option<Commit> {
        let commit = self.broker.is_clustered().then(|| {
            let mut write = Write::default();
            self.draft_end(&mut write);
            self.broker.writer.write(write)
        });
        self.finish();
        commit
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
        let begin = |claim| {
            let outcome = correlated(Ok(reply.clone()), &claim);
            self.begin_settlement(Arc::new(claim), outcome)
        };
        claim.map(begin).transpose()
    }

    fn begin_settlement(
        self: &Arc<Self>,
        claim: Arc<Claim>,
        outcome: Outcome,
    ) -> Result<Settlement<'_>, BrokerError> {
        let courier = match &claim.request.address {
            Some(Address::Url(url)) => Some(self.courier(url)?),
            _ => None,
        };
        Ok(Settlement { broker: self, claim, outcome, courier })
    }

    /// Says whether this outcome came first. It blocks only if the request is durable, or a cluster's. After an error
    /// the request waits on.
    pub(super) fn settle_request(
        self: &Arc<Self>,
        claim: &Arc<Claim>,
        outcome: Result<Reply, Fault>,
        author: &str,
    ) -> Result<bool, BrokerError> {
        let outcome = correlated(outcome, claim);
        self.insist(|| {
            if self.is_clustered() && claim.is_void() {
                return Ok(false);
            }
            let settlement = self.begin_settlement(claim.clone(), outcome.clone())?;
            if settlement.is_durable() {
                self.write_settlement(&settlement, author)?;
                settlement.finish();
            } else {
                settlement.finish_undrafted().map_or(Ok(()), Commit::wait)?;
            }
            Ok(true)
        })
    }

    fn write_settlement(&self, settlement: &Settlement<'_>, author: &str) -> Result<(), BrokerError> {
        let uid = settlement.claim.request.uid;
        let position = self.store.visits(uid)?.first().map_or(0, |visit| visit.position);
        let cause = Cause { position, ..Cause::outside(uid, NO_JOURNAL) };
        let (gate, mut write) = (self.gate.publish(true), Write::default());
        let index = self.knowledge.index();
        match settlement.draft(&index, (author, cause), &mut write) {
            Err(error) if settlement.outcome.is_err() && is_for_good(&error) => {
                tracing::warn!("the request {uid} ends unanswered, and its caller cannot be told: {error}");
                settlement.draft_end(&mut write);
            }
            drafted => drafted?,
        }
        self.add_match_reports(&index, &mut write)?;
        let commit = self.writer.write(write);
        drop(gate);
        commit.wait()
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

fn correlated(outcome: Result<Reply, Fault>, claim: &Claim) -> Outcome {
    outcome.map(|reply| {
        Arc::new(Reply { headers: reply.correlated_headers(&claim.request.correlation), ..reply })
    })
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
    let (mut sweeps, mut seats) = (tokio::time::interval(SWEEP), pin!(broker.keep_seats_known()));
    // A broker that has just started does not know its duties yet.
    let mut is_first = true;
    loop {
        tokio::select! {
            () = stopping.cancelled() => break,
            () = &mut seats => {}
            Some(_) = tasks.join_next() => {}
            _ = sweeps.tick() => {
                broker.forget_past_pulls();
                if std::mem::take(&mut is_first) || broker.is_mine(Duty::Chore("reply addresses")) {
                    let broker = broker.clone();
                    tasks.spawn_blocking(move || {
                        let _ = broker.sweep_couriers().inspect_err(|error| tracing::error!("cannot tidy reply addresses: {error}"));
                    });
                }
            }
            (claim, fault) = broker.requests.table.next_fault() => if claim.request.is_durable() || broker.is_clustered() {
                tasks.spawn(write_fault(broker.clone(), threads.clone(), Arc::new(claim), fault));
            } else {
                broker.requests.count(Some(fault.kind));
                broker.requests.table.end(claim.request.uid, Some(Err(fault)));
            },
        }
    }
    threads.close();
    while tasks.join_next().await.is_some() {}
}

/// For a broker that is about to leave its cluster: ends the requests that failed while it stopped, which no other
/// broker knows of.
pub(crate) async fn write_last_faults(broker: &Arc<Broker>) {
    let Some(caught_up) = broker.catch_up() else { return };
    let (threads, mut tasks) = (Arc::new(Semaphore::new(THREADS)), JoinSet::new());
    let write = async {
        // A request that is later in the log finds its stream ended at its home.
        caught_up.synced().await.ok()?;
        while let Some((claim, fault)) = broker.requests.table.next_fault().now_or_never() {
            tasks.spawn(write_fault(broker.clone(), threads.clone(), Arc::new(claim), fault));
        }
        Some(tasks.join_all().await)
    };
    let _ = tokio::time::timeout(PATIENCE, write).await;
}

async fn write_fault(broker: Arc<Broker>, threads: Arc<Semaphore>, claim: Arc<Claim>, fault: Fault) {
    let (is_clustered, own) = (broker.is_clustered(), (claim.clone(), fault.clone()));
    let mut write = pin!(async {
        let thread = threads.acquire().await.ok()?;
        let settled = spawn_blocking(move || broker.settle_request(&own.0, Err(own.1), ANONYMOUS)).await;
        Some((settled.ok()?.err()?, thread))
    });
    // On one broker no reply can overtake the fault now, so callers need not wait for the disk.
    let early = if is_clustered { tokio::time::timeout(PATIENCE, &mut write).await.ok() } else { None };
    claim.tell(Err(fault));
    let failure = match early {
        Some(failure) => failure,
        None => write.await,
    };
    if let Some((error, _thread)) = failure {
        tracing::error!("cannot end a request yet: {error}");
        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
    }
}

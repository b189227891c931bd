//! From a document to durable events: lift, match, and queue for the writer.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::access::{ANONYMOUS, Session};
use super::drafts::{Added, Drafter, Scratch};
use super::idempotency::Claim;
use super::peers::{Holds, is_the_events};
use super::requests::{Response, Ticket};
use super::room::Share;
use super::writer::{Commit, Outcome, Write};
use super::{Broker, BrokerError, clock};
use crate::lift::{Batch, Document, Event};
use crate::store::{Cause, Timestamp, Uid, Via};

pub(super) const MAX_EVENTS: usize = 1_000_000;
/// How many times the request size limit a request's events may take, with their graphs and headers.
const MAX_GROWTH: usize = 4;
/// Further warnings are counted, not listed.
pub(super) const MAX_WARNINGS: usize = 100;
/// A document beyond either of these takes the gate's long lane, and its thread keeps no memory.
const SHORT_BYTES: usize = 256 << 10;
const SHORT_EVENTS: usize = 16;

thread_local! {
    static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

/// What a publisher says about a document.
#[derive(Default)]
pub(crate) struct Publication {
    /// In its one spelling.
    pub(crate) topic: String,
    pub(crate) content_type: Option<String>,
    pub(crate) id: Option<String>,
    pub(crate) expires: Option<Timestamp>,
    /// When it is to be published, unless that is now.
    pub(crate) due: Option<Timestamp>,
    pub(crate) mapping: Option<String>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) publisher: Option<String>,
    /// The publisher's, in a cluster, where it may have been granted before this broker knew of its end.
    pub(crate) session: Option<Arc<Session>>,
    pub(crate) idempotency_key: Option<String>,
    pub(crate) response: Response,
    /// That of an event which a route sends on. It does not count if the document holds several.
    pub(crate) uid: Option<Uid>,
    pub(crate) origin: Option<String>,
    pub(crate) hops: u8,
    pub(crate) cause: Option<Box<Cause>>,
    pub(crate) via: Option<Box<Via>>,
    /// Whether the body is one event and is taken as it is, whatever it looks like.
    pub(crate) is_verbatim: bool,
    /// Whether it was polled. Nobody can mend such a document, so an item that is refused costs no other.
    pub(crate) is_snapshot: bool,
    /// Set once its events are taken from the publisher's rate. A cluster may have to make it again.
    pub(crate) is_counted: AtomicBool,
}

impl Publication {
    pub(super) fn user(&self) -> &str {
        self.publisher.as_deref().unwrap_or(ANONYMOUS)
    }

    /// Another broker would try a forbidden event again and again, with all the others waiting behind it.
    fn refusal(&self, error: BrokerError) -> BrokerError {
        match error {
            BrokerError::Denied { .. } | BrokerError::Forbidden(_) if self.hops > 0 => {
                BrokerError::Unprocessable(error.to_string())
            }
            error => error,
        }
    }

    pub(super) fn document<'a>(&'a self, body: &'a [u8], time: Timestamp) -> Document<'a> {
        Document { is_verbatim: self.is_verbatim, is_snapshot: self.is_snapshot, ..Document::new(body) }
            .content_type(self.content_type.as_deref())
            .topic(self.topic.as_str())
            .id(self.id.as_deref())
            .time(clock::system_time(time))
            .publisher(self.publisher.as_deref())
            .headers(&self.headers)
            .mapping(self.mapping.as_deref())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Published {
    pub(crate) events: Vec<Receipt>,
    pub(crate) warnings: Vec<String>,
    /// Whether this is the answer to an earlier publish with the same idempotency key.
    #[serde(skip)]
    pub(crate) is_replayed: bool,
    /// How many items of a snapshot were refused, and why the first was.
    #[serde(skip)]
    pub(crate) left_out: Option<(usize, String)>,
}

impl Published {
    pub(super) fn new(events: Vec<Receipt>, warnings: Vec<String>) -> Self {
        Self { events, warnings, is_replayed: false, left_out: None }
    }

    fn repeat(publication: &Publication, uid: Uid) -> Self {
        let id = publication.id.clone().map_or(Id::Generated(uid), Id::Given);
        let receipt =
            Receipt { id, uid, topic: None, duplicate: true, mapping: None, matched: None, due: None };
        Self::new(vec![receipt], Vec::new())
    }

    pub(super) fn settled(mut self, repeats: &[(usize, Uid)]) -> Self {
        for &(draft, uid) in repeats {
            let Some(receipt) = self.events.get_mut(draft) else { continue };
            (receipt.uid, receipt.duplicate, receipt.matched) = (uid, true, None);
        }
        self
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Receipt {
    #[schema(value_type = String)]
    id: Id,
    #[schema(value_type = String)]
    pub(crate) uid: Uid,
    /// Where it went, if a filter rerouted it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) topic: Option<String>,
    pub(crate) duplicate: bool,
    pub(crate) mapping: Option<String>,
    /// Absent for a duplicate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) matched: Option<u64>,
    /// When it will be published, if it waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    due: Option<String>,
}

impl Receipt {
    pub(super) fn waiting(event: &Event, uid: Uid, due: Timestamp) -> Self {
        let id = event.id().map_or(Id::Generated(uid), |id| Id::Given(id.to_owned()));
        let (mapping, due) = (event.mapping().map(str::to_owned), Some(clock::format(due)));
        Self { id, uid, topic: None, duplicate: false, mapping, matched: None, due }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Id {
    Given(String),
    Generated(Uid),
}

/// A publish that waits for its sync.
pub(crate) struct Pending(State, Share, Option<Holds>, Option<Ticket>);

enum State {
    Answered(Published),
    Queued(Published, Commit),
    Claimed(Arc<(Claim, Published)>, Commit),
}

impl Pending {
    fn of(state: State) -> Self {
        Self(state, Share::default(), None, None)
    }

    pub(super) fn take_ticket(&mut self) -> Option<Ticket> {
        self.3.take()
    }

    fn confirmed(mut self) -> Result<Self, BrokerError> {
        self.0 = match self.0 {
            State::Answered(published) => State::Answered(published),
            State::Queued(published, commit) => State::Queued(published, commit.confirmed()?),
            State::Claimed(claimed, commit) => State::Claimed(claimed, commit.confirmed()?),
        };
        Ok(self)
    }

    pub(crate) async fn synced(self) -> Result<Published, BrokerError> {
        let Self(state, _share, _holds, _) = self;
        match state {
            State::Answered(published) => Ok(published),
            State::Queued(published, commit) => Ok(published.settled(&commit.settled().await?.repeats)),
            State::Claimed(claimed, commit) => match commit.settled().await? {
                Outcome { earlier: Some(earlier), .. } => claimed.0.answer_from(&earlier),
                Outcome { repeats, .. } => Ok(claimed.1.clone().settled(&repeats)),
            },
        }
    }
}

impl Broker {
    pub(super) fn most_drafted_bytes(&self) -> usize {
        self.settings.request_bytes.saturating_mul(MAX_GROWTH).max(64 << 20)
    }

    /// Publishes all of a document's events, or none. In a cluster it waits for the log, so that the next publish of
    /// this thread's comes after it, even if it has to be made again.
    pub(crate) fn publish(&self, publication: &Publication, body: &[u8]) -> Result<Pending, BrokerError> {
        if !self.is_clustered() {
            return self.try_publish(publication, body);
        }
        // The log does not check who was listening, so a handler is chosen with all that has been answered.
        if publication.response.asking().is_some() {
            self.wait_until_caught_up()?;
        }
        self.insist(|| self.try_publish(publication, body)?.confirmed())
    }

    /// The same with no wait. What is pending may turn out to be [overtaken](BrokerError::Overtaken).
    pub(crate) fn try_publish(&self, publication: &Publication, body: &[u8]) -> Result<Pending, BrokerError> {
        let basis = self.cluster.as_ref().map(|cluster| cluster.applied());
        let mut outcome = self.publish_valid(publication, body);
        // What sends nothing to the log is not checked there.
        let may_be_stale = || match &outcome {
            Ok(pending) => matches!(pending.0, State::Answered(_)),
            Err(error) => !matches!(error, BrokerError::Unavailable(_) | BrokerError::TooFast { .. }),
        };
        if basis.is_some_and(|basis| may_be_stale() && self.was_behind(basis)) {
            outcome = self.publish_valid(publication, body);
        }
        outcome.map_err(|error| self.set_aside(publication, body, error))
    }

    fn queue(&self, claim: Option<Claim>, published: Published, write: Write) -> State {
        match claim {
            None => State::Queued(published, self.writer.write(write)),
            Some(claim) => {
                let claimed = Arc::new((claim, published));
                State::Claimed(claimed.clone(), self.writer.write(Write { claim: Some(claimed), ..write }))
            }
        }
    }

    fn publish_valid(&self, publication: &Publication, body: &[u8]) -> Result<Pending, BrokerError> {
        self.writer.check_room()?;
        let _assumed = self.assume_settings();
        publication.session.as_deref().map_or(Ok(()), Session::check)?;
        self.check_publish(publication.user(), &publication.topic)?;
        let time = clock::now();
        // A mapping may have changed since the first try, and refuse the second.
        let claim = self.claim(publication, body, time);
        if let Some(claim) = &claim
            && let Some(earlier) = claim.earlier(&*self.store, time)?
        {
            return Ok(Pending::of(State::Answered(claim.answer_from(&earlier)?)));
        }
        if let Some(uid) = publication.uid
            && self.has_come_round(uid, &publication.topic)?
        {
            self.metrics.duplicates.inc();
            return Ok(Pending::of(State::Answered(Published::repeat(publication, uid))));
        }
        let (topic, mappings) = (self.topics.settings(&publication.topic), self.knowledge.mappings());
        self.check_response(publication, topic.kind)?;
        let document = publication
            .document(body, time)
            .mapping(publication.mapping.as_deref().or(topic.mapping.as_deref()));
        let batch =
            mappings.read(&document).map_err(|error| BrokerError::Lift { place: String::new(), error })?;
        let count = batch.len();
        if count > MAX_EVENTS {
            return Err(BrokerError::TooLarge(format!(
                "the request holds {count} events; the limit is {MAX_EVENTS}"
            )));
        }
        if count != 1 && publication.response.asking().is_some() {
            return Err(BrokerError::Unprocessable(format!(
                "a request that asks for a `result` is one event, and this document holds {count}"
            )));
        }
        if !publication.is_counted.load(Ordering::Relaxed) {
            self.access.admit_events(publication.user(), count)?;
            publication.is_counted.store(self.is_clustered(), Ordering::Relaxed);
        }
        if let Some(due) = publication.due {
            let (published, write) = self.postpone(publication, due, (body, &batch))?;
            return Ok(Pending::of(self.queue(claim, published, write)));
        }

        let is_long = body.len() > SHORT_BYTES || count > SHORT_EVENTS;
        let mut scratch = SCRATCH.take().unwrap_or_default();
        let (mut drafter, mut events) =
            (Drafter::new(self, publication, time, count), Vec::with_capacity(count));
        drafter.is_transient = topic.is_transient();
        let (mut warnings, mut warning_count) = (batch.warnings().to_vec(), batch.warnings().len());
        let max_size = self.most_drafted_bytes();
        let mut share = Share::default();
        let mut admit = |size: usize, routed: usize| {
            if size - routed > max_size {
                return Err(BrokerError::TooLarge(format!(
                    "the request's events, with their graphs, take more than the limit of {max_size} bytes; publish fewer at a time"
                )));
            }
            self.room.grow(&mut share, size, max_size.saturating_mul(2))
        };
        let (mut gate, mut holds, mut left_out) = (None, None, None::<(usize, String)>);
        let mut leave_out = |error: BrokerError| {
            if !(publication.is_snapshot && count > 1 && is_the_events(&error)) {
                return Err(error);
            }
            left_out.get_or_insert_with(|| (0, error.to_string())).0 += 1;
            Ok(())
        };
        for index in 0..count {
            let refuse = |error| BrokerError::Lift { place: place(&batch, index), error };
            if let Err(error) = batch.lift(index, &mut scratch.event) {
                leave_out(refuse(error))?;
                continue;
            }
            let (_, patterns) =
                gate.get_or_insert_with(|| (self.gate.publish(is_long), self.knowledge.index()));
            let event = &scratch.event;
            if let Some(uid) = drafter.uid {
                let holds = holds.insert(Holds::new(&self.arriving));
                drafter.uid = Some(self.own_uid(uid, event, publication.expires, holds)?);
            }
            let own_id = event.id().map(str::to_owned);
            warning_count += event.warnings().len();
            let listed = event.warnings().iter().take(MAX_WARNINGS.saturating_sub(warnings.len()));
            warnings.extend(listed.map(|warning| place(&batch, index) + warning));

            let added = drafter.enter(patterns, &mut scratch).map_err(|error| publication.refusal(error));
            let Added { uid, rerouted } = match added.map_err(|error| error.at(place(&batch, index))) {
                Err(error @ BrokerError::Denied { .. }) => {
                    leave_out(error)?;
                    continue;
                }
                added => added?,
            };
            admit(drafter.size(), drafter.routed_size())?;
            let (id, mapping) =
                (own_id.map_or(Id::Generated(uid), Id::Given), scratch.event.mapping().map(str::to_owned));
            events.push(Receipt {
                id,
                uid,
                topic: rerouted,
                duplicate: false,
                mapping,
                matched: None,
                due: None,
            });
        }
        if warning_count > warnings.len() {
            warnings.push(format!("{} more warnings", warning_count - warnings.len()));
        }
        let (routed, chosen) = (drafter.routed_size(), drafter.chosen.take());
        let mut write = Write { bytes: drafter.size(), drafts: drafter.finish()?, ..Write::default() };
        events
            .iter_mut()
            .zip(write.drafts.matched(self.mesh.out()))
            .for_each(|(receipt, count)| receipt.matched = Some(count));
        let published = Published { left_out, ..Published::new(events, warnings) };
        let ticket = self.open_request(publication, chosen, &mut write)?;
        if let Some((_, patterns)) = &gate {
            for report in self.draft_match_reports(patterns, &write.drafts) {
                let report = report?;
                write.bytes += report.pack.size();
                admit(write.bytes, routed)?;
                write.derived.push(report);
            }
        }
        let state = self.queue(claim, published, write);
        drop(gate);

        if !is_long {
            SCRATCH.set(Some(scratch));
        }
        Ok(Pending(state, share, holds, ticket))
    }
}

/// What a message about one event starts with.
pub(super) fn place(batch: &Batch<'_>, index: usize) -> String {
    if batch.is_split() { format!("event {}: ", index + 1) } else { String::new() }
}

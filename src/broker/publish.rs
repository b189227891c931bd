//! From a document to durable events: lift, match, and queue for the writer.

use std::cell::Cell;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::access::ANONYMOUS;
use super::idempotency::Claim;
use super::knowledge::Index;
use super::room::Share;
use super::topics::Durability;
use super::writer::{Commit, Derived, Draft, Outcome, Write};
use super::{Broker, BrokerError, clock};
use crate::lift::{Batch, Document, Event, LiftError};
use crate::matcher::Matches;
use crate::store::{CANDIDATE, Cause, Matched, StoredEvent, Timestamp, Uid};

const MAX_EVENTS: usize = 1_000_000;
/// How many times the request size limit a request's events may take, with their graphs and headers.
const MAX_GROWTH: usize = 4;
/// Further warnings are counted, not listed.
const MAX_WARNINGS: usize = 100;
/// A document beyond either of these takes the gate's long lane, and its thread keeps no memory.
const SHORT_BYTES: usize = 256 << 10;
const SHORT_EVENTS: usize = 16;

thread_local! {
    static NO_MATCHES: Arc<Matched> = Arc::default();
    static SCRATCH: Cell<Option<Box<(Event, Matches)>>> = const { Cell::new(None) };
}

/// What a publisher says about a document.
#[derive(Default)]
pub(crate) struct Publication {
    /// In its one spelling.
    pub(crate) topic: String,
    pub(crate) content_type: Option<String>,
    pub(crate) id: Option<String>,
    pub(crate) expires: Option<Timestamp>,
    pub(crate) mapping: Option<String>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) publisher: Option<String>,
    pub(crate) idempotency_key: Option<String>,
    pub(crate) hops: u8,
    pub(crate) cause: Option<Box<Cause>>,
}

impl Publication {
    pub(super) fn user(&self) -> &str {
        self.publisher.as_deref().unwrap_or(ANONYMOUS)
    }

    pub(super) fn document<'a>(&'a self, body: &'a [u8], time: Timestamp) -> Document<'a> {
        Document::new(body)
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
}

impl Published {
    pub(super) fn settled(mut self, repeats: &[Option<Uid>]) -> Self {
        for (receipt, repeated) in self.events.iter_mut().zip(repeats) {
            if let Some(uid) = repeated {
                (receipt.uid, receipt.duplicate, receipt.matched) = (*uid, true, None);
            }
        }
        self
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Receipt {
    pub(crate) id: String,
    #[schema(value_type = String)]
    pub(crate) uid: Uid,
    pub(crate) duplicate: bool,
    pub(crate) mapping: Option<String>,
    /// Absent for a duplicate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) matched: Option<u64>,
}

/// A publish that waits for its sync.
pub(crate) struct Pending(State, Share);

enum State {
    Answered(Published),
    Queued(Published, Commit),
    Claimed(Arc<(Claim, Published)>, Commit),
}

impl Pending {
    pub(crate) async fn synced(self) -> Result<Published, BrokerError> {
        let Self(state, _share) = self;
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
    /// Publishes all of a document's events, or none.
    pub(crate) fn publish(&self, publication: &Publication, body: &[u8]) -> Result<Pending, BrokerError> {
        self.writer.check_room()?;
        self.check_publish(publication.user(), &publication.topic)?;
        let time = clock::now();
        // A mapping may have changed since the first try, and refuse the second.
        let claim = self.claim(publication, body, time);
        if let Some(claim) = &claim
            && let Some(earlier) = claim.earlier(&*self.store)?
        {
            return Ok(Pending(State::Answered(claim.answer_from(&earlier)?), Share::default()));
        }
        let (topic, mappings) = (self.topics.settings(&publication.topic), self.knowledge.mappings());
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
        self.access.admit_events(publication.user(), count)?;

        let is_long = body.len() > SHORT_BYTES || count > SHORT_EVENTS;
        let mut scratch = SCRATCH.take().unwrap_or_default();
        let (event, matches) = &mut *scratch;
        let (mut drafts, mut events) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let (mut warnings, mut warning_count) = (batch.warnings().to_vec(), batch.warnings().len());
        let (mut size, max_size) = (0, self.settings.request_bytes.saturating_mul(MAX_GROWTH).max(64 << 20));
        let (mut gate, mut derived, mut share) = (None, Vec::new(), Share::default());
        for index in 0..count {
            let refuse = |error| BrokerError::Lift { place: place(&batch, index), error };
            batch.lift(index, event).map_err(refuse)?;
            let (_, patterns) =
                gate.get_or_insert_with(|| (self.gate.publish(is_long), self.knowledge.index()));
            let mut draft = self
                .draft(patterns, publication, Uid::generate_for(time, index), event, matches)
                .map_err(refuse)?;
            draft.event.is_transient = topic.durability == Some(Durability::Transient);
            for event in self.draft_match_reports(patterns, &draft.event, &draft.failures)? {
                size += event.size();
                derived.push(Derived { event, follows: Some(index) });
            }
            size += draft.event.size();
            if size > max_size {
                return Err(BrokerError::TooLarge(format!(
                    "the request's events, with their graphs, take more than the limit of {max_size} bytes; publish fewer at a time"
                )));
            }
            self.room.grow(&mut share, size, max_size.saturating_mul(2))?;
            events.push(receipt(&draft));
            drafts.push(draft);
            warning_count += event.warnings().len();
            let listed = event.warnings().iter().take(MAX_WARNINGS.saturating_sub(warnings.len()));
            warnings.extend(listed.map(|warning| place(&batch, index) + warning));
        }
        if warning_count > warnings.len() {
            warnings.push(format!("{} more warnings", warning_count - warnings.len()));
        }
        let published = Published { events, warnings, is_replayed: false };
        let write = Write { drafts, derived, bytes: size, ..Write::default() };
        let state = match claim {
            None => State::Queued(published, self.writer.write(write)),
            Some(claim) => {
                let claimed = Arc::new((claim, published));
                State::Claimed(claimed.clone(), self.writer.write(Write { claim: Some(claimed), ..write }))
            }
        };
        drop(gate);

        if !is_long {
            SCRATCH.set(Some(scratch));
        }
        Ok(Pending(state, share))
    }

    /// The caller holds the gate.
    pub(super) fn draft(
        &self,
        index: &Index,
        publication: &Publication,
        uid: Uid,
        event: &mut Event,
        matches: &mut Matches,
    ) -> Result<Draft, LiftError> {
        if publication.expires.is_some() {
            self.retention.expect_expiry(uid.time());
        }
        let has_own_id = event.id().is_some();
        let id = event.id().map_or_else(|| uid.to_hex(), str::to_owned);
        if !has_own_id {
            event.set_id(&id);
        }
        let (fingerprint, graph) = (event.fingerprint(), event.freeze());
        index.matcher.matches(event, matches)?;
        let mut event = StoredEvent {
            position: 0,
            uid,
            topic: publication.topic.clone(),
            id,
            time: uid.time(),
            expires: publication.expires,
            publisher: publication.publisher.clone(),
            origin: None,
            hops: publication.hops,
            cause: publication.cause.clone(),
            is_transient: false,
            headers: event.headers().to_vec(),
            content_type: event.content_type().to_owned(),
            body: event.body().to_vec(),
            mapping: event.mapping().map(str::to_owned),
            graph,
            ontology: index.ontology,
            matches: NO_MATCHES.with(Arc::clone),
        };
        let mut matched = matches.ids().to_vec();
        self.roster.screen(&mut matched, &event, &self.access);
        if !matched.is_empty() {
            event.matches = Arc::new(matched.into_iter().collect());
        }

        let mut failed = matches.failures().iter().map(|(number, _)| *number).collect();
        self.roster.screen(&mut failed, &event, &self.access);
        let failures = matches.failures().iter().filter(|(number, _)| failed.contains(number));
        let failures = failures.map(|(number, error)| (*number, error.to_string())).collect();
        Ok(Draft { event, fingerprint, has_own_id, failures })
    }
}

fn receipt(Draft { event, .. }: &Draft) -> Receipt {
    let matched = Some(event.matches.rank(CANDIDATE));
    Receipt {
        id: event.id.clone(),
        uid: event.uid,
        duplicate: false,
        mapping: event.mapping.clone(),
        matched,
    }
}

/// What a message about one event starts with.
pub(super) fn place(batch: &Batch<'_>, index: usize) -> String {
    if batch.is_split() { format!("event {}: ", index + 1) } else { String::new() }
}

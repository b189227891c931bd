//! From a document to durable events: lift, match, and queue for the writer.

use std::cell::Cell;
use std::sync::Arc;

use serde::Serialize;

use super::writer::{Commit, Draft};
use super::{Broker, BrokerError, clock};
use crate::lift::{Batch, Document, Event, LiftError};
use crate::matcher::Matches;
use crate::store::{MatchSet, Record, StoredEvent, Timestamp, Uid};

const MAX_EVENTS: usize = 1_000_000;
/// How many times the request size limit a request's events may take, with their graphs and headers.
const MAX_GROWTH: usize = 4;
/// Further warnings are counted, not listed.
const MAX_WARNINGS: usize = 100;
/// A document beyond either of these takes the gate's long lane, and its thread keeps no memory.
const SHORT_BYTES: usize = 256 << 10;
const SHORT_EVENTS: usize = 16;

thread_local! {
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
}

impl Publication {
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

#[derive(Debug, Serialize)]
pub(crate) struct Published {
    pub(crate) events: Vec<Receipt>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Receipt {
    pub(crate) id: String,
    pub(crate) uid: Uid,
    pub(crate) duplicate: bool,
    pub(crate) mapping: Option<String>,
    /// Absent for a duplicate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) matched: Option<u64>,
}

/// A publish that waits for its sync.
pub(crate) struct Pending {
    published: Published,
    commit: Commit,
}

impl Pending {
    pub(crate) async fn synced(self) -> Result<Published, BrokerError> {
        let Self { mut published, commit } = self;
        for (receipt, repeated) in published.events.iter_mut().zip(commit.synced().await?) {
            if let Some(uid) = repeated {
                (receipt.uid, receipt.duplicate, receipt.matched) = (uid, true, None);
            }
        }
        Ok(published)
    }
}

impl Broker {
    /// Publishes all of a document's events, or none.
    pub(crate) fn publish(&self, publication: &Publication, body: &[u8]) -> Result<Pending, BrokerError> {
        self.writer.check_alive()?;
        let time = clock::now();
        let document = publication.document(body, time);
        let batch = self
            .mappings
            .read(&document)
            .map_err(|error| BrokerError::Lift { place: String::new(), error })?;
        let count = batch.len();
        if count > MAX_EVENTS {
            return Err(BrokerError::TooLarge(format!(
                "the request holds {count} events; the limit is {MAX_EVENTS}"
            )));
        }

        let is_long = body.len() > SHORT_BYTES || count > SHORT_EVENTS;
        let mut scratch = SCRATCH.take().unwrap_or_default();
        let (event, matches) = &mut *scratch;
        let mut drafts = Vec::with_capacity(count);
        let (mut warnings, mut warning_count) = (batch.warnings().to_vec(), batch.warnings().len());
        let (mut size, max_size) = (0, self.settings.request_bytes.saturating_mul(MAX_GROWTH).max(64 << 20));
        let mut gate = None;
        for index in 0..count {
            let refuse = |error| BrokerError::Lift { place: place(&batch, index), error };
            batch.lift(index, event).map_err(refuse)?;
            gate.get_or_insert_with(|| self.gate.publish(is_long));
            let draft = self.draft(publication, time, event, matches).map_err(refuse)?;
            size += draft.event.size();
            if size > max_size {
                return Err(BrokerError::TooLarge(format!(
                    "the request's events, with their graphs, take more than the limit of {max_size} bytes; publish fewer at a time"
                )));
            }
            drafts.push(draft);
            warning_count += event.warnings().len();
            let listed = event.warnings().iter().take(MAX_WARNINGS.saturating_sub(warnings.len()));
            warnings.extend(listed.map(|warning| place(&batch, index) + warning));
        }
        let events = drafts.iter().map(receipt).collect();
        let commit = self.writer.submit(Record::default(), drafts);
        drop(gate);

        if !is_long {
            SCRATCH.set(Some(scratch));
        }
        if warning_count > warnings.len() {
            warnings.push(format!("{} more warnings", warning_count - warnings.len()));
        }
        Ok(Pending { published: Published { events, warnings }, commit })
    }

    fn draft(
        &self,
        publication: &Publication,
        time: Timestamp,
        event: &mut Event,
        matches: &mut Matches,
    ) -> Result<Draft, LiftError> {
        let uid = Uid::generate(time);
        let has_own_id = event.id().is_some();
        let id = event.id().map_or_else(|| uid.to_string(), str::to_owned);
        if !has_own_id {
            event.set_id(&id);
        }
        let (fingerprint, graph) = (event.fingerprint(), event.freeze());
        self.matcher.matches(event, matches)?;
        let failures =
            matches.failures().iter().map(|(revision, error)| (*revision, error.to_string())).collect();
        let event = StoredEvent {
            position: 0,
            uid,
            topic: publication.topic.clone(),
            id,
            time,
            expires: publication.expires,
            publisher: publication.publisher.clone(),
            origin: None,
            hops: 0,
            headers: event.headers().to_vec(),
            content_type: event.content_type().to_owned(),
            body: event.body().to_vec(),
            mapping: event.mapping().map(str::to_owned),
            graph,
            ontology: self.ontologies.current(),
            matches: Arc::new(match_set(matches.ids())),
        };
        Ok(Draft { event, fingerprint, has_own_id, failures })
    }
}

fn match_set(ids: &[u64]) -> MatchSet {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    MatchSet::from_sorted_iter(ids).expect("the matcher gives each number once")
}

fn receipt(Draft { event, .. }: &Draft) -> Receipt {
    let matched = Some(event.matches.len());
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

//! What gateways need of the broker: messages in and out, a source's error reports, and its memory.

mod echoes;
mod incoming;
mod mark;
mod outgoing;

use std::path::PathBuf;

pub(crate) use echoes::echoes;
pub(crate) use incoming::{Incoming, Intake, Past, Taken};
#[cfg(any(test, fuzzing))]
pub(crate) use mark::Mark;
pub(crate) use outgoing::{Outgoing, Outlet, Outlets, Unsent};
use serde::Serialize;
use serde_json::Value;

use super::access::ANONYMOUS;
pub(crate) use super::reports::{ERRORS, ORIGINAL_BYTES};
use super::writer::{Commit, Derived, Write};
use super::{Broker, BrokerError, Publication, clock};
use crate::store::{CANDIDATE, Cause, Entry, Record, ReportSubject, RevisionId, Space, Trail, Uid};

/// Stands for a source or a publisher in a report's cause. Revisions count up from 1, and never come near it.
pub(super) const NO_JOURNAL: RevisionId = CANDIDATE - 1;

/// The header that holds an event's id.
pub(crate) const ID: &str = "event-id";
/// The header that holds a [mark](mark::Mark).
pub(crate) const MARK: &str = "triplewire-mark";
/// The event header that holds a message's reply address.
pub(crate) const REPLY_TO: &str = "reply-to";

/// Whether a message's header is one of those that a gateway adds, which are no event's own.
pub(crate) fn is_about_the_passage(header: &str) -> bool {
    const PREFIX: &str = "triplewire-";
    header.eq_ignore_ascii_case(ID)
        || header.get(..PREFIX.len()).is_some_and(|it| it.eq_ignore_ascii_case(PREFIX))
}

/// A source, as the configuration file declares it.
#[derive(Clone)]
pub(crate) struct DeclaredSource {
    /// Its file and line.
    pub(crate) place: String,
    /// That file's, from which the files that it names are found.
    pub(crate) folder: PathBuf,
    pub(crate) id: Option<String>,
    /// It may hold a credential, so no message repeats it.
    pub(crate) from: String,
    /// This and `errors` are in their one spelling.
    pub(crate) topic: String,
    pub(crate) errors: String,
    /// Those that only its kind knows.
    pub(crate) keys: serde_json::Map<String, Value>,
}

/// Something that a source could not bring.
#[derive(Default)]
pub(crate) struct Miss {
    pub(crate) detail: String,
    /// None for a gap.
    pub(crate) event: Option<Value>,
    /// The event's.
    pub(crate) hops: u8,
    /// The event's, so that a subscription which sent it does not send its report too.
    pub(crate) trail: Option<Box<Trail>>,
}

#[derive(Serialize)]
struct Body<'a> {
    stage: &'static str,
    source: &'a str,
    detail: &'a str,
    event: &'a Option<Value>,
}

impl Broker {
    /// The reports are for administrators, as those of a subscription with no owner are.
    pub(crate) fn report_misses(
        &self,
        source: &str,
        (topic, errors): (&str, &str),
        misses: &[Miss],
    ) -> Result<Commit, BrokerError> {
        self.insist_on(|| self.queue_misses(source, (topic, errors), misses))
    }

    fn queue_misses(
        &self,
        source: &str,
        (topic, errors): (&str, &str),
        misses: &[Miss],
    ) -> Result<Commit, BrokerError> {
        let _gate = self.gate.publish(true);
        let (index, mut derived) = (self.knowledge.index(), Vec::new());
        // Two brokers that follow each other's error topics would report reports for ever.
        for Miss { detail, event, hops, trail } in
            misses.iter().filter(|miss| miss.hops < self.most_hops(true))
        {
            let report = Some(ReportSubject { owner: ANONYMOUS.into(), topic: topic.to_owned() });
            // Only the uid of a gap spares its reader the permission on the topic.
            let uid = if event.is_some() { Uid::generate(clock::now()) } else { Uid([0; Uid::BYTES]) };
            let publication = Publication {
                topic: errors.to_owned(),
                content_type: Some("application/json".into()),
                hops: hops + 1,
                cause: Some(Box::new(Cause {
                    report,
                    trail: trail.clone(),
                    ..Cause::outside(uid, NO_JOURNAL)
                })),
                ..Publication::default()
            };
            let stage = if event.is_some() { "source" } else { "gap" };
            let body =
                serde_json::to_vec(&Body { stage, source, detail, event }).expect("all keys are strings");
            derived
                .push(Derived { pack: self.draft_plain(&index, &publication, &body, None)?, follows: None });
        }
        let bytes = derived.iter().map(|report| report.pack.size()).sum();
        Ok(self.writer.write(Write { derived, bytes, ..Write::default() }))
    }

    pub(crate) fn source_note(&self, source: &str) -> Result<Option<Vec<u8>>, BrokerError> {
        Ok(self.store.entry(Space::Broker, note_key(source).as_bytes(), clock::now())?)
    }

    pub(crate) fn set_source_note(&self, source: &str, note: Vec<u8>) -> Commit {
        let entries = vec![Entry::set(Space::Broker, note_key(source), note)];
        self.writer.submit(Record { entries, ..Record::default() })
    }
}

fn note_key(source: &str) -> String {
    format!("source {source}")
}

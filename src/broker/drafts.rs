//! Matching lifted events, and packing them for the writer.

use std::sync::Arc;

use super::knowledge::Index;
use super::{Broker, Publication};
use crate::lift::{Event, LiftError};
use crate::matcher::Matches;
use crate::store::{CANDIDATE, Envelope, Matched, NewEvent, Pack, Packer, RevisionId, Timestamp, Uid};

/// Memory that one thread reuses from event to event.
#[derive(Default)]
pub(super) struct Scratch {
    pub(super) event: Event,
    matches: Matches,
    numbers: Vec<RevisionId>,
    graph: Vec<u8>,
}

/// A revision that could not be decided on an event.
pub(super) struct Undecided {
    /// The event's place among the drafts.
    pub(super) draft: usize,
    pub(super) number: RevisionId,
    pub(super) detail: String,
}

/// Events that are matched, and have no position yet.
#[derive(Default)]
pub(super) struct Drafts {
    pub(super) packs: Vec<Pack>,
    /// In the order of their events.
    pub(super) undecided: Vec<Undecided>,
}

/// Makes the drafts of one document. Whoever uses it holds the gate.
pub(super) struct Drafter<'a> {
    broker: &'a Broker,
    publication: &'a Publication,
    time: Timestamp,
    pub(super) is_transient: bool,
    /// The revision that caused the events, which must not get them.
    pub(super) spared: Option<RevisionId>,
    envelope: Option<Arc<Envelope>>,
    packer: Packer,
    undecided: Vec<Undecided>,
    count: usize,
}

impl<'a> Drafter<'a> {
    pub(super) fn new(
        broker: &'a Broker,
        publication: &'a Publication,
        time: Timestamp,
        expected: usize,
    ) -> Self {
        if publication.expires.is_some() {
            broker.retention.expect_expiry(time);
        }
        let (packer, undecided) = (Packer::new(expected), Vec::new());
        Self {
            broker,
            publication,
            time,
            is_transient: false,
            spared: None,
            envelope: None,
            packer,
            undecided,
            count: 0,
        }
    }

    /// Drafts the event that `scratch` holds. It gives its uid, and how many matches are known by now.
    pub(super) fn add(&mut self, index: &Index, scratch: &mut Scratch) -> Result<(Uid, u64), LiftError> {
        let Scratch { event, matches, numbers, graph } = scratch;
        let (uid, has_own_id) = (Uid::generate_for(self.time, self.count), event.id().is_some());
        if !has_own_id {
            event.set_id(uid.as_hex(&mut [0; _]));
        }
        let (fingerprint, graph) = (event.fingerprint(), event.freeze(graph));
        index.matcher.matches(event, matches)?;

        let is_same = |envelope: &Arc<Envelope>| {
            envelope.content_type == event.content_type()
                && envelope.mapping.as_deref() == event.mapping()
                && envelope.headers == event.headers()
        };
        let envelope = self.envelope.take().filter(is_same).unwrap_or_else(|| self.envelope_of(index, event));
        let envelope = self.envelope.insert(envelope);
        let Broker { roster, access, .. } = self.broker;
        if !matches.failures().is_empty() {
            let mut failed = matches.failures().iter().map(|(number, _)| *number).collect();
            roster.screen(&mut failed, envelope, access);
            failed.sort_unstable();
            let failures =
                matches.failures().iter().filter(|(number, _)| failed.binary_search(number).is_ok());
            self.undecided.extend(failures.map(|(number, error)| Undecided {
                draft: self.count,
                number: *number,
                detail: error.to_string(),
            }));
        }
        matches.ids().clone_into(numbers);
        if let Some(spared) = self.spared {
            numbers.retain(|number| number & !CANDIDATE != spared);
        }
        roster.screen(numbers, envelope, access);
        let matches = Matched::of(numbers);
        let known = matches.rank(CANDIDATE);
        let id = event.id().filter(|_| has_own_id);
        self.packer.push(envelope, NewEvent { uid, id, graph, body: event.body(), fingerprint, matches });
        self.count += 1;
        Ok((uid, known))
    }

    fn envelope_of(&self, index: &Index, event: &Event) -> Arc<Envelope> {
        let Publication { topic, expires, publisher, hops, cause, .. } = self.publication;
        Arc::new(Envelope {
            topic: topic.clone(),
            time: self.time,
            expires: *expires,
            publisher: publisher.clone(),
            origin: None,
            hops: *hops,
            cause: cause.clone(),
            is_transient: self.is_transient,
            headers: event.headers().to_vec(),
            content_type: event.content_type().to_owned(),
            mapping: event.mapping().map(str::to_owned),
            ontology: index.ontology,
        })
    }

    /// About how much memory the drafts take.
    pub(super) fn size(&self) -> usize {
        self.packer.size() + self.undecided.len() * 256
    }

    pub(super) fn finish(self) -> Drafts {
        Drafts { packs: self.packer.finish(), undecided: self.undecided }
    }
}

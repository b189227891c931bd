//! Routes from topic to topic, which close within the record of the publish.
//!
//! The publishing thread matches an event in each topic that routes may take it to, and keeps that as a
//! [`Fan`]. Only the writer knows where the event is a duplicate, so it walks the fan and makes the copies.
//! A route that cannot close stays in the match set, and the delivery loop forwards its journal.

mod fan;
mod sources;
mod table;
mod walk;

pub(super) use fan::{Fan, SentFan, Spreader};
pub(super) use sources::{Listed, Sources};
pub(super) use table::{Routes, queued_entry};
pub(super) use walk::{Walker, copies};

use super::Broker;
use crate::store::{Envelope, Record, RevisionId};

/// So that the report of an event that went too far can itself be routed and handled.
const HOPS_OF_A_REPORT: u8 = 4;

impl Broker {
    /// What the copies of one document may take. Further ones go by their routes' journals, since one user's
    /// routes must not make another's publish too large.
    pub(super) fn most_routed_bytes(&self) -> usize {
        self.most_drafted_bytes() / 4
    }

    /// The caller holds the gate, and has yet to write the events that later ones must wait behind.
    fn queue_routes(&self, revisions: &[RevisionId]) {
        if !revisions.is_empty() {
            let entries = revisions.iter().map(|revision| queued_entry(*revision, true)).collect();
            drop(self.writer.submit(Record { entries, ..Record::default() }));
            revisions.iter().for_each(|revision| self.roster.routes.set_queued(*revision, true));
        }
    }

    pub(super) fn has_hops_left(&self, event: &Envelope) -> bool {
        event.hops < self.most_hops(event.follows_a_failure())
    }

    pub(super) fn hop_fault(&self, event: &Envelope) -> Option<String> {
        (!self.has_hops_left(event))
            .then(|| format!("the event has made {} hops, the limit (`limits.hops`)", event.hops))
    }

    pub(crate) fn most_hops(&self, is_report: bool) -> u8 {
        self.settings.hops + if is_report { HOPS_OF_A_REPORT } else { 0 }
    }
}

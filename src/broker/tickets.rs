//! What lets a failed event be sent again: a pin that keeps the event, and a ticket under its report's
//! uid, since the report itself goes once it has been read.

use serde::{Deserialize, Serialize};

use super::{Broker, BrokerError, clock};
use crate::store::{Cause, Entry, Pack, Position, RevisionId, Space, Timestamp};

#[derive(Serialize, Deserialize)]
pub(super) struct Ticket {
    /// The report's.
    pub(super) topic: String,
    pub(super) cause: Cause,
}

impl Broker {
    pub(super) fn pinned_until(&self) -> Timestamp {
        clock::now().saturating_add(clock::millis(self.settings.journal_limit))
    }

    pub(super) fn ticket_entries(&self, report: &Pack) -> Vec<Entry> {
        let (uid, report) = (report.members()[0].uid, &report.envelope);
        let Some(cause) = report.cause.as_deref() else { return Vec::new() };
        let (ticket, until) =
            (Ticket { topic: report.topic.clone(), cause: cause.clone() }, self.pinned_until());
        let ticket = Entry::set(Space::Broker, ticket_key(&uid), serde_json::json!(ticket).to_string());
        vec![pin(cause.position, cause.journal, until), ticket.until(until)]
    }

    pub(super) fn ticket(&self, report: &str) -> Result<Option<Ticket>, BrokerError> {
        let stored = self.store.entry(Space::Broker, ticket_key(&report).as_bytes(), clock::now())?;
        let ticket = stored.map(|stored| serde_json::from_slice(&stored)).transpose();
        ticket.map_err(|error| BrokerError::damaged(format_args!("the ticket of the report {report}"), error))
    }
}

fn ticket_key(report: &dyn std::fmt::Display) -> String {
    format!("ticket/{report}")
}

pub(super) fn pin_key(position: Position, journal: RevisionId) -> Vec<u8> {
    [position.to_be_bytes(), journal.to_be_bytes()].concat()
}

fn pin(position: Position, journal: RevisionId, until: Timestamp) -> Entry {
    Entry::set(Space::Pins, pin_key(position, journal), []).until(until)
}

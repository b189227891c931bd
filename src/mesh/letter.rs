//! An event in a parcel. The content is the event as any broker takes it, and the label is what stays readable when
//! that is sealed. Both are JSON, whose unknown keys are passed over.

use serde::{Deserialize, Serialize};

use super::parcel::Parcel;
use crate::broker::mesh::TO;
use crate::broker::peers::Transit;
use crate::broker::{Broker, clock};
use crate::lift::{Document, Event, LiftError};
use crate::store::{StoredEvent, Timestamp, Uid};

#[derive(Serialize, Deserialize)]
pub(super) struct Label {
    pub(super) topic: String,
    pub(super) uid: Uid,
    /// After this no broker takes it, so that it cannot be played again for ever.
    pub(super) until: Timestamp,
    /// The organisations that it is sealed for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) to: Vec<String>,
}

impl Label {
    pub(super) fn for_event(broker: &Broker, event: &StoredEvent) -> Self {
        let until = event.time.saturating_add(clock::millis(broker.settings.journal_limit));
        Self { topic: event.topic.clone(), uid: event.uid, until, to: addressees(&event.headers) }
    }

    /// What a report calls the parcel.
    pub(super) fn name(&self) -> String {
        format!("{} {}", self.uid, self.topic)
    }

    pub(super) fn of(parcel: &Parcel) -> Result<Self, String> {
        serde_json::from_slice(parcel.label()).map_err(|error| format!("its label cannot be read: {error}"))
    }

    /// All that a sealed event is routed by.
    pub(super) fn headers(&self) -> Vec<(String, String)> {
        self.to.iter().map(|organisation| (TO.to_owned(), organisation.clone())).collect()
    }
}

/// The organisations that some headers name.
pub(super) fn addressees(headers: &[(String, String)]) -> Vec<String> {
    let named = headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(TO));
    named.map(|(_, organisation)| organisation.trim().to_owned()).collect()
}

pub(super) fn read_content(content: &[u8]) -> Result<Transit, String> {
    // The error's own words may quote what was sealed, and go back through the relays.
    serde_json::from_slice(content)
        .map_err(|error| format!("its content cannot be read at byte {}", error.column()))
}

/// Makes an event that has only a topic and headers.
pub(super) fn outside_only(
    broker: &Broker,
    topic: &str,
    headers: &[(String, String)],
    event: &mut Event,
) -> Result<(), LiftError> {
    event.adopt(&broker.mappings(), &Document::new(b"").topic(topic).headers(headers), None)
}

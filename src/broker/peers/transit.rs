//! An event on its way to another broker. Later versions may add keys, so unknown ones are passed over.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::broker::{Broker, BrokerError, Cursor, Notification, Publication};
use crate::lift::{Event, Mapped, cloudevents};
use crate::rules;
use crate::store::{Envelope, StoredEvent, Timestamp, Trail, Uid};
use crate::support::Capped;

pub(crate) const MEDIA_TYPE: &str = "application/vnd.triplewire.events+json";
/// The request header with all of an event but its body, where that is the request's.
pub(crate) const ENVELOPE: &str = "triplewire-envelope";
/// The request header that ends a circle whatever the format.
pub(crate) const HOPS: &str = "triplewire-hops";
/// The request header which says that the body is a form of the event whose uid is in `webhook-id`.
pub(crate) const ORIGIN: &str = "triplewire-origin";
/// In one shipment.
pub(crate) const MOST_EVENTS: usize = 1000;
/// Of an event's id, media type, origin, headers and the names in its `mapping` together.
const MOST_LABEL_BYTES: usize = 1 << 20;
/// A larger shipment holds one event, since short strings take many times their size once they are read.
const MOST_BATCH_BYTES: usize = 16 << 20;

#[derive(Debug, Serialize)]
pub(crate) struct Shipment {
    pub(crate) events: Vec<Transit>,
}

impl Shipment {
    pub(crate) fn read(body: &[u8]) -> Result<Self, BrokerError> {
        match body.len() <= MOST_BATCH_BYTES {
            true => Self::read_up_to::<MOST_EVENTS>(body),
            false => Self::read_up_to::<1>(body),
        }
    }

    fn read_up_to<const MOST: usize>(body: &[u8]) -> Result<Self, BrokerError> {
        #[derive(Deserialize)]
        struct Given<const MOST: usize> {
            events: Capped<Transit, MOST>,
        }
        let Given::<MOST> { events: Capped(events) } = serde_json::from_slice(body)
            .map_err(|cause| BrokerError::Invalid(format!("the body is not {MEDIA_TYPE}: {cause}")))?;
        if events.len() > MOST {
            return Err(BrokerError::TooLarge(format!(
                "the request holds too many events of another broker; the limit is {MOST_EVENTS}, or one in a body over {MOST_BATCH_BYTES} bytes"
            )));
        }
        Ok(Self { events })
    }
}

/// The answer to a shipment. All its other events are stored, or were before.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Taken {
    pub(crate) refused: Vec<Refusal>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Refusal {
    pub(crate) index: usize,
    pub(crate) detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Transit {
    pub(crate) uid: Uid,
    /// None for what a transform made, which is a document that nobody has read yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) id: Option<String>,
    pub(super) origin: String,
    /// This one included.
    pub(crate) hops: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) expires: Option<Timestamp>,
    /// One that is cut short is over [`MOST_LABEL_BYTES`].
    #[serde(default, skip_serializing_if = "Capped::is_empty")]
    pub(super) headers: Capped<(String, String), { MOST_LABEL_BYTES / 2 }>,
    pub(in crate::broker) content_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(in crate::broker) mapping: Option<Mapped>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
    /// Why its subscription's output could not be worked out.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// It counts only in a mesh, and for an event that has come back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) trail: Option<Box<Trail>>,
    /// Whether it is this broker's own, back through a gateway.
    #[serde(skip)]
    pub(super) has_come_back: bool,
}

impl Transit {
    /// From the value of [`ENVELOPE`].
    pub(crate) fn of_envelope(envelope: &[u8], body: &[u8]) -> Result<Self, String> {
        let json = BASE64_STANDARD.decode(envelope).map_err(|error| error.to_string())?;
        Ok(serde_json::from_slice::<Self>(&json).map_err(|error| error.to_string())?.with_body(body))
    }

    fn with_body(self, body: &[u8]) -> Self {
        match str::from_utf8(body) {
            Ok(text) => Self { body: Some(text.to_owned()), body_base64: None, ..self },
            Err(_) => Self { body: None, body_base64: Some(BASE64_STANDARD.encode(body)), ..self },
        }
    }

    /// Its body, unless something about it is wrong.
    pub(in crate::broker) fn checked_body(&self) -> Result<Cow<'_, [u8]>, String> {
        let headers = self.headers.0.iter().flat_map(|(name, value)| [name, value]);
        let labels = headers.chain(&self.id).chain([&self.content_type, &self.origin]);
        let labels = labels.chain(self.mapping.iter().flat_map(Mapped::names));
        let is_time = |time| time >= 0 && jiff::Timestamp::from_millisecond(time).is_ok();
        if let Some(cause) = &self.error {
            return Err(format!("the other broker could not work it out: {cause}"));
        } else if labels.map(|label| label.len() + 1).sum::<usize>() > MOST_LABEL_BYTES {
            return Err(format!(
                "its id, headers and names are longer than the limit of {MOST_LABEL_BYTES} bytes"
            ));
        } else if self.uid.time() <= 0 {
            return Err("`uid` is none that a broker gives".into());
        } else if self.content_type.contains(|c: char| c.is_ascii_control() && c != '\t') {
            return Err("`content_type` has a control character".into());
        } else if !self.expires.is_none_or(is_time) {
            return Err("`expires` must be a time, in milliseconds since 1970".into());
        }
        match (&self.body, &self.body_base64) {
            (Some(text), None) => Ok(text.as_bytes().into()),
            (None, Some(text)) => BASE64_STANDARD
                .decode(text)
                .map(Cow::Owned)
                .map_err(|error| format!("in `body_base64`: {error}")),
            _ => Err("it must have either `body` or `body_base64`".into()),
        }
    }

    pub(in crate::broker) fn publication(&self, topic: &str) -> Publication {
        Publication {
            topic: topic.to_owned(),
            content_type: Some(self.content_type.clone()),
            id: self.id.clone(),
            expires: self.expires,
            headers: self.headers.0.clone(),
            uid: Some(self.uid),
            origin: Some(self.origin.clone()),
            hops: self.hops,
            ..Publication::default()
        }
    }

    /// For an error report, which leaves out a large body.
    pub(crate) fn abridged(self, most_bytes: usize) -> Self {
        let fits = |text: &String| text.len() <= most_bytes;
        Self {
            body: self.body.filter(fits),
            body_base64: self.body_base64.filter(fits),
            mapping: None,
            ..self
        }
    }
}

impl Broker {
    /// What other brokers know this one by.
    pub(crate) fn name(&self) -> String {
        format!("{:016x}", self.store.identity())
    }

    pub(in crate::broker) fn origin_of(&self, event: &Envelope) -> String {
        event.origin.clone().unwrap_or_else(|| self.name())
    }

    pub(in crate::broker) fn transit(&self, notification: &Notification) -> Result<Transit, BrokerError> {
        let (event, transit) = (&notification.event, self.labels(notification));
        let is_mapped = event.mapping.is_some() && notification.made().is_none();
        let mapping = if is_mapped { self.thaw(event)?.0.mapped() } else { None };
        Ok(Transit { mapping, ..transit }.with_body(notification.payload().1))
    }

    /// The value of [`ENVELOPE`]. A graph is too large for it.
    pub(in crate::broker) fn envelope(&self, notification: &Notification) -> String {
        BASE64_STANDARD.encode(serde_json::to_vec(&self.labels(notification)).expect("all keys are strings"))
    }

    /// For the mesh. `thawed` is the same event.
    pub(crate) fn transit_as_it_is(&self, event: &StoredEvent, thawed: &Event) -> Transit {
        Transit { mapping: thawed.mapped(), trail: self.trail_of(event), ..self.labels_of(event) }
            .with_body(&event.body)
    }

    /// The event that is kept under this uid, if it has this body. Another system may have dropped or added headers.
    pub(in crate::broker) fn returning(
        &self,
        uid: Uid,
        body: &[u8],
        (hops, trail): (u8, &Trail),
    ) -> Result<Option<Transit>, BrokerError> {
        let kept = self.first_kept(&self.store.visits(uid)?)?.filter(|kept| kept.body == body);
        Ok(kept.map(|kept| {
            let trail = Some(Box::new(trail.clone()));
            Transit { hops, trail, has_come_back: true, ..self.labels_of(&kept) }.with_body(body)
        }))
    }

    fn labels_of(&self, event: &StoredEvent) -> Transit {
        Transit {
            uid: event.uid,
            id: Some(event.id.clone()),
            origin: self.origin_of(event),
            hops: event.hops.saturating_add(1),
            expires: event.expires,
            headers: Capped(event.headers.clone()),
            content_type: event.content_type.clone(),
            mapping: None,
            body: None,
            body_base64: None,
            error: None,
            trail: None,
            has_come_back: false,
        }
    }

    fn labels(&self, notification: &Notification) -> Transit {
        let event = &notification.event;
        let mut transit = Transit {
            content_type: notification.payload().0.to_owned(),
            error: notification.error().map(str::to_owned),
            ..self.labels_of(event)
        };
        if notification.made().is_some() {
            let Cursor { store, journal, .. } = notification.cursor;
            transit.uid = event.uid.derive([store, journal].map(u64::to_be_bytes).as_flattened(), 0);
            (transit.id, transit.origin) = (None, self.name());
            // With a CloudEvent's attributes it would pass for a version of that.
            transit.headers.0.retain(|(name, _)| !name.starts_with(cloudevents::PREFIX));
            if rules::correlation_id(&event.headers).is_none() {
                transit.headers.0.push((rules::CORRELATION_ID.into(), event.uid.to_string()));
            }
        }
        transit
    }
}

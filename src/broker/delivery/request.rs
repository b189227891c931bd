//! A notification as the headers and body of a request, in each of the formats.

use percent_encoding::{CONTROLS, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;
use serde_json::{Value, json};

use crate::broker::clock;
use crate::broker::mesh::Signer;
use crate::broker::notification::Notification;
use crate::lift::cloudevents;
use crate::pattern::Format;
use crate::rules;

pub(super) struct Request {
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

impl Request {
    pub(super) fn new(format: Format, notification: &Notification) -> Self {
        let (content_type, body) = match format {
            Format::Notification => ("application/json", to_json(notification)),
            Format::CloudEvents | Format::CloudEventsBinary => {
                let event = notification.cloud_event();
                if let Some((headers, body)) =
                    (format == Format::CloudEventsBinary).then(|| event.to_binary()).flatten()
                {
                    let mut request = Self { headers: HeaderMap::new(), body: body.to_vec() };
                    headers.iter().for_each(|(name, value)| request.add(name, value));
                    return request;
                }
                (cloudevents::STRUCTURED, to_json(&event))
            }
            Format::KnowNow => unreachable!("`OffHost` writes it"),
            Format::Form => ("application/x-www-form-urlencoded", form(notification)),
            Format::Raw => (notification.payload().0, notification.payload().1.to_vec()),
        };
        let mut request = Self { headers: HeaderMap::new(), body };
        request.add(CONTENT_TYPE.as_str(), content_type);
        if format == Format::Raw {
            // Another broker takes these as a publish.
            let event = &notification.event;
            request.add("event-id", &event.id);
            event
                .headers
                .iter()
                .for_each(|(name, value)| request.add(&format!("event-header-{name}"), value));
            request.add("triplewire-topic", &event.topic);
            request.add("triplewire-time", &clock::format(event.time));
            request.add("triplewire-subscription", notification.subscription().unwrap_or_default());
        }
        request
    }

    /// Says what the event comes of. What a transform makes of an event with no correlation id has its uid for one.
    pub(super) fn add_lineage(&mut self, notification: &Notification) {
        let event = &notification.event;
        let own = || notification.made().map(|_| event.uid.to_string());
        if let Some(id) = rules::correlation_id(&event.headers).map(str::to_owned).or_else(own) {
            self.add("triplewire-correlation-id", &id);
        }
        if let Some(cause) = event.cause_uid() {
            self.add("triplewire-cause", &cause.to_string());
        }
        if let Some(Signer { broker, organisation }) = Signer::of(event) {
            self.add("triplewire-signer", broker);
            organisation.into_iter().for_each(|name| self.add("triplewire-signer-organisation", name));
        }
    }

    /// Control characters are percent-encoded. A name that HTTP does not allow is left out.
    pub(super) fn add(&mut self, name: &str, value: &str) {
        let value = HeaderValue::from_bytes(value.as_bytes())
            .or_else(|_| HeaderValue::try_from(utf8_percent_encode(value, CONTROLS).to_string()));
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), value) {
            // It fails only past tens of thousands of headers, which no server would take.
            let _ = self.headers.try_append(name, value);
        }
    }
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("all keys are strings")
}

/// The notification's keys. A value that is not text goes as JSON.
fn form(notification: &Notification) -> Vec<u8> {
    let mut form = form_urlencoded::Serializer::new(String::new());
    for (key, value) in json!(notification).as_object().into_iter().flatten() {
        match value {
            Value::String(text) => form.append_pair(key, text),
            other => form.append_pair(key, &other.to_string()),
        };
    }
    form.finish().into_bytes()
}

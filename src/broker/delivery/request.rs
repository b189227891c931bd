//! A notification as the headers and body of a request, in each of the formats.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::broker::clock;
use crate::broker::notification::{Notification, header_object};
use crate::pattern::Format;

const NOT_IN_A_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) struct Request {
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

impl Request {
    pub(super) fn new(format: Format, notification: &Notification) -> Self {
        let (content_type, body) = match format {
            Format::Notification => ("application/json", to_json(notification)),
            Format::CloudEvents => ("application/cloudevents+json", cloud_event(notification)),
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

/// CloudEvents 1.0 in its structured mode, where the signature covers the attributes too.
#[derive(Serialize)]
struct CloudEvent<'a> {
    specversion: &'static str,
    r#type: &'static str,
    id: String,
    source: String,
    subject: &'a str,
    time: String,
    datacontenttype: &'a str,
    subscription: Option<&'a str>,
    cursor: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    headers: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bindings: Option<String>,
    #[serde(flatten)]
    data: Data<'a>,
}

#[derive(Serialize)]
enum Data<'a> {
    #[serde(rename = "data")]
    Json(&'a RawValue),
    #[serde(rename = "data")]
    Text(&'a str),
    #[serde(rename = "data_base64")]
    Base64(String),
}

fn cloud_event(notification: &Notification) -> Vec<u8> {
    let (event, (content_type, body)) = (&notification.event, notification.payload());
    let essence = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let data = match essence.ends_with("/json") || essence.ends_with("+json") {
        true => serde_json::from_slice(body).ok().map(Data::Json),
        false => str::from_utf8(body).ok().map(Data::Text),
    };
    to_json(&CloudEvent {
        specversion: "1.0",
        r#type: "triplewire.notification",
        id: event.uid.to_string(),
        source: utf8_percent_encode(&event.topic, NOT_IN_A_PATH).to_string(),
        subject: &event.id,
        time: clock::format(event.time),
        datacontenttype: content_type,
        subscription: notification.subscription(),
        cursor: notification.cursor.to_string(),
        headers: (!event.headers.is_empty()).then(|| json!(header_object(&event.headers)).to_string()),
        bindings: notification.bindings().map(|bindings| json!(bindings).to_string()),
        data: data.unwrap_or_else(|| Data::Base64(BASE64_STANDARD.encode(body))),
    })
}

//! What is delivered, as a CloudEvent.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::clock;
use super::notification::{Notification, header_object};
use crate::lift::cloudevents::CloudEvent;
use crate::store::StoredEvent;

const NOT_IN_A_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// An event that came as a CloudEvent keeps its attributes, and any other gets the broker's.
pub(crate) fn cloud_event(event: &StoredEvent) -> CloudEvent<'_> {
    let restored = CloudEvent::restored(&event.id, &event.headers, &event.content_type, &event.body);
    let (mut cloud, headers) = restored.unwrap_or_else(|| {
        let source = utf8_percent_encode(&event.topic, NOT_IN_A_PATH).to_string();
        let mut cloud = CloudEvent::new("triplewire.notification", source, event.uid.to_string());
        cloud.set("subject", &event.id);
        cloud.set("time", clock::format(event.time));
        cloud.replace_data(&event.content_type, &event.body);
        (cloud, event.headers.clone())
    });
    if !headers.is_empty() {
        cloud.set("headers", json!(header_object(&headers)).to_string());
    }
    if !cloud.has("topic") {
        cloud.set("topic", &event.topic);
    }
    cloud
}

impl Notification {
    pub(super) fn cloud_event(&self) -> CloudEvent<'_> {
        let mut cloud = cloud_event(&self.event);
        if let Some((content_type, data)) = self.made() {
            cloud.replace_data(content_type, data);
        }
        cloud.set("cursor", self.cursor.to_string());
        if let Some(subscription) = self.subscription() {
            cloud.set("subscription", subscription);
        }
        if let Some(bindings) = self.bindings() {
            cloud.set("bindings", json!(bindings).to_string());
        }
        if let Some(error) = self.error() {
            cloud.set("error", error);
        }
        cloud
    }
}

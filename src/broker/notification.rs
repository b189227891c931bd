//! What a subscriber is told about one event.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Broker, BrokerError, Cursor, clock};
use crate::matcher::{self, Answer, Bindings};
use crate::pattern::Pattern;
use crate::store::{StoredEvent, Uid};

#[derive(Debug, Serialize)]
pub(crate) struct Notification {
    pub(crate) cursor: Cursor,
    /// None on a live stream.
    subscription: Option<String>,
    id: String,
    uid: Uid,
    topic: String,
    time: String,
    headers: Map<String, Value>,
    content_type: String,
    #[serde(flatten)]
    body: Body,
    #[serde(skip_serializing_if = "Option::is_none")]
    bindings: Option<Bindings>,
    /// Why the rows or the graph of a match could not be worked out.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Debug, Serialize)]
enum Body {
    #[serde(rename = "body")]
    Text(String),
    #[serde(rename = "body_base64")]
    Base64(String),
}

impl Notification {
    /// About how much memory it takes, or its JSON.
    pub(super) fn size(&self) -> usize {
        let (Body::Text(body) | Body::Base64(body)) = &self.body;
        let mut length = Length(size_of::<Self>() + body.len());
        let rest =
            (&self.subscription, &self.id, &self.topic, &self.headers, &self.content_type, &self.bindings);
        serde_json::to_writer(&mut length, &rest).expect("counting cannot fail");
        length.0
    }
}

/// Counts what is written to it.
struct Length(usize);

impl io::Write for Length {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Broker {
    /// Answers come from the stored graph and the ontology of the event's time, so they never change.
    pub(super) fn notification(
        &self,
        cursor: Cursor,
        subscription: Option<&str>,
        pattern: Option<&Pattern>,
        stored: StoredEvent,
    ) -> Result<Notification, BrokerError> {
        let answer = match pattern {
            Some(pattern) => {
                let (mut event, ontology) = self.thaw(&stored)?;
                Some(matcher::answer(pattern, &mut event, &ontology))
            }
            None => None,
        };
        let StoredEvent { id, uid, topic, time, headers, mut content_type, mut body, .. } = stored;
        let (mut bindings, mut error) = (None, None);
        match answer {
            Some(Ok(Answer::Rows(rows))) => bindings = Some(rows),
            Some(Ok(Answer::Graph(graph))) => {
                (content_type, body) = ("application/n-triples".into(), graph.into())
            }
            Some(Err(cause)) => error = Some(cause.to_string()),
            Some(Ok(Answer::Boolean(_))) | None => {}
        }
        Ok(Notification {
            cursor,
            subscription: subscription.map(str::to_owned),
            id,
            uid,
            topic,
            time: clock::format(time),
            headers: header_object(headers),
            content_type,
            body: String::from_utf8(body)
                .map_or_else(|bad| Body::Base64(BASE64_STANDARD.encode(bad.as_bytes())), Body::Text),
            bindings,
            error,
        })
    }
}

/// The values of a name that repeats are joined with commas, as in HTTP.
fn header_object(headers: Vec<(String, String)>) -> Map<String, Value> {
    let mut object = Map::new();
    for (name, value) in headers {
        match object.get_mut(&name) {
            Some(Value::String(values)) => values.extend([", ", &value]),
            _ => drop(object.insert(name, value.into())),
        }
    }
    object
}

//! What a subscriber is told about one event.

use std::borrow::Cow;
use std::io;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::{Map, Value};

use super::mesh::Signer;
use super::{Broker, BrokerError, Cursor, clock};
use crate::lift::Event;
use crate::matcher::{self, Answer, Bindings};
use crate::pattern::Pattern;
use crate::pattern::template::Transformer;
use crate::rules::{self, Input, Output, Slice};
use crate::store::{Envelope, StoredEvent, Uid};

/// That of a list of outputs, where one match is one message.
pub(super) const LIST: &str = "application/vnd.triplewire.outputs+json";

/// The event is shared with all its other readers.
#[derive(Debug)]
pub(crate) struct Notification {
    pub(crate) cursor: Cursor,
    /// None on a live stream.
    subscription: Option<String>,
    pub(crate) event: Arc<StoredEvent>,
    shaped: Shaped,
    /// Its outputs as a [`LIST`], once that is asked for.
    list: OnceLock<Vec<u8>>,
}

/// What a subscription makes of a match.
#[derive(Clone, Debug)]
pub(super) struct Shaped {
    /// The rows or the graph of the match, or why they or the outputs could not be worked out.
    pub(super) answer: Result<Answer, String>,
    /// None if there is no transform, or it failed.
    pub(super) outputs: Option<Vec<Output>>,
}

#[derive(Serialize)]
struct Fields<'a> {
    cursor: Cursor,
    subscription: Option<&'a str>,
    id: &'a str,
    uid: Uid,
    topic: &'a str,
    time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<Uid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hops: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signer: Option<Signer<'a>>,
    headers: Map<String, Value>,
    content_type: &'a str,
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bindings: Option<&'a Bindings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

/// An output in a [`LIST`].
#[derive(Serialize)]
struct Listed<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    headers: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay: Option<f64>,
    content_type: &'a str,
    #[serde(flatten)]
    content: Content<'a>,
}

pub(super) fn list_of(outputs: &[Output]) -> Vec<u8> {
    let listed = outputs.iter().map(|output| Listed {
        topic: output.topic.as_deref(),
        id: output.id.as_deref(),
        headers: header_object(&output.headers),
        delay: output.delay.map(|delay| delay.as_secs_f64()),
        content_type: &output.content_type,
        content: Content::of(&output.body),
    });
    serde_json::to_vec(&Vec::from_iter(listed)).expect("all keys are strings")
}

/// Bytes in JSON.
#[derive(Debug, Serialize)]
pub(super) enum Content<'a> {
    #[serde(rename = "body")]
    Text(&'a str),
    #[serde(rename = "body_base64")]
    Base64(String),
}

impl<'a> Content<'a> {
    pub(super) fn of(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes).map_or_else(|_| Self::Base64(BASE64_STANDARD.encode(bytes)), Self::Text)
    }
}

impl Notification {
    pub(super) fn new(
        cursor: Cursor,
        subscription: Option<&str>,
        event: Arc<StoredEvent>,
        shaped: Shaped,
    ) -> Self {
        Self { cursor, subscription: subscription.map(str::to_owned), event, shaped, list: OnceLock::new() }
    }

    /// The media type and bytes that are delivered: what a transform gave, else the graph that a `CONSTRUCT`
    /// built, else the event's.
    pub(super) fn payload(&self) -> (&str, &[u8]) {
        self.made().unwrap_or((&self.event.content_type, &self.event.body))
    }

    /// The payload, unless it is the event's own.
    pub(super) fn made(&self) -> Option<(&str, &[u8])> {
        match (self.shaped.outputs.as_deref(), &self.shaped.answer) {
            (Some([Output { content_type, body, is_listed: false, .. }]), _) => Some((content_type, body)),
            (Some(outputs), _) => Some((LIST, self.list.get_or_init(|| list_of(outputs)))),
            (None, Ok(Answer::Graph(graph))) => Some(("application/n-triples", graph.as_bytes())),
            _ => None,
        }
    }

    /// The documents that a topic gets in place of the event, if it does.
    pub(super) fn outputs(&self) -> Option<Cow<'_, [Output]>> {
        match &self.shaped.outputs {
            Some(outputs) => Some(Cow::Borrowed(outputs)),
            None => self.made().map(|(content_type, body)| Cow::Owned(vec![Output::new(content_type, body)])),
        }
    }

    /// Whether its transform gave a list with nothing in it.
    pub(super) fn is_void(&self) -> bool {
        self.shaped.outputs.as_ref().is_some_and(Vec::is_empty)
    }

    pub(super) fn subscription(&self) -> Option<&str> {
        self.subscription.as_deref()
    }

    pub(crate) fn bindings(&self) -> Option<&Bindings> {
        match &self.shaped.answer {
            Ok(Answer::Rows(rows)) => Some(rows),
            _ => None,
        }
    }

    pub(crate) fn error(&self) -> Option<&str> {
        self.shaped.answer.as_ref().err().map(String::as_str)
    }

    /// About how much memory it takes, or its JSON.
    pub(super) fn size(&self) -> usize {
        let built = if let Ok(Answer::Graph(graph)) = &self.shaped.answer { graph.len() } else { 0 };
        let made: usize = self.shaped.outputs.iter().flatten().map(Output::size).sum();
        let mut length = Length(size_of::<Self>() + self.event.size() + built + made);
        serde_json::to_writer(&mut length, &self.bindings()).expect("counting cannot fail");
        length.0
    }
}

impl Serialize for Notification {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (StoredEvent { id, uid, envelope, .. }, (content_type, body)) = (&*self.event, self.payload());
        let Envelope { topic, time, headers, .. } = &**envelope;
        let fields = Fields {
            cursor: self.cursor,
            subscription: self.subscription.as_deref(),
            id,
            uid: *uid,
            topic,
            time: clock::format(*time),
            cause: self.event.cause_uid(),
            hops: Some(envelope.hops).filter(|hops| *hops > 0),
            reply_by: envelope.deadline.map(clock::format),
            signer: Signer::of(envelope),
            headers: header_object(headers),
            content_type,
            content: Content::of(body),
            bindings: self.bindings(),
            error: self.error(),
        };
        fields.serialize(serializer)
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
        event: Arc<StoredEvent>,
    ) -> Result<Notification, BrokerError> {
        let shaped = match pattern.filter(|pattern| pattern.shapes_notifications()) {
            Some(pattern) => {
                let (mut thawed, ontology) = self.thaw(&event)?;
                let answer = match pattern.has_answer() {
                    true => {
                        matcher::answer_within(pattern, &mut thawed, &ontology, self.settings.step_budget)
                            .map_err(|cause| cause.to_string())
                    }
                    false => Ok(Answer::Boolean(true)),
                };
                self.shape(pattern, &event, &thawed, answer, &[])?
            }
            None => Shaped { answer: Ok(Answer::Boolean(true)), outputs: None },
        };
        Ok(Notification::new(cursor, subscription, event, shaped))
    }

    /// The inner error says why the pattern's stylesheet does not compile.
    pub(super) fn check_stylesheet(&self, pattern: &Pattern) -> Result<Result<(), String>, BrokerError> {
        if pattern.stylesheet().is_none() {
            return Ok(Ok(()));
        }
        rules::check_stylesheet(pattern, &self.knowledge.mappings())
            .map_err(|error| BrokerError::Lift { place: String::new(), error })
    }

    /// Runs the pattern's transform, if it has one. An error is worth another try.
    pub(super) fn shape(
        &self,
        pattern: &Pattern,
        stored: &StoredEvent,
        thawed: &Event,
        answer: Result<Answer, String>,
        slices: &[Slice],
    ) -> Result<Shaped, BrokerError> {
        let made = match (pattern.transform(), &answer) {
            (Some(Transformer::Module(name)), Ok(answer)) => {
                let made = self.settings.modules.apply(name, stored.uid, (thawed, answer))?;
                made.map(|made| vec![Output::new(made.content_type, made.body)])
            }
            (Some(_), Ok(answer)) => {
                let input = Input { event: thawed, uid: &stored.uid.to_string(), answer, slices };
                rules::apply(pattern, &input, &self.knowledge.mappings())
                    .map_err(|error| BrokerError::Lift { place: String::new(), error })?
            }
            _ => return Ok(Shaped { answer, outputs: None }),
        };
        Ok(match made {
            Ok(outputs) => Shaped { answer, outputs: Some(outputs) },
            Err(cause) => Shaped { answer: Err(cause), outputs: None },
        })
    }
}

/// The values of a name that repeats are joined with commas, as in HTTP.
pub(super) fn header_object(headers: &[(String, String)]) -> Map<String, Value> {
    let mut object = Map::new();
    for (name, value) in headers {
        match object.get_mut(name) {
            Some(Value::String(values)) => values.extend([", ", value]),
            _ => drop(object.insert(name.clone(), value.as_str().into())),
        }
    }
    object
}

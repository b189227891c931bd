//! The messages that a client sends, and the answers to them.

use std::collections::BTreeMap;

use axum::extract::ws::Message;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::broker::requests::{self, Reply};
use crate::broker::{Publication, Settings};
use crate::graph::topic::normalize_topic;
use crate::http::reply::{self, Answered, Wishes};
use crate::http::topics::check_segments;
use crate::http::{Caller, Problem, publish};

const MAX_REFERENCE_BYTES: usize = 256;
/// Of all of an event's headers.
const MAX_HEADER_BYTES: usize = 64 << 10;

/// What every request has.
#[derive(Deserialize)]
struct Head<'a> {
    r#type: Option<String>,
    #[serde(borrow)]
    r#ref: Option<&'a RawValue>,
}

pub(super) enum Request {
    Publish(Box<Publish>),
    Reply(Box<Answer>),
    Subscribe(Subscribe),
    Unsubscribe(Unsubscribe),
    Ack(Ack),
    Renew(Renew),
}

/// A request's own keys, beside the two of [`Head`].
macro_rules! request {
    ($name:ident { $($visibility:vis $key:ident: $kind:ty,)* }) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(super) struct $name {
            #[serde(rename = "type")]
            _type: IgnoredAny,
            #[serde(rename = "ref")]
            _reference: Option<IgnoredAny>,
            $($visibility $key: $kind,)*
        }
    };
}

request!(Publish {
    topic: String,
    body: Option<Box<RawValue>>,
    body_base64: Option<String>,
    content_type: Option<String>,
    id: Option<String>,
    expires: Option<Value>,
    delay: Option<Value>,
    mapping: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    idempotency_key: Option<String>,
    response: Option<String>,
    timeout: Option<Value>,
    reply_to: Option<String>,
});

request!(Answer {
    uid: String,
    body: Option<Box<RawValue>>,
    body_base64: Option<String>,
    content_type: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    error: Option<String>,
});

request!(Subscribe {
    pub(super) subscription: Box<RawValue>,
    pub(super) after: Option<String>,
    pub(super) lease: Option<f64>,
    pub(super) limit: Option<usize>,
});

request!(Unsubscribe { pub(super) stream: u64, });

request!(Ack {
    pub(super) subscription: Option<String>,
    pub(super) cursor: Option<String>,
    pub(super) leases: Option<Vec<String>>,
});

request!(Renew {
    pub(super) subscription: Option<String>,
    pub(super) leases: Vec<String>,
    pub(super) seconds: f64,
});

/// The `ref` to answer with, even if the rest is wrong.
pub(super) fn parse(text: &str) -> (Option<Value>, Result<Request, Problem>) {
    let refuse = |cause: &dyn std::fmt::Display| {
        (
            None,
            Err(Problem::invalid(format_args!("a message must be one JSON object with a `type`: {cause}"))),
        )
    };
    if !text.trim_start().starts_with('{') {
        return refuse(&"it does not start with `{`");
    }
    let head: Head<'_> = match serde_json::from_str(text) {
        Ok(head) => head,
        Err(error) => return refuse(&error),
    };
    let reference = match head.r#ref.map(RawValue::get) {
        Some(text) if text.len() > MAX_REFERENCE_BYTES => {
            let detail = format_args!("`ref` is longer than the limit of {MAX_REFERENCE_BYTES} bytes");
            return (None, Err(Problem::invalid(detail)));
        }
        text => text.and_then(|text| serde_json::from_str(text).ok()),
    };
    let kind = head.r#type.unwrap_or_default();
    let request = match kind.as_str() {
        "publish" => serde_json::from_str(text).map(Request::Publish),
        "reply" => serde_json::from_str(text).map(Request::Reply),
        "subscribe" => serde_json::from_str(text).map(Request::Subscribe),
        "unsubscribe" => serde_json::from_str(text).map(Request::Unsubscribe),
        "ack" => serde_json::from_str(text).map(Request::Ack),
        "renew" => serde_json::from_str(text).map(Request::Renew),
        _ => {
            let known = "`type` must be `publish`, `reply`, `subscribe`, `unsubscribe`, `ack` or `renew`";
            return (reference, Err(Problem::invalid(known)));
        }
    };
    (reference, request.map_err(|error| Problem::invalid(format_args!("in the message `{kind}`: {error}"))))
}

/// Whatever comes, its answer is JSON with the `ref` that was read. Says whether it is a request.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(input: &[u8]) -> bool {
    let Ok((reference, request)) = str::from_utf8(input).map(parse) else { return false };
    let answer = match &request {
        Ok(_) => success(reference.clone(), json!({})),
        Err(problem) => refusal(reference.clone(), problem),
    };
    let head: Head<'_> = serde_json::from_str(answer.to_text().unwrap()).unwrap();
    let echoed = head.r#ref.map_or("null", RawValue::get);
    assert_eq!(echoed, reference.unwrap_or_default().to_string());
    request.is_ok()
}

pub(super) fn answer(reference: Option<Value>, outcome: Result<Value, Problem>) -> Message {
    match outcome {
        Ok(fields) => success(reference, fields),
        Err(problem) => refusal(reference, &problem),
    }
}

/// `fields` is an object.
fn success(reference: Option<Value>, mut fields: Value) -> Message {
    (fields["type"], fields["ref"]) = ("ok".into(), reference.into());
    Message::text(fields.to_string())
}

fn refusal(reference: Option<Value>, problem: &Problem) -> Message {
    Message::text(json!({"type": "error", "ref": reference, "problem": problem}).to_string())
}

/// The keys of the `ok` to a publish.
pub(super) fn fields_of(answered: Answered) -> Value {
    match answered {
        Answered::Nothing => json!({}),
        Answered::Stored(published) | Answered::Accepted(published) => json!(published),
        Answered::Replied { uid, reply, is_replayed } => {
            let headers: BTreeMap<_, _> = reply.headers.iter().cloned().collect();
            let (key, body) = match str::from_utf8(&reply.body) {
                Ok(text) => ("body", text.to_owned()),
                Err(_) => ("body_base64", BASE64_STANDARD.encode(&reply.body)),
            };
            let content_type = reply.content_type.as_deref().unwrap_or("application/octet-stream");
            json!({"uid": uid, "duplicate": is_replayed, "headers": headers, "content_type": content_type, key: body})
        }
    }
}

impl Answer {
    /// The request's uid, and its reply or why it has none.
    pub(super) fn into_parts(self) -> Result<(String, Result<Reply, String>), Problem> {
        let mut content_type = self.content_type;
        let answer = match (document("reply", self.body, self.body_base64, &mut content_type)?, self.error) {
            (Some(_), Some(_)) => return Err(Problem::invalid("a `reply` has either a body or `error`")),
            (None, Some(cause)) => Err(reply::shortened(&cause)),
            (body, None) => {
                content_type.as_deref().map(|given| header_value("content_type", given)).transpose()?;
                let headers = checked_headers(self.headers, content_type.as_ref().map_or(0, String::len))?;
                Ok(Reply { content_type, headers, body: body.unwrap_or_default() })
            }
        };
        Ok((self.uid, answer))
    }
}

impl Publish {
    pub(super) fn is_delayed(&self) -> bool {
        self.delay.is_some()
    }

    pub(super) fn take_response(&mut self, settings: &Settings) -> Result<requests::Response, Problem> {
        let (response, reply_to) = (self.response.take(), self.reply_to.take());
        Wishes { response, timeout: self.timeout.take().map(text), reply_to }.into_response(settings)
    }

    /// It goes through the headers of a `POST`, so that the two take and refuse the same.
    pub(super) fn into_parts(
        self,
        caller: &Caller,
        response: requests::Response,
    ) -> Result<(Publication, Vec<u8>), Problem> {
        let mut content_type = self.content_type;
        let body = document("publish", self.body, self.body_base64, &mut content_type)?
            .ok_or_else(|| Problem::invalid("a `publish` has either `body` or `body_base64`"))?;
        let mut given = HeaderMap::new();
        for (key, header, value) in [
            ("content_type", "content-type", content_type),
            ("id", "event-id", self.id),
            ("expires", "event-expires", self.expires.map(text)),
            ("delay", "event-delay", self.delay.map(text)),
            ("mapping", "event-mapping", self.mapping),
            ("idempotency_key", "idempotency-key", self.idempotency_key),
        ] {
            if let Some(value) = value {
                given.insert(header, header_value(key, &value)?);
            }
        }
        check_segments(&self.topic)?;
        let topic = normalize_topic(&self.topic).map_err(Problem::invalid)?;
        let headers = checked_headers(self.headers, given.values().map(HeaderValue::len).sum())?;
        Ok((Publication { headers, response, ..publish::publication(caller, topic, &given)? }, body))
    }
}

/// A time, as it would stand in a header or a parameter.
fn text(time: Value) -> String {
    if let Value::String(text) = time { text } else { time.to_string() }
}

/// A `body` that is no string is JSON, unless `content_type` says otherwise.
fn document(
    kind: &str,
    body: Option<Box<RawValue>>,
    base64: Option<String>,
    content_type: &mut Option<String>,
) -> Result<Option<Vec<u8>>, Problem> {
    Ok(Some(match (body, base64) {
        (Some(text), None) if text.get().starts_with('"') => serde_json::from_str::<String>(text.get())
            .map_err(|error| Problem::invalid(format_args!("in `body`: {error}")))?
            .into_bytes(),
        (Some(json), None) => {
            content_type.get_or_insert_with(|| "application/json".into());
            json.get().into()
        }
        (None, Some(text)) => BASE64_STANDARD
            .decode(text)
            .map_err(|error| Problem::invalid(format_args!("in `body_base64`: {error}")))?,
        (None, None) => return Ok(None),
        _ => return Err(Problem::invalid(format_args!("a `{kind}` has either `body` or `body_base64`"))),
    }))
}

/// `other_bytes` is the size of the message's other keys that stand for headers.
fn checked_headers(
    headers: Option<BTreeMap<String, String>>,
    other_bytes: usize,
) -> Result<Vec<(String, String)>, Problem> {
    let headers: Vec<_> = headers.into_iter().flatten().collect();
    if headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() + other_bytes
        > MAX_HEADER_BYTES
    {
        return Err(Problem::invalid(format_args!(
            "the event's headers are longer than the limit of {MAX_HEADER_BYTES} bytes"
        )));
    }
    for (name, value) in &headers {
        HeaderName::try_from(name)
            .map_err(|_| Problem::invalid(format_args!("{name:?} cannot be the name of a header")))?;
        header_value(name, value)?;
    }
    Ok(headers)
}

fn header_value(key: &str, value: &str) -> Result<HeaderValue, Problem> {
    HeaderValue::from_bytes(value.as_bytes())
        .map_err(|_| Problem::invalid(format_args!("the value of {key:?} has a control character")))
}

//! `POST /v1/topics/{path}`.

use std::sync::Arc;

use axum::extract::{FromRequest, Request, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;

use super::caller::session_to_check;
use super::reply::{self, Answered, Wishes};
use super::topics::TopicPath;
use super::{App, Body, Caller, Lane, Parameters, Problem, headers, peers};
use crate::broker::peers::HOPS;
use crate::broker::requests;
use crate::broker::{Broker, BrokerError, Publication, clock};
use crate::graph::topic::normalize_topic;
use crate::lift::cloudevents;
use crate::store::Timestamp;

/// The length of the writer's queue is bound enough for bodies up to this size.
const SMALL_BYTES: usize = 8 << 10;
const MAX_ID_BYTES: usize = 1024;
/// A larger number of seconds is more likely meant as a Unix time.
const MAX_LIFETIME: u32 = 999_999_999;

/// Publish a document
///
/// One that holds many events is published whole or not at all. A request header `Event-Header-<name>`
/// becomes a header of the event. With `ce-` headers, the body is the data of a CloudEvent. Another
/// broker sends `application/vnd.triplewire.events+json`, and is answered with the events that were `refused`.
#[utoipa::path(
    post,
    path = "/v1/topics/{path}",
    tag = "events",
    params(
        ("path" = String, Path, description = "The topic, without its first slash"),
        ("response" = Option<String>, Query, description = "`none`; `ack`, the default; or `result`, the reply to a request"),
        ("timeout" = Option<f64>, Query, description = "Seconds for which a request waits for its reply"),
        ("reply_to" = Option<String>, Query, description = "A topic or a URL for the reply, which is then not waited for"),
        ("Event-Id" = Option<String>, Header, description = "The publisher's key within the topic"),
        ("Event-Expires" = Option<String>, Header, description = "Seconds from now, or a time"),
        ("Event-Delay" = Option<String>, Header, description = "Publishes it later: seconds from now, or a time"),
        ("Event-Mapping" = Option<String>, Header, description = "The mapping to read it with"),
        ("Idempotency-Key" = Option<String>, Header, description = "Makes the request safe to send again"),
        ("Triplewire-Hops" = Option<u8>, Header, description = "The routes and brokers that it has passed through"),
        ("Triplewire-Origin" = Option<String>, Header, description = "From another broker: where the event whose uid is in `webhook-id` was first published"),
        ("Triplewire-Envelope" = Option<String>, Header, description = "From another broker: all of an event but its body, as JSON in base64"),
    ),
    request_body(description = "XML, JSON, JSON Lines, CSV, a form, RDF, CloudEvents or other bytes", content_type = "*/*"),
    responses(
        (status = 200, description = "Its events are stored; or, for `result`, the reply in its own media type", body = crate::broker::Published),
        (status = 202, description = "They are stored. There is no body for `none`, and with `reply_to` the reply is to come"),
    )
)]
pub(super) async fn publish(
    State(app): State<Arc<App>>,
    caller: Caller,
    TopicPath(path): TopicPath,
    parameters: Parameters,
    request: Request,
) -> Result<Response, Problem> {
    let response = Wishes::of(parameters)?.into_response(&app.broker.settings)?;
    let topic = normalize_topic(&path).map_err(Problem::invalid)?;
    if peers::is_arrival(request.headers()) {
        if response.asking().is_some() {
            return Err(Problem::invalid("events from another broker cannot ask for a `result`"));
        }
        return Box::pin(peers::arrive(app, caller, topic, request)).await;
    }
    let session = session_to_check(&app.broker, request.extensions());
    let publication = Publication { response, session, ..publication(&caller, topic, request.headers())? };
    let body = Body::from_request(request, &app).await?;
    Ok(submit(app, publication, body).await?.into_response())
}

pub(super) async fn submit(app: Arc<App>, publication: Publication, body: Body) -> Result<Answered, Problem> {
    let wants_receipts = match publication.response {
        requests::Response::None => false,
        requests::Response::Ack => true,
        requests::Response::Result(_) => return Box::pin(reply::ask(app, publication, body)).await,
    };
    // A uid that was given is held until it is written.
    let is_small = body.bytes().len() <= SMALL_BYTES && publication.uid.is_none();
    let written = async move {
        let queue = move |broker: &Arc<Broker>| {
            Ok((broker.try_publish(&publication, body.bytes())?, publication, body))
        };
        let (pending, publication, body) = app.run(Lane::Publish, queue).await?;
        match pending.synced().await {
            Err(BrokerError::Overtaken) => {
                let again = move |broker: &Arc<Broker>| Ok(broker.publish(&publication, body.bytes())?);
                Ok::<_, Problem>(Box::pin(app.run(Lane::Publish, again)).await?.synced().await?)
            }
            published => Ok(published?),
        }
    };
    // The body counts against the memory limit until its events are written. A task of its own sees to
    // that even if the client leaves, or retries against a slow disk would pile up in the writer's queue.
    let published =
        if is_small { written.await? } else { tokio::spawn(written).await.map_err(Problem::internal)?? };
    Ok(if wants_receipts { Answered::Stored(published) } else { Answered::Nothing })
}

pub(super) fn publication(caller: &Caller, topic: String, given: &HeaderMap) -> Result<Publication, Problem> {
    let mut publication = Publication {
        topic,
        content_type: headers::single(given, "Content-Type")?,
        id: headers::single(given, "Event-Id")?,
        expires: headers::single(given, "Event-Expires")?
            .map(|text| expiry(&text, clock::now()))
            .transpose()?,
        due: headers::single(given, "Event-Delay")?
            .map(|text| super::timers::due(&text, clock::now()))
            .transpose()?,
        mapping: headers::single(given, "Event-Mapping")?,
        publisher: caller.publisher(),
        idempotency_key: headers::single(given, "Idempotency-Key")?,
        response: requests::Response::Ack,
        ..Publication::default()
    };
    check_id(&publication)?;
    for (name, value) in given {
        if name.as_str().starts_with(cloudevents::PREFIX) {
            publication.headers.push((name.to_string(), attribute(name.as_str(), &headers::text(value))?));
        } else if name == HOPS {
            peers::Trail::of(given)?.mark(&mut publication);
        } else if name == "soapaction" {
            publication.headers.push((name.to_string(), unquoted(&headers::text(value))));
        }
        match name.as_str().strip_prefix("event-") {
            None | Some("id" | "expires" | "delay" | "mapping") => {}
            Some(rest) => {
                let own = rest.strip_prefix("header-").filter(|own| !own.is_empty()).ok_or_else(|| {
                    Problem::invalid(format_args!(
                        "unknown header {name}; there are Event-Id, Event-Expires, Event-Delay, Event-Mapping and Event-Header-<name>"
                    ))
                })?;
                publication.headers.push((own.to_owned(), headers::text(value).into_owned()));
            }
        }
    }
    Ok(publication)
}

pub(super) fn check_id(publication: &Publication) -> Result<(), Problem> {
    if publication.id.as_ref().is_some_and(|id| id.len() > MAX_ID_BYTES) {
        return Err(Problem::invalid(format_args!(
            "Event-Id is longer than the limit of {MAX_ID_BYTES} bytes"
        )));
    }
    Ok(())
}

/// The value of a CloudEvent's attribute in binary mode.
fn attribute(name: &str, value: &str) -> Result<String, Problem> {
    let value = unquoted(value);
    let decoded = percent_decode_str(&value)
        .decode_utf8()
        .map_err(|_| Problem::invalid(format_args!("the header {name} is not percent-encoded UTF-8")))?;
    // Some SDKs encode nothing. A URI has no space, so there the escapes are the URI's own.
    let is_own = matches!(name, "ce-source" | "ce-dataschema") && decoded.contains(' ');
    Ok(if is_own { value.clone() } else { decoded.into_owned() })
}

/// What a value stands for if it is one quoted string of HTTP, else the value.
fn unquoted(value: &str) -> String {
    let Some(quoted) = value.strip_prefix('"') else { return value.to_owned() };
    let (mut text, mut rest) = (String::new(), quoted.chars());
    while let Some(c) = rest.next() {
        match c {
            '"' if rest.as_str().is_empty() => return text,
            '"' => break,
            '\\' => text.extend(rest.next()),
            c => text.push(c),
        }
    }
    value.to_owned()
}

fn expiry(text: &str, now: Timestamp) -> Result<Timestamp, Problem> {
    let lifetime = text.parse().ok().filter(|seconds| *seconds <= MAX_LIFETIME);
    let time =
        || text.parse().or_else(|_| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text)).ok();
    match lifetime
        .map(|seconds: u32| now + Timestamp::from(seconds) * 1000)
        .or_else(|| time().map(jiff::Timestamp::as_millisecond))
    {
        Some(expires) if expires > now => Ok(expires),
        Some(_) => {
            Err(Problem::invalid(format_args!("Event-Expires is {text:?}, so the event has expired already")))
        }
        None => Err(Problem::invalid(format_args!(
            "Event-Expires must be a number of seconds from now, or a time such as 2040-01-31T12:00:00Z, not {text:?}"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attribute_is_unquoted_and_then_decoded_once() {
        for (sent, meant) in [
            ("caf%C3%A9%20%2541", "café %41"),
            ("100% + more", "100% + more"),
            (r#""a \"b\" %22""#, r#"a "b" ""#),
            (r#""a" or "b""#, r#""a" or "b""#),
            (r#""a\""#, r#""a\""#),
        ] {
            assert_eq!(attribute("ce-subject", sent).unwrap(), meant);
        }
        assert!(attribute("ce-subject", "%C0%A0").is_err());
        for sent in ["/my%20shop", "/my%2520shop"] {
            assert_eq!(attribute("ce-source", sent).unwrap(), "/my%20shop");
        }
    }

    #[test]
    fn an_expiry_is_a_lifetime_or_a_time_to_come() {
        for text in ["59", "+59", "1970-01-01T01:01:00+01:00", "Thu, 01 Jan 1970 00:01:00 GMT"] {
            assert_eq!(expiry(text, 1000).unwrap(), 60_000, "{text}");
        }
        for text in ["0", "-1", "1900000000", "soon", "2040-01-31T12:00:00", "1970-01-01T00:00:00Z"] {
            assert!(expiry(text, 1000).is_err(), "{text}");
        }
    }
}

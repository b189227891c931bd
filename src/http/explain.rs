//! `POST /v1/explain`: why an event matches a subscription or misses it.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::publish::publication;
use super::{App, Body, Caller, Lane, Parameters, Problem, headers};
use crate::broker::{Broker, BrokerError, Publication};
use crate::graph::topic::normalize_topic;
use crate::lift::Event;
use crate::matcher::{Explainer, Explanation, Outline};
use crate::pattern::{Pattern, Subscription};
use crate::store::Name;

/// The most events of one document that are explained. Each has a budget of its own.
const MAX_EVENTS: usize = 100;
const SHAPE: &str = "send {\"subscription\": ID or {…}, \"event\": UID or {\"body\": …}}, \
                     or an event with the parameter `subscription` or `sparql`";

#[derive(Clone, Copy)]
enum Format {
    Json,
    Text,
    Dot,
}

enum Wanted {
    Stored(String),
    Inline(Box<Subscription>),
}

enum Given<'a> {
    Nothing,
    Uid(String),
    Document(Box<Publication>, &'a [u8]),
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct Request {
    /// A stored subscription's id, or a subscription.
    subscription: Value,
    /// A stored event's uid, or `{"body", "content_type", "topic", "id", "mapping", "headers"}`.
    #[serde(default)]
    event: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct InlineEvent {
    body: Value,
    content_type: Option<String>,
    topic: Option<String>,
    id: Option<String>,
    mapping: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Explained {
    subscription: Option<String>,
    #[serde(flatten)]
    outline: Outline,
    events: Vec<ExplainedEvent>,
}

#[derive(Serialize)]
struct ExplainedEvent {
    event: String,
    #[serde(flatten)]
    explanation: Explanation,
}

/// Explain why an event matches a subscription or misses it
///
/// With the parameter `subscription` or `sparql`, the body is the event, with the headers of a publish.
/// Otherwise it names both.
#[utoipa::path(
    post,
    path = "/v1/explain",
    tag = "inspection",
    params(
        ("format" = Option<String>, Query, description = "`json`, `text` or `dot`; else as `Accept` says"),
        ("subscription" = Option<String>, Query, description = "A stored subscription's id"),
        ("sparql" = Option<String>, Query, description = "A query"),
        ("topic" = Option<String>, Query, description = "With either of those, the event's topic"),
    ),
    request_body(content((inline(Request) = "application/json"), ("*/*"))),
    responses((
        status = 200,
        description = "The pattern's outline, and a verdict with its reasons for each event",
        content((Object = "application/json"), (String = "text/plain"), (String = "text/vnd.graphviz")),
    ))
)]
pub(super) async fn explain(
    State(app): State<Arc<App>>,
    caller: Caller,
    mut parameters: Parameters,
    given: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    app.broker.access.check_browse(&caller.0, "/")?;
    let accepted = headers::accepted(&given).into_iter().find_map(|range| match &*range {
        "application/json" => Some(Format::Json),
        "text/plain" => Some(Format::Text),
        "text/vnd.graphviz" => Some(Format::Dot),
        _ => None,
    });
    let formats = [("json", Format::Json), ("text", Format::Text), ("dot", Format::Dot)];
    let format = parameters.choice("format", &formats)?.or(accepted).unwrap_or(Format::Json);
    let wanted = match (parameters.text("subscription")?, parameters.text("sparql")?) {
        (Some(_), Some(_)) => {
            return Err(Problem::invalid("give the parameter `subscription` or `sparql`, not both"));
        }
        (id, query) => id
            .map(Wanted::Stored)
            .or(query.map(|query| Wanted::Inline(Box::new(Subscription::sparql(query))))),
    };
    let topic = if wanted.is_some() { parameters.text("topic")? } else { None };
    parameters.finish()?;
    app.run(Lane::Inspect, move |broker| {
        let explained = match wanted {
            Some(wanted) if body.bytes().is_empty() => run(broker, &caller, wanted, Given::Nothing)?,
            Some(wanted) => {
                let publication = Box::new(publication(&caller, topic_of(topic)?, &given)?);
                run(broker, &caller, wanted, Given::Document(publication, body.bytes()))?
            }
            None => run_request(broker, &caller, &body.text()?)?,
        };
        Ok(respond(&explained, format))
    })
    .await
}

fn topic_of(given: Option<String>) -> Result<String, Problem> {
    normalize_topic(given.as_deref().unwrap_or("/")).map_err(Problem::invalid)
}

fn run_request(broker: &Broker, caller: &Caller, json: &str) -> Result<Explained, Problem> {
    let misshapen = |error: serde_json::Error| Problem::invalid(format_args!("{error}; {SHAPE}"));
    let request: Request = serde_json::from_str(json).map_err(misshapen)?;
    let wanted = match request.subscription {
        Value::String(id) => Wanted::Stored(id),
        object => Wanted::Inline(Box::new(
            Subscription::from_json(object.to_string().as_bytes()).map_err(Problem::invalid)?,
        )),
    };
    let event: InlineEvent = match request.event {
        Value::Null => return run(broker, caller, wanted, Given::Nothing),
        Value::String(uid) => return run(broker, caller, wanted, Given::Uid(uid)),
        object => serde_json::from_value(object).map_err(misshapen)?,
    };
    let Value::String(text) = event.body else {
        // A parsed number has lost its spelling, which decides its datatype.
        return Err(Problem::invalid("the event's `body` must be a string that holds the document's text"));
    };
    let publication = Publication {
        topic: topic_of(event.topic)?,
        content_type: event.content_type,
        id: event.id,
        mapping: event.mapping,
        headers: event.headers.into_iter().collect(),
        publisher: caller.publisher(),
        ..Publication::default()
    };
    run(broker, caller, wanted, Given::Document(Box::new(publication), text.as_bytes()))
}

fn run(broker: &Broker, caller: &Caller, wanted: Wanted, given: Given<'_>) -> Result<Explained, Problem> {
    let (subscription, pattern): (_, Pattern) = match wanted {
        Wanted::Stored(id) => (Some(id.clone()), broker.pattern(&Name { owner: caller.0.clone(), id })?),
        Wanted::Inline(it) => (it.id().map(str::to_owned), broker.check_pattern(&it)?),
    };
    let mut stored = match &given {
        Given::Uid(uid) => Some((uid.clone(), broker.thaw(&*broker.event(&caller.0, uid)?)?)),
        Given::Nothing | Given::Document(..) => None,
    };
    let ontology = stored.as_ref().map_or_else(|| broker.ontology(), |(_, (_, ontology))| ontology.clone());
    let explainer = Explainer::on(broker.settings.matcher(ontology), pattern);
    let (mut outline, mut events) = (explainer.outline(), Vec::new());
    let mut explain = |name: String, event: &mut Event| {
        let explanation = explainer
            .explain(event)
            .map_err(|error| BrokerError::Lift { place: format!("{name}: "), error })?;
        events.push(ExplainedEvent { event: name, explanation });
        Ok(())
    };
    if let Some((uid, (event, _))) = &mut stored {
        explain(uid.clone(), event)?;
    }
    if let Given::Document(publication, body) = given {
        let inspected = broker.inspect(&publication, body, MAX_EVENTS, |number, event| {
            explain(number.map_or("event".into(), |number| format!("event#{number}")), event)
        })?;
        outline.warnings.extend(inspected.warnings);
        outline.warnings.extend(match inspected.events {
            0 => Some("the document holds no event".into()),
            1..=MAX_EVENTS => None,
            all => Some(format!("only the first {MAX_EVENTS} of the document's {all} events are explained")),
        });
    }
    Ok(Explained { subscription, outline, events })
}

fn respond(explained: &Explained, format: Format) -> Response {
    let Explained { subscription, outline, events } = explained;
    let name = subscription.as_deref().unwrap_or("the subscription");
    let (content_type, text) = match (format, &events[..]) {
        (Format::Json, _) => return ([(header::VARY, "accept")], Json(explained)).into_response(),
        (Format::Text, []) => ("text/plain; charset=utf-8", outline.to_text(name)),
        (Format::Text, _) => {
            let pages = events.iter().map(|it| it.explanation.to_text(&it.event, name));
            ("text/plain; charset=utf-8", pages.chain([outline.warnings_to_text()]).collect())
        }
        (Format::Dot, [only]) => {
            ("text/vnd.graphviz", outline.to_dot(&only.explanation.verdict.sentence(&only.event, name)))
        }
        (Format::Dot, _) => ("text/vnd.graphviz", outline.to_dot(name)),
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::VARY, "accept"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, text).into_response()
}

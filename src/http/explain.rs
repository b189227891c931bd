//! `POST /v1/explain`: why an event matches a subscription or misses it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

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
use crate::lift::{Event, LiftError};
use crate::matcher::{Explainer, Explanation, Outline};
use crate::pattern::{Pattern, Subscription};
use crate::rules::trial::{Bounds, Cast, RuleView, Trial};
use crate::store::Name;

/// The most inputs of one request, and the most events that come of one. Each has a budget of its own.
const MAX_EVENTS: usize = 100;
/// The most events that rules make of all of them.
const MAX_MADE: usize = 500;
const MAX_RULES: usize = 100;
/// Of the inputs' bodies, of the outputs that wait, and of those that are shown.
const MAX_BYTES: usize = 64 << 20;
/// Of a trial, each of whose stylesheets may take seconds.
const MAX_TIME: Duration = Duration::from_secs(30);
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
    Uid(String),
    Document(Box<Publication>, Cow<'a, [u8]>),
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct Request {
    /// A stored subscription's id, or a subscription.
    subscription: Value,
    /// A stored event's uid, or `{"body", "content_type", "topic", "id", "mapping", "headers"}`.
    #[serde(default)]
    event: Value,
    /// In place of `event`: several, in the order in which they arrive.
    #[serde(default)]
    events: Vec<Value>,
    /// Ids or objects: other subscriptions, whose outputs are fed on.
    #[serde(default)]
    rules: Vec<Value>,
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
    #[serde(flatten)]
    rule: RuleView,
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
            Some(wanted) if body.bytes().is_empty() => run(broker, &caller, vec![wanted], Vec::new())?,
            Some(wanted) => {
                let publication = Box::new(publication(&caller, topic_of(topic)?, &given)?);
                run(broker, &caller, vec![wanted], vec![Given::Document(publication, body.bytes().into())])?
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

fn misshapen(error: serde_json::Error) -> Problem {
    Problem::invalid(format_args!("{error}; {SHAPE}"))
}

fn run_request(broker: &Broker, caller: &Caller, json: &str) -> Result<Explained, Problem> {
    let Request { subscription, event, mut events, rules } = serde_json::from_str(json).map_err(misshapen)?;
    if !event.is_null() && !events.is_empty() {
        return Err(Problem::invalid("give `event` or `events`, not both"));
    }
    if events.len() > MAX_EVENTS || rules.len() > MAX_RULES {
        return Err(Problem::invalid(format_args!(
            "the limit is {MAX_EVENTS} `events` and {MAX_RULES} `rules`"
        )));
    }
    events.extend(Some(event).filter(|event| !event.is_null()));
    let wanted = std::iter::once(subscription).chain(rules).map(|given| match given {
        Value::String(id) => Ok(Wanted::Stored(id)),
        object => Subscription::from_json(object.to_string().as_bytes())
            .map(|inline| Wanted::Inline(Box::new(inline)))
            .map_err(Problem::invalid),
    });
    let wanted = wanted.collect::<Result<_, _>>()?;
    let given = events.into_iter().map(|event| given_event(caller, event)).collect::<Result<_, _>>()?;
    run(broker, caller, wanted, given)
}

fn given_event(caller: &Caller, event: Value) -> Result<Given<'static>, Problem> {
    let event: InlineEvent = match event {
        Value::String(uid) => return Ok(Given::Uid(uid)),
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
    Ok(Given::Document(Box::new(publication), text.into_bytes().into()))
}

/// The first of `wanted` is explained.
fn run(
    broker: &Broker,
    caller: &Caller,
    wanted: Vec<Wanted>,
    given: Vec<Given<'_>>,
) -> Result<Explained, Problem> {
    let mut rules: Vec<(String, Subscription, Pattern)> = Vec::new();
    for wanted in wanted {
        let (keys, pattern) = match wanted {
            Wanted::Stored(id) => broker.definition(&Name { owner: caller.0.clone(), id })?,
            Wanted::Inline(keys) => broker.check_pattern(&keys).map(|pattern| (*keys, pattern))?,
        };
        // A new version is tried in place of the stored one, not beside it.
        if keys.id().is_none() || rules.iter().all(|(_, other, _)| other.id() != keys.id()) {
            rules.push((
                keys.id().map_or_else(|| format!("rule {}", rules.len()), str::to_owned),
                keys,
                pattern,
            ));
        }
    }
    let subscription = rules[0].1.id().map(str::to_owned);
    // Beside other rules, an event has to start where it was published, since they may be what routes it.
    let filter = rules[0].2.topic().filter(|_| rules.len() == 1).map(str::to_owned);
    let thaw = |uid: &str| broker.thaw(&*broker.event_near(&caller.0, uid, filter.as_deref())?);
    let ontology = match &given[..] {
        [Given::Uid(uid)] => thaw(uid)?.1,
        _ => broker.ontology(),
    };
    let explainer = Explainer::on(broker.settings.matcher(ontology.clone()), rules[0].2.clone());
    let (mappings, mapping_of) = (broker.mappings(), |topic: &str| broker.mapping_of(&caller.0, topic));
    let (cast, explainers) =
        (Cast::new(broker.settings.matcher(ontology), &mappings, rules, &mapping_of), [&explainer]);
    let trial = cast.needs_a_trial().then(|| {
        cast.trial(
            Bounds { time: MAX_TIME, ..broker.settings.trial_bounds(MAX_EVENTS, MAX_BYTES) },
            &explainers,
        )
    });
    let mut run = Run {
        explainer: &explainer,
        trial,
        events: Vec::new(),
        warnings: Vec::new(),
        inputs: 0,
        made: 0,
        bytes: 0,
    };
    let is_one = given.len() == 1;
    for (at, given) in given.into_iter().enumerate() {
        match given {
            Given::Uid(uid) => {
                let mut event = thaw(&uid)?.0;
                run.take(&uid, Some(&uid), &mut event)?;
            }
            Given::Document(publication, body) => {
                let name = if is_one { "event".into() } else { format!("event {}", at + 1) };
                let room = MAX_EVENTS.saturating_sub(run.inputs);
                let inspected = broker.inspect(&publication, &body, room, |number, event| {
                    run.take(&number.map_or(name.clone(), |number| format!("{name}#{number}")), None, event)
                })?;
                run.warnings.extend(inspected.warnings);
                run.warnings.extend(match inspected.events {
                    0 => Some("the document holds no event".into()),
                    all if all <= room => None,
                    all => {
                        Some(format!("only the first {room} of the document's {all} events are explained"))
                    }
                });
            }
        }
    }
    while run.trial.as_mut().is_some_and(Trial::advance) {
        run.follow()?;
    }
    let mut outline = explainer.outline();
    outline.warnings.append(&mut run.warnings);
    Ok(Explained { subscription, outline, events: run.events })
}

/// Explains the events of one request.
struct Run<'a> {
    explainer: &'a Explainer,
    trial: Option<Trial<'a>>,
    events: Vec<ExplainedEvent>,
    warnings: Vec<String>,
    inputs: usize,
    made: usize,
    /// Of the inputs that a trial may keep, and the outputs that are shown.
    bytes: usize,
}

impl Run<'_> {
    fn take(&mut self, name: &str, uid: Option<&str>, event: &mut Event) -> Result<(), BrokerError> {
        self.inputs += 1;
        if let Some(trial) = &mut self.trial {
            self.bytes += event.body().len();
            trial.feed(name, uid, event.clone());
            return self.follow();
        }
        let explanation =
            self.explainer.explain(event).map_err(|error| unreadable((name.to_owned(), error)))?;
        self.events.push(ExplainedEvent { event: name.to_owned(), explanation, rule: RuleView::default() });
        Ok(())
    }

    fn follow(&mut self) -> Result<(), BrokerError> {
        while let Some(step) = self.trial.as_mut().and_then(Trial::step) {
            let step = step.map_err(unreadable)?;
            let name = step.name.clone();
            self.made += usize::from(step.origin.is_some());
            self.warnings
                .extend(step.failures_aside.iter().map(|(id, failure)| format!("{name}: {id}: {failure}")));
            for (_, explanation, rule) in step.into_explained() {
                self.bytes += rule.size();
                self.events.push(ExplainedEvent { event: name.clone(), explanation, rule });
            }
            if self.made > MAX_MADE || self.bytes > MAX_BYTES {
                return Err(BrokerError::TooLarge(format!(
                    "the trial is over the limit of {MAX_MADE} events that rules make, or {MAX_BYTES} bytes of \
                     events and outputs; `triplewire explain` takes more"
                )));
            }
        }
        Ok(())
    }
}

fn unreadable((name, error): (String, LiftError)) -> BrokerError {
    BrokerError::Lift { place: format!("{name}: "), error }
}

fn respond(explained: &Explained, format: Format) -> Response {
    let Explained { subscription, outline, events } = explained;
    let name = subscription.as_deref().unwrap_or("the subscription");
    let (content_type, text) = match (format, &events[..]) {
        (Format::Json, _) => return ([(header::VARY, "accept")], Json(explained)).into_response(),
        (Format::Text, []) => ("text/plain; charset=utf-8", outline.to_text(name)),
        (Format::Text, _) => {
            let pages = events.iter().map(|it| it.explanation.to_text(&it.event, name) + &it.rule.to_text());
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

//! `POST /v1/lift`: the graph that patterns would see of a document.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};

use super::publish::publication;
use super::{App, Body, Caller, Lane, Parameters, Problem, headers};
use crate::broker::BrokerError;
use crate::graph::GraphName;
use crate::graph::topic::normalize_topic;
use crate::lift::Listing;

const N_QUADS: &str = "application/n-quads";
const TRIG: &str = "application/trig";

/// Show the graph that patterns would see of a document
///
/// It takes the body and headers of a publish, and publishes nothing.
#[utoipa::path(
    post,
    path = "/v1/lift",
    tag = "inspection",
    params(
        ("graph" = Option<String>, Query, description = "`default`, `asserted`, `source` or `envelope`"),
        ("format" = Option<String>, Query, description = "`trig` or `nquads`; else as `Accept` says"),
        ("topic" = Option<String>, Query, description = "The topic that it counts as published to"),
    ),
    request_body(description = "The document", content_type = "*/*"),
    responses((
        status = 200,
        description = "Where there are several events, each is a named graph",
        content((String = "application/trig"), (String = "application/n-quads")),
    ))
)]
pub(super) async fn lift(
    State(app): State<Arc<App>>,
    caller: Caller,
    mut parameters: Parameters,
    given: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let graphs = [
        ("default", (GraphName::Default, true)),
        ("asserted", (GraphName::Default, false)),
        ("source", (GraphName::Source, false)),
        ("envelope", (GraphName::Envelope, false)),
    ];
    let (graph, is_entailed) = parameters.choice("graph", &graphs)?.unwrap_or(graphs[0].1);
    let accepted = headers::accepted(&given).into_iter().find_map(|range| match &*range {
        N_QUADS | "application/n-triples" => Some(N_QUADS),
        TRIG | "text/turtle" => Some(TRIG),
        _ => None,
    });
    let syntax =
        parameters.choice("format", &[("trig", TRIG), ("nquads", N_QUADS)])?.or(accepted).unwrap_or(TRIG);
    let topic =
        normalize_topic(parameters.text("topic")?.as_deref().unwrap_or("/")).map_err(Problem::invalid)?;
    parameters.finish()?;
    let publication = publication(&caller, topic, &given)?;
    app.run(Lane::Inspect, move |broker| {
        let ontology = if is_entailed { broker.ontology() } else { Arc::default() };
        let listing = Listing { ontology, graph, is_line_based: syntax == N_QUADS };
        let (mut output, limit) = (Vec::new(), broker.settings.request_bytes.max(64 << 20));
        broker.inspect(&publication, body.bytes(), usize::MAX, |number, event| {
            let name = number.map_or("event".into(), |number| format!("event#{number}"));
            listing
                .write(event, &name, number.map(|number| (1, number)), &mut output)
                .map_err(|error| BrokerError::Lift { place: format!("{name}: "), error })?;
            if output.len() > limit {
                return Err(BrokerError::TooLarge(format!(
                    "the graphs take more than the limit of {limit} bytes; send fewer events at a time"
                )));
            }
            Ok(())
        })?;
        Ok(([(header::CONTENT_TYPE, syntax), (header::VARY, "accept")], output).into_response())
    })
    .await
}

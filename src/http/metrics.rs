//! `GET /metrics`, and the count and log of requests.

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::{EncodeLabelSet, EncodeLabelValue, LabelValueEncoder};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use super::{App, Caller, Lane, Problem};
use crate::broker::access::Action;

/// A client can make up others without end.
const METHODS: [&str; 7] = ["POST", "GET", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH"];

/// A route's template, never the path that a client sent.
#[derive(Clone, Debug)]
struct Route(Option<MatchedPath>);

impl Route {
    fn as_str(&self) -> &str {
        self.0.as_ref().map_or("other", MatchedPath::as_str)
    }
}

impl PartialEq for Route {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Route {}

impl Hash for Route {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl EncodeLabelValue for Route {
    fn encode(&self, encoder: &mut LabelValueEncoder<'_>) -> fmt::Result {
        encoder.write_str(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Asked {
    method: &'static str,
    route: Route,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Answered {
    method: &'static str,
    route: Route,
    status: u16,
}

struct Requests {
    counts: Family<Answered, Counter>,
    seconds: Family<Asked, Histogram>,
}

/// Counts the requests of every route that `router` has by now.
pub(super) fn observed<S: Clone + Send + Sync + 'static>(router: Router<S>, app: &App) -> Router<S> {
    let requests = Requests {
        counts: Family::default(),
        seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 2.5, 13))),
    };
    let metrics = &app.broker.metrics;
    metrics.register("http_requests", "Requests that were answered", &requests.counts);
    metrics.register("http_request_seconds", "Time until the head of the answer", &requests.seconds);
    router.layer(from_fn_with_state(Arc::new(requests), observe))
}

async fn observe(State(requests): State<Arc<Requests>>, request: Request, next: Next) -> Response {
    let method = METHODS.into_iter().find(|known| request.method() == *known).unwrap_or("other");
    let (route, start) = (Route(request.extensions().get().cloned()), Instant::now());
    // A query string can hold a token, or a subscriber's pattern.
    let path = tracing::enabled!(tracing::Level::DEBUG).then(|| request.uri().path().to_owned());
    let response = next.run(request).await;
    let (status, seconds) = (response.status().as_u16(), start.elapsed().as_secs_f64());
    tracing::debug!(method, path, status, seconds, "answered a request");
    requests.seconds.get_or_create(&Asked { method, route: route.clone() }).observe(seconds);
    requests.counts.get_or_create(&Answered { method, route, status }).inc();
    response
}

/// Metrics for Prometheus
#[utoipa::path(
    get,
    path = "/metrics",
    tag = "operation",
    responses((status = 200, description = "Prometheus's text format", body = String, content_type = "text/plain"))
)]
pub(super) async fn metrics(State(app): State<Arc<App>>, Caller(user): Caller) -> Result<Response, Problem> {
    // Named like a topic, so that a scraper needs no other right.
    app.broker.access.check(&user, Action::Subscribe, "/metrics")?;
    let text = app.run(Lane::Read, |broker| Ok(broker.metrics_text())).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

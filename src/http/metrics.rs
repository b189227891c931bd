//! `GET /metrics`, and the count and log of requests.

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::{EncodeLabelSet, EncodeLabelValue, LabelValueEncoder};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use super::{App, Caller, Lane, Problem};
use crate::broker::Broker;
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

/// The guard reports to it. A layer of its own would cost each request several allocations.
pub(super) struct Requests {
    counts: Family<Answered, Counter>,
    seconds: Family<Asked, Histogram>,
}

/// A request that is not answered yet.
pub(super) struct Begun {
    asked: Asked,
    start: Instant,
    /// For the log. It lacks the query string, which can hold a token or a subscriber's pattern.
    path: Option<String>,
}

impl Begun {
    pub(super) fn now(request: &Request) -> Self {
        let method = METHODS.into_iter().find(|known| request.method() == *known).unwrap_or("other");
        Self {
            asked: Asked { method, route: Route(request.extensions().get().cloned()) },
            start: Instant::now(),
            path: tracing::enabled!(tracing::Level::DEBUG).then(|| request.uri().path().to_owned()),
        }
    }
}

impl Requests {
    pub(super) fn register(broker: &Broker) -> Self {
        let requests = Self {
            counts: Family::default(),
            seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 2.5, 13))),
        };
        let metrics = &broker.metrics;
        metrics.register("http_requests", "Requests that were answered", &requests.counts);
        metrics.register("http_request_seconds", "Time until the head of the answer", &requests.seconds);
        requests
    }

    pub(super) fn count(&self, Begun { asked, start, path }: Begun, response: &Response) {
        let (status, seconds) = (response.status().as_u16(), start.elapsed().as_secs_f64());
        tracing::debug!(method = asked.method, path, status, seconds, "answered a request");
        self.seconds.get_or_create(&asked).observe(seconds);
        self.counts.get_or_create(&Answered { method: asked.method, route: asked.route, status }).inc();
    }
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

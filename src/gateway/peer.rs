//! A source that is another Triplewire. It keeps a subscription there, whose cursor is all its progress.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use percent_encoding::percent_decode_str;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Source;
use super::http::headers_of;
use super::inlet::{Inlet, here};
use super::options::Options;
use crate::broker::BrokerError;
use crate::broker::delivery::{describe, quotable};
use crate::broker::gateways::{Miss, ORIGINAL_BYTES};
use crate::broker::peers::{MEDIA_TYPE, MOST_EVENTS, Refusal, TOPICS, Transit};
use crate::graph::topic::normalize_filter;
use crate::pattern::Subscription;

const KEYS: [&str; 8] =
    ["sparql", "selector", "pattern", "xpath", "namespaces", "regex", "replay", "headers"];
/// How long a pull waits for events. Proxies cut a connection that is silent for long.
const WAIT: Duration = Duration::from_secs(15);
const PROBLEM: &str = "application/problem+json";

pub(super) struct Peer {
    /// What comes before `/v1`.
    base: String,
    filter: String,
    headers: HeaderMap,
    /// The subscription, as JSON.
    definition: String,
}

#[derive(Deserialize)]
struct Page {
    events: Vec<Transit>,
    cursor: String,
    gap: Option<Remark>,
}

/// What matters of a gap or a problem.
#[derive(Deserialize)]
struct Remark {
    detail: String,
}

impl Peer {
    pub(super) fn new(from: &str, mut options: Options) -> Result<Self, String> {
        let mut hook: Map<String, Value> =
            KEYS.into_iter().filter_map(|key| Some((key.to_owned(), options.take(key)?))).collect();
        options.finish()?;
        // Cut as text, since a filter's `#` would be a URL's fragment.
        let (base, filter) = from.split_once(TOPICS).ok_or(
            "`from` must name a broker's topic or filter, as in http://host:7420/v1/topics/orders/#",
        )?;
        let base = Url::parse(base).map_err(|error| format!("`from` is not a URL: {error}"))?;
        let has_query = base.query().is_some() || base.fragment().is_some() || filter.contains('?');
        if !base.username().is_empty() || base.password().is_some() || has_query {
            return Err("`from` can hold no user, password or query; put Authorization in `headers`".into());
        }
        let filter =
            percent_decode_str(filter).decode_utf8().map_err(|_| "`from` is not percent-encoded UTF-8")?;
        let filter =
            normalize_filter(&format!("/{filter}")).map_err(|cause| format!("in `from`: {cause}"))?;

        // A webhook has the same keys, under the same rules.
        hook.extend([("topic".to_owned(), json!(filter)), ("to".to_owned(), json!("http://source"))]);
        let checked = Subscription::from_json(json!(hook).to_string().as_bytes());
        let checked = checked.and_then(|it| it.pattern().map(|_| it)).map_err(|error| error.to_string())?;
        let headers = headers_of(&checked)?;
        hook.retain(|key, _| key != "to" && key != "headers");
        let base = base.as_str().trim_end_matches('/').to_owned();
        Ok(Self { base, filter, headers, definition: json!(hook).to_string() })
    }

    async fn pull_for_ever(&self, inlet: &Inlet) -> Result<Infallible, String> {
        let client = inlet.call(|broker| broker.trusted_client().map_err(BrokerError::Unavailable)).await;
        // Several brokers may follow one, as one user and from one file.
        let url = format!("{}/v1/subscriptions/source-{}-{}", self.base, inlet.id(), inlet.broker.name());
        let link = Link { peer: self, inlet, client: client.map_err(here)?, url };
        link.subscribe().await?;
        // The first pull does not wait, so that the state is known at once.
        let mut wait = Duration::ZERO;
        loop {
            let Page { events, cursor, gap } = link.pull(std::mem::replace(&mut wait, WAIT)).await?;
            let is_news = !events.is_empty() || gap.is_some();
            let gap =
                gap.map(|gap| missed(format!("at {}: {}", self.base, quotable(&gap.detail, &self.headers))));
            let (count, failures) = (events.len(), link.publish(events).await.map_err(here)?);
            let published = count - failures.len();
            inlet.report(gap.into_iter().chain(failures).collect()).await.map_err(here)?;
            if is_news {
                link.send(link.request(Method::POST, "/ack").json(&json!({"cursor": cursor}))).await?;
            }
            inlet.got_ahead(published);
        }
    }
}

impl Source for Peer {
    fn address(&self) -> (&str, &str) {
        (&self.base, &self.filter)
    }

    fn heeds(&self, _: &str) -> bool {
        false
    }

    fn follow<'a>(&'a self, inlet: &'a Inlet) -> BoxFuture<'a, Result<Infallible, String>> {
        Box::pin(self.pull_for_ever(inlet))
    }
}

fn missed(detail: String) -> Miss {
    Miss { detail, ..Miss::default() }
}

fn has_type(response: &Response, media_type: &str) -> bool {
    response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|given| given.as_bytes().starts_with(media_type.as_bytes()))
}

struct Link<'a> {
    peer: &'a Peer,
    inlet: &'a Inlet,
    client: Client,
    /// The subscription's.
    url: String,
}

impl Link<'_> {
    fn request(&self, method: Method, rest: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{rest}", self.url)).headers(self.peer.headers.clone())
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, String> {
        self.successful(request.send().await.map_err(describe)?).await
    }

    async fn successful(&self, response: Response) -> Result<Response, String> {
        let (status, is_problem) = (response.status(), has_type(&response, PROBLEM));
        if status.is_success() {
            return Ok(response);
        }
        let problem = if is_problem { response.json::<Remark>().await.ok() } else { None };
        let detail = problem.map(|problem| format!(": {}", quotable(&problem.detail, &self.peer.headers)));
        Err(format!("it answered {status}{}", detail.unwrap_or_default()))
    }

    /// Makes the subscription what the file says. The note is its URL while it is known to be there.
    async fn subscribe(&self) -> Result<(), String> {
        let inlet = self.inlet;
        let mut is_noted = inlet.note().await? == self.url.as_bytes();
        let found = self.request(Method::GET, "").send().await.map_err(describe)?;
        if found.status() != StatusCode::NOT_FOUND || !has_type(&found, PROBLEM) {
            self.successful(found).await?;
        } else if is_noted {
            let detail = format!(
                "the subscription at {} was deleted, with the events that waited in it",
                self.peer.base
            );
            inlet.report_gap(detail).await?;
            inlet.set_note(Vec::new()).await?;
            is_noted = false;
        }
        let put = self.request(Method::PUT, "").header(CONTENT_TYPE, "application/json");
        self.send(put.body(self.peer.definition.clone())).await?;
        if !is_noted {
            inlet.set_note(self.url.clone().into()).await?;
        }
        Ok(())
    }

    /// What follows the last acknowledgement.
    async fn pull(&self, wait: Duration) -> Result<Page, String> {
        let request =
            self.request(Method::GET, &format!("/events?limit={MOST_EVENTS}&wait={}", wait.as_secs()));
        let timeout = wait + self.inlet.broker.delivery_timeout();
        let response = self.send(request.header(ACCEPT, MEDIA_TYPE).timeout(timeout)).await?;
        if !has_type(&response, MEDIA_TYPE) {
            return Err("it does not answer as a Triplewire does".into());
        }
        let body = response.bytes().await.map_err(describe)?;
        let page = self.inlet.call(move |_| Ok(serde_json::from_slice(&body))).await.map_err(here)?;
        page.map_err(|error| {
            format!("its answer cannot be read: {}", quotable(&error.to_string(), &self.peer.headers))
        })
    }

    /// Returns once the events are durable, with those that cannot be published.
    async fn publish(&self, events: Vec<Transit>) -> Result<Vec<Miss>, BrokerError> {
        let failure = |event: Transit, detail| Miss {
            detail,
            hops: event.hops,
            trail: None,
            event: Some(json!(event.abridged(ORIGINAL_BYTES))),
        };
        let most = self.inlet.broker.most_hops(false);
        let (events, too_far): (Vec<_>, Vec<_>) = events.into_iter().partition(|event| event.hops <= most);
        let cause = format!("the event has made {most} hops, the limit (`limits.hops`)");
        let mut misses: Vec<_> = too_far.into_iter().map(|event| failure(event, cause.clone())).collect();

        let events = Arc::<[Transit]>::from(events);
        let (mut start, mut length) = (0, MOST_EVENTS);
        while start < events.len() {
            let end = events.len().min(start + length);
            let (all, topic) = (events.clone(), self.inlet.topic().to_owned());
            let refused =
                match self.inlet.call(move |broker| broker.arrive(None, &topic, &all[start..end])).await {
                    Err(BrokerError::TooLarge(_)) if end - start > 1 => {
                        length = (end - start) / 2;
                        continue;
                    }
                    Err(BrokerError::TooLarge(detail)) => vec![Refusal { index: 0, detail }],
                    arrived => arrived?.synced().await?,
                };
            misses.extend(refused.into_iter().map(|it| failure(events[start + it.index].clone(), it.detail)));
            start = end;
        }
        Ok(misses)
    }
}

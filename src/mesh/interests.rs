//! Keeping this broker's own summary. What is added goes in at once. Only reading all subscriptions again takes
//! anything out, so that waits its turn.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep};

use super::Node;
use super::finding::Question;
use super::node::duration;
use super::routing::TICK;
use crate::broker::mesh::News;
use crate::broker::{BrokerError, clock};
use crate::matcher::Summary;

/// So many are read again before anyone would notice. With more, the broker wants everything meanwhile.
const QUICKLY_READ: usize = 2000;
const LEAST_REST: Duration = Duration::from_secs(1);
/// Reading again takes at most one part in so many of a core's time.
const REST_FOR_WORK: u32 = 10;

pub(super) struct Keeper {
    node: Arc<Node>,
    subscriptions: Summary,
    markers: Summary,
    /// When it began, and what was added since.
    reading: Option<(JoinHandle<Summary>, Instant, Summary)>,
    is_loose: bool,
    rested: Instant,
}

impl Keeper {
    /// The table has a summary that misses nothing by the time that it returns.
    pub(super) async fn start(node: Arc<Node>) -> Self {
        let (subscriptions, markers, rested) = (Summary::default(), Summary::default(), Instant::now());
        let mut keeper = Self { node, subscriptions, markers, reading: None, is_loose: false, rested };
        let mut news = News::default();
        (news.is_outgrown, news.has_topics) = (true, true);
        keeper.follow(news).await;
        keeper
    }

    pub(super) async fn run(mut self) {
        loop {
            sleep(duration(TICK)).await;
            self.follow(self.node.broker.take_mesh_news()).await;
        }
    }

    async fn follow(&mut self, News { added, is_outgrown, has_shrunk, has_topics, .. }: News) {
        let before = [self.subscriptions.digest(), self.markers.digest()];
        self.is_loose |= has_shrunk;
        if has_topics {
            self.markers = self.summarize(|node| node.broker.summarize(&node.markers())).await;
        }
        if is_outgrown {
            self.reading = None;
            (self.is_loose, self.rested) =
                (self.node.broker.subscription_count() > QUICKLY_READ, Instant::now());
            self.subscriptions = match self.is_loose {
                true => Summary::everything(),
                false => self.summarize(|node| node.broker.summarize_all()).await,
            };
        } else if !added.is_empty() {
            let added = self.summarize(move |node| node.broker.summarize(&added)).await;
            if let Some((_, _, since)) = &mut self.reading {
                *since = union(since, &added).await;
            }
            self.subscriptions = union(&self.subscriptions, &added).await;
            // Each union near the limit blurs it more than one pass over all would.
            self.is_loose |= self.subscriptions.size() > Summary::MOST_BYTES / 2;
        }
        self.tighten().await;
        if is_outgrown || before != [self.subscriptions.digest(), self.markers.digest()] {
            let summary = union(&self.subscriptions, &self.markers).await;
            self.node.table.lock().await.set_summary(summary, clock::now());
        }
    }

    async fn tighten(&mut self) {
        if let Some((read, began, since)) = self.reading.take_if(|(read, ..)| read.is_finished()) {
            self.subscriptions = union(&read.await.unwrap_or_else(|_| Summary::everything()), &since).await;
            self.rested = Instant::now() + (began.elapsed() * REST_FOR_WORK).max(LEAST_REST);
        }
        if self.is_loose && self.reading.is_none() && Instant::now() >= self.rested {
            let broker = self.node.broker.clone();
            let read = spawn_blocking(move || or_everything(broker.summarize_all()));
            (self.reading, self.is_loose) = (Some((read, Instant::now(), Summary::default())), false);
        }
    }

    async fn summarize(
        &self,
        work: impl FnOnce(&Arc<Node>) -> Result<Summary, BrokerError> + Send + 'static,
    ) -> Summary {
        or_everything(self.node.blocking(work).await)
    }
}

async fn union(one: &Summary, other: &Summary) -> Summary {
    let parts = [one.clone(), other.clone()];
    spawn_blocking(move || Summary::union(&parts)).await.unwrap_or_else(|_| Summary::everything())
}

fn or_everything(summary: Result<Summary, BrokerError>) -> Summary {
    summary.unwrap_or_else(|error| {
        tracing::error!(
            "cannot summarize the subscriptions, so this broker asks the mesh for everything: {error}"
        );
        Summary::everything()
    })
}

impl Node {
    /// The definitions of what it wants whatever its subscriptions are.
    fn markers(&self) -> Vec<String> {
        let marker = |question: Question, filter: &str| {
            let (header, value) = question.marker();
            let value = oxrdf::Literal::new_simple_literal(value);
            json!({"topic": filter, "sparql": format!("ASK {{ GRAPH tw:envelope {{ tw:this h:{header} {value} }} }}")})
                .to_string()
        };
        let mut markers = self.broker.filtered_interests();
        markers.extend(self.broker.request_filters().iter().map(|filter| marker(Question::Handlers, filter)));
        let organisation = self.trust.me().organisation.clone();
        markers.extend(organisation.map(|name| marker(Question::Organisation(name), "/#")));
        markers
    }
}

//! How each gateway is doing, for the metrics and the listing.

use hashlink::LruCache;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use serde::Serialize;

use crate::broker::{Broker, clock};

/// Subscribers name the servers, so only those that were tried last are shown.
const MOST_SERVERS: usize = 256;

type BySource<T> = Family<[(&'static str, String); 1], T>;
type ServerLabels = [(&'static str, String); 2];

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Phase {
    /// In a cluster, another broker runs it.
    #[default]
    Elsewhere,
    Connecting,
    Connected,
    Retrying,
}

#[derive(Clone, Serialize)]
pub(super) struct LastError {
    time: String,
    pub(super) detail: String,
}

impl LastError {
    pub(super) fn now(detail: String) -> Option<Self> {
        Some(Self { time: clock::format(clock::now()), detail })
    }
}

#[derive(Default)]
pub(super) struct SourceMeters {
    connected: BySource<Gauge>,
    events: BySource<Counter>,
    failures: BySource<Counter>,
    gaps: BySource<Counter>,
    retries: BySource<Counter>,
}

pub(super) struct SourceState {
    connected: Gauge,
    pub(super) events: Counter,
    pub(super) failures: Counter,
    pub(super) gaps: Counter,
    pub(super) retries: Counter,
    phase: Mutex<Phase>,
    pub(super) last_error: Mutex<Option<LastError>>,
}

#[derive(Serialize)]
pub(super) struct SourceView {
    id: String,
    system: &'static str,
    server: String,
    follows: String,
    topic: String,
    state: Phase,
    events: u64,
    failures: u64,
    gaps: u64,
    retries: u64,
    last_error: Option<LastError>,
}

impl SourceMeters {
    pub(super) fn register(&self, broker: &Broker) {
        let metrics = &broker.metrics;
        metrics.register("source_connected", "1 while a source follows its server", &self.connected);
        metrics.register("source_events", "Events that a source brought", &self.events);
        metrics.register("source_failures", "Events that a source could not publish", &self.failures);
        metrics.register("source_gaps", "Times that a source missed events", &self.gaps);
        metrics.register("source_retries", "Faults after which a source started again", &self.retries);
    }

    pub(super) fn of(&self, id: &str) -> SourceState {
        let label = [("source", id.to_owned())];
        let [events, failures, gaps, retries] = [&self.events, &self.failures, &self.gaps, &self.retries]
            .map(|family| family.get_or_create(&label).clone());
        let (connected, phase, last_error) =
            (self.connected.get_or_create(&label).clone(), Mutex::default(), Mutex::default());
        SourceState { connected, events, failures, gaps, retries, phase, last_error }
    }
}

impl SourceState {
    pub(super) fn enter(&self, phase: Phase) {
        *self.phase.lock() = phase;
        self.connected.set((phase == Phase::Connected).into());
    }

    pub(super) fn view(
        &self,
        (id, system): (&str, &'static str),
        (server, follows): (&str, &str),
        topic: &str,
    ) -> SourceView {
        SourceView {
            id: id.into(),
            system,
            server: server.into(),
            follows: follows.into(),
            topic: topic.into(),
            state: *self.phase.lock(),
            events: self.events.get(),
            failures: self.failures.get(),
            gaps: self.gaps.get(),
            retries: self.retries.get(),
            last_error: self.last_error.lock().clone(),
        }
    }
}

/// The servers that subscriptions send to.
pub(super) struct Servers {
    known: Mutex<LruCache<String, ServerView>>,
    connected: Family<ServerLabels, Gauge>,
    deliveries: Family<ServerLabels, Counter>,
    failures: Family<ServerLabels, Counter>,
    retries: Family<ServerLabels, Counter>,
}

#[derive(Clone, Default, Serialize)]
pub(super) struct ServerView {
    system: &'static str,
    server: String,
    /// That of the last try.
    state: Phase,
    deliveries: u64,
    failures: u64,
    retries: u64,
    last_error: Option<LastError>,
}

impl ServerView {
    fn labels(&self) -> ServerLabels {
        [("system", self.system.into()), ("server", self.server.clone())]
    }
}

impl Default for Servers {
    fn default() -> Self {
        let [deliveries, failures, retries] = Default::default();
        Self {
            known: Mutex::new(LruCache::new_unbounded()),
            connected: Family::default(),
            deliveries,
            failures,
            retries,
        }
    }
}

impl Servers {
    pub(super) fn register(&self, broker: &Broker) {
        let metrics = &broker.metrics;
        metrics.register("gateway_connected", "1 if a server answered the last try", &self.connected);
        metrics.register("gateway_deliveries", "Messages that a server took", &self.deliveries);
        metrics.register("gateway_failures", "Messages that were refused for good", &self.failures);
        metrics.register("gateway_retries", "Failed tries that are to be repeated", &self.retries);
    }

    /// A server is its system and its name.
    pub(super) fn answered<'a>(
        &self,
        server: (&'static str, &str),
        taken: usize,
        refusals: impl Iterator<Item = &'a str>,
    ) {
        self.change(server, |view| {
            (view.state, view.deliveries) = (Phase::Connected, view.deliveries + taken as u64);
            for cause in refusals {
                (view.failures, view.last_error) = (view.failures + 1, LastError::now(cause.into()));
            }
        });
    }

    /// Gives the cause back.
    pub(super) fn was_away(&self, server: (&'static str, &str), cause: String) -> String {
        self.change(server, |view| {
            (view.state, view.retries, view.last_error) =
                (Phase::Retrying, view.retries + 1, LastError::now(cause.clone()));
        });
        cause
    }

    pub(super) fn view(&self) -> Vec<ServerView> {
        let mut all: Vec<_> = self.known.lock().iter().map(|(_, view)| view.clone()).collect();
        all.sort_by(|a, b| a.server.cmp(&b.server));
        all
    }

    fn change(&self, (system, server): (&'static str, &str), change: impl FnOnce(&mut ServerView)) {
        let mut known = self.known.lock();
        let mut view = known.remove(server).unwrap_or_else(|| ServerView {
            system,
            server: server.into(),
            ..ServerView::default()
        });
        change(&mut view);
        let (labels, counters) = (view.labels(), [&self.deliveries, &self.failures, &self.retries]);
        self.connected.get_or_create(&labels).set((view.state == Phase::Connected).into());
        for (family, count) in counters.into_iter().zip([view.deliveries, view.failures, view.retries]) {
            let counter = family.get_or_create(&labels);
            counter.inc_by(count - counter.get());
        }
        known.insert(server.into(), view);
        if known.len() > MOST_SERVERS
            && let Some((_, oldest)) = known.remove_lru()
        {
            self.connected.remove(&oldest.labels());
            counters.into_iter().for_each(|family| _ = family.remove(&oldest.labels()));
        }
    }
}

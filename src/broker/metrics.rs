//! What the broker counts, for Prometheus.

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub(crate) struct Metrics {
    registry: Mutex<Registry>,
    pub(super) events: Counter,
    pub(super) duplicates: Counter,
    pub(super) matches: Counter,
    pub(super) failures: Counter,
    pub(super) commit_seconds: Histogram,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let metrics = Self {
            registry: Mutex::new(Registry::with_prefix("triplewire")),
            events: Counter::default(),
            duplicates: Counter::default(),
            matches: Counter::default(),
            failures: Counter::default(),
            commit_seconds: Histogram::new(exponential_buckets(0.000_125, 4.0, 9)),
        };
        metrics.register("events", "Events written to the log", &metrics.events);
        metrics.register("duplicates", "Events dropped as duplicates", &metrics.duplicates);
        metrics.register(
            "matches",
            "Matches of an event with a subscription or a live stream",
            &metrics.matches,
        );
        metrics.register("failures", "Failures of a subscription on an event", &metrics.failures);
        metrics.register("commit_seconds", "Time of one commit, its sync included", &metrics.commit_seconds);
        metrics
    }

    /// Shows a metric that another part of the broker keeps.
    pub(crate) fn register(&self, name: &str, help: &str, metric: &(impl Metric + Clone)) {
        self.registry.lock().register(name, help, metric.clone());
    }
}

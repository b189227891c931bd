//! What the broker counts, for Prometheus.

use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::{Broker, mesh};

pub(crate) struct Metrics {
    registry: Mutex<Registry>,
    started: SystemTime,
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
            started: SystemTime::now(),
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

impl Broker {
    /// All metrics, in Prometheus's text format.
    pub(crate) fn metrics_text(&self) -> String {
        let mut text = String::new();
        let now = self.readings();
        for registry in [&*self.metrics.registry.lock(), &now] {
            encode_registry(&mut text, registry).expect("a String takes any text");
        }
        name_counters_in_full(&text)
    }

    /// What is measured at a scrape, and so costs a publish nothing.
    fn readings(&self) -> Registry {
        let streams = self.listeners.lock().len();
        let subscriptions = self.roster.total().saturating_sub(streams + self.roster.count(mesh::OWNER));
        let started = self.metrics.started.duration_since(UNIX_EPOCH).ok().map(|time| time.as_secs());
        let count = |count: usize| Some(count as u64);
        let mut registry = Registry::default();
        for (name, help, value) in [
            ("triplewire_ready", "1 while /readyz succeeds", Some(self.check_ready().is_ok().into())),
            ("triplewire_subscriptions", "Stored subscriptions", count(subscriptions)),
            (
                "triplewire_indexed_patterns",
                "Patterns in this broker's index",
                count(self.knowledge.index().matcher.len()),
            ),
            ("triplewire_live_patterns", "Patterns of live streams and of replays under way", count(streams)),
            (
                "triplewire_ontologies_in_memory",
                "The ontology in force, and former ones",
                count(self.ontologies.count()),
            ),
            ("triplewire_store_head", "The position of the last event", Some(self.store.head())),
            ("triplewire_store_bytes", "The size of the data folder's files", self.store.bytes()),
            ("process_start_time_seconds", "When the broker started, in Unix time", started),
            ("process_resident_memory_bytes", "Memory in use, without that of workers", resident_bytes()),
            (
                "process_open_fds",
                "Open descriptors",
                std::fs::read_dir("/dev/fd").ok().and_then(|all| count(all.count())),
            ),
            ("process_max_fds", "The limit on open descriptors", most_descriptors()),
        ] {
            if let Some(value) = value {
                registry.register(name, help, ConstGauge::new(i64::try_from(value).unwrap_or(i64::MAX)));
            }
        }
        let version = vec![("version", env!("CARGO_PKG_VERSION"))];
        let build = Family::<_, Gauge>::default();
        build.get_or_create(&version).set(1);
        registry.register("triplewire_build_info", "The program's version", build);
        registry
    }
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    size.trim().strip_suffix(" kB")?.parse::<u64>().ok().map(|kibibytes| kibibytes << 10)
}

fn most_descriptors() -> Option<u64> {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    None
}

/// The crate writes OpenMetrics, where a counter's comments lack the `_total` of its samples. Fewer
/// tools read that, and browsers will not show it.
fn name_counters_in_full(open_metrics: &str) -> String {
    let (mut text, mut lines) = (String::new(), open_metrics.lines().peekable());
    while let Some(line) = lines.next() {
        let counter = lines.peek().and_then(|next| next.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
        match counter {
            Some(name) => {
                let help = line.replacen(name, &format!("{name}_total"), 1);
                text += &format!("{help}\n# TYPE {name}_total counter\n");
                lines.next();
            }
            None => text.extend([line, "\n"]),
        }
    }
    text
}

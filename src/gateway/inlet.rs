//! One source's end in the broker: its reports, its memory and its state.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use crate::broker::gateways::Miss;
use crate::broker::{Broker, BrokerError};

type BySource<T> = Family<[(&'static str, String); 1], T>;

#[derive(Default)]
pub(super) struct Meters {
    connected: BySource<Gauge>,
    events: BySource<Counter>,
    failures: BySource<Counter>,
    gaps: BySource<Counter>,
    retries: BySource<Counter>,
}

impl Meters {
    pub(super) fn register(broker: &Broker) -> Self {
        let (meters, metrics) = (Self::default(), &broker.metrics);
        metrics.register("source_connected", "1 while a source follows its server", &meters.connected);
        metrics.register("source_events", "Events that a source brought, repeats included", &meters.events);
        metrics.register("source_failures", "Events that a source could not publish", &meters.failures);
        metrics.register("source_gaps", "Times that a source missed events", &meters.gaps);
        metrics.register("source_retries", "Faults after which a source started again", &meters.retries);
        meters
    }
}

pub(super) struct Inlet {
    pub(super) broker: Arc<Broker>,
    pub(super) id: String,
    pub(super) topic: String,
    errors: String,
    connected: Gauge,
    events: Counter,
    failures: Counter,
    gaps: Counter,
    retries: Counter,
    /// How many faults there were since it last got ahead, and the latest.
    faults: Mutex<(u32, String)>,
}

impl Inlet {
    pub(super) fn new(
        broker: Arc<Broker>,
        id: String,
        (topic, errors): (String, String),
        meters: &Meters,
    ) -> Self {
        let label = [("source", id.clone())];
        let [events, failures, gaps, retries] =
            [&meters.events, &meters.failures, &meters.gaps, &meters.retries]
                .map(|family| family.get_or_create(&label).clone());
        let connected = meters.connected.get_or_create(&label).clone();
        Self {
            broker,
            id,
            topic,
            errors,
            connected,
            events,
            failures,
            gaps,
            retries,
            faults: Mutex::default(),
        }
    }

    /// Runs a call of the broker that blocks.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Broker) -> Result<T, BrokerError> + Send + 'static,
    ) -> Result<T, BrokerError> {
        let broker = self.broker.clone();
        let done = tokio::task::spawn_blocking(move || work(&broker)).await;
        done.unwrap_or_else(|error| Err(BrokerError::Unavailable(error.to_string())))
    }

    /// Returns once the reports are durable.
    pub(super) async fn report(&self, misses: Vec<Miss>) -> Result<(), BrokerError> {
        let Some(first) = misses.first() else { return Ok(()) };
        tracing::warn!(
            source = self.id,
            count = misses.len(),
            "a source has missed events: {}",
            first.detail
        );
        let gaps = misses.iter().filter(|miss| miss.event.is_none()).count() as u64;
        let failures = misses.len() as u64 - gaps;
        let (id, topic, errors) = (self.id.clone(), self.topic.clone(), self.errors.clone());
        self.call(move |broker| broker.report_misses(&id, (&topic, &errors), &misses))
            .await?
            .synced()
            .await?;
        self.gaps.inc_by(gaps);
        self.failures.inc_by(failures);
        Ok(())
    }

    /// What the source last noted, which outlasts a restart. It is empty at first.
    pub(super) async fn note(&self) -> Result<Vec<u8>, BrokerError> {
        let id = self.id.clone();
        Ok(self.call(move |broker| broker.source_note(&id)).await?.unwrap_or_default())
    }

    pub(super) async fn set_note(&self, note: Vec<u8>) -> Result<(), BrokerError> {
        let id = self.id.clone();
        self.call(move |broker| Ok(broker.set_source_note(&id, note))).await?.synced().await
    }

    /// It has published so many events, perhaps none, and acknowledged them.
    pub(super) fn got_ahead(&self, events: usize) {
        self.events.inc_by(events as u64);
        self.connected.set(1);
        if std::mem::take(&mut *self.faults.lock()).0 > 0 {
            tracing::info!(source = self.id, "a source is back");
        }
    }

    /// Says how long to wait before starting again. The same fault again is not logged.
    pub(super) fn failed(&self, cause: String) -> Duration {
        self.connected.set(0);
        self.retries.inc();
        let (count, latest) = &mut *self.faults.lock();
        if *latest != cause {
            tracing::warn!(source = self.id, "a source is retrying: {cause}");
        }
        (*count, *latest) = (count.saturating_add(1), cause);
        self.broker.backoff(*count)
    }
}

/// In a cluster, the source may have moved to another broker.
impl Drop for Inlet {
    fn drop(&mut self) {
        self.connected.set(0);
    }
}

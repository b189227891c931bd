//! What memory holds of the timers. The writer keeps it in step with the store.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Notify;

use super::timer::{each_owner, owner_in};
use crate::broker::BrokerError;
use crate::broker::metrics::Metrics;
use crate::store::{Record, Space, Store};

#[derive(Default)]
pub(in crate::broker) struct Alarm {
    /// Held from when a timer is read until its removal is synced, so that none is removed twice. It comes
    /// before the gate.
    pub(super) turn: Mutex<()>,
    /// Told of each new timer.
    pub(super) set: Notify,
    pub(super) fired: Counter,
    pub(super) failed: Counter,
    waiting: Gauge,
    by_owner: Mutex<HashMap<String, usize>>,
    serial: AtomicU64,
}

impl Alarm {
    /// Before anything is written.
    pub(in crate::broker) fn load(&self, store: &dyn Store, metrics: &Metrics) -> Result<(), BrokerError> {
        metrics.register("timers_waiting", "Documents that wait to be published", &self.waiting);
        metrics.register("timers_fired", "Timers whose documents were published", &self.fired);
        metrics.register("timers_failed", "Timers whose documents could not be published", &self.failed);
        each_owner(store, |owner| self.count(owner, true))
    }

    /// For records that are committed.
    pub(in crate::broker) fn note(&self, records: &[Record]) {
        let entries = records.iter().flat_map(|record| &record.entries);
        for entry in entries.filter(|entry| entry.space == Space::Timers) {
            if let Some(owner) = owner_in(&entry.key) {
                self.count(owner, entry.value.is_some());
            }
        }
    }

    fn count(&self, owner: &str, is_set: bool) {
        let mut by_owner = self.by_owner.lock();
        match (by_owner.get_mut(owner), is_set) {
            (Some(count), true) => *count += 1,
            (None, true) => drop(by_owner.insert(owner.to_owned(), 1)),
            (Some(count), false) if *count > 1 => *count -= 1,
            (_, false) => drop(by_owner.remove(owner)),
        }
        if is_set {
            self.waiting.inc();
            self.set.notify_one();
        } else {
            self.waiting.dec();
        }
    }

    pub(super) fn count_of(&self, owner: &str) -> usize {
        self.by_owner.lock().get(owner).copied().unwrap_or(0)
    }

    /// It keeps up with the clock, and so is beyond those of an earlier run, and of a cluster's other brokers.
    pub(super) fn next_serial(&self) -> u64 {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let floor = (now.as_millis() as u64) << 20 | u64::from(now.subsec_nanos() % 1_000_000);
        self.serial.fetch_max(floor, Ordering::Relaxed);
        self.serial.fetch_add(1, Ordering::Relaxed)
    }
}

//! Whether the broker can write, and what becomes of writes while it cannot.
//!
//! A full disk passes: publishes are refused until there is room, and other writes use the store's
//! reserve. Any other failure is for good, since nobody knows what the disk then holds.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;

use super::BrokerError;
use super::metrics::Metrics;
use crate::store::{Record, Store, StoreError};

/// A commit that takes longer makes the broker unready.
const SLOW_COMMIT: Duration = Duration::from_secs(10);
const LOOK_FOR_ROOM: Duration = Duration::from_millis(500);

/// Why a write got no success.
#[derive(Clone)]
pub(super) enum Setback {
    /// Nothing of it was written.
    NoRoom,
    /// It may be there after a restart, whole.
    Stopped(String),
}

impl From<Setback> for BrokerError {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::NoRoom => Self::NoRoom(
                "the disk of the data folder is full, so nothing was written; the broker goes on by itself once there is room".into(),
            ),
            Setback::Stopped(cause) => {
                Self::Unavailable(format!("the store has failed, so the broker takes no writes until it is restarted: {cause}"))
            }
        }
    }
}

pub(super) struct Health {
    store: Arc<dyn Store>,
    failure: OnceLock<String>,
    writing_since: Mutex<Option<Instant>>,
    /// When the writer last looked for room, if there was none.
    looked_for_room: Mutex<Option<Instant>>,
    refusals: Counter,
}

impl Health {
    pub(super) fn new(store: Arc<dyn Store>, metrics: &Metrics) -> Self {
        let refusals = Counter::default();
        metrics.register("full_disk_refusals", "Writes that a full disk made the broker refuse", &refusals);
        let (writing_since, looked_for_room) = Default::default();
        Self { store, failure: OnceLock::new(), writing_since, looked_for_room, refusals }
    }

    /// Fails for good once a write has, or a reader has met damage.
    pub(super) fn check_alive(&self) -> Result<(), Setback> {
        match self.failure.get() {
            Some(cause) => Err(Setback::Stopped(cause.clone())),
            None => self.store.check().map_err(|error| self.stop(error.to_string())),
        }
    }

    /// For a write that makes the store grow.
    pub(super) fn check_room(&self) -> Result<(), Setback> {
        self.check_alive()?;
        if self.store.is_full() { Err(self.refuse()) } else { Ok(()) }
    }

    pub(super) fn check_ready(&self) -> Result<(), BrokerError> {
        self.check_alive()?;
        if self.store.is_full() {
            return Err(BrokerError::Unavailable("the disk of the data folder is full".into()));
        }
        match self.writing_since.lock().map(|since| since.elapsed()) {
            Some(time) if time > SLOW_COMMIT => Err(BrokerError::Unavailable(format!(
                "a write to the store has taken {} s so far",
                time.as_secs()
            ))),
            _ => Ok(()),
        }
    }

    /// Runs a write. Unless it `may_be_refused`, lack of room stops the broker like any other failure.
    pub(super) fn attempt<T>(
        &self,
        may_be_refused: bool,
        write: impl FnOnce() -> Result<T, StoreError>,
    ) -> Result<T, Setback> {
        self.check_alive()?;
        *self.writing_since.lock() = Some(Instant::now());
        let outcome = catch_unwind(AssertUnwindSafe(write));
        *self.writing_since.lock() = None;
        match outcome {
            Ok(Ok(done)) => Ok(done),
            Ok(Err(StoreError::Full(_))) if may_be_refused => Err(self.refuse()),
            Ok(Err(error)) => Err(self.stop(self.store.check().err().unwrap_or(error).to_string())),
            Err(_) => Err(self.stop("the writer panicked".into())),
        }
    }

    /// The writer's next job, or none when the queue is closed. While the disk is full, it looks for
    /// room between jobs.
    pub(super) fn next<T>(&self, queue: &Receiver<T>) -> Option<T> {
        while self.store.is_full() && self.check_alive().is_ok() {
            self.look_for_room();
            match queue.recv_timeout(LOOK_FOR_ROOM) {
                Err(RecvTimeoutError::Timeout) => {}
                received => return received.ok(),
            }
        }
        queue.recv().ok()
    }

    fn look_for_room(&self) {
        let mut looked = self.looked_for_room.lock();
        match *looked {
            None => tracing::error!(
                "the disk of the data folder is full; publishes are refused until there is room"
            ),
            Some(last) if last.elapsed() < LOOK_FOR_ROOM => return,
            Some(_) => {}
        }
        let _ = self.attempt(true, || self.store.make_room());
        *looked = self.store.is_full().then(Instant::now);
        if looked.is_none() {
            tracing::info!("the disk of the data folder has room again");
        }
    }

    fn refuse(&self) -> Setback {
        self.refusals.inc();
        Setback::NoRoom
    }

    fn stop(&self, cause: String) -> Setback {
        let first = self.failure.get_or_init(|| {
            tracing::error!("{}", BrokerError::from(Setback::Stopped(cause.clone())));
            cause
        });
        Setback::Stopped(first.clone())
    }
}

/// The matcher changes before the write of a subscription or an ontology is queued. To refuse that
/// write and go on would leave the two out of step.
pub(super) fn may_be_refused(record: &Record) -> bool {
    record.changes.is_empty() && record.ontologies.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::SqliteStore;

    #[test]
    fn readiness_fails_only_while_a_write_hangs() {
        let folder = tempfile::tempdir().unwrap();
        let health = Health::new(Arc::new(SqliteStore::open(folder.path()).unwrap()), &Metrics::new());
        let hanging = health.attempt(true, || {
            let mut since = health.writing_since.lock();
            *since = since.and_then(|since| since.checked_sub(2 * SLOW_COMMIT));
            drop(since);
            Ok(health.check_ready())
        });
        assert!(hanging.is_ok_and(|ready| ready.unwrap_err().to_string().contains("s so far")));
        assert!(health.check_ready().is_ok());
    }
}

//! The one thread that writes. It gives events their positions, and syncs all that is waiting with
//! one commit.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::BrokerError;
use super::duplicates::Sightings;
use super::wakeups::Wakeups;
use crate::store::{Failure, Record, RevisionId, Store, StoreError, StoredEvent, Uid};

const QUEUED_JOBS: usize = 4096;
/// A group takes no further job once it has this many bytes of events.
const GROUP_BYTES: usize = 16 << 20;
/// A commit that takes longer makes the broker unready.
const SLOW_COMMIT: Duration = Duration::from_secs(10);

/// An event that is matched, and has no position yet.
pub(super) struct Draft {
    pub(super) event: StoredEvent,
    pub(super) fingerprint: [u8; 32],
    /// A generated id cannot have been seen before.
    pub(super) has_own_id: bool,
    /// The revisions that could not be decided on it, and why.
    pub(super) failures: Vec<(RevisionId, String)>,
}

/// For each draft, the uid of the version that it repeats, if it does.
type Repeats = Vec<Option<Uid>>;

struct Job {
    record: Record,
    drafts: Vec<Draft>,
    done: oneshot::Sender<Result<Repeats, BrokerError>>,
}

/// A write that has its place in the log. It goes ahead whether or not anyone waits for it.
pub(crate) struct Commit(oneshot::Receiver<Result<Repeats, BrokerError>>);

impl Commit {
    pub(crate) async fn synced(self) -> Result<Repeats, BrokerError> {
        self.0.await.unwrap_or_else(|_| Err(closed()))
    }

    pub(super) fn wait(self) -> Result<(), BrokerError> {
        self.0.blocking_recv().unwrap_or_else(|_| Err(closed())).map(drop)
    }
}

fn closed() -> BrokerError {
    BrokerError::Unavailable("the broker is shutting down".into())
}

#[derive(Default)]
struct Health {
    /// Set once, for good: after a failed sync nobody knows what the disk holds.
    failure: OnceLock<String>,
    committing_since: Mutex<Option<Instant>>,
}

impl Health {
    fn check(&self) -> Result<(), BrokerError> {
        self.failure.get().map_or(Ok(()), |cause| Err(stopped(cause)))
    }
}

fn stopped(cause: &str) -> BrokerError {
    BrokerError::Unavailable(format!(
        "a write to the store failed, so the broker takes no more until it is restarted: {cause}"
    ))
}

/// Dropping it finishes the jobs that are queued.
pub(super) struct Writer {
    running: Option<(SyncSender<Job>, JoinHandle<()>)>,
    health: Arc<Health>,
}

impl Writer {
    pub(super) fn start(store: Arc<dyn Store>, wakeups: Arc<Wakeups>) -> Self {
        let (jobs, queue) = sync_channel(QUEUED_JOBS);
        let health = Arc::new(Health::default());
        let shared = health.clone();
        let thread = std::thread::spawn(move || run(&*store, &wakeups, &shared, &queue));
        Self { running: Some((jobs, thread)), health }
    }

    /// Queues one atomic write: `record`, with those of `drafts` that are no duplicates.
    pub(super) fn submit(&self, record: Record, drafts: Vec<Draft>) -> Commit {
        let (done, outcome) = oneshot::channel();
        if let Some((jobs, _)) = &self.running {
            // A job that is not taken drops `done`, which tells the caller.
            let _ = jobs.send(Job { record, drafts, done });
        }
        Commit(outcome)
    }

    /// Fails once a write has.
    pub(super) fn check_alive(&self) -> Result<(), BrokerError> {
        self.health.check()
    }

    /// Fails also while a write hangs.
    pub(super) fn check_ready(&self) -> Result<(), BrokerError> {
        self.health.check()?;
        match self.health.committing_since.lock().map(|since| since.elapsed()) {
            Some(time) if time > SLOW_COMMIT => Err(BrokerError::Unavailable(format!(
                "a write to the store has taken {} s so far",
                time.as_secs()
            ))),
            _ => Ok(()),
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.running.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

fn run(store: &dyn Store, wakeups: &Wakeups, health: &Health, queue: &Receiver<Job>) {
    while let Ok(first) = queue.recv() {
        let (mut writes, mut waiting, mut bytes) = (Vec::new(), Vec::new(), 0);
        for job in std::iter::once(first).chain(queue.try_iter().take(QUEUED_JOBS)) {
            bytes += job.drafts.iter().map(|draft| draft.event.size()).sum::<usize>();
            writes.push((job.record, job.drafts));
            waiting.push(job.done);
            if bytes >= GROUP_BYTES {
                break;
            }
        }
        let outcome = match health.failure.get() {
            Some(cause) => Err(cause),
            None => {
                *health.committing_since.lock() = Some(Instant::now());
                let outcome = match catch_unwind(AssertUnwindSafe(|| commit(store, wakeups, writes))) {
                    Ok(outcome) => outcome.map_err(|error| error.to_string()),
                    Err(_) => Err("the writer panicked".to_owned()),
                };
                *health.committing_since.lock() = None;
                outcome.map_err(|cause| {
                    tracing::error!("{}", stopped(&cause));
                    health.failure.get_or_init(|| cause)
                })
            }
        };
        match outcome {
            Ok(repeats) => waiting.into_iter().zip(repeats).for_each(|(done, own)| drop(done.send(Ok(own)))),
            Err(cause) => waiting.into_iter().for_each(|done| drop(done.send(Err(stopped(cause))))),
        }
    }
}

fn commit(
    store: &dyn Store,
    wakeups: &Wakeups,
    writes: Vec<(Record, Vec<Draft>)>,
) -> Result<Vec<Repeats>, StoreError> {
    let mut sightings = Sightings::load(store, writes.iter().flat_map(|(_, drafts)| drafts))?;
    let judged: Vec<_> = writes.iter().map(|(_, drafts)| sightings.judge(drafts)).collect();

    let mut position = store.head();
    let (mut records, mut outcomes) = (Vec::new(), Vec::new());
    for ((mut record, drafts), (repeats, sightings)) in writes.into_iter().zip(judged) {
        for (Draft { event, failures, .. }, _) in
            drafts.into_iter().zip(&repeats).filter(|(_, of)| of.is_none())
        {
            position += 1;
            let failure =
                |(revision, detail)| (revision, Failure { uid: event.uid, time: event.time, detail });
            record.failures.extend(failures.into_iter().map(failure));
            record.events.push(Arc::new(StoredEvent { position, ..event }));
        }
        record.sightings = sightings;
        records.push(record);
        outcomes.push(repeats);
    }
    if !records.iter().all(Record::is_empty) {
        store.append(&records)?;
    }

    wakeups.wake(records.iter().flat_map(|record| &record.events).map(|event| &*event.matches));
    for (revision, failure) in records.iter().flat_map(|record| &record.failures) {
        wakeups.report(*revision, failure);
    }
    Ok(outcomes)
}

//! The one thread that writes. It gives events their positions, and syncs all that is waiting with
//! one commit. In a cluster, writes go to the log instead, and the follower does this work on them.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::cluster::{Cluster, Rider};
use super::drafts::{Drafts, Undecided};
use super::duplicates::{Judged, Sightings};
use super::health::{Health, may_be_refused};
use super::idempotency::{Claim, Claims};
use super::metrics::Metrics;
use super::publish::Published;
use super::routes::{self, Walker};
use super::wakeups::Wakeups;
use super::{BrokerError, clock};
use crate::store::{
    CANDIDATE, Entry, Failure, LAST_MATCH, MatchSet, Matched, Pack, Position, Record, Store, StoreError,
    Timestamp, Uid,
};

const QUEUED_JOBS: usize = 4096;
/// A group takes no further job once it has this many bytes of events.
pub(super) const GROUP_BYTES: usize = 4 << 20;

/// Events that the broker made, copied or sends again. They are never duplicates.
#[derive(Serialize, Deserialize)]
pub(super) struct Derived {
    pub(super) pack: Pack,
    /// The draft of the same write that caused it. If that is a duplicate, this is dropped.
    pub(super) follows: Option<usize>,
}

/// One atomic write: `record`, with those of `drafts` that are no duplicates, and then `derived`.
#[derive(Default)]
pub(super) struct Write {
    pub(super) record: Record,
    pub(super) drafts: Drafts,
    pub(super) derived: Vec<Derived>,
    /// Written only if no draft is a duplicate.
    pub(super) unless_repeated: Option<Box<Entry>>,
    /// About how much memory the drafts take.
    pub(super) bytes: usize,
    /// With the answer that the publish will get, but for its duplicates.
    pub(super) claim: Option<Arc<(Claim, Published)>>,
    pub(super) riders: Vec<Rider>,
}

#[derive(Default)]
pub(super) struct Outcome {
    /// The drafts that are duplicates, in order, each with the uid of the version that it repeats.
    pub(super) repeats: Vec<(usize, Uid)>,
    /// What an earlier write stored under the same claim. Then nothing was written.
    pub(super) earlier: Option<Vec<u8>>,
    /// The position of the last event in this write or before it.
    pub(super) head: Position,
}

pub(super) type Done = oneshot::Sender<Result<Outcome, BrokerError>>;

struct Job {
    write: Write,
    done: Done,
}

/// A write that has its place in the log. It goes ahead whether or not anyone waits for it.
pub(crate) struct Commit(oneshot::Receiver<Result<Outcome, BrokerError>>);

impl Commit {
    pub(super) fn new() -> (Done, Self) {
        let (done, outcome) = oneshot::channel();
        (done, Self(outcome))
    }

    pub(super) fn settled_as(outcome: Result<Outcome, BrokerError>) -> Self {
        let (done, commit) = Self::new();
        drop(done.send(outcome));
        commit
    }

    /// Waits, and gives one that has succeeded.
    pub(super) fn confirmed(self) -> Result<Self, BrokerError> {
        self.outcome().map(|outcome| Self::settled_as(Ok(outcome)))
    }

    pub(crate) async fn synced(self) -> Result<(), BrokerError> {
        self.settled().await.map(drop)
    }

    pub(super) fn wait(self) -> Result<(), BrokerError> {
        self.outcome().map(drop)
    }

    pub(super) async fn settled(self) -> Result<Outcome, BrokerError> {
        self.0.await.unwrap_or_else(|_| Err(closed()))
    }

    pub(super) fn outcome(self) -> Result<Outcome, BrokerError> {
        self.0.blocking_recv().unwrap_or_else(|_| Err(closed()))
    }
}

fn closed() -> BrokerError {
    BrokerError::Unavailable("the broker is shutting down".into())
}

/// Dropping it finishes the jobs that are queued.
pub(super) struct Writer {
    running: Option<(SyncSender<Job>, JoinHandle<()>)>,
    cluster: Option<Arc<Cluster>>,
    pub(super) health: Arc<Health>,
}

impl Writer {
    pub(super) fn start(
        store: Arc<dyn Store>,
        cluster: Option<Arc<Cluster>>,
        wakeups: Arc<Wakeups>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let health = Arc::new(Health::new(store.clone(), &metrics));
        let running = cluster.is_none().then(|| {
            let ((jobs, queue), shared) = (sync_channel(QUEUED_JOBS), health.clone());
            (jobs, std::thread::spawn(move || run(&*store, &wakeups, &metrics, &shared, &queue)))
        });
        Self { running, cluster, health }
    }

    pub(super) fn submit(&self, record: Record) -> Commit {
        self.write(Write { record, ..Write::default() })
    }

    pub(super) fn write(&self, write: Write) -> Commit {
        if let Some(cluster) = &self.cluster {
            return cluster.submit(write);
        }
        let (done, commit) = Commit::new();
        if let Some((jobs, _)) = &self.running {
            // A job that is not taken drops `done`, which tells the caller.
            let _ = jobs.send(Job { write, done });
        }
        commit
    }

    /// Fails for good once the store has.
    pub(super) fn check_alive(&self) -> Result<(), BrokerError> {
        Ok(self.health.check_alive()?)
    }

    /// Fails also while the disk is full, or NATS is away.
    pub(super) fn check_room(&self) -> Result<(), BrokerError> {
        self.health.check_room()?;
        self.cluster.as_deref().map_or(Ok(()), Cluster::check_link)
    }

    /// Fails also while a write hangs.
    pub(super) fn check_ready(&self) -> Result<(), BrokerError> {
        self.health.check_ready()?;
        self.cluster.as_deref().map_or(Ok(()), Cluster::check_ready)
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

fn run(store: &dyn Store, wakeups: &Wakeups, metrics: &Metrics, health: &Health, queue: &Receiver<Job>) {
    while let Some(first) = health.next(queue) {
        let (mut writes, mut waiting, mut bytes) = (Vec::new(), Vec::new(), 0);
        for job in std::iter::once(first).chain(queue.try_iter().take(QUEUED_JOBS)) {
            if !(job.write.drafts.packs.is_empty() && job.write.drafts.timers.is_empty())
                && let Err(setback) = health.check_room()
            {
                drop(job.done.send(Err(setback.into())));
                continue;
            }
            bytes += job.write.bytes;
            writes.push(job.write);
            waiting.push(job.done);
            if bytes >= GROUP_BYTES {
                break;
            }
        }
        let may_be_refused = writes.iter().all(|write| may_be_refused(&write.record));
        match health.attempt(may_be_refused, || commit(store, wakeups, metrics, writes)) {
            Ok(outcomes) => {
                waiting.into_iter().zip(outcomes).for_each(|(done, own)| drop(done.send(Ok(own))))
            }
            Err(setback) => waiting.into_iter().for_each(|done| drop(done.send(Err(setback.clone().into())))),
        }
    }
}

fn commit(
    store: &dyn Store,
    wakeups: &Wakeups,
    metrics: &Metrics,
    writes: Vec<Write>,
) -> Result<Vec<Outcome>, StoreError> {
    let start = Instant::now();
    let (records, outcomes) = order(store, writes, clock::now())?;
    if !records.iter().all(Record::is_empty) {
        append(store, wakeups, &records)?;
        metrics.commit_seconds.observe(start.elapsed().as_secs_f64());
    }
    announce(wakeups, metrics, &records, &outcomes);
    Ok(outcomes)
}

pub(super) fn append(store: &dyn Store, wakeups: &Wakeups, records: &[Record]) -> Result<(), StoreError> {
    let fresh = wakeups.audience.fresh_topics(store, records)?;
    store.append(records)?;
    wakeups.audience.note(fresh);
    wakeups.alarm.note(records);
    Ok(())
}

/// Wakes whom the records concern, and counts them.
pub(super) fn announce(wakeups: &Wakeups, metrics: &Metrics, records: &[Record], outcomes: &[Outcome]) {
    let events = || records.iter().flat_map(|record| &record.events).flat_map(|pack| pack.members());
    let added: MatchSet =
        records.iter().flat_map(|record| &record.additions).map(|(number, _)| *number).collect();
    wakeups.wake([&Matched::union(events().map(|event| &event.matches)), &added]);
    for (number, failure) in records.iter().flat_map(|record| &record.failures) {
        metrics.failures.inc();
        wakeups.report(number & !CANDIDATE, failure);
    }
    metrics.events.inc_by(events().count() as u64);
    metrics.matches.inc_by(events().map(|event| event.matches.rank(LAST_MATCH)).sum());
    metrics.duplicates.inc_by(outcomes.iter().map(|outcome| outcome.repeats.len() as u64).sum());
}

/// Drops what is sent a second time, and gives the other events their positions.
pub(super) fn order(
    store: &dyn Store,
    writes: Vec<Write>,
    now: Timestamp,
) -> Result<(Vec<Record>, Vec<Outcome>), StoreError> {
    let mut sightings = Sightings::load(store, writes.iter().map(|write| &write.drafts))?;
    let mut walker = Walker::new(store);
    let (mut claims, mut judged) = (Claims::default(), Vec::with_capacity(writes.len()));
    for Write { drafts, claim, .. } in &writes {
        let claim = claim.as_deref();
        let earlier = claim.map(|(claim, _)| claims.earlier(store, claim, now)).transpose()?.flatten();
        sightings.lapsed_before = drafts.lapsed_before;
        let mut found =
            sightings.judge(if earlier.is_some() || drafts.are_arrivals { &[] } else { &drafts.packs });
        let walks =
            if earlier.is_some() { Vec::new() } else { walker.walk(drafts, &mut sightings, &mut found)? };
        let Judged { repeats, seen } = found;
        let answer = claim
            .filter(|_| earlier.is_none())
            .map(|(claim, published)| claims.grant(claim, published, &repeats));
        judged.push((Outcome { repeats, earlier, head: 0 }, seen, answer, walks));
    }

    let mut head = store.head();
    let (mut records, mut outcomes) = (Vec::with_capacity(writes.len()), Vec::with_capacity(writes.len()));
    for (mut write, (outcome, seen, answer, walks)) in writes.into_iter().zip(judged) {
        if outcome.earlier.is_none() {
            write.record.sightings = seen;
            write.record.entries.extend(answer);
            write
                .record
                .entries
                .extend(write.unless_repeated.take().filter(|_| outcome.repeats.is_empty()).map(|it| *it));
            let copies = routes::copies(walks, &mut write.drafts.packs);
            write.derived.splice(..0, copies.into_iter().map(|pack| Derived { pack, follows: None }));
            records.push(place(write, &outcome.repeats, &mut head));
        }
        outcomes.push(Outcome { head, ..outcome });
    }
    Ok((records, outcomes))
}

fn place(write: Write, repeats: &[(usize, Uid)], head: &mut Position) -> Record {
    let Write { mut record, drafts: Drafts { packs, undecided, timers, .. }, derived, .. } = write;
    record.entries.extend(timers);
    let first = *head + 1;
    // A duplicate has none.
    let position_of = |draft: usize| {
        let before = repeats.binary_search_by_key(&draft, |(repeat, _)| *repeat).err()?;
        Some(first + (draft - before) as Position)
    };
    let mut add = |mut pack: Pack| {
        pack.first = *head + 1;
        *head += pack.members().len() as Position;
        record.events.push(Arc::new(pack));
    };
    let (mut undecided, mut start) = (undecided.into_iter().peekable(), 0);
    for pack in packs {
        let drafts = start..start + pack.members().len();
        while let Some(Undecided { draft, number, detail, .. }) =
            undecided.next_if(|it| it.draft < drafts.end)
        {
            let failure =
                Failure { uid: pack.members()[draft - start].uid, time: pack.envelope.time, detail };
            record.failures.extend(position_of(draft).map(|_| (number, failure)));
        }
        start = drafts.end;
        let mut is_new = drafts.map(|draft| position_of(draft).is_some());
        if repeats.is_empty() || is_new.clone().all(|is_new| is_new) {
            add(pack);
        } else if let Some(rest) = pack.thinned(|_| is_new.next() == Some(true)) {
            add(rest);
        }
    }
    for Derived { mut pack, follows } in derived {
        if let Some(draft) = follows {
            let Some(position) = position_of(draft) else { continue };
            Arc::make_mut(&mut pack.envelope).cause.iter_mut().for_each(|cause| cause.position = position);
        }
        add(pack);
    }
    record
}

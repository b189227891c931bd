//! Brokers that share one log in JetStream.
//!
//! A broker lifts and matches as it does alone, and then sends its writes to the log (`outbox`). Every broker reads
//! that log and does a writer's work on it (`follower`), so all give the same positions and drop the same duplicates.
//! What locks do on one broker, `premises` do here: a write says what it relied on, and is void on all brokers if the
//! log has changed that meanwhile. Changes of subscriptions and settings are made by one broker at a time (`turn`), and
//! reach memory only from the log (`memory`). The `roll` divides the work that no request starts (`duties`), and the
//! index (`partitions`).
//!
//! What the follower decides may depend on nothing but the log: no clock, no setting, and no matching.

mod calls;
mod duties;
mod follower;
mod frame;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod membership;
mod memory;
mod outbox;
mod partitions;
mod premises;
mod roll;
mod sent;
#[cfg(test)]
mod tests;
mod turn;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub(super) use calls::{Errand, decode, encode};
pub(crate) use duties::{Duty, on_duty};
use foldhash::HashMap;
pub(crate) use membership::Membership;
use parking_lot::{Mutex, RwLock};
pub(super) use partitions::Partition;
pub(super) use premises::Assumed;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
pub(super) use roll::{MemberId, member_key, split_member_key};
pub(super) use sent::Rider;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
pub(super) use turn::Turn;

use self::calls::Calls;
use self::frame::Op;
use self::outbox::Queue;
use self::roll::Roll;
use self::turn::Turns;
use super::metrics::Metrics;
use super::writer::{Commit, Write};
use super::{Broker, BrokerError};
use crate::store::jetstream::{Nats, Post, Sequence};

/// A broker whose messages are not stored for so long is unready.
const STALL: Duration = Duration::from_secs(3);
/// After so many tries that were overtaken, the next hold the turn, which keeps other brokers' changes out.
const HOPEFUL_TRIES: usize = 2;
const MOST_TRIES: usize = 16;

pub(crate) struct Cluster {
    pub(super) me: MemberId,
    nats: Nats,
    /// The last message that the view and memory have followed.
    applied: AtomicU64,
    /// The one that is being followed, whose readers are woken before it counts as applied.
    following: AtomicU64,
    /// Tells of each change of `applied`.
    progress: Notify,
    /// The last that changed what a publish relies on.
    changed: AtomicU64,
    /// None while this broker is not on the roll.
    queue: RwLock<Option<Queue>>,
    /// Of the message that waits to be stored.
    sending_since: Mutex<Option<Instant>>,
    /// When the last renewal of its presence that succeeded was begun.
    renewed: Mutex<Option<Instant>>,
    /// As of the last change of its members.
    roll: watch::Sender<Arc<Roll>>,
    /// Cancelled when this broker's present stay on the roll ends.
    stay: watch::Sender<Option<CancellationToken>>,
    /// Held while its duties run.
    on_duty: tokio::sync::Mutex<()>,
    /// The roll by which they were divided.
    term: RwLock<Arc<Roll>>,
    turns: Turns,
    calls: Calls,
    runtime: Handle,
    /// What its index holds until the roll gives it a partition.
    pub(super) first_partition: Partition,
    /// When members last left a call for matches unanswered.
    silent: Mutex<HashMap<MemberId, tokio::time::Instant>>,
    /// Cancelled once it cannot follow the log any more.
    failed: CancellationToken,
    members: Gauge,
    overtaken: Counter,
}

impl Cluster {
    fn new(me: MemberId, nats: Nats, applied: Sequence, partitions: u16) -> Self {
        Self {
            me,
            calls: Calls::new(Post::new(nats.clone(), me)),
            runtime: Handle::current(),
            first_partition: Partition::first_of(partitions),
            silent: Mutex::default(),
            progress: Notify::new(),
            nats,
            applied: applied.into(),
            following: applied.into(),
            changed: AtomicU64::default(),
            queue: RwLock::default(),
            sending_since: Mutex::default(),
            renewed: Mutex::default(),
            roll: watch::Sender::default(),
            stay: watch::Sender::default(),
            on_duty: tokio::sync::Mutex::default(),
            term: RwLock::default(),
            turns: Turns::default(),
            failed: CancellationToken::new(),
            members: Gauge::default(),
            overtaken: Counter::default(),
        }
    }

    fn register(&self, metrics: &Metrics) {
        metrics.register("cluster_brokers", "Brokers in the cluster", &self.members);
        let help = "Writes that a change overtook, and that were made again";
        metrics.register("cluster_overtaken", help, &self.overtaken);
    }

    pub(super) fn applied(&self) -> Sequence {
        self.applied.load(Ordering::Acquire)
    }

    /// The view has nothing of any later message.
    pub(super) fn following(&self) -> Sequence {
        self.following.load(Ordering::Acquire)
    }

    pub(super) async fn await_applied(&self, sequence: Sequence) {
        loop {
            let progress = self.progress.notified();
            if self.applied() >= sequence {
                return;
            }
            progress.await;
        }
    }

    /// Whether what a publish relies on has changed after this message.
    pub(super) fn has_changed_since(&self, basis: Sequence) -> bool {
        self.changed.load(Ordering::Acquire) > basis
    }

    /// It goes with the premises that this thread has taken on.
    pub(super) fn submit(&self, write: Write) -> Commit {
        let sent = sent::Sent::of(write);
        // In the log, it would stop every broker for good.
        match sent.check() {
            Ok(()) => self.send(&Op::Write(Box::new(sent))),
            Err(error) => Commit::settled_as(Err(error.into())),
        }
    }

    fn send(&self, op: &Op) -> Commit {
        let queue = self.queue.read().clone();
        queue.map_or_else(|| Commit::settled_as(Err(away())), |queue| queue.push(op))
    }

    /// Fails while a write would only wait to fail.
    pub(super) fn check_link(&self) -> Result<(), BrokerError> {
        if self.queue.read().is_some() && self.nats.is_connected() { Ok(()) } else { Err(away()) }
    }

    pub(super) fn check_ready(&self) -> Result<(), BrokerError> {
        self.check_link()?;
        self.check_partitions()?;
        let is_late =
            |since: &Mutex<Option<Instant>>| since.lock().is_some_and(|since| since.elapsed() > STALL);
        match is_late(&self.sending_since) || is_late(&self.renewed) {
            true => Err(BrokerError::Unavailable(
                "NATS has stored nothing of this broker's for some seconds".into(),
            )),
            false => Ok(()),
        }
    }
}

fn away() -> BrokerError {
    BrokerError::Unavailable(
        "this broker cannot reach its cluster's log in NATS, so nothing was written; it goes on by itself once it can".into(),
    )
}

impl Broker {
    #[inline]
    pub(crate) fn is_clustered(&self) -> bool {
        self.cluster.is_some()
    }

    /// Whether a publish waits for other brokers' matches.
    pub(crate) fn is_partitioned(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| !cluster.first_partition.is_whole())
    }

    /// Once this is synced, this broker has all that any broker had answered before. None if it is on its own.
    pub(crate) fn catch_up(&self) -> Option<Commit> {
        let cluster = self.cluster.as_ref()?;
        Some(match cluster.check_link() {
            Ok(()) => cluster.submit(Write::default()),
            Err(error) => Commit::settled_as(Err(error)),
        })
    }

    /// Blocks until it has [caught up](Broker::catch_up), which a broker on its own always has.
    pub(super) fn wait_until_caught_up(&self) -> Result<(), BrokerError> {
        self.catch_up().map_or(Ok(()), Commit::wait)
    }

    /// How far it has followed the log. None if it is on its own.
    pub(crate) fn basis(&self) -> Option<Sequence> {
        self.cluster.as_deref().map(Cluster::applied)
    }

    /// Whether what a publish relies on has changed after a [basis](Broker::basis).
    pub(crate) fn has_changed_since(&self, basis: Sequence) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.has_changed_since(basis))
    }

    /// Whether what was refused on the log up to `basis` might be taken on all of it. It blocks.
    pub(super) fn was_behind(&self, basis: Sequence) -> bool {
        self.catch_up().is_some_and(|commit| commit.wait().is_ok())
            && self.cluster.as_ref().is_some_and(|cluster| cluster.has_changed_since(basis))
    }

    /// Does `work` again for as long as it is [overtaken](BrokerError::Overtaken). It must wait for its writes, and
    /// the caller holds no lock but the turn.
    pub(super) fn insist<T>(
        &self,
        mut work: impl FnMut() -> Result<T, BrokerError>,
    ) -> Result<T, BrokerError> {
        let mut _turn = None;
        for tries in 1..MOST_TRIES {
            match work() {
                Err(BrokerError::Overtaken) if tries == HOPEFUL_TRIES => _turn = self.take_turn()?,
                Err(BrokerError::Overtaken) => {}
                outcome => return outcome,
            }
        }
        work()
    }

    /// [`Broker::insist`] for work that ends by queueing a write. It blocks only in a cluster.
    pub(super) fn insist_on(
        &self,
        mut queue: impl FnMut() -> Result<Commit, BrokerError>,
    ) -> Result<Commit, BrokerError> {
        if self.is_clustered() { self.insist(|| queue()?.confirmed()) } else { queue() }
    }
}

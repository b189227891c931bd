//! Joining a cluster, staying in it, and putting out the brokers that JetStream no longer knows of.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::duties::LEASE;
use super::follower::Follower;
use super::frame::{Application, Op};
use super::outbox::{Outbox, Waiting};
use super::roll::{MemberId, Roll};
use super::sent::Sent;
use super::{Cluster, Duty, calls};
use crate::broker::writer::Write;
use crate::broker::{Broker, BrokerError};
use crate::store::Store;
use crate::store::jetstream::{Bookmark, Presence, Settings, Shared, Tail};

const RENEWAL: Duration = Duration::from_secs(1);
/// After a fault of NATS, all brokers need time to renew. One judges the others only after so many renewals in a row.
const STEADY: u32 = 3;
const PAUSE: Duration = Duration::from_millis(100);
const LEAVING: Duration = Duration::from_secs(1);
const COMPACTION: Duration = Duration::from_secs(5);
/// A snapshot that fails has cost a copy of the view, so each failure doubles the pause, up to so many times.
const MOST_DOUBLINGS: u32 = 6;
/// How often a start says what it waits for.
const TELLING: Duration = Duration::from_secs(5);
/// So many messages wait for the follower, at most.
const READ_AHEAD: usize = 32;

/// One broker's place in a cluster. Dropping it stops all that keeps the broker there.
pub(crate) struct Membership {
    cluster: Arc<Cluster>,
    shared: Shared,
    settings: Settings,
    bookmark: Bookmark,
    predecessor: Option<MemberId>,
    tasks: JoinSet<()>,
    staying: Option<(DropGuard, JoinHandle<()>)>,
    follower: Option<JoinHandle<()>>,
}

impl Membership {
    pub(crate) fn new(mut shared: Shared, settings: Settings) -> Result<Self, BrokerError> {
        let me = getrandom::u64().expect("the system provides random bytes");
        let (bookmark, predecessor) = (Bookmark::read(&*shared.view.store)?, shared.view.succeed(me));
        let cluster = Arc::new(Cluster::new(me, shared.nats.clone(), bookmark.sequence, settings.partitions));
        Ok(Self {
            cluster,
            shared,
            settings,
            bookmark,
            predecessor,
            tasks: JoinSet::new(),
            staying: None,
            follower: None,
        })
    }

    /// What to open the broker on.
    pub(crate) fn parts(&self) -> (Arc<dyn Store>, Arc<Cluster>) {
        (self.shared.view.store.clone(), self.cluster.clone())
    }

    /// Returns once the broker has read the log to its end, and is on the roll.
    pub(crate) async fn join(
        &mut self,
        broker: &Arc<Broker>,
        sources: impl Iterator<Item = &str>,
    ) -> Result<(), BrokerError> {
        let (cluster, Shared { log, presence, .. }) = (&self.cluster, &self.shared);
        cluster.register(&broker.metrics);
        let (stored, to_read) = watch::channel(0);
        let mut tail = Tail::open(log.clone(), self.bookmark, to_read).await?;
        let (messages, to_follow) = mpsc::channel(READ_AHEAD);
        self.tasks.spawn(async move { while messages.send(tail.next().await).await.is_ok() {} });
        let (settled, to_answer) = mpsc::unbounded_channel();
        let follower = Follower {
            broker: broker.clone(),
            cluster: cluster.clone(),
            roll: Roll::read(&*broker.store)?,
            settled,
        };
        self.follower = Some(spawn_blocking(move || follower.run(to_follow)));
        self.tasks.spawn(calls::serve(broker.clone(), cluster.clone(), cluster.calls.post.inbox().await?));
        self.tasks.spawn(keep_present(cluster.clone(), presence.clone()));

        let sources = sources.map(|id| Duty::Source(id).key()).collect();
        let (application, leaving) = (
            Application { predecessor: self.predecessor, sources, partition: cluster.first_partition },
            CancellationToken::new(),
        );
        let outbox = Outbox::new(cluster.clone(), log.clone(), to_answer, stored);
        let staying =
            tokio::spawn(stay(broker.clone(), cluster.clone(), outbox, application, leaving.clone()));
        self.staying = Some((leaving.drop_guard(), staying));
        while timeout(TELLING, cluster.failed.run_until_cancelled(cluster.next_stay())).await.is_err() {
            tracing::info!("joining the cluster, whose log is read up to message {}", cluster.applied());
        }
        broker.roster.routes.forget_counts();
        broker.check_alive()
    }

    /// Completes if the broker can follow the log no more. Only a new start makes its view anew.
    pub(crate) async fn failure(&self) {
        self.cluster.failed.cancelled().await;
    }

    /// Keeps the log short, if that is this broker's duty, until `stopping` is cancelled.
    pub(crate) async fn compact(&self, broker: &Broker, stopping: &CancellationToken) {
        let Shared { log, snapshots, view, .. } = &self.shared;
        let keep = async {
            let (pause, mut failures) =
                (COMPACTION.min(Duration::from_secs(self.settings.log_retention)).max(PAUSE), 0);
            loop {
                sleep(pause * (1 << failures)).await;
                match snapshots.compact((log, view.store.clone()), &self.settings, stopping.clone()).await {
                    Ok(()) => failures = 0,
                    Err(error) => {
                        tracing::warn!("cannot shorten the cluster's log: {error}");
                        failures = MOST_DOUBLINGS.min(failures + 1);
                    }
                }
            }
        };
        if broker.is_mine(Duty::Chore("snapshots")) {
            stopping.run_until_cancelled(keep).await;
        }
    }

    /// Tells the others, so that they need not wait to take over.
    pub(crate) async fn leave(mut self) {
        if let Some((leaving, staying)) = self.staying.take() {
            drop(leaving);
            let _ = staying.await;
        }
        self.tasks.shutdown().await;
        if let Some(follower) = self.follower.take() {
            let _ = follower.await;
        }
    }
}

/// Joins again each time that a stay ends.
async fn stay(
    broker: Arc<Broker>,
    cluster: Arc<Cluster>,
    mut outbox: Outbox,
    mut application: Application,
    leaving: CancellationToken,
) {
    let (mut is_in, mut is_first) = (false, true);
    let stays = async {
        loop {
            application.partition = broker.knowledge.index().partition;
            let Some(generation) = join(&cluster, &mut outbox, &application).await else { continue };
            if !std::mem::take(&mut is_first) {
                tracing::info!("this broker is back in its cluster");
            }
            is_in = true;
            let cause = serve(&broker, &cluster, &mut outbox, generation).await;
            if cluster.failed.is_cancelled() {
                return;
            }
            is_in = false;
            tracing::error!(
                "this broker is out of its cluster, and refuses requests until it is back: {cause}"
            );
            // What they have read may be out of date, and the fate of their last writes is unknown.
            drop(cluster.on_duty.lock().await);
        }
    };
    leaving.run_until_cancelled(cluster.failed.run_until_cancelled(stays)).await;
    if is_in {
        let _ = timeout(LEAVING, outbox.leave()).await;
    }
}

async fn join(cluster: &Cluster, outbox: &mut Outbox, application: &Application) -> Option<u64> {
    if cluster.has_lease() {
        match outbox.join(application).await {
            Ok(generation) => return Some(generation),
            Err(cause) => tracing::warn!("cannot join the cluster yet: {cause}"),
        }
    }
    sleep(PAUSE).await;
    None
}

/// Ends a stay, however its future ends.
struct Stay<'a>(&'a Cluster, CancellationToken);

impl Drop for Stay<'_> {
    fn drop(&mut self) {
        self.1.cancel();
        *self.0.queue.write() = None;
        self.0.turns.end_stay();
    }
}

/// Gives the cause for which the stay ended.
async fn serve(broker: &Arc<Broker>, cluster: &Cluster, outbox: &mut Outbox, generation: u64) -> String {
    let (queue, mut waiting) = Waiting::new();
    let stay = Stay(cluster, CancellationToken::new());
    let (own, opened) = (broker.clone(), queue.clone());
    let open = move || {
        let cluster = own.cluster.as_ref().expect("it is a member");
        // Under the lock, a change of the ontology either is seen here or finds the queue.
        let mut queue = cluster.queue.write();
        if let Some(record) = own.unstored_ontology()? {
            drop(opened.push(&Op::Write(Box::new(Sent::of(Write { record, ..Write::default() })))));
        }
        *queue = Some(opened);
        Ok::<_, BrokerError>(())
    };
    if let Ok(Err(error)) = spawn_blocking(open).await {
        return error.to_string();
    }
    cluster.stay.send_replace(Some(stay.1.clone()));
    let lapse = async {
        while cluster.has_lease() {
            sleep(PAUSE).await;
        }
    };
    tokio::select! {
        ended = outbox.pump(&mut waiting) => ended.err().unwrap_or_default(),
        () = lapse => format!("NATS has not answered for {} s", LEASE.as_secs()),
        () = cluster.await_roll(|roll| !roll.has(cluster.me, generation)) => "the others took it for dead".into(),
    }
}

/// Renews this broker's presence, and looks for that of the members after it.
async fn keep_present(cluster: Arc<Cluster>, presence: Presence) {
    let (mut steady, mut missed, mut is_told) = (0, Vec::new(), false);
    while !cluster.failed.is_cancelled() {
        let start = Instant::now();
        let renewal = timeout(2 * RENEWAL, presence.renew(cluster.me)).await;
        if let Some(cause) =
            renewal.map_or(Some("NATS does not answer".into()), |it| Some(it.err()?.to_string()))
        {
            if !cluster.has_lease() && !std::mem::replace(&mut is_told, true) {
                tracing::warn!(
                    "this broker cannot join its cluster until NATS notes that it is alive: {cause}"
                );
            }
            steady = 0;
            sleep(PAUSE).await;
            continue;
        }
        is_told = false;
        let before = cluster.renewed.lock().replace(start);
        steady =
            if before.is_some_and(|before| before.elapsed() < STEADY * RENEWAL) { steady + 1 } else { 0 };
        let absent = match steady >= STEADY {
            true => timeout(RENEWAL, absent_after(&cluster, &presence)).await.unwrap_or_default(),
            false => Vec::new(),
        };
        // A new leader that lags may have answered, so it takes two looks.
        for &(member, generation) in absent.iter().filter(|member| missed.contains(*member)) {
            tracing::warn!("the broker {member:016x} is gone, and the others take over its work");
            drop(cluster.send(&Op::Expel { member, generation }));
        }
        missed = absent;
        sleep(if missed.is_empty() { RENEWAL } else { RENEWAL / 4 }.saturating_sub(start.elapsed())).await;
    }
}

/// In a ring, up to the first that is alive. So each is watched by one, however many there are.
async fn absent_after(cluster: &Cluster, presence: &Presence) -> Vec<(MemberId, u64)> {
    let (roll, mut absent) = (cluster.roll.borrow().clone(), Vec::new());
    let others = roll.members.range(cluster.me..).chain(roll.members.range(..cluster.me));
    for (id, member) in others.filter(|(id, _)| **id != cluster.me) {
        match presence.has(*id).await {
            Ok(false) => absent.push((*id, member.generation)),
            _ => break,
        }
    }
    absent
}

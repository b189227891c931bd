//! Sending writes to the log: all that are waiting in one frame, and the next frame once this broker has followed it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::time::sleep;

use super::follower::Settled;
use super::frame::{Application, Body, Frame, Op, Stamp};
use super::{Cluster, away};
use crate::broker::writer::{Commit, Done, GROUP_BYTES, Outcome};
use crate::broker::{BrokerError, clock};
use crate::store::jetstream::{Log, Sequence};

/// How long a frame is sent again before its writes are failed.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(100);
/// One that was stored and does not come is sent again after this long, since JetStream may have lost it.
const OVERDUE: Duration = Duration::from_secs(5);

/// The way in. Each stay on the roll has its own, so that no write outlasts one.
#[derive(Clone)]
pub(super) struct Queue(UnboundedSender<(Vec<u8>, Done)>);

impl Queue {
    pub(super) fn push(&self, op: &Op) -> Commit {
        let (done, commit) = Commit::new();
        match self.0.send((op.encode(), done)) {
            Ok(()) => commit,
            Err(_) => Commit::settled_as(Err(away())),
        }
    }
}

/// The writes of one stay. Dropping it fails those that are left.
pub(super) struct Waiting {
    queued: UnboundedReceiver<(Vec<u8>, Done)>,
    sent: Vec<Done>,
}

impl Waiting {
    pub(super) fn new() -> (Queue, Self) {
        let (queue, queued) = unbounded_channel();
        (Queue(queue), Self { queued, sent: Vec::new() })
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.queued.close();
        while let Ok((_, done)) = self.queued.try_recv() {
            drop(done.send(Err(away())));
        }
        let unknown = "NATS did not confirm the write in time, so it may be stored or not; it is safe to send again \
                       with the same Event-Id or Idempotency-Key";
        self.sent.drain(..).for_each(|done| drop(done.send(Err(BrokerError::Unavailable(unknown.into())))));
    }
}

pub(super) struct Outbox {
    cluster: Arc<Cluster>,
    log: Log,
    stamp: Stamp,
    settled: UnboundedReceiver<Settled>,
    stored: watch::Sender<Sequence>,
}

impl Outbox {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        log: Log,
        settled: UnboundedReceiver<Settled>,
        stored: watch::Sender<Sequence>,
    ) -> Self {
        let stamp = Stamp { member: cluster.me, generation: 0, serial: 0 };
        Self { cluster, log, stamp, settled, stored }
    }

    /// Gives its generation. It reads to the log's end first, since others leave duties to a member at once.
    pub(super) async fn join(&mut self, application: &Application) -> Result<u64, String> {
        self.stamp.generation += 1;
        self.exchange(Body::Ops { parts: 0, rest: &[] }).await?;
        // It is sent once. A repeat that came after an expulsion would bring the repeats of later frames to life.
        let frame = self.frame(Body::Join(application.clone()));
        self.stored.send_replace(self.log.append(frame).await.map_err(|error| error.to_string())?);
        match tokio::time::timeout(OVERDUE, outcomes_of(self.stamp, &mut self.settled)).await {
            Ok(Ok(Some(_))) => Ok(self.stamp.generation),
            _ => Err("its joining did not come back from the log".into()),
        }
    }

    /// In a frame of its own, after which nothing of this broker's counts.
    pub(super) async fn leave(&mut self) {
        let Stamp { member, generation, .. } = self.stamp;
        let frame = self.frame(Body::Ops { parts: 0, rest: &Op::Expel { member, generation }.encode() });
        let _ = self.log.append(frame).await;
    }

    /// Gives the cause for which it cannot go on. It may be dropped at any point, which ends the stay.
    pub(super) async fn pump(&mut self, waiting: &mut Waiting) -> Result<(), String> {
        while let Some((mut ops, done)) = waiting.queued.recv().await {
            waiting.sent.push(done);
            while ops.len() < GROUP_BYTES
                && let Ok((op, done)) = waiting.queued.try_recv()
            {
                ops.extend(op);
                waiting.sent.push(done);
            }
            let outcomes = self.send_ops(&ops).await?;
            for (done, outcome) in waiting.sent.drain(..).zip(outcomes) {
                self.cluster.overtaken.inc_by(outcome.is_none().into());
                drop(done.send(outcome.ok_or(BrokerError::Overtaken)));
            }
        }
        Ok(())
    }

    async fn send_ops(&mut self, ops: &[u8]) -> Result<Vec<Option<Outcome>>, String> {
        let void = || "the others took it for dead".to_owned();
        let mut pieces = ops.chunks(self.cluster.nats.part_bytes());
        let (rest, parts) = (pieces.next_back().unwrap_or_default(), pieces.len() as u32);
        for part in pieces {
            self.exchange(Body::Part(part)).await?.ok_or_else(void)?;
        }
        self.exchange(Body::Ops { parts, rest }).await?.ok_or_else(void)
    }

    fn frame(&mut self, body: Body<'_>) -> bytes::Bytes {
        self.stamp.serial += 1;
        Frame { stamp: self.stamp, time: clock::now(), body }.encode()
    }

    /// Sends a frame until it has come back.
    async fn exchange(&mut self, body: Body<'_>) -> Result<Option<Vec<Option<Outcome>>>, String> {
        let frame = self.frame(body);
        let Self { cluster, log, stamp, settled, stored } = self;
        let send = async {
            loop {
                let since = *cluster.sending_since.lock().get_or_insert_with(Instant::now);
                match log.append(frame.clone()).await {
                    Ok(sequence) => {
                        *cluster.sending_since.lock() = None;
                        stored.send_replace(sequence);
                        sleep(OVERDUE).await;
                    }
                    Err(error) if since.elapsed() > PATIENCE => return Err(error.to_string()),
                    Err(_) => sleep(PAUSE).await,
                }
            }
        };
        *cluster.sending_since.lock() = None;
        let outcome = tokio::select! {
            biased;
            outcomes = outcomes_of(*stamp, settled) => outcomes,
            failure = send => failure,
        };
        *cluster.sending_since.lock() = None;
        outcome
    }
}

async fn outcomes_of(
    stamp: Stamp,
    settled: &mut UnboundedReceiver<Settled>,
) -> Result<Option<Vec<Option<Outcome>>>, String> {
    loop {
        match settled.recv().await.ok_or("it follows the log no more")? {
            (of, outcomes) if of == stamp => return Ok(outcomes),
            _ => {}
        }
    }
}

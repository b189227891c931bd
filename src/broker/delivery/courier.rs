//! The task of one subscription that has work: it waits and sends, and leaves what blocks to its desk.

mod asking;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::bell::Bell;
use super::desk::{Desk, Step, Try};
use super::slots::{Need, Slot};
use crate::broker::{Broker, BrokerError};
use crate::store::RevisionId;

/// How long a try may go on once its subscription has changed or the broker stops. To drop one that is
/// about to succeed would repeat its event.
const GRACE: Duration = Duration::from_secs(2);
/// After a fault of the cluster's, which ends by itself.
const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

/// What all couriers share.
pub(super) struct Office {
    pub(super) broker: Arc<Broker>,
    pub(super) stopping: CancellationToken,
    /// The threads for each kind of work, so that none queues behind a costlier one, or behind a sync.
    opening: Semaphore,
    deciding: Semaphore,
    reading: Semaphore,
    forwarding: Semaphore,
    writing: Semaphore,
}

impl Office {
    pub(super) fn new(broker: Arc<Broker>, stopping: CancellationToken) -> Self {
        let [opening, deciding, reading, forwarding, writing] = [4, 32, 16, 32, 64].map(Semaphore::new);
        Self { broker, stopping, opening, deciding, reading, forwarding, writing }
    }
}

struct Courier<'a> {
    office: &'a Office,
    bell: &'a Bell,
    /// The count of changes that the last step knew of.
    changes: u64,
    /// The lock only carries it to a thread and back.
    desk: Arc<Mutex<Desk>>,
    asked: asking::Asked,
}

/// Returns once the subscription has no work left that the bell has told of, or the broker stops.
pub(super) async fn run(office: &Office, journal: RevisionId, bell: &Bell) {
    let broker = &office.broker;
    loop {
        let (desk, changes) = (Arc::new(Mutex::new(Desk::new(broker.clone(), journal))), bell.answer());
        let mut courier = Courier { office, bell, changes, desk, asked: asking::Asked::new() };
        let worked = courier.work().await;
        let Err(error) = worked.and(courier.write().await) else { return };
        // With nowhere to write progress, each further delivery would be repeated after the restart.
        if broker.check_alive().is_err() {
            return office.stopping.cancelled().await;
        }
        // It starts again from what is written, so nothing is skipped.
        if matches!(error, BrokerError::Overtaken) {
            continue;
        }
        tracing::error!("cannot deliver from journal {journal}: {error}");
        let pause = if matches!(error, BrokerError::Unavailable(_)) {
            OUTAGE_PAUSE
        } else {
            broker.delivery.backoff.max
        };
        if office.stopping.run_until_cancelled(sleep(pause)).await.is_none() {
            return;
        }
    }
}

impl Courier<'_> {
    async fn work(&mut self) -> Result<(), BrokerError> {
        self.unless_stopping(&self.office.opening, Desk::open).await?;
        let mut slot = None;
        while !self.office.stopping.is_cancelled() {
            let changes = self.bell.answer();
            if std::mem::replace(&mut self.changes, changes) != changes {
                self.desk.lock().end_backoff();
            }
            let has_room = self.hear_answers().await?;
            match if has_room { self.step(slot.take()).await? } else { Step::Idle } {
                Step::Again => {}
                Step::Send(_) if !self.office.broker.has_lease() => self.await_lease().await,
                Step::Send(attempt) if attempt.parcel.is_request() => self.ask(*attempt),
                Step::Queue(_) | Step::Rest(_) | Step::Idle if !self.asked.is_empty() => {
                    Box::pin(self.await_answer()).await?;
                }
                Step::Send(attempt) => Box::pin(self.send(*attempt)).await?,
                Step::Queue(need) => slot = Box::pin(self.queue(need)).await?,
                Step::Rest(until) => self.rest(until).await?,
                Step::Idle => {
                    // More events may come, and share the write.
                    let Some(due) = self.desk.lock().write_due() else { return Ok(()) };
                    tokio::select! {
                        () = self.bell.rung() => {}
                        () = sleep_until(due) => return Ok(()),
                    }
                }
            }
        }
        Box::pin(self.hear_last_answers()).await
    }

    async fn step(&self, slot: Option<Slot>) -> Result<Step, BrokerError> {
        let (may_have_candidates, turns, threads) = {
            let desk = self.desk.lock();
            let threads = if desk.is_local() { &self.office.forwarding } else { &self.office.reading };
            (desk.may_have_candidates(), desk.turns(), threads)
        };
        let is_decided = may_have_candidates
            && self.unless_stopping(&self.office.deciding, Desk::decide).await?.unwrap_or(false);
        let _turn = OptionFuture::from(turns.map(Semaphore::acquire_owned)).await;
        let step = self.unless_stopping(threads, move |desk| desk.step(slot, is_decided));
        Ok(step.await?.unwrap_or(Step::Again))
    }

    async fn send(
        &mut self,
        Try { destination, parcel, event, followers, slot }: Try,
    ) -> Result<(), BrokerError> {
        let (delivery, start) = (&self.office.broker.delivery, Instant::now());
        let (mut sending, due) =
            (pin!(destination.send(parcel, &delivery.outbound)), self.desk.lock().write_due());
        let mut abandoned = pin!(self.interruption(GRACE));
        let mut attempt = pin!(async {
            tokio::select! {
                outcome = &mut sending => Some(outcome),
                () = &mut abandoned => None,
            }
        });
        // Earlier events are acknowledged on time, however long this one takes.
        let (outcome, written) = tokio::select! {
            outcome = &mut attempt => (outcome, Ok(())),
            () = sleep_until(due.unwrap_or(start)), if due.is_some() => tokio::join!(attempt, self.write()),
        };
        self.desk.lock().charge(start.elapsed());
        drop(slot);
        written?;
        self.desk.lock().record_all(event, followers, outcome);
        self.write_if_due().await
    }

    /// The try is dropped, since another broker may be sending by now.
    async fn await_lease(&self) {
        self.desk.lock().forget_try();
        self.office.stopping.run_until_cancelled(sleep(GRACE)).await;
    }

    async fn write_if_due(&self) -> Result<(), BrokerError> {
        while self.desk.lock().write_due().is_some_and(|due| due <= Instant::now()) {
            self.write().await?;
        }
        Ok(())
    }

    async fn queue(&self, need: Need) -> Result<Option<Slot>, BrokerError> {
        self.write().await?;
        Ok(tokio::select! {
            slot = self.office.broker.delivery.slots.take(need) => Some(slot),
            () = self.interruption(Duration::ZERO) => None,
        })
    }

    /// New events do not end it, so they cost a dead destination nothing. Its candidates are still decided,
    /// since an `otherwise` may be waiting for that.
    async fn rest(&self, until: Instant) -> Result<(), BrokerError> {
        self.write().await?;
        let may_have_candidates = self.desk.lock().may_have_candidates();
        let (mut due, mut interrupted) = (pin!(sleep_until(until)), pin!(self.interruption(Duration::ZERO)));
        let mut is_decided = !may_have_candidates;
        loop {
            tokio::select! {
                biased;
                () = &mut due => return Ok(()),
                () = &mut interrupted => return Ok(()),
                () = self.bell.rung(), if may_have_candidates => {}
                () = std::future::ready(()), if !is_decided => {}
            }
            self.bell.answer();
            is_decided = self.unless_stopping(&self.office.deciding, Desk::decide).await?.unwrap_or(true);
        }
    }

    /// Completes some time after the subscription changes or the broker stops.
    async fn interruption(&self, after: Duration) {
        self.office.stopping.run_until_cancelled(self.bell.changed_since(self.changes)).await;
        sleep(after).await;
    }

    async fn write(&self) -> Result<(), BrokerError> {
        if self.desk.lock().write_due().is_none() {
            return Ok(());
        }
        self.at_desk(&self.office.writing, Desk::write).await
    }

    /// A stop does not wait for the work that is queued.
    async fn unless_stopping<T: Send + 'static>(
        &self,
        threads: &Semaphore,
        work: impl FnOnce(&mut Desk) -> Result<T, BrokerError> + Send + 'static,
    ) -> Result<Option<T>, BrokerError> {
        let stopping = self.office.stopping.clone();
        self.at_desk(threads, move |desk| (!stopping.is_cancelled()).then(|| work(desk)).transpose()).await
    }

    async fn at_desk<T: Send + 'static>(
        &self,
        threads: &Semaphore,
        work: impl FnOnce(&mut Desk) -> Result<T, BrokerError> + Send + 'static,
    ) -> Result<T, BrokerError> {
        let _thread = threads.acquire().await;
        let desk = self.desk.clone();
        let done = tokio::task::spawn_blocking(move || work(&mut desk.lock())).await;
        done.unwrap_or_else(|error| Err(BrokerError::Unavailable(error.to_string())))
    }
}

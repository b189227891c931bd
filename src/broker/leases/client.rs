//! Asking the broker that keeps a journal's leases, whichever that is by now.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::Terms;
use super::allotment::{Allotment, Outlook, Remainder};
use super::keeper::{LONGEST_WAIT, Plea, Subject, TenantId};
use crate::broker::cluster::{Cluster, Duty, Errand, decode, encode};
use crate::broker::writer::{Commit, Outcome};
use crate::broker::{Broker, BrokerError};
use crate::store::Name;

/// Long enough for a dead keeper to be missed, and for another to take its place.
const PATIENCE: Duration = Duration::from_secs(20);
/// A call that has no answer after so long was lost.
const OVERDUE: Duration = LONGEST_WAIT.saturating_add(Duration::from_secs(5));
/// A broker that is behind the keeper for longer asks the log, which fails if NATS is away.
const LAG: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(50);

/// The way to one journal's keeper.
#[derive(Clone)]
struct Line {
    broker: Arc<Broker>,
    cluster: Arc<Cluster>,
    subject: Subject,
    runtime: Handle,
}

impl Line {
    fn new(broker: &Arc<Broker>, cluster: &Arc<Cluster>, subject: Subject) -> Self {
        Self { broker: broker.clone(), cluster: cluster.clone(), subject, runtime: Handle::current() }
    }

    async fn ask<T: DeserializeOwned>(&self, plea: Plea) -> Result<T, BrokerError> {
        let (question, end) = (encode(&(&self.subject, plea)), Instant::now() + PATIENCE);
        loop {
            let cause = match self.try_asking(&question).await {
                Err(cause @ (BrokerError::Overtaken | BrokerError::Unavailable(_))) => cause,
                answer => return answer,
            };
            if Instant::now() >= end {
                return Err(BrokerError::Unavailable(format!(
                    "the broker that keeps the subscription's leases cannot be reached: {cause}"
                )));
            }
            sleep(PAUSE).await;
        }
    }

    async fn try_asking<T: DeserializeOwned>(&self, question: &[u8]) -> Result<T, BrokerError> {
        let (cluster, duty) = (&self.cluster, Duty::Journal(self.subject.1));
        cluster.check_link()?;
        let keeper = cluster.owner_of(duty).ok_or(BrokerError::Overtaken)?;
        let answer = async {
            if keeper == cluster.me {
                decode(&self.broker.clone().answer_leases(question).await?)
            } else {
                cluster.call(keeper, Errand::Leases, question).await
            }
        };
        let silent = |_| Err(BrokerError::Unavailable("it does not answer".into()));
        tokio::select! {
            answer = timeout(OVERDUE, answer) => answer.unwrap_or_else(silent),
            () = cluster.await_move(duty, keeper) => Err(BrokerError::Overtaken),
        }
    }

    /// Returns once this broker knows all that the keeper did. An entry that it could not read, for want of its event,
    /// its rule's verdict or its owner's new permission, would count as done.
    async fn lease(self, tenant: TenantId, terms: Terms) -> Result<Allotment, BrokerError> {
        let (allotment, basis): (Allotment, _) = self.ask(Plea::Lease(tenant, terms)).await?;
        if !allotment.grants.is_empty()
            && timeout(LAG, self.cluster.await_applied(basis)).await.is_err()
            && let Some(commit) = self.broker.catch_up()
        {
            commit.synced().await?;
        }
        Ok(allotment)
    }
}

/// One consumer's dealings with the keeper. Dropping it frees a stream's leases.
pub(super) struct Client {
    line: Line,
    tenant: TenantId,
    terms: Terms,
    /// Whether the keeper may know of it.
    is_tenant: bool,
    /// A task, so that leaving can come after it.
    leasing: Option<JoinHandle<Result<Allotment, BrokerError>>>,
}

impl Client {
    /// None if there is no cluster.
    pub(super) fn new(broker: &Arc<Broker>, subject: Subject, terms: Terms) -> Option<Self> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let cluster = broker.cluster.as_ref()?;
        let (line, tenant) =
            (Line::new(broker, cluster, subject), (cluster.me, MADE.fetch_add(1, Ordering::Relaxed)));
        Some(Self { line, tenant, terms, is_tenant: terms.is_stream, leasing: None })
    }

    pub(super) async fn lease(&mut self) -> Result<Allotment, BrokerError> {
        let Self { line, tenant, terms, leasing, .. } = self;
        let outcome = leasing.get_or_insert_with(|| tokio::spawn(line.clone().lease(*tenant, *terms))).await;
        *leasing = None;
        outcome.map_err(|panic| BrokerError::Unavailable(panic.to_string()))?
    }

    /// It returns on a failure too, since asking for leases will tell of that.
    pub(super) async fn await_change(&mut self, outlook: Outlook) {
        self.is_tenant = true;
        let question = encode(&(&self.line.subject, Plea::Wait(self.tenant, self.terms, outlook)));
        let _ = self.line.try_asking::<()>(&question).await;
    }

    /// It blocks. If it fails, the entries are leased again when their leases lapse.
    pub(super) fn give_back(&self, remainder: Remainder) {
        let _ = self.line.runtime.block_on(self.line.ask::<()>(Plea::GiveBack(remainder)));
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if self.is_tenant {
            let (line, tenant, leasing) = (self.line.clone(), self.tenant, self.leasing.take());
            self.line.runtime.spawn(async move {
                if let Some(leasing) = leasing {
                    let _ = leasing.await;
                }
                let _ = line.ask::<()>(Plea::Leave(tenant)).await;
            });
        }
    }
}

impl Broker {
    /// None if there is no cluster.
    fn line(self: &Arc<Self>, name: &Name) -> Result<Option<Line>, BrokerError> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        Ok(Some(Line::new(self, cluster, (name.clone(), self.subscription(name)?.journal))))
    }

    /// Acknowledges these entries and no others, wherever their leases are kept.
    pub(crate) fn begin_acknowledging(
        self: &Arc<Self>,
        name: &Name,
        leases: Vec<String>,
    ) -> Result<Commit, BrokerError> {
        let Some(line) = self.line(name)? else { return self.acknowledge_leases(name, &leases) };
        let (done, commit) = Commit::new();
        tokio::spawn(async move {
            drop(done.send(line.ask(Plea::Acknowledge(leases)).await.map(|()| Outcome::default())));
        });
        Ok(commit)
    }

    /// Makes leases end after `time`, wherever they are kept. What it gives ends with those that are lost.
    pub(crate) fn begin_renewing(
        self: &Arc<Self>,
        name: &Name,
        leases: Vec<String>,
        time: Duration,
    ) -> Result<BoxFuture<'static, Result<Vec<String>, BrokerError>>, BrokerError> {
        Ok(match self.line(name)? {
            Some(line) => async move { line.ask(Plea::Renew(leases, time)).await }.boxed(),
            None => ready(self.renew_leases(name, leases, time)).boxed(),
        })
    }
}

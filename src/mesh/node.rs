//! What all of a broker's work in the mesh shares.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::calls::{Answer, Call};
use super::finding::Recipients;
use super::memory::Memory;
use super::meters::Meters;
use super::network::{Address, CallError, Network};
use super::requests::Waiting;
use super::routing::{Contact, Id, Leg, PATIENCE, Plan, Range, TICK, Table, Time};
use super::trust::Trust;
use crate::broker::{Broker, BrokerError, clock};
use crate::matcher::SummaryIndex;

/// How long work waits for a table that is not current. That usually lasts a round trip.
const PLAN_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Node {
    pub(super) broker: Arc<Broker>,
    pub(super) trust: Arc<Trust>,
    pub(super) network: Network,
    pub(super) table: Mutex<Table>,
    /// It has the table's summaries, as far as events have needed them.
    pub(super) index: RwLock<SummaryIndex>,
    pub(super) recipients: Recipients,
    pub(super) waiting: Waiting,
    pub(super) memory: Memory,
    pub(super) meters: Meters,
}

/// Why no broker of a range took a call.
#[derive(PartialEq)]
pub(super) enum Unanswered {
    Away,
    /// Some broker there may be up.
    Busy,
}

pub(super) fn duration(time: Time) -> Duration {
    Duration::from_millis(time.unsigned_abs())
}

pub(super) fn contact_of(address: &Address) -> Contact {
    Contact { id: Id(Address::key(&address.peer)), address: address.to_bytes() }
}

impl Node {
    /// Runs work that blocks.
    pub(super) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T, BrokerError> + Send + 'static,
    ) -> Result<T, BrokerError> {
        let node = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&node)).await;
        done.unwrap_or_else(|error| Err(BrokerError::Unavailable(error.to_string())))
    }

    /// For what may join summaries, which near their limit takes tens of milliseconds. None if the runtime is ending.
    pub(super) async fn work_on_table<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Table, Time) -> T + Send + 'static,
    ) -> Option<T> {
        self.blocking(|node| Ok(work(&mut node.table.blocking_lock(), clock::now()))).await.ok()
    }

    pub(super) async fn plan(self: &Arc<Self>, range: Range) -> Option<Plan> {
        let deadline = Instant::now() + PLAN_PATIENCE;
        loop {
            let plan = self.work_on_table(move |table, now| table.plan(range, now)).await?;
            if plan.is_some() || Instant::now() >= deadline {
                return plan;
            }
            sleep(duration(TICK / 4)).await;
        }
    }

    pub(super) async fn call(
        &self,
        to: &Contact,
        call: &Call,
        patience: Duration,
    ) -> Result<Answer, CallError> {
        let address = Address::from_bytes(&to.address).map_err(CallError::NotSent)?;
        if Id(Address::key(&address.peer)) != to.id {
            return Err(CallError::NotSent("its address is another broker's".into()));
        }
        let answer = self.network.call(&address, call.encode(), patience).await?;
        Answer::decode(&answer).map_err(CallError::Failed)
    }

    /// Has any one broker of a leg answer for all of it. `call` is given the milliseconds that the broker has for that,
    /// which leave time to say what it could not do.
    pub(super) async fn call_range<T>(
        &self,
        leg: &Leg,
        deadline: Instant,
        call: impl Fn(u32) -> Call,
        read: impl Fn(Answer) -> Option<T>,
    ) -> Result<T, Unanswered> {
        let mut unanswered = Unanswered::Away;
        for contact in &leg.via {
            let patience = deadline.saturating_duration_since(Instant::now());
            if patience < duration(TICK) {
                return Err(Unanswered::Busy);
            }
            let call = call((patience.as_millis() * 9 / 10).try_into().unwrap_or(u32::MAX));
            let answer = tokio::select! {
                biased;
                () = self.failure_of(contact.id) => continue,
                answer = self.call(contact, &call, patience) => answer,
            };
            match answer.map(&read) {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => unanswered = Unanswered::Busy,
                // It had too little time for its silence to say anything.
                Err(_) if patience < duration(PATIENCE) && Instant::now() >= deadline => {
                    return Err(Unanswered::Busy);
                }
                Err(error) => {
                    tracing::debug!(range = %leg.range, "a broker of the mesh did not answer: {error}");
                    self.table.lock().await.fail(contact.id, clock::now());
                }
            }
        }
        Err(unanswered)
    }

    /// The table's own questions find a broker that hangs long before a large call would.
    async fn failure_of(&self, id: Id) {
        while !self.table.lock().await.has_failed(id) {
            sleep(duration(TICK)).await;
        }
    }
}

//! Starting a courier for each subscription that has work, and waking those that run.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::FutureExt;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::bell::Bell;
use super::courier::{self, Office};
use crate::broker::cluster::Duty;
use crate::broker::journal::span;
use crate::broker::subscriptions::stored_subscription;
use crate::broker::{Broker, BrokerError};
use crate::store::{MatchSet, RevisionId};

/// How many subscriptions are looked at in one go.
const BATCH: usize = 256;

/// Returns once `stopping` is cancelled and the deliveries under way have ended.
pub(crate) async fn run(broker: &Arc<Broker>, stopping: &CancellationToken) {
    let office = Arc::new(Office::new(broker.clone(), stopping.clone()));
    let mut dispatcher = Dispatcher { office, bells: HashMap::default(), couriers: JoinSet::new() };
    let (owned, stop) = (broker.clone(), stopping.clone());
    let survey = spawn_blocking(move || survey(&owned, &stop));
    stopping.run_until_cancelled(dispatcher.dispatch()).await;
    while dispatcher.couriers.join_next().await.is_some() {}
    let _ = survey.await;
}

/// Finds the work that was left at the last stop, on one thread, while new events are delivered.
fn survey(broker: &Broker, stopping: &CancellationToken) {
    let mut numbers = broker.roster.due.driven_revisions();
    numbers.extend(broker.roster.fills.journals());
    match broker.store.undecided_journals() {
        Ok(journals) => numbers.extend(journals),
        Err(error) => tracing::error!("cannot look for undecided events: {error}"),
    }
    for number in numbers.iter().take_while(|_| !stopping.is_cancelled()) {
        // A courier reports what cannot be read, and tries again.
        if broker.has_work(number).unwrap_or(true) {
            broker.roster.due.mark_matched(number);
        }
    }
}

struct Dispatcher {
    office: Arc<Office>,
    /// By journal, for each courier that runs.
    bells: HashMap<RevisionId, Arc<Bell>>,
    couriers: JoinSet<(RevisionId, Arc<Bell>)>,
}

impl Dispatcher {
    async fn dispatch(&mut self) {
        let broker = self.office.broker.clone();
        loop {
            tokio::select! {
                (matched, changed) = broker.roster.due.take() => {
                    self.ring_changed(changed).await;
                    self.ring_matched(matched).await;
                }
                Some(Ok((journal, bell))) = self.couriers.join_next() => match bell.is_rung() {
                    // It was rung after the courier's last look.
                    true => self.start(journal, bell),
                    false => drop(self.bells.remove(&journal)),
                },
            }
            broker.delivery.meters.active.set(self.bells.len() as i64);
        }
    }

    /// Most of a bulk change has no work, and gets no task.
    async fn ring_changed(&mut self, journals: MatchSet) {
        let is_resting =
            |journal: &RevisionId| self.bells.get(journal).map(|bell| bell.ring_for_change()).is_none();
        let resting = journals.iter().filter(is_resting).collect();
        self.ring_found(resting, |broker, journal| {
            broker.has_work(journal).unwrap_or(true).then_some(journal)
        })
        .await;
    }

    async fn ring_matched(&mut self, revisions: MatchSet) {
        // A journal has the number of its first revision, so most need no look-up.
        let is_unknown = |number: &RevisionId| self.bells.get(number).map(|bell| bell.ring()).is_none();
        let unknown = revisions.iter().filter(is_unknown).collect();
        self.ring_found(unknown, |broker, number| match broker.store.subscription_of(number) {
            Ok(found) => found.map(|subscription| subscription.journal),
            Err(error) => {
                tracing::error!("cannot find the subscription of revision {number}: {error}");
                broker.roster.due.postpone(number);
                None
            }
        })
        .await;
    }

    async fn ring_found(
        &mut self,
        numbers: Vec<RevisionId>,
        find: fn(&Broker, RevisionId) -> Option<RevisionId>,
    ) {
        for batch in numbers.chunks(BATCH) {
            let (broker, batch) = (self.office.broker.clone(), batch.to_vec());
            let found = spawn_blocking(move || {
                Vec::from_iter(batch.into_iter().filter_map(|one| find(&broker, one)))
            });
            for journal in found.await.unwrap_or_default() {
                if !self.office.broker.is_mine(Duty::Journal(journal)) {
                    continue;
                }
                if let Some(bell) = self.bells.get(&journal) {
                    bell.ring();
                } else {
                    let bell = Arc::new(Bell::default());
                    self.bells.insert(journal, bell.clone());
                    self.start(journal, bell);
                }
            }
        }
    }

    fn start(&mut self, journal: RevisionId, bell: Arc<Bell>) {
        let office = self.office.clone();
        self.couriers.spawn(async move {
            // After a panic the next event starts a new courier.
            let _ = AssertUnwindSafe(courier::run(&office, journal, &bell)).catch_unwind().await;
            (journal, bell)
        });
    }
}

impl Broker {
    /// Whether the subscription that has this revision has candidates to decide, or something to send or report.
    fn has_work(&self, number: RevisionId) -> Result<bool, BrokerError> {
        let (floor, head) = (self.store.floor()?, self.store.head());
        let subscription =
            self.store.subscription_of(number)?.filter(|it| self.is_mine(Duty::Journal(it.journal)));
        let Some(subscription) = subscription else { return Ok(false) };
        let (acknowledged, decided) =
            (subscription.acknowledged.position.max(floor), subscription.decided.max(floor));
        let revisions = self.revisions(&subscription, acknowledged.min(decided))?;
        for revision in &revisions {
            if self.roster.fills.has(subscription.journal) || self.has_undecided(revision, decided, head)? {
                return Ok(true);
            }
        }
        let mut is_owed = subscription.lost.position > subscription.acknowledged.position
            || self.roster.routes.is_queued(subscription.revision.id);
        for revision in &revisions {
            is_owed = is_owed
                || !self.store.journal(revision.id, span(revision, acknowledged, head), 1)?.is_empty();
        }
        Ok(is_owed
            && stored_subscription(&subscription.revision)?.to().is_some()
            && self.pause_of(&subscription)?.is_none())
    }
}

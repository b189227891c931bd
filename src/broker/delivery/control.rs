//! Pausing and resuming, and what an owner is shown of a subscription's delivery.

use serde::{Deserialize, Serialize};

use super::retrying::wait_removal;
use crate::broker::cluster::Rider;
use crate::broker::routes::queued_entry;
use crate::broker::subscriptions::stored_subscription;
use crate::broker::writer::Write;
use crate::broker::{Broker, BrokerError, clock};
use crate::store::{Entry, Name, Record, RevisionId, Space, StoredSubscription};

/// Keys in a subscription's own space. Its owner paused it.
const PAUSED: &[u8] = b"dp";
/// The revision whose destination wanted no more. So replacing a subscription ends that pause.
const GONE: &[u8] = b"dg";
const COUNTS: &[u8] = b"dc";
/// Apart from the counts, since it is written with the decisions.
const SUPPRESSED: &[u8] = b"ds";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Pause {
    Requested,
    Gone,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub(crate) delivered: u64,
    pub(crate) failed: u64,
    /// By a filter: the subscription's, or that of the topic which it leads to.
    #[serde(default)]
    pub(crate) denied: u64,
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, Self { delivered, failed, denied }: Self) -> Self {
        Self {
            delivered: self.delivered + delivered,
            failed: self.failed + failed,
            denied: self.denied + denied,
        }
    }
}

#[derive(Serialize)]
pub(crate) struct DeliveryStatus {
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Pause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tries: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_try: Option<String>,
}

impl Broker {
    /// Pauses a subscription, or resumes it. Resuming also ends a back-off.
    pub(crate) fn set_paused(&self, name: &Name, is_paused: bool) -> Result<(), BrokerError> {
        let _turn = self.begin_change()?;
        let subscription = self.subscription(name)?;
        let space = Space::Journal(subscription.journal);
        if is_paused && stored_subscription(&subscription.revision)?.to().is_none() {
            return Err(BrokerError::Conflict(format!(
                "the subscription {:?} has no `to`, so there is nothing to pause; its events wait until they are read",
                name.id
            )));
        }
        let mut entries = match is_paused {
            true => vec![Entry::set(space, PAUSED, [])],
            false => vec![Entry::remove(space, PAUSED), Entry::remove(space, GONE)],
        };
        entries.extend(self.is_clustered().then(|| wait_removal(subscription.journal)));
        let (routes, revision) = (&self.roster.routes, subscription.revision.id);
        if is_paused && routes.has(revision) {
            entries.push(queued_entry(revision, true));
            routes.set_queued(revision, true);
        }
        let (record, riders) =
            (Record { entries, ..Record::default() }, vec![Rider::Concerns(vec![subscription.journal])]);
        let written =
            self.changes.during(|| self.writer.write(Write { record, riders, ..Write::default() }).wait());
        self.roster.due.mark_changed([subscription.journal]);
        written
    }

    pub(super) fn pause_of(&self, subscription: &StoredSubscription) -> Result<Option<Pause>, BrokerError> {
        let revision = subscription.revision.id.to_be_bytes();
        Ok(if self.journal_entry(subscription.journal, PAUSED)?.is_some() {
            Some(Pause::Requested)
        } else {
            self.journal_entry(subscription.journal, GONE)?
                .filter(|gone| *gone == revision)
                .map(|_| Pause::Gone)
        })
    }

    pub(in crate::broker) fn is_paused(
        &self,
        subscription: &StoredSubscription,
    ) -> Result<bool, BrokerError> {
        Ok(self.pause_of(subscription)?.is_some())
    }

    /// Whether a new event would be tried soon.
    pub(in crate::broker) fn is_sending(
        &self,
        subscription: &StoredSubscription,
    ) -> Result<bool, BrokerError> {
        Ok(!self.delivery.is_retrying(subscription.journal) && !self.is_paused(subscription)?)
    }

    pub(crate) fn delivery_status(
        &self,
        subscription: &StoredSubscription,
    ) -> Result<DeliveryStatus, BrokerError> {
        let reason = self.pause_of(subscription)?;
        let retry = self.delivery.retrying.get(subscription.journal).filter(|_| reason.is_none());
        Ok(DeliveryStatus {
            state: reason.map(|_| "paused").or(retry.map(|_| "retrying")).unwrap_or("active"),
            reason,
            tries: retry.map(|retry| retry.tries),
            next_try: retry.map(|retry| clock::format(retry.next_try.max(clock::now()))),
        })
    }

    pub(in crate::broker) fn has_given_up(&self, journal: RevisionId) -> Result<bool, BrokerError> {
        Ok(self.written_counts(journal)?.failed > 0)
    }

    pub(super) fn written_counts(&self, journal: RevisionId) -> Result<Counts, BrokerError> {
        self.stored_count(journal, COUNTS)
    }

    /// With what a route did within publishes since the broker started. Nothing is written of that.
    pub(crate) fn delivery_counts(&self, subscription: &StoredSubscription) -> Result<Counts, BrokerError> {
        let [delivered, denied] = self.roster.routes.counts(subscription.revision.id);
        Ok(self.written_counts(subscription.journal)? + Counts { delivered, failed: 0, denied })
    }

    /// How many matches `once` held back.
    pub(crate) fn suppressed_count(&self, journal: RevisionId) -> Result<u64, BrokerError> {
        self.stored_count(journal, SUPPRESSED)
    }

    fn stored_count<T: Default + for<'a> Deserialize<'a>>(
        &self,
        journal: RevisionId,
        key: &[u8],
    ) -> Result<T, BrokerError> {
        let stored =
            self.journal_entry(journal, key)?.map(|stored| serde_json::from_slice(&stored)).transpose();
        Ok(stored
            .map_err(|error| BrokerError::damaged("a subscription's counts", error))?
            .unwrap_or_default())
    }

    fn journal_entry(&self, journal: RevisionId, key: &[u8]) -> Result<Option<Vec<u8>>, BrokerError> {
        Ok(self.store.entry(Space::Journal(journal), key, clock::now())?)
    }
}

pub(super) fn gone_entry(subscription: &StoredSubscription) -> Entry {
    Entry::set(Space::Journal(subscription.journal), GONE, subscription.revision.id.to_be_bytes())
}

pub(super) fn counts_entry(journal: RevisionId, counts: Counts) -> Entry {
    Entry::set(Space::Journal(journal), COUNTS, serde_json::json!(counts).to_string())
}

pub(super) fn suppressed_entry(journal: RevisionId, count: u64) -> Entry {
    Entry::set(Space::Journal(journal), SUPPRESSED, count.to_string())
}
